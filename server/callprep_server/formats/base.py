"""What every format provides, and the helpers that their readers share."""

import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import msgspec

from callprep_server import limits
from callprep_server.errors import invalid
from callprep_server.formats import jsontext
from callprep_server.pruning.edits import Edit
from callprep_server.pruning.outline import BLANK, TEXT, Marker, Message, Part
from callprep_server.tokens.meter import Meter

Fields = Mapping[str, Any]
_WHERE = re.compile(r"(.*?)(?: - at `(?:key` in `)?\$(.*)`)?", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Request:
    """What a request body says outside its messages."""

    model: str = ""
    max_output_tokens: int | None = None
    drops_stale_thinking: bool = False
    calls_on_server: bool = False
    cache_markers: int = 0


class Misread(Exception):
    """A fault in one message, at `path` within it."""

    def __init__(self, path: str, problem: str) -> None:
        self.path, self.problem = path, problem


class Rewritten(Protocol):
    """What one message has become."""

    def __len__(self) -> int: ...

    def texts(self) -> list[bytes]:
        """The messages that stand in its place."""


class Format(ABC):
    """Reads and rewrites the messages of one history."""

    name: ClassVar[str]
    api: ClassVar[str] = ""  # Whose demands always hold; none for the SDK's messages.
    provider: ClassVar[str] = "gateway"  # Where a body's bare model id is looked up.
    key: ClassVar[str] = "messages"
    itemized: ClassVar[bool] = False
    harmless_bytes: ClassVar[int] = sys.maxsize  # Up to this, a message needs no `check_limits`.

    def __init__(self, meter: Meter | None, strict: bool, in_body: bool) -> None:
        """Without `strict`, what only a provider's demands need is not read."""
        self.meter = meter
        self.strict = strict
        self.parts = 0  # How many have been read.
        self.levels = 2 if in_body else 1  # Of JSON around each message.

    @classmethod
    def request(cls, fields: Fields) -> Request:
        """Read what bears on pruning from the body's other fields."""
        return Request()

    def measure(self, fields: Fields, meter: Meter) -> None:  # noqa: B027
        """Give the meter the body's system text, tools and schemas."""

    def read(self, texts: Sequence[Any], start: int) -> list[Message]:
        """Outline the messages that are at `start` and after in the history."""
        outline: list[Message] = []
        read_message, parts = self.read_message, self.parts
        harmless = self.harmless_bytes
        try:
            for text in texts:
                if len(text) > harmless:
                    self.check_limits(text)
                message = read_message(text)
                if (added := len(message.parts)) > 1:
                    limits.check("parts in one message", added, limits.MAX_PARTS_PER_MESSAGE)
                    limits.check("parts", parts + added, limits.MAX_PARTS)
                parts += added
                outline.append(message)
        except (Misread, msgspec.ValidationError) as error:
            field = f"{self.key}[{start + len(outline)}]"
            raise self.refusal(field, texts[len(outline) :], as_misread(error)) from None
        finally:
            self.forget()
        limits.check("parts", parts, limits.MAX_PARTS)
        self.parts = parts
        return outline

    def check_limits(self, text: Any) -> None:  # noqa: B027
        """Refuse a message that is past a limit, before it is read."""

    def forget(self) -> None:  # noqa: B027
        """Let go of what was kept for reading."""

    def refusal(self, field: str, texts: Sequence[Any], fault: Misread) -> Exception:
        """The error for the first of `texts`, which could not be read."""
        return invalid(field + fault.path, fault.problem)

    def text_part(self, slot: Any, text: Any, flags: int = 0) -> Part:
        """Outline text, with `flags` if it has length zero."""
        if type(text) is not str:
            raise Misread(pointer(slot) + ".text", "must be a string")
        part = Part(TEXT, slot, BLANK | flags if not text else BLANK if text.isspace() else 0)
        if self.meter:
            self.meter.text(part, text)
        return part

    @abstractmethod
    def read_message(self, text: Any) -> Message:
        """Outline one message, and give the meter its content."""

    @abstractmethod
    def output_texts(self, text: Any) -> list[str]:
        """For each part of a message with results, the text of its output, to shorten."""

    @abstractmethod
    def rewrite(self, text: Any, message: Message, edits: Sequence[Edit]) -> Rewritten:
        """Make the edits to one message."""


def as_misread(error: Exception) -> Misread:
    """The fault, with the path that msgspec gives. Its wording names types, never values."""
    if isinstance(error, Misread):
        return error
    match = _WHERE.fullmatch(str(error))
    assert match
    return Misread(match[2] or "", match[1][:1].lower() + match[1][1:])


def pointer(slot: Sequence[str | int]) -> str:
    """A slot as the end of a field's path."""
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in slot)


def required(found: Any, slot: Sequence[str | int], name: str) -> str:
    """The id or name under `name` in the part at `slot`."""
    if type(found) is str and found:
        return found
    raise Misread(f"{pointer(slot)}.{name}", "is required, and must be a string that is not empty")


def count(found: Any) -> int | None:
    """A number of tokens that a body or a setting gives, if it is one."""
    return int(found) if type(found) in (int, float) and 0 <= found < 2**32 else None


def marker_at(found: Any, *path: str | int) -> Marker | None:
    """The cache marker whose value was found at `path`."""
    return Marker(path, jsontext.encode(found)) if type(found) is dict else None


def note_marker(part: Part, marker: Marker | None) -> None:
    """Note one more cache marker of a part, which may have some on the blocks within it too."""
    if marker and (known := part.marker):
        known.earlier.append(Marker(known.path, known.value))
        marker = Marker(marker.path, marker.value, known.earlier)
    part.marker = marker or part.marker
