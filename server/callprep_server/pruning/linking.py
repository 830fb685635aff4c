"""Pair tool calls with their results and approvals.

A result belongs to the nearest earlier call with its id, because some servers reuse ids. Calls of
one message that share an id, or have only a name, are answered in order. Under a provider's demands
this stage also notes orphans, and calls that the conversation has moved past. It repairs nothing.
"""

from msgspec import Struct

from callprep_server.pruning.decisions import Decisions
from callprep_server.pruning.ids import made_up_id
from callprep_server.pruning.links import Link, Links
from callprep_server.pruning.outline import (
    APPROVAL_REQUEST,
    APPROVAL_RESPONSE,
    ASSISTANT,
    ASYNC,
    BLANK,
    BY_NAME,
    CALL,
    HOSTED,
    LOADS_TOOLS,
    PARTIAL,
    REFERENCE,
    RESULT,
    SYSTEM,
    TEXTLESS,
    TOOL,
    UNKNOWN,
    USER,
    Part,
)
from callprep_server.pruning.policy import Policy
from callprep_server.pruning.profile import CallIds, Profile
from callprep_server.pruning.stage import Context, Scan


def is_foreign(profile: Profile, link: Link) -> bool:
    """Whether it is a call that another provider ran, of which this one knows nothing."""
    call, foreign = link.call, profile.foreign_hosted_calls
    return bool(call and call.flags & HOSTED and foreign and foreign.match(call.id))


class _Queue(Struct, eq=False, gc=False):
    """Calls that are answered in order."""

    first: int  # The message of the first.
    links: list[Link]
    behind: "_Queue | None" = None  # The calls whose turn comes after these.
    answered: int = 0


class _Notes(Struct, gc=False):
    calls_on_server: bool
    step: int = 0  # Where the latest run of assistant messages starts.
    step_end: int = 0  # The last message of that step.
    calls: dict[str, Link] = {}
    approvals: dict[str, Link] = {}
    same_id: dict[str, _Queue | None] = {}
    same_name: dict[str, _Queue] = {}
    made_up: dict[str, None] = {}  # The ids made up so far, as an ordered set.
    attempts: dict[str, int] = {}  # How many ids have been made up for each rejected one.
    # Calls that await their results. These two dicts shrink, which going back cannot undo, so a
    # checkpoint is made only while both are empty.
    waiting: dict[Link, Part] = {}
    waiting_hosted: dict[Link, Part] = {}


class Linking(Scan):
    """Fills in the context's `links`."""

    def __init__(self, context: Context, decisions: Decisions) -> None:
        super().__init__(context, decisions)
        self._links: Links = context.links
        self._strict = context.policy.has_provider
        self._notes = _Notes(context.policy.calls_on_server)
        self._start = 0
        decisions.keep_notes(self._notes, self._links)

    @classmethod
    def applies(cls, policy: Policy) -> bool:
        return True

    def can_checkpoint(self) -> bool:
        return not (self._notes.waiting or self._notes.waiting_hosted)

    def scan(self, start: int, stop: int) -> None:
        messages, notes = self.messages, self._notes
        one_message_steps = self._strict and not self.profile.splits_steps
        previous = messages[start - 1].role if start else SYSTEM
        self._start = start
        for index in range(start, stop):
            message = messages[index]
            role = message.role
            if role == ASSISTANT:
                if previous != ASSISTANT or one_message_steps:
                    if notes.waiting:
                        self._abandon_waiting()
                    notes.step = index
                notes.step_end = index
            for part in message.parts:
                kind = part.kind
                if kind == CALL:
                    self._call(index, part)
                elif kind == RESULT:
                    self._result(index, part)
                elif kind == APPROVAL_REQUEST or kind == APPROVAL_RESPONSE:  # noqa: SIM109
                    self._approval(index, part)
                elif part.flags & REFERENCE:
                    notes.calls_on_server = True
                elif part.flags & UNKNOWN and self._strict:
                    self._unknown(index, part)
            if role != ASSISTANT and role != TOOL and (notes.waiting or notes.waiting_hosted):
                self._move_on(index)
            previous = role

    def _change(self, record: Link | _Queue) -> None:
        """Call this before changing a link or a queue."""
        if record.first < self._start:
            self.decisions.announce(record.first)
            self.decisions.remember(record)

    def _call(self, index: int, part: Part) -> None:
        notes, flags = self._notes, part.flags
        link = self.link_of[part] = Link(index, index, part.name, part, flags & LOADS_TOOLS)
        if part.ref and (caller := notes.calls.get(part.ref)):
            self._need(index, link, caller)
        elif part.ref and self._strict and not notes.calls_on_server:
            self._links.unpaired.append(part)
        if flags & BY_NAME:
            queue = notes.same_name.get(part.name)
            if queue and queue.answered < len(queue.links) and queue.links[-1].last >= notes.step:
                self._change(queue)
                queue.links.append(link)
            else:
                self.decisions.note(notes.same_name, part.name, _Queue(index, [link]))
        twin = notes.calls.setdefault(part.id, link) if part.id else link
        if twin is not link:
            self._reuse_id(index, part.id, twin, link)
        if (ids := self.profile.call_ids) and (
            (ids.unique and twin is not link)
            or part.id in notes.made_up
            or not ids.pattern.fullmatch(part.id)
        ):
            self._replace_id(part, link, ids)
        if flags & HOSTED and is_foreign(self.profile, link):
            self._links.faulty[index] = None
        elif self._strict and not flags & (ASYNC | UNKNOWN):
            if not flags & HOSTED:
                notes.waiting[link] = part
            elif self.profile.answers_hosted_calls:
                notes.waiting_hosted[link] = part

    def _replace_id(self, call: Part, link: Link, ids: CallIds) -> None:
        """Choose an id that no earlier call has. The provider's own calls keep theirs."""
        if not call.id or call.flags & (HOSTED | UNKNOWN):
            return
        notes = self._notes
        attempt = notes.attempts.get(call.id, 0)
        while not link.new_id or link.new_id in notes.calls or link.new_id in notes.made_up:
            link.new_id = made_up_id(call.id, attempt, ids.length)
            attempt += 1
        self.decisions.note(notes.attempts, call.id, attempt)
        notes.made_up[link.new_id] = self._links.faulty[call.at] = None

    def _reuse_id(self, index: int, call_id: str, twin: Link, link: Link) -> None:
        """Decide which of two calls with one id gets the next result."""
        notes, note = self._notes, self.decisions.note
        waits, queue = twin.call is not None and not twin.result, notes.same_id.get(call_id)
        if waits and twin.last == index:
            if queue and queue.first == index:
                queue.links.append(link)
            else:
                note(notes.same_id, call_id, _Queue(index, [link], queue))
            return
        note(notes.calls, call_id, link)
        if waits and twin in notes.waiting:
            note(notes.same_id, call_id, _Queue(twin.first, [twin], queue))
        elif queue:
            note(notes.same_id, call_id, None)

    def _find_call(self, part: Part) -> Link | None:
        notes = self._notes
        link = notes.calls.get(part.id)
        if link and link.result and (queue := notes.same_id.get(part.id)):
            self._change(queue)
            link = queue.links[queue.answered]
            queue.answered += 1
            self.decisions.note(notes.calls, part.id, link)
            if queue.answered == len(queue.links):
                self.decisions.note(notes.same_id, part.id, queue.behind)
        if (
            part.flags & BY_NAME
            and (link is None or link.result)
            and (queue := notes.same_name.get(part.name))
        ):
            while queue.answered < len(queue.links):
                named = queue.links[queue.answered]
                if not named.result:
                    return link if part.id and named.call and named.call.id else named
                self._change(queue)
                queue.answered += 1
        return link

    def _result(self, index: int, part: Part) -> None:
        notes = self._notes
        link = notes.calls.get(part.id)
        if link is None or link.result:
            link = self._find_call(part) or self._absent_call(index, part.id)
        if not part.name:
            self._links.names[part] = link.name
        if self._strict and not self._takes_result(link, part):
            self.link_of[part] = Link(index, index)
            self._orphan(part, link.result)
            return
        if link.first < self._start:
            self._change(link)
        if notes.waiting.pop(link, None):
            notes.step_end = index
        elif notes.waiting_hosted:
            notes.waiting_hosted.pop(link, None)
        self.link_of[part] = link
        link.last, link.result = index, part
        if link.abandoned or link.new_id:
            self._links.faulty[index] = None
            if link.abandoned and not (part.flags & HOSTED or self.profile.takes_late_results):
                link.late_result = part
            link.abandoned = False
        elif link.call and link.call.flags & HOSTED and is_foreign(self.profile, link):
            self._links.faulty[index] = None
        if part.flags & LOADS_TOOLS:
            link.flags |= LOADS_TOOLS
        if part.name:
            link.name = part.name

    def _absent_call(self, index: int, call_id: str) -> Link:
        """The link of a call that is not in the history."""
        link = Link(index, index, flags=REFERENCE if self._notes.calls_on_server else 0)
        if call_id:
            self._notes.calls[call_id] = link
        return link

    def _takes_result(self, link: Link, part: Part) -> bool:
        """Whether the provider takes a result of `link`, here or right behind its call."""
        if part.flags & UNKNOWN:
            return True
        if link.call is None and not link.flags & REFERENCE:
            return False
        # The call is removed, unless its result may stand here.
        if link.abandoned and link.step_end < 0:
            return bool(part.flags & HOSTED) or self.profile.takes_late_results
        return link.result is None or bool(part.flags & HOSTED or link.result.flags & PARTIAL)

    def _unknown(self, index: int, part: Part) -> None:
        """A part of a new type may be a call, or the result of one. Neither is ever dropped."""
        calls = self._notes.calls
        if link := calls.get(part.ref):
            self._change(link)
            self._notes.waiting.pop(link, None)
            self._notes.waiting_hosted.pop(link, None)
            link.last, link.abandoned, link.flags = index, False, link.flags | REFERENCE
        elif part.id and part.id not in calls:
            calls[part.id] = Link(index, index, flags=REFERENCE)

    def _approval(self, index: int, part: Part) -> None:
        notes = self._notes
        if part.kind == APPROVAL_REQUEST:
            link = Link(index, index)
            self.decisions.note(notes.approvals, part.id, link)
            self._need(index, link, notes.calls.get(part.ref) or self._absent_call(index, part.ref))
        else:
            link = notes.approvals.setdefault(part.id, Link(index, index))
            self._change(link)
            link.last = index
            if link.needs:
                self._change(link.needs)
                link.needs.last_needed = index
        self.link_of[part] = link
        call = link.needs
        self._links.names[part] = call.name if call else ""
        if not self._strict:
            return
        if call is None or (call.call is None and not call.flags & REFERENCE):
            self._orphan(part)
            return
        if call in notes.waiting:
            notes.step_end = index
        if call.abandoned and part.kind == APPROVAL_RESPONSE:
            call.late_approval = part
        if call.new_id or call.abandoned or is_foreign(self.profile, call):
            self._links.faulty[index] = None

    def _need(self, index: int, link: Link, needed: Link) -> None:
        link.needs, link.first = needed, needed.first
        self._change(needed)
        needed.last_needed = index
        if needed.call and needed.call.flags & HOSTED:
            needed.abandoned = False

    def _orphan(self, part: Part, first: Part | None = None) -> None:
        self._links.orphans[part] = first
        self._links.faulty[part.at] = None

    def _move_on(self, index: int) -> None:
        """Abandon the calls that still wait, since a user or system message has come."""
        message, notes, orphans = self.messages[index], self._notes, self._links.orphans
        self._abandon_waiting()
        if message.role == USER and all(p.kind != RESULT or p in orphans for p in message.parts):
            for link, call in notes.waiting_hosted.items():
                if link.last_needed < 0:
                    self._abandon(link, call)
                elif not all(part.flags & BLANK for part in message.parts):
                    self._links.unpaired.append(call)
            notes.waiting_hosted.clear()

    def _abandon_waiting(self) -> None:
        notes, links, answerable = self._notes, self._links, []
        for link, call in notes.waiting.items():
            self._abandon(link, call)
            if not call.flags & TEXTLESS:
                link.last = link.step_end = notes.step_end
                answerable.append(link)
        if answerable:
            links.abandoned_after[notes.step_end] = answerable
            links.faulty[notes.step_end] = None
        notes.waiting.clear()

    def _abandon(self, link: Link, call: Part) -> None:
        self._change(link)
        link.abandoned = True
        self._links.faulty[call.at] = None
