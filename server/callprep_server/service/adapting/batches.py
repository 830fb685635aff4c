"""Resolve the models in a batch of Anthropic's. The batch itself stays with the SDK's provider."""

from functools import cache

from msgspec import Raw

from callprep.v1 import pruning_pb2 as pb
from callprep_server.codec import jsontext
from callprep_server.errors import invalid
from callprep_server.formats.settings.defaults import Slices
from callprep_server.registry.quoting import quoted
from callprep_server.service.adapting import bodies, routings
from callprep_server.service.adapting.routings import Caller


def resolved(caller: Caller, body: bytes, fields: Slices) -> bytes:
    """The batch, with the model of each of its requests resolved."""

    @cache
    def model_for(name: str) -> dict[str, str]:
        routing = routings.for_name(caller._replace(name=name), "language", pb.PruneOptions())
        first = routing.destinations[0]
        if first.foreign:
            problem = f"{quoted(name)} leads to {quoted(first.provider)}"
            raise invalid("requests", f"{problem}, but a batch goes to the SDK's own provider")
        return dict(first.overrides) if routing.alias else {}

    requests, is_changed = bodies.listed(fields), False
    for request in requests:
        params = bodies.fields_of(jsontext.unmask(bytes(request.get("params", b""))))
        if changed := model_for(bodies.name_in(params)):
            request["params"] = Raw(jsontext.encode(bodies.overridden(params, changed)))
            is_changed = True
    return (
        bodies.encoded(fields | {"requests": Raw(jsontext.encode(requests))})
        if is_changed
        else body
    )
