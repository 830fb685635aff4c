"""`callprep proxy` beside `cliff serve`, and its memory under many open streams."""

import contextlib
import http.client
import json
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import reporting
from benchmarks.reporting import Verdict, duration, size, times
from benchmarks.speed import runs
from benchmarks.speed.measuring import Pace, _cpu_seconds, agree
from benchmarks.speed.servers import Server, post
from tests.conformance.crowds import Sink
from tests.proxy import rig
from tests.stress.process import memory
from tests.support.serving import eventually

_MOST_RATIO, _STREAMS, _MOST_BYTES = 0.5, 500, 1024 * 2**20  # The default of --memory-mib.


@contextlib.contextmanager
def _cliff(provider: str, budget: int, home: str) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()
    words = [str(Path(sys.executable).with_name("cliff")), "serve", f"--threshold={budget}"]
    words += [f"--host={address[0]}", f"--port={address[1]}"]
    words += [f"--{name}-upstream={provider}" for name in ("anthropic", "openai")]

    def is_up() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(address) == 0

    quiet = subprocess.DEVNULL
    with subprocess.Popen(words, env={"HOME": home}, stdout=quiet, stderr=quiet) as process:
        try:
            eventually(is_up)
            yield Server("cliff", "{}:{}".format(*address), process)
        finally:
            process.kill()


def proxy(pace: Pace) -> list[Verdict]:
    """The proxy.

    Every step of a real run is posted to a provider on loopback that does no work: directly, and
    through each proxy with the same budget, in turns. The delay is the median, over the run's last
    steps, of what a proxy adds to the direct call. CPU is the proxy's mean over the same steps.

    Then 500 conversations each hold a stream open, on one worker with default limits.
    """
    rows, verdicts = [], []
    for label, run in runs.small_and_large(pace.quick).items():
        (ours, our_cpu), (theirs, their_cpu) = _added(run)
        rows.append([label, *map(duration, (ours, theirs, our_cpu, their_cpu))])
        if len(run.ends) > run.timed + 10:
            work, target = "A late step through the proxy", f"At most {_MOST_RATIO}x cliff's delay"
            ratio = ours / theirs
            verdicts.append(Verdict(work, target, times(ratio), ratio <= _MOST_RATIO, label))
    reporting.table(["Run", "callprep adds", "cliff adds", "callprep's CPU", "cliff's CPU"], rows)
    count = 20 if pace.quick else _STREAMS
    sizes = [_open_streams(count, steps) for steps in (1, 80)]
    reporting.table(["Each body", "Idle", "Peak"], [list(map(size, row)) for row in sizes])
    peak = sizes[-1][-1]
    work, target = f"{count} open streams", f"At most {size(_MOST_BYTES)}"
    return [*verdicts, Verdict(work, target, size(peak), peak <= _MOST_BYTES)]


def _added(run: runs.Run) -> list[tuple[float, float]]:
    """The delay and the CPU of a late step, for callprep and for cliff."""
    with contextlib.ExitStack() as stack:
        provider = stack.enter_context(Sink())
        home = stack.enter_context(tempfile.TemporaryDirectory())
        flags = ["--config", rig.config(Path(home), provider.url), "--max-input-tokens", run.budget]
        ours = stack.enter_context(rig.proxying(*flags))
        theirs = stack.enter_context(_cliff(provider.url, run.budget, home))
        direct = http.client.HTTPConnection("127.0.0.1", provider.server_port)
        ways = [
            (server, http.client.HTTPConnection(server.address), path, [], [])
            for server, path in ((ours, rig.MESSAGES), (theirs, "/v1/messages"))
        ]
        for step, end in enumerate(run.ends):
            body = json.dumps(run.body(end)).encode()
            base = _timed(direct, "/v1/messages", body)
            for server, connection, path, delays, cpus in ways[:: 1 if step % 2 else -1]:
                provider.body, before = b"", _cpu_seconds(server)
                delays.append(_timed(connection, path, body) - base)
                cpus.append(_cpu_seconds(server) - before)
                agree("the call reaches the provider", True, bool(provider.body))
                agree("a long history is cut", True, len(provider.body) < 6 * run.budget)
        late = slice(-run.timed, None)
        return [(statistics.median(w[3][late]), statistics.fmean(w[4][late])) for w in ways]


def _timed(connection: http.client.HTTPConnection, path: str, body: bytes) -> float:
    started = time.perf_counter()
    post(connection, path, body)
    return time.perf_counter() - started


def _open_streams(count: int, steps: int) -> tuple[int, int, int]:
    """The bytes of a body, of the idle proxy, and of the proxy at its peak."""
    with contextlib.ExitStack() as stack:
        provider = stack.enter_context(contextlib.closing(rig.ByHand()))
        config = rig.config(Path(stack.enter_context(tempfile.TemporaryDirectory())), provider.url)
        server = stack.enter_context(rig.proxying("--config", config, "--max-input-tokens", 30_000))
        idle, streams = memory(server), []
        for number in range(count):
            body = rig.history(steps, task=f"Read book {number}.")
            caller = stack.enter_context(contextlib.closing(rig.send(server, rig.MESSAGES, body)))
            peer = stack.enter_context(provider.open_stream(b"data: 1\n\n"))
            streams.append((peer, stack.enter_context(caller.getresponse())))
        for peer, answer in streams:
            peer.sendall(rig.chunk(b"data: 2\n\n") + rig.chunk(b""))
            agree("a stream is relayed", b"data: 1\n\ndata: 2\n\n", answer.read())
        return len(json.dumps(body)), idle, memory(server, "VmHWM")
