"""What a provider demands of the history as a whole, once rules and budget have had their say.

Each function only removes content or moves a cache marker, so none can break a budget.
"""

from collections.abc import Sequence
from itertools import takewhile

from callprep.v1 import pruning_pb2 as pb
from callprep_server.pruning.journal import Journal
from callprep_server.pruning.outline import (
    ASSISTANT,
    BLANK,
    HOSTED,
    ITEM_ID,
    KEEPS_ID,
    LOADS,
    MISORDERED,
    PROTECTED,
    REASONING,
    SYSTEM,
    UNMARKABLE,
    USER,
    Link,
    Message,
    Placed,
    has_calls,
    is_live,
    run_start,
    spans,
)
from callprep_server.pruning.profiles import Profile


def is_sent(message: Message) -> bool:
    """Whether the message, or a result added to it, is in the pruned history."""
    return is_live(message) or any(call.saved and not call.gone for call in message.answers)


def may_end_badly(messages: Sequence[Message], profile: Profile) -> bool:
    """Whether `mend_end` can have anything to do."""
    last = messages[-1]
    return not is_live(last) or (profile.rejects_prefill and last.role == ASSISTANT)


def mend_end(messages: Sequence[Message], profile: Profile, journal: Journal) -> None:
    """Drop assistant text at the end, where a repair exposed it or the model takes none."""
    exposed = bool(messages) and messages[-1].role != ASSISTANT
    if not (exposed or profile.rejects_prefill):
        return
    trailing: list[int] = []
    for index in range(len(messages) - 1, -1, -1):
        message = messages[index]
        if not is_sent(message):
            continue
        if message.role != ASSISTANT or message.answers:
            break
        linked = _links(message)
        if message.flags & PROTECTED or has_calls(message, HOSTED if exposed else 0):
            return
        if any(link.first < index or link.flags & LOADS for link in linked):
            return
        trailing.append(index)
    else:
        return
    for index in trailing:
        _drop_message(messages, index, journal)


def step_in_progress(messages: Sequence[Message]) -> int:
    """Where the last run of assistant messages starts if it has calls, or else the end."""
    for index in range(len(messages) - 1, -1, -1):
        message = messages[index]
        if message.role == ASSISTANT and any(
            not (part.gone or part.kind == REASONING) for part in message.parts
        ):
            start = run_start(messages, index)
            if any(has_calls(each) for each in messages[start : index + 1]):
                return start
            break
    return len(messages)


def mend_start(
    messages: Sequence[Message], profile: Profile, in_progress: int, journal: Journal
) -> None:
    """Drop tool steps before the first user message, where pruning exposed them or none may be."""
    strict = profile.calls_follow_user
    exposed = strict
    leading: list[int] = []
    for index, message in enumerate(messages):
        if message.role == SYSTEM:
            continue
        if not is_sent(message):
            exposed = exposed or not leading
        elif message.role == USER:
            break
        elif not exposed or (index >= in_progress and not strict):
            return
        else:
            leading.append(index)
    else:
        return
    first_run = takewhile(lambda at: messages[at].role == ASSISTANT, leading)
    if not (strict or any(has_calls(messages[at], HOSTED) for at in first_run)):
        return
    links = {link for at in leading for link in _links(messages[at])}
    if any(link.flags or max(link.last, link.reach) > index for link in links):
        return
    for at in leading:
        if has_calls(messages[at], HOSTED) and not messages[at].flags & PROTECTED:
            _drop_message(messages, at, journal)
    for at in [*leading, index]:
        for part in messages[at].parts:
            if part.link in links:
                journal.drop(at, part, pb.CAUSE_ORDER)


def separate_calls(messages: Sequence[Message], journal: Journal) -> None:
    """Drop assistant text that pruning has left right before a step with calls."""
    text: list[int] = []  # The assistant messages without calls since anyone else spoke.
    joined = 0  # How many of them were not next to what follows until something went.
    for index, message in enumerate(messages):
        if not is_sent(message):
            joined = len(text) if message.role != ASSISTANT or _lost_calls(message) else joined
        elif message.role == ASSISTANT and not has_calls(message, HOSTED):
            text.append(index)
            joined = len(text) if _lost_calls(message) else joined
        elif message.role != SYSTEM:
            for at in text[:joined] if message.role == ASSISTANT else ():
                if not messages[at].flags & PROTECTED:
                    _drop_message(messages, at, journal)
            text, joined = [], 0


def pair_reasoning_items(messages: Sequence[Message], itemized: bool, journal: Journal) -> None:
    """Stored reasoning goes with the item after it, and items lose their ids with it."""
    for reasoning, followers in spans(messages, 0, itemized):
        stored = [(index, part) for index, part in reasoning if part.flags & ITEM_ID]
        if not followers or followers[0][1].gone or not is_live(messages[followers[0][0]]):
            for index, part in stored:
                journal.drop(index, part, pb.CAUSE_DANGLING_REASONING)
        if any(part.gone for _, part in stored):
            for index, part in followers:
                if part.flags & ITEM_ID and not (part.flags & (HOSTED | KEEPS_ID) or part.gone):
                    journal.set(index, part, "loses_id", True)


def unbind_thinking(messages: Sequence[Message], journal: Journal) -> None:
    """Drop all thinking after the first edit. Removing thinking from the start is no edit."""
    broken = thought = False
    for index, message in enumerate(messages):
        if message.flags & MISORDERED:
            broken = True
        if not (message.altered or message.role == ASSISTANT):
            continue
        for part in message.parts:
            if part.kind != REASONING:
                broken = broken or bool(part.gone or part.swap)
            elif part.gone:
                broken = broken or thought or part.gone == pb.CAUSE_BUDGET
            elif broken:
                journal.drop(index, part, pb.CAUSE_BOUND_THINKING)
            else:
                thought = True
        if message.altered and not broken:
            broken = not is_live(message) or any(call.saved for call in message.answers)


def move_cache_markers(messages: Sequence[Message], room: int, journal: Journal) -> None:
    """Move a removed block's marker to the nearest kept one before it. Keep the last `room`."""
    marked: list[Placed] = []
    target: Placed | None = None  # The last kept block that could take a marker, if it has none.
    for index, message in enumerate(messages):
        live = is_live(message)
        for part in message.parts:
            if part.gone or not live:
                if part.marker and target:
                    journal.set(*target, "remark", part.marker)
                    marked.append(target)
                    target = None
            elif part.marker:
                marked.append((index, part))
                target = None
            elif part.kind != REASONING and not part.flags & (BLANK | UNMARKABLE):
                target = (index, part)
        if message.marker and live:
            room -= 1
            target = None
        elif message.marker and target:
            journal.set(*target, "remark", message.marker)
            marked.append(target)
            target = None
    for index, part in reversed(marked):
        room -= 1 + len(part.marker.earlier) if part.marker and not part.swap else 1
        if room < 0:
            journal.set(index, part, "remark", part.marker)


def _links(message: Message) -> list[Link]:
    return [part.link for part in message.parts if part.link is not None and not part.gone]


def _lost_calls(message: Message) -> bool:
    return message.altered and any(part.link and part.gone for part in message.parts)


def _drop_message(messages: Sequence[Message], index: int, journal: Journal) -> None:
    for part in messages[index].parts:
        journal.drop(index, part, pb.CAUSE_ORDER)
