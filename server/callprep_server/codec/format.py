"""What every format provides: it outlines messages, and makes the engine's edits to them."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Final, NoReturn, Protocol

import msgspec

from callprep.v1 import pruning_pb2 as pb
from callprep_server import limits
from callprep_server.codec import attachments, jsontext
from callprep_server.codec.markers import note_flaw
from callprep_server.codec.misread import Misread, as_misread, pointer
from callprep_server.errors import Refusal, invalid
from callprep_server.pruning.edits import Edit, RemoveCacheMarkers
from callprep_server.pruning.outline import (
    ASSISTANT,
    BLANK,
    FLAWED,
    HAS_EXTRAS,
    HAS_MEDIA,
    HAS_REASONING,
    HOSTED,
    LATE_SYSTEM,
    LATE_THINKING,
    LONG_INPUT,
    LONG_STEP,
    NO_PARTS,
    REASONING,
    REJECTED,
    SYSTEM,
    TEXT,
    Message,
    Part,
)
from callprep_server.pruning.profile import NO_PROVIDER, Profile
from callprep_server.pruning.wording import UNPARSED_ARGUMENTS
from callprep_server.tokens.meter import Meter

Fields = Mapping[str, Any]
# For an item of an unknown type: it joins the assistant items before it, or stands as system text.
UNKNOWN_ROLE: Final = -1


class BodyFacts(msgspec.Struct, frozen=True):
    """What a request body says outside its messages."""

    model: str = ""
    max_output_tokens: int | None = None
    drops_stale_thinking: bool = False
    calls_on_server: bool = False
    # For each marker, in the prompt's order, whether it is long-lived.
    cache_markers: tuple[bool, ...] = ()
    long_marker_at_end: bool = False
    thinking: str = ""  # The `type` of its thinking setting.
    has_tools: bool = False
    continues: bool = False  # It asks the model to go on with an answer that was cut off.
    version: str = ""  # Of the API, where the body names it.
    betas: tuple[str, ...] = ()
    size: int = 0  # In bytes. 0: there is no body, only a list of messages.


class UnknownEdit(Exception):
    """A fault in the service: the engine asked a format for an edit that it does not know."""


class Texts(Protocol):
    """The messages of a history, for an edit that takes content from another."""

    def __getitem__(self, index: int, /) -> Any: ...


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
    name_key: ClassVar[str] = "name"  # Where a call names its tool, beside its input.
    itemized: ClassVar[bool] = False
    results_are_users: ClassVar[bool] = False  # Results stand in user messages.
    markers_are_blocks: ClassVar[bool] = False  # A cache marker does not go with its part.
    orders_thinking: ClassVar[bool] = False  # Thinking is a block among a message's others.
    # A message up to this size needs no `check_limits`.
    harmless_bytes: ClassVar[int] = sys.maxsize

    def __init__(self, meter: Meter | None, profile: Profile, in_body: bool) -> None:
        self.meter = meter
        self.profile = profile
        self.has_provider = profile is not NO_PROVIDER
        # If false, only what the rules need is read.
        self.strict = self.has_provider or bool(meter)
        # What `read_message` has found for `inspect` to look at.
        self.unknown_fields: list[Any] = []
        # The names of the declared tools. None: not all are known.
        self.tool_names: frozenset[str] | None = None
        self._valid_names: set[str] = set()  # Tool names already checked in this call of `read`.
        self.levels = 2 if in_body else 1  # The levels of JSON nesting around each message.

    @classmethod
    def facts(cls, fields: Fields) -> BodyFacts:
        """Read what bears on pruning from the body's other fields."""
        return BodyFacts()

    @classmethod
    def is_stored(cls, fields: Mapping[str, Any]) -> bool:
        """Whether a body with these fields may leave its messages to the provider."""
        return False

    @classmethod
    def declared_tools(cls, fields: Fields) -> frozenset[str] | None:
        """The names of all the tools that a body declares.

        None if the body does not show them all, or if this format's messages cannot refer to one.
        """
        return None

    def mended_fields(self, fields: Fields) -> dict[str, Any]:
        """New values for those of a body's other fields that the provider would reject."""
        blocks = fields.get("system")
        if not (
            self.results_are_users and self.profile.rejects_blank_text and type(blocks) is list
        ):
            return {}
        texts = [jsontext.dig(block, "text") for block in blocks]
        kept = [
            b
            for b, text in zip(blocks, texts, strict=True)
            if type(text) is not str or text.strip()
        ]
        return {"system": kept} if len(kept) < len(blocks) else {}

    def measure(self, fields: Fields, meter: Meter) -> None:  # noqa: B027
        """Give the meter the body's system text, tools and schemas."""

    def read(
        self, texts: Sequence[Any], earlier: Sequence[Message], start: int, parts: int
    ) -> tuple[list[Message], int]:
        """Outline the messages from `start` on, and add their number of parts to `parts`."""
        outline: list[Message] = []
        read_message, harmless = self.read_message, self.harmless_bytes
        role, inspects = earlier[start - 1].role if start else SYSTEM, self.needs_inspecting(texts)
        try:
            for index, text in enumerate(texts, start):
                if (size := len(text)) > harmless:
                    self.check_limits(text)
                try:
                    message = read_message(text)
                except msgspec.DecodeError as error:
                    message = self.read_unusual(text, error)
                if inspects or self.unknown_fields:
                    self.inspect(message, text, index)
                own, flags, message.size = message.parts, message.flags, size
                if len(own) == 1:
                    own[0].at = index
                    flags |= (
                        own[0].flags | HAS_REASONING if own[0].kind == REASONING else own[0].flags
                    )
                    parts += 1
                else:
                    flags |= _number(own, index, parts)
                    flags |= LONG_STEP if len(own) > self.profile.max_calls else 0
                    parts += len(own)
                message.flags = flags
                if flags & HAS_REASONING or message.role <= SYSTEM or message.flaws:
                    self._note_flags(message, role)
                role = message.role
                outline.append(message)
        except (Misread, msgspec.ValidationError) as error:
            field = f"{self.key}[{start + len(outline)}]"
            raise self.refusal(field, texts[len(outline) :], as_misread(error)) from None
        finally:
            self.forget()
            self._valid_names.clear()
        limits.check("parts", parts, limits.MAX_PARTS)
        return outline, parts

    def _note_flags(self, message: Message, previous_role: int) -> None:
        if message.role == UNKNOWN_ROLE:
            message.role = ASSISTANT if previous_role == ASSISTANT else SYSTEM
        if message.role == SYSTEM != previous_role:
            message.flags |= LATE_SYSTEM
        if message.flaws:
            message.flags |= FLAWED
        if (
            message.flags & HAS_REASONING
            and message.parts[0].kind != REASONING
            and self.orders_thinking
            and self.profile.turns_open_with_thinking
        ):
            message.flags |= LATE_THINKING

    def read_again(self, text: Any, messages: Sequence[Message], index: int) -> Message:
        """Outline a text as the message at `index`, without counting it."""
        meter, self.meter = self.meter, None
        try:
            return self.read([text], messages, index, 0)[0][0]
        finally:
            self.meter = meter

    def parts_again(self, text: Any, meter: Meter) -> list[Part]:
        """Give another meter the content of a message that has passed all checks before."""
        own = self.meter, self.strict
        self.meter, self.strict = meter, True
        try:
            return self.read_message(text).parts
        except msgspec.DecodeError as error:
            return self.read_unusual(text, error).parts
        finally:
            self.meter, self.strict = own
            self.forget()

    def moved_markers(
        self, old_text: Any, text: Any, messages: Sequence[Message], index: int
    ) -> Message | None:
        """The outline of `text` if it differs from the message at `index` only in cache markers."""
        old, new = messages[index], self.read_again(text, messages, index)
        if not (old.markers or new.markers) or _shape(old) != _shape(new):
            return None
        same = self.without_markers(old_text, old) == self.without_markers(text, new)
        return new if same else None

    def without_markers(self, text: Any, message: Message) -> bytes:
        """The message with its cache markers taken off, for comparing."""
        edits = [
            RemoveCacheMarkers(pb.CAUSE_CACHE_MARKER, marker.part, [marker])
            for marker in message.markers
        ]
        return self.rewrite(text, message, edits).texts()[0] if edits else bytes(text)

    def check_limits(self, text: Any) -> None:  # noqa: B027
        """Refuse a message that is past a limit, before it is read."""

    def read_unusual(self, text: Any, error: Exception) -> Message:
        """Outline a message that `read_message` could not decode, or raise the error again."""
        raise error

    def needs_inspecting(self, texts: Sequence[Any]) -> bool:
        """Whether each of these messages is to be inspected, even if it has no unknown field."""
        return False

    def inspect(self, message: Message, text: Any, index: int) -> None:  # noqa: B027
        """Look at what only some messages have, once the message is read."""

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

    def reasoning_part(self, slot: Any, text: str, sealed: Any) -> Part:
        """Outline a thinking block, with the signature or encrypted content that it has."""
        takes = self.profile.takes_reasoning
        part = Part(
            REASONING, slot, 0 if takes == "any" or (takes == "signed" and sealed) else REJECTED
        )
        if self.meter:
            self.meter.reasoning(part, text)
            self.meter.sealed(part, jsontext.string(sealed))
        return part

    def media(
        self, part: Part, media_type: str, source: str | bytes, detail: str = "", clip: Any = None
    ) -> None:
        """Note a file of a part. `source` is bytes, base64, a URL or, for a stored file, empty."""
        part.media += (attachments.outline_of(self.profile, media_type, source),)
        part.flags |= HAS_MEDIA
        if self.meter:
            self.meter.media(part, media_type, source, detail, clip)

    def read_input(
        self, message: Message, part: Part, found: msgspec.Raw, as_text: bool = False
    ) -> None:
        """Read a call's input: a JSON value or, `as_text`, a string that should hold one."""
        if part.name not in self._valid_names:
            self._check_name(message, part)
        longest = self.profile.longest_arguments
        if len(found) > longest and len(jsontext.text_of(found)) > longest:
            part.flags |= LONG_INPUT | LONG_STEP
        checks = self.profile.needs_object_arguments and found
        if not self.meter and (not checks or (not as_text and memoryview(found)[0] == ord("{"))):
            return
        text = jsontext.text_of(found) if as_text else jsontext.compact(found) if found else ""
        if checks and not (_is_object(text) if as_text else text.startswith("{")):
            said = jsontext.text_of(found)
            if not _is_object(text := said):
                kept = {UNPARSED_ARGUMENTS: said} if said.strip() not in ("", "null") else {}
                text = jsontext.encode(kept).decode()
            value = jsontext.encode(text) if as_text else text.encode()
            note_flaw(message, part, self.input_path(part), value)
            text = text if as_text else jsontext.compact(value)
        if self.meter:
            self.meter.text(part, text)

    def _check_name(self, message: Message, call: Part) -> None:
        names = self.profile.tool_names
        if not names or (name := names.nearest(call.name)) == call.name:
            self._valid_names.add(call.name)
        elif not call.flags & HOSTED:
            path = (*self.input_path(call)[:-1], self.name_key)
            note_flaw(message, call, path, jsontext.encode(name))

    @abstractmethod
    def input_path(self, part: Part) -> tuple[str | int, ...]:
        """Where a call has its input."""

    @abstractmethod
    def read_message(self, text: Any) -> Message:
        """Outline one message, and give the meter its content."""

    @abstractmethod
    def plain(self, text: Any) -> Any:
        """A message as plain objects, or None if it cannot be read."""

    @abstractmethod
    def rewrite(
        self, text: Any, message: Message, edits: Sequence[Edit], texts: Texts = ()
    ) -> Rewritten:
        """Make the edits to one message, or raise `UnknownEdit`. `texts` is its history."""

    def refuse(self, edit: Edit) -> NoReturn:
        """Stop at an edit that this format cannot make."""
        raise UnknownEdit(f"the format {self.name} cannot make the edit {type(edit).__name__}")


def _is_object(text: str) -> bool:
    try:
        jsontext.parse(text.encode(), "", jsontext.OBJECT)
    except Refusal:
        return False
    return True


def _number(parts: list[Part], index: int, earlier_parts: int) -> int:
    """Give parts their place in the history, and return the flags that their message gets."""
    if len(parts) > 2:  # At two a message, the limit on messages is reached first.
        limits.check("parts in one message", len(parts), limits.MAX_PARTS_PER_MESSAGE)
        limits.check("parts", earlier_parts + len(parts), limits.MAX_PARTS)
    flags = 0 if parts else NO_PARTS
    for position, part in enumerate(parts):
        part.at, part.position = index, position
        flags |= part.flags | HAS_REASONING if part.kind == REASONING else part.flags
    return flags


def _shape(message: Message) -> Any:
    parts = [(part.kind, part.slot, part.flags) for part in message.parts]
    return (
        message.role,
        message.flags & ~HAS_EXTRAS,
        parts,
        [(flaw.path, flaw.value) for flaw in message.flaws],
    )


def count(found: Any) -> int | None:
    """A number of tokens that a body or a setting gives, if it is one."""
    return int(found) if type(found) in (int, float) and 0 <= found < 2**32 else None
