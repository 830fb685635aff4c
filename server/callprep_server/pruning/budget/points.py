"""Work out a cut's target, and its shares, from sizes alone."""

from bisect import bisect_left

from callprep_server.pruning.budget.ledger import CutPoint
from callprep_server.pruning.budget.replacements import has_files
from callprep_server.pruning.outline import ASSISTANT, HOSTED, RESULT, TOOL, run_start
from callprep_server.pruning.policy import Budget
from callprep_server.pruning.stage import Stage

# Shares of the room that is left in the budget beside what is never cut.
_LARGEST_WHOLE_STEP = 0.6  # A newest step up to this size stays whole.
_LARGE_STEP_SHARE = 0.5  # A larger one gets this much, so that it cannot evict the conversation.
LARGE_TEXT_SHARE = 0.75  # For what the user has just sent, if that cannot fit.
_STANDING_SHARE = 0.5
# The cut fills at least this, times the low-water share, of the room above the floor.
_LEAST_KEPT = 0.7


def cut_point(stage: Stage, at: int) -> CutPoint:
    """The target and shares for a cut before message `at`. The ledger must have read that far."""
    ledger, budget, users = stage.context.ledger, stage.policy.budget, stage.context.outline.users
    assert budget
    unread_from = _unread_from(stage, at)
    users_so_far = bisect_left(users, at)
    first_and_latest = {users[0], users[users_so_far - 1]} if users_so_far else set()
    room = budget.tokens - stage.context.content.base_tokens - ledger.held[at]

    asked = {index: _tokens_said(stage, index) for index in first_and_latest}
    user_messages = sum(asked.values())
    if user_messages > room and budget.shortens_user_messages:
        user_messages = int(max(room, 0) * LARGE_TEXT_SHARE)
    room = max(room - user_messages, 0)

    newest = ledger.sums[at] - ledger.sums[unread_from]
    newest -= max(ledger.held[at] - ledger.held[unread_from], 0)
    newest = max(newest - sum(asked[index] for index in asked if index >= unread_from), 0)
    if newest > room * _LARGEST_WHOLE_STEP:
        parts = [part for message in stage.messages[unread_from:at] for part in message.parts]
        results = [part for part in parts if part.kind == RESULT]
        if not results:
            newest = newest if newest <= room else int(room * LARGE_TEXT_SHARE)
        elif newest > room or not any(has_files(stage.decisions, part) for part in results):
            newest = int(room * _LARGE_STEP_SHARE)
    room -= newest

    marks = ledger.landmarks.standing
    marked = bisect_left(marks, at, key=lambda mark: mark.part.at)
    standing = min(marks[marked - 1].total if marked else 0, int(room * _STANDING_SHARE))
    target = target_above(budget.tokens - room + standing, budget)
    return CutPoint(at, unread_from, target, newest, standing)


def target_above(floor: int, budget: Budget) -> int:
    """The low-water mark, raised if the `floor` of what must stay leaves little under it."""
    kept = (budget.tokens - floor) * budget.low_water // max(budget.tokens, 1)
    if floor > budget.low_water:
        return min(floor + kept, budget.tokens)
    return max(budget.low_water, floor + int(kept * _LEAST_KEPT))


def _tokens_said(stage: Stage, index: int) -> int:
    """The tokens of a user message without its results, or 0 if the ledger counts it as held."""
    held = stage.context.ledger.held
    if held[index + 1] > held[index]:
        return 0
    return stage.decisions.weigh([p for p in stage.messages[index].parts if p.kind != RESULT])


def _unread_from(stage: Stage, at: int) -> int:
    """The index of the first unread message, or of the step whose results are unread."""
    messages, after = stage.messages, at
    while after and messages[after - 1].role != ASSISTANT:
        after -= 1
    if not after:
        return 0
    start = run_start(messages, after - 1)
    if (after < at and messages[after].role == TOOL) or any(
        stage.has_calls(message, HOSTED) for message in messages[start:after]
    ):
        return start
    return after - 1 if after == at else after
