"""One agent run over `PruneStream`, written once for both clients.

Each call prunes the list as given, and sends only what follows the messages that it shares with the
last list. Messages are compared by their encoded bytes, so a change in place is seen. A call that
fails leaves the run as it was.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from callprep import _json
from callprep._calls import listed, read_format
from callprep._history import History, Rewriter
from callprep._transport import Replica, Steps, Stream, Transport, serialize
from callprep.errors import CallprepError, invalid
from callprep.options import Options, checked, prune_options
from callprep.results import PrunedMessages
from callprep.v1 import pruning_pb2 as pb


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
        # The last history that was answered. An open stream holds it.
        self._last = History(typed=False)
        self._encoder, self._rewriter = _json.ListEncoder(), Rewriter(self._start.format)
        self._stream: Stream | None = None
        self._replica: Replica | None = None  # The one that has the stream.

    def close(self) -> None:
        """End the stream. A later call starts another."""
        if self._stream is not None:
            self._stream.close()
        self._stream = self._replica = None

    def prune(self, messages: Iterable[Any]) -> Steps[PrunedMessages[Any]]:
        """Prune the list as given."""
        given, typed = listed(messages, self._start.format)
        if not given:
            typed = self._last.typed
        if typed:
            encoded = [message.SerializeToString(deterministic=True) for message in given]
        else:
            encoded = self._encoder.encode(given)
        if typed != self._last.typed:
            self.close()

        def attempt(replica: Replica, deadline: float) -> Steps[None]:
            if replica is not self._replica:
                self.close()
            try:
                held = self._last
                if self._stream is None:
                    held = yield from self._resume(replica, deadline, typed, encoded)
                self._last = yield from self._exchange(replica, deadline, held, encoded)
            except BaseException:  # An interrupt too: its answer must not reach the next call.
                self.close()
                raise

        yield from self._transport.retrying(attempt, self._replica)
        return PrunedMessages(self._rewriter.pruned(self._last, given), self._last.report())

    def _resume(
        self, replica: Replica, deadline: float, typed: bool, encoded: list[bytes]
    ) -> Steps[History]:
        """Start anew. A run with pins replays its last history, so the server can move them."""
        last = self._last
        if last.pins is None or last.typed != typed:
            return History(typed, pins=last.pins)
        try:
            return (
                yield from self._exchange(
                    replica, deadline, History(typed, pins=last.pins), last.encoded
                )
            )
        except CallprepError as error:
            # After a reload the last history may no longer fit, though the new one does.
            if error.reason != "BUDGET_TOO_SMALL":
                raise
            self.close()
            return History(typed, pins=last.pins_for(last.pins, encoded))

    def _exchange(
        self, replica: Replica, deadline: float, held: History, encoded: list[bytes]
    ) -> Steps[History]:
        keep = held.shared(encoded)
        request = held.request(keep, encoded)
        if self._stream is None:
            request.start.CopyFrom(self._start)
            if held.pins is not None:
                request.start.pins.CopyFrom(held.pins)
            if held.typed:
                request.start.ClearField("format")
        payload = serialize(request)
        if self._stream is None:
            self._stream, self._replica = replica.open("PruneStream", deadline), replica
        answer = pb.PruneStreamResponse.FromString((yield self._stream.exchange(payload, deadline)))
        return held.after(keep, encoded, answer)
