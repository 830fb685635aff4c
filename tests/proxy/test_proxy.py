"""What `callprep proxy` passes on, what it changes, and what it refuses."""

import contextlib
import gzip
import http.client
import json
import signal
import stat

import pytest

from callprep import Client
from callprep.v1.pruning_pb2 import Report
from callprep_server.cli import main
from callprep_server.proxy.accounts import Ends, uncut
from callprep_server.replay.logs.calls import usage_of
from callprep_server.replay.usage import Usage
from tests.mock.apis import APIS
from tests.mock.provider import Provider
from tests.proxy.rig import MESSAGES, ByHand, ask, chunk, config, history, proxying, send
from tests.support.serving import eventually, serving

BUDGET = 5000
START = b'event: message_start\ndata: {"type": "message_start"}\n\n'
CLAUDE, HAIKU = "anthropic:claude-sonnet-4-5", "anthropic:claude-haiku-4-5"


@pytest.fixture(scope="module")
def hand():
    with contextlib.closing(ByHand()) as provider:
        yield provider


@pytest.fixture(scope="module")
def providers():
    with Provider(steps=1000, max_bytes=10**6) as one, Provider() as other:
        yield one, other


@pytest.fixture
def provider(providers):
    for each in providers:
        del each.seen[:], each.cues[:]
        each.headers.clear()
    return providers[0]


@pytest.fixture(scope="module")
def models(providers, hand, tmp_path_factory):
    aliases = {
        "chat": CLAUDE,
        "safe": {"model": CLAUDE, "failover": ["spare:claude-haiku-4-5"]},
        "far": "hand:claude-haiku-4-5",
        "split": {"split": [{"model": each, "weight": 1} for each in (CLAUDE, HAIKU)]},
    }
    return config(
        tmp_path_factory.mktemp("proxy"),
        providers[0].url,
        spare={"api": "anthropic", "baseUrl": f"{providers[1].url}/v1"},
        hand={"api": "anthropic", "baseUrl": f"{hand.url}/v1"},
        team={"languageModels": aliases},
    )


@pytest.fixture(scope="module")
def proxy(models):
    flags = ["--config", models, "--max-input-tokens", BUDGET, "--provider-keys", "spare=SPARE"]
    flags += ["--metrics-listen", "127.0.0.1:0", "--log-level", "debug"]
    with proxying(*flags, env={"SPARE": "own-key"}) as started:
        yield started
        for secret in ("callers-key", "own-key", "oauth-token", "Read the book", "row of data"):
            assert secret not in started.log()


def test_a_history_is_cut_as_the_client_cuts_it_and_counted(proxy, provider, models):
    before = proxy.metric("callprep_proxy_shortened_calls_total")
    assert ask(proxy, MESSAGES, history(30)).status == 200
    with Client.embedded(models) as client:
        call = client.prepare_call(history(30), format="anthropic", max_input_tokens=BUDGET)
    assert provider.seen[0].body == call.request != history(30)
    eventually(lambda: proxy.metric("callprep_proxy_shortened_calls_total") == before + 1)
    assert proxy.metric("callprep_calls_total", method="AdaptCall")


def test_a_call_that_fits_goes_on_with_its_own_bytes_query_and_credentials(proxy, provider):
    body = json.dumps(history(1), indent=3).encode()
    headers = {"authorization": "Bearer oauth-token", "anthropic-beta": "oauth-1", "x-app": "cli"}
    provider.headers |= {"request-id": "r1", "set-cookie": "a=b"}
    for _ in range(2):
        answer = ask(proxy, f"{MESSAGES}?beta=true&a=%2f+", body, headers | {"connection": "x-hop"})
    seen = provider.seen[1]
    assert (seen.target, seen.raw) == ("/anthropic/v1/messages?beta=true&a=%2f+", body)
    added = {"host", "content-length", "accept-encoding"}
    assert {k: v for k, v in seen.headers.items() if k not in added} == headers | {
        "x-api-key": "callers-key"
    }
    assert (answer.headers["request-id"], answer.headers["set-cookie"]) == ("r1", "a=b")


@pytest.mark.parametrize(
    ("path", "target"),
    [
        ("/openai/v1/models?limit=2", "/openai/v1/models?limit=2"),
        ("/groq/models", "/groq/v1/models"),
        ("/groq/v2/models", "/groq/v1/v2/models"),
        ("/google/v1beta/files/a%2Fb", "/google/v1beta/files/a%2Fb"),
        ("/google/upload/v1beta/files", "/google/upload/v1beta/files"),
    ],
)
def test_any_other_request_and_its_answer_pass_untouched(proxy, provider, path, target):
    answer = ask(proxy, path, b"\xff\x00" * 100_000, {"accept-encoding": "br"})
    (seen,) = provider.seen
    assert (seen.target, seen.raw) == (target, b"\xff\x00" * 100_000)
    assert seen.headers["accept-encoding"] == "br"
    assert (answer.status, json.loads(answer.body)["error"]["message"]) == (404, seen.problem)


def test_a_count_of_tokens_has_its_alias_resolved_and_its_history_whole(proxy, provider):
    ask(proxy, f"{MESSAGES}/count_tokens", history(30, "team:chat"))
    assert json.loads(provider.seen[0].raw) == history(30)


@pytest.mark.parametrize(
    "body",
    ["not JSON", '{"model": "NAME", "messages": [', '{"model": "NAME", "messages": 5}', "huge"],
)
def test_what_cannot_be_prepared_goes_as_it_came_unless_it_names_an_alias(proxy, provider, body):
    if body == "huge":
        body = json.dumps(history(0, "NAME") | {"system": "word " * 3 * BUDGET})
    logged = len(proxy.events("a body goes on as it came"))
    ask(proxy, MESSAGES, plain := body.replace("NAME", "claude-sonnet-4-5").encode())
    assert len(proxy.events("a body goes on as it came")) == logged + 1
    needed = proxy.events("a body goes on as it came")[-1].get("tokens_needed", 0)
    assert (needed > BUDGET) == (len(body) > BUDGET)
    for alias in ("team:chat", "team:chta") if "NAME" in body else ():
        answer = ask(proxy, MESSAGES, body.replace("NAME", alias).encode())
        assert (answer.status, json.loads(answer.body)["error"]["type"]) == (400, "callprep_error")
    assert [seen.raw for seen in provider.seen] == [plain]


def test_a_compressed_body_goes_as_it_came(proxy, provider):
    body = gzip.compress(json.dumps(history(30)).encode())
    ask(proxy, MESSAGES, body, {"content-encoding": "gzip"})
    assert provider.seen[0].raw == body


def test_a_cookie_keeps_to_its_providers_path(proxy, provider):
    provider.headers["set-cookie"] = "a=b; path=/; HttpOnly"
    answer = ask(proxy, MESSAGES, history(1))
    assert answer.headers["set-cookie"] == "a=b; Path=/anthropic; HttpOnly"


def test_a_trailing_slash_does_not_take_an_alias_to_the_wrong_host(proxy, provider):
    assert ask(proxy, f"{MESSAGES}/", history(1, "team:far")).status == 400
    assert not provider.seen


def test_a_beta_header_that_is_not_ascii_is_refused(proxy, provider):
    assert ask(proxy, MESSAGES, history(1), {"anthropic-beta": "caf\xe9"}).status == 400


def test_a_request_that_was_too_long_is_sent_again_shorter(proxy, provider):
    provider.cues.append("too long")
    assert ask(proxy, MESSAGES, history(6, task="Try twice.")).status == 200
    assert len(provider.seen[1].raw) < len(provider.seen[0].raw)


def test_the_proxys_key_goes_only_to_its_provider_and_the_callers_never(proxy, provider, providers):
    provider.cues.append(529)
    providers[1].headers["set-cookie"] = "a=b"
    answer = ask(proxy, MESSAGES, history(1, "team:safe"), {"authorization": "Bearer oauth-token"})
    assert (answer.status, answer.headers["set-cookie"]) == (200, None)
    assert [each.seen[0].key for each in providers] == ["callers-key", "own-key"]
    assert "authorization" not in providers[1].seen[0].headers
    ask(proxy, "/spare/v1/messages", history(1), {"x-api-key": ""})
    assert providers[1].seen[1].key == ""
    refused = ask(proxy, MESSAGES, history(1, "team:far"))
    assert json.loads(refused.body)["error"]["code"] == "PROVIDER_NOT_ALLOWED"
    assert b"--provider-keys hand=" in refused.body


def test_a_session_id_keeps_a_conversation_on_one_side_of_a_split(proxy, provider):
    for headers in ({"x-claude-code-session-id": "one"}, {}):
        for number in range(16):
            ask(proxy, MESSAGES, history(0, "team:split", f"Summary {number}."), headers)
    models = [seen.model for seen in provider.seen]
    assert (len(set(models[:16])), len(set(models[16:]))) == (1, 2)


@pytest.mark.parametrize(
    ("path", "headers", "status"),
    [
        (MESSAGES, {"origin": "http://localhost:3000"}, 403),
        (MESSAGES, {"sec-fetch-site": "cross-site"}, 403),
        (MESSAGES, {"host": "rebound.example"}, 403),
        (MESSAGES, {"upgrade": "websocket", "connection": "upgrade"}, 426),
        (MESSAGES, {"content-length": str(65 * 2**20)}, 413),
        ("/anthropic/v1/../../admin", {}, 400),
        ("/anthropic/v1/%2e%2E%2fadmin", {}, 400),
        ("/team/v1/messages", {}, 404),
        ("/nobody/v1/messages", {}, 404),
        ("URL/anthropic/v1/messages", {}, 404),
        ("/HOST/v1/messages", {}, 404),
    ],
)
def test_these_reach_no_provider(proxy, provider, path, headers, status):
    path = path.replace("URL", provider.url).replace("HOST", provider.url.removeprefix("http:/"))
    assert ask(proxy, path, None, headers).status == status
    assert not provider.seen


def test_a_redirect_is_given_to_the_caller_and_not_followed(proxy, provider, providers):
    provider.cues.append(307)
    provider.headers["location"] = f"{providers[1].url}/v1/messages"
    assert ask(proxy, MESSAGES, history(1)).status == 307
    assert not providers[1].seen


def test_each_event_arrives_before_the_next_is_sent_and_a_break_shows(proxy, hand):
    with contextlib.closing(send(proxy, "/hand/v1/messages", history(1))) as connection:
        with hand.open_stream(START) as peer:
            answer = connection.getresponse()
            assert answer.read1() == START
            peer.sendall(chunk(b"data: 2\n\n"))
            assert answer.read(9) == b"data: 2\n\n"
        with pytest.raises(http.client.IncompleteRead):
            answer.read()


@pytest.mark.parametrize("has_begun", [False, True])
def test_a_caller_that_leaves_ends_the_providers_call(proxy, hand, has_begun):
    connection = send(proxy, "/hand/v1/messages", history(1))
    with hand.open_stream(START) if has_begun else hand.take() as peer:
        if has_begun:
            with connection.getresponse() as answer:
                answer.read1()
        connection.close()
        assert peer.recv(1) == b""


def test_a_provider_that_gives_no_answer_is_a_502(proxy, hand):
    with contextlib.closing(send(proxy, "/hand/v1/messages?key=callers-key", history(1))) as call:
        hand.take().close()
        assert call.getresponse().status == 502


def test_workers_need_the_token_record_in_shadow_and_drain(
    models, provider, hand, tmp_path, capsys
):
    (tmp_path / "tokens").write_text("secret\n")
    token, folder = {"x-callprep-token": "secret"}, tmp_path / "recording"
    flags = ["--config", models, "--max-input-tokens", BUDGET, "--shadow", "--record", folder]
    with proxying(*flags, "--token-file", tmp_path / "tokens", "--workers", 2) as proxy:
        for wrong in ({}, {"x-callprep-token": "guess"}, {"authorization": "Bearer secret"}):
            assert ask(proxy, MESSAGES, history(1), wrong).status == 401
        assert ask(proxy, "/healthz", method="GET").status == 200
        for steps in range(30):
            ask(proxy, MESSAGES, history(steps), token)
        with (
            contextlib.closing(send(proxy, "/hand/v1/models", None, token)) as connection,
            hand.open_stream(START) as peer,
        ):
            proxy.process.send_signal(signal.SIGTERM)
            eventually(lambda: len(proxy.events("draining")) == 2)
            peer.sendall(chunk(b"end") + chunk(b""))
            assert connection.getresponse().read() == START + b"end"
        assert proxy.process.wait(10) == 0
        assert proxy.events("would cut")
    assert [seen.body for seen in provider.seen] == [history(steps) for steps in range(30)]
    assert "x-callprep-token" not in provider.seen[0].headers
    files = list(folder.iterdir())
    assert {stat.S_IMODE(each.stat().st_mode) for each in (folder, *files)} == {0o700, 0o600}
    written = b"".join(each.read_bytes() for each in files)
    assert len(written) < 3 * len(provider.seen[-1].raw)
    assert b"callers-key" not in written
    assert written.count(b'"usage":{"input_tokens":1,"output_tokens":1}') == 30
    assert main(["replay", str(folder), "--max-input-tokens", str(BUDGET)]) == 0
    assert "30" in capsys.readouterr().out


def test_a_shared_server_prepares_calls_and_its_outage_fails_none(models, provider, providers):
    with (
        serving("--config", models) as server,
        proxying("--server", server.address, "--max-input-tokens", BUDGET) as proxy,
    ):
        assert ask(proxy, "/spare/v1/messages", history(1)).status == 200
        assert ask(proxy, "/nobody/v1/messages", history(1)).status == 404
        ask(proxy, "/voyage/rerank")  # It has no language model.
        assert provider.seen.pop().target == "/voyage/v1/rerank"
        assert ask(proxy, MESSAGES, history(30, "team:chat")).status == 200
        server.process.kill()
        assert ask(proxy, MESSAGES, history(31, "team:chat")).status == 200
    cut, later = (seen.body["messages"] for seen in provider.seen)
    assert len(cut) < 61
    assert later[:-2] == cut


def test_an_address_beyond_loopback_needs_tls_and_authentication(capsys, monkeypatch):
    for name in ("CALLPREP_INSECURE", "CALLPREP_SERVE_INSECURE"):
        monkeypatch.setenv(name, "true")
    monkeypatch.setattr("callprep_server.processes.supervisor.serve", lambda _: 0)
    assert main(["proxy", "--listen", "0.0.0.0:0", "--server-insecure"]) == 1
    assert "needs TLS" in capsys.readouterr().err
    assert main(["proxy", "--listen", "0.0.0.0:0", "--insecure"]) == 0


@pytest.mark.parametrize("api", APIS, ids=lambda api: api.format)
def test_the_usage_is_found_in_a_long_stream_of_each_api(api):
    first, *rest = api.stream(api.answer("model", 1))
    text, ends = b"".join([first, b": filler\n\n" * 5000, *rest]), Ends()
    for start in range(0, len(text), 777):
        ends.add(text[start : start + 777])
    assert usage_of(ends.usage()).tokens == 1


@pytest.mark.parametrize(
    ("billed", "invalidated", "whole"),
    [
        (Usage(1000, 900, 100), 0, Usage(5000, 4900, 100)),
        (Usage(1000, 200, 800), 700, Usage(5000, 4900, 100)),
        (Usage(1000, 0, 1000), 0, Usage(5000, 0, 5000)),
        (Usage(1000), 0, Usage(5000)),
    ],
    ids=["cached", "at a cut", "cache lapsed", "no cache"],
)
def test_the_uncut_estimate_keeps_the_cache_that_an_uncut_run_has(billed, invalidated, whole):
    report = Report(tokens_before=5000, tokens_after=1000, tokens_invalidated=invalidated)
    assert uncut(billed, report) == whole
