"""Turn the name in a request into a `Routing`: the destinations to try, in the config's order."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from callprep.options import FORMATS
from callprep.v1 import pruning_pb2 as pb
from callprep.v1.prepare_pb2 import BodyDefault, CallTarget, Destination, Routing
from callprep_server.codec import jsontext
from callprep_server.codec.document import format_for
from callprep_server.errors import Refusal, invalid
from callprep_server.registry import Registry
from callprep_server.registry.config.checks import is_same_model
from callprep_server.registry.quoting import quoted
from callprep_server.registry.resolution import Resolution
from callprep_server.service import models
from callprep_server.service.adapting import sites
from callprep_server.service.adapting.sites import Candidate, Site
from callprep_server.service.envelope import Envelope
from callprep_server.service.preparing.recipe import described_targets
from callprep_server.service.target import targets_of

_LEAST_THINKING = 1024  # Tokens: the smallest thinking budget that Claude takes.
_KEYS_TRIED = 200  # Routing keys tried in search of one that leads to an alias's main model.
# For each place where a body may have Claude's thinking: the pointer to its output limit, and those
# to the settings that conflict with thinking.
_BESIDE_THINKING = {
    "/thinking": ("/max_tokens", ("/temperature", "/top_k", "/tool_choice/name")),
    "/additionalModelRequestFields/thinking": (
        "/inferenceConfig/maxTokens",
        ("/inferenceConfig/temperature", "/toolConfig/toolChoice/tool"),
    ),
}


class Caller(NamedTuple):
    """Who asks, and for which name. A call of the AI SDK has no site."""

    registry: Registry
    site: Site | None
    providers: frozenset[str]
    name: str


class Routed(NamedTuple):
    """A `Routing` with what preparing needs to know of it. Treat it as read-only."""

    routing: Routing
    targets: list[int]  # For each destination, its place among the recipe's targets.
    bounds: str = ""  # The configured windows and budgets. When they change, learnt ones lapse.


def for_model_call(
    caller: Caller, envelope: Envelope, routing_key: str, is_new: bool = False
) -> Routed:
    """Where a model call goes. With `is_new`, its defaults are to suit any body."""
    found = described_targets(caller.registry, envelope, routing_key)
    candidates = [
        Candidate(described, target.host, not (described.alias or target.alias))
        for target, described in found
    ]
    routed = _routed(caller, candidates, envelope.format.provider)
    for destination in routed.routing.destinations:
        _guard_thinking(destination, is_new)
    if found:
        routed.routing.recall_tool = found[0][0].prune.recall_tool
    bounds = [(target.max_input_tokens, target.prune.max_input_tokens) for target, _ in found]
    return routed._replace(bounds=str(bounds))


def for_new_conversation(caller: Caller, envelope: Envelope) -> Routing:
    """The name's main model and its own defaults, which owe nothing to a caller's body or key."""
    options = pb.PruneOptions.FromString(envelope.options)
    key = _key_of_main_model(caller, envelope, options)
    options.routing_key = key
    in_url = bool(caller.site and caller.site.model)
    body = {"anthropic_version": ""} if caller.site and caller.site.route.via else {}
    rest = jsontext.encode(body if in_url else {"model": caller.name})
    blank = envelope._replace(options=options.SerializeToString(), rest=rest, is_sent_whole=True)
    return for_model_call(caller, blank, key, is_new=True).routing


def for_name(caller: Caller, kind: str, options: pb.PruneOptions) -> Routing:
    """Where a request goes whose model is only resolved."""
    registry, site, name = caller.registry, caller.site, caller.name
    api = site.route.api if site else "ai-sdk"
    format = format_for(FORMATS[api], "url")
    if kind == "language":
        speaks = "bedrock-converse" if site and site.route.via == "bedrock" else format.api
        targets = targets_of(registry, options, format, name, speaks)
        found = [each.resolution for each in targets]
        if found and found[0].deployment.model_id == name and not targets[0].alias:
            found = []
    else:
        found = _resolved(caller, kind, options.routing_key)
    if kind == "embedding":  # Another model's vectors mean something else.
        found = [each for each in found if is_same_model(each.deployment, found[0].deployment)]
    candidates = [_candidate(registry, each, kind, api) for each in found]
    return _routed(caller, candidates, format.provider).routing


def _resolved(caller: Caller, kind: str, key: str) -> list[Resolution]:
    router = caller.registry.router
    name = router.unprefixed(caller.name)
    owner, separator, _ = name.partition(router.separator)
    provider = router.providers.get(owner if separator else router.default_provider)
    if caller.site and not (provider and (separator or name in provider.aliases.get(kind, ()))):
        return []  # It is the provider's own id.
    try:
        return caller.registry.resolve(name, kind, key)
    except Refusal:
        if caller.site and provider and not provider.is_configured:
            return []
        raise


def _candidate(registry: Registry, resolution: Resolution, kind: str, api: str) -> Candidate:
    target = CallTarget(model=models.describe(registry, resolution, kind))
    size = jsontext.dig(resolution.settings({}), "providerOptions", "openai", "dimensions")
    if kind == "embedding" and api == "openai-chat" and size:
        target.defaults.add(pointer="/dimensions", value_json=jsontext.encode(size).decode())
    return Candidate(target, resolution.deployment.endpoint.catalog_provider, is_plain=False)


def _routed(caller: Caller, candidates: Sequence[Candidate], usual: str) -> Routed:
    routing = Routing(name=caller.name, config_revision=caller.registry.revision)
    if not candidates:
        routing.destinations.append(sites.as_it_is(caller.site, caller.name))
        return Routed(routing, [0])
    routing.alias = not candidates[0].is_plain
    found: list[Destination | None]
    if caller.site:
        found = sites.destinations_of(caller.site, caller.name, candidates, caller.providers, usual)
    else:
        found = [_for_sdk(each) for each in candidates]
    if not found[0]:
        provider = quoted(candidates[0].target.model.provider)
        problem = f"{quoted(caller.name)} leads to {provider}, which has no URL for this request"
        raise invalid("model", f"{problem}; give that provider a baseUrl or a region in the config")
    routing.destinations.extend(filter(None, found))
    return Routed(routing, [at for at, each in enumerate(found) if each])


def _for_sdk(candidate: Candidate) -> Destination:
    model = candidate.target.model
    return Destination(
        id=f"{model.provider}:{model.model_id}",
        provider=model.provider,
        foreign=not candidate.is_plain,
        api_key_env=model.api_key_env,
        defaults=candidate.target.defaults,
        model=model,
    )


def _key_of_main_model(caller: Caller, envelope: Envelope, options: pb.PruneOptions) -> str:
    """A routing key that takes the largest share of each split on its way."""
    keyed = pb.PruneOptions(model=options.model)
    for keyed.routing_key in ("", *map(str, range(_KEYS_TRIED))):
        api = envelope.speaks or envelope.format.api
        found = targets_of(caller.registry, keyed, envelope.format, caller.name, api)
        path = found[0].resolution.path if found else []
        if all(
            following.id == max(step.split, key=lambda share: share.percent).id
            for step, following in pairwise(each for each in path if each.outcome != "passed_over")
            if step.split
        ):
            return keyed.routing_key
    return ""


def _guard_thinking(destination: Destination, is_new: bool) -> None:
    """Keep the alias's thinking out of a body that the provider would then reject."""
    guarded = []
    for default in destination.defaults:
        guarded.append(default)
        if default.pointer not in _BESIDE_THINKING:
            continue
        limit, conflicts = _BESIDE_THINKING[default.pointer]
        thinking = jsontext.value(default.value_json.encode())
        if is_new and thinking.get("type") != "disabled":
            default.unless.extend(conflicts)
        if type(budget := thinking.get("budget_tokens")) is int and 0 < budget < 2**32:
            default.limit, default.exceeds = limit, budget
            least = BodyDefault()
            least.CopyFrom(default)
            least.exceeds = _LEAST_THINKING
            least.value_json = jsontext.encode(thinking | {"budget_tokens": least.exceeds}).decode()
            guarded.append(least)
    copies = Destination(defaults=guarded).defaults
    del destination.defaults[:]
    destination.defaults.extend(copies)
