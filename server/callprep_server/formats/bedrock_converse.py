"""Amazon Bedrock Converse bodies, as they go over HTTP or as boto3's arguments."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Raw, Struct

from callprep_server.codec import attachments, citations, jsontext
from callprep_server.codec.decoders import Decoders
from callprep_server.codec.editor import Editor, Path
from callprep_server.codec.format import BodyFacts, Fields, count
from callprep_server.codec.json_format import JsonFormat
from callprep_server.codec.jsontext import ABSENT, dig, objects, string
from callprep_server.codec.markers import is_long_lived, note_flaw, note_marker
from callprep_server.codec.misread import Misread, pointer, required
from callprep_server.pruning.edits import AddResult
from callprep_server.pruning.outline import (
    ASSISTANT,
    CALL,
    EMPTY,
    FAILED,
    HOSTED,
    MEDIA,
    MISORDERED,
    NAMES_FILES,
    OTHER,
    PROTECTED,
    REASONING,
    RESULT,
    SYSTEM,
    TEXT,
    TOOL,
    USER,
    Kind,
    Marker,
    Message,
    Part,
)
from callprep_server.pruning.wording import DOCUMENT_LABEL, EMPTY_ERROR
from callprep_server.tokens.meter import Meter

_ROLES = {"user": USER, "assistant": ASSISTANT, "system": SYSTEM}
_MEDIA = ("image", "document", "video", "audio")
_KEPT = ("toolAddition", "toolRemoval")
_TEXT_DOCUMENTS = ("csv", "html", "md", "txt")


class _Use(Struct, gc=False):
    toolUseId: Any = None
    name: Any = None
    input: Raw = ABSENT
    type: Any = None


class _Result(Struct, gc=False):
    toolUseId: Any = None
    content: list[dict[str, Raw]] | None = None
    status: Any = None
    type: Any = None


class _Block(Struct, gc=False):
    text: Any = None
    toolUse: _Use | None = None
    toolResult: _Result | None = None
    reasoningContent: Any = None
    cachePoint: Any = None
    image: Raw = ABSENT
    document: Raw = ABSENT
    video: Raw = ABSENT
    audio: Raw = ABSENT
    type: Any = None


class _Message(Struct, gc=False):
    role: Any = None
    content: list[_Block] | None = None


class BedrockConverse(JsonFormat):
    """A message's parts are its content blocks, but for `cachePoint`s, which are its markers."""

    name = api = "bedrock-converse"
    provider = "bedrock"
    decoders = Decoders(_Message)
    results_are_users = markers_are_blocks = orders_thinking = True

    @classmethod
    def tells_message(cls, message: Mapping[str, Any]) -> bool:
        keys = ("text", "toolUse", "toolResult", "reasoningContent", "cachePoint", *_MEDIA)
        blocks = objects(message.get("content"))
        return any(len(block) == 1 and next(iter(block)) in keys for block in blocks)

    @classmethod
    def tells_body(cls, fields: Fields) -> str:
        return "toolConfig" if dig(fields, "toolConfig", "tools") else ""

    @classmethod
    def is_stored(cls, fields: Mapping[str, Any]) -> bool:
        return "promptVariables" in fields

    @classmethod
    def facts(cls, fields: Fields) -> BodyFacts:
        tools = objects(dig(fields, "toolConfig", "tools"))
        markers = [each.get("cachePoint") for each in (*tools, *objects(fields.get("system")))]
        thinking = dig(fields, "additionalModelRequestFields", "thinking")
        return BodyFacts(
            string(fields.get("modelId")),
            count(dig(fields, "inferenceConfig", "maxTokens")),
            dig(thinking, "block_binding", "prefix_mismatch_behavior") == "drop_block",
            calls_on_server=cls.is_stored(fields),
            cache_markers=tuple(map(is_long_lived, filter(None, markers))),
            thinking=string(dig(thinking, "type")),
            has_tools=bool(tools) or cls.is_stored(fields),
        )

    def measure(self, fields: Fields, meter: Meter) -> None:
        for block in objects(fields.get("system")):
            meter.system_text(string(block.get("text")))
            self.measure_rest(meter.system, block, ("text", "cachePoint"))
        choice = dig(fields, "toolConfig", "toolChoice")
        forced = any(dig(choice, key) is not None for key in ("any", "tool"))
        for tool in objects(dig(fields, "toolConfig", "tools")):
            if type(spec := tool.get("toolSpec")) is dict:
                meter.tool(spec, dig(spec, "inputSchema", "json"), forced)
            elif "systemTool" in tool:
                meter.hosted_tool(string(dig(tool, "systemTool", "name")))
            else:
                self.measure_rest(meter.definitions, tool, ("cachePoint",))
        meter.schema(dig(fields, "outputConfig", "textFormat", "structure"))
        if self.facts(fields).thinking not in ("", "disabled"):
            meter.instruction()
        if self.is_stored(fields):
            meter.stored()
            meter.unknown(meter.definitions, fields["promptVariables"])
        known = "modelId system toolConfig outputConfig inferenceConfig promptVariables"
        self.measure_unknown(fields, known, meter)

    def read_message(self, text: Any) -> Message:
        found: _Message = self.decode(text)
        role = _ROLES.get(found.role) if type(found.role) is str else None
        if role is None:
            raise Misread(".role", "is required, and must be user, assistant or system")
        if found.content is None:
            raise Misread(".content", "is required, and must be a list of blocks")
        message, results = Message(role, []), 0
        parts = message.parts
        for index, block in enumerate(found.content):
            if block.cachePoint is not None:
                note_marker(
                    message, parts[-1] if parts else None, block.cachePoint, "content", index
                )
                continue
            part = self._block(message, ("content", index), block, text)
            if part.kind == RESULT and role == USER:
                message.flags |= MISORDERED if results < len(parts) else 0
                results += 1
            parts.append(part)
        if results and results == len(parts):
            message.role = TOOL
        elif all(part.kind != TEXT for part in parts):
            self._label_documents(message, found.content)
        return message

    def _label_documents(self, message: Message, blocks: list[_Block]) -> None:
        """Add a text block to a message that has documents but no text, as Converse demands."""
        if last := next((p for p in reversed(message.parts) if blocks[p.slot[1]].document), None):
            label = jsontext.encode(self.text_block(DOCUMENT_LABEL))
            note_flaw(message, last, ("content", len(blocks)), label)
            if self.meter:
                tokens = self.meter.price(TEXT, DOCUMENT_LABEL)
                last.tokens += tokens
                last.extra_tokens += tokens

    def _block(self, message: Message, slot: Any, block: _Block, text: Any) -> Part:
        if block.type is not None:
            raise Misread(pointer(slot) + ".type", "is not a field of a Converse block")
        if block.text is not None:
            return self.text_part(slot, block.text, EMPTY)
        if use := block.toolUse:
            if message.role != ASSISTANT:
                raise Misread(pointer(slot), "a toolUse block belongs to role assistant")
            call_id = required(use.toolUseId, slot, "toolUse.toolUseId")
            name = required(use.name, slot, "toolUse.name")
            part = Part(CALL, slot, HOSTED if use.type == "server_tool_use" else 0, call_id, name)
            self.read_input(message, part, use.input)
        elif result := block.toolResult:
            call_id = required(result.toolUseId, slot, "toolResult.toolUseId")
            part = Part(RESULT, slot, HOSTED if message.role == ASSISTANT else 0, call_id)
            self._output(message, part, result)
        elif (thought := block.reasoningContent) and message.role == ASSISTANT:
            sealed = dig(thought, "reasoningText", "signature") or dig(thought, "redactedContent")
            part = self.reasoning_part(slot, string(dig(thought, "reasoningText", "text")), sealed)
        elif block.image or block.document or block.video or block.audio:
            part = Part(MEDIA, slot)
            found = self.element(text, slot)
            self._media(message, part, slot, {key: found[key] for key in _MEDIA if key in found})
        else:
            found = self.element(text, slot)
            part = self.unknown_part(slot, found)
            inner = next(iter(objects(list(found.values()))), {})
            part.id = part.ref = string(inner.get("toolUseId"))
            message.flags |= 0 if found.keys().isdisjoint(_KEPT) else PROTECTED
            if "searchResult" in found:
                part.sources = (citations.SEARCH_RESULT,)
            elif cited := found.get("citationsContent"):
                texts = (string(each.get("text")) for each in objects(dig(cited, "content")))
                plain = jsontext.encode(self.text_block("".join(texts)))
                citations.note_citations(part, dig(cited, "citations"), slot, plain)
        return part

    def _output(self, message: Message, part: Part, result: _Result) -> None:
        blocks, path = result.content or [], (*part.slot, "toolResult", "content")
        blank = [
            index
            for index, block in enumerate(blocks)
            if block.keys() == {"text"} and not jsontext.text_of(block["text"]).strip()
        ]
        part.flags |= FAILED if result.status == "error" else 0
        if len(blank) == len(blocks) and part.flags & FAILED:
            note_flaw(message, part, path, jsontext.encode([{"text": EMPTY_ERROR}]))
            blocks = [{"text": Raw(jsontext.encode(EMPTY_ERROR))}]
        for index, block in enumerate(blocks):
            if block.keys() & {"text", "json"} and len(block) == 1:
                if "json" in block and memoryview(block["json"])[0] != ord("{"):
                    as_text = self.text_block(jsontext.text_of(block["json"]) or '""')
                    note_flaw(message, part, (*path, index), jsontext.encode(as_text))
                if self.meter:
                    self.meter.text(part, jsontext.text_of(*block.values()))
            else:
                found = {key: jsontext.value(value) for key, value in block.items()}
                self._media(message, part, (*path, index), found)
                part.sources += (citations.SEARCH_RESULT,) if "searchResult" in found else ()
        if result.status == "error" and part.media and self.profile.errors_hold_only_text:
            note_flaw(message, part, (*part.slot, "toolResult", "status"), None)
        for index in reversed(blank) if len(blank) < len(result.content or ()) else ():
            if bytes(blocks[index]["text"]) == b'""':
                note_flaw(message, part, (*path, index), None)

    def _media(self, message: Message, part: Part, path: Path, block: dict[str, Any]) -> None:
        """Read a block with a file. Any other is counted as it is."""
        for kind in _MEDIA:
            if type(file := block.get(kind)) is not dict:
                continue
            source, ending = file.get("source"), string(file.get("format"))
            if kind == "image":
                data = string(dig(source, "bytes"))
                attachments.note_label(
                    self.profile, message, part, (*path, kind, "format"), ending, data
                )
            elif kind == "document":
                part.sources += (citations.DOCUMENT,)
                message.file_names += ((part, (*path, kind, "name"), string(file.get("name"))),)
                message.flags |= NAMES_FILES
                kind = "text" if ending in _TEXT_DOCUMENTS else "application"
            if dig(source, "bytes") or dig(source, "s3Location"):
                self.media(part, f"{kind}/{ending}", string(dig(source, "bytes")))
            elif self.meter:
                self.meter.unknown(part, dig(source, "text") or source)
            if self.meter and dig(file, "citations", "enabled"):
                self.meter.cited(part, string(dig(source, "text")))
            self.measure_rest(part, file, ("source", "format"))
        self.measure_rest(part, block, _MEDIA)

    def text_block(self, text: Any) -> dict[str, Any]:
        return {"text": text}

    def text_message(self, role: int, text: str) -> dict[str, Any]:
        return super().text_message(role, text) | {"content": [{"text": text}]}

    def block_kinds(self, editor: Editor, left: list[Part]) -> list[Kind]:
        blocks = [editor.get(("content", index)) for index in range(len(editor.get(("content",))))]
        return [
            RESULT if "toolResult" in each else REASONING if "reasoningContent" in each else OTHER
            for each in blocks
        ]

    def mark(self, editor: Editor, part: Part, like: Marker | None) -> None:
        value = Raw(like.value if like else b'{"type":"default"}')
        editor.insert_later(part.slot, {"cachePoint": value})

    def unmark(self, editor: Editor, marker: Marker) -> None:
        editor.remove_later(marker.path)

    def has_marker(self, editor: Editor, part: Part, marker: Marker) -> bool:
        return True

    def id_path(self, part: Part) -> Path:
        return (*part.slot, "toolUse" if part.kind == CALL else "toolResult", "toolUseId")

    def input_path(self, part: Part) -> Path:
        return (*part.slot, "toolUse", "input")

    def output_paths(self, part: Part) -> Sequence[Path]:
        return [(*part.slot, "toolResult", "content")]

    def replace_output(self, editor: Editor, part: Part, text: str) -> None:
        editor.put(self.output_paths(part)[0], [{"text": text}])

    def result_block(self, added: AddResult) -> Any:
        # Not every model takes a `status`, and the text says enough.
        return {"toolResult": {"toolUseId": added.call_id, "content": [{"text": added.text}]}}


FORMAT = BedrockConverse
