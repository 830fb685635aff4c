"""The HTTP adapter, blocking and async, between a mock provider and a server that fails on cue."""

import asyncio
import functools
import gzip
import json
import random
import socket

import anthropic
import grpc
import httpx2
import openai
import pytest
from google import genai

from callprep import AsyncClient, CallprepError, Client
from callprep._adapter.rules import RULES
from callprep_server.registry import load
from tests.mock.provider import Provider
from tests.support.calls import run, user
from tests.support.serving import eventually

CHAT = "/v1/chat/completions"
SECRETS = {"authorization": "Bearer secret-1", "cookie": "a=secret-2", "x-own-auth": "secret-3"}
DOWN = [grpc.StatusCode.UNAVAILABLE] * 1000


@pytest.fixture
def home(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Provider() as provider:
        yield provider


@pytest.fixture
def away():
    with Provider() as provider:
        yield provider


@pytest.fixture
def adapt(connect, scripted, away, tmp_path):
    """Makes an adapter, over a config whose provider `away` is on another port."""
    with socket.create_server(("127.0.0.1", 0)) as unused:
        nobody = f"http://127.0.0.1:{unused.getsockname()[1]}"
    settings = {"maxOutputTokens": 99, "toolChoice": {"type": "auto"}, "temperature": 0.5}
    aliases = {
        "gpt": {
            "model": "openai:gpt-4o",
            "failover": ["away:big", "openai:gpt-4o-mini"],
            "settings": settings | {"headers": {"X-Team": "a", "X-Own": "alias"}},
            "instructions": "Be kind.",
        },
        "claude": {
            "model": "anthropic:claude-sonnet-4-5",
            "settings": {"topK": 3, "headers": {"anthropic-beta": "one"}},
            "instructions": "Be kind.",
        },
        "gemini": {"model": "google:gemini-2.5-flash", "settings": settings, "instructions": "Hm"},
        "away": "away:big",
        "far": "far:gemini-2.5-pro",
        "gone": {"model": "gone:big", "failover": ["openai:gpt-4o"]},
    }
    providers = {
        "away": {"api": "openai-chat", "baseUrl": f"{away.url}/api", "apiKeyEnv": "AWAY_KEY"},
        "far": {"api": "gemini", "baseUrl": f"{away.url}/v1beta"},
        "gone": {"api": "openai-chat", "baseUrl": nobody},
        "team": {"languageModels": aliases},
    }
    (tmp_path / "models.json").write_text(json.dumps({"providers": providers}))
    scripted.registry = load(tmp_path / "models.json")
    return functools.partial(connect(scripted.address).http_client, patience=30)


@pytest.fixture
def post(home):
    def post(http, model="team:gpt", messages=None, path=CHAT, headers=None, **fields):
        body = {"model": model, "messages": messages or [user("Hi")], **fields}
        return http.post(home.url + path, json=body, headers=SECRETS | (headers or {}))

    return post


def models(provider):
    return [seen.model for seen in provider.seen]


def test_a_call_gets_its_aliass_model_and_settings_under_its_own(adapt, post, home, scripted):
    reports = []
    http = adapt(on_report=reports.append)
    answer = post(http, path=f"{CHAT}?key=secret-4", headers={"x-own": "call"}, temperature=1)
    assert answer.json()["model"] == "gpt-4o"
    (seen,) = home.seen
    assert (seen.body["temperature"], seen.api.output_limit(seen.body)) == (1, 99)
    assert seen.headers.items() >= (SECRETS | {"x-team": "a", "x-own": "call"}).items()
    assert seen.target.endswith("?key=secret-4")
    assert [report.model for report in reports] == ["openai:gpt-4o"]
    assert "secret" not in str([scripted.requests, scripted.metadata])


def test_an_azure_deployment_that_is_the_alias_becomes_the_model(adapt, post, home):
    for name in ("team:gpt", "mine"):
        post(adapt(), path=f"/openai/deployments/{name}/chat/completions?api-version=1")
    assert [seen.target.split("/")[3] for seen in home.seen] == ["gpt-4o", "mine"]


@pytest.mark.parametrize(
    ("method", "path", "headers"),
    [
        ("GET", CHAT, {}),
        ("POST", "/v1/images/edits", {"content-type": "multipart/form-data; boundary=a"}),
        ("POST", "/v1/threads/t1/messages", {}),
        ("POST", CHAT, {"content-encoding": "gzip"}),
    ],
)
def test_all_else_is_left_alone(adapt, home, scripted, method, path, headers):
    body = gzip.compress(b"{}")
    adapt().request(method, home.url + path, headers=headers, content=body)
    assert [(seen.target, seen.raw) for seen in home.seen] == [(path, body)]
    assert not scripted.requests


def test_runs_that_take_turns_each_send_only_what_is_new(adapt, post, home, scripted):
    http = adapt()
    runs = [run(14, words=200 + n) for n in range(50)]
    for end in range(22, 30, 2):
        for messages in runs:
            post(http, "gpt-4o", messages[:end])
            assert home.seen[-1].body["messages"] == messages[:end]
    assert max(map(len, scripted.requests[len(runs) :])) < 1800


def test_any_series_of_bodies_arrives_whole(adapt, post, home):
    rng, http, words = random.Random(0), adapt(), ["a"] * 80
    for _ in range(120):
        at = rng.randrange(len(words))
        words[at : at + rng.randrange(4)] = rng.choices("aab", k=rng.randrange(1, 5))
        messages = [user("".join(words if rng.random() < 0.6 else rng.choices("ab", k=400)))]
        post(http, "house-model", messages)
        assert home.seen[-1].body["messages"] == messages


def test_a_request_that_is_too_long_goes_again_shorter_and_later_ones_stay_so(adapt, post, home):
    http, home.max_bytes = adapt(), 12_000
    for steps in range(14, 24):
        assert post(http, messages=run(steps)).status_code == 200
    assert [seen.status for seen in home.seen] == [400] + [200] * 10


def test_a_budget_that_was_learnt_does_not_fail_a_later_call(adapt, post, home):
    http, home.cues = adapt(), ["too long"]
    post(http, messages=run(10))
    assert post(http, messages=[*run(10), user("word " * 4000)]).status_code == 200


@pytest.mark.parametrize(("cues", "tries"), [([400], 1), ([401], 1), (["too long"] * 2, 2)])
def test_the_providers_refusal_reaches_the_caller(adapt, post, home, cues, tries):
    home.cues = list(cues)
    answer = post(adapt(), messages=run(10))
    assert (answer.status_code, len(home.seen)) == (home.seen[-1].status, tries)
    assert answer.json()["error"]["type"] == "invalid_request_error"


@pytest.mark.parametrize("status", [429, 500, 529])
def test_failover_passes_over_a_host_that_is_not_allowed(adapt, post, home, away, status):
    home.cues = [status, 503]
    assert post(adapt()).status_code == 503
    assert (models(home), away.seen) == (["gpt-4o", "gpt-4o-mini"], [])


def test_a_host_that_is_allowed_gets_its_own_key_and_no_other(adapt, post, home, away):
    home.cues, away.cues = [529], [529]
    assert post(adapt(providers={"away": "away-key\n"}), path=f"{CHAT}?key=secret").is_success
    (seen,) = away.seen
    assert (seen.target, seen.model, seen.key) == ("/api/chat/completions", "big", "away-key")
    assert seen.headers["host"] in away.url
    assert "secret" not in str(seen.headers)
    assert [each.key for each in home.seen] == ["secret-1"] * 2


def test_another_hosts_redirect_and_cookies_are_not_taken_up(adapt, post, home, away):
    away.cues, away.headers = [307], {"location": away.url + "/elsewhere", "set-cookie": "a=b"}
    answer = post(adapt(providers={"away": "away-key"}), "team:away")
    assert (answer.status_code, dict(answer.cookies)) == (307, {})
    assert (len(away.seen), home.seen) == (1, [])


def test_a_chosen_host_that_is_not_allowed_fails_and_says_what_to_pass(adapt, post, home, away):
    message = post(adapt(), "team:away").json()["error"]["message"]
    assert 'providers={"away": os.environ["AWAY_KEY"]}' in message
    assert home.seen == away.seen == []


def test_no_connection_leads_to_failover(adapt, post, home):
    assert post(adapt(providers={"gone": None}), "team:gone").is_success
    assert models(home) == ["gpt-4o"]


TOOLS = [{"type": "function", "function": {"name": "read"}}]
CONTENTS = [{"role": "user", "parts": [{"text": "Hi"}]}]


@pytest.mark.parametrize(
    ("path", "body"),
    [
        (CHAT, {"model": "team:gpt", "messages": [user("é \ud83d")], "seed": 2**70}),
        (CHAT, {"model": "team:gpt", "messages": run(1), "tools": TOOLS, "max_tokens": 5}),
        (CHAT, {"model": "team:gpt", "messages": run(1), "temperature": None}),
        (CHAT, {"model": "llama3:8b", "messages": run(1)}),
        ("/v1/responses", {"model": "team:gpt", "input": "Hi"}),
        ("/v1/responses", {"model": "team:gpt", "input": run(0)}),
        ("/v1/messages", {"model": "team:claude", "messages": [user("Hi")], "max_tokens": 5}),
        (
            "/v1/models/team:gemini:generateContent",
            {"contents": CONTENTS, "generationConfig": None},
        ),
        (
            "/v1/models/team:gemini:generateContent",
            {"contents": CONTENTS, "generation_config": {"max_output_tokens": 5}},
        ),
    ],
)
def test_an_outage_changes_nothing_in_a_call_that_needs_no_pruning(
    adapt, home, scripted, path, body
):
    outages = []
    http = adapt(on_outage=outages.append)
    for scripted.faults in ([], list(DOWN)):
        http.post(home.url + path, content=json.dumps(body), headers=SECRETS)
    up, down = home.seen
    assert (down.target, down.body) == (up.target, up.body)
    assert down.headers.keys() == up.headers.keys()
    assert len(outages) == 1


@pytest.mark.parametrize("fault", ["hang", "INTERNAL", "OVERLOADED"])
def test_calls_and_failover_go_on_with_their_cut_and_say_so(
    adapt, post, home, scripted, caplog, fault
):
    outages = []
    http = adapt(max_input_tokens=900, on_outage=outages.append, patience=0.5)
    eventually(lambda: post(http, messages=run(9)) and len(home.seen[-1].raw) < 6000)
    outages.clear()
    caplog.clear()
    scripted.faults, home.cues = [fault] * 50, [529]
    assert post(http, messages=run(10)).is_success
    assert models(home)[-2:] == ["gpt-4o", "gpt-4o-mini"]
    assert home.seen[-1].body["messages"] == home.seen[-3].body["messages"] + run(10)[-2:]
    assert outages
    assert caplog.text.count("go on without callprep") == 1
    assert "'openai:gpt-4o' failed with status 529" in caplog.text


def test_an_unpruned_call_that_is_refused_goes_again_if_callprep_is_back(
    adapt, post, home, scripted
):
    scripted.faults, home.max_bytes = ["INTERNAL"], 8000
    assert post(adapt(max_input_tokens=900), "gpt-4o", run(10)).is_success
    assert [seen.status for seen in home.seen] == [400, 200]


def test_the_async_sdks_take_an_async_clients_adapter(home):
    async def call_each(prep):
        own = {"api_key": "key", "base_url": home.url}
        gpt = openai.AsyncOpenAI(**own, http_client=prep.http_client())
        await gpt.responses.create(model="openai:gpt-4o", input="Hi")
        claude = anthropic.AsyncAnthropic(**own, http_client=prep.http_client())
        await claude.messages.create(
            model="anthropic:claude-haiku-4-5", max_tokens=9, messages=[user("Hi")]
        )
        options = {"base_url": home.url, "httpx_async_client": prep.http_client()}
        google = genai.Client(api_key="key", vertexai=False, http_options=options)
        call = {"model": "google:gemini-2.5-pro", "contents": "Hi"}
        assert [each async for each in await google.aio.models.generate_content_stream(**call)]

    asyncio.run(call_each(AsyncClient.embedded()))
    assert models(home) == ["gpt-4o", "claude-haiku-4-5", "gemini-2.5-pro"]


def test_a_stream_is_held_back_only_until_its_first_content():
    opening = b'event: ping\ndata: {}\n\ndata: {"choices":[{"delta":{"role":"assistant"}}]}\n\n'
    content = b'data: {"choices":[{"delta":{"content":"Hi"}}]}\n\n'

    def chunks():
        yield from (opening[:9], opening[9:], content)
        raise AssertionError("read ahead")

    headers = {"content-type": "text/event-stream"}
    stream = httpx2.Response(200, headers=headers, content=chunks())
    http = Client.embedded().http_client(transport=httpx2.MockTransport(lambda _: stream))
    body = {"model": "gpt-4o", "messages": run(1), "stream": True}
    with http, http.stream("POST", f"http://127.0.0.1{CHAT}", json=body) as answer:
        assert next(answer.iter_raw()) == opening + content


def test_a_key_may_be_a_function_that_is_asked_for_each_call(adapt, post, away):
    http = adapt(providers={"away": iter(["first", "second"]).__next__})
    post(http, "team:away")
    post(http, "team:away")
    assert [seen.key for seen in away.seen] == ["first", "second"]


def test_a_model_that_kept_failing_is_tried_first_again_after_a_while(
    adapt, post, home, monkeypatch
):
    http, home.cues = adapt(), [503, None] * 3
    for _ in range(4):
        post(http)
    monkeypatch.setattr(RULES, "failing_seconds", 0)
    post(http)
    assert models(home)[-3:] == ["gpt-4o-mini", "gpt-4o-mini", "gpt-4o"]


def test_conversations_are_forgotten_by_bytes_and_oldest_first(
    adapt, post, home, scripted, monkeypatch
):
    monkeypatch.setattr(RULES, "conversation_bytes", 100_000)
    http, runs = adapt(max_input_tokens=900), [run(10, words=200 + n) for n in range(9)]
    for messages in runs:
        post(http, "gpt-4o", messages)
    scripted.kill()
    for messages in (runs[0], runs[-1]):
        post(http, "gpt-4o", messages)
    assert [len(seen.raw) < 6000 for seen in home.seen[-2:]] == [False, True]


def test_names_are_forgotten_by_bytes_and_aliases_last(adapt, post, scripted, monkeypatch):
    monkeypatch.setattr(RULES, "name_bytes", 20_000)
    http, names = adapt(providers={"away": None}), ["team:gpt", *map("model-{}".format, range(20))]
    for name in names:
        post(http, name)
    scripted.kill()
    # With providers, a name that the adapter does not know fails in an outage.
    answers = [post(http, name, [user("New")]) for name in ("team:gpt", "model-0", "model-19")]
    assert [answer.status_code for answer in answers] == [200, 503, 200]


def test_a_name_for_tls_is_not_used_for_another_host(adapt):
    names = []

    def provider(request):
        names.append(request.extensions.get("sni_hostname"))
        return httpx2.Response(429 if len(names) == 1 else 200)

    http = adapt(providers={"away": None}, transport=httpx2.MockTransport(provider))
    body = {"model": "team:gpt", "messages": [user("Hi")]}
    http.post(f"http://127.0.0.1{CHAT}", json=body, extensions={"sni_hostname": "home.test"})
    assert names == ["home.test", None]


def test_a_callback_that_fails_does_not_fail_the_call(adapt, post, caplog):
    assert post(adapt(on_report=lambda report: 1 / 0)).is_success
    assert "ZeroDivisionError" in caplog.text


def test_a_refusal_is_the_sdks_own_error_with_its_cause(home):
    http = Client.embedded().http_client(max_input_tokens=1)
    sdk = openai.OpenAI(api_key="key", base_url=f"{home.url}/v1", http_client=http)
    with pytest.raises(openai.BadRequestError, match="callprep: the budget is 1 token") as caught:
        sdk.chat.completions.create(model="gpt-4o", messages=run(1))
    assert (caught.value.code, home.seen) == ("BUDGET_TOO_SMALL", [])


def test_a_streamed_answer_is_not_read_ahead():
    def chunks():
        yield b"first"
        raise AssertionError("read ahead")

    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, content=chunks()))
    body = {"model": "gpt-4o", "messages": run(1), "stream": True}
    http = Client.embedded().http_client(transport=transport)
    with http, http.stream("POST", f"http://127.0.0.1{CHAT}", json=body) as answer:
        assert next(answer.iter_raw()) == b"first"


@pytest.mark.parametrize(
    "keywords",
    [
        {"providers": ["groq"]},
        {"patience": 0},
        {"library": "requests"},
        {"transport": 1},
        {"x": 1},
        {"fallback": {"a": 1}},
        {"shadow": "no"},
    ],
)
def test_a_bad_keyword_is_refused_at_once(embed, keywords):
    with pytest.raises(CallprepError) as caught:
        embed().http_client(**keywords)
    assert [caught.value.metadata["field"]] == list(keywords)
