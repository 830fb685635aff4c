"""Gemini `generateContent` bodies, with keys in camelCase or snake_case."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from msgspec import Raw, Struct

from callprep_server.codec import detection, jsontext
from callprep_server.codec.decoders import Decoders
from callprep_server.codec.editor import Editor, Path
from callprep_server.codec.format import BodyFacts, Fields, count
from callprep_server.codec.json_format import JsonFormat
from callprep_server.codec.jsontext import ABSENT, dig, objects, string
from callprep_server.codec.markers import note_flaw
from callprep_server.codec.misread import Misread, pointer, required
from callprep_server.pruning.edits import AddResult
from callprep_server.pruning.outline import (
    ASSISTANT,
    BLANK,
    BY_NAME,
    CALL,
    FAILED,
    HOSTED,
    MEDIA,
    OTHER,
    PARTIAL,
    PROTECTED,
    REASONING,
    RESULT,
    SIGNED,
    TOOL,
    USER,
    Message,
    Part,
)
from callprep_server.pruning.wording import PLACEHOLDER_SIGNATURE
from callprep_server.tokens.media import Clip
from callprep_server.tokens.meter import Meter

_ROLES = {"user": USER, "model": ASSISTANT, "function": USER, "tool": USER, "": USER}
_WRAPPERS = ("output", "result", "content", "error")
_NAME_TOKENS = 12  # For a response that names its tool again.
_UI_PARTS = ("text", "reasoning", "step-start")
_FILE_KEYS = ("inline_data", "file_data", "media_resolution", "video_metadata", "thought_signature")
_KNOWN_FIELDS = (
    "config cached_content generation_config system_instruction tools response_schema "
    "response_json_schema"
)
_HOSTED = (
    ("executable_code", CALL, "code_execution"),
    ("code_execution_result", RESULT, "code_execution"),
    ("tool_call", CALL, ""),
    ("tool_response", RESULT, ""),
)


class _Function(Struct, gc=False):
    name: Any = None
    id: Any = None
    args: Raw = ABSENT
    response: Raw = ABSENT
    parts: Any = None
    willContinue: Any = None
    will_continue: Any = None
    scheduling: Any = None


class _Part(Struct, gc=False):
    text: Any = None
    thought: Any = None
    thoughtSignature: Any = None
    thought_signature: Any = None
    functionCall: _Function | None = None
    function_call: _Function | None = None
    functionResponse: _Function | None = None
    function_response: _Function | None = None
    type: Any = None


class _Content(Struct, gc=False):
    role: str | None = None
    parts: list[_Part] | None = None
    content: Raw = ABSENT
    type: Any = None


_PART = Decoders(_Part)


def _either(found: Any, snake: str) -> Any:
    """What an object holds under a key in either spelling."""
    return dig(found, _camel(snake)) or dig(found, snake)


def _camel(snake: str) -> str:
    first, *rest = snake.split("_")
    return first + "".join(map(str.title, rest))


def _both(snakes: Sequence[str]) -> list[str]:
    return [*snakes, *map(_camel, snakes)]


class GenerateContent(JsonFormat):
    """A REST body, or the arguments of the Python SDK, which has most fields under `config`."""

    name = api = "gemini"
    provider = "google"
    key = "contents"
    content_key = "parts"
    decoders = Decoders(_Content)
    takes_bare_content = results_are_users = results_in_call_order = True

    @classmethod
    def tells_message(cls, message: Mapping[str, Any]) -> bool:
        return "parts" in message and "content" not in message

    @classmethod
    def facts(cls, fields: Fields) -> BodyFacts:
        holders = (fields, fields.get("config"))
        return BodyFacts(
            string(fields.get("model")),
            count(_either(_generation(fields), "max_output_tokens")),
            calls_on_server=any(_either(holder, "cached_content") for holder in holders),
            has_tools=any(dig(holder, "tools") for holder in holders),
        )

    def measure(self, fields: Fields, meter: Meter) -> None:
        generation = _generation(fields)
        meter.resolution = string(_either(generation, "media_resolution"))
        meter.schema(
            _either(generation, "response_json_schema") or _either(generation, "response_schema")
        )
        if self.facts(fields).calls_on_server:
            meter.stored()
        for holder in (fields, fields.get("config")):
            self.measure_unknown(holder, " ".join(_both(_KNOWN_FIELDS.split())), meter)
            system = _either(holder, "system_instruction")
            system = dig(system, "parts") or system
            for part in system if type(system) is list else [system]:
                meter.system_text(string(dig(part, "text") or part))
            tools = dig(holder, "tools")
            for tool in objects(tools if type(tools) is list else [tools]):
                functions = objects(_either(tool, "function_declarations"))
                for each in functions:
                    schema = _either(each, "parameters_json_schema") or each.get("parameters")
                    returns = _either(each, "response_json_schema") or each.get("response")
                    meter.tool(each, schema)
                    meter.schema(returns)
                if not functions:
                    meter.hosted_tool("")

    def read_message(self, text: Any) -> Message:
        if memoryview(text)[0] == ord('"'):
            return Message(USER, [self.text_part((), jsontext.value(text))])
        found: _Content = self.decode(text)
        role = _ROLES.get((found.role or "").lower())
        if found.parts is None and (found.content or found.type):
            raise Misread(".parts", "is required; a message with `content` is in another format")
        if role is None:
            raise Misread(".role", "must be user or model")
        if found.parts is None and not found.role:
            return self._bare_part(text)
        message = Message(role, [])
        for index, each in enumerate(found.parts or ()):
            message.parts.append(self._part(message, ("parts", index), each, text))
        if role == USER and message.parts and all(part.kind == RESULT for part in message.parts):
            message.role = TOOL
        return message

    def _bare_part(self, text: Any) -> Message:
        """The Python SDK takes a part in place of a content, and gives it a role by its kind."""
        self.unknown_fields = []
        found = self.decode_leniently(_PART, text)
        message = Message(ASSISTANT if found.functionCall or found.function_call else USER, [])
        part = self._part(message, (), found, text)
        message.parts.append(part)
        message.flags = PROTECTED if part.kind == OTHER else 0
        message.role = TOOL if part.kind == RESULT else message.role
        return message

    def _part(self, message: Message, slot: Any, found: _Part, text: Any) -> Part:
        meter, role = self.meter, message.role
        if call := found.functionCall or found.function_call:
            part = _function(CALL, role == ASSISTANT, slot, call, "functionCall")
            part.spelling = "function_call" if found.function_call else "functionCall"
            self.read_input(message, part, call.args)
        elif response := found.functionResponse or found.function_response:
            part = _function(RESULT, role == USER, slot, response, "functionResponse")
            part.spelling = "function_response" if found.function_response else "functionResponse"
            part.flags |= PARTIAL if response.willContinue or response.will_continue else 0
            if response.response and memoryview(response.response)[0] not in b"{n":
                wrapped = jsontext.encode({"output": response.response})  # It must be an object.
                note_flaw(message, part, (*slot, part.spelling, "response"), wrapped)
            if meter:
                _measure_response(meter, part, response.response)
            for each in objects(response.parts):
                self._media(part, each)
        elif found.type in _UI_PARTS:
            raise Misread(pointer(slot) + ".type", "is not a field of a Gemini part")
        elif found.text is not None:
            part = self.text_part(slot, found.text)
            if found.thought and role == ASSISTANT:
                part.kind, part.flags = REASONING, 0
        else:
            part = self._rare_part(role, slot, self.element(text, slot))
            self.unknown_fields = [each for each in self.unknown_fields if each[0] != slot]
        if signature := found.thoughtSignature or found.thought_signature:
            part.flags = (part.flags | SIGNED) & ~BLANK
            if meter:
                meter.sealed(part, string(signature))
        return part

    def _rare_part(self, role: int, slot: Any, found: dict[str, Any]) -> Part:
        thought = found.get("thought") and role == ASSISTANT
        if _either(found, "inline_data") or _either(found, "file_data"):
            part = Part(REASONING if thought else MEDIA, slot)
            self._media(part, found)
            return part
        if not slot and (seen := detection.foreign([jsontext.encode(found)])):
            raise Misread("", f"is one of {seen}")
        part, inner = Part(REASONING if thought else OTHER, slot), None
        for key, kind, name in _HOSTED if role == ASSISTANT else ():
            if inner := _either(found, key):
                tool = name or string(_either(inner, "tool_type"))
                part = Part(kind, slot, HOSTED | BY_NAME, string(dig(inner, "id")), tool)
                break
        if self.meter:
            rest = {key: found[key] for key in found if not key.startswith("thought")}
            self.meter.unknown(part, inner if inner and len(rest) == 1 else rest)
        return part

    def _media(self, part: Part, found: dict[str, Any]) -> None:
        data, video = (
            _either(found, "inline_data") or _either(found, "file_data"),
            _either(found, "video_metadata"),
        )
        level = string(dig(_either(found, "media_resolution"), "level"))
        level = level or (self.meter.resolution if self.meter else "")
        start, end = _either(video, "start_offset"), _either(video, "end_offset")
        clip = Clip(_number(start), _number(end), _number(dig(video, "fps")))
        media_type, source = string(_either(data, "mime_type")), string(dig(data, "data"))
        self.media(part, media_type, source, level, clip)
        self.measure_rest(part, found, ("thought", *_both(_FILE_KEYS)))

    def text_block(self, text: Any) -> dict[str, Any]:
        return {"text": text}

    def text_message(self, role: int, text: str) -> dict[str, Any]:
        return {"role": "model" if role == ASSISTANT else "user", "parts": [{"text": text}]}

    def sign(self, editor: Editor, part: Part) -> None:
        key = "thought_signature" if "_" in part.spelling else "thoughtSignature"
        editor.put((*part.slot, key), PLACEHOLDER_SIGNATURE)

    def id_path(self, part: Part) -> Path:
        return (*part.slot, part.spelling, "id")

    def input_path(self, part: Part) -> Path:
        return (*part.slot, part.spelling, "args")

    def output_paths(self, part: Part) -> Sequence[Path]:
        return [(*part.slot, part.spelling, key) for key in ("response", "parts")]

    def replace_output(self, editor: Editor, part: Part, text: str) -> None:
        path = (*part.slot, part.spelling)
        response = editor.get((*path, "response"))
        failed = type(response) is dict and "error" in response
        editor.put((*path, "response"), {"error" if failed else "output": text})
        editor.remove((*path, "parts"))

    def result_block(self, added: AddResult) -> Any:
        key = "function_response" if "_" in added.call.spelling else "functionResponse"
        response = {"name": added.call.name, "response": {"error": added.text}}
        return {key: {"id": added.call_id, **response} if added.call_id else response}


def _generation(fields: Fields) -> Any:
    return _either(fields, "generation_config") or fields.get("config")


def _function(kind: Any, in_place: bool, slot: Any, found: _Function, key: str) -> Part:
    if not in_place:
        role = "model" if kind == CALL else "user"
        raise Misread(pointer(slot), f"a {key} part belongs to role {role}")
    name = required(found.name, slot, f"{key}.name")
    return Part(kind, slot, BY_NAME, string(found.id), name)


def _measure_response(meter: Meter, part: Part, response: Raw) -> None:
    """A response counts as its string, where it only wraps one, or else as its JSON."""
    if response and memoryview(response)[0] == ord("{"):
        fields = jsontext.decode(response, jsontext.OBJECT)
        keys = fields.keys() - {"name"}  # The AI SDK names the tool again beside its output.
        if len(keys) == 1 and (key := keys.pop()) in _WRAPPERS:
            response = fields[key]
            part.flags |= FAILED if key == "error" else 0
            part.tokens += _NAME_TOKENS if "name" in fields else 0
    meter.text(part, jsontext.text_of(response))


def _number(value: Any) -> float | None:
    """A rate, or a duration, which is written as `12.5s`."""
    with suppress(ValueError):
        number = float(str(value).removesuffix("s"))
        return number if 0 <= number < 2**32 else None
    return None


FORMAT = GenerateContent
