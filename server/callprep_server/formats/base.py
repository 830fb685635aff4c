"""What every format provides, and what the JSON formats have in common."""

import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import msgspec
from msgspec import Raw

from callprep.v1 import pruning_pb2 as pb
from callprep_server import limits
from callprep_server.errors import invalid
from callprep_server.formats import jsontext, mixups
from callprep_server.formats.editor import Editor
from callprep_server.pruning.edits import Edit
from callprep_server.pruning.outline import BLANK, MEDIA, OTHER, TEXT, Marker, Message, Part
from callprep_server.tokens.meter import Meter
from callprep_server.wording import UNKNOWN_OUTCOME

Fields = Mapping[str, Any]
_LARGE_BYTES = 1024 * 1024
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
    is_json: ClassVar[bool] = False

    def __init__(self, meter: Meter | None, strict: bool, in_body: bool) -> None:
        """Without `strict`, what only a provider's demands need is not read."""
        self.meter = meter
        self.strict = strict
        self.parts = 0  # How many have been read.
        self._levels = 2 if in_body else 1  # Of JSON around each message.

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
        shallow = 2 * (limits.MAX_JSON_DEPTH - self._levels) if self.is_json else sys.maxsize
        try:
            for text in texts:
                if len(text) > shallow:
                    if len(text) > _LARGE_BYTES:
                        _check_parts(text)
                    jsontext.check_depth(text, self._levels)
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


class JsonFormat(Format):
    """A JSON format. The slot of a part is its path in the message."""

    is_json = True
    text_type: ClassVar[str] = "text"
    takes_bare_content: ClassVar[bool] = False  # The history may be one value in place of a list.
    _last: tuple[Any, Any] = (None, None)

    def refusal(self, field: str, texts: Sequence[Any], fault: Misread) -> Exception:
        seen = mixups.of_messages(texts)
        if seen and seen != self.name:
            return mixups.refusal(field, self.name, seen)
        return super().refusal(field, texts, fault)

    def other_part(self, slot: Any, kind: Any, text: Any, flags: int = 0) -> Part:
        """Outline a part of a type that is not ours to edit. `text` is its message."""
        if mixups.OWNER_OF_PART.get(required(kind, slot, "type"), self.name) != self.name:
            raise Misread(pointer(slot) + ".type", f"is not a part type of {self.name}")
        part = Part(OTHER, slot, flags)
        if self.meter:
            self.meter.unknown(part, self.element(text, slot))
        return part

    def element(self, text: Any, slot: Any) -> Any:
        """The plain objects at `slot`. The last message read is kept, so that each is read once."""
        if self._last[0] is not text:
            self._last = (text, jsontext.value(text))
        found = self._last[1]
        for key in slot:
            found = found[key]
        return found

    def forget(self) -> None:
        self._last = (None, None)

    def rewrite(self, text: Any, message: Message, edits: Sequence[Edit]) -> Editor:
        editor = Editor(text)
        gone, calls, removed, moves = [], [], False, False
        for edit in edits:
            if edit.action == pb.ACTION_REMOVE_PART:
                gone.append(message.parts[edit.part])
            elif edit.part >= 0:
                self._change(editor, message.parts[edit.part], edit)
            elif edit.action == pb.ACTION_ADD_RESULT:
                calls.append(edit.value)
            elif edit.action == pb.ACTION_REMOVE_MESSAGE:
                removed = True
            else:
                moves = True
        if removed:
            editor.discard()
        elif gone:
            self.remove(editor, message, gone)
        if moves:
            self.move_results_first(editor, message)
        if calls:
            self.answer(editor, None if removed else message, calls, UNKNOWN_OUTCOME)
        return editor

    def _change(self, editor: Editor, part: Part, edit: Edit) -> None:
        if edit.action == pb.ACTION_REMOVE_ITEM_ID:
            self.remove_id(editor, part)
        elif edit.action == pb.ACTION_ADD_CACHE_MARKER:
            self.mark(editor, part, edit.value)
        elif edit.action == pb.ACTION_REMOVE_CACHE_MARKER:
            for each in (*edit.value.earlier, edit.value):
                editor.remove((*part.slot, *each.path))
        else:
            if part.kind == MEDIA:
                editor.put(part.slot, self.text_block(edit.value))
            else:
                self.replace_output(editor, part, edit.value)
            marker = part.marker
            if marker and not part.remark and editor.get((*part.slot, *marker.path)) is None:
                self.mark(editor, part, marker)

    def text_block(self, text: str) -> dict[str, Any]:
        """A part that holds the text."""
        return {"type": self.text_type, "text": text}

    def remove(self, editor: Editor, message: Message, parts: list[Part]) -> None:
        """Remove parts from a message that stays."""
        for part in reversed(parts):
            editor.remove(part.slot)

    def mark(self, editor: Editor, part: Part, marker: Marker) -> None:
        """Put a cache marker on a part. String content has to become a list for that."""
        slot = part.slot
        if not slot or slot == ("content",):
            content = editor.get(("content",))
            if type(content) is not list:
                content = [{**self.text_block(""), "text": content or ""}]
                editor.put(("content",), content)
            slot = ("content", len(content) - 1)
        editor.put((*slot, "cache_control"), Raw(marker.value))

    def remove_id(self, editor: Editor, part: Part) -> None:
        """Take the item id off a part."""
        editor.remove(("id",))

    def move_results_first(self, editor: Editor, message: Message) -> None:
        """Only formats that mark messages as MISORDERED need this."""
        raise NotImplementedError

    @abstractmethod
    def replace_output(self, editor: Editor, part: Part, text: str) -> None:
        """Make the text a tool result's whole output."""

    @abstractmethod
    def answer(self, editor: Editor, message: Message | None, calls: list[Part], text: str) -> None:
        """Add an error result for each call, in or after the message, which may be gone."""


class _Unread(msgspec.Struct, gc=False):
    pass


class _Lists(msgspec.Struct, gc=False):
    """A message's lists of parts, at a few bytes a part."""

    content: str | list[_Unread] | None = None
    parts: list[_Unread] | None = None
    tool_calls: list[_Unread] | None = None


_LISTS = jsontext.decoder(_Lists)


def _check_parts(text: Any) -> None:
    """Count the parts of a large message before they are read, which takes far more memory."""
    with suppress(msgspec.ValidationError, RecursionError):  # The next checks name those faults.
        found = jsontext.decode(text, _LISTS)
        lists = (found.content, found.parts, found.tool_calls)
        parts = sum(len(each) for each in lists if type(each) is list)
        limits.check("parts in one message", parts, limits.MAX_PARTS_PER_MESSAGE)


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
