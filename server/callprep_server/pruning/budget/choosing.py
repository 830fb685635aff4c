"""Fill a draft, from what would be missed most to what would be missed least."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby

from callprep_server.pruning.budget import offers
from callprep_server.pruning.budget.draft import SMALL, Draft
from callprep_server.pruning.budget.ranking import Offer
from callprep_server.pruning.budget.units import Recorded, Request, Step, Unit
from callprep_server.pruning.outline import Part, run_start

# Each share caps one phase of `choose`, as a fraction of the room that is left when it starts.
_TASK_SHARE = 0.6
# Of the room beyond `CutPoint.standing`, to pay for the steps that hold the standing parts.
_STANDING_SLACK = 0.25
_CONTEXT_SHARE = 0.6
_USER_SHARE = 0.4
_FINDINGS_SHARE = 0.08
_ONE_FINDING = 60  # Tokens of one finding, with the record of its step.
_CHEAP_REPLY = 250  # Tokens. A reply up to about this size stays with its request.
_FRESH = 2  # For so many steps after a request, the reply that it answers stays at any size.
_FULL = 15  # With fewer tokens of room, no offer is worth trying.


def choose(draft: Draft, ranked: Sequence[Offer]) -> None:
    """Take up, in order, whatever still fits."""
    units = draft.survey.units
    with _at_most(draft, draft.room * _TASK_SHARE):
        # The task is the latest request. That is not the latest user message if the agent sends
        # outputs or reminders as user messages.
        _keep_parts(draft, [(task, part) for task in units.requests[-1:] for part in task.parts])
    standing = draft.survey.point.standing
    with _at_most(draft, standing + max(draft.room - standing, 0) * _STANDING_SLACK):
        _keep_parts(draft, _standing(draft))
    with _at_most(draft, draft.room * _CONTEXT_SHARE):
        _keep_the_context(draft)
    draft.note_what_is_answered()
    with _at_most(draft, draft.room * _USER_SHARE):
        _keep_the_users_words(draft)
    with _at_most(draft, _ONE_FINDING + draft.room * _FINDINGS_SHARE):
        _take(draft, [offer for offer in ranked if offer[1] is offers.note_findings])
    _take(draft, ranked)
    if _keep_all_but_thinking(draft):
        _keep_thinking(draft)


def _take(draft: Draft, ranked: Sequence[Offer]) -> None:
    for _, take, arguments in ranked:
        if not draft.fits(_FULL):
            break
        take(draft, *arguments)


@contextmanager
def _at_most(draft: Draft, tokens: float) -> Iterator[None]:
    draft.reserved = max(draft.room - int(tokens), 0)
    yield
    draft.reserved = 0


def _standing(draft: Draft) -> list[tuple[Unit, Part]]:
    """The opening messages, and then the latest instructions, skills and plans."""
    units, end = draft.survey.units, draft.survey.point.at
    marks = draft.survey.stage.context.ledger.landmarks.standing
    parts = {mark.key: mark.part for mark in marks if mark.part.at < end}.values()
    first_step = units.steps[0].at if units.steps else end
    ordered = sorted(parts, key=lambda part: (part.at < first_step, part.at), reverse=True)
    return [(unit, part) for part in ordered if (unit := units.of(part))]


def _keep_parts(draft: Draft, wanted: Sequence[tuple[Unit, Part]]) -> None:
    """Keep each part whole if it fits, and then make extracts of those that did not."""
    too_large = []
    for unit, part in wanted:
        can_be_shortened = part in draft.survey.leeways[unit].shortenable
        whole = {part: draft.survey.tokens(part)} if can_be_shortened else {}
        if not (draft.keep(unit, whole) or draft.keep(unit, whole, alone=True)) and whole:
            too_large.append((unit, part))
    for unit, part in too_large:
        if draft.keep(unit) and not draft.survey.originals.has_files(part):
            draft.keep(unit, {part: draft.sizes[part] + draft.room - draft.reserved})


def _keep_the_context(draft: Draft) -> None:
    """Keep or note the units that the kept ones would mislead without.

    Then keep a step whose result can carry the notes.
    """
    units = draft.survey.units
    staying = sorted(draft.kept, key=units.places.__getitem__, reverse=True)
    for other in (other for unit in staying for other in units.goes_with(unit)):
        is_cheap = draft.cost_to_keep(other) <= _CHEAP_REPLY + draft.room // 20
        _ = (is_cheap and draft.keep(other)) or draft.note(other)
    for request in (unit for unit in staying if type(unit) is Request and unit in units.answered):
        is_fresh = len(units.all) - units.places[request] <= _FRESH + 1
        _ = (is_fresh and draft.keep(units.answered[request])) or draft.note(
            units.answered[request]
        )
    for step in reversed(units.steps):
        if any(map(units.can_carry_outputs, draft.survey.leeways[step].shortenable)):
            _ = draft.keep(step) or draft.keep(step, alone=True)
            break


def _keep_the_users_words(draft: Draft) -> None:
    """Keep user messages, latest first. One whose reply costs too much is quoted in a note."""
    staying, tokens = [], draft.survey.tokens
    for unit in reversed(draft.survey.units.all):
        if type(unit) is Step or (
            type(unit) is Recorded and not (unit.is_the_users and unit.entry)
        ):
            continue
        is_worth_it = type(unit) is Request and offers.is_in_proportion(
            draft, unit, sum(map(tokens, unit.parts))
        )
        if is_worth_it and draft.keep(unit):
            staying += [(unit, part) for part in unit.parts if tokens(part) > SMALL]
        elif not draft.note(unit):
            break
    _keep_parts(draft, [each for each in staying if not draft.survey.originals.has_files(each[1])])


def _keep_all_but_thinking(draft: Draft) -> bool:
    """Keep units whole but for their thinking, latest first, and say whether all of them fit."""
    for unit in reversed(draft.survey.units.all):
        leeway = draft.survey.leeways[unit]
        whole = {part: draft.survey.tokens(part) for part in (*leeway.shortenable, *leeway.prose)}
        if type(unit) is not Recorded and not draft.keep(unit, whole):
            return False
    return True


def _keep_thinking(draft: Draft) -> None:
    """Keep each assistant turn's thinking whole or not at all, since a turn must start with it."""
    survey, steps = draft.survey, draft.survey.units.steps
    turns = groupby(reversed(steps), lambda step: run_start(survey.stage.messages, step.at))
    batches = [
        [part for step in turn for part in survey.leeways[step].thinking] for _, turn in turns
    ]
    # Bound thinking is all one batch, and ends at the first edit.
    edits = [part.at for part, size in draft.sizes.items() if size < survey.tokens(part)]
    first_edit = min(edits, default=0)
    batches.append([p for step in steps for p in survey.leeways[step].bound if p.at < first_edit])
    for batch in batches:
        if not draft.pay(sum(map(survey.tokens, batch))):
            return
        draft.sizes.update({part: survey.tokens(part) for part in batch})
