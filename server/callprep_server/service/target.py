"""Find the model that a pruning call is for."""

from callprep.v1 import pruning_pb2 as pb
from callprep_server.codec.format import BodyFacts, Format
from callprep_server.errors import Refusal
from callprep_server.registry import Registry, Target, spellings

_LONGEST_MODEL_ID = 1024


def model_named(registry: Registry, options: pb.PruneOptions, facts: BodyFacts) -> str:
    """The model that a call names, in its options or else in its body."""
    return registry.router.unprefixed(options.model or facts.model[:_LONGEST_MODEL_ID])


def target_of(
    registry: Registry, options: pb.PruneOptions, format: type[Format], named: str
) -> Target | None:
    """The model that `ResolveModel` gives for the same name and routing key."""
    return next(iter(targets_of(registry, options, format, named)), None)


def targets_of(
    registry: Registry, options: pb.PruneOptions, format: type[Format], named: str, api: str = ""
) -> tuple[Target, ...]:
    """The chosen model and then its failovers: with `api`, those that speak it, if any does.

    An id that a provider's body could hold may be unknown. Any other must name a model.
    """
    if not named:
        return ()
    key = options.routing_key
    if options.model and not (format.api and _is_providers_own(named)):
        try:
            return registry.targets(named, None, key, api)
        except Refusal:
            if not format.api or registry.router.separator in named:
                raise
    return registry.targets(named, format.provider, key, api)


def _is_providers_own(model_id: str) -> bool:
    """Whether this is an id as it stands in a provider's URL or body, and in no registry's form."""
    before, colon, after = model_id.partition(":")
    if model_id.startswith(("models/", "tunedModels/", "publishers/", "projects/", "endpoints/")):
        return True
    return bool(colon) and spellings.is_one_name(before, after)
