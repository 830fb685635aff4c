"""Work out how a request reaches its model, and so whose demands it must meet."""

from typing import Any

from callprep_server.codec.format import BodyFacts, Format
from callprep_server.providers import apis, family_of, profile_for
from callprep_server.providers.family import Family, Route
from callprep_server.pruning.profile import NO_PROVIDER, Profile
from callprep_server.registry import Target

_MEDIA = frozenset(["image", "audio", "video"])


def route_of(
    format: type[Format], named: str, target: Target | None, facts: BodyFacts, settings: BodyFacts
) -> tuple[Route, Family | None]:
    """The route of a request for the model `named`, with an alias's `settings` under its own."""
    model_id = _telling_id(target) if target else named
    family = family_of(model_id)
    route = Route(
        format.api or _api(family, target),
        model_id.lower(),
        _host(format, target, named),
        (target and target.max_input_tokens) or 0,
        facts.thinking or settings.thinking,
        # A bare list does not show its tools, and the SDK's callers often leave them out.
        facts.has_tools or settings.has_tools or not (facts.size and format.api),
        through_sdk=not format.api,
        is_own_server=bool(target and not target.host),
        version=facts.version
        or (target.resolution.deployment.endpoint.api_version if target else ""),
        betas=facts.betas,
    )
    return route, family


def profile_of(
    route: Route,
    family: Family | None,
    target: Target | None,
    facts: BodyFacts,
    drops_stale: bool,
) -> Profile:
    """The route's demands, less those that this request has been excused from."""
    if not route.api:
        return NO_PROVIDER
    overrides: dict[str, Any] = dict(apis.SDK_RULES[route.api]) if route.through_sdk else {}
    if drops_stale:
        overrides["binds_thinking_to_prefix"] = False
    if facts.continues:
        overrides["rejects_prefill"] = False
    if target and target.input_modalities is not None:
        overrides["unread_media"] = _MEDIA - target.input_modalities
    return profile_for(route, family, **overrides)


def _telling_id(target: Target) -> str:
    """The id that tells the most of the model: the config's, the catalog's or its own."""
    model_id = target.model_id
    if family_of(target.catalog_id):
        # The catalog's prefix names a host, where a `/` in the model's own id tells of a publisher.
        model_id = target.catalog_id if "/" in model_id else target.catalog_id.rpartition("/")[2]
    if target.family and _is_other_family(model_id, target.family):
        return target.family
    return model_id


def _is_other_family(model_id: str, family: str) -> bool:
    """Whether a config's `family` says more than the id. `claude` leaves an id its version."""
    told = family_of(model_id)
    return not (told and told.name.startswith(family.lower()))


def _api(family: Family | None, target: Target | None) -> str:
    """The API that the SDK's messages will be sent through; none without a model."""
    # The SDK's gateway takes them as they are, and goes on to the model's own API.
    if target and target.api in apis.RULES and target.host != "gateway":
        return target.api
    return family.api if family else "openai-chat" if target else ""


def _host(format: type[Format], target: Target | None, named: str) -> str:
    """The host that serves the model, or "" if that is not known.

    A body's bare id is looked up at the format's own provider, which need not be its host.
    """
    if target is None:
        return ""
    is_assumed = target.model_id == named and target.host == format.provider
    return "" if is_assumed and format.provider in ("openai", "anthropic") else target.host
