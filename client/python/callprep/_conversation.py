"""One agent run over `PruneStream`, written once for both clients.

Messages are compared by their encoded bytes, so a change in place is seen. The run keeps all that
its stream has received, and sends that again when the stream breaks, so a break never changes an
answer. A call that fails leaves the run as it was.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter
from typing import Any

from callprep import _json
from callprep._calls import checked, listed, read_format
from callprep._patch import patched
from callprep._transport import Replica, Steps, Stream, Transport, serialize
from callprep.errors import CallprepError, invalid
from callprep.options import Options, prune_options
from callprep.results import PrunedMessages
from callprep.v1 import pruning_pb2 as pb
from callprep.v1.messages_pb2 import ModelMessage


def _encode(messages: list[Any], typed: bool) -> list[bytes]:
    if typed:
        return [message.SerializeToString(deterministic=True) for message in messages]
    return _json.encode_each(messages)


@dataclass
class _History:
    """The unpruned messages of one stream, and what the server has made of them."""

    typed: bool
    pins: list[int]
    messages: list[Any] = field(default_factory=list)
    encoded: list[bytes] = field(default_factory=list)
    # By index: a message's rewrite, or None where it is gone.
    changes: dict[int, pb.Rewrite | None] = field(default_factory=dict)
    # By index: a report of just that message's edits, serialized, so that joining merges them.
    edits: dict[int, bytes] = field(default_factory=dict)
    # The last pruned list, encoded, and the index of the message that each entry stands for.
    pruned: list[bytes] = field(default_factory=list)
    origins: list[int] = field(default_factory=list)
    restart_from_pruned: bool = False

    def record(self, response: pb.PruneStreamResponse) -> pb.Report:
        """Take in an answer, and give the report that a unary call would."""
        changes, report = response.changes, response.report
        for index in changes.restored:
            self.changes.pop(index, None)
        rewritten = {rewrite.index: rewrite for rewrite in changes.rewritten}
        self.changes.update(dict.fromkeys(changes.removed))
        self.changes.update(rewritten)
        for index in (*changes.removed, *changes.restored, *rewritten):
            self.edits.pop(index, None)
        for index, edits in groupby(report.edits, attrgetter("message_index")):
            self.edits[index] = pb.Report(edits=edits).SerializeToString()
        del report.edits[:]
        report.MergeFromString(b"".join(map(self.edits.__getitem__, sorted(self.edits))))
        self.restart_from_pruned = response.restart_from_pruned
        return report

    def build(self) -> list[Any]:
        """The pruned list. Edited messages are made anew, as the caller may change those it has."""
        result: list[Any] = []
        self.pruned, self.origins = [], []
        for index, message in enumerate(self.messages):
            if index not in self.changes:
                result.append(message)
                self.pruned.append(self.encoded[index])
                self.origins.append(index)
            elif (rewrite := self.changes[index]) is not None:
                if self.typed:
                    forms = [
                        ModelMessage.FromString(m.SerializeToString()) for m in rewrite.messages
                    ]
                else:
                    forms = patched([message], rewrite.patch)
                result += forms
                self.pruned += _encode(forms, self.typed)
                self.origins += [index] * len(forms)
        return result

    def pins_in_pruned(self) -> list[int]:
        """The pins, for a history that starts with the last pruned list."""
        pins = set(self.pins)
        shift = len(self.origins) - len(self.messages)
        placed = [place for place, index in enumerate(self.origins) if index in pins]
        return placed + [pin + shift for pin in self.pins if pin >= len(self.messages)]

    def behind(self, given: list[Any]) -> list[Any] | None:
        """The unpruned messages behind a pruned list, unless the caller has since changed one."""
        messages = list(self.messages)
        for message, index in zip(given, self.origins, strict=False):
            if index not in self.changes:
                messages[index] = message
        hidden = list(self.changes)
        now = _encode([messages[index] for index in hidden], self.typed)
        return messages if now == [self.encoded[index] for index in hidden] else None


class Run:
    """The state of one conversation. It takes one call at a time."""

    def __init__(
        self,
        transport: Transport,
        format: str,
        request: Mapping[str, Any] | None,
        options: Options,
    ) -> None:
        self._transport = transport
        self._start = pb.StreamStart(
            options=checked(prune_options, **options), format=read_format(format)
        )
        if request is not None:
            if not isinstance(request, Mapping):
                raise invalid("request", "must be a dict: the body without its messages")
            view = _json.as_sent(request)
            self._start.request_json = _json.encode(view, "request").decode()
        self._history = _History(False, list(self._start.options.pinned_messages))
        self._follows_pruned = False
        self._stream: Stream | None = None

    def close(self) -> None:
        """End the stream. A later call starts another."""
        if self._stream is not None:
            self._stream.close()
            self._stream = None

    def prune(self, messages: Iterable[Any]) -> Steps[PrunedMessages[Any]]:
        """Prune the full history, or the last pruned one with new messages appended."""
        given, typed = listed(messages, self._start.format)
        encoded = _encode(given, typed)
        last = self._history
        whole, pruned = len(last.encoded), len(last.pruned)
        extends_whole = typed == last.typed and encoded[:whole] == last.encoded
        extends_pruned = typed == last.typed and encoded[:pruned] == last.pruned

        # With edits at the very end, a list may extend both. The longer match is the one meant.
        if extends_whole and not (extends_pruned and pruned > whole):
            self._follows_pruned &= not last.changes
            return (yield from self._send(last, given, encoded))

        self._follows_pruned |= extends_pruned
        if extends_pruned and not last.restart_from_pruned and (earlier := last.behind(given)):
            try:
                return (
                    yield from self._send(
                        last, earlier + given[pruned:], last.encoded + encoded[pruned:]
                    )
                )
            except CallprepError as error:
                # A long run outgrows a stream's limits, though the list in hand does not.
                if error.reason != "LIMIT_EXCEEDED":
                    raise

        self.close()
        pins = last.pins_in_pruned() if self._follows_pruned else last.pins
        return (yield from self._send(_History(typed, pins), given, encoded))

    def _request(
        self, history: _History, messages: list[Any], encoded: list[bytes]
    ) -> pb.PruneStreamRequest:
        request = pb.PruneStreamRequest()
        known = len(history.messages)
        if self._stream is None:
            known = 0
            request.start.CopyFrom(self._start)
            request.start.options.pinned_messages[:] = history.pins
            if history.typed:
                request.start.ClearField("format")
        if history.typed:
            request.messages.extend(messages[known:])
        else:
            request.messages_json = b"[%b]" % b",".join(encoded[known:])  # type: ignore[assignment]
        return request

    def _send(
        self, history: _History, messages: list[Any], encoded: list[bytes]
    ) -> Steps[PrunedMessages[Any]]:
        def attempt(replica: Replica, deadline: float) -> Steps[PrunedMessages[Any]]:
            payload = serialize(self._request(history, messages, encoded))
            fresh = self._stream is None
            stream = self._stream or self._transport.open_stream(replica, deadline)
            self._stream = None
            try:
                response = pb.PruneStreamResponse.FromString(
                    (yield stream.exchange(payload, deadline))
                )
            except BaseException:  # An interrupt too: its answer must not reach the next call.
                stream.close()
                raise
            if fresh:
                history.changes, history.edits = {}, {}
            history.messages, history.encoded = messages, encoded
            report = history.record(response)
            result = PrunedMessages(history.build(), report)
            self._history, self._stream = history, stream
            return result

        return self._transport.retrying(attempt)
