"""Pair tool calls with their results and approvals, and mark what a provider would reject.

A result belongs to the nearest earlier call with its id, because some servers reuse ids. Calls of
one message that share an id, or have only a name, are answered in order. With a profile, an orphan
is marked gone, and a call that the conversation has moved past is marked for an added result.
"""

from collections import deque

from callprep.v1 import pruning_pb2 as pb
from callprep_server.pruning.outline import (
    APPROVAL_REQUEST,
    APPROVAL_RESPONSE,
    ASSISTANT,
    ASYNC,
    BLANK,
    BY_NAME,
    CALL,
    EMPTY,
    FOLLOWER,
    HOLLOW,
    HOSTED,
    ITEM_ID,
    LOADS,
    REASONING,
    REFERENCE,
    RESULT,
    RIGID,
    STAYS,
    SYSTEM,
    TOOL,
    USER,
    Link,
    Message,
    Part,
    Placed,
)
from callprep_server.pruning.policy import Policy


class Linker:
    """Links messages as they arrive."""

    def __init__(self, policy: Policy, added_result_tokens: int) -> None:
        """`added_result_tokens` is at least 1: a call that costs more is one to be answered."""
        self.messages: list[Message] = []
        self.has_reasoning = self.has_item_ids = False
        self._profile = policy.profile
        self._calls_on_server = policy.calls_on_server
        self._added_result_tokens = added_result_tokens
        self._calls: dict[str, Link] = {}
        self._approvals: dict[str, Link] = {}
        self._twins: dict[str, deque[Link]] = {}  # This step's calls under an id that they share.
        self._named: dict[str, deque[Part]] = {}
        self._step = 0  # Where the latest run of assistant messages starts.
        self._anchor = 0  # The last message of that step.
        self._waiting: dict[Link, Placed] = {}
        self._waiting_hosted: dict[Link, Placed] = {}
        self._passed: dict[Link, Part] = {}  # Calls that were given up on.
        self._earliest = self._order = 0

    def extend(self, arrived: list[Message]) -> int:
        """Append messages, and return the first earlier message that they bear on."""
        messages, profile = self.messages, self._profile
        index = self._earliest = len(messages)
        previous = messages[-1].role if messages else SYSTEM
        messages.extend(arrived)
        for message in arrived:
            role = message.role
            if role == FOLLOWER:
                role = message.role = ASSISTANT if previous == ASSISTANT else SYSTEM
            if role == ASSISTANT:
                if previous != ASSISTANT or (profile and not profile.splits_steps):
                    if self._waiting:
                        self._move_past()
                    self._step = index
                self._anchor = index
            for part in message.parts:
                kind = part.kind
                if kind == CALL:
                    self._call(index, part)
                elif kind == RESULT:
                    self._result(index, part)
                elif kind == APPROVAL_REQUEST or kind == APPROVAL_RESPONSE:  # noqa: SIM109
                    self._approval(index, part)
                elif kind == REASONING:
                    self.has_reasoning = True
                    self.has_item_ids = self.has_item_ids or bool(part.flags & ITEM_ID)
                elif part.flags:
                    self._unlinked(index, part)
            if message.flags or not message.parts:
                message.altered = True
                for part in message.parts if message.flags & HOLLOW else ():
                    self._repair(index, part, pb.CAUSE_EMPTY)
            if profile and role != ASSISTANT and role != TOOL:
                self._end_step(index)
            previous = role
            index += 1
        return self._earliest

    def _call(self, index: int, part: Part) -> None:
        self._order += 1
        link = Link(index, index, part.name, None, -1, part.flags & LOADS, True, self._order)
        part.link = link
        if part.ref and (caller := self._calls.get(part.ref)):
            self._need(index, link, caller)
        if part.flags & BY_NAME:
            named = self._named.get(part.name)
            if not named or self._is_stale(named[-1].link):
                named = self._named[part.name] = deque()
            named.append(part)
        if part.id:
            if twin := self._calls.get(part.id):
                self._reuse(index, part.id, twin, link)
            else:
                self._calls[part.id] = link
        if self._profile and not part.flags & ASYNC:
            waiting = self._waiting_hosted if part.flags & HOSTED else self._waiting
            waiting[link] = (index, part)

    def _reuse(self, index: int, call_id: str, twin: Link, link: Link) -> None:
        """Decide which of two calls with one id gets the next result."""
        waits = twin.opened and not twin.answered
        if waits and twin.last == index:
            self._twins.setdefault(call_id, deque()).append(link)
            return
        self._calls[call_id] = link
        if waits and twin in self._waiting:
            self._twins.setdefault(call_id, deque()).appendleft(twin)
        else:
            self._twins.pop(call_id, None)

    def _is_stale(self, link: Link | None) -> bool:
        return link is None or link.last < self._step

    def _find_call(self, part: Part) -> Link | None:
        link = self._calls.get(part.id)
        if link and link.answered and (twins := self._twins.get(part.id)):
            link = self._calls[part.id] = twins.popleft()
        if part.flags & BY_NAME and (link is None or link.answered):
            named = self._named.get(part.name)
            while named and named[0].link and named[0].link.answered:
                named.popleft()
            if named and not (part.id and named[0].id):
                return named[0].link
        return link

    def _result(self, index: int, part: Part) -> None:
        link = self._find_call(part)
        if link is None:
            link = self._stand_in(index, part.id)
        elif link.first < self._earliest:
            self._earliest = link.first
        if self._profile:
            if not self._admit(link, part.flags & HOSTED):
                part.name = part.name or link.name
                part.link = Link(index, index)
                self._repair(index, part, pb.CAUSE_ORPHAN)
                return
            if self._waiting.pop(link, None):
                self._anchor = index
            else:
                self._waiting_hosted.pop(link, None)
        part.link = link
        link.last = index
        link.answered = True
        link.flags |= part.flags & LOADS
        if part.name:
            link.name = part.name
        else:
            part.name = link.name

    def _stand_in(self, index: int, call_id: str) -> Link:
        """The link of a call that is not in the history."""
        link = Link(index, index, flags=REFERENCE if self._calls_on_server else 0)
        if call_id:
            self._calls[call_id] = link
        return link

    def _admit(self, link: Link, hosted: int) -> bool:
        """Whether the provider takes a result of `link` here."""
        if not (link.opened or link.flags & REFERENCE) or (link.answered and not hosted):
            return False
        if link in self._passed:
            if not (hosted or (self._profile and self._profile.takes_late_results)):
                return False
            self._retract(link)
        return True

    def _approval(self, index: int, part: Part) -> None:
        if part.kind == APPROVAL_REQUEST:
            link = self._approvals[part.id] = Link(index, index, opened=True)
            call = self._calls.get(part.ref) or self._stand_in(index, part.ref)
            self._need(index, link, call)
        else:
            link = self._approvals.setdefault(part.id, Link(index, index))
            link.last = index
            self._earliest = min(self._earliest, link.first)
            if link.needs:
                link.needs.reach = index
        part.link = link
        part.name = link.needs.name if link.needs else ""
        if not self._profile:
            return
        if link.needs is None or not (link.needs.opened or link.needs.flags & REFERENCE):
            self._repair(index, part, pb.CAUSE_ORPHAN)
        elif link.needs in self._waiting:
            self._anchor = index

    def _need(self, index: int, link: Link, needed: Link) -> None:
        link.needs = needed
        link.first = needed.first
        needed.reach = index
        self._earliest = min(self._earliest, needed.first)
        if needed in self._passed and self._passed[needed].flags & HOSTED:
            self._retract(needed)

    def _unlinked(self, index: int, part: Part) -> None:
        message = self.messages[index]
        if part.flags & REFERENCE:
            self._calls_on_server = True
        if part.flags & EMPTY:
            message.altered = True
        if part.flags & BLANK and self._profile and self._profile.rejects_blank_text:
            parts = message.parts
            if part.flags & EMPTY or (part is parts[0] and all(p.flags & BLANK for p in parts)):
                self._repair(index, part, pb.CAUSE_EMPTY)

    def _end_step(self, index: int) -> None:
        """A user or system message has come: the conversation has moved on."""
        message = self.messages[index]
        if not (self._waiting or self._waiting_hosted):
            return
        self._move_past()
        if message.role != USER or any(p.kind == RESULT and not p.gone for p in message.parts):
            return
        if self._profile and self._profile.answers_hosted_calls:
            for link, (at, call) in self._waiting_hosted.items():
                if link.reach < 0:
                    self._passed[link] = call
                    self._repair(at, call, pb.CAUSE_UNANSWERED_CALL)
        self._waiting_hosted.clear()

    def _move_past(self) -> None:
        anchor = self.messages[self._anchor]
        answers = []
        for link, (at, call) in self._waiting.items():
            self._passed[link] = call
            self._earliest = min(self._earliest, at)
            if call.flags & RIGID:
                self._repair(at, call, pb.CAUSE_UNANSWERED_CALL)
            else:
                call.saved = -self._added_result_tokens
                link.last = self._anchor
                answers.append(call)
        if answers:
            anchor.answers = answers
            anchor.altered = True
        self._waiting.clear()

    def _retract(self, link: Link) -> None:
        """A call that was given up on has its result after all."""
        call = self._passed.pop(link)
        call.gone, call.saved = STAYS, 0

    def _repair(self, index: int, part: Part, cause: pb.Cause.ValueType) -> None:
        part.gone = cause
        self.messages[index].altered = True
        self._earliest = min(self._earliest, index)
