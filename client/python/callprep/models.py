"""Requests and answers of `ResolveModel` and `ListModels`, in plain Python values.

Settings travel as JSON in the SDK's spelling, so `None` overrides and big integers survive.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from callprep.options import OptionError, choice, valid_text
from callprep.v1 import models_pb2 as pb
from callprep.v1.pruning_pb2 import PruneOptions

KINDS = {
    name.removeprefix("MODEL_KIND_").lower(): number
    for name, number in pb.ModelKind.items()
    if number != pb.MODEL_KIND_UNSPECIFIED
}
KIND_NAMES = {number: name for name, number in KINDS.items()}


@dataclass(frozen=True, slots=True)
class ResolvedModel:
    """All that is needed to place a call, apart from the key. `models.proto` describes each field.

    `settings` is a dict in the SDK's spelling, in which `None` is a cancelled default.
    `instructions` are AI SDK system messages. `facts` is empty for a model that nothing describes.
    """

    provider: str
    model_id: str
    kind: str
    api: str
    base_url: str
    api_key_env: str
    settings: dict[str, Any]
    instructions: list[dict[str, Any]]
    middleware: list[pb.Middleware]
    facts: pb.ModelFacts
    prune: PruneOptions
    path: list[pb.PathStep]
    config_revision: str
    region: str = ""
    project: str = ""
    api_version: str = ""
    failover: list["ResolvedModel"] = field(default_factory=list)

    @classmethod
    def from_proto(cls, response: pb.ResolveModelResponse) -> Self:
        """Read the server's answer."""
        return cls(
            provider=response.provider,
            model_id=response.model_id,
            kind=KIND_NAMES[response.kind],
            api=response.api,
            base_url=response.base_url,
            api_key_env=response.api_key_env,
            settings=json.loads(response.settings_json),
            instructions=[_system_message(each) for each in response.instructions],
            middleware=list(response.middleware),
            facts=response.facts,
            prune=response.prune,
            path=list(response.path),
            config_revision=response.config_revision,
            region=response.region,
            project=response.project,
            api_version=response.api_version,
            failover=[cls.from_proto(each) for each in response.failover],
        )

    @property
    def max_input_tokens(self) -> int | None:
        """The model's input limit, or None where it is not known."""
        return self.facts.max_input_tokens or None

    @property
    def max_output_tokens(self) -> int | None:
        """The model's output limit, or None where it is not known."""
        return self.facts.max_output_tokens or None


def resolve_request(
    model_id: str,
    kind: str = "language",
    settings: Mapping[str, Any] | None = None,
    routing_key: str | None = None,
) -> pb.ResolveModelRequest:
    """Build a `ResolveModel` request, or raise `OptionError`."""
    request = pb.ResolveModelRequest(
        id=valid_text("id", model_id), kind=choice("kind", kind, KINDS)
    )
    if routing_key is not None:
        request.routing_key = valid_text("routingKey", routing_key)
    if settings is not None:
        if not isinstance(settings, Mapping):
            raise OptionError("settings", 'must be a mapping, such as {"temperature": 0}')
        try:
            request.settings_json = json.dumps(dict(settings), allow_nan=False)
        except (TypeError, ValueError, RecursionError) as error:
            raise OptionError("settings", f"must hold only JSON values: {error}") from None
    return request


def list_request(
    provider: str | None = None,
    kind: str | None = None,
    capability: str | None = None,
    page_size: int | None = None,
    page_token: str = "",
) -> pb.ListModelsRequest:
    """Build a `ListModels` request, or raise `OptionError`. A filter that is None passes all."""
    if page_size is not None and not (type(page_size) is int and 0 < page_size < 2**32):
        raise OptionError("pageSize", "must be a whole number of at least 1")
    return pb.ListModelsRequest(
        provider="" if provider is None else valid_text("provider", provider),
        kind=pb.MODEL_KIND_UNSPECIFIED if kind is None else choice("kind", kind, KINDS),
        capability="" if capability is None else valid_text("capability", capability),
        page_size=page_size or 0,
        page_token=valid_text("pageToken", page_token),
    )


def _system_message(instruction: pb.Instruction) -> dict[str, Any]:
    message = {"role": "system", "content": instruction.content}
    if instruction.provider_options_json:
        message["providerOptions"] = json.loads(instruction.provider_options_json)
    return message
