"""Count what a format reads. Texts are gathered and counted in batches, then charged to parts.

A part's count depends only on the part and on the request outside its messages: never on the batch
that it is in, on other messages, or on cache markers.
"""

import re
from collections.abc import Sequence
from typing import Any

from callprep.v1 import pruning_pb2 as pb
from callprep_server.pruning.outline import (
    APPROVAL_REQUEST,
    APPROVAL_RESPONSE,
    CALL,
    MARKER_KEYS,
    OTHER,
    RESULT,
    Kind,
    Message,
    Part,
)
from callprep_server.tokens import media, schemas
from callprep_server.tokens.costs import TokenCosts
from callprep_server.tokens.media import Clip
from callprep_server.tokens.tokenizer import Tokenizer

_BATCH_CHARACTERS = 1 << 20
_ENCRYPTED = re.compile(r"[\w+/=-]{200,}", re.ASCII)
_SEALED_KEYS = ("signature", "encrypted_content", "encrypted_index", "encrypted_stdout")
_TOOL_KINDS = (CALL, RESULT)
_CITED_CHARACTERS = 16  # Of a document, for each token that numbering its sentences adds.
# The fields of a tool's definition that are counted in their own way, or never shown to the model.
_TOOL_KEYS = frozenset(
    """allowed_callers cache_control description format inputSchema input_schema name parameters
    parametersJsonSchema parameters_json_schema providerOptions response responseJsonSchema
    response_json_schema tools type""".split()  # noqa: SIM905
)


class Meter:
    """The counts of one history. `flush` must come before any part's tokens are read."""

    def __init__(self, costs: TokenCosts, tokenizer: Tokenizer) -> None:
        self.costs = costs
        self.resolution = ""  # The request's own setting for media.
        self.system = Part(OTHER)
        self.definitions = Part(OTHER)
        # What could not be measured, in the order in which it was read, with the tokens charged.
        self.guesses: list[tuple[Part, pb.GuessReason.ValueType, int]] = []
        self.tool_names: set[str] = set()
        self._tokenizer = tokenizer
        self._frames = {
            CALL: costs.call,
            RESULT: costs.result,
            APPROVAL_REQUEST: 0,
            APPROVAL_RESPONSE: 0,
        }
        self._parts: list[Part] = []
        self._texts: list[str] = []
        self._characters = 0
        self._names: dict[str, int] = {}
        self._deferred: dict[str, int] = {}
        self._has_tools = self._has_hosted_tools = False
        self._alias_instructions = 0  # Tokens.
        self._estimated: list[Part] = []  # In the order in which they were read.
        self._shown: tuple[Part | None, int] = (None, 0)
        if costs.has_own_tools:
            self.hosted_tool("")

    @property
    def exact(self) -> bool:
        """Whether all was text, counted with the model's own tokenizer."""
        return self.costs.exact and not (self._estimated or self.guesses)

    def go_back(self, length: int) -> None:
        """Forget the messages from `length` on."""
        while self._estimated and self._estimated[-1].at >= length:
            self._estimated.pop()
        while self.guesses and self.guesses[-1][0].at >= length:
            self.guesses.pop()
        self._names.clear()

    def ignore(self, parts: Sequence[Part]) -> None:
        """Take back all charges for parts that the provider will not read."""
        for part in parts:
            part.ignored_tokens, part.tokens, part.extra_tokens = part.tokens, 0, 0
        ignored = set(parts)
        self.guesses = [guess for guess in self.guesses if guess[0] not in ignored]

    def text(self, part: Part, text: str) -> None:
        """Charge for text of any kind: prose, code, JSON, or a tool's input or output."""
        if text:
            self._parts.append(part)
            self._texts.append(text)
            self._characters += len(text)
            if self._characters > _BATCH_CHARACTERS:
                self.flush()

    def reasoning(self, part: Part, text: str) -> None:
        """Charge for reasoning. Its signature repeats this text, so `sealed` deducts it."""
        self._shown = (part, len(text))
        self.text(part, text)

    def media(
        self,
        part: Part,
        media_type: str,
        source: str | bytes,
        detail: str = "",
        clip: Clip | None = None,
    ) -> None:
        """Charge for a file, given as bytes, base64, a URL or, for a stored one, nothing."""
        found = media.cost(self.costs, media_type, source, detail, clip or Clip())
        if isinstance(found, str):
            self.text(part, found)
            return
        self.text(part, found.text)
        part.tokens += found.tokens
        self._estimated.append(part)
        if found.guessed:
            self.guesses.append((part, found.guessed, found.tokens))

    def stored(self, part: Part | None = None) -> None:
        """Note that the request, or one part, refers to content that the provider holds."""
        self.guesses.append((part or self.definitions, pb.GUESS_REASON_STORED, 0))

    def alias_defaults(self, instructions: Sequence[Any], tools: Sequence[Any]) -> None:
        """Charge for an alias's system messages and tools, unless the request has its own."""
        self.flush()
        if not self.system.tokens:
            for each in instructions:
                self.system_text(each["content"])
            self.flush()
            self._alias_instructions = self.system.tokens
        if not (self._has_tools or self._has_hosted_tools):
            for tool in tools:
                if tool.get("type") == "provider":
                    self.hosted_tool(str(tool.get("id")))
                else:
                    self.tool(tool, tool.get("inputSchema"))

    def charge_alias_instructions(self, are_sent: bool) -> None:
        """Take back the charge for an alias's system messages, or make it again."""
        if self._alias_instructions:
            self.system.tokens = self._alias_instructions if are_sent else 0

    def sealed(self, part: Part, text: str) -> None:
        """Charge for encrypted content, which the provider opens and bills."""
        shown = self._shown[1] if self._shown[0] is part else 0
        if (hidden := len(text) - self.costs.seal_only - shown * 4 // 3) > 0:
            part.tokens += int(hidden / self.costs.sealed_characters)
            self._estimated.append(part)

    def unknown(self, part: Part, value: Any) -> None:
        """Charge for plain objects whose shape is not known: as JSON, but for seals and files."""
        if type(value) is str:
            self.text(part, value)
        else:
            self.text(part, schemas.as_json(self._without_binary(part, value)))
            self._estimated.append(part)

    def cited(self, part: Part, text: str = "") -> None:
        """Charge for citing from a document: instructions, and a number for each sentence."""
        if self.costs.citations:
            part.tokens += self.costs.citations + len(text) // _CITED_CHARACTERS

    def load(self, part: Part, name: str) -> None:
        """Charge for the definition of a deferred tool that the part loads."""
        part.tokens += self._deferred.get(name, 0)

    def system_text(self, text: str) -> None:
        """Charge for system text that is outside the messages."""
        if text:
            self.system.tokens += self.costs.part
            self.text(self.system, text)

    def tool(self, definition: dict[str, Any], schema: Any, forced: bool = False) -> None:
        """Charge for a tool's definition. A deferred one is charged where it is loaded."""
        costs = self.costs
        if not self._has_tools:
            self._has_tools = True
            self.definitions.tokens += costs.tools + (costs.forced_tools if forced else 0)
        name = str(definition.get("name", ""))
        self.tool_names.add(name)
        part = Part(OTHER) if definition.get("defer_loading") else self.definitions
        part.tokens += costs.tool
        self.text(part, str(definition.get("description") or ""))
        written = f"{name} {costs.write_schema(schema or {})}"
        if costs.inlines_refs and (growth := schemas.inlined_growth(schema)) > 1:
            part.tokens += round(growth * self._count(written))
        else:
            self.text(part, written)
        for key, value in definition.items():
            if key not in _TOOL_KEYS and value and type(value) in (str, list, dict):
                self.unknown(part, {key: value})
        if part is not self.definitions:
            self.flush()
            self._deferred[name] = part.tokens

    def hosted_tool(self, kind: str) -> None:
        """Charge for one of the provider's own tools, whose instructions are hidden."""
        tokens = self.costs.hosted_tool // (9 if "tool_search" in kind else 1)
        self._has_hosted_tools = True
        self.definitions.tokens += tokens
        self.guesses.append((self.definitions, pb.GUESS_REASON_HOSTED_TOOL, tokens))

    def schema(self, schema: Any) -> None:
        """Charge for a response schema, if there is one."""
        if schema and self.costs.schema is not None:
            self.definitions.tokens += self.costs.schema
            self.text(self.definitions, schemas.as_json(schema, spaced=not self.costs.exact))

    def instruction(self) -> None:
        """Charge for a setting that the provider tells the model of, such as thinking."""
        self.definitions.tokens += self.costs.instruction

    def frame(self, messages: Sequence[Message]) -> None:
        """Charge each part for the framing around its content, and settle all charges."""
        frames, plain, names = self._frames, self.costs.part, self._names
        for message in messages:
            for part in message.parts:
                part.tokens += frames.get(part.kind, plain)
                if part.kind == CALL:
                    if part.name not in names:
                        # A tool is named in its call, and again in its result.
                        names[part.name] = 2 * self._count(part.name)
                    part.tokens += names[part.name]
                    if self.costs.bills_call_ids:
                        self.text(part, part.id * 2)
        self.flush()

    def price(self, kind: Kind, text: str) -> int:
        """The tokens of a result, or else of a text part, that holds just this text."""
        part = Part(kind, tokens=self._frames.get(kind, self.costs.part))
        self.text(part, text)
        self.flush()
        return part.tokens

    def flush(self) -> None:
        """Count the gathered texts."""
        if not self._texts:
            return
        if write := self.costs.write_part:
            self._texts = [*map(write, [part.kind for part in self._parts], self._texts)]
        counts = self._tokenizer.count(self._texts, self.costs.vocabulary)
        more = self.costs.tool_text_percent
        for part, tokens in zip(self._parts, counts, strict=True):
            part.tokens += tokens
            if more and part.kind in _TOOL_KINDS:
                part.tokens += tokens * more // 100
        self._parts, self._texts, self._characters = [], [], 0

    def _count(self, text: str) -> int:
        return self._tokenizer.count([text], self.costs.vocabulary)[0]

    def _without_binary(self, part: Part, value: Any) -> Any:
        if type(value) is list:
            return [self._without_binary(part, each) for each in value]
        if type(value) is not dict:
            return value
        rest = {}
        media_type = value.get("media_type") or value.get("mime_type") or value.get("mimeType")
        for key, each in value.items():
            if key in MARKER_KEYS:  # Not counted, so that moving a marker changes no count.
                continue
            if type(each) is not str:
                if (inner := self._without_binary(part, each)) != {}:
                    rest[key] = inner
            elif key == "data" and type(media_type) is str and value.get("type") != "text":
                self.media(part, media_type, each)
            elif each.startswith("data:") and ";base64," in each[:100]:
                self.media(part, "", each)
            elif key in _SEALED_KEYS or (key == "data" and _ENCRYPTED.fullmatch(each)):
                self.sealed(part, each)
            else:
                rest[key] = each
        return rest
