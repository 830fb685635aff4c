"""Put default values into a request body. What the body has stays byte for byte as it came."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from msgspec import Raw

from callprep_server.codec import jsontext

Slices = dict[str, Raw]


class Default(NamedTuple):
    """The contract's `BodyDefault`. All places are RFC 6901 pointers through objects."""

    pointer: str
    value: Any
    unless: tuple[str, ...] = ()
    only_with: str = ""


def apply(body: Slices, defaults: Iterable[Default]) -> Slices:
    """The top-level fields that the defaults add or change."""
    result = dict(body)
    for pointer, value, unless, only_with in defaults:
        if not any(_has(result, keys_of(each)) for each in (pointer, *unless)) and (
            not only_with or _has(result, keys_of(only_with))
        ):
            _put(result, keys_of(pointer), value)
    return {key: value for key, value in result.items() if value is not body.get(key)}


def keys_of(pointer: str) -> list[str]:
    """The keys that a pointer leads through."""
    return [key.replace("~1", "/").replace("~0", "~") for key in pointer.split("/")[1:]]


def pointer_to(key: str) -> str:
    """The pointer to one key."""
    return "/" + key.replace("~", "~0").replace("/", "~1")


def _opened(holder: Slices, key: str) -> Slices | None:
    """The object under a key, an empty one for none, and None if something else is there."""
    first = memoryview(holder.get(key, b"null"))[0]
    if first == ord("{"):
        return jsontext.decode(holder[key], jsontext.OBJECT)
    return {} if first == ord("n") else None


def _has(holder: Slices, keys: list[str]) -> bool:
    if len(keys) == 1:
        return keys[0] in holder
    inner = _opened(holder, keys[0])
    return inner is None or _has(inner, keys[1:])


def _put(holder: Slices, keys: list[str], value: Any) -> None:
    if len(keys) > 1:
        inner = _opened(holder, keys[0]) or {}
        _put(inner, keys[1:], value)
        value = inner
    holder[keys[0]] = Raw(jsontext.encode(value))
