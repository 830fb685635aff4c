"""`ResolveModel` and `ListModels`. An answer depends only on the registry and the request.

The protos spell values as the SDK does, so one mapping serves them all: a field is its key in
camelCase, a field that ends in `_json` holds JSON text, and a message of `values` is a list.
"""

import base64
from bisect import bisect
from collections.abc import Mapping
from functools import cache
from typing import Any

import msgspec
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from callprep.models import KIND_NAMES, KINDS
from callprep.v1 import models_pb2 as pb
from callprep_server import limits
from callprep_server.errors import Refusal, invalid
from callprep_server.registry import Registry
from callprep_server.registry.config.schema import policy
from callprep_server.registry.config.shapes import Problems
from callprep_server.registry.endpoints import SYNONYMS
from callprep_server.registry.quoting import Where, dotted, quoted
from callprep_server.registry.registry import Listed
from callprep_server.registry.resolution import Resolution
from callprep_server.registry.router import Hop, NoProvider, PathStep, Share
from callprep_server.registry.rows import CAPABILITIES
from callprep_server.registry.settings import REQUEST_SETTINGS, SETTINGS

MAX_SETTINGS_SIZE = 1024 * 1024
DEFAULT_PAGE_SIZE = 100
MAX_PAGE_SIZE = 1000

_MIDDLEWARE_DEFAULTS: dict[str, dict[str, Any]] = {
    "extractReasoning": {"separator": "\n"},
    "addToolInputExamples": {"prefix": "Input Examples:", "remove": True},
}


def resolve_model(registry: Registry, request: pb.ResolveModelRequest) -> pb.ResolveModelResponse:
    """Answer `ResolveModel`, or raise `Refusal`."""
    kind = _kind(request.kind) or "language"
    overrides = _overrides(request, kind)
    chosen, *others = registry.resolve(request.id, kind, request.routing_key)
    response = describe(registry, chosen, kind, overrides)
    response.failover.extend(describe(registry, each, kind, overrides) for each in others)
    return response


def counted_as(response: pb.ResolveModelResponse) -> tuple[str, str]:
    """The configured alias that an answer's id named and the model that it gave, or two blanks."""
    unaliased = (pb.PATH_OUTCOME_DEFAULT_PROVIDER, pb.PATH_OUTCOME_FALLBACK, pb.PATH_OUTCOME_FOUND)
    alias = next((step.id for step in response.path if step.outcome not in unaliased), "")
    return alias, f"{response.provider}:{response.model_id}" if alias else ""


def describe(
    registry: Registry,
    resolution: Resolution,
    kind: str = "language",
    overrides: Mapping[str, Any] | None = None,
) -> pb.ResolveModelResponse:
    """One model of an answer, with no `failover`."""
    deployment = resolution.deployment
    endpoint = deployment.serving
    settings = resolution.settings(overrides or {})
    prune = resolution.prune()
    answer = {
        "provider": endpoint.name,
        "modelId": deployment.model_id,
        "kind": KINDS[kind],
        "api": endpoint.api,
        "baseUrl": endpoint.base_url,
        "baseUrlConfigured": endpoint.base_url_configured or None,
        "apiKeyEnv": endpoint.api_key_env,
        "region": endpoint.region or None,
        "project": endpoint.project or None,
        "apiVersion": endpoint.api_version or None,
        "settings": settings,  # This key fills both `settings` and `settings_json`.
        "instructions": resolution.instructions() or None,
        "middleware": [_middleware(one) for some in resolution.each("middleware") for one in some],
        "facts": registry.facts(deployment) or None,
        "path": [
            {
                "id": step.id,
                "outcome": f"PATH_OUTCOME_{step.outcome.upper()}",
                "split": [share._asdict() for share in step.split] or None,
            }
            for step in resolution.path
        ],
        "configRevision": registry.revision,
    }
    fields = _fields(pb.ResolveModelResponse.DESCRIPTOR, answer)
    return pb.ResolveModelResponse(**fields, prune=policy(prune) if prune else None)


def list_models(registry: Registry, request: pb.ListModelsRequest) -> pb.ListModelsResponse:
    """Answer `ListModels`, or raise `Refusal`."""
    asked = _kind(request.kind)
    kind, provider, capability = SYNONYMS.get(asked, asked), request.provider, request.capability
    if provider and provider not in registry.router.providers:
        raise registry.refusal(NoProvider(provider), provider, asked or "language")
    if capability and capability not in CAPABILITIES:
        raise invalid("capability", f"{quoted(capability)} is not one of {', '.join(CAPABILITIES)}")
    models = [
        each
        for each in registry.listing
        if (not provider or each.under == provider)
        and (not kind or each.kind == kind)
        and (not capability or capability in (each.facts.get("capabilities") or ()))
    ]
    start = 0
    if request.page_token:
        start = bisect(models, _position(request.page_token), key=lambda each: each[:3])
    end = start + min(request.page_size or DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE)
    return pb.ListModelsResponse(
        models=[_listed(registry, each, asked) for each in models[start:end]],
        next_page_token=_token(models[end - 1]) if end < len(models) else "",
        total_size=len(models),
        config_revision=registry.revision,
    )


def _kind(number: pb.ModelKind.ValueType) -> str:
    if number and number not in KIND_NAMES:
        raise invalid("kind", f"{number} is not a ModelKind")
    return KIND_NAMES.get(number, "")


def _overrides(request: pb.ResolveModelRequest, kind: str) -> Mapping[str, Any]:
    if request.HasField("settings"):
        limits.check("bytes of settings", request.settings.ByteSize(), MAX_SETTINGS_SIZE)
        given = _value(request.settings, ("settings",))
    elif request.settings_json:
        limits.check("characters of settings", len(request.settings_json), MAX_SETTINGS_SIZE)
        given = _parse(request.settings_json, ("settings",))
    else:
        return {}
    problems: Problems = []
    shape = SETTINGS if kind == "language" else REQUEST_SETTINGS
    settings: Mapping[str, Any] = shape.read(given, ("settings",), problems)
    if problems:
        raise invalid(dotted(problems[0][0]), problems[0][1])
    return settings


def _middleware(entry: Mapping[str, Any]) -> dict[str, Any]:
    tag = entry.get("tagName", {})
    delimiters = {"opening": f"<{tag}>", "closing": f"</{tag}>"} if isinstance(tag, str) else tag
    return {entry["type"]: {**_MIDDLEWARE_DEFAULTS.get(entry["type"], {}), **entry, **delimiters}}


def _listed(registry: Registry, model: Listed, asked: str) -> pb.ListedModel:
    split: tuple[Share, ...] = ()
    failover = []
    if model.alias and registry.branches[model.alias].forks:
        named = Hop((PathStep(model.id, "alias"),), "", model.alias, ())
        chosen, *others = registry.follow(named, model.kind)
        split = next((step.split for step in chosen.path if step.split), ())
        failover = [each.deployment.id for each in others]
    facts = _fields(pb.ModelFacts.DESCRIPTOR, model.facts)
    return pb.ListedModel(
        id=model.id,
        kind=KINDS[asked or model.kind],
        alias=not model.from_catalog,
        provider=model.deployment.endpoint.name,
        model_id=model.deployment.model_id,
        description=model.alias.entry.get("description", "") if model.alias else "",
        facts=pb.ModelFacts(**facts) if facts else None,
        split=[pb.Share(id=share.id, percent=share.percent) for share in split],
        failover=failover,
    )


def _token(last: Listed) -> str:
    return base64.urlsafe_b64encode(msgspec.json.encode(last[:3])).decode()


def _position(token: str) -> tuple[bool, str, str]:
    try:
        return msgspec.json.decode(base64.urlsafe_b64decode(token), type=tuple[bool, str, str])
    except ValueError:
        raise invalid("pageToken", "is not the next_page_token of an earlier answer") from None


def _holds_json(field: FieldDescriptor) -> bool:
    return field.type == field.TYPE_STRING and field.name.endswith("_json")


def _key(field: FieldDescriptor) -> str:
    return field.camelcase_name.removesuffix("Json" if _holds_json(field) else "")


@cache
def _keys(descriptor: Any) -> list[tuple[str, FieldDescriptor]]:
    return [(_key(field), field) for field in descriptor.fields]


def _fields(descriptor: Any, value: Any) -> dict[str, Any]:
    """The keywords that build a message from a value in the SDK's spelling, less its nulls."""
    if isinstance(value, list):
        value = {"values": value}
    fields: dict[str, Any] = {}
    for key, field in _keys(descriptor):
        if (item := value.get(key)) is None:
            continue
        inner = field.message_type
        if _holds_json(field):
            item = msgspec.json.encode(item).decode()
        elif key == "headers":
            item = {name: text for name, text in item.items() if text is not None}
        elif inner and field.is_repeated:
            item = [_fields(inner, each) for each in item]
        elif inner:
            item = _fields(inner, item)
        fields[field.name] = item
    return fields


def _value(message: Message, path: Where) -> Any:
    """A message in the SDK's spelling."""
    if "values" in message.DESCRIPTOR.fields_by_name:
        items = enumerate(getattr(message, "values"))  # noqa: B009
        return [each if isinstance(each, str) else _value(each, (*path, at)) for at, each in items]
    value = {}
    for field, item in message.ListFields():
        key = _key(field)
        if _holds_json(field):
            value[key] = _parse(item, (*path, key))
        elif field.name == "headers":
            value[key] = dict(sorted(item.items()))
        else:
            value[key] = _value(item, (*path, key)) if field.message_type else item
    return value


def _parse(text: str, path: Where) -> Any:
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        fault = "nested too deeply" if isinstance(error, RecursionError) else error
        raise Refusal("MALFORMED", f"{dotted(path)}: {fault}", field=dotted(path)) from None


def has_own_host(model: pb.ResolveModelResponse, usual_provider: str) -> bool:
    """Whether its calls must go elsewhere than an SDK of the usual provider would send them."""
    return bool(model.base_url_configured or model.region or model.provider != usual_provider)
