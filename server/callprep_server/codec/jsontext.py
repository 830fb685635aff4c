"""Read JSON in slices, so that values which nobody edits stay byte for byte as they came.

A lone surrogate escape is legal JSON that msgspec refuses. `parse` masks each one's backslash with
a byte that valid UTF-8 never holds, `decode` reads it as U+FFFD, and `unmask` restores it.
"""

import codecs
import json
import re
from collections import deque
from collections.abc import Iterator
from itertools import accumulate
from typing import Any, TypeVar

import msgspec
from msgspec import Raw
from msgspec.json import Decoder

from callprep_server import limits
from callprep_server.errors import Refusal, invalid

_T = TypeVar("_T")
Text = bytes | Raw

ABSENT = Raw()
BOM = b"\xef\xbb\xbf"
_MASK = b"\xff"
_MASKED = re.compile(rb"\xffu[0-9a-fA-F]{4}")
_SURROGATE = re.compile(
    rb"\\(?:\\|u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F]|(u[dD][89a-fA-F][0-9a-fA-F]{2}))"
)
_ESCAPES = re.compile(r"\\\\|((?:\\u[0-9a-fA-F]{4})+)")
_STRING = re.compile(rb'"[^"]*"?')
_PIECE_BYTES = 64 * 1024
_HEAD_BYTES = 1024 * 1024
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{},"'))
_DEPTH_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")


def decoder(shape: type[_T]) -> Decoder[_T]:
    """A decoder that takes numbers of any size where the shape says `Any`."""
    return Decoder(shape, float_hook=float)


ANY: Decoder[Any] = Decoder(float_hook=float)
LIST = Decoder(list[Raw])
OBJECT = Decoder(dict[str, Raw])
SLICE = Decoder(Raw)
encode = msgspec.json.Encoder().encode


def parse(text: bytes, field: str, shape: Decoder[_T]) -> _T:
    """Check a caller's JSON and slice it. All other functions here take slices of the result."""
    try:
        if not text.isascii():
            # In pieces, since a string with one emoji takes four bytes a character.
            pieces = (text[at : at + _PIECE_BYTES] for at in range(0, len(text), _PIECE_BYTES))
            deque(codecs.iterdecode(pieces, "utf-8"), maxlen=0)
        check_values(text)
        try:
            return shape.decode(text)
        except msgspec.ValidationError:
            raise
        except msgspec.DecodeError:
            return shape.decode(_masked(text))
    except RecursionError:
        check_depth(text, 0)
        raise
    except UnicodeDecodeError:
        raise Refusal("MALFORMED", f"{field}: not UTF-8", field=field) from None
    except msgspec.ValidationError as error:
        raise invalid(field, str(error)) from None
    except msgspec.DecodeError as error:
        raise Refusal("MALFORMED", f"{field}: {error}", field=field) from None


def check_values(text: bytes) -> None:
    """Refuse JSON with more values than the limit."""
    if len(text) > (most := limits.MAX_JSON_VALUES):
        limits.check("JSON values", count_values(text, most), most)


def count_values(text: bytes, limit: int) -> int:
    """About how many values JSON has. Up to `limit`, the count may be too high."""
    commas = text.count(b",")
    return commas if commas <= limit else _structure(text).count(b",")


def decode(text: Text, shape: Decoder[_T]) -> _T:
    """Read a slice."""
    try:
        return shape.decode(text)
    except msgspec.ValidationError:
        raise
    except msgspec.DecodeError:
        return shape.decode(_readable(text))


def value(text: Text) -> Any:
    """A slice as plain objects; None where it is absent."""
    return decode(text, ANY) if text else None


def compact(text: Text) -> str:
    """A slice as a model would read it, whatever white space and escapes it was written with."""
    plain = minified(text).decode()
    return _ESCAPES.sub(_unescape, plain) if "\\u" in plain else plain


def minified(text: Text) -> bytes:
    """A slice without its white space. Strings and numbers keep their spelling."""
    return msgspec.json.format(_readable(text), indent=-1)


def text_of(text: Text) -> str:
    """The string that a slice holds or, where it holds something else, its compact JSON."""
    if not text:
        return ""
    return string(decode(text, ANY)) if memoryview(text)[0] == ord('"') else compact(text)


def unmask(text: bytes) -> bytes:
    """JSON that was put together from slices, fit to leave the service."""
    return text.replace(_MASK, b"\\")


def has_lone_surrogates(text: Text) -> bool:
    """Whether a slice holds half of a surrogate pair."""
    return _MASK in bytes(text)


def mended_strings(text: Text, path: tuple[str | int, ...] = ()) -> Iterator[tuple[Any, bytes]]:
    """The path of each value with a lone surrogate, and its JSON with U+FFFD in that place."""
    first = memoryview(text)[0]
    try:
        inner: Any = (
            OBJECT.decode(text).items() if first == ord("{") else enumerate(LIST.decode(text))
        )
    except (msgspec.DecodeError, UnicodeDecodeError):  # A string, or an object with such a key.
        yield path, _readable(text)
        return
    for key, each in inner:
        if has_lone_surrogates(each):
            yield from mended_strings(each, (*path, key))


def check_depth(text: Text, above: int) -> None:
    """Refuse JSON that, with `above` levels around it, is nested past the limit."""
    room = limits.MAX_JSON_DEPTH - above
    if len(text) <= 2 * room:
        return
    if len(text) > _HEAD_BYTES:  # A huge run of brackets is refused from its start.
        check_depth(bytes(memoryview(text)[:_HEAD_BYTES]), above)
    text = bytes(text)
    # Deleting one kind of byte is the quickest way to count it.
    if 2 * len(text) - len(text.replace(b"{", b"")) - len(text.replace(b"[", b"")) > room:
        steps = memoryview(_structure(text).translate(_DEPTH_STEPS, b",")).cast("b")
        depth = above + max(accumulate(steps), default=0)
        limits.check("levels of JSON nesting", depth, limits.MAX_JSON_DEPTH)


def dig(found: Any, *keys: str) -> Any:
    """What plain objects hold under the keys, or None where they have another shape."""
    for key in keys:
        if type(found) is not dict:
            return None
        found = found.get(key)
    return found


def objects(found: Any) -> list[dict[str, Any]]:
    """The objects in a list; none where it is something else."""
    return [each for each in found if type(each) is dict] if type(found) is list else []


def string(found: Any) -> str:
    """The string, or an empty one where it is something else."""
    return found if type(found) is str else ""


def _masked(text: bytes) -> bytearray:
    masked = bytearray(text)
    for match in _SURROGATE.finditer(text):
        if match[1]:
            masked[match.start()] = _MASK[0]
    return masked


def _readable(text: Text) -> bytes:
    text = bytes(text)
    return _MASKED.sub("\ufffd".encode(), text) if _MASK in text else text


def _unescape(match: re.Match[str]) -> str:
    return json.loads(f'"{match[1]}"') if match[1] else match[0]


def _structure(text: bytes) -> bytes:
    """The brackets and commas that are outside strings."""
    marks = text.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE)
    return _STRING.sub(b"", marks.replace(b'""', b""))
