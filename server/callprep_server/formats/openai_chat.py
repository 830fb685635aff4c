"""OpenAI Chat Completions bodies, with the fields that compatible servers add."""

from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any

from msgspec import Raw, Struct

from callprep_server.codec import attachments, jsontext
from callprep_server.codec.decoders import Decoders
from callprep_server.codec.editor import Editor, Path
from callprep_server.codec.format import BodyFacts, Fields, count
from callprep_server.codec.json_format import JsonFormat
from callprep_server.codec.jsontext import ABSENT, dig, objects, string
from callprep_server.codec.markers import is_long_lived, note_flaw, note_marker
from callprep_server.codec.misread import Misread, required
from callprep_server.pruning.edits import AddResult
from callprep_server.pruning.outline import (
    ASSISTANT,
    BY_NAME,
    CALL,
    MEDIA,
    ONLY_REASONING,
    OTHER,
    PREFILL,
    REASONING,
    REJECTED,
    RESULT,
    SIGNED,
    SYSTEM,
    TOOL,
    UNKNOWN,
    UNMARKABLE,
    USER,
    Message,
    Part,
)
from callprep_server.pruning.wording import PLACEHOLDER_SIGNATURE
from callprep_server.tokens.meter import Meter

_ROLES = {
    "system": SYSTEM,
    "developer": SYSTEM,
    "user": USER,
    "assistant": ASSISTANT,
    "tool": TOOL,
    "function": TOOL,
}
_REASONING = ("reasoning_content", "reasoning", "reasoning_details", "thinking_blocks")
_THOUGHTS, _NO_THOUGHTS = attrgetter(*_REASONING), (None,) * len(_REASONING)
_MEDIA = {
    "image_url": "image",
    "input_audio": "audio",
    "audio_url": "audio",
    "video_url": "video",
    "document_url": "",
    "file": "",
}
_NO_ID = "\0"  # Some compatible servers give calls an empty id, which leaves only their order.


class _Block(Struct, gc=False):
    type: Any = None
    text: Any = None
    cache_control: Any = None
    prompt_cache_breakpoint: Any = None
    thinking: Raw = ABSENT
    signature: Any = None
    image_url: Raw = ABSENT
    input_audio: Raw = ABSENT
    audio_url: Raw = ABSENT
    video_url: Raw = ABSENT
    document_url: Raw = ABSENT
    file: Raw = ABSENT


class _Function(Struct, gc=False):
    name: Any = None
    arguments: Raw = ABSENT
    input: Raw = ABSENT


class _Call(Struct, gc=False):
    id: Any = None
    type: Any = None
    index: Any = None
    function: _Function | None = None
    custom: _Function | None = None
    extra_content: Any = None
    cache_control: Any = None


class _Message(Struct, gc=False):
    role: Any = None
    content: str | list[_Block] | None = None
    tool_calls: list[_Call] | None = None
    tool_call_id: Any = None
    name: Any = None
    function_call: _Function | None = None
    reasoning_content: Any = None
    reasoning: Any = None
    reasoning_details: Any = None
    thinking_blocks: Any = None
    refusal: Any = None
    audio: Any = None
    cache_control: Any = None
    prefix: Any = None
    annotations: Raw = ABSENT
    parts: Raw = ABSENT


class OpenAiChat(JsonFormat):
    """A message's parts are its reasoning fields, then its content, then its calls."""

    name = api = "openai-chat"
    provider = "openai"
    decoders = Decoders(_Message)
    own_part_types = ("image_url", "input_audio")

    @classmethod
    def tells_message(cls, message: Mapping[str, Any]) -> bool:
        return bool(message.get("tool_calls") or message.get("tool_call_id"))

    @classmethod
    def tells_body(cls, fields: Fields) -> str:
        tools = objects(fields.get("tools"))
        return "tools" if any(dig(tool, "function", "name") for tool in tools) else ""

    @classmethod
    def facts(cls, fields: Fields) -> BodyFacts:
        markers = [tool.get("cache_control") for tool in objects(fields.get("tools"))]
        return BodyFacts(
            string(fields.get("model")),
            count(fields.get("max_completion_tokens") or fields.get("max_tokens")),
            cache_markers=tuple(map(is_long_lived, filter(None, markers))),
            thinking=string(dig(fields, "thinking", "type")),
            has_tools=bool(fields.get("tools") or fields.get("functions")),
        )

    def measure(self, fields: Fields, meter: Meter) -> None:
        for tool in objects(fields.get("tools")) + objects(fields.get("functions")):
            inner = tool.get("function") or tool.get("custom") or tool
            if inner is tool and "name" not in tool:
                meter.hosted_tool(string(tool.get("type")))
            elif type(inner) is dict:
                meter.tool(inner, inner.get("parameters") or inner.get("format"))
        if fields.get("web_search_options") is not None:
            meter.hosted_tool("web_search")
        if fields.get("preset"):  # OpenRouter holds its system prompt.
            meter.stored()
        if any(map(fields.get, ("reasoning", "reasoning_effort", "thinking"))):
            meter.instruction()
        meter.schema(dig(fields, "response_format", "json_schema"))
        if dig(fields, "response_format", "type") == "json_object":
            meter.definitions.tokens += meter.costs.schema or 0
        self.measure_unknown(fields, "tools functions response_format", meter)

    def read_message(self, text: Any) -> Message:
        found: _Message = self.decode(text)
        role = _ROLES.get(found.role) if type(found.role) is str else None
        content = found.content
        if role is None:
            raise Misread(".role", f"is required, and must be one of {', '.join(_ROLES)}")
        if content is None and found.parts:
            raise Misread(".content", "is required")
        message = Message(role, [])
        if role == TOOL:
            message.parts.append(self._result(message, found, text))
        else:
            self._speech(message, found, text)
        if found.cache_control and self.marker_key == "cache_control":
            note_marker(message, None, found.cache_control, "cache_control")
        return message

    def _speech(self, message: Message, found: _Message, text: Any) -> None:
        role, parts, content = message.role, message.parts, found.content
        if role == ASSISTANT and (thoughts := _THOUGHTS(found)) != _NO_THOUGHTS:
            for key, thought in zip(_REASONING, thoughts, strict=True):
                if thought is not None and not self._is_filler(key, thought):
                    parts.append(self._reasoning((key,), thought))
        if isinstance(content, str):
            parts.append(self.text_part(("content",), content))
        elif content:
            for index, block in enumerate(content):
                parts.append(self._block(message, ("content", index), block, text))
        if role == ASSISTANT:
            self._assistant_fields(message, found)
            if content is None and parts and parts[-1].kind == REASONING:
                message.flags |= ONLY_REASONING
        elif found.tool_calls:
            raise Misread(".tool_calls", "belongs to role assistant")
        elif found.role == "developer" and self.profile.rejects_developer_role:
            note_flaw(message, None, ("role",), b'"system"')
        if found.tool_calls == [] and self.profile.rejects_empty_call_list:
            note_flaw(message, None, ("tool_calls",), None)
        if type(found.name) is str:
            message.speaker, names = found.name, self.profile.speaker_names
            if names and (name := names.nearest(found.name)) != found.name:
                note_flaw(message, None, ("name",), jsontext.encode(name))
        if self.meter and found.name and parts:
            self.meter.text(parts[0], f": {found.name}")

    def _is_filler(self, key: str, thought: Any) -> bool:
        """Blank reasoning that the provider insists on is no content, and no rule removes it."""
        wanted = key == "reasoning_content" and self.profile.reasoning_filler is not None
        return wanted and type(thought) is str and not thought.strip()

    def _reasoning(self, slot: Any, thought: Any) -> Part:
        profile, key = self.profile, slot[0]
        # OpenRouter keeps Gemini's signature among the details.
        kinds = [detail.get("type") for detail in objects(thought)]
        part = Part(REASONING, slot, SIGNED if "reasoning.encrypted" in kinds else 0)
        blocks = objects(thought) if key == "thinking_blocks" else [thought]
        if key in ("thinking_blocks", "content"):
            signed = all(block.get("signature") or block.get("data") for block in blocks)
            wanted = profile.takes_reasoning == "signed" or key == "content"
            if self.has_provider and wanted and not (signed or profile.takes_thinking_chunks):
                part.flags |= REJECTED
        if key in profile.foreign_fields:
            part.flags |= REJECTED
        if self.meter:
            self.meter.unknown(part, thought)
        return part

    def _block(self, message: Message, slot: Any, block: _Block, text: Any) -> Part:
        if block.type == "text":
            part = self.text_part(slot, block.text)
        elif block.type == "thinking":
            part = self._reasoning(slot, self.element(text, slot))
            part.flags |= UNKNOWN
            return part
        elif string(block.type) in _MEDIA:
            part = Part(MEDIA, slot)
            self._media(message, part, slot, block)
        else:
            part = self.other_part(slot, block.type, text, UNMARKABLE)
        if marker := getattr(block, self.marker_key):
            note_marker(message, part, marker, self.marker_key)
        return part

    def _media(self, message: Message, part: Part, path: Path, block: _Block) -> None:
        inner = jsontext.value(getattr(block, block.type))
        source = dig(inner, "url") or dig(inner, "data") or dig(inner, "file_data") or inner
        self.media(part, _MEDIA[block.type], string(source), string(dig(inner, "detail")))
        if block.type == "image_url":
            path = (*path, "image_url", *(["url"] if type(inner) is dict else []))
            attachments.note_label_in_url(self.profile, message, part, path, string(source))

    def _assistant_fields(self, message: Message, found: _Message) -> None:
        parts = message.parts
        if found.refusal or found.audio:
            for key in ("refusal", "audio"):
                if value := getattr(found, key):
                    parts.append(Part(OTHER, (key,), UNMARKABLE))
                    if self.meter:
                        self.meter.unknown(parts[-1], value)
        if found.prefix:
            message.flags |= PREFILL
        if found.tool_calls:
            for index, call in enumerate(found.tool_calls):
                parts.append(self._tool_call(message, ("tool_calls", index), call))
            filler, thought = self.profile.reasoning_filler, found.reasoning_content
            if filler is not None and (thought is None or (filler and not thought)):
                note_flaw(message, None, ("reasoning_content",), jsontext.encode(filler))
        if found.function_call:
            parts.append(self._call(message, ("function_call",), found.function_call, ""))
            parts[-1].flags |= BY_NAME

    def _tool_call(self, message: Message, slot: Any, call: _Call) -> Part:
        if call.function or call.type in (None, "function"):
            part = self._call(message, slot, call.function, "function")
        elif call.custom:
            part = self._call(message, slot, call.custom, "custom")
        else:  # Its other fields are unknown ones, and are counted as such.
            part = Part(CALL, slot, UNMARKABLE, "", required(call.type, slot, "type"))
        part.id = _NO_ID if call.id == "" else required(call.id, slot, "id")
        if call.extra_content:
            if "extra_content" in self.profile.foreign_fields:
                note_flaw(message, part, (*slot, "extra_content"), None)
            elif signature := dig(call.extra_content, "google", "thought_signature"):
                part.flags |= SIGNED
                if self.meter:
                    self.meter.sealed(part, string(signature))
        if "__thought__" in part.id:  # Where LiteLLM keeps Gemini's signature.
            part.flags |= SIGNED
        if call.cache_control and self.marker_key == "cache_control":
            note_marker(message, part, call.cache_control, "cache_control")
        return part

    def _call(self, message: Message, slot: Any, function: _Function | None, key: str) -> Part:
        name = required(function and function.name, slot, "function.name" if key else "name")
        part = Part(CALL, slot, UNMARKABLE, "", name, spelling=key)
        if function and key != "custom":
            self.read_input(message, part, function.arguments, as_text=True)
        elif function and self.meter:
            self.meter.text(part, jsontext.text_of(function.input))
        return part

    def _result(self, message: Message, found: _Message, text: Any) -> Part:
        if found.role == "function":
            part = Part(RESULT, (), BY_NAME, "", required(found.name, (), "name"))
        else:
            call_id = _NO_ID if found.tool_call_id == "" else found.tool_call_id
            part = Part(RESULT, (), 0, required(call_id, (), "tool_call_id"))
        content, meter = found.content, self.meter
        if not content:
            part.flags |= UNMARKABLE
        elif not isinstance(content, str):
            for index, block in enumerate(content):
                marker = getattr(block, self.marker_key)
                note_marker(message, part, marker, "content", index, self.marker_key)
                if string(block.type) in _MEDIA:
                    self._media(message, part, ("content", index), block)
                elif meter:
                    meter.text(part, string(block.text))
        elif meter:
            meter.text(part, content)
        return part

    def needs_inspecting(self, texts: Sequence[Any]) -> bool:
        return bool(self.profile.foreign_fields) or super().needs_inspecting(texts)

    def inspect(self, message: Message, text: Any, index: int) -> None:
        if foreign := self.profile.foreign_fields:  # Such a field is rejected even if it is null.
            read = {part.slot for part in message.parts}
            for key, value in self.element(text, ()).items():
                if key in foreign and not value and (key,) not in read:
                    note_flaw(message, None, (key,), None)
        super().inspect(message, text, index)

    def remove(self, editor: Editor, gone: list[Part], left: list[Part]) -> None:
        """Remove parts. An empty list is rejected, so `tool_calls` goes with its last call."""
        staying = {part.slot[0] for part in left if part.slot}
        for key in dict.fromkeys(part.slot[0] for part in gone if part.slot[0] not in staying):
            if key == "content":
                editor.put(("content",), None)
            else:
                editor.remove((key,))
        super().remove(editor, [part for part in gone if part.slot[0] in staying], left)

    def sign(self, editor: Editor, part: Part) -> None:
        path = (*part.slot, "extra_content", "google", "thought_signature")
        editor.put(path, PLACEHOLDER_SIGNATURE)

    def id_path(self, part: Part) -> Path:
        return (*part.slot, "id" if part.kind == CALL else "tool_call_id")

    def input_path(self, part: Part) -> Path:
        return (
            (*part.slot, part.spelling, "arguments") if part.spelling else (*part.slot, "arguments")
        )

    def output_paths(self, part: Part) -> Sequence[Path]:
        return [("content",)]

    def calls_message(self, blocks: list[Any]) -> Any:
        return {"role": "assistant", "content": None, "tool_calls": blocks}

    def result_block(self, added: AddResult) -> Any:
        if added.call.flags & BY_NAME:
            return {"role": "function", "name": added.call.name, "content": added.text}
        call_id = "" if added.call_id == _NO_ID else added.call_id
        return {"role": "tool", "tool_call_id": call_id, "content": added.text}


FORMAT = OpenAiChat
