"""Prometheus metrics, summed over workers. Every label is fixed here or comes from the config.

Each worker adds to its own row of numbers in shared memory, from its event loop alone, so an update
takes no lock. A worker that replaces another goes on in the same row, so no counter ever falls.
prometheus-client's multiprocess mode would keep a series for every config revision ever served.
"""

import ctypes
import itertools
import multiprocessing
from bisect import bisect_left
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Metric, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from callprep_server.errors import Refusal
from callprep_server.rpc.servicer import STREAM_METHODS, UNARY_METHODS, Reply
from callprep_server.rpc.shell import Recorder
from callprep_server.rpc.statuses import CODES
from callprep_server.runtime import aliases
from callprep_server.runtime.ports import blaming
from callprep_server.runtime.settings import Address

REFLECTION_METHOD = "ServerReflectionInfo"
ABANDONED = "ABANDONED"

_METHODS = (*UNARY_METHODS, *STREAM_METHODS, REFLECTION_METHOD)
_REASONS = (*CODES, ABANDONED)
_FILES = ("config", "tokens", "tls")
_BOUNDS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)


class _MethodCounts(ctypes.Structure):
    _fields_ = (
        ("buckets", ctypes.c_uint64 * (len(_BOUNDS) + 1)),
        ("errors", ctypes.c_uint64 * len(_REASONS)),
        ("seconds", ctypes.c_double),
        ("tokens_saved", ctypes.c_uint64),
        ("tokens_invalidated", ctypes.c_uint64),
    )


_PROXY_TOTALS = {
    "calls": "Model calls that a provider accepted.",
    "unprepared_calls": "Those that callprep did not prepare.",
    "budgeted_calls": "Those that had a budget.",
    "shortened_calls": "Those whose history was shortened, or in shadow would have been.",
    "cuts": "Those with a new cut, which the provider's cache did not have.",
    "tokens_before": "Input tokens of prepared calls as they came, by callprep's count.",
    "tokens_after": "The same after the cuts.",
    "priced_calls": "Calls with the provider's usage and a known price.",
    "input_dollars": "What their input cost.",
    "uncut_input_dollars": "An estimate of what it would have cost uncut.",
}


class ProxyTotals(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_double) for name in _PROXY_TOTALS)


class WorkerMetrics(ctypes.Structure):
    """One worker's numbers. `revision` is empty while the worker is not serving."""

    _fields_ = (
        ("methods", _MethodCounts * len(_METHODS)),
        ("aliases", aliases.AliasTable),
        ("proxy", ProxyTotals),
        ("reload_failures", ctypes.c_uint64 * len(_FILES)),
        ("restarts", ctypes.c_uint64),
        ("in_flight_bytes", ctypes.c_uint64),
        ("streams", ctypes.c_uint64),
        ("stream_bytes", ctypes.c_uint64),
        ("revision", ctypes.c_char * 128),
    )

    def vacate(self) -> None:
        self.revision = b""
        self.in_flight_bytes = self.streams = self.stream_bytes = 0


class Counters:
    """Writes one worker's row."""

    def __init__(self, row: WorkerMetrics) -> None:
        self._row = row
        self._aliases = aliases.AliasCounter(row.aliases)

    def serve(self, revision: str) -> None:
        if self._row.revision != revision.encode():
            self._row.revision = revision.encode()
            self._aliases.config_changed()

    def recorder(self, method: str) -> Recorder:
        counts = self._row.methods[_METHODS.index(method)]
        buckets, errors = counts.buckets, counts.errors

        def record(_: object, seconds: float, reply: Reply | None) -> None:
            buckets[bisect_left(_BOUNDS, seconds)] += 1
            counts.seconds += seconds
            if reply is None or isinstance(reply, Refusal):
                errors[_REASONS.index(reply.reason if reply else ABANDONED)] += 1
                return
            if reply.tokens_saved > 0:
                counts.tokens_saved += reply.tokens_saved
            if reply.tokens_invalidated > 0:
                counts.tokens_invalidated += reply.tokens_invalidated
            if reply.alias:
                self._aliases.count(reply)

        return record


def shared_row() -> WorkerMetrics:
    """A row that stays shared when it is passed to a new process."""
    row: WorkerMetrics = multiprocessing.get_context("spawn").RawValue(WorkerMetrics)
    return row


def expose(rows: list[WorkerMetrics], address: Address, is_proxy: bool) -> Address:
    """Serve the sums over HTTP from a thread, and give the address with its real port."""
    registry = CollectorRegistry()
    registry.register(_Sums(rows, is_proxy))
    with blaming(address):
        server, _ = start_http_server(address.port, address.host, registry)
    return Address(address.host, server.server_port)


class _Sums(Collector):
    def __init__(self, rows: list[WorkerMetrics], is_proxy: bool = False) -> None:
        self._rows, self._is_proxy = rows, is_proxy

    def collect(self) -> Iterator[Metric]:
        yield from self._of_calls()
        yield from aliases.collect(row.aliases for row in self._rows)
        for name, meaning in _PROXY_TOTALS.items() if self._is_proxy else ():
            total = sum(getattr(row.proxy, name) for row in self._rows)
            yield CounterMetricFamily(f"callprep_proxy_{name}", meaning, total)
        failures = CounterMetricFamily(
            "callprep_reload_failures", "Changes that a worker refused to load.", labels=["file"]
        )
        for index, file in enumerate(_FILES):
            failures.add_metric([file], sum(row.reload_failures[index] for row in self._rows))
        yield failures

        serving = [row.revision.decode() for row in self._rows if row.revision]
        revisions = GaugeMetricFamily(
            "callprep_config_revision", "Workers that serve each revision.", labels=["revision"]
        )
        for revision in sorted(set(serving)):
            revisions.add_metric([revision], serving.count(revision))
        yield revisions
        yield GaugeMetricFamily("callprep_workers", "Workers that are serving.", len(serving))
        yield CounterMetricFamily(
            "callprep_worker_restarts", "Workers replaced.", sum(r.restarts for r in self._rows)
        )
        for name, meaning in (
            ("in_flight_bytes", "Bytes of the requests that wait for a thread or have one."),
            ("streams", "Open streams."),
            ("stream_bytes", "Bytes that open streams hold."),
        ):
            total = sum(getattr(row, name) for row in self._rows)
            yield GaugeMetricFamily(f"callprep_{name}", meaning, total)

    def _of_calls(self) -> list[Metric]:
        calls = CounterMetricFamily(
            "callprep_calls", "Calls, or exchanges of a stream.", labels=["method"]
        )
        latency = HistogramMetricFamily(
            "callprep_call_seconds", "Time until the answer was ready.", labels=["method"]
        )
        errors = CounterMetricFamily(
            "callprep_errors", "Calls that failed.", labels=["method", "reason"]
        )
        saved = CounterMetricFamily(
            "callprep_tokens_saved", "Tokens pruned, where they were counted.", labels=["method"]
        )
        invalidated = CounterMetricFamily(
            "callprep_tokens_invalidated",
            "Cached tokens that cuts made the provider read anew.",
            labels=["method"],
        )
        for index, method in enumerate(_METHODS):
            counts = [row.methods[index] for row in self._rows]
            buckets = map(sum, zip(*(c.buckets for c in counts), strict=True))
            running = list(itertools.accumulate(buckets))
            bounds = [*(str(float(bound)) for bound in _BOUNDS), "+Inf"]
            calls.add_metric([method], running[-1])
            latency.add_metric(
                [method], list(zip(bounds, running, strict=True)), sum(c.seconds for c in counts)
            )
            for place, reason in enumerate(_REASONS):
                errors.add_metric([method, reason], sum(c.errors[place] for c in counts))
            if method.startswith(("Prune", "Prepare", "Adapt")):
                saved.add_metric([method], sum(c.tokens_saved for c in counts))
                invalidated.add_metric([method], sum(c.tokens_invalidated for c in counts))
        return [calls, latency, errors, saved, invalidated]
