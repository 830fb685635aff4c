"""Group the messages before a cut point into what stays or goes as one, and say what ties them."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Set

from callprep_server.pruning.budget import holding
from callprep_server.pruning.budget.conventions import OUTPUT
from callprep_server.pruning.budget.ledger import CutPoint
from callprep_server.pruning.budget.originals import Originals
from callprep_server.pruning.budget.units import Recorded, Request, Step, Unit
from callprep_server.pruning.outline import (
    ASSISTANT,
    CALL,
    HOSTED,
    REASONING,
    RESULT,
    SYSTEM,
    TEXT,
    TOOL,
    USER,
    Part,
)
from callprep_server.pruning.stage import Stage
from callprep_server.pruning.wording import SHORTENED

_FEWEST_ALIKE = 3  # So many user messages that start alike may be a tool's outputs.
_ONE_LABEL_SHARE = 0.6  # Of all user messages, if their label does not call them outputs.
# A cut reads closely only the latest units: this many budgets' worth of tokens, and at most
# `_MOST_UNITS_READ` of them.
_BUDGETS_READ = 2
_MOST_UNITS_READ = 160
_STEPS_WITH_OUTPUTS_READ = 40  # An older output is seldom needed, unless a later call points to it.


class Units:
    """The units before a cut point, in order."""

    def __init__(self, originals: Originals, point: CutPoint) -> None:
        self._stage = stage = originals.stage
        self._point = point
        self.all: list[Unit] = []
        self.steps: list[Step] = []
        self.requests: list[Request] = []
        self.system: list[Part] = []
        self.old_notes: list[Part] = []  # Blocks of user messages that are nothing but a note.
        self.held: set[Unit] = set()  # These cannot go.
        self.first_output = point.at  # The first message with a tool's output.
        # For each request, the last step before the next one.
        self.ending: dict[Request, Step] = {}
        self.answered: dict[Request, Step] = {}  # For each request, the step just before it.
        self._needs: dict[Unit, list[Unit]] = {}
        users, landmarks = stage.context.outline.users, stage.context.ledger.landmarks
        self._users = users[: bisect_right(users, point.at - 1)]
        self.latest_user = self._users[-1] if self._users else -1  # The index of that message.
        self.observations = _outputs_as_user_messages(stage, point.at)
        self._group(self.observations.union(landmarks.from_the_agent))
        self.first_output = min([self.first_output, *self.observations])
        self._starts = [unit.at for unit in self.all]
        self.pinned = holding.pinned_parts(stage, point.at)  # These cannot even be shortened.
        self.held.update(holding.held_units(stage, point.at, self.all, self.pinned, self.ending))
        self._take_in_old_notes(originals)
        self._starts = [unit.at for unit in self.all]
        self.places = {unit: place for place, unit in enumerate(self.all)}
        self.read_closely_from = self._horizon()
        self.outputs_read_from = self.steps[-_STEPS_WITH_OUTPUTS_READ:][0].at if self.steps else 0

    def first_and_latest(self) -> set[Unit]:
        """The units that hold the first and the latest user message."""
        messages, removed = self._stage.messages, self._stage.decisions.removed
        parts = messages[self.latest_user].parts if self._users else []
        said = [part for part in parts if part not in self._stage.link_of and part not in removed]
        latest = filter(None, map(self.of, said[-1:])) if said else self.requests[-1:]
        return {*self.requests[:1], *latest}

    def unread(self) -> set[Unit]:
        """The units with a part that the model has not read yet."""
        return {u for u in self.all if u.parts and u.parts[-1].at >= self._point.unread_from}

    def can_carry_outputs(self, part: Part) -> bool:
        """Whether a note with outputs in it may ride in this part: only in another output."""
        return part.kind == RESULT or part.at in self.observations

    def needs(self, unit: Unit) -> Iterator[Unit]:
        """The units without which the provider would reject this one."""
        profile = self._stage.profile
        yield from self._needs.get(unit, ())
        if type(unit) is Step:
            if unit.request is None and profile.starts_with_user:
                yield self.steps[0]  # It carries the user's turn that a repair has added.
            if unit.request and profile.calls_follow_user:
                yield unit.request
            if profile.replies_to_results and unit.request in self.ending:
                yield self.ending[unit.request]

    def goes_with(self, unit: Unit) -> Iterator[Unit]:
        """The units that this one would mislead without: its request, and how that ended."""
        yield from self.needs(unit)
        if type(unit) is Step and unit.request:
            yield unit.request
        request = unit.request if type(unit) is Step else unit
        if type(request) is Request and self.ending.get(request, unit) is not unit:
            yield self.ending[request]

    def question_of(self, unit: Unit) -> Request | None:
        """The request that this step ends by replying in words, with no call. Otherwise None."""
        request = unit.request if type(unit) is Step else None
        is_reply = request and self.ending.get(request) is unit
        return request if is_reply and all(part.kind != CALL for part in unit.parts) else None

    def of(self, part: Part) -> Unit | None:
        """The unit that holds a part, if the part is still there."""
        for place in range(bisect_right(self._starts, part.at) - 1, -1, -1):
            if part in self.all[place].parts:
                return self.all[place]
            if type(self.all[place]) is Step:
                break
        return None

    def _group(self, outputs: Set[int]) -> None:
        stage, end = self._stage, self._point.at
        removed, link_of, itemized = stage.decisions.removed, stage.link_of, stage.policy.itemized
        step, request = Step(-1, []), None
        crossing: list[tuple[Step, Part]] = []  # Parts whose links reach into an earlier step.
        previous, goes_on = SYSTEM, False
        for index, message in enumerate(stage.messages[:end]):
            role, parts = message.role, message.parts
            if role == ASSISTANT:
                starts_step = not (goes_on and previous == ASSISTANT)
            else:
                starts_step = role == TOOL and previous != ASSISTANT and previous != TOOL
            if starts_step:
                step, goes_on = Step(index, [], request), False
            previous = role
            if removed:
                parts = [part for part in parts if part not in removed]
            if role == SYSTEM:
                self.system += parts
                continue
            is_the_users = role == USER and not (index in outputs and step.parts)
            if is_the_users and (said := [part for part in parts if part not in link_of]):
                if linked := [part for part in parts if part in link_of]:
                    step = step if step.parts else Step(index, [], request)
                    self._add_to_step(step, linked, crossing)
                request = self._add_request(Request(index, said))
                continue
            self._add_to_step(step, parts, crossing)
            if role == ASSISTANT and not goes_on:
                for part in message.parts:
                    if (part.kind == CALL and not part.flags & HOSTED) or (
                        part.kind == REASONING and itemized
                    ):
                        goes_on = True
        self._tie(crossing)

    def _add_to_step(
        self, step: Step, parts: list[Part], crossing: list[tuple[Step, Part]]
    ) -> None:
        if parts and not step.parts:
            self.all.append(step)
            self.steps.append(step)
        step.parts += parts
        link_of, end = self._stage.link_of, self._point.at
        for part in parts:
            if link := link_of.get(part):
                if link.first < step.at:
                    crossing.append((step, part))
                if link.flags or link.last >= end or link.last_needed >= end:
                    self.held.add(step)
                if part.at < self.first_output and (part.kind == RESULT or part.flags & HOSTED):
                    self.first_output = part.at

    def _add_request(self, request: Request) -> Request:
        if self.all and type(last := self.all[-1]) is Step:
            self.answered[request] = last
            if last.request:
                self.ending[last.request] = last
        self.all.append(request)
        self.requests.append(request)
        return request

    def _tie(self, crossing: list[tuple[Step, Part]]) -> None:
        """A call, its approval and its results need each other. A call needs its caller."""
        starts = [step.at for step in self.steps] if crossing else []
        for step, part in crossing:
            link = self._stage.link_of[part]
            for other, is_mutual in ((link, True), (link.needs, link.call is None)):
                if other:
                    at = other.call.at if other.call else other.first
                    first = self.steps[max(bisect_right(starts, at) - 1, 0)]
                    self._needs.setdefault(step, []).append(first)
                    if is_mutual:
                        self._needs.setdefault(first, []).append(step)

    def _horizon(self) -> int:
        """The first message that is read closely, which bounds a cut's time in a long run."""
        budget = self._stage.policy.budget
        assert budget
        room = budget.tokens * _BUDGETS_READ
        for unit in reversed(self.all[-_MOST_UNITS_READ:]):
            tokens = sum([part.tokens for part in unit.parts if part.kind != REASONING])
            if (room := room - min(tokens, budget.tokens // 4)) < 0:
                return unit.at
        return self.all[-_MOST_UNITS_READ:][0].at if self.all else 0

    def _take_in_old_notes(self, originals: Originals) -> None:
        before: dict[Unit, list[Unit]] = {}
        after: dict[Unit, list[Unit]] = {}
        for part in self._stage.context.ledger.landmarks.with_notes:
            unit = self.of(part) if part.at < self._point.at and part not in self.pinned else None
            if unit is None or unit in self.requests[:1] or originals.has_files(part):
                continue
            is_the_users = type(unit) is Request
            for note in originals.take_notes_off(part):
                counts = Recorded(unit.at, [], is_the_users, "", note.steps, note.user_messages)
                # An entry on an output that is still here would be false once that has gone.
                lasting = [e for e in note.entries if not e.partition("\n")[0].endswith(SHORTENED)]
                entries = [Recorded(unit.at, [], is_the_users, each) for each in lasting]
                (before if note.is_before else after).setdefault(unit, []).extend(
                    [counts, *entries]
                )
            if is_the_users and not originals.text(part) and len(unit.parts) > 1:
                unit.parts.remove(part)
                self.old_notes.append(part)
        if before or after:
            self.all = [
                u for unit in self.all for u in (*before.get(unit, ()), unit, *after.get(unit, ()))
            ]


def _outputs_as_user_messages(stage: Stage, end: int) -> set[int]:
    """The user messages before `end` that are the outputs of an agent with no tool calls."""
    landmarks, users = stage.context.ledger.landmarks, stage.context.outline.users
    labels = {index: label for index, label in landmarks.labels.items() if index < end}
    counts, total = Counter(labels.values()), bisect_right(users, end - 1)
    common = {label for label, count in counts.items() if count >= _FEWEST_ALIKE}
    if common and OUTPUT not in common:
        # People may start alike too, as with their names. One of them wrote the first message.
        (label, count), first = counts.most_common(1)[0], stage.messages[users[0]].parts
        texts = [stage.context.content.text_of(part) for part in first if part.kind == TEXT]
        if count < total * _ONE_LABEL_SHARE or any(t.lstrip().startswith(label) for t in texts):
            return set()
    alike = {index for index, label in labels.items() if label in common}
    are_most = 2 * len(alike) >= total
    return alike if are_most and not any(map(stage.has_results, stage.messages[:end])) else set()
