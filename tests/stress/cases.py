"""Seeded valid requests for every RPC and format, and a way to send any of them."""

import json
import random
from typing import NamedTuple

import grpc

from callprep.errors import from_rpc
from callprep.options import FORMATS, prune_options
from callprep.v1 import models_pb2, pruning_pb2
from tests.rpc.calls import SERVICE
from tests.support.data import ROOT
from tests.support.histories.generate import mixed, random_rules
from tests.support.routes import AI_SDK_ROUTES, ROUTES
from tests.support.typed import to_proto

CONFIG = ROOT / "examples" / "models.yaml"
HANG_SECONDS = 10

_IDS = ["openai:gpt-5-mini", "anthropic/claude-sonnet-4.6", "my-openai:fast", "my-openai:agent"]
_SETTINGS = {
    "temperature": 0,
    "stopSequences": ["end"],
    "headers": {"x-team": "search"},
    "providerOptions": {"openai": {"user": "someone"}},
    "responseFormat": {"type": "json", "schema": {"type": "object"}},
    "tools": [{"type": "function", "name": "read", "inputSchema": {"type": "object"}}],
    "toolChoice": {"type": "tool", "toolName": "read"},
}


class Case(NamedTuple):
    """One call. `requests` holds protos or their bytes: one, or a stream's several."""

    method: str
    format: str
    requests: list


def case(seed):
    chance = random.Random(f"case {seed}")
    (make,) = chance.choices([_typed, _json, _stream, _resolve, _list], [4, 10, 4, 1.5, 0.5])
    return make(seed, chance)


def wire(request):
    return request if isinstance(request, bytes) else request.SerializeToString()


def send(channel, case, timeout=HANG_SECONDS, **keywords):
    """Make the call, and give its `CallprepError` or None."""
    try:
        if case.method == "PruneStream":
            rpc = channel.stream_stream(SERVICE + case.method)
            list(rpc(map(wire, case.requests), timeout=timeout, **keywords))
        else:
            rpc = channel.unary_unary(SERVICE + case.method)
            rpc(wire(case.requests[0]), timeout=timeout, **keywords)
    except grpc.RpcError as error:
        return from_rpc(error)
    return None


def _options(route, seed, chance):
    extras = {
        "max_input_tokens": chance.choice([600, 2000, 6000]),
        "low_water_percent": chance.choice([1, 50, 100]),
        "pinned_messages": [chance.randrange(6)],
        "pinned_tools": ["pay"],
        "explain": True,
    }
    chosen = {name: value for name, value in extras.items() if chance.random() < 0.35}
    return prune_options(**random_rules(seed), **chosen, **route.options)


def _history(routes, seed, chance, **style):
    route = chance.choice(routes)
    body = mixed(route, seed, bulky=chance.random() < 0.25, **style)
    return route, body, _options(route, seed, chance)


def _typed(seed, chance):
    _, body, options = _history(AI_SDK_ROUTES, seed, chance, typed=True)
    request = pruning_pb2.PruneMessagesRequest(
        messages=map(to_proto, body["messages"]), options=options, edits_only=chance.random() < 0.3
    )
    return Case("PruneMessages", "typed", [request])


def _json(seed, chance):
    route, body, options = _history(ROUTES, seed, chance)
    request = pruning_pb2.PruneJsonRequest(
        json=json.dumps(body if chance.random() < 0.8 else body[route.key]),
        format=FORMATS[route.format],
        options=options,
        edits_only=chance.random() < 0.3,
    )
    return Case("PruneJson", route.format, [request])


def _stream(seed, chance):
    typed = chance.random() < 0.25
    route, body, options = _history(AI_SDK_ROUTES if typed else ROUTES, seed, chance, typed=typed)
    messages = body.pop(route.key)
    cuts = [0, *sorted(chance.randint(0, len(messages)) for _ in range(2)), len(messages)]
    requests = [pruning_pb2.PruneStreamRequest() for _ in cuts[1:]]
    for request, start, end in zip(requests, cuts, cuts[1:], strict=False):
        if typed:
            request.messages.extend(map(to_proto, messages[start:end]))
        else:
            request.messages_json = json.dumps(messages[start:end])
    start = requests[0].start
    start.options.CopyFrom(options)
    start.SetInParent()
    if not typed:
        start.format, start.request_json = FORMATS[route.format], json.dumps(body)
    return Case("PruneStream", "typed" if typed else route.format, requests)


def _resolve(seed, chance):
    request = models_pb2.ResolveModelRequest(id=chance.choice(_IDS))
    if chance.random() < 0.6:
        request.settings_json = json.dumps(_SETTINGS)
    else:
        request.settings.CopyFrom(
            models_pb2.CallSettings(temperature=0, headers={"a": "b"}, provider_options_json="{}")
        )
    return Case("ResolveModel", "", [request])


def _list(seed, chance):
    request = models_pb2.ListModelsRequest(
        provider=chance.choice(["", "openai"]), page_size=chance.randrange(50)
    )
    return Case("ListModels", "", [request])
