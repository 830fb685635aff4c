"""What no cut may remove: what the caller has pinned, and what the provider needs in its place."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence, Set

from callprep_server.pruning.budget.units import Request, Step, Unit
from callprep_server.pruning.outline import CALL, PROTECTED, REASONING, SYSTEM, Part
from callprep_server.pruning.stage import Stage


def pinned_parts(stage: Stage, end: int) -> set[Part]:
    """The parts before message `end` that belong to a pinned message or a pinned tool."""
    messages = stage.messages
    pinned = {part for index in _pinned_messages(stage, end) for part in messages[index].parts}
    return pinned.union(_of_pinned_tools(stage, end))


def held_units(
    stage: Stage, end: int, units: Sequence[Unit], pinned: Set[Part], ending: Mapping[Request, Step]
) -> Iterator[Unit]:
    """The units that must stay. `ending` maps each request to the last step that follows it."""
    profile = stage.profile
    if pinned:
        yield from (unit for unit in units if not pinned.isdisjoint(unit.parts))
    # A pinned request keeps its reply, or a later user message would be merged into it.
    if profile.alternates_roles:
        pins = _pinned_messages(stage, end)
        yield from (step for request, step in ending.items() if request.at in pins)
    if profile.anchors_system_messages:
        starts = [unit.at for unit in units]
        for index, message in enumerate(stage.messages[:end]):
            is_sent = message.role == SYSTEM and stage.decisions.left(message.parts)
            if is_sent and (place := bisect_right(starts, index)):
                yield from units[place - 1 : place + 1]
    if profile.turns_open_with_thinking:
        yield from _openers(stage, end, [unit for unit in units if type(unit) is Step])


def _pinned_messages(stage: Stage, end: int) -> set[int]:
    assert stage.policy.budget
    pins = {index for index in stage.policy.budget.pinned_messages if index < end}
    if stage.context.outline.flags & PROTECTED:
        pins.update(index for index in range(end) if stage.messages[index].flags & PROTECTED)
    return pins


def _of_pinned_tools(stage: Stage, end: int) -> Iterator[Part]:
    budget, links = stage.policy.budget, stage.context.links
    if not (budget and (budget.pinned_tools or budget.pinned_latest)):
        return
    parts = stage.decisions.left(part for message in stage.messages[:end] for part in message.parts)
    named = [(links.name_of(part), part, links.of[part]) for part in parts if part in links.of]
    latest = {name: link for name, part, link in named if part.kind == CALL}
    for name, part, link in named:
        is_latest = name in latest and latest[name] in (link, link.needs)
        if name in budget.pinned_tools or (name in budget.pinned_latest and is_latest):
            yield part


def _openers(stage: Stage, end: int, steps: Sequence[Unit]) -> Iterator[Unit]:
    """The steps with thinking that opened the tool loop which is still open.

    Text beside results may or may not end a loop, so the step after it counts as well.
    """
    users, starts = stage.context.outline.users, [step.at for step in steps]
    for count, index in enumerate(reversed(users[: bisect_left(users, end)])):
        ends_loop = not stage.has_results(stage.messages[index])
        if ends_loop or not count:
            for step in steps[bisect_right(starts, index) :][:1]:
                if any(part.kind == REASONING for part in step.parts):
                    yield step
        if ends_loop:
            return
