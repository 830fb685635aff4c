"""What preparing a call must know of a history before it is read: its first user message, which
keeps a conversation on one target of a split, and whether it has a system message."""

from collections.abc import Iterator
from contextlib import suppress
from hashlib import blake2b
from typing import Any, NamedTuple

import msgspec

from callprep_server.codec import jsontext
from callprep_server.codec.detection import is_system_message
from callprep_server.codec.document import Document
from callprep_server.formats.settings import APIS
from callprep_server.pruning.outline import MARKER_KEYS

# To carry a cache marker, a string becomes a list of blocks. That must not change the key.
_NOT_CONTENT = {"role", "type", *MARKER_KEYS}


class _Head(msgspec.Struct, gc=False):
    role: Any = None
    type: Any = None


_HEAD = jsontext.decoder(_Head)


class Opening(NamedTuple):
    """Where the first user message and the first system message are, if there are any."""

    routing_key: str = ""  # A digest of the first user message.
    user_at: int | None = None
    system_at: int | None = None


def opening_of(document: Document, known: Opening, same: int) -> Opening:
    """Find a history's opening.

    `known` is the opening of an earlier history that had the same first `same` messages.
    """
    texts, api = document.messages, APIS.get(document.format.name)
    key, user_at, system_at = known
    if user_at is None or user_at >= same:
        users = (at for at in range(same, len(texts)) if _role(texts[at]) == "user")
        user_at = next(users, None)
        key = "" if user_at is None else content_key(texts[user_at])
    if api and api.instructions_in_history and (system_at is None or system_at >= same):
        systems = (at for at in range(same, len(texts)) if is_system_message(texts[at]))
        system_at = next(systems, None)
    return Opening(key, user_at, system_at)


def _role(text: Any) -> Any:
    """A bare string is the user's, and so is a message with no role. Other items have none."""
    try:
        head = jsontext.decode(text, _HEAD)
    except msgspec.ValidationError:
        return "user"
    return head.role or head.type or "user"


def content_key(text: Any) -> str:
    """A digest of what a message says."""
    jsontext.check_depth(text, 2)
    digest = blake2b(digest_size=16)
    with suppress(msgspec.ValidationError):  # Reading the history names that fault.
        for each in _strings(jsontext.value(text)):
            digest.update(each.encode())
    return digest.hexdigest()


def _strings(value: Any) -> Iterator[str]:
    if type(value) is str:
        yield value
    elif type(value) is list:
        for each in value:
            yield from _strings(each)
    elif type(value) is dict:
        for key in sorted(value.keys() - _NOT_CONTENT):
            yield from _strings(value[key])
