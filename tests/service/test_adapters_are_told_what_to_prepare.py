"""What `AdaptCall` promises beyond the conformance cases, which drive it through each adapter."""

import asyncio
import json
import threading

import pytest

from callprep._adapter.splices import difference
from callprep.v1 import prepare_pb2 as pb
from callprep_server.errors import Refusal
from callprep_server.rpc.arrivals import Arrivals
from callprep_server.rpc.scheduling import Scheduler
from callprep_server.rpc.shell import Shell
from callprep_server.rpc.streams import Streams
from callprep_server.service import Answer
from tests.service.preparing import service_of
from tests.support.calls import run, user
from tests.support.data import ROOT

CHAT = "https://api.openai.com/v1/chat/completions"
RESPONSES = "https://api.openai.com/v1/responses"
SPARE = {"api": "openai-responses", "baseUrl": "https://spare.example/v1"}


def ask(service, body=None, **fields):
    text = {} if body is None else {"json": json.dumps(body)}
    request = pb.AdaptCallRequest(**{"url": CHAT} | text | fields)
    return pb.AdaptCallResponse.FromString(service.adapt_call(request.SerializeToString()).payload)


def with_spare(**aliases):
    return service_of({"providers": {"spare": SPARE, "my": aliases}})


def failed(status, error):
    attempts = [{"destination": "openai:gpt-4o", "status": status, "error": error}]
    return {"url": RESPONSES, "providers": ["spare"], "attempts": attempts}


@pytest.fixture
def service():
    return with_spare(languageModels={"a": {"model": "openai:gpt-4o", "failover": ["spare:big"]}})


@pytest.mark.parametrize(
    "fields",
    [
        {"url": f"{CHAT}?key=secret"},
        {"url": "https://me:secret@api.openai.com/v1/chat/completions"},
        {"url": "https://api.openai.com:port/v1/chat/completions"},
        {"url": "https://api.openai.com/v1/files"},
        {"url": ""},
        {"memo": b"secret"},
    ],
)
def test_a_bad_field_is_refused_and_not_quoted(service, fields):
    with pytest.raises(Refusal) as caught:
        ask(service, {"model": "my:a", "messages": [user("Hi")]}, **fields)
    assert [caught.value.metadata["field"]] == list(fields)
    assert "secret" not in caught.value.message


def test_a_splice_needs_the_base_that_was_answered(service):
    body = json.dumps({"model": "gpt-4o", "messages": run(3)}).encode()
    first = service.adapt_call(
        pb.AdaptCallRequest(url=CHAT, body=difference(b"", body)).SerializeToString()
    )
    base = pb.AdaptCallResponse.FromString(first.payload).base
    for given, verdict in ((b"a guess", pb.VERDICT_ASK_WHOLE), (base, pb.VERDICT_SEND)):
        request = pb.AdaptCallRequest(url=CHAT, base=given, body=difference(body, body))
        answer = service.adapt_call(request.SerializeToString())
        assert pb.AdaptCallResponse.FromString(answer.payload).verdict == verdict


def test_a_stored_response_that_the_first_provider_lacks_is_looked_for_at_the_next(service):
    body = {"model": "my:a", "input": "Hi", "previous_response_id": "resp_1"}
    answer = ask(service, body, **failed(400, '{"error":{"code":"previous_response_not_found"}}'))
    assert answer.url == "https://spare.example/v1/responses"


def test_reasoning_that_a_provider_cannot_read_is_left_out_at_the_second_try(service):
    thought = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "gAAAA"}
    said = {"type": "message", "role": "assistant", "content": "Hello"}
    body = {"model": "my:a", "input": [user("Hi"), thought, said | {"id": "msg_1"}, user("And?")]}
    answer = ask(service, body, **failed(400, '{"error":{"code":"invalid_encrypted_content"}}'))
    assert answer.url == RESPONSES
    assert json.loads(answer.json)["input"] == [user("Hi"), said, user("And?")]


def test_an_sdk_that_is_made_for_the_failovers_provider_lends_its_key_to_no_other(service):
    body = {"model": "my:a", "input": "Hi"}
    answer = ask(service, body, url="https://spare.example/v1/responses")
    assert [(each.url, each.foreign) for each in answer.routing.destinations] == [
        (RESPONSES, True),
        ("https://spare.example/v1/responses", False),
    ]


def test_a_call_of_the_ai_sdk_is_given_models_in_place_of_urls(service):
    sdk = {"url": "", "sdk_kind": "MODEL_KIND_LANGUAGE", "providers": ["openai", "spare"]}
    sdk["options"] = {"model": "my:a", "max_input_tokens": 900}
    old = {"role": "assistant", "content": "word " * 2000}
    body = {"messages": [user("Hi"), old, user("And?")]}
    attempts = [{"destination": "openai:gpt-4o", "status": 429}]
    answer = ask(service, body, attempts=attempts, **sdk)
    assert answer.routing.destinations[answer.destination].model.model_id == "big"
    assert json.loads(answer.json).keys() == {"messages"}
    assert len(answer.json) < 5000

    body["messages"][1] = old | {"providerOptions": {"openai": {"itemId": "msg_1"}}}
    assert ask(service, body, attempts=attempts, **sdk).verdict == pb.VERDICT_GIVE_UP


def test_the_ai_sdks_embeddings_fail_over_only_to_the_same_model():
    failover = ["openai:text-embedding-3-small", "spare:text-embedding-3-large"]
    alias = {"model": "openai:text-embedding-3-large", "failover": failover}
    service = with_spare(embeddingModels={"a": alias})
    answer = ask(service, url="", sdk_kind="MODEL_KIND_EMBEDDING", options={"model": "my:a"})
    assert [each.id for each in answer.routing.destinations] == [alias["model"], failover[1]]


def test_work_that_outlasts_its_call_goes_on_after_a_hasty_answer():
    may_finish, finished = threading.Event(), threading.Event()

    class Call:
        def time_remaining(self):
            return 0.2

        async def read(self):
            return bytes(300_000)  # So large a request runs in a thread.

    def work(_):
        may_finish.wait(30)
        finished.set()
        return Answer(b"late")

    async def call():
        shell = Shell(None, Arrivals(1), Scheduler(1), Streams(1, 1))
        answer = await shell.unary(work, lambda *_: None, lambda _: Answer(b"hasty"))(Call())
        may_finish.set()
        return answer.payload, await asyncio.to_thread(finished.wait, 30)

    assert asyncio.run(call()) == (b"hasty", True)


@pytest.mark.parametrize(
    "copy",
    ["go/rules.json", "java/src/main/resources/callprep/rules.json", "typescript/src/gen/rules.ts"],
)
def test_every_client_has_the_same_rules(copy):
    rules = (ROOT / "client/python/callprep/_adapter/rules.json").read_text(encoding="utf-8")
    assert (ROOT / "client" / copy).read_text(encoding="utf-8").endswith(rules)
