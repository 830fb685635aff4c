"""`PruneStream`: one history that grows, goes back, and follows the registry."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from callprep.v1 import pruning_pb2 as pb
from callprep_server import limits
from callprep_server.codec import jsontext
from callprep_server.codec.document import format_for
from callprep_server.codec.format import Format
from callprep_server.errors import invalid
from callprep_server.formats.typed import Typed
from callprep_server.service import pins, wire
from callprep_server.service.answer import Answer
from callprep_server.service.envelope import Envelope
from callprep_server.service.history import History
from callprep_server.service.revision import Revision

# A stream answers only for messages, so it cannot mend the body as a unary call does.
_BLANK_SYSTEM = pb.Report(
    problems=[pb.Problem(kind=pb.PROBLEM_KIND_EMPTY, description="`system` has a blank block")]
).SerializeToString()


class Stream:
    """The history of one agent run. It must not be used after a `Refusal`."""

    def __init__(self, revision: Callable[[], Revision]) -> None:
        self._current = revision
        self._revision = revision()
        self._envelope = Envelope(Typed, b"", b"")
        self._history: History | None = None
        self._moved_pins: frozenset[int] | None = None

    @property
    def size(self) -> int:
        """About how many bytes of memory it holds."""
        return self._history.size + len(self._envelope.rest) if self._history else 0

    def exchange(self, request: bytes) -> Answer:
        """Go back if asked to, take the next messages, and say what has changed."""
        wire.check_head(pb.PruneStreamRequest, request)
        found = wire.parse(wire.PruneStreamRequest, request)
        last = self._history
        if last is None:
            last = self._start(found)
        elif found.HasField("start"):
            raise invalid("start", "belongs in the first request of a stream only")
        keep, texts = len(last.texts), self._texts(found)
        if found.HasField("keep_messages"):
            if found.keep_messages > keep:
                raise invalid("keepMessages", f"is more than the {keep:,} that the stream holds")
            keep = found.keep_messages
        held = last.text_bytes - sum(map(len, last.texts[keep:])) + sum(map(len, texts))
        limits.check("bytes in a stream", held + len(self._envelope.rest), limits.MAX_REQUEST_BYTES)

        pins_moved = keep < len(last.texts) and self._move_pins(last, keep, texts)
        if pins_moved or self._revision is not self._current():
            # Nothing that was decided under the old plan stands, but the caller knows its edits.
            history = self._history = self._new_history()
            edited = history.update(0, [*last.texts[:keep], *texts])
            changed = sorted({*edited, *(index for index in last.edited() if index < keep)})
        else:
            history = self._history = last
            changed = history.update(keep, texts)
        response = wire.PruneStreamResponse(
            changes=history.changes(changed),
            report=history.report(changed) + (_BLANK_SYSTEM if history.mended_fields else b""),
            restart_from_pruned=history.breaks_bound_thinking,
        )
        moved = self._moved_pins is not None
        if (pinned := _pins_of(history)) or moved:
            response.pins = pb.Pins(messages=sorted(pinned), moved=moved).SerializeToString()
        return history.answer(response.SerializeToString())

    def _start(self, request: Any) -> History:
        if not request.HasField("start"):
            raise invalid("start", "is required in the first request of a stream")
        start = wire.parse(wire.StreamStart, request.start, "start")
        format: type[Format] = format_for(start.format, "start.format") if start.format else Typed
        rest = b""
        if start.request_json:
            if format is Typed:
                raise invalid("start.requestJson", "needs start.format")
            body = jsontext.parse(start.request_json, "start.requestJson", jsontext.OBJECT)
            if bytes(body.get(format.key, b"null")) not in (b"null", b"[]"):
                raise invalid(f"start.requestJson.{format.key}", "belongs in messagesJson")
            rest = jsontext.encode({**body, format.key: None})
        earlier = wire.parse(pb.Pins, start.pins, "start.pins")
        limits.check("pinned messages", len(earlier.messages), limits.MAX_MESSAGES)
        self._moved_pins = frozenset(earlier.messages) if earlier.moved else None
        self._envelope = Envelope(format, start.options, rest)
        return self._new_history()

    def _new_history(self) -> History:
        revision = self._revision = self._current()
        plan, fields = revision.plan(self._envelope)
        if self._moved_pins is not None and plan.policy.budget:
            budget = replace(plan.policy.budget, pinned_messages=self._moved_pins)
            plan = replace(plan, policy=replace(plan.policy, budget=budget))
        return History(self._envelope.format, plan, fields, revision.tokenizer)

    def _move_pins(self, last: History, keep: int, texts: Sequence[Any]) -> bool:
        """Let the pins follow their messages, and say whether any has moved."""
        pinned = _pins_of(last)
        if not pinned or max(pinned) < keep:
            return False
        whole = [*last.texts[:keep], *texts]
        followed = pins.follow(pinned, last, whole, self._moved_pins is not None)
        if followed != pinned:
            self._moved_pins = followed
        return followed != pinned

    def _texts(self, request: Any) -> Sequence[Any]:
        if self._envelope.format is Typed:
            if request.messages_json:
                raise invalid("messagesJson", "needs start.format")
            limits.check("messages", len(request.messages), limits.MAX_MESSAGES)
            return list(request.messages)
        if request.messages:
            raise invalid("messages", "a stream with a format takes messagesJson")
        slices = jsontext.parse(request.messages_json or b"[]", "messagesJson", jsontext.LIST)
        limits.check("messages", len(slices), limits.MAX_MESSAGES)
        # A slice would keep its whole request alive, though the rest may leave the history.
        return [each.copy() for each in slices]


def _pins_of(history: History) -> frozenset[int]:
    budget = history.plan.policy.budget
    return budget.pinned_messages if budget else frozenset()
