"""What the JSON formats have in common. Whatever one does not know is content: kept and counted."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import accumulate
from typing import Any, ClassVar, TypeVar

import msgspec
from msgspec import Struct

from callprep_server import limits
from callprep_server.codec import detection, jsontext
from callprep_server.codec.decoders import Decoders
from callprep_server.codec.editor import Editor, Path
from callprep_server.codec.format import Fields, Texts
from callprep_server.codec.jsontext import string
from callprep_server.codec.misread import Misread, pointer, required
from callprep_server.codec.rewriting import Rewriting
from callprep_server.codec.spelling import Spelling
from callprep_server.pruning.edits import Edit
from callprep_server.pruning.outline import (
    BLANK,
    EMPTY,
    HAS_EXTRAS,
    ONLY_REASONING,
    OTHER,
    TEXT,
    UNKNOWN,
    UNMARKABLE,
    Flaw,
    Message,
    Part,
)
from callprep_server.pruning.profile import Profile
from callprep_server.tokens.meter import Meter

_T = TypeVar("_T", bound=Struct)
_LARGE_BYTES = 1024 * 1024
_FLOOD_BYTES = 12 * 1024 * 1024  # The parts of a longer history are counted before it is read.
_LONGEST_SETTING = 64  # A longer string, or one with a space, is text.
# Fields of a body that may hold text which the model is never shown.
_NOT_SHOWN = frozenset(
    """anthropic_beta betas client_metadata diagnostics extra_body extra_headers extra_query
    guardrailConfig http_options labels litellm_metadata metadata model prediction prompt_cache_key
    prompt_cache_options requestMetadata safety_identifier session_id stop stop_sequences
    stopSequences storage_routing trace user""".split()  # noqa: SIM905
)
_CALL_ID_KEYS = ("tool_use_id", "toolUseId", "toolCallId", "tool_call_id")


class JsonFormat(Spelling):
    """A JSON format. The slot of a part is its path in the message."""

    harmless_bytes = 2 * (limits.MAX_JSON_DEPTH - 2)
    decoders: ClassVar[Decoders[Any]]  # Of a message.
    own_part_types: ClassVar[Sequence[str]] = ()  # Those that no other format has.
    takes_bare_content: ClassVar[bool] = False  # The history may be one value in place of a list.

    def __init__(self, meter: Meter | None, profile: Profile, in_body: bool) -> None:
        super().__init__(meter, profile, in_body)
        decoder = self.decoders.strict if self.strict else self.decoders.lenient
        self.decode: Callable[[Any], Any] = decoder.decode
        self._last: tuple[Any, Any] = (None, None)

    # Recognising the format.

    @classmethod
    def tells_message(cls, message: Mapping[str, Any]) -> bool:
        """Whether a message can only be of this format, its `own_part_types` aside."""
        return False

    @classmethod
    def tells_body(cls, fields: Fields) -> str:
        """A field that only a body of this format would have, if there is one."""
        return ""

    def refusal(self, field: str, texts: Sequence[Any], fault: Misread) -> Exception:
        seen = detection.of_messages(texts)
        if seen is None and field.endswith("[0]") and detection.has_no_roles(texts):
            seen = detection.UNKNOWN
        if seen and seen != self.name:
            return detection.refusal(field, self.name, seen)
        return super().refusal(field, texts, fault)

    # Reading.

    def read(
        self, texts: Sequence[Any], earlier: Sequence[Message], start: int, parts: int
    ) -> tuple[list[Message], int]:
        if sum(map(len, texts)) > _FLOOD_BYTES:
            for total in accumulate(map(_count_parts, texts), initial=parts):
                limits.check("parts", total, limits.MAX_PARTS)
        return super().read(texts, earlier, start, parts)

    def check_limits(self, text: Any) -> None:
        if len(text) > _LARGE_BYTES:
            _count_parts(text)
        jsontext.check_depth(text, self.levels)

    def read_unusual(self, text: Any, error: Exception) -> Message:
        """Read a message again leniently, after the usual decoder has stopped at it.

        It has unknown fields, a lone surrogate or a fault.
        """
        usual, self.decode = self.decode, partial(self.decode_leniently, self.decoders)
        try:
            return self.read_message(text)
        finally:
            self.decode = usual

    def decode_leniently(self, decoders: Decoders[_T], text: Any) -> _T:
        """Read a message, and note its unknown fields for `inspect`."""
        found = jsontext.decode(text, decoders.lenient)
        if self.strict:
            self.unknown_fields = decoders.unknown_fields(self.element(text, ()))
        return found

    def needs_inspecting(self, texts: Sequence[Any]) -> bool:
        rejects = self.profile.rejects_lone_surrogates
        return rejects and jsontext.has_lone_surrogates(b"".join(texts))

    def inspect(self, message: Message, text: Any, index: int) -> None:
        if self.profile.rejects_lone_surrogates and jsontext.has_lone_surrogates(text):
            message.flaws = [*self._lone_surrogates(message, text), *message.flaws]
        if unknown := self.unknown_fields:
            self.unknown_fields = []
            if index == 0 and (seen := detection.foreign([text])):
                raise detection.refusal(f"{self.key}[0]", self.name, seen)
            parts = {part.slot: part for part in message.parts}
            for path, fields in unknown:
                self._keep_unknown(message, _holder(parts, path), fields, index)

    def _keep_unknown(self, message: Message, part: Part | None, fields: Any, index: int) -> None:
        """Count unknown fields with their part. A message's own go with one of its parts.

        A message whose unknown fields hold content no longer counts as blank.
        """
        if part and part.flags & UNKNOWN:
            return  # All of it has been counted.
        of_message = part is None
        if part is None:
            if not message.parts:
                message.parts.append(Part(OTHER, (), UNMARKABLE))
            part = next((each for each in message.parts if each.kind == TEXT), message.parts[-1])
            if self.has_provider and any(
                type(each) in (list, dict) or _holds_text(each) for each in fields.values()
            ):
                message.flags &= ~ONLY_REASONING
                if all(each.flags & BLANK for each in message.parts):
                    part.flags &= ~(BLANK | EMPTY)
        if self.meter:
            beside = Part(OTHER, at=index)
            self.meter.unknown(beside, fields)
            self.meter.flush()
            part.tokens += beside.tokens
            part.extra_tokens += beside.tokens
            if of_message:
                message.extras = (beside.tokens, part)
                message.flags |= HAS_EXTRAS

    def _lone_surrogates(self, message: Message, text: Any) -> Iterator[Flaw]:
        parts = {part.slot: part for part in message.parts}
        for path, mended in jsontext.mended_strings(text):
            if not path or path[0] in self.decoders.keys:
                yield Flaw(_holder(parts, path), path, mended)

    def other_part(self, slot: Any, kind: Any, text: Any, flags: int = 0) -> Part:
        """Outline a part of a type that is not ours to edit. `text` is its message."""
        owner = detection.owner_of_part_types().get(required(kind, slot, "type"), self.name)
        if owner != self.name:
            raise Misread(pointer(slot) + ".type", f"is not a part type of {self.name}")
        return self.unknown_part(slot, self.element(text, slot) if self.strict else {}, flags)

    def unknown_part(self, slot: Any, found: dict[str, Any], flags: int = 0) -> Part:
        """Outline plain objects as a part that may be a call, or the result of one."""
        part = Part(OTHER, slot, flags | UNKNOWN, string(found.get("id")))
        part.ref = next((string(found[key]) for key in _CALL_ID_KEYS if key in found), "")
        if self.meter:
            self.meter.unknown(part, found)
        return part

    def measure_unknown(self, fields: Any, known: str, meter: Meter) -> None:
        """Count the text in those of a body's fields that are not among the `known` names."""
        skipped = _NOT_SHOWN.union(known.split())
        for key, value in fields.items() if type(fields) is dict else ():
            if key not in skipped and _holds_text(value):
                meter.unknown(meter.definitions, {key: value})

    def measure_rest(self, part: Part, block: dict[str, Any], known: Sequence[str]) -> None:
        """Count what a block has beside the `known` fields."""
        rest = {key: value for key, value in block.items() if value and key not in known}
        if rest and self.meter:
            self.meter.unknown(part, rest)

    def element(self, text: Any, slot: Any) -> Any:
        """The plain objects at `slot`. The last message read is kept, so that each is read once."""
        if self._last[0] is not text:
            self._last = (text, jsontext.value(text))
        found = self._last[1]
        for key in slot:
            found = found[key]
        return found

    def forget(self) -> None:
        self._last, self.unknown_fields = (None, None), []

    def plain(self, text: Any) -> Any:
        self.check_limits(text)
        with suppress(msgspec.ValidationError):
            return jsontext.value(text)
        return None

    def without_markers(self, text: Any, message: Message) -> bytes:
        return jsontext.minified(super().without_markers(text, message))

    def rewrite(
        self, text: Any, message: Message, edits: Sequence[Edit], texts: Texts = ()
    ) -> Editor:
        return Rewriting(self, text, message, texts).make(edits)


def _holder(parts: Mapping[Path, Part], path: Path) -> Part | None:
    """The part that a path leads into."""
    return next(filter(None, (parts.get(path[:length]) for length in (2, 1, 0))), None)


def _holds_text(value: Any) -> bool:
    if type(value) is str:
        return len(value) > _LONGEST_SETTING or " " in value or not value.isascii()
    if type(value) is dict:
        return any(map(_holds_text, value.values()))
    return type(value) is list and any(map(_holds_text, value))


class _Unread(Struct, gc=False):
    pass


class _Lists(Struct, gc=False):
    """A message's lists of parts, at a few bytes a part."""

    content: str | list[_Unread] | None = None
    parts: list[_Unread] | None = None
    tool_calls: list[_Unread] | None = None


_LISTS = jsontext.decoder(_Lists)


def _count_parts(text: Any) -> int:
    """Count and limit a message's parts without reading them, which takes far more memory."""
    with suppress(msgspec.ValidationError, RecursionError):  # The next checks name those faults.
        found = jsontext.decode(text, _LISTS)
        lists = (found.content, found.parts, found.tool_calls)
        parts = sum(len(each) for each in lists if type(each) is list)
        limits.check("parts in one message", parts, limits.MAX_PARTS_PER_MESSAGE)
        return parts
    return 0
