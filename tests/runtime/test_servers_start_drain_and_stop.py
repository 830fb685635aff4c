"""Starting, scaling out, draining and stopping."""

import contextlib
import os
import signal
import socket

import grpc
import psutil
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from callprep import Client
from callprep_server.errors import StartError
from callprep_server.runtime import ports
from callprep_server.runtime.settings import Address
from tests.rpc.calls import (
    METRICS,
    MIB,
    PRUNE,
    REFLECTION,
    START,
    Hold,
    Stream,
    aliasing,
    call,
    connect,
    failed_start,
    health,
    refusal,
    replace,
    resolve,
    rigged,
)
from tests.support.serving import eventually, serving

Health = health_pb2.HealthCheckResponse


def ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_health_knows_the_server_and_its_service_only(address):
    with connect(address) as channel:
        assert health(channel) == health(channel, "callprep.v1.CallprepService") == "SERVING"
        assert refusal(health, channel, "other").code == grpc.StatusCode.NOT_FOUND
        check = channel.unary_unary("/grpc.health.v1.Health/Check")
        assert refusal(check, b"\xff\xff").reason == "MALFORMED"


@pytest.mark.parametrize("workers", [1, 2])
def test_a_port_that_another_server_uses_is_an_error(address, workers):
    message = failed_start("--listen", address, "--workers", workers)
    assert f"cannot listen on {address}: Address already in use" in message


@pytest.mark.parametrize("shared", [False, True])
def test_a_port_is_taken_even_before_its_workers_listen(shared):
    with contextlib.ExitStack() as held:
        claimed = ports.claim(Address("127.0.0.1", 0), shared=True, held=held)
        with pytest.raises(StartError, match="already in use"):
            ports.claim(claimed, shared=shared, held=held)


@pytest.mark.parametrize("text", ["50051", ":50051", "127.0.0.1", "127.0.0.1:99999", "unix:"])
def test_a_mistyped_address_is_refused_with_an_example(text):
    with pytest.raises(StartError, match="HOST:PORT"):
        Address.parse(text)


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        (("--workers", 2, "--listen", "unix:never-made"), "cannot share a Unix socket"),
        (("--otlp-endpoint", "127.0.0.1"), "http://"),
        (("--tls-client-ca", "ca.pem"), "needs --tls-cert"),
    ],
)
def test_flags_that_cannot_work_stop_the_start(flags, problem):
    assert problem in failed_start(*flags)


def test_a_unix_socket_serves_and_is_not_taken_over(tmp_path):
    path = tmp_path / "s"
    with socket.socket(socket.AF_UNIX) as left_from_a_crash:
        left_from_a_crash.bind(str(path))
    with serving("--listen", f"unix:{path}") as server, Client(server.address) as client:
        assert "already in use" in failed_start("--listen", server.address)
        assert client.resolve_model("openai:gpt-5-mini").model_id == "gpt-5-mini"


@pytest.mark.parametrize("workers", [1, 2])
def test_sigterm_fails_health_finishes_calls_and_exits_cleanly(tmp_path, workers):
    hold, held_stream = Hold(tmp_path / "call"), Hold(tmp_path / "exchange")
    with (
        rigged("--workers", workers, "--drain-delay", 1) as server,
        connect(server.address) as channel,
    ):
        watch = health_pb2_grpc.HealthStub(channel).Watch(health_pb2.HealthCheckRequest())
        assert next(watch).status == Health.SERVING
        in_flight = hold.occupy(channel)
        idle, reflection, busy = Stream(channel), Stream(channel, REFLECTION), Stream(channel)
        idle.exchange(START)
        reflection.exchange(b"")
        busy.send(held_stream.request)
        eventually(held_stream.started)

        server.process.terminate()
        assert [answer.status for answer in watch] == [Health.NOT_SERVING]
        assert health(channel) == "NOT_SERVING"
        assert b"Hello" in call(channel, "PruneJson", PRUNE)
        assert refusal(idle.receive).reason == refusal(reflection.receive).reason == "STREAM_CLOSED"
        assert server.process.poll() is None

        hold.release()
        held_stream.release()
        assert in_flight.result() == busy.receive() == b"released"
        assert refusal(busy.receive).reason == "STREAM_CLOSED"
        assert server.process.wait(10) == 0
        assert '"error"' not in server.log()


def test_a_drain_ends_at_its_timeout_whatever_is_in_flight(tmp_path):
    with rigged("--drain-timeout", 0.2) as server, connect(server.address) as channel:
        stuck = Hold(tmp_path / "never", 5 * MIB).occupy(channel)
        server.process.terminate()
        assert server.process.wait(10) == 0
        assert refusal(stuck.result).code == grpc.StatusCode.UNAVAILABLE


def test_a_dead_worker_is_replaced_with_the_last_good_config(tmp_path):
    config = tmp_path / "models.yaml"
    config.write_text(aliasing("first"))
    with serving("--workers", 2, "--config", config, *METRICS) as server:
        replace(config, aliasing("second"))
        eventually(lambda: server.log().count("config reloaded") == 3)  # The supervisor's too.
        replace(config, "providers: [")
        with connect(server.address) as channel:
            call(channel, "PruneJson", PRUNE)

        for pid in (killed := server.worker_pids()):
            os.kill(pid, signal.SIGKILL)
        eventually(lambda: len({*server.worker_pids()} - {*killed}) == 2)
        with connect(server.address) as channel:
            assert resolve(channel, "team:fast").model_id == "second"
        assert server.metric("callprep_worker_restarts_total") == 2
        assert server.metric("callprep_calls_total") == 2


def test_workers_share_the_port_and_none_outlives_its_parent():
    with serving("--workers", 2, "--log-level", "debug", *METRICS) as server:
        for _ in range(40):
            with connect(server.address) as channel:
                call(channel, "PruneJson", PRUNE)
        assert {event["pid"] for event in server.events("call")} == set(server.worker_pids())
        assert server.metric("callprep_calls_total", method="PruneJson") == 40
        assert server.metric("callprep_workers") == 2

        children = psutil.Process(server.process.pid).children(recursive=True)
        assert len(children) >= 2
        server.process.kill()
        eventually(lambda: all(map(ended, children)))


def test_the_clients_round_robin_uses_both_replicas_and_survives_one():
    with (
        serving(*METRICS) as first,
        serving(*METRICS) as second,
        Client([first.address, second.address]) as client,
    ):
        for _ in range(10):
            client.resolve_model("openai:gpt-5-mini")
        assert first.metric("callprep_calls_total") == second.metric("callprep_calls_total") == 5
        first.process.kill()
        first.process.wait()
        for _ in range(10):
            client.resolve_model("openai:gpt-5-mini")
        assert second.metric("callprep_calls_total") == 15
