"""A `PrepareStream`, a cached `PrepareCall` and a fresh one agree, and a step reads what is new."""

import json
import random

import pytest

from callprep.v1 import prepare_pb2
from callprep_server.codec.format import Format
from callprep_server.service import Service
from callprep_server.service.history import common_length
from tests.registry.configs import refusal_of, registry_of, with_aliases
from tests.service.preparing import MODELS, body_of, key_of, prepare, request_of, service_of, turn

every_format = pytest.mark.parametrize("format", MODELS)


class Caller:
    def __init__(self, service, format):
        self.stream, self.format = service.open_prepare_stream(), format
        self.sent = self.received = b""

    def exchange(self, splice, call=None):
        request = prepare_pb2.PrepareStreamRequest(
            call=request_of(self.format, call=call), body=splice
        )
        answer = self.stream.exchange(request.SerializeToString())
        return prepare_pb2.PrepareStreamResponse.FromString(answer.payload)

    def send(self, body, call=None):
        text = json.dumps(body).encode()
        head = common_length(self.sent, text)
        response = self.exchange(prepare_pb2.Splice(head=head, middle=text[head:]), call)
        old, splice = self.received, response.body
        self.sent = text
        self.received = old[: splice.head] + splice.middle + old[len(old) - splice.tail :]
        return response


def alias(format, **more):
    return {"model": MODELS[format], "instructions": "Be brief.", **more}


@every_format
def test_every_way_gives_one_answer_whatever_came_before(format):
    def reload(budget):
        return registry_of(with_aliases(agent=alias(format, prune={"maxInputTokens": budget})))

    rng, registry = random.Random(format), reload(900)
    shared, fresh = Service(lambda: registry), Service(lambda: registry, cache_bytes=0)
    caller, body = Caller(shared, format), body_of(format)
    messages = body[key_of(format)]
    for step in range(80):
        call, chance = {}, rng.random()
        if chance < 0.15:
            del messages[rng.randrange(0, len(messages), 2) + 1 :]
        elif chance < 0.2:
            messages[0] = turn(format, "user", f"Task {step}")
        elif chance < 0.25:
            body["extra"] = step
        elif chance < 0.3:
            registry = reload(rng.randrange(600, 1200))
        elif chance < 0.4:
            call = {"provider_status": 413}
        messages += [turn(format, role, f"{step} word " * 30) for role in ("assistant", "user")]
        expected = prepare(fresh, format, body, call=call).response
        assert prepare(shared, format, body, call=call).response == expected
        streamed = caller.send(body, call).call
        assert caller.received.decode() == expected.json
        del expected.report.edits[:], expected.report.kept[:]
        expected.ClearField("json")
        assert streamed == expected


@every_format
@pytest.mark.parametrize("streamed", [True, False])
def test_a_step_reads_and_returns_only_what_is_new(format, streamed, monkeypatch):
    service = service_of(agent=alias(format))
    caller = Caller(service, format)
    send = caller.send if streamed else lambda body: prepare(service, format, body)
    texts = [f"turn {at} " * 50 for at in range(43)]
    send(body_of(format, *texts[:-2]))
    read, read_all = [], Format.read

    def counting(self, texts, *rest):
        read.extend(texts)
        return read_all(self, texts, *rest)

    monkeypatch.setattr(Format, "read", counting)
    monkeypatch.delattr("callprep_server.service.preparing.recipe.targets_of")
    response = send(body_of(format, *texts))
    assert len(read) == 2
    if streamed:
        assert len(response.body.middle) < 1000
        assert caller.stream.size >= len(caller.sent) + len(caller.received)


@pytest.mark.parametrize("splice", [{"head": 10**6}, {"tail": 10**6}])
def test_a_splice_past_the_last_body_is_refused(splice):
    caller = Caller(service_of(agent=alias("anthropic")), "anthropic")
    caller.send(body_of("anthropic"))
    assert refusal_of(caller.exchange, prepare_pb2.Splice(**splice)).metadata["field"] == "body"
