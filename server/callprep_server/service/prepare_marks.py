"""What preparing a call must know of a history before it is read: its first user message, which
keeps a conversation on one target of a split, and whether it has a system message."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from hashlib import blake2b
from typing import Any, NamedTuple

import msgspec

from callprep_server.formats import jsontext

_SYSTEM_ROLES = ("system", "developer")
_SYSTEM_ROLE = re.compile(rb'"role"\s*:\s*"(?:system|developer)"')
# To carry a cache marker, a string becomes a list of blocks. That must not change the key.
_NOT_CONTENT = {"role", "type", "cache_control", "cachePoint", "prompt_cache_breakpoint"}


class _Head(msgspec.Struct, gc=False):
    role: Any = None
    type: Any = None


_HEAD = jsontext.decoder(_Head)


class Marks(NamedTuple):
    """Where the two messages are. An index of None: there is none."""

    routing_key: str = ""
    user_at: int | None = None
    system_at: int | None = None


def find(texts: Sequence[Any], known: Marks, same: int, needs_system: bool) -> Marks:
    """The marks of `texts`, whose first `same` messages are those that `known` was found in."""
    key, user_at, system_at = known
    if user_at is None or user_at >= same:
        users = (at for at in range(same, len(texts)) if _role(texts[at]) == "user")
        user_at = next(users, None)
        key = "" if user_at is None else content_key(texts[user_at])
    if needs_system and (system_at is None or system_at >= same):
        likely = (at for at in range(same, len(texts)) if _SYSTEM_ROLE.search(texts[at]))
        system_at = next((at for at in likely if _role(texts[at]) in _SYSTEM_ROLES), None)
    return Marks(key, user_at, system_at)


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
