"""Decide how one history is pruned: the call's options over its alias's, for its model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from callprep.v1 import pruning_pb2 as pb
from callprep_server import limits
from callprep_server.codec.format import BodyFacts, Format
from callprep_server.errors import Refusal, invalid
from callprep_server.formats.ai_sdk import facts_of
from callprep_server.providers import costs_for
from callprep_server.pruning.budget import DEFAULT_LOW_WATER_PERCENT
from callprep_server.pruning.policy import Budget, Policy, ToolRule
from callprep_server.pruning.profile import Profile
from callprep_server.pruning.stage import Problem
from callprep_server.registry import Registry
from callprep_server.registry.target import Target
from callprep_server.service.demands import profile_of, route_of
from callprep_server.service.target import model_named, target_of
from callprep_server.service.window import window_of
from callprep_server.tokens.costs import TokenCosts

_KEEP_REASONING = {
    pb.REASONING_UNSPECIFIED: None,
    pb.REASONING_NONE: None,
    pb.REASONING_ALL: 0,
    pb.REASONING_BEFORE_LAST_MESSAGE: 1,
}


@dataclass(frozen=True, slots=True)
class Plan:
    """All that is fixed for the life of one history."""

    policy: Policy
    costs: TokenCosts | None  # None: nothing is counted.
    reserved_tokens: int
    window: int | None
    explain: bool
    model: str
    revision: str
    alias: str
    alias_instructions: Sequence[Any]
    alias_tools: Sequence[Any]
    problems: Sequence[Problem]  # Faults of the request outside its messages.


def plan(
    registry: Registry, options: pb.PruneOptions, format: type[Format], facts: BodyFacts
) -> Plan:
    """Check the options and settle them."""
    named = model_named(registry, options, facts)
    target = target_of(registry, options, format, named)
    return plan_for(registry, options, format, facts, named, target)


def plan_for(
    registry: Registry,
    options: pb.PruneOptions,
    format: type[Format],
    facts: BodyFacts,
    named: str,
    target: Target | None,
) -> Plan:
    """Make the plan for a model that has been found already, under the name `named`."""
    _check(options)
    settings = facts_of(target.settings) if target else BodyFacts()
    if target:
        options = _over(options, target.prune)
    route, family = route_of(format, named, target, facts, settings)
    drops_stale = facts.drops_stale_thinking or settings.drops_stale_thinking
    if options.HasField("provider_drops_stale_thinking"):
        drops_stale = options.provider_drops_stale_thinking
    on_server = facts.calls_on_server or settings.calls_on_server
    markers = facts.cache_markers or settings.cache_markers
    ratio, tokenizer = (target.token_ratio, target.tokenizer) if target else (None, None)
    costs = costs_for(route, family, ratio, tokenizer)
    window = window_of(options, target, costs, facts, settings)
    budget = _budget(options, window)
    profile = profile_of(route, family, target, facts, drops_stale)
    policy = Policy(
        keep_reasoning=_KEEP_REASONING[options.reasoning],
        tool_rules=[_tool_rule(rule) for rule in options.tool_calls.rules],
        keep_empty=options.empty_messages == pb.EMPTY_MESSAGES_KEEP,
        profile=profile,
        budget=budget,
        itemized=format.itemized,
        calls_on_server=options.calls_on_server
        if options.HasField("calls_on_server")
        else on_server,
        results_are_users=format.results_are_users,
        may_have_tools=route.has_tools,
        bytes_elsewhere=facts.size,
        markers_elsewhere=len(markers),
        short_marker_elsewhere=not all(markers),
        long_marker_at_end=facts.long_marker_at_end,
        place_cache_markers=options.place_cache_markers
        if options.HasField("place_cache_markers")
        else None,
        recall_tool=options.recall_tool,
    )
    counts = budget or options.explain or (named and not options.skip_token_counts)
    return Plan(
        policy,
        costs if counts else None,
        options.reserve_tool_tokens,
        window,
        options.explain,
        f"{target.provider}:{target.model_id}" if target else "",
        registry.revision if target else "",
        target.alias if target else "",
        target.instructions if target else (),
        (target and target.settings.get("tools")) or (),
        list(_problems(profile, markers)),
    )


def _check(options: pb.PruneOptions) -> None:
    if options.reasoning not in _KEEP_REASONING:
        raise invalid("options.reasoning", f"{options.reasoning} is not a Reasoning")
    if options.empty_messages not in pb.EmptyMessages.values():
        raise invalid("options.emptyMessages", f"{options.empty_messages} is not an EmptyMessages")
    if options.HasField("max_input_tokens") and not options.max_input_tokens:
        raise invalid("options.maxInputTokens", "must be at least 1")
    if options.HasField("low_water_percent") and not 1 <= options.low_water_percent <= 100:
        raise invalid("options.lowWaterPercent", "must be from 1 to 100")
    rules = options.tool_calls.rules
    limits.check("rules", len(rules), limits.MAX_RULES)
    limits.check("pinned messages", len(options.pinned_messages), limits.MAX_MESSAGES)
    names = len(options.pinned_tools.names) + len(options.pinned_latest.names)
    for index, rule in enumerate(rules):
        if not rule.HasField("keep_last_messages"):
            field = f"options.toolCalls.rules[{index}].keepLastMessages"
            raise invalid(field, "is required; 0 removes the tool content of all messages")
        names += len(rule.tools.names) + len(rule.except_tools)
    limits.check("tool names in the options", names, limits.MAX_TOOL_NAMES)


def _over(options: pb.PruneOptions, defaults: pb.PruneOptions) -> pb.PruneOptions:
    """The defaults, with each field that the options set replaced whole."""
    fields = {field.name: value for field, value in defaults.ListFields()}
    if options.clear_pinned_messages:
        fields.pop("pinned_messages", None)
    return pb.PruneOptions(**fields | {field.name: value for field, value in options.ListFields()})


def _problems(profile: Profile, markers: Sequence[bool]) -> Iterator[Problem]:
    if 0 < profile.max_cache_markers < len(markers):
        fault = (
            f"the system text and tools have more than {profile.max_cache_markers} cache markers"
        )
        yield Problem(pb.PROBLEM_KIND_CACHE_MARKERS, None, fault)


def _budget(options: pb.PruneOptions, window: int | None) -> Budget | None:
    bounds = [options.max_input_tokens] if options.max_input_tokens else []
    if options.fit_window and window is not None:
        bounds.append(window)
    if not bounds:
        if options.fit_window:
            raise Refusal(
                "WINDOW_UNKNOWN",
                "options.fitWindow: the model's input limit is not known; name a model that the "
                "catalog has, give its alias a catalogId or a limit, or pass maxInputTokens",
            )
        return None
    tokens = min(bounds)
    low_water = tokens * (options.low_water_percent or DEFAULT_LOW_WATER_PERCENT) // 100
    return Budget(
        tokens,
        low_water,
        frozenset(options.pinned_messages),
        frozenset(options.pinned_tools.names),
        frozenset(options.pinned_latest.names),
        options.shorten_user_messages,
    )


def _tool_rule(rule: pb.ToolCallRule) -> ToolRule:
    tools = frozenset(rule.tools.names) if rule.HasField("tools") else None
    return ToolRule(rule.keep_last_messages, tools, frozenset(rule.except_tools))
