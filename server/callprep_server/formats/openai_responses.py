"""OpenAI Responses bodies, where each call, output and piece of reasoning is an item of its own."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Raw, Struct, field

from callprep_server.codec import attachments, detection, jsontext
from callprep_server.codec.decoders import Decoders
from callprep_server.codec.editor import Editor, Path
from callprep_server.codec.format import UNKNOWN_ROLE, BodyFacts, Fields, count
from callprep_server.codec.json_format import JsonFormat
from callprep_server.codec.jsontext import ABSENT, dig, objects, string
from callprep_server.codec.markers import note_flaw, note_marker
from callprep_server.codec.misread import Misread, required
from callprep_server.codec.spelling import BREAKPOINT
from callprep_server.pruning.edits import AddResult
from callprep_server.pruning.outline import (
    ASSISTANT,
    ASYNC,
    CALL,
    HOSTED,
    ITEM_ID,
    KEEPS_ID,
    LOADS_TOOLS,
    MEDIA,
    OTHER,
    PROTECTED,
    REASONING,
    REFERENCE,
    REJECTED,
    RESULT,
    SYSTEM,
    TEXT,
    TEXTLESS,
    TOOL,
    UNKNOWN,
    UNMARKABLE,
    USER,
    Message,
    Part,
)
from callprep_server.tokens.meter import Meter

_ROLES = {"system": SYSTEM, "developer": SYSTEM, "user": USER, "assistant": ASSISTANT}
_MEDIA = {"input_image": "image", "input_audio": "audio", "input_video": "video", "input_file": ""}
# Calls whose id is optional, and so can be taken off. All others need their reasoning.
_PLAIN_CALLS = ("function_call", "custom_tool_call")
# Calls for which text can stand as the output, with that output's other fields.
_ANSWERS: dict[str, dict[str, str]] = {
    "function_call": {},
    "custom_tool_call": {},
    "local_shell_call": {},
    "shell_call": {},
    "apply_patch_call": {"status": "failed"},
}
# Calls that the provider wants an output for, but for which none can be made up.
_UNANSWERABLE = ("computer_call", "tool_search_call")
# Item ids that other providers and proxies are known to make, or that OpenAI could not have.
_FOREIGN_ID = re.compile(
    r"(?:thinking|reasoning|toolu|tooluse|call|chatcmpl|gen)[_-]|[a-z]+_tmp_|__fake_id__"
    r"|[0-9a-f]{8}-[0-9a-f]{4}-|.{65}|.*[^\w-]",
    re.ASCII | re.DOTALL,
)
_ID_STARTS = {"message": "msg", "reasoning": "rs", "function_call": "fc", "custom_tool_call": "ctc"}
_NOT_SHOWN = ("type", "id", "call_id", "status", "internal_chat_message_metadata_passthrough")
_BLOCK_FIELDS = [
    "type",
    "text",
    "annotations",
    "logprobs",
    "cache_control",
    "prompt_cache_breakpoint",
]
_FILE_FIELDS = [
    "detail",
    "image_url",
    "file_data",
    "file_id",
    "file_url",
    "filename",
    "input_audio",
]


class _Item(Struct, gc=False):
    type: Any = None
    role: Any = None
    content: Raw = ABSENT
    id: Any = None
    call_id: Any = None
    name: Any = None
    arguments: Raw = ABSENT
    input: Raw = ABSENT
    output: Raw = ABSENT
    caller: Any = None
    execution: Any = None
    approval_request_id: Any = None
    is_async: Any = field(default=None, name="async")
    tool_calls: Any = None
    status: Any = None
    phase: Any = None
    namespace: Any = None
    summary: Raw = ABSENT
    encrypted_content: Raw = ABSENT
    internal_chat_message_metadata_passthrough: Raw = ABSENT  # Codex's, which no model is shown.


class OpenAiResponses(JsonFormat):
    """A message item's parts are its content. Any other item is one part, whose slot is empty."""

    name = api = "openai-responses"
    provider = "openai"
    key = "input"
    itemized = True
    text_type = "input_text"
    output_key = "output"
    takes_bare_content = True
    decoders = Decoders(_Item)
    own_part_types = ("input_text", "output_text", "input_image", "input_file")

    @classmethod
    def tells_message(cls, message: Mapping[str, Any]) -> bool:
        kind = string(message.get("type"))
        return "role" not in message and kind.endswith(("reasoning", "_call", "_output"))

    @classmethod
    def is_stored(cls, fields: Mapping[str, Any]) -> bool:
        return not fields.keys().isdisjoint(("previous_response_id", "conversation", "prompt"))

    @classmethod
    def facts(cls, fields: Fields) -> BodyFacts:
        return BodyFacts(
            string(fields.get("model")),
            count(fields.get("max_output_tokens")),
            calls_on_server=bool(fields.get("previous_response_id") or fields.get("conversation")),
            has_tools=bool(fields.get("tools")),
        )

    def measure(self, fields: Fields, meter: Meter) -> None:
        if self.facts(fields).calls_on_server or fields.get("prompt"):
            meter.stored()
        if variables := dig(fields, "prompt", "variables"):
            meter.unknown(meter.definitions, variables)
        known = "instructions tools text prompt previous_response_id conversation"
        self.measure_unknown(fields, known, meter)
        meter.system_text(string(fields.get("instructions")))
        for outer in objects(fields.get("tools")):
            for tool in [outer, *objects(outer.get("tools"))]:
                if tool.get("type") in ("function", "custom", "namespace"):
                    meter.tool(tool, tool.get("parameters") or tool.get("format"))
                else:
                    meter.hosted_tool(string(tool.get("type")))
        if dig(fields, "text", "format", "schema"):
            meter.schema(dig(fields, "text", "format"))

    def read_message(self, text: Any) -> Message:
        if memoryview(text)[0] == ord('"'):
            return Message(USER, [self._bare_text(text)])
        item: _Item = self.decode(text)
        kind = item.type
        if kind == "message" or (kind is None and (item.role or not item.id)):
            return self._message(item, text)
        kind = "item_reference" if kind is None else required(kind, (), "type")
        if kind in _PLAIN_CALLS:
            return self._plain_call(item)
        if kind.endswith("_output") and kind.removesuffix("_output") in _ANSWERS:
            return self._output(item)
        if kind == "reasoning":
            part = Part(
                REASONING, (), ITEM_ID | REJECTED if self._has_foreign_id(item) else ITEM_ID
            )
        else:
            part = self._tool_item(item, kind)
        self.unknown_fields = []  # All of such an item is counted.
        if self.meter or kind == "computer_call_output":
            self._measure_item(part, self.element(text, ()))
        if part.kind == CALL:
            return self._call(item, part)
        if part.kind == OTHER:
            if seen := detection.foreign([text]):
                raise Misread(".type", f"is one of {seen}")
            role = ASSISTANT if part.flags & REFERENCE else SYSTEM if item.role else UNKNOWN_ROLE
            return Message(role, [part], PROTECTED)
        is_own = part.kind == REASONING or (part.flags & HOSTED and kind != "mcp_approval_response")
        item_id = string(item.id) if part.kind == REASONING else ""
        return Message(ASSISTANT if is_own else TOOL, [part], item_id=item_id)

    def _bare_text(self, text: Any) -> Part:
        part = self.text_part((), jsontext.value(text))
        part.flags |= UNMARKABLE
        return part

    def _message(self, item: _Item, text: Any) -> Message:
        role = _ROLES.get(string(item.role))
        if role is None:
            raise Misread(".role", f"is required, and must be one of {', '.join(_ROLES)}")
        content = jsontext.value(item.content)
        if item.tool_calls or type(content) not in (str, list):
            raise Misread(".content", "is required, and must be a string or a list")
        if type(content) is str or not content:
            parts = [self.text_part(("content",), content or "")]
        else:
            parts = [self._block(("content", at), each, text) for at, each in enumerate(content)]
        message = Message(role, parts)
        stored = self._item_id(message, item) if role == ASSISTANT else 0
        text_type = "output_text" if role == ASSISTANT else "input_text"
        takes_markers = self.profile.takes_cache_breakpoints and role != ASSISTANT
        for part in parts:
            part.flags |= stored if takes_markers and part.kind != OTHER else UNMARKABLE | stored
            if type(content) is list and content:
                self._check_block(message, part, part.slot, block := content[part.slot[1]])
                if (
                    part.kind == TEXT
                    and block["type"] != text_type
                    and self.profile.checks_item_ids
                ):
                    note_flaw(message, part, (*part.slot, "type"), jsontext.encode(text_type))
        if item.role == "developer" and self.profile.rejects_developer_role:
            note_flaw(message, None, ("role",), b'"system"')
        return message

    def _check_block(self, message: Message, part: Part, path: Path, block: Any) -> None:
        """Note the cache marker of a block of a message or an output, and a false label."""
        if self.profile.takes_cache_breakpoints:
            note_marker(message, part, dig(block, BREAKPOINT), *path[len(part.slot) :], BREAKPOINT)
        if url := string(dig(block, "image_url")):
            attachments.note_label_in_url(self.profile, message, part, (*path, "image_url"), url)

    def _has_foreign_id(self, item: _Item) -> bool:
        if not (self.profile.checks_item_ids and (id := string(item.id))):
            return False
        return not id.startswith(_ID_STARTS[item.type or "message"]) or bool(_FOREIGN_ID.match(id))

    def _item_id(self, message: Message, item: _Item) -> int:
        """The flag for an optional item id. One that another provider made is left out."""
        if item.id and self._has_foreign_id(item):
            note_flaw(message, None, ("id",), None)
            return 0
        message.item_id = string(item.id)
        return ITEM_ID if item.id else 0

    def _plain_call(self, item: _Item) -> Message:
        call_id, name = required(item.call_id, (), "call_id"), required(item.name, (), "name")
        part = Part(CALL, (), UNMARKABLE, call_id, name)
        message = self._call(item, part)
        part.flags |= self._item_id(message, item)
        if item.type == "function_call":
            self.read_input(message, part, item.arguments, as_text=True)
        elif self.meter:
            self.meter.text(part, jsontext.text_of(item.input))
        return message

    def _block(self, slot: Any, block: Any, text: Any) -> Part:
        kind = dig(block, "type")
        if kind in ("input_text", "output_text"):
            part = self.text_part(slot, block.get("text"))
            if rest := {
                key: block[key] for key in block if block[key] and key not in _BLOCK_FIELDS
            }:
                self.unknown_fields = [*self.unknown_fields, (slot, rest)]
            return part
        if string(kind) not in _MEDIA:
            return self.other_part(slot, kind, text)
        part = Part(MEDIA, slot)
        self._content(part, block)
        return part

    def _call(self, item: _Item, part: Part) -> Message:
        part.flags |= ASYNC if item.is_async is True else 0
        part.ref = string(dig(item.caller, "caller_id"))
        part.spelling = item.type
        return Message(ASSISTANT, [part])

    def _output(self, item: _Item) -> Message:
        call_id = item.call_id or (item.id if item.type == "local_shell_call_output" else None)
        if call_id is None and item.name:
            part = Part(OTHER, (), UNMARKABLE)  # It names its tool and answers no call.
        else:
            part = Part(RESULT, (), UNMARKABLE, required(call_id, (), "call_id"))
            part.spelling = "call_id" if item.call_id else "id"
        message = Message(TOOL if part.kind == RESULT else SYSTEM, [part])
        takes_blocks = item.type.removesuffix("_output") in _PLAIN_CALLS and item.output
        if takes_blocks and self.profile.takes_cache_breakpoints:
            part.flags &= ~UNMARKABLE
        if item.output and memoryview(item.output)[0] == ord("["):
            for index, block in enumerate(jsontext.value(item.output)):
                self._content(part, block)
                self._check_block(message, part, ("output", index), block)
        elif self.meter:
            self._content(part, jsontext.value(item.output))
        return message

    def _tool_item(self, item: _Item, kind: str) -> Part:
        """Outline an item of one of the API's own tools, or of a type that is new to us."""
        flags = UNMARKABLE | TEXTLESS | (ITEM_ID | KEEPS_ID if item.id else 0)
        call_id = string(item.call_id)
        name = string(item.name) or kind.removesuffix("_output").removesuffix("_call")
        if kind.startswith("tool_search_"):
            # A hosted search may have no id at all, and then pairs by order.
            flags |= LOADS_TOOLS | (HOSTED if item.execution != "client" else 0)
            call_id = call_id or kind.removesuffix("_call").removesuffix("_output")
        elif kind in ("program", "program_output"):
            flags |= HOSTED
        elif kind == "mcp_approval_request":
            return Part(CALL, (), flags | HOSTED, string(item.id), name)
        elif kind in ("mcp_approval_response", "mcp_call") and item.approval_request_id:
            return Part(RESULT, (), flags | HOSTED, string(item.approval_request_id))
        elif kind.endswith("_call") and not call_id:
            return Part(CALL, (), flags | HOSTED, "", name)
        known = (*_ANSWERS, *_UNANSWERABLE, "tool_search", "program")
        flags |= 0 if kind.removesuffix("_output") in known else UNKNOWN
        if call_id and kind.endswith("_output"):
            return Part(RESULT, (), flags, call_id)
        if call_id and kind.endswith(("_call", "program")):
            return Part(CALL, (), flags & ~TEXTLESS if kind in _ANSWERS else flags, call_id, name)
        flags |= REFERENCE if kind == "item_reference" else 0
        return Part(OTHER, (), flags, call_id, ref=call_id)

    def _measure_item(self, part: Part, item: dict[str, Any]) -> None:
        kind, meter = item.get("type"), self.meter
        if kind == "computer_call_output":
            self.media(part, "image", string(dig(item, "output", "image_url")))
        elif meter and kind == "image_generation_call":
            meter.media(part, "image", string(item.get("result")))
        elif meter:
            if part.flags & REFERENCE:
                meter.stored(part)
            if kind == "additional_tools":  # They get a preamble of their own.
                part.tokens += 3 * meter.costs.tools
            meter.unknown(part, {key: item[key] for key in item if key not in _NOT_SHOWN})

    def _content(self, part: Part, block: Any) -> None:
        """Read a file, or a block of an output."""
        kind = string(dig(block, "type"))
        if kind in _MEDIA:
            source = block.get("image_url") or block.get("file_data") or dig(block, kind, "data")
            self.media(part, _MEDIA[kind], string(source), string(block.get("detail")))
            self.measure_rest(part, block, _BLOCK_FIELDS + _FILE_FIELDS)
        elif self.meter and (text := _text_of(block)):
            self.meter.text(part, text)
            if type(block) is dict:
                self.measure_rest(part, block, (*_BLOCK_FIELDS, "stdout", "stderr", "outcome"))
        elif self.meter and block:
            self.meter.unknown(part, block)

    def text_message(self, role: int, text: str) -> dict[str, Any]:
        # llama.cpp knows an assistant's message only by its type.
        return {"type": "message", **super().text_message(role, text)}

    def id_path(self, part: Part) -> Path:
        return ("id",) if part.spelling == "id" else ("call_id",)

    def input_path(self, part: Part) -> Path:
        return ("arguments",)

    def output_paths(self, part: Part) -> Sequence[Path]:
        return [("output",)]

    def replace_output(self, editor: Editor, part: Part, text: str) -> None:
        if jsontext.value(editor.get(("type",))) == "shell_call_output":
            last = len(editor.get(("output",)) or ()) - 1
            editor.put(("output",), _shell_output(text, editor.get(("output", last, "outcome"))))
        else:
            editor.put(("output",), text)

    def result_block(self, added: AddResult) -> Any:
        kind = added.call.spelling
        key = "id" if kind == "local_shell_call" else "call_id"
        output = _shell_output(added.text, None) if kind == "shell_call" else added.text
        return {"type": f"{kind}_output", key: added.call_id, "output": output} | _ANSWERS[kind]


def _shell_output(text: str, outcome: Any) -> list[dict[str, Any]]:
    return [{"stdout": text, "stderr": "", "outcome": outcome or {"type": "exit", "exit_code": 1}}]


def _text_of(block: Any) -> str:
    """The text of an output, or of one block of it."""
    if type(block) is not dict:
        return string(block)
    return "".join(string(block.get(key)) for key in ("text", "stdout", "stderr"))


FORMAT = OpenAiResponses
