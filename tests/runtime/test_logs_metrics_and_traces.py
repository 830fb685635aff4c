"""Logs, metrics and traces, and the config reloads that they report."""

import json

import grpc
import pytest

from callprep import Client
from callprep.v1.prepare_pb2 import AdaptCallRequest
from tests.rpc.calls import (
    METRICS,
    PRUNE,
    START,
    Stream,
    aliasing,
    call,
    connect,
    refusal,
    replace,
    resolve,
    rigged,
)
from tests.rpc.collector import collecting, spans
from tests.support.calls import run
from tests.support.serving import eventually


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    path = tmp_path_factory.mktemp("config") / "models.yaml"
    path.write_text(aliasing("first"))
    return path


@pytest.fixture(scope="module")
def server(config):
    with rigged("--config", config, *METRICS) as running:
        yield running


@pytest.fixture
def channel(server):
    with connect(server.address) as opened:
        yield opened


def series(server):
    return [line.rpartition(" ")[0] for line in server.metrics().splitlines() if line[0] != "#"]


def test_calls_are_counted_timed_and_not_logged(server, channel):
    log = server.log()
    call(channel, "ListModels", b"")
    refusal(call, channel, "ListModels", b"\xff")
    labels = {"method": "ListModels"}
    assert server.metric("callprep_calls_total", **labels) == 2
    assert server.metric("callprep_call_seconds_bucket", le="+Inf", **labels) == 2
    assert server.metric("callprep_call_seconds_sum", **labels) > 0
    assert server.metric("callprep_errors_total", **labels) == 1
    assert server.metric("callprep_errors_total", reason="MALFORMED", **labels) == 1
    assert server.log() == log


def test_tokens_saved_are_those_of_the_reports(server):
    parts = [{"type": "reasoning", "text": "Let me think. " * 50}, {"type": "text", "text": "Yes"}]
    messages = [{"role": "user", "content": "Well?"}, {"role": "assistant", "content": parts}]
    before = server.metric("callprep_tokens_saved_total")
    with Client(server.address) as client:
        report = client.prune_messages(messages, reasoning="all", max_input_tokens=9000).report
    saved = server.metric("callprep_tokens_saved_total") - before
    assert saved == report.tokens_before - report.tokens_after > 100


def test_no_request_adds_a_series(server, channel):
    before = series(server)
    refusal(resolve, channel, "unheard:of")
    refusal(call, channel, "NoSuchMethod", b"")
    assert series(server) == before


def test_reloads_show_in_answers_and_metrics_and_a_broken_one_changes_nothing(
    server, channel, config
):
    def others():
        return sum("team:fast" not in name for name in series(server))

    count = others()
    replace(config, aliasing("second"))
    eventually(lambda: resolve(channel, "team:fast").model_id == "second")
    revision = resolve(channel, "team:fast").config_revision
    eventually(lambda: server.metric("callprep_config_revision", revision=revision) == 1)

    replace(config, "providers: [")
    eventually(lambda: server.metric("callprep_reload_failures_total", file="config") == 1)
    assert resolve(channel, "team:fast").config_revision == revision
    assert f"{config.name}:" in server.log()

    replace(config, aliasing("third"))
    eventually(lambda: resolve(channel, "team:fast").model_id == "third")
    assert others() == count


def test_an_internal_error_is_logged_by_its_place_and_never_by_its_text(server, channel):
    errors = [
        refusal(call, channel, "PruneJson", b"!fail a-private-prompt"),
        refusal(Stream(channel).exchange, b"!fail a-private-prompt"),
    ]
    assert {error.code for error in errors} == {grpc.StatusCode.INTERNAL}
    assert "private" not in f"{errors} {server.log()}"
    for event in (events := server.events("internal error")):
        assert event["exception"] == "ValueError"
        assert event["stack"][-1].endswith("in obey")
    assert len(events) == 2
    assert all(json.loads(line)["level"] for line in server.log().splitlines())


def test_spans_join_the_callers_trace_and_hold_nothing_else_of_the_request():
    trace, parent = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
    headers = [("traceparent", f"00-{trace}-{parent}-01"), ("tracestate", "a=private")]
    with (
        collecting() as (url, bodies),
        rigged("--otlp-endpoint", url) as server,
        connect(server.address) as channel,
    ):
        call(channel, "PruneJson", PRUNE, metadata=headers)
        refusal(call, channel, "PruneJson", b"!fail private")
        Stream(channel).exchange(START)
        channel.close()
        server.process.terminate()
        server.process.wait(10)
    good, failed, exchange = spans(bodies)
    assert (good.trace_id.hex(), good.parent_span_id.hex()) == (trace, parent)
    assert good.name == "callprep.v1.CallprepService/PruneJson"
    assert good.start_time_unix_nano < good.end_time_unix_nano
    assert failed.status.code == failed.status.STATUS_CODE_ERROR
    assert exchange.name.endswith("/PruneStream")
    assert b"private" not in b"".join(bodies)


def test_tokens_that_adapters_save_are_counted_too(server):
    body = json.dumps({"model": "gpt-4o", "messages": run(20)})
    asked = AdaptCallRequest(url="http://127.0.0.1:9/v1/chat/completions", json=body)
    asked.options.max_input_tokens = 1000
    with connect(server.address) as channel:
        call(channel, "AdaptCall", asked.SerializeToString())
    assert server.metric("callprep_tokens_saved_total", method="AdaptCall") > 3000
