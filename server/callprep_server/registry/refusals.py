"""The error for an id that leads nowhere: the SDK's details, small enough for gRPC's trailers."""

from itertools import islice

from callprep_server.errors import Refusal
from callprep_server.registry.catalog import Catalog
from callprep_server.registry.endpoints import BUILT_IN, SYNONYMS, UPLOAD_KINDS
from callprep_server.registry.quoting import clip, offer, quoted
from callprep_server.registry.router import NoModel, NoProvider, Router

_PROVIDER_LIST_BYTES = 1500


def refusal(
    router: Router, catalog: Catalog, miss: NoProvider | NoModel, model_id: str, asked: str
) -> Refusal:
    """The error for a miss. `asked` is the kind as the caller spelled it."""
    kind = SYNONYMS.get(asked, asked)
    model_type = asked if kind in UPLOAD_KINDS else f"{asked}Model"
    message = f"cannot resolve {quoted(model_id)}: {router.explain(miss, kind)}"
    if isinstance(miss, NoProvider):
        provider = clip(miss.provider, 256)
        return Refusal(
            "NO_SUCH_PROVIDER",
            message,
            modelId=provider,
            modelType=model_type,
            providerId=provider,
            availableProviders=_available(router),
        )
    if miss.by_default and not message.endswith("?"):
        makers = (name for name in BUILT_IN if catalog.find(name, miss.name))
        message += offer([router.join(name, miss.name) for name in makers][:1])
    # The SDK gives the whole id only where the provider that it names lacks the kind's method.
    lacks_method = (
        miss.endpoint is not None
        and kind not in (*miss.endpoint.kinds, "language", "embedding", "image")
        and not any(each.aliases or each.fallback for each in miss.passed)
    )
    name = model_id if lacks_method or kind in UPLOAD_KINDS else miss.name
    return Refusal("NO_SUCH_MODEL", message, modelId=clip(name, 256), modelType=model_type)


def _available(router: Router) -> str:
    names = ",".join(islice(router.providers, _PROVIDER_LIST_BYTES))
    if len(names.encode()) <= _PROVIDER_LIST_BYTES:
        return names
    return clip(names, _PROVIDER_LIST_BYTES).rpartition(",")[0] + ",..."
