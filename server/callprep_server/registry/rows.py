"""Read one row of LiteLLM's table as facts in the config's spelling. What it omits is unknown."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

import msgspec

MODALITIES = ("text", "image", "audio", "video", "pdf")
CAPABILITIES = {
    "tools": "supports_function_calling",
    "parallel-tools": "supports_parallel_function_calling",
    "tool-choice": "supports_tool_choice",
    "structured-output": "supports_response_schema",
    "reasoning": "supports_reasoning",
    "vision": "supports_vision",
    "prompt-caching": "supports_prompt_caching",
    "system-messages": "supports_system_messages",
    "assistant-prefill": "supports_assistant_prefill",
    "web-search": "supports_web_search",
    "computer-use": "supports_computer_use",
}
# Each price's column, the number of its units that we quote, and what those are.
PRICES = {
    "input": ("input_cost_per_token", 1e6, "a million tokens of input"),
    "output": ("output_cost_per_token", 1e6, "a million tokens of output"),
    "cacheRead": ("cache_read_input_token_cost", 1e6, "a million tokens read from the cache"),
    "cacheWrite": ("cache_creation_input_token_cost", 1e6, "a million tokens written to the cache"),
    "inputCharacters": ("input_cost_per_character", 1e6, "a million characters of input"),
    "inputSecond": ("input_cost_per_second", 1, "a second of audio or video read"),
    "outputSecond": ("output_cost_per_second", 1, "a second of audio or video made"),
    "outputImage": ("output_cost_per_image", 1, "an image made"),
    "query": ("input_cost_per_query", 1, "a reranking query"),
}
MODES = {
    "chat": "language",
    "responses": "language",
    "completion": "language",
    "embedding": "embedding",
    "image_generation": "image",
    "image_edit": "image",
    "audio_transcription": "transcription",
    "audio_speech": "speech",
    "rerank": "reranking",
    "video_generation": "video",
    "evaluation": "evaluation",
    "decisions": "evaluation",
    "extraction": "extraction",
}
_INPUT_COLUMNS = {
    "image": "supports_vision",
    "audio": "supports_audio_input",
    "video": "supports_video_input",
    "pdf": "supports_pdf_input",
}
_INPUT_PRICES = ("input", "cacheRead", "cacheWrite")
# Past one of these sizes, some models charge more for a whole call.
_LONG_PROMPTS = (32_000, 100_000, 128_000, 200_000, 256_000, 272_000, 512_000)
_LONG_PRICES = {
    (tokens, name): f"{PRICES[name][0]}_above_{tokens // 1000}k_tokens"
    for tokens in _LONG_PROMPTS
    for name in _INPUT_PRICES
}
# Other models have a list of ranges of sizes, each with its prices.
_Tier: Any = msgspec.defstruct(
    "_Tier",
    [("range", list[float], []), *((PRICES[n][0], float | None, None) for n in _INPUT_PRICES)],
    omit_defaults=True,
)
_Limit = Annotated[int, msgspec.Meta(ge=0, lt=2**32)]
Columns: Any = msgspec.defstruct(
    "Columns",
    [
        ("litellm_provider", str, ""),
        ("mode", str, ""),
        ("max_input_tokens", _Limit | None, None),
        ("max_output_tokens", _Limit | None, None),
        ("deprecation_date", str | None, None),
        ("successor_model", str | None, None),
        ("supported_modalities", list[str] | None, None),
        ("supported_output_modalities", list[str] | None, None),
        *((name, float | None, None) for name, _, _ in PRICES.values()),
        *((name, float | None, None) for name in _LONG_PRICES.values()),
        ("tiered_pricing", list[_Tier] | None, None),
        ("prompt_cache_min_tokens", float | None, None),
        *(
            (name, bool | None, None)
            for name in sorted({*CAPABILITIES.values(), *_INPUT_COLUMNS.values()})
        ),
    ],
    omit_defaults=True,
)
"""The columns of LiteLLM's table that are used."""

_FAMILY_AFFIX = re.compile(r"^text-completion-|(_converse|_chat|_text|-.*models)$")


class Billing(NamedTuple):
    """What bears on a bill for input, beyond the list prices."""

    least_cached: int = 1024  # Tokens. A shorter prefix is not cached.
    tiers: Mapping[float, Mapping[str, float]] = {}  # The prices past each size, ascending.

    def prices_at(self, tokens: int, usual: Mapping[str, Any]) -> Mapping[str, Any]:
        """The prices for a call of this size."""
        for size, prices in self.tiers.items():
            if tokens > size:
                usual = {**usual, **prices}
        return usual


class Row(NamedTuple):
    """One model of the catalog. `facts` is in the config's spelling."""

    id: str
    provider: str  # LiteLLM's name.
    kind: str
    facts: dict[str, Any]
    successor: str
    text_only: bool  # The table says that it reads only text. Most rows do not say either way.
    billing: Billing

    def serves(self, kind: str) -> bool:
        """Whether the model can be used as `kind`. Some chat models also make images or speech."""
        if self.kind == "language":
            reads, writes = (self.facts.get(f"{way}Modalities", ()) for way in ("input", "output"))
            also = {
                "transcription": "audio" in reads,
                "speech": "audio" in writes,
                "image": "image" in writes,
                "video": "video" in writes,
            }
            return kind in ("language", "evaluation", "extraction") or also.get(kind, False)
        # Gemini serves its image, speech and transcription models through its language API.
        chats = "gemini" in self.id.rpartition("/")[2] or "nano-banana" in self.id
        return kind == self.kind or (kind == "language" and chats and self.kind != "embedding")


def read_row(catalog_id: str, raw: msgspec.Raw) -> Row | None:
    """The row, or None if it is of no kind that callprep resolves."""
    try:
        columns = msgspec.json.decode(raw, type=Columns)
    except msgspec.ValidationError as error:
        raise ValueError(f"in the row {catalog_id[:100]!r}: {error}") from None
    if columns.mode not in MODES:
        return None
    kind = MODES[columns.mode]
    reads = {*(columns.supported_modalities or ())}
    reads |= {name for name, column in _INPUT_COLUMNS.items() if getattr(columns, column)}
    writes = {*(columns.supported_output_modalities or ())}
    if kind == "language":
        reads.add("text")
        writes = writes or {"text"}
    facts = {
        "maxInputTokens": columns.max_input_tokens,
        "maxOutputTokens": columns.max_output_tokens,
        "inputModalities": [each for each in MODALITIES if each in reads],
        "outputModalities": [each for each in MODALITIES if each in writes],
        "capabilities": [name for name, column in CAPABILITIES.items() if getattr(columns, column)],
        "prices": {
            name: float(f"{price * units:.12g}")
            for name, (column, units, _) in PRICES.items()
            if (price := getattr(columns, column)) is not None
        },
        "deprecationDate": columns.deprecation_date,
    }
    family = _FAMILY_AFFIX.sub("", columns.litellm_provider)
    known = {name: fact for name, fact in facts.items() if fact}
    said = columns.supports_vision is False or bool(columns.supported_modalities)
    text_only = said and reads == {"text"}
    return Row(
        catalog_id, family, kind, known, columns.successor_model or "", text_only, _billing(columns)
    )


def _billing(columns: Any) -> Billing:
    least = int(columns.prompt_cache_min_tokens or Billing().least_cached)
    tiers: dict[float, dict[str, float]] = {}
    for (size, name), column in _LONG_PRICES.items():
        if (price := getattr(columns, column)) is not None:
            tiers.setdefault(size, {})[name] = price * 1e6
    for tier in columns.tiered_pricing or ():
        for name in _INPUT_PRICES:
            if tier.range and (price := getattr(tier, PRICES[name][0])) is not None:
                tiers.setdefault(tier.range[0], {})[name] = price * 1e6
    return Billing(least, dict(sorted(tiers.items())))
