"""Choose where a call goes while callprep cannot say, from what its earlier answers said."""

import logging
import re
from urllib.parse import quote

import msgspec

from callprep._adapter import rules
from callprep._adapter.memory import Prepared
from callprep.v1.prepare_pb2 import AdaptCallRequest, Destination, Routing

_log = logging.getLogger("callprep")


def own_host(origin: str, at: re.Match[str], own: str, name: str, model: str) -> Destination:
    """The application's own host, with `model` in place of the request's `own`.

    `at` is where the route matches the path, and `name` is what `model` stands for.
    """
    destination, path = Destination(id=model), at.string
    if model != own and at.lastindex:
        path = path[: at.start(1)] + quote(model, safe="@") + path[at.end(1) :]
    elif model != own:
        destination.overrides["model"] = msgspec.json.encode(model).decode()
        path = path.replace(f"/deployments/{name}/", f"/deployments/{quote(model)}/")  # Azure's.
    destination.url = destination.stream_url = origin + path
    return destination


def next_destination(
    routing: Routing, question: AdaptCallRequest, body: bytes, earlier: Prepared | None
) -> Destination | None:
    """The best destination that the question's attempts have left, or None to give up."""
    attempts, first = question.attempts, routing.destinations[0]
    if attempts and not rules.fails_over(attempts[-1].status):
        return None
    left = [
        each
        for each in routing.destinations
        if not each.foreign or each.provider in question.providers
    ]
    if first not in left:
        return first  # Addressing it fails, with advice on allowing its provider.
    if len(left) > 1 and (rules.HOST_STATE.search(body) or rules.HOST_REASONING.search(body)):
        # Only the provider that answered last can read this body.
        holder = earlier.destination if earlier else first
        left = [each for each in left if each.provider == holder.provider] or [first]
    tried = {each.destination for each in attempts}
    left = [each for each in left if each.id not in tried]
    chosen = min(left, key=lambda each: each.id in question.failing, default=None)
    if attempts and chosen:
        last = attempts[-1]
        _log.warning(
            "%r failed with status %d; trying %r", last.destination, last.status, chosen.id
        )
    return chosen
