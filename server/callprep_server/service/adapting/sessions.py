"""Hold each conversation's last call, so that its next one costs only what is new.

A session is found by its secret `base`, or else by how a whole body starts. Either way it is reused
only as far as the bytes are the same, so it cannot change an answer or show another's messages.
"""

import secrets
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from callprep._adapter import rules
from callprep._adapter.stems import Stems
from callprep.v1.prepare_pb2 import Routing
from callprep_server.codec import jsontext
from callprep_server.codec.document import Document
from callprep_server.service.adapting.routings import Caller, Routed
from callprep_server.service.envelope import Envelope
from callprep_server.service.preparing.history import PreparedHistory
from callprep_server.service.preparing.opening import Opening


@dataclass(frozen=True, eq=False)
class Session:
    stem: bytes
    document: Document
    sent: bytes
    opening: Opening
    routed_for: tuple[Caller, Envelope, str]
    routed: Routed
    new_routing: Routing
    history: PreparedHistory | None
    base: bytes = field(default_factory=lambda: secrets.token_bytes(16))

    @property
    def size(self) -> int:
        bodies = len(self.stem) + len(self.document.text) + len(self.sent)
        routings = self.routed.routing.ByteSize() + self.new_routing.ByteSize()
        return bodies + 2 * routings + (self.history.size if self.history else 0)


class Sessions(Stems[Session]):
    """The sessions that are idle. A call takes its session out while it uses it."""

    def __init__(self, capacity_bytes: int) -> None:
        super().__init__(capacity_bytes)
        self.by_base: WeakValueDictionary[bytes, Session] = WeakValueDictionary()

    def put(self, new: Session) -> None:
        self.by_base[new.base] = new
        super().put(new)


def stem_of(document: Document, opening: Opening) -> bytes:
    """The bytes by which a conversation is found.

    They are its history up to halfway between its first user message and its end.

    That is past what conversations share, and short of the cache markers that move at each step.
    """
    text, messages = document.text, document.messages
    if opening.user_at is None:
        return b""
    start = rules.history_start(document.format.name, text)
    first = jsontext.unmask(bytes(messages[opening.user_at]))
    later = messages[opening.user_at + 1 :]
    end = text.find(first, start) + len(first) + sum(map(len, later[: len(later) // 2]))
    return text[start:end]
