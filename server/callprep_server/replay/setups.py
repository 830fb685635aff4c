"""Settle how a logged call is made: its format, its model, its prices and its cache rules."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from callprep.options import FORMATS
from callprep.v1 import pruning_pb2 as pb
from callprep_server.codec import detection, jsontext
from callprep_server.codec.document import Document, format_for, read_fields
from callprep_server.codec.json_format import JsonFormat
from callprep_server.codec.jsontext import dig, string
from callprep_server.errors import invalid
from callprep_server.registry import Registry
from callprep_server.registry.config.shapes import fold
from callprep_server.registry.endpoints import BUILT_IN
from callprep_server.registry.rows import Billing
from callprep_server.replay.logs.calls import OPENING_KEYS, SYSTEM_KEYS, TOOL_KEYS
from callprep_server.replay.prompt_cache import CacheRules, CacheView, content_of
from callprep_server.replay.runs import Run, RunCall
from callprep_server.replay.texts import strings
from callprep_server.replay.usage import Usage
from callprep_server.service.envelope import Envelope
from callprep_server.service.revision import Revision
from callprep_server.service.target import target_of
from callprep_server.terminal import printable
from callprep_server.tokens.vocabularies import HEADROOM, Estimate

_FORMAT_OF_KEY = {"input": "openai-responses", "contents": "gemini"}
_RETENTIONS = {"24h": "24h", "in_memory": "5m", "in-memory": "5m"}


class Choices(NamedTuple):
    """What the user says of a log."""

    options: bytes  # A `PruneOptions`. Its `model` replaces the log's.
    format: str | None = None  # None: tell it from each conversation.
    caches: bool | None = None  # None: as the log shows.
    find: str | None = None


class Setup(NamedTuple):
    """All of a call but its messages."""

    format: type[JsonFormat]
    rest: bytes  # The body without its messages.
    options: bytes  # Without a budget.
    model: str  # As it is shown.
    model_id: str  # With its built-in provider. Empty: that is not known, or it is an alias.
    opening: CacheView
    system: str  # The text outside the messages.
    has_tools: bool
    prices: Mapping[str, Any]
    billing: Billing
    headroom: float  # The factor by which token estimates aim above the bill.
    rules: CacheRules | None  # None: nothing is cached.

    def dollars(self, usage: Usage) -> float:
        """The price of a call, or 0 if the model has none."""
        prices = self.billing.prices_at(usage.tokens, self.prices)
        return 0 if prices.get("input") is None else usage.dollars(prices)

    @property
    def has_price(self) -> bool:
        return self.billing.prices_at(1, self.prices).get("input") is not None


def format_of(run: Run, given: str | None) -> type[JsonFormat]:
    """The format that the user or the log gave, or else the one whose marks the run shows."""
    call = run.calls[-1]
    *_, messages = run.histories()
    name = call.logged.format or given or _FORMAT_OF_KEY.get(call.logged.key)
    name = name or detection.of_messages(messages) or detection.of_messages(messages[-50:])
    if name is None:
        fields = jsontext.value(call.fields)
        told = detection.of_fields(fields)
        name = told[0] if told else "anthropic" if "system" in fields else "openai-chat"
    if name not in FORMATS:
        raise detection.refusal("messages", "", name)
    return format_for(FORMATS[name], "format")


def setups_of(
    revision: Revision, run: Run, format: type[JsonFormat], choices: Choices
) -> list[Setup]:
    """The setup of each call. Calls that are alike share one object."""
    billed = [call.logged.billed for call in run.calls if call.logged.billed]
    for_an_hour = 2 * sum(u.written_1h for u in billed) > sum(u.written for u in billed)
    assumes = _has_unseen_markers(run, billed) if choices.caches is None else choices.caches
    assumed = ("1h" if for_an_hour else "5m") if assumes else None
    known: dict[tuple[bytes, str], Setup] = {}
    for call in run.calls:
        if (key := (call.fields, call.logged.model)) not in known:
            known[key] = _setup(revision, call, format, choices, assumed)
    return [known[call.fields, call.logged.model] for call in run.calls]


def _has_unseen_markers(run: Run, billed: Sequence[Usage]) -> bool:
    """Whether the calls are taken to have had cache markers that the log does not show."""
    if run.is_finished:
        return True
    texts = (text for call in run.calls for text in (call.fields, *call.added))
    if any(b"cache" in text and content_of(text).marker for text in texts):
        return False
    if any(usage.tells_cache for usage in billed):
        return any(usage.read or usage.written for usage in billed)
    return run.calls[0].logged.has_lost_markers


def _setup(
    revision: Revision,
    call: RunCall,
    format: type[JsonFormat],
    choices: Choices,
    assumed: str | None,
) -> Setup:
    """`assumed` is the lifetime of the markers that the call is taken to have had, if any."""
    registry, options = revision.registry, pb.PruneOptions.FromString(choices.options)
    options.skip_token_counts = False
    if assumed:
        options.place_cache_markers = True
    fields: dict[str, Any] = jsontext.value(call.fields)
    rest = Document(format, jsontext.encode(fields | {format.key: []})).rest
    in_body = format.facts(read_fields(format, rest)).model
    if not (named := options.model or in_body or printable(call.logged.model)):
        raise invalid("model", "is not in the log; pass --model")
    full = _with_provider(registry, named)
    if not format.api:  # The SDK's messages have no provider under which to look a name up.
        named = full
    if named != in_body:
        options.model = named
    target = target_of(registry, options, format, named)
    is_alias = bool(target and target.alias)
    is_built_in = full.startswith(tuple(registry.router.join(each, "") for each in BUILT_IN))
    model = target.id if target and is_alias else named
    billing = target.billing if target else Billing()
    plan, _ = revision.plan(Envelope(format, options.SerializeToString(), rest))
    needs_markers = bool(plan.policy.profile.max_cache_markers)
    rules = _rules(fields, billing.least_cached, needs_markers, assumed)
    opening = sorted((f for f in fields.items() if fold(f[0]) in OPENING_KEYS), key=_tools_first)
    return Setup(
        format,
        rest,
        options.SerializeToString(),
        model,
        model_id=full if is_built_in and not is_alias else "",
        opening=content_of(jsontext.encode([model, dict(opening)])),
        system="\n".join(_texts([value for key, value in opening if fold(key) in SYSTEM_KEYS])),
        has_tools=any(value for key, value in opening if fold(key) in TOOL_KEYS),
        prices=target.prices if target else {},
        billing=billing,
        headroom=HEADROOM if plan.costs and type(plan.costs.vocabulary) is Estimate else 1,
        rules=None if choices.caches is False else rules,
    )


def _rules(
    fields: Mapping[str, Any], least: int, needs_markers: bool, assumed: str | None
) -> CacheRules:
    settings, automatic = fields.get("prompt_cache_options"), fields.get("cache_control")
    if needs_markers and settings is None:
        lifetime = string(dig(automatic, "ttl")) or assumed or "5m"
        marks_end = bool(assumed) or automatic is not None
        return CacheRules(least, lifetime, True, marks_opening=bool(assumed), marks_end=marks_end)
    retention = _RETENTIONS.get(string(fields.get("prompt_cache_retention")), "30m")
    lifetime = string(dig(settings, "ttl")) or retention
    return CacheRules(least, lifetime, dig(settings, "mode") == "explicit", looks_far_back=True)


def _tools_first(field: tuple[str, Any]) -> bool:
    return fold(field[0]) not in TOOL_KEYS


def _texts(system: list[Any]) -> list[str]:
    """System text, as a string, a list of blocks or Gemini's content."""
    blocks = [each for value in system for each in (value if isinstance(value, list) else [value])]
    return [*strings([dig(each, "text") or dig(each, "parts") or each for each in blocks])]


def _with_provider(registry: Registry, name: str) -> str:
    """A provider's own id of a model, such as `gpt-4o`, as an id of the registry."""
    router, catalog = registry.router, registry.catalog
    if name in router.providers[router.default_provider].aliases.get("language", ()):
        return name
    makers = (each for each in BUILT_IN if "/" not in name and catalog.find(each, name))
    return next((router.join(maker, name) for maker in makers), name)
