"""Anthropic's Claude."""

import re
from dataclasses import dataclass, replace
from functools import partial
from math import ceil
from sys import maxsize

from callprep_server.providers.apis import CONVERSE_DOCUMENTS, MB
from callprep_server.providers.family import Family, Route, Rules
from callprep_server.pruning.profile import CallIds, Limits, Names
from callprep_server.tokens import schemas
from callprep_server.tokens.costs import TokenCosts
from callprep_server.tokens.images import Size, within
from callprep_server.tokens.vocabularies import Estimate

NAME = re.compile(r"claude(?:-|$)")
_ID = re.compile(r"claude(?:-(?!v\d)([a-z]+))?(?:-v?(\d{1,2})(?:[-.](\d{1,2}))?(?!\d))?")
RECENT_VERSION = "2026-10-21"  # Of the Messages API.
_MYTHOS_CLASS = ("fable", "mythos")


@dataclass(frozen=True, slots=True)
class Claude:
    """A model by its line, such as `opus`, and its version. Another maker's has version 0."""

    line: str
    version: tuple[int, int]
    # True if the id names no version. The model is then sent the settings of 5.0, and held to the
    # newest rules.
    may_be_newer: bool = False

    @classmethod
    def of(cls, model_id: str) -> "Claude":
        """Read an id in lower case."""
        named = [found.groups("") for found in _ID.finditer(model_id)]
        if not named:
            return cls("", (0, 0))
        line, major, minor = next((each for each in named if each[1]), named[-1])
        if not major:
            return cls(line, (5, 0), may_be_newer="preview" not in model_id)
        if int(major) >= 30:  # A name that can have no dot, such as `claude-sonnet-45`.
            return cls(line, divmod(int(major), 10))
        return cls(line, (int(major), int(minor or 0)))

    @property
    def output_tokens(self) -> int | None:
        """The most that it writes, if that is known."""
        if self.version >= (4, 6):
            return 128_000
        if self.version >= (4, 0):
            return 32_000 if self.line == "opus" and self.version < (4, 5) else 64_000
        return None

    @property
    def thinks(self) -> bool:
        return self.version >= (3, 7)

    @property
    def always_thinks(self) -> bool:
        return self.line in _MYTHOS_CLASS or (self.version >= (5, 5) and self.line != "haiku")

    @property
    def least_thinking(self) -> str:
        """The type of thinking that comes nearest to none."""
        if (self.line, self.version) == ("sonnet", (5, 5)):
            return "between_tools"
        return "adaptive" if self.always_thinks else "disabled"

    @property
    def binds_thinking(self) -> bool:
        """Whether a thinking block is valid only behind all that it first followed."""
        first = (5, 1) if self.line in _MYTHOS_CLASS else (5, 5)
        return self.may_be_newer or self.version >= first

    @property
    def efforts(self) -> tuple[str, ...]:
        """The efforts that it takes. If there are none, it thinks within a budget of tokens."""
        if self.version < (4, 6):
            return ()
        return ("low", "medium", "high", "max", *(["xhigh"] if self.version >= (4, 7) else []))

    @property
    def needs_thinking_above_high(self) -> bool:
        """Whether an effort above `high` is rejected while thinking is off."""
        return self.version >= (5, 0) and (self.line, self.version) != ("sonnet", (5, 0))

    @property
    def takes_thinking_budget(self) -> bool:
        return self.version < (4, 7)

    @property
    def takes_sampling(self) -> bool:
        return self.version < (4, 7)

    @property
    def takes_forced_tools(self) -> bool:
        return not self.always_thinks or self.version == (5, 0)

    @property
    def takes_schemas(self) -> bool:
        """Whether it has structured output and strict tools."""
        return self.version >= (4, 1)

    @property
    def checks_strict_schemas(self) -> bool:
        """Whether a strict tool's schema must keep to the subset for structured output."""
        return self.version >= (5, 6)


def _image(size: Size, detail: str) -> int:
    width, height = within(*(size or (1568, 1568)), 1568)
    return min(ceil(width * height / 750), 1640)


def _image_from_4_7(size: Size, detail: str) -> int:
    width, height = within(*(size or (2576, 2576)), 2576)
    return min(ceil(width / 28) * ceil(height / 28), 4784)


_COSTS = TokenCosts(
    Estimate("claude-3"),
    call=36,
    result=16,
    document=40,
    citations=560,
    instruction=30,
    tools=505,
    forced_tools=100,
    tool=20,
    schema=170,
    write_schema=schemas.as_json,
    hosted_tool=4700,
    image=_image,
    pdf_page=3500,
    sealed_characters=3.1,
    seal_only=250,
)
_COSTS_FROM_4_7 = replace(
    _COSTS,
    vocabulary=Estimate("claude-4.7"),
    call=42,
    # Runs that are mostly tool output vary most, so the margin is there, and not in signatures.
    tool_text_percent=6,
    seal_only=450,
    citations=750,
    instruction=40,
    image=_image_from_4_7,
    pdf_page=6000,
)
_PLACES = {"openai-chat": {"schema": 610}}  # A gateway may turn a response schema into a tool.

_IDS = CallIds(re.compile(r"[\w-]+", re.ASCII), unique=True)
_BEDROCK_IDS = CallIds(re.compile(r"[\w-]{1,64}", re.ASCII), unique=True)
_TOOL_NAMES = Names(longest=200)
_OTHERS_HOSTED_CALLS = re.compile(r"(?:ws|fs|ci|ig|mcp|mcpr|call)_")


def is_recent_version(version: str) -> bool:
    """Whether this version of the Messages API has no sampling, and one spelling at all hosts."""
    return version[:1].isdigit() and version >= RECENT_VERSION


def _rules(model: Claude, route: Route) -> Rules:
    host = route.host or route.version.partition("-")[0]  # As in `vertex-2023-10-16`.
    on_bedrock = route.api == "bedrock-converse" or host == "bedrock"
    is_long = route.window > 200_000 or any(beta.startswith("context-1m") for beta in route.betas)
    limits = Limits(
        request_bytes=25 * MB if on_bedrock else 32_000_000,
        images=600 if is_long and not on_bedrock else 100,
        image_bytes=5 * MB if on_bedrock or host == "vertex" else 10 * MB,
        image_side=8000,
        many_images=20,
        many_images_side=2000,
        pdf_pages=600 if is_long else 100,
        documents=CONVERSE_DOCUMENTS if route.api == "bedrock-converse" else maxsize,
    )
    rules: Rules = {
        "call_ids": _BEDROCK_IDS if on_bedrock else _IDS,
        "takes_reasoning": "signed",
        "turns_open_with_thinking": route.thinking == "enabled",
        "binds_thinking_to_prefix": model.binds_thinking,
        "starts_with_user": False,
        "rejects_prefill": model.version >= (4, 6),
        "trims_prefill": model.version < (4, 6),
        "rejects_blank_text": True,
        "rejects_empty_errors": True,
        "errors_hold_only_text": True,
        "rejects_lone_surrogates": True,
        "needs_object_arguments": True,
        "checks_citations": True,
        "checks_image_kinds": True,
        "checks_image_labels": True,
        "max_cache_markers": 4,
        "limits": limits,
    }
    if route.api == "anthropic":
        rules["tool_names"] = _TOOL_NAMES
        rules["foreign_hosted_calls"] = _OTHERS_HOSTED_CALLS
        rules["checks_block_roles"] = is_recent_version(route.version)
        rules["starts_at_compaction"] = True
    return rules


def family(model_id: str) -> Family:
    model = Claude.of(model_id)
    costs = _COSTS_FROM_4_7 if model.version >= (4, 7) else _COSTS
    if model_id.endswith(":thinking"):  # OpenRouter's way to turn it on.
        costs = replace(costs, request=costs.request + costs.instruction)
    name = "claude"
    if model.binds_thinking:
        name = "claude-5.5"
    elif model.version >= (4, 6):
        name = "claude-4.6" if model.version == (4, 6) else "claude-4.7"
    return Family(name, "anthropic", costs, partial(_rules, model), _PLACES)
