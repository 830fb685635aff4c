"""Overload, deadlines and sizes, against a server whose large requests last until released."""

import asyncio

import grpc
import pytest

from callprep_server.limits import MAX_REQUEST_BYTES
from callprep_server.processes.worker import MAX_RECEIVE_BYTES
from callprep_server.rpc.arrivals import Arrivals
from callprep_server.rpc.scheduling import Scheduler
from callprep_server.rpc.shell import Shell
from callprep_server.rpc.streams import Streams
from tests.rpc.calls import (
    METRICS,
    MIB,
    PRUNE,
    SERVICE,
    START,
    Hold,
    Stream,
    begin,
    call,
    connect,
    health,
    refusal,
    resolve,
    rigged,
)
from tests.rpc.web import HTTP, post
from tests.support.serving import eventually


@pytest.fixture(scope="module")
def server():
    with rigged("--in-flight-mib", 16, "--streams-mib", 4, *METRICS) as running:
        yield running


@pytest.fixture
def channel(server):
    with connect(server.address) as opened:
        yield opened
    eventually(lambda: server.metric("callprep_in_flight_bytes") == 0)
    eventually(lambda: server.metric("callprep_streams") == 0)


def echo(size):
    return b"!echo".ljust(size, b"\0")


def test_a_request_past_the_limit_is_told_the_value_and_the_limit(channel):
    error = refusal(call, channel, "PruneMessages", bytes(MAX_REQUEST_BYTES + 1))
    assert (error.code, error.reason) == (grpc.StatusCode.INVALID_ARGUMENT, "LIMIT_EXCEEDED")
    assert error.metadata["value"] == str(MAX_REQUEST_BYTES + 1)
    assert error.metadata["limit"] == str(MAX_REQUEST_BYTES)


def test_a_request_far_past_the_limit_is_refused_by_grpc_with_both_figures(channel):
    error = refusal(call, channel, "PruneMessages", bytes(MAX_RECEIVE_BYTES + 1))
    assert error.code == grpc.StatusCode.RESOURCE_EXHAUSTED
    assert f"{MAX_RECEIVE_BYTES + 1} vs. {MAX_RECEIVE_BYTES}" in error.message


def test_an_idle_worker_takes_a_request_larger_than_its_bytes_in_flight(channel):
    assert len(call(channel, "PruneJson", echo(17 * MIB))) == 17 * MIB


def test_a_compressed_request_is_answered(channel):
    assert b"Hello" in call(channel, "PruneJson", PRUNE, compression=grpc.Compression.Gzip)


def test_a_call_with_no_request_is_malformed(channel):
    error = refusal(channel.stream_unary(SERVICE + "PruneJson"), iter([]), timeout=30)
    assert error.reason == "MALFORMED"


def test_a_huge_echo_in_an_error_does_not_change_its_status(channel):
    for _ in range(20):
        assert refusal(resolve, channel, "😀" * 200 + ":" + "é" * 200).reason == "NO_SUCH_PROVIDER"


def test_a_huge_request_stalls_neither_small_nor_large_ones(channel, tmp_path):
    hold = Hold(tmp_path / "huge", 8 * MIB)
    huge = hold.occupy(channel)
    assert b"Hello" in call(channel, "PruneJson", PRUNE)
    assert len(call(channel, "PruneJson", echo(MIB))) == MIB
    assert not huge.done()
    hold.release()
    assert huge.result() == b"released"


def test_overload_sheds_large_requests_while_health_answers(channel, tmp_path):
    hold = Hold(tmp_path / "huge", 15 * MIB)
    huge = hold.occupy(channel)
    error = refusal(call, channel, "PruneJson", echo(2 * MIB))
    assert (error.code, error.reason) == (grpc.StatusCode.RESOURCE_EXHAUSTED, "OVERLOADED")
    assert (error.metadata["value"], error.metadata["limit"]) == (str(17 * MIB), str(16 * MIB))
    assert health(channel) == "SERVING"
    hold.release()
    huge.result()
    assert call(channel, "PruneJson", echo(2 * MIB))


def test_work_whose_deadline_passes_in_the_queue_is_dropped(server, channel, tmp_path):
    first, late = Hold(tmp_path / "first", 5 * MIB), Hold(tmp_path / "late", 5 * MIB)
    abandoned = server.metric("callprep_errors_total", reason="ABANDONED")
    running = first.occupy(channel)
    queued = begin(channel, late.request, timeout=1)
    eventually(lambda: server.metric("callprep_in_flight_bytes") == 10 * MIB)
    assert refusal(queued.result).code == grpc.StatusCode.DEADLINE_EXCEEDED
    eventually(lambda: server.metric("callprep_in_flight_bytes") == 5 * MIB)
    first.release()
    running.result()
    assert call(channel, "PruneJson", echo(5 * MIB))
    assert not late.started()
    assert server.metric("callprep_errors_total", reason="ABANDONED") == abandoned + 1


@pytest.mark.parametrize("outlasts", [False, True])
def test_no_work_is_started_for_a_call_that_arrives_after_its_deadline(outlasts):
    started = []

    class Late:
        def time_remaining(self):
            return 0

        async def read(self):
            return PRUNE

    async def answer():
        shell = Shell(None, Arrivals(1), Scheduler(1), Streams(1, 1))
        in_haste = started.append if outlasts else None
        await shell.unary(started.append, lambda *_: None, in_haste)(Late())

    with pytest.raises(TimeoutError):
        asyncio.run(answer())
    assert not started


def test_an_adapter_whose_deadline_is_near_gets_the_hasty_answer(channel, tmp_path):
    hold = Hold(tmp_path / "slow")
    try:
        assert call(channel, "AdaptCall", hold.request, timeout=1) == b"hasty"
    finally:
        hold.release()


def test_so_does_one_that_calls_over_http(tmp_path):
    hold = Hold(tmp_path / "slow")
    with rigged(*HTTP) as server:
        answer = post(server, "AdaptCall", hold.request, connect_timeout_ms="1000")
        hold.release()
    assert answer.body == b"hasty"


def test_work_that_was_given_up_on_counts_until_it_ends(server, channel, tmp_path):
    hold = Hold(tmp_path / "huge", 15 * MIB)
    abandoned = server.metric("callprep_errors_total", reason="ABANDONED")
    hold.occupy(channel).cancel()
    eventually(lambda: server.metric("callprep_errors_total", reason="ABANDONED") > abandoned)
    assert refusal(call, channel, "PruneJson", echo(2 * MIB)).reason == "OVERLOADED"
    hold.release()


def test_the_longest_idle_stream_makes_room_for_others(channel):
    first, second, third = Stream(channel), Stream(channel), Stream(channel)
    first.exchange(echo(MIB))
    second.exchange(echo(MIB))
    first.exchange(echo(MIB))
    third.exchange(echo(2 * MIB))
    error = refusal(second.receive)
    assert (error.code, error.reason) == (grpc.StatusCode.UNAVAILABLE, "STREAM_CLOSED")
    assert "memory" in error.message
    assert third.exchange(b"!echo") == b"!echo"


def test_a_stream_closed_under_an_unread_answer_gets_the_answer_and_the_reason(server, channel):
    slow = Stream(channel)
    slow.send(echo(30 * MIB))
    eventually(lambda: server.metric("callprep_stream_bytes") == 30 * MIB)
    Stream(channel).exchange(START)
    assert len(slow.receive()) == 30 * MIB
    assert refusal(slow.receive).reason == "STREAM_CLOSED"


def test_a_refusal_ends_its_stream(channel):
    stream = Stream(channel)
    stream.exchange(START)
    assert refusal(stream.exchange, b"\xff\xff").reason == "MALFORMED"


def test_a_stream_that_its_caller_ends_is_ok(channel):
    stream = Stream(channel)
    stream.exchange(START)
    stream.close()
    assert stream.call.code() == grpc.StatusCode.OK


@pytest.fixture(scope="module")
def tight():
    with rigged("--stream-idle", 0.3, "--memory-mib", 1) as it, connect(it.address) as opened:
        yield opened


def test_an_idle_stream_is_closed_but_not_one_at_work(tight, tmp_path):
    hold = Hold(tmp_path / "slow")
    busy = Stream(tight)
    busy.send(hold.request)
    eventually(hold.started)
    idle = Stream(tight)
    idle.exchange(START)
    error = refusal(idle.receive)
    assert (error.reason, "idle" in error.message) == ("STREAM_CLOSED", True)
    hold.release()
    assert busy.receive() == b"released"


def test_past_the_memory_ceiling_all_slow_arrivals_but_the_oldest_are_shed(tight):
    oldest = Stream(tight, SERVICE + "PruneJson")
    assert health(tight) == "SERVING"
    newer = Stream(tight, SERVICE + "PruneJson")
    assert refusal(newer.receive).reason == "OVERLOADED"
    assert oldest.exchange(b"!echo") == b"!echo"
