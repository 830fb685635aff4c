"""`PrepareStream`: `PrepareCall`, with each body given by how it differs from the last."""

from collections.abc import Callable

from callprep._adapter.splices import difference, spliced
from callprep.v1 import prepare_pb2
from callprep_server import limits
from callprep_server.codec.document import Document, format_for
from callprep_server.errors import invalid
from callprep_server.service import wire
from callprep_server.service.answer import Answer
from callprep_server.service.preparing.history import PreparedHistory, envelope_of, prepare
from callprep_server.service.preparing.overflow import overflow_in
from callprep_server.service.revision import Revision


class PrepareStream:
    """The model calls of one agent run. It must not be used after a `Refusal`."""

    def __init__(self, revision: Callable[[], Revision]) -> None:
        self._current = revision
        self._received: Document | None = None
        self._sent = b""
        self._history: PreparedHistory | None = None

    @property
    def size(self) -> int:
        """About how many bytes of memory it holds."""
        if not (self._received and self._history):
            return 0
        return len(self._received.text) + len(self._sent) + self._history.size

    def exchange(self, request: bytes) -> Answer:
        """Take the next body, and answer with the one to send."""
        found = wire.parse(prepare_pb2.PrepareStreamRequest, request)
        asked = wire.parse(wire.PrepareCallRequest, found.call.SerializeToString(), "call")
        if asked.json or asked.edits_only:
            raise invalid(
                "call", "takes no json and no editsOnly in a stream; the body is a splice"
            )
        text = checked_splice(self._received.text if self._received else b"", found.body)
        document = Document(format_for(asked.format, "format"), text, self._received)
        envelope = envelope_of(document, asked.options, asked.target)
        overflow = overflow_in(asked.provider_status, asked.provider_error)
        history = prepare(self._current(), envelope, document, self._history, overflow)
        self._received, self._history = document, history
        body = history.body(document)
        splice, self._sent = difference(self._sent, body), body
        response = wire.PrepareStreamResponse(
            call=history.response().SerializeToString(), body=splice.SerializeToString()
        )
        return history.answer(response.SerializeToString())


def checked_splice(old: bytes, splice: prepare_pb2.Splice) -> bytes:
    """The body that a caller's splice stands for."""
    head, middle, tail = splice.head, splice.middle, splice.tail
    if max(head, tail) > len(old):
        raise invalid("body", f"takes more than the {len(old):,} bytes of the last body")
    limits.check("bytes in a spliced body", head + len(middle) + tail, limits.MAX_REQUEST_BYTES)
    return spliced(old, splice)
