"""Anthropic Messages bodies."""

from collections.abc import Sequence
from typing import Any

from msgspec import Raw, Struct

from callprep_server.codec import attachments, citations, jsontext
from callprep_server.codec.decoders import Decoders
from callprep_server.codec.editor import Path
from callprep_server.codec.format import BodyFacts, Fields, count
from callprep_server.codec.json_format import JsonFormat
from callprep_server.codec.jsontext import ABSENT, dig, objects, string
from callprep_server.codec.markers import is_long_lived, note_flaw, note_marker
from callprep_server.codec.misread import Misread, pointer, required
from callprep_server.pruning.edits import AddResult
from callprep_server.pruning.outline import (
    ASSISTANT,
    CALL,
    COMPACTION,
    EMPTY,
    FAILED,
    HAS_MEDIA,
    HOSTED,
    LOADS_TOOLS,
    MEDIA,
    MISORDERED,
    OTHER,
    PARTIAL,
    PROTECTED,
    RESULT,
    SYSTEM,
    TOOL,
    UNMARKABLE,
    USER,
    File,
    Message,
    Part,
)
from callprep_server.pruning.wording import EMPTY_ERROR
from callprep_server.tokens.meter import Meter

_ROLES = {"user": USER, "assistant": ASSISTANT, "system": SYSTEM}
_CONTINUATIONS = ("resumption", "compaction", "fallback_credit_token")
# These bound a `BodyFacts`, which is kept as the cache key of its plan.
_LONGEST_SETTING, _MOST_BETAS = 64, 32
_OPEN_LIST = ord("[")
# Claude Code opens with this line, and a hash in it changes with each call. The count must not.
_BILLING_LINE = "x-anthropic-billing-header:"
_KEPT = ("compaction", "tool_addition", "tool_removal", "mcp_tool_listing")


class _Block(Struct, gc=False):
    type: Any = None
    text: Any = None
    id: Any = None
    name: Any = None
    input: Raw = ABSENT
    tool_use_id: Any = None
    content: Raw = ABSENT
    caller: Any = None
    cache_control: Any = None
    thinking: Any = None
    signature: Any = None
    data: Any = None
    source: Raw = ABSENT
    is_error: Any = None
    status: Any = None
    server_name: Any = None
    toolset_name: Any = None


class _Message(Struct, gc=False):
    role: Any = None
    content: str | list[_Block] | None = None
    tool_calls: Any = None
    output_config: Any = None


class Anthropic(JsonFormat):
    """A message's parts are its content blocks."""

    name = api = provider = "anthropic"
    decoders = Decoders(_Message)
    own_part_types = ("tool_use", "tool_result", "server_tool_use", "thinking", "redacted_thinking")
    results_are_users = orders_thinking = True

    @classmethod
    def tells_body(cls, fields: Fields) -> str:
        return (
            "tools" if any("input_schema" in tool for tool in objects(fields.get("tools"))) else ""
        )

    @classmethod
    def facts(cls, fields: Fields) -> BodyFacts:
        behavior = dig(fields, "thinking", "block_binding", "prefix_mismatch_behavior")
        holders = [*objects(fields.get("tools")), *objects(fields.get("system"))]
        markers = [
            is_long_lived(each["cache_control"]) for each in holders if each.get("cache_control")
        ]
        betas = fields.get("betas") or fields.get("anthropic_beta")
        betas = betas if type(betas) is list else []
        return BodyFacts(
            string(fields.get("model")),
            count(fields.get("max_tokens")),
            drops_stale_thinking=behavior == "drop_block",
            calls_on_server=dig(fields, "thread", "type") not in (None, "create"),
            # The body's own marker comes after all others. Counted as long-lived, it does not
            # affect their order.
            cache_markers=(*markers, *[True] * bool(fields.get("cache_control"))),
            long_marker_at_end=is_long_lived(fields.get("cache_control")),
            thinking=string(dig(fields, "thinking", "type")),
            has_tools=bool(fields.get("tools")),
            continues=any(map(fields.get, _CONTINUATIONS)),
            version=string(fields.get("anthropic_version"))[:_LONGEST_SETTING],
            betas=tuple(string(each)[:_LONGEST_SETTING] for each in betas[:_MOST_BETAS]),
        )

    @classmethod
    def declared_tools(cls, fields: Fields) -> frozenset[str] | None:
        names = [string(tool.get("name")) for tool in objects(fields.get("tools"))]
        is_whole_body = "tools" in fields or "max_tokens" in fields
        has_others = "" in names or fields.get("mcp_servers") or cls.facts(fields).calls_on_server
        return frozenset(names) if is_whole_body and not has_others else None

    def measure(self, fields: Fields, meter: Meter) -> None:
        meter.system_text(string(fields.get("system")))
        for block in objects(fields.get("system")):
            said = string(block.get("text"))
            meter.system_text("0" * len(said) if said.startswith(_BILLING_LINE) else said)
            self.measure_rest(meter.system, block, ("type", "text", "cache_control"))
        forced = dig(fields, "tool_choice", "type") in ("any", "tool")
        for tool in objects(fields.get("tools")):
            if tool.get("type") in (None, "custom"):
                meter.tool(tool, tool.get("input_schema"), forced)
            else:
                meter.hosted_tool(string(tool.get("type")))
        if not any(tool.get("type") == "mcp_toolset" for tool in objects(fields.get("tools"))):
            for _ in objects(fields.get("mcp_servers")):
                meter.hosted_tool("mcp")
        meter.schema(dig(fields, "output_config", "format") or fields.get("output_format"))
        if dig(fields, "thinking", "type") not in (None, "disabled"):
            meter.instruction()
        if dig(fields, "output_config", "task_budget"):
            meter.instruction()
        if self.facts(fields).calls_on_server:
            meter.stored()
        known = "system tools output_config output_format mcp_servers thread resumption container"
        self.measure_unknown(fields, f"{known} fallback_credit_token", meter)

    def read_message(self, text: Any) -> Message:
        found: _Message = self.decode(text)
        role = _ROLES.get(found.role) if type(found.role) is str else None
        content = found.content
        if role is None:
            raise Misread(".role", "is required, and must be user, assistant or system")
        if role == SYSTEM and not content and found.output_config:
            return Message(role, [Part(OTHER, (), UNMARKABLE)])
        if content is None or found.tool_calls:
            raise Misread(".content", "is required, and holds all of a message's blocks")
        if isinstance(content, str):
            return Message(role, [self.text_part(("content",), content, EMPTY)])
        message = Message(role, [])
        results = 0
        for index, block in enumerate(content):
            part = self._block(message, ("content", index), block, text)
            if block.cache_control:
                note_marker(message, part, block.cache_control, "cache_control")
            if part.kind == RESULT and role == USER:
                message.flags |= MISORDERED if results < index else 0
                results += 1
            message.parts.append(part)
        if results and results == len(content):
            message.role = TOOL
        return message

    def _block(self, message: Message, slot: Any, block: _Block, text: Any) -> Part:
        kind, meter = string(block.type), self.meter
        if kind == "text":
            part = self.text_part(slot, block.text, EMPTY)
            if self.unknown_fields:  # `citations` counts as an unknown field.
                cited, path = self.element(text, slot).get("citations"), (*slot, "citations")
                if message.role == ASSISTANT:
                    citations.note_citations(part, cited, path)
                elif cited and self.profile.checks_block_roles:
                    note_flaw(message, part, path, None)
            return part
        if kind == "tool_result":
            _check_role(message, slot, USER)
            call_id = required(block.tool_use_id, slot, "tool_use_id")
            part = Part(RESULT, slot, PARTIAL if block.status == "running" else 0, call_id)
            self._output(message, part, block)
        elif kind in ("tool_use", "server_tool_use", "mcp_tool_use"):
            _check_role(message, slot, ASSISTANT)
            call_id, name = required(block.id, slot, "id"), required(block.name, slot, "name")
            part = Part(CALL, slot, 0 if kind == "tool_use" else HOSTED, call_id, name)
            part.ref = string(dig(block.caller, "tool_id"))
            self.read_input(message, part, block.input)
        elif kind == "thinking" or kind == "redacted_thinking":
            _check_role(message, slot, ASSISTANT)
            part = self.reasoning_part(slot, string(block.thinking), block.signature or block.data)
        elif kind.endswith("_tool_result") and message.role == ASSISTANT:
            flags = HOSTED | LOADS_TOOLS if kind == "tool_search_tool_result" else HOSTED
            part = Part(RESULT, slot, flags, required(block.tool_use_id, slot, "tool_use_id"))
            self._hosted_output(message, part, jsontext.value(block.content))
        elif kind in ("image", "document"):
            part = Part(MEDIA, slot)
            file = {"type": kind, "source": jsontext.value(block.source)}
            self._content(message, part, slot, file)
            if kind == "document" and message.role == ASSISTANT and self.profile.checks_block_roles:
                part.media = (File("file", len(block.source), is_unreadable=True),)
                part.flags |= HAS_MEDIA
            if meter and self.unknown_fields:  # `citations` counts as an unknown field.
                self._cite(part, self.element(text, slot))
        else:
            part = self.other_part(slot, block.type, text, UNMARKABLE)
            message.flags |= PROTECTED if kind in _KEPT else 0
            if kind == "search_result":
                part.sources = (citations.SEARCH_RESULT,)
            elif kind == "compaction" and jsontext.value(block.content):
                # A compaction that failed has null as its content.
                part.flags |= COMPACTION
            elif meter and kind == "tool_addition":
                meter.load(part, string(dig(self.element(text, slot), "tool", "name")))
        return part

    def _hosted_output(self, message: Message, part: Part, content: Any) -> None:
        citations.note_hosted_sources(part, content)
        references = dig(content, "tool_references")
        if type(references) is list:
            path = (*part.slot, "content", "tool_references")
            kept = self._without_rejected(message, part, path, references)
            content = {**content, "tool_references": kept}
        if self.meter:
            self.meter.unknown(part, content)
            for reference in objects(dig(content, "tool_references")):
                self.meter.load(part, string(reference.get("tool_name")))

    def _without_rejected(
        self, message: Message, part: Part, path: Path, blocks: list[Any]
    ) -> list[Any]:
        """The blocks that the provider takes. Each of the others is noted as a flaw.

        It rejects empty text, and a reference to a tool that is not declared.
        """
        kept, declared = [], self.tool_names
        for index, block in reversed(list(enumerate(blocks))):
            kind, name = dig(block, "type"), string(dig(block, "tool_name"))
            is_unknown = kind == "tool_reference" and declared is not None and name not in declared
            if is_unknown or (kind == "text" and dig(block, "text") == ""):
                note_flaw(message, part, (*path, index), None)
            else:
                kept.append(block)
        return kept[::-1]

    def _output(self, message: Message, part: Part, result: _Block) -> None:
        content = result.content
        is_list = content and memoryview(content)[0] == _OPEN_LIST
        if not (is_list or self.meter or result.is_error or result.status):
            return
        path = (*part.slot, "content")
        blocks = jsontext.value(content) if is_list else []
        if result.is_error or result.status == "failed":
            part.flags |= FAILED
        if part.flags & FAILED and self.profile.rejects_empty_errors:
            texts = (
                [dig(each, "text") for each in blocks]
                if is_list
                else [jsontext.value(content) or ""]
            )
            if all(type(text) is str and not text.strip() for text in texts):
                content, blocks = Raw(jsontext.encode(EMPTY_ERROR)), []
                note_flaw(message, part, path, bytes(content))
                is_list = False
        if not is_list:
            if self.meter:
                self.meter.text(part, jsontext.text_of(content))
            return
        for index, block in enumerate(blocks):
            note_marker(
                message, part, dig(block, "cache_control"), "content", index, "cache_control"
            )
            self._content(message, part, (*path, index), block)
        self._without_rejected(message, part, path, blocks)
        if result.is_error and part.media and self.profile.errors_hold_only_text:
            note_flaw(message, part, (*part.slot, "is_error"), None)

    def _content(self, message: Message, part: Part, path: Path, block: Any) -> None:
        """Read a file, or a block of a result."""
        kind, source, meter = dig(block, "type"), dig(block, "source"), self.meter
        if kind == "tool_reference":
            part.flags |= LOADS_TOOLS
        elif kind in (citations.DOCUMENT, citations.SEARCH_RESULT):
            part.sources += (kind,)
        self._cite(part, block)
        if kind in ("image", "document") and dig(source, "type") not in ("text", "content"):
            label, data = string(dig(source, "media_type")), string(dig(source, "data"))
            if not data and dig(source, "type") == "base64":
                data = f"data:{label};base64,"  # An empty file, not one that is stored.
            self.media(part, label or ("image" if kind == "image" else ""), data)
            if kind == "image":
                path = (*path, "source", "media_type")
                attachments.note_label(self.profile, message, part, path, label, data)
        elif not meter:
            return
        elif kind == "text":
            meter.text(part, string(block.get("text")))
        elif kind == "tool_reference":
            meter.load(part, string(block.get("tool_name")))
        elif dig(source, "type") == "text":
            part.tokens += meter.costs.document
            meter.text(part, string(source.get("data")))
        else:
            meter.unknown(part, block)
            return
        self.measure_rest(part, block, ("type", "text", "source", "tool_name", "cache_control"))

    def _cite(self, part: Part, block: Any) -> None:
        if self.meter and dig(block, "citations", "enabled"):
            is_text = dig(block, "source", "type") == "text"
            self.meter.cited(part, string(dig(block, "source", "data")) if is_text else "")

    def id_path(self, part: Part) -> Path:
        return (*part.slot, "id" if part.kind == CALL else "tool_use_id")

    def input_path(self, part: Part) -> Path:
        return (*part.slot, "input")

    def output_paths(self, part: Part) -> Sequence[Path]:
        return [(*part.slot, "content")]

    def result_block(self, added: AddResult) -> Any:
        ids = {"type": "tool_result", "tool_use_id": added.call_id}
        return {**ids, "content": added.text, "is_error": True}


def _check_role(message: Message, slot: Any, role: int) -> None:
    if message.role != role:
        holder = "user" if role == USER else "assistant"
        raise Misread(pointer(slot), f"a block of this type belongs to role {holder}")


FORMAT = Anthropic
