import asyncio
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from callprep import AsyncClient, CallprepError, Client
from callprep._connection import Connection
from tests.client.conftest import Scripted
from tests.client.samples import history, step, user
from tests.support.certificates import Authority
from tests.support.data import ROOT
from tests.support.serving import eventually, serving

HELLO = [user("Hi")]
TOKEN = "a-long-enough-token-0123456789"


def test_failures_that_may_pass_are_tried_again(connect, scripted):
    scripted.faults = [grpc.StatusCode.UNAVAILABLE, "OVERLOADED", grpc.StatusCode.CANCELLED]
    assert connect(scripted.address).prune_messages(HELLO).messages == HELLO
    assert len(scripted.requests) == 4


@pytest.mark.parametrize("fault", ["INTERNAL", "MALFORMED", grpc.StatusCode.RESOURCE_EXHAUSTED])
def test_other_failures_are_not(connect, scripted, fault):
    scripted.faults = [fault]
    with pytest.raises(CallprepError) as caught:
        connect(scripted.address).prune_messages(HELLO)
    assert caught.value.reason == getattr(fault, "name", fault)
    assert len(scripted.requests) == 1


def test_an_overloaded_server_is_tried_with_growing_pauses_and_then_reported(connect, scripted):
    scripted.faults = ["OVERLOADED"] * 100
    with pytest.raises(CallprepError) as caught:
        connect(scripted.address, retry_for=0.3).prune_messages(HELLO)
    assert caught.value.reason == "OVERLOADED"
    assert len(scripted.requests) <= 6


def test_a_call_has_a_deadline(connect, scripted):
    scripted.faults = ["hang"]
    with pytest.raises(CallprepError) as caught:
        connect(scripted.address, timeout=0.2).prune_messages(HELLO)
    assert caught.value.code is grpc.StatusCode.DEADLINE_EXCEEDED


def test_a_server_that_is_not_there_is_unavailable(connect, tmp_path):
    client = connect(f"unix:{tmp_path}/none", retry_for=0.1)
    for prune in (client.prune_messages, client.conversation().prune):
        with pytest.raises(CallprepError, match="none") as caught:
            prune(HELLO)
        assert caught.value.code is grpc.StatusCode.UNAVAILABLE


def test_a_closed_client_says_so(connect, address):
    client = connect(address)
    run = client.conversation()
    run.prune(HELLO)
    client.close()
    for prune in (client.prune_messages, run.prune):
        with pytest.raises(CallprepError, match="closed"):
            prune(HELLO)


def test_an_async_client_goes_on_in_a_new_event_loop_but_serves_one_at_a_time(address, loop):
    client = AsyncClient(address)
    run = client.conversation()
    for _ in range(2):
        assert asyncio.run(run.prune(HELLO)).messages == HELLO
    asyncio.run_coroutine_threadsafe(client.prune_messages(HELLO), loop).result()
    with pytest.raises(CallprepError, match="each event loop"):
        asyncio.run(client.prune_messages(HELLO))


def test_addresses_take_turns_and_one_that_is_down_is_passed_over(connect, scripted):
    other = Scripted()
    client = connect([scripted.address, other.address], retry_for=0)
    for _ in range(6):
        client.prune_messages(HELLO)
    assert len(scripted.requests) == len(other.requests) == 3

    other.server.stop(None).wait()
    for _ in range(6):
        client.prune_messages(HELLO)
    assert len(scripted.requests) == 9


@pytest.mark.parametrize("by_name", [False, True], ids=["list", "one-name"])
def test_a_frozen_server_leaves_the_rotation(connect, scripted, by_name):
    with serving() as server:
        addresses = [server.address, scripted.address]
        # gRPC balances over an `ipv4:` target as it does over the addresses of a DNS name.
        client = connect(f"ipv4:{','.join(addresses)}" if by_name else addresses, timeout=1)

        def reaches_the_server():
            before = len(scripted.requests)
            client.prune_messages(HELLO)
            return len(scripted.requests) == before

        eventually(reaches_the_server)
        runs = [client.conversation() for _ in range(4)]
        calls = [client.prune_messages] * 6 + [run.prune for run in runs]
        assert all(call(HELLO).messages for call in calls)
        server.process.send_signal(signal.SIGSTOP)
        failures = []
        for call in calls:
            try:
                call(HELLO)
            except CallprepError as error:
                failures.append(error.reason)
        server.process.send_signal(signal.SIGCONT)
        assert failures == ["DEADLINE_EXCEEDED"]
        eventually(reaches_the_server)


@pytest.mark.parametrize(
    ("where", "kind", "parent", "outcomes"),
    [
        ("server", "async", "unused", {"works"}),
        ("server", "sync", "idle", {"works"}),
        ("server", "sync", "busy", {"works", "FAILED_PRECONDITION"}),
        ("embedded", "sync", "busy", {"works"}),
        ("embedded", "async", "busy", {"works"}),
    ],
)
def test_after_a_fork_a_client_works_or_raises(address, where, kind, parent, outcomes):
    place = address if where == "server" else where
    command = [sys.executable, "-m", "tests.client.forking", place, kind, parent]
    lines = subprocess.check_output(command, cwd=ROOT, text=True, timeout=100).splitlines()
    assert len(lines) == 4
    assert set(lines) <= outcomes


def test_no_call_fails_when_every_worker_is_killed(connect):
    with serving("--workers", 2) as server, ThreadPoolExecutor() as pool:
        client = connect(server.address)
        run = client.conversation(reasoning="all")
        messages = history(1)
        run.prune(messages)
        done, answers = threading.Event(), []

        def keep_calling():
            while not done.wait(0.005):
                answers.append(client.prune_messages(HELLO).messages)

        load = pool.submit(keep_calling)
        try:
            eventually(lambda: answers)
            for pid in server.worker_pids():
                os.kill(pid, signal.SIGKILL)
            messages += step(1)
            assert run.prune(messages) == client.prune_messages(messages, reasoning="all")
        finally:
            done.set()
        load.result()
        assert all(answer == HELLO for answer in answers)


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """A server on a Unix socket with mutual TLS and a token, and the settings that it takes."""
    folder = tmp_path_factory.mktemp("tls")
    authority = Authority(folder)
    server, caller = authority.issue("localhost"), authority.issue("caller")
    (folder / "tokens").write_text(TOKEN)
    flags = [
        "--tls-cert",
        server.cert_file,
        "--tls-key",
        server.key_file,
        "--tls-client-ca",
        authority.ca_file,
    ]
    with serving("--listen", f"unix:{folder}/s", "--token-file", folder / "tokens", *flags):
        yield {
            "address": f"unix:{folder}/s",
            "token": f"{TOKEN}\n",
            "ca_file": authority.ca_file,
            "cert_file": caller.cert_file,
            "key_file": caller.key_file,
            "server_name": "localhost",
            "retry_for": 0,
        }


def test_calls_and_streams_work_over_a_unix_socket_with_mutual_tls_and_a_token(connect, secured):
    client = connect(**secured)
    assert client.prune_messages(HELLO).messages == HELLO
    assert client.conversation().prune(HELLO).messages == HELLO


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        # grpc.aio loses the status if a write races the stream's end. A retry brings it.
        ({"token": "wrong", "retry_for": 10}, "UNAUTHENTICATED"),
        ({"token": None, "retry_for": 10}, "UNAUTHENTICATED"),
        ({"cert_file": None, "key_file": None}, "UNAVAILABLE"),
        ({"ca_file": None}, "UNAVAILABLE"),
        ({"server_name": "other"}, "UNAVAILABLE"),
    ],
)
def test_each_credential_is_needed(connect, secured, change, reason):
    client = connect(**secured | change)
    for prune in (client.prune_messages, client.conversation().prune):
        with pytest.raises(CallprepError) as caught:
            prune(HELLO)
        assert caught.value.reason == reason


# `Connection` only checks settings. Nothing connects to the addresses below.
@pytest.mark.parametrize(
    "address", ["callprep.invalid:1", "localhost.invalid:1", ["127.0.0.1:1", "callprep.invalid:1"]]
)
def test_a_token_does_not_leave_this_host_in_clear_by_accident(address):
    with pytest.raises(CallprepError, match="in clear") as caught:
        Connection(address, {"token": TOKEN})
    assert TOKEN not in str(caught.value)
    for consent in ("tls", "insecure"):
        assert Connection(address, {"token": TOKEN, consent: True}).metadata


@pytest.mark.parametrize("address", ["127.0.0.1:1", "[::1]:1", "localhost:1", "unix:callprep.sock"])
def test_a_token_may_go_in_clear_on_this_host(address):
    assert Connection(address, {"token": "t"}).metadata == (("authorization", "Bearer t"),)


@pytest.mark.parametrize(
    ("settings", "field"),
    [
        ({"address": []}, "address"),
        ({"address": "http://127.0.0.1:1"}, "address"),
        ({"timeout": None}, "timeout"),
        ({"token": "two\nlines"}, "token"),
        ({"token": ""}, "token"),
        ({"insecure": "false"}, "insecure"),
        ({"ca_file": "missing.pem"}, "ca_file"),
        ({"ca_file": os.devnull}, "ca_file"),
        ({"cafile": "ca.pem"}, "cafile"),
    ],
)
def test_a_bad_setting_is_refused_at_once(settings, field):
    with pytest.raises(CallprepError) as caught:
        Client(**settings)
    assert caught.value.metadata["field"] == field
