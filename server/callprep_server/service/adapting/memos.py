"""What earlier calls of a conversation have shown: budgets that fit, and who answered when.

The adapter keeps this memo and sends it with each call, so the service needs no state.
"""

from collections.abc import Sequence
from hashlib import blake2b
from typing import Annotated, Any

import msgspec

from callprep._adapter import rules
from callprep_server.codec import jsontext
from callprep_server.codec.document import Document
from callprep_server.errors import invalid
from callprep_server.service.preparing.opening import content_key

_MOST_ORIGINS = 100
_Count = Annotated[int, msgspec.Meta(ge=1, lt=2**32)]


class _Budget(msgspec.Struct, array_like=True):
    tokens: _Count
    messages: _Count  # How many messages the history had when the budget was learnt.
    mark: bytes  # A digest that recognises that history, and the scope that it was learnt in.


class Memo(msgspec.Struct, array_like=True):
    budgets: dict[str, _Budget] = {}  # By destination.
    # Each provider that has answered, with the index of its first message. An empty name means that
    # the provider is not known.
    origins: list[tuple[int, str]] = []

    @classmethod
    def read(cls, encoded: bytes) -> "Memo":
        try:
            return msgspec.msgpack.decode(encoded, type=cls) if encoded else cls()
        except (msgspec.DecodeError, ValueError):
            raise invalid("memo", "must be the memo of an earlier answer") from None

    def encoded(self) -> bytes:
        return msgspec.msgpack.encode(self)

    @property
    def holder(self) -> str:
        """The provider that answered last."""
        return self.origins[-1][1] if self.origins else ""

    def budget(self, destination: str, scope: str, texts: Sequence[Any]) -> int | None:
        """The budget that was learnt here, if this history goes on from the one that taught it."""
        found = self.budgets.get(destination)
        if found and found.mark != _mark(scope, texts[: found.messages]):
            del self.budgets[destination]
            return None
        return found.tokens if found else None

    def learn(self, destination: str, scope: str, texts: Sequence[Any], tokens: int) -> None:
        self.budgets[destination] = _Budget(tokens, len(texts), _mark(scope, texts))

    def note_origin(self, provider: str, first: str, messages: int) -> None:
        """Record that `provider` writes from index `messages` on.

        If nothing is recorded yet, the provider `first` is taken to have written all before.
        """
        origins = [each for each in self.origins if each[0] < messages] or [(0, first)]
        if origins[-1][1] != provider:
            origins.append((messages, provider))
        self.origins = origins[-_MOST_ORIGINS:]

    def without_foreign_reasoning(self, document: Document, provider: str) -> Document:
        """A Responses body without the reasoning and the item ids that other providers made."""
        if all(each == provider for _, each in self.origins) or not document.is_list:
            return document
        if not rules.HOST_REASONING.search(document.text):
            return document
        kept: list[Any] = []
        origins, origin = self.origins[::-1], ""
        for index, text in enumerate(document.messages):
            while origins and origins[-1][0] <= index:
                origin = origins.pop()[1]
            if origin == provider or memoryview(text)[0] != ord("{"):
                kept.append(text)
                continue
            item = jsontext.decode(text, jsontext.OBJECT)
            kind = jsontext.value(item.get("type", b"null"))
            if kind in ("function_call", "custom_tool_call", "message") and "id" in item:
                del item["id"]  # With it, the provider would ask for the reasoning before it.
                kept.append(jsontext.encode(item))
            elif kind != "reasoning":
                kept.append(text)
        return Document(document.format, document.join(kept))


def _mark(scope: str, texts: Sequence[Any]) -> bytes:
    said = f"{scope} {len(texts)} {content_key(texts[-1]) if texts else ''}"
    return blake2b(said.encode(), digest_size=16).digest()
