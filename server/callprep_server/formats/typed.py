"""The AI SDK's messages as `ModelMessage` protos. Each is held as the bytes that it came in.

They have a reader of their own beside `ai_sdk.py`, since turning each into JSON first would make a
call with only rules take over half as long again. What their parts mean is in `sdk_parts.py`, which
both readers share. Most kinds of edit are rare, and those do go through JSON.
"""

from collections.abc import Sequence
from typing import Any

from google.protobuf.message import DecodeError
from msgspec import Raw

from callprep.v1 import messages_pb2 as pb
from callprep_server.codec import attachments, jsontext
from callprep_server.codec.editor import Editor, Path
from callprep_server.codec.format import Format, Texts
from callprep_server.codec.markers import note_flaw
from callprep_server.codec.misread import Misread, pointer, required
from callprep_server.errors import Refusal
from callprep_server.formats import sdk_parts
from callprep_server.formats.ai_sdk import AiSdk
from callprep_server.formats.typed_json import AsJson
from callprep_server.pruning.edits import Edit, RemoveItemId, RemovePart, RewriteId
from callprep_server.pruning.outline import (
    APPROVAL_REQUEST,
    APPROVAL_RESPONSE,
    ASSISTANT,
    CALL,
    EMPTY,
    FAILED,
    HOSTED,
    MEDIA,
    OTHER,
    PROTECTED,
    REASONING,
    RESULT,
    SYSTEM,
    TEXTLESS,
    TOOL,
    UNMARKABLE,
    Message,
    Part,
)
from callprep_server.pruning.wording import EMPTY_ERROR

_ROLES = {pb.Role.Value(f"ROLE_{name.upper()}"): role for name, role in sdk_parts.ROLES.items()}
_HOLDERS = {kind.replace("-", "_"): roles for kind, roles in sdk_parts.HOLDERS.items()}


class _Malformed(Misread):
    """Bytes or text that cannot be parsed."""


class _Messages(list[bytes]):
    def texts(self) -> list[bytes]:
        return self


class Typed(Format):
    """Typed messages. The slot of a part is its path in the SDK's spelling."""

    name = "typed"
    name_key = "toolName"
    orders_thinking = True

    def refusal(self, field: str, texts: Sequence[Any], fault: Misread) -> Exception:
        if isinstance(fault, _Malformed):
            field += fault.path
            return Refusal("MALFORMED", f"{field}: {fault.problem}", field=field)
        return super().refusal(field, texts, fault)

    def read_message(self, text: bytes) -> Message:
        try:
            found = pb.ModelMessage.FromString(text)
        except DecodeError:
            raise _Malformed("", "is not a ModelMessage in protobuf's encoding") from None
        role, form = _ROLES.get(found.role), found.WhichOneof("content")
        if role is None:
            raise Misread(".role", f"is required, and {found.role} is not a role")
        if form is None:
            raise Misread(".content", "is required")
        if role == (TOOL if form == "text" else SYSTEM):
            raise sdk_parts.wrong_content(role)
        message = Message(role, [], PROTECTED if found.summary else 0)
        if form == "text":
            message.parts.append(self.text_part(("content",), found.text, EMPTY))
        else:
            for index, each in enumerate(found.parts.parts[:]):
                part = self._part(message, ("content", index), each)
                if options := each.provider_options_json:
                    parsed = self._options(options, part.slot)
                    sdk_parts.read_part_options(self, message, part, parsed)
                message.parts.append(part)
            if role == ASSISTANT and self.profile.takes_reasoning != "any":
                sdk_parts.check_reasoning(self, message)
            elif role == ASSISTANT and self.profile.reasoning_filler:
                sdk_parts.fill_reasoning(self, message)
        if self.profile.takes_cache_breakpoints:
            sdk_parts.refuse_markers(message)
        if (options := found.provider_options_json) and (parsed := self._options(options, ())):
            sdk_parts.read_message_options(self.profile, message, parsed)
        return message

    def _options(self, text: str, slot: Any) -> Any:
        """Check provider options, and read them if a provider's demands need them."""
        checked = _json(text, slot, "providerOptions")
        if memoryview(checked)[0] != ord("{"):
            raise Misread(pointer(slot) + ".providerOptions", "must be a JSON object")
        return jsontext.value(checked) if self.strict else None

    def _part(self, message: Message, slot: Any, found: pb.Part) -> Part:
        kind = found.WhichOneof("kind")
        if kind is None:
            raise Misread(pointer(slot) + ".type", "is required: set one of the part's kinds")
        if message.role not in _HOLDERS[kind]:
            raise sdk_parts.misplaced(slot, kind.replace("_", "-"), message.role)
        if kind == "text":
            return self.text_part(slot, found.text.text)
        if kind == "tool_call":
            call = found.tool_call
            call_id = required(call.tool_call_id, slot, "toolCallId")
            name = required(call.tool_name, slot, "toolName")
            part = Part(CALL, slot, HOSTED if call.provider_executed else 0, call_id, name)
            if text := call.input_json:
                checked = _json(text, slot, "input")
                self._check_surrogates(message, part, ("input",), checked)
                if self.strict:
                    self.read_input(message, part, checked)
            return part
        if kind == "tool_result":
            result = found.tool_result
            call_id = required(result.tool_call_id, slot, "toolCallId")
            name = required(result.tool_name, slot, "toolName")
            part = Part(RESULT, slot, HOSTED if message.role == ASSISTANT else 0, call_id, name)
            self._output(message, part, result.output)
            return part
        if kind == "reasoning":
            return sdk_parts.reasoning_part(self, slot, found.reasoning.text)
        if kind == "tool_approval_request":
            request = found.tool_approval_request
            approval = required(request.approval_id, slot, "approvalId")
            call_id = required(request.tool_call_id, slot, "toolCallId")
            if text := request.input_schema_input_json:
                _json(text, slot, "inputSchemaInput")
            return Part(APPROVAL_REQUEST, slot, UNMARKABLE, approval, "", call_id)
        if kind == "tool_approval_response":
            approval = required(found.tool_approval_response.approval_id, slot, "approvalId")
            denied = 0 if found.tool_approval_response.approved else FAILED
            return Part(APPROVAL_RESPONSE, slot, UNMARKABLE | denied, approval)
        if kind == "custom":
            part = Part(OTHER, slot)
            sdk_parts.read_custom(message, part, found.custom.kind)
            return part
        part = Part(REASONING if kind == "reasoning_file" else MEDIA, slot)
        self._file(part, slot, kind, getattr(found, kind))
        return part

    def _file(self, part: Part, slot: Any, kind: str, found: Any) -> str | bytes:
        """Read a file, and return its data or its URL."""
        field, default = ("image", "image") if kind == "image" else ("data", "")
        data = getattr(found, field)
        source = data.WhichOneof("source")
        if source is None:
            raise Misread(f"{pointer(slot)}.{field}", "is required")
        sdk_parts.read_file(self, part, found.media_type or default)
        inline: str | bytes = ""
        if source != "text" and self.strict:
            inline = getattr(data, source) if source in ("data", "base64", "url") else ""
            self.media(part, found.media_type or default, inline)
        elif self.meter:
            self.meter.text(part, data.text)
        return inline

    def _check_surrogates(self, message: Message, part: Part, path: Path, text: Raw) -> None:
        """Note a flaw for a lone surrogate. In a proto, only the JSON fields can hold one."""
        if self.profile.rejects_lone_surrogates and jsontext.has_lone_surrogates(text):
            note_flaw(message, part, (*part.slot, *path), jsontext.minified(text))

    def input_path(self, part: Part) -> Path:
        return (*part.slot, "input")

    def _output(self, message: Message, part: Part, output: pb.ToolOutput) -> None:
        kind, meter = output.WhichOneof("kind"), self.meter
        if kind is None:
            raise Misread(pointer(part.slot) + ".output", "is required")
        if options := output.provider_options_json:
            parsed = self._options(options, (*part.slot, "output"))
            sdk_parts.read_marker(self.profile, message, part, parsed, "output", "providerOptions")
        if kind in ("error_text", "error_json", "execution_denied"):
            part.flags |= FAILED
        if kind == "content":
            for index, item in enumerate(output.content.items):
                self._item(message, part, (*part.slot, "output", "value", index), item)
            for index, item in reversed(list(enumerate(output.content.items))):
                if self.profile.rejects_blank_text and item.HasField("text") and not item.text.text:
                    note_flaw(message, part, (*part.slot, "output", "value", index), None)
        elif kind == "json" or kind == "error_json":
            checked = _json(getattr(output, kind), part.slot, "output.value")
            self._check_surrogates(message, part, ("output", "value"), checked)
            if self.strict and kind == "json":
                sdk_parts.read_json_output(part, bytes(checked))
            if meter:
                meter.text(part, jsontext.compact(checked))
        elif kind == "execution_denied":
            part.flags |= TEXTLESS
            if meter:
                meter.text(part, output.execution_denied.reason)
        elif (
            kind == "error_text"
            and self.profile.rejects_empty_errors
            and not output.error_text.strip()
        ):
            note_flaw(message, part, (*part.slot, "output", "value"), jsontext.encode(EMPTY_ERROR))
            if meter:
                meter.text(part, EMPTY_ERROR)
        elif meter:
            meter.text(part, getattr(output, kind))

    def _item(self, message: Message, part: Part, slot: Any, item: pb.OutputItem) -> None:
        kind = item.WhichOneof("kind")
        if kind is None:
            raise Misread(pointer(slot) + ".type", "is required: set one of the item's kinds")
        if options := item.provider_options_json:
            sdk_parts.read_item_options(part, self._options(options, slot))
        if kind in ("file", "image"):
            source = self._file(part, slot, kind, file := getattr(item, kind))
            path = (*slot, "mediaType")
            attachments.note_label(self.profile, message, part, path, file.media_type, source)
        elif self.meter and kind == "text":
            self.meter.text(part, item.text.text)

    def plain(self, text: bytes) -> Any:
        from google.protobuf.json_format import MessageToDict  # Slow to load, and seldom needed.

        try:
            return _opened(MessageToDict(pb.ModelMessage.FromString(text)))
        except (DecodeError, Misread):
            return None

    def rewrite(
        self, text: bytes, message: Message, edits: Sequence[Edit], texts: Texts = ()
    ) -> _Messages:
        if {RemovePart, RemoveItemId, RewriteId}.issuperset(map(type, edits)):
            return _Messages([_with_bulk_edits(text, edits)])
        history, sdk = AsJson(texts), AiSdk(None, self.profile, in_body=False)
        edited = sdk.rewrite(history.json_of(text), message, edits, history)
        return _Messages(map(history.proto_of, edited.texts()))


def _with_bulk_edits(text: bytes, edits: Sequence[Edit]) -> bytes:
    """Make the commonest edits directly on the proto, which is quicker than going through JSON.

    Rules, and a change of provider, make these edits to most messages.
    """
    message = pb.ModelMessage.FromString(text)
    parts, gone = message.parts.parts, []
    for edit in edits:
        if type(edit) is RewriteId:
            part = parts[edit.part.position]
            getattr(part, part.WhichOneof("kind") or "").tool_call_id = edit.id
        elif type(edit) is RemoveItemId:
            part = parts[edit.part.position]
            options = Editor(_json(part.provider_options_json, (), "providerOptions"))
            sdk_parts.remove_item_id(options, ())
            options.finish()
            part.provider_options_json = jsontext.unmask(options.texts()[0]).decode()
        elif type(edit) is RemovePart:
            gone.append(edit.part.position)
    for position in sorted(gone, reverse=True):
        del parts[position]
    return message.SerializeToString(deterministic=True)


def _json(text: str, slot: Any, name: str) -> Raw:
    try:
        checked = jsontext.parse(text.encode(), "", jsontext.SLICE)
    except Refusal as refusal:
        if refusal.reason != "MALFORMED":
            raise
        raise _Malformed(f"{pointer(slot)}.{name}", refusal.message.lstrip(": ")) from None
    jsontext.check_depth(checked, 0)
    return checked


def _opened(value: Any) -> Any:
    """A message as a dict, with the JSON in its fields as plain objects too."""
    if type(value) is list:
        return list(map(_opened, value))
    if type(value) is not dict:
        return value
    return {
        key: jsontext.value(_json(item, (), key)) if key.endswith("Json") else _opened(item)
        for key, item in value.items()
    }
