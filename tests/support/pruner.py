"""Call the service in-process with dicts, through any of its three pruning RPCs."""

import functools
import json
import os
from typing import NamedTuple

import jsonpatch

from callprep.options import FORMATS, prune_options
from callprep.v1 import pruning_pb2 as pb
from callprep_server.registry import load
from callprep_server.service import Service
from tests.support.checker.reading import without
from tests.support.typed import from_proto, to_proto


def seeds(count):
    """The seeds of a property test. `CALLPREP_TEST_SEEDS=20` runs twenty times as many."""
    return range(count * int(os.environ.get("CALLPREP_TEST_SEEDS", "1")))


@functools.cache
def service(cached=False):
    registry = load(None)
    return Service(lambda: registry) if cached else Service(lambda: registry, cache_bytes=0)


class Pruned(NamedTuple):
    body: object
    report: pb.Report


def dump(value):
    """JSON as JavaScript writes it, with lone surrogates escaped and other text as it is."""
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace").decode()


def json_request(route, body, edits_only=False, **options):
    return pb.PruneJsonRequest(
        json=body if isinstance(body, str) else dump(body),
        format=FORMATS[route.format],
        options=prune_options(**route.options | options),
        edits_only=edits_only,
    ).SerializeToString()


def typed_request(route, body, edits_only=False, **options):
    return pb.PruneMessagesRequest(
        messages=map(to_proto, body["messages"]),
        options=prune_options(**route.options | options),
        edits_only=edits_only,
    ).SerializeToString()


def json_response(route, body, **options):
    answer = service().prune_json(json_request(route, body, **options))
    return pb.PruneJsonResponse.FromString(answer.payload)


def prune(route, body, *, typed=False, **options):
    if not typed:
        response = json_response(route, body, **options)
        return Pruned(json.loads(response.json), response.report)
    answer = service().prune_messages(typed_request(route, body, **options))
    response = pb.PruneMessagesResponse.FromString(answer.payload)
    return Pruned({"messages": [from_proto(m) for m in response.messages]}, response.report)


def prune_by_edits(route, body, *, typed=False, **options):
    """Ask for edits only, and apply them: for JSON, with a stock JSON Patch library."""
    if not typed:
        response = json_response(route, body, edits_only=True, **options)
        return Pruned(_patched(body, response.patch), response.report)
    answer = service().prune_messages(typed_request(route, body, edits_only=True, **options))
    response = pb.PruneMessagesResponse.FromString(answer.payload)
    messages = body["messages"]
    standing = _stand_ins(messages, response.changes, typed)
    pruned = [new for index, old in enumerate(messages) for new in standing.get(index, [old])]
    return Pruned({"messages": pruned}, response.report)


def _patched(value, patch):
    return jsonpatch.apply_patch(json.loads(json.dumps(value)), json.loads(patch))


def _stand_ins(messages, changes, typed):
    standing = {index: [] for index in changes.removed}
    standing |= {index: [messages[index]] for index in changes.restored}
    for rewrite in changes.rewritten:
        standing[rewrite.index] = (
            [from_proto(message) for message in rewrite.messages]
            if typed
            else _patched([messages[rewrite.index]], rewrite.patch)
        )
    return standing


class Run:
    """One `PruneStream`, followed as pruning.proto tells a client to."""

    def __init__(self, route, body, *, typed=False, **options):
        self._route, self._body, self._typed = route, body, typed
        self._stream = service().open_stream()
        self._start = pb.StreamStart(options=prune_options(**route.options | options))
        if not typed:
            self._start.format = FORMATS[route.format]
            self._start.request_json = dump(without(body, route.key))
        self._sent, self._standing, self._edits = [], {}, []

    def send(self, messages):
        request = pb.PruneStreamRequest(start=self._start)
        if self._typed:
            request.messages.extend(map(to_proto, messages))
        else:
            request.messages_json = dump(messages)
        self._start = None
        self._sent += messages
        answer = self._stream.exchange(request.SerializeToString())
        response = pb.PruneStreamResponse.FromString(answer.payload)
        changed = _stand_ins(self._sent, response.changes, self._typed)
        self._standing |= changed
        earlier = [edit for edit in self._edits if edit.message_index not in changed]
        self._edits = sorted([*earlier, *response.report.edits], key=lambda e: e.message_index)
        report = pb.Report()
        report.CopyFrom(response.report)
        report.ClearField("edits")
        report.edits.extend(self._edits)
        pruned = [new for i, old in enumerate(self._sent) for new in self._standing.get(i, [old])]
        return Pruned({**self._body, self._route.key: pruned}, report)
