"""The AI SDK's `ModelMessage`s as JSON."""

from collections.abc import Sequence
from typing import Any

from msgspec import Raw, Struct

from callprep_server.codec import attachments, jsontext
from callprep_server.codec.decoders import Decoders
from callprep_server.codec.editor import Editor, Path
from callprep_server.codec.format import BodyFacts, Fields, count
from callprep_server.codec.json_format import JsonFormat
from callprep_server.codec.jsontext import ABSENT, dig, objects, string
from callprep_server.codec.markers import is_long_lived, note_flaw
from callprep_server.codec.misread import Misread, pointer, required
from callprep_server.formats import sdk_parts
from callprep_server.pruning.edits import AddResult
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
    Marker,
    Message,
    Part,
)
from callprep_server.pruning.wording import EMPTY_ERROR
from callprep_server.tokens.meter import Meter

_OUTPUTS = ("text", "json", "error-text", "error-json", "content")
_OPEN_OBJECT = ord("{")
_STORED = ("previousResponseId", "conversation", "cachedContent", "previousInteractionId")
_CONTINUATIONS = ("resumption", "compaction", "fallbackCreditToken")


class _Part(Struct, rename="camel", gc=False):
    type: Any = None
    text: Any = None
    tool_call_id: Any = None
    tool_name: Any = None
    input: Raw = ABSENT
    output: Raw = ABSENT
    provider_options: Raw = ABSENT
    provider_executed: Any = None
    approval_id: Any = None
    approved: Any = None
    reason: Any = None
    signature: Any = None
    is_automatic: Any = None
    kind: Any = None
    image: Raw = ABSENT
    data: Raw = ABSENT
    media_type: Any = None
    filename: Any = None


class _Message(Struct, gc=False):
    role: Any = None
    content: str | list[_Part] | None = None
    providerOptions: Raw = ABSENT
    summary: Any = None
    tool_calls: Any = None


class _Output(Struct, rename="camel", gc=False):
    type: Any = None
    value: Raw = ABSENT
    reason: Any = None
    provider_options: Any = None


_OUTPUT = jsontext.decoder(_Output)


def facts_of(settings: Any) -> BodyFacts:
    """What the SDK's call settings say."""
    options = settings.get("providerOptions")
    own = objects(list(options.values())) if type(options) is dict else []
    thinking = next(
        filter(None, (o.get("thinking") or o.get("reasoningConfig") for o in own)), None
    )
    tools = settings.get("tools")
    holders = [*(tools.values() if type(tools) is dict else objects(tools)), *_system(settings)]
    held = [dig(holder, "providerOptions") for holder in holders]
    markers = [dig(each, *keys) for each in held if (keys := sdk_parts.marker_keys(each))]
    return BodyFacts(
        string(settings.get("model")),
        count(settings.get("maxOutputTokens")),
        dig(thinking, "blockBinding", "prefixMismatchBehavior") == "drop_block",
        calls_on_server=any(
            any(map(each.get, _STORED)) or dig(each, "thread", "type") not in (None, "create")
            for each in own
        ),
        cache_markers=tuple(map(is_long_lived, markers)),
        thinking=string(dig(thinking, "type")),
        has_tools=bool(tools),
        continues=any(each.get(key) for each in own for key in _CONTINUATIONS),
    )


def _system(settings: Any) -> list[Any]:
    """The instructions, each a string or a system message."""
    found = [settings.get("instructions"), settings.get("system")]
    return [each for some in found for each in (some if type(some) is list else [some]) if each]


class AiSdk(JsonFormat):
    """An array of messages, or the options of `generateText` with one under `messages`."""

    name = "ai-sdk"
    decoders = Decoders(_Message)
    own_part_types = tuple(
        kind for kind in sdk_parts.HOLDERS if kind.startswith(("tool", "reasoning"))
    )
    name_key = "toolName"
    orders_thinking = True

    @classmethod
    def facts(cls, fields: Fields) -> BodyFacts:
        return facts_of(fields)

    @classmethod
    def declared_tools(cls, fields: Fields) -> frozenset[str] | None:
        if type(tools := fields.get("tools")) is list:
            return frozenset(string(tool.get("name")) for tool in objects(tools))
        return frozenset(tools) if type(tools) is dict else None

    def measure(self, fields: Fields, meter: Meter) -> None:
        for each in _system(fields):
            meter.system_text(string(dig(each, "content") or each))
        tools = fields.get("tools")
        if type(tools) is dict:
            tools = [{"name": name, **tool} for name, tool in tools.items() if type(tool) is dict]
        for tool in objects(tools):
            if tool.get("type") in ("provider", "provider-defined"):
                meter.hosted_tool(string(tool.get("id")))
            else:
                meter.tool(tool, tool.get("inputSchema"))
        meter.schema(dig(fields, "responseFormat", "schema"))
        if self.facts(fields).calls_on_server:
            meter.stored()
        self.measure_unknown(fields, "instructions system tools responseFormat headers", meter)

    def read_message(self, text: Any) -> Message:
        found: _Message = self.decode(text)
        role = sdk_parts.ROLES.get(found.role) if type(found.role) is str else None
        content = found.content
        if role is None:
            raise Misread(".role", "is required, and must be system, user, assistant or tool")
        if content is None or found.tool_calls:
            raise Misread(".content", "is required, and holds all of a message's parts")
        flags = PROTECTED if found.summary is True else 0
        if isinstance(content, str):
            if role == TOOL:
                raise sdk_parts.wrong_content(role)
            message = Message(role, [self.text_part(("content",), content, EMPTY)], flags)
        else:
            if role == SYSTEM:
                raise sdk_parts.wrong_content(role)
            message = Message(role, [], flags)
            for index, each in enumerate(content):
                part = self._part(message, ("content", index), each, text)
                if each.provider_options and self.strict:
                    options = jsontext.value(each.provider_options)
                    sdk_parts.read_part_options(self, message, part, options)
                message.parts.append(part)
            if role == ASSISTANT and self.profile.takes_reasoning != "any":
                sdk_parts.check_reasoning(self, message)
            elif role == ASSISTANT and self.profile.reasoning_filler:
                sdk_parts.fill_reasoning(self, message)
        if self.profile.takes_cache_breakpoints:
            sdk_parts.refuse_markers(message)
        if found.providerOptions and self.strict:
            sdk_parts.read_message_options(
                self.profile, message, jsontext.value(found.providerOptions)
            )
        return message

    def _part(self, message: Message, slot: Any, found: _Part, text: Any) -> Part:
        kind = found.type
        holders = sdk_parts.HOLDERS.get(kind) if type(kind) is str else None
        if holders is None:
            return self.other_part(slot, kind, text, UNMARKABLE)
        if message.role not in holders:
            raise sdk_parts.misplaced(slot, kind, message.role)
        if kind == "text":
            return self.text_part(slot, found.text)
        if kind == "tool-call" or kind == "tool-result":
            call_id, name = found.tool_call_id, found.tool_name
            if not (type(call_id) is type(name) is str and call_id and name):
                required(call_id, slot, "toolCallId")
                required(name, slot, "toolName")
            if kind == "tool-result":
                part = Part(RESULT, slot, HOSTED if message.role == ASSISTANT else 0, call_id, name)
                self._output(message, part, found.output)
                return part
            part = Part(CALL, slot, HOSTED if found.provider_executed else 0, call_id, name)
            if self.strict:
                self.read_input(message, part, found.input)
            return part
        if kind == "reasoning":
            return sdk_parts.reasoning_part(self, slot, string(found.text))
        if kind.startswith("tool-approval"):
            approval = required(found.approval_id, slot, "approvalId")
            if kind == "tool-approval-response":
                return Part(
                    APPROVAL_RESPONSE,
                    slot,
                    UNMARKABLE | (0 if found.approved else FAILED),
                    approval,
                )
            call_id = required(found.tool_call_id, slot, "toolCallId")
            return Part(APPROVAL_REQUEST, slot, UNMARKABLE, approval, "", call_id)
        if kind == "custom":
            part = Part(OTHER, slot)
            if self.strict:
                sdk_parts.read_custom(message, part, string(found.kind))
            return part
        part = Part(REASONING if kind == "reasoning-file" else MEDIA, slot)
        if self.strict:
            self._file(part, self.element(text, slot))
        return part

    def _output(self, message: Message, part: Part, text: Raw) -> None:
        if not text or memoryview(text)[0] != _OPEN_OBJECT:
            raise Misread(pointer(part.slot) + ".output", "is required, and must be an object")
        if not self.strict:
            return
        output, meter = jsontext.decode(text, _OUTPUT), self.meter
        if output.provider_options:
            sdk_parts.read_marker(
                self.profile, message, part, output.provider_options, "output", "providerOptions"
            )
        if output.type not in _OUTPUTS:
            part.flags |= TEXTLESS
        if output.type in ("error-text", "error-json", "execution-denied"):
            part.flags |= FAILED
        path = (*part.slot, "output", "value")
        if output.type == "content":
            self._items(message, part, jsontext.value(output.value), path)
            return
        if output.type == "json":
            sdk_parts.read_json_output(part, bytes(output.value))
        if (
            output.type == "error-text"
            and self.profile.rejects_empty_errors
            and not _text_of(output).strip()
        ):
            output.value = Raw(jsontext.encode(EMPTY_ERROR))
            note_flaw(message, part, path, bytes(output.value))
        if meter:
            meter.text(part, _text_of(output))

    def _items(self, message: Message, part: Part, items: Any, path: Path) -> None:
        items = items if type(items) is list else []
        for index, item in enumerate(items):
            kind = string(dig(item, "type"))
            sdk_parts.read_item_options(part, dig(item, "providerOptions"))
            if kind == "text" and self.meter:
                self.meter.text(part, string(item.get("text")))
            elif kind.startswith(("image", "file", "media")):
                source = self._file(part, item)
                # The SDK finds the true type of a file in a message, but not of one in an output.
                label, where = string(item.get("mediaType")), (*path, index, "mediaType")
                attachments.note_label(self.profile, message, part, where, label, source)
            elif kind not in ("text", "custom") and type(item) is dict and self.meter:
                self.meter.unknown(part, item)
        for index in reversed(range(len(items))) if self.profile.rejects_blank_text else ():
            if dig(items[index], "text") == "" or self._loads_unknown_tool(items[index]):
                note_flaw(message, part, (*path, index), None)

    def _loads_unknown_tool(self, item: Any) -> bool:
        own, declared = dig(item, "providerOptions", "anthropic"), self.tool_names
        is_reference = dig(own, "type") == "tool-reference"
        return is_reference and declared is not None and string(own.get("toolName")) not in declared

    def _file(self, part: Part, found: dict[str, Any]) -> str:
        """Read a file, and return its data or its URL."""
        data = found.get("image") or found.get("data") or found.get("url")
        default = "image" if string(found.get("type")).startswith("image") else ""
        media_type = string(found.get("mediaType")) or default
        sdk_parts.read_file(self, part, media_type)
        source = string(dig(data, "data") or dig(data, "url") or data)
        if dig(data, "type") != "text":
            self.media(part, media_type, source)
        elif self.meter:
            self.meter.text(part, string(dig(data, "text")))
        return source

    def mark(self, editor: Editor, part: Part, like: Marker | None) -> None:
        like = like or sdk_parts.plain_marker(self.profile)
        holder = () if part.slot == ("content",) else part.slot
        editor.put((*holder, "providerOptions", *like.path[-2:]), Raw(like.value))

    def remove_id(self, editor: Editor, part: Part) -> None:
        sdk_parts.remove_item_id(editor, (*part.slot, "providerOptions"))

    def id_path(self, part: Part) -> Path:
        return (*part.slot, "toolCallId")

    def input_path(self, part: Part) -> Path:
        return (*part.slot, "input")

    def output_paths(self, part: Part) -> Sequence[Path]:
        return [(*part.slot, "output", key) for key in ("type", "value")]

    def replace_output(self, editor: Editor, part: Part, text: str) -> None:
        failed = jsontext.value(editor.get((*part.slot, "output", "type"))).startswith("error")
        editor.put((*part.slot, "output", "type"), "error-text" if failed else "text")
        editor.put((*part.slot, "output", "value"), text)

    def result_block(self, added: AddResult) -> Any:
        call = {"toolCallId": added.call_id, "toolName": added.call.name}
        return {
            "type": "tool-result",
            **call,
            "output": {"type": "error-text", "value": added.text},
        }

    def result_messages(self, blocks: list[Any]) -> list[Any]:
        return [{"role": "tool", "content": blocks}]


def _text_of(output: _Output) -> str:
    if not output.value:
        return string(output.reason)
    if output.type in ("text", "error-text"):
        return jsontext.text_of(output.value)
    return jsontext.compact(output.value)


FORMAT = AiSdk
