"""A large request takes at most 8 times its size, and a crowd of them is shed, not buffered."""

import collections
import json
import statistics
import time
from concurrent.futures import ThreadPoolExecutor, wait

import grpc

from callprep.options import FORMATS, prune_options
from callprep.v1 import pruning_pb2 as pb
from tests.rpc.calls import MIB, PRUNE, begin, call, connect, health
from tests.stress.cases import Case, send
from tests.stress.process import forget_peak, memory
from tests.support.histories.generate import valid
from tests.support.routes import ROUTES
from tests.support.serving import serving
from tests.support.typed import to_proto

_SIZE = 48 * MIB
_CROWD = 40
_ADVISED = 2048 * MIB  # What docs/reference/limits.md says to give a worker.
_RULES = {"reasoning": "before-last-message", "tool_calls": "before-last-8-messages"}


def large(format, size, first_seed=0, **options):
    """A request of about `size` bytes of JSON, made of generated conversations end to end."""
    typed = format == "typed"
    route = next(route for route in ROUTES if route.format == ("ai-sdk" if typed else format))
    body, messages = valid(route, 0, typed=typed), []
    while size > 0:
        more = valid(route, first_seed + len(messages), typed=typed, bulky=True)[route.key]
        messages += more
        size -= len(_dump(more).encode())
    wire_options = prune_options(**options, **route.options)
    if typed:
        request = pb.PruneMessagesRequest(messages=map(to_proto, messages), options=wire_options)
    else:
        text = _dump(body | {route.key: messages})
        request = pb.PruneJsonRequest(json=text, format=FORMATS[format], options=wire_options)
    return Case("PruneMessages" if typed else "PruneJson", format, [request.SerializeToString()])


def _dump(value):
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace").decode()


def run(args, folder):
    for format in ("typed", *FORMATS):
        case = large(format, _SIZE, **_RULES, max_input_tokens=8_000_000)
        size = len(case.requests[0])
        with serving() as server, connect(server.address) as channel:
            forget_peak(server)
            idle = memory(server)
            error = send(channel, case, timeout=300)
            times = (memory(server, "VmHWM") - idle) / size
        yield (
            f"Peak memory for {size / MIB:.0f} MiB, {format}, with rules and a budget",
            error or f"{times:.1f} times the request, above an idle {idle / MIB:.0f} MiB",
            times <= 8 and not error,
        )
    yield _beside(case)
    yield _crowd(case)


def _beside(case):
    with serving() as server, connect(server.address) as channel, connect(server.address) as other:
        huge, waits = begin(other, case.requests[0], timeout=300), []
        while not huge.done():
            started = time.monotonic()
            call(channel, "PruneJson", PRUNE)
            waits.append((time.monotonic() - started) * 1000)
            time.sleep(0.01)
    median, *_, p99 = statistics.quantiles(waits, n=100)[49:]
    return (
        "Small calls to the worker that is pruning such a request",
        f"{median:.1f} ms at the median, {p99:.0f} ms at p99, {max(waits):.0f} ms at worst",
        max(waits) < 1000 and huge.code() == grpc.StatusCode.OK,
    )


def _crowd(case):
    def alone():
        with connect(server.address) as own:
            error = send(own, case, timeout=300)
        return error.reason if error else "OK"

    with serving() as server, connect(server.address) as probe, ThreadPoolExecutor(_CROWD) as pool:
        calls = [pool.submit(alone) for _ in range(_CROWD)]
        slowest = 0
        while wait(calls, 0.1).not_done:
            started = time.monotonic()
            assert health(probe) == "SERVING"
            slowest = max(slowest, time.monotonic() - started)
        peak = memory(server, "VmHWM")
    outcomes = collections.Counter(each.result() for each in calls)
    counts = ", ".join(f"{count} `{outcome}`" for outcome, count in outcomes.most_common())
    return (
        f"{_CROWD} such requests at once, to one worker",
        f"{counts}; health answered within {slowest:.1f} s; peak {peak / MIB:,.0f} MiB",
        set(outcomes) == {"OK", "OVERLOADED"} and peak < _ADVISED,
    )
