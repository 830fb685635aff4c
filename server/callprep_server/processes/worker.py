"""One process that serves. It listens only once it is warm, and lets calls finish before it exits.

SIGTERM turns health to `NOT_SERVING` and waits for balancers to notice before it stops taking
calls. SIGINT, or the death of the supervisor, does not wait.
"""

import asyncio
import contextlib
import gc
import logging
import multiprocessing
import os
import signal
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

import grpc
import uvloop

from callprep_server.errors import StartError
from callprep_server.limits import MAX_REQUEST_BYTES
from callprep_server.rpc import memory
from callprep_server.rpc.arrivals import Arrivals
from callprep_server.rpc.origins import Origins
from callprep_server.rpc.scheduling import Scheduler
from callprep_server.rpc.servicer import (
    SERVICE_NAME,
    STREAM_METHODS,
    UNARY_METHODS,
    Reply,
    hasty_work_of,
    work_of,
)
from callprep_server.rpc.shell import Recorder, Shell
from callprep_server.rpc.standard import REFLECTION_NAMES, Health, Reflection
from callprep_server.rpc.statuses import Rpc
from callprep_server.rpc.streams import Streams
from callprep_server.runtime import logs
from callprep_server.runtime.metrics import REFLECTION_METHOD, Counters, WorkerMetrics
from callprep_server.runtime.settings import Address, Settings
from callprep_server.runtime.watched import WatchedFiles
from callprep_server.service import DEFAULT_CACHE_BYTES, Service

if TYPE_CHECKING:
    from callprep_server.proxy.server import Proxy
    from callprep_server.runtime.http import HttpServer

# gRPC refuses a message past this by its length prefix, unread, but without an `ErrorInfo`. It is
# above the service's own limit, so that a request that is only somewhat too large gets one.
MAX_RECEIVE_BYTES = MAX_REQUEST_BYTES * 5 // 4

_TICK_SECONDS = 0.05

_log = logging.getLogger(__name__)


def work(
    settings: Settings, files: WatchedFiles, row: WorkerMetrics, ready: Callable[[], None]
) -> None:
    """Serve until told to stop. `ready` is called once calls are being answered."""
    cache_bytes = DEFAULT_CACHE_BYTES if settings.cache_bytes is None else settings.cache_bytes
    service = Service(files.config.current, cache_bytes, settings.conversation_bytes)
    if not (settings.proxy and settings.proxy.servers):
        service.warm_up()
    files.poll()
    gc.freeze()  # What is loaded by now stays, so collections need not go over it.
    memory.trim_above(settings.memory_bytes // 4)
    # A small call needs the interpreter several times, and each time waits this long for a thread
    # that is busy with a large one. The default is 5 ms.
    sys.setswitchinterval(0.0002)
    worker = _Worker(settings, files, row)
    with contextlib.ExitStack() as cleanup:
        recorders: list[Callable[[str], Recorder]] = [worker.counters.recorder]
        if settings.log_level == "debug":
            recorders.append(logs.recorder)
        if settings.otlp_endpoint:
            from callprep_server.runtime.tracing import Tracing

            tracing = cleanup.enter_context(contextlib.closing(Tracing(settings.otlp_endpoint)))
            recorders.append(tracing.recorder)
        uvloop.run(worker.serve(service, recorders, ready))
    if worker.busy:
        _log.warning("exiting with work unfinished")
        os._exit(0)  # An ordinary exit would wait for its thread, though its caller has gone.


class _Worker:
    def __init__(self, settings: Settings, files: WatchedFiles, row: WorkerMetrics) -> None:
        self._settings = settings
        self._files = files
        self._row = row
        self.counters = Counters(row)
        self._arrivals = Arrivals(settings.memory_bytes)
        self._health = Health(self._arrivals)
        self._hurry = asyncio.Event()
        self._scheduler = Scheduler(settings.in_flight_bytes)
        self._streams = Streams(settings.stream_bytes, settings.stream_idle)
        self._shell = Shell(files.tokens, self._arrivals, self._scheduler, self._streams)
        self._failures = files.failures()

    @property
    def busy(self) -> bool:
        return self._scheduler.in_flight > 0

    async def serve(
        self,
        service: Service,
        recorders: list[Callable[[str], Recorder]],
        ready: Callable[[], None],
    ) -> None:
        settings, certificates = self._settings, self._files.certificates
        tls = certificates.credentials() if certificates else None

        def recorder(method: str) -> Recorder:
            return _each([make(method) for make in recorders])

        servers = []
        if not settings.proxy:
            servers.append(self._listen(settings.listen, tls))
            self._route(servers[0], service, recorder)
        if settings.health_listen:
            servers.append(self._listen(settings.health_listen, None))
        self._heed_signals()
        http: HttpServer | Proxy | None = None
        if settings.proxy:
            http = await self._start_proxy(service, recorder)
        elif settings.http_listen:
            http = await self._start_http(settings.http_listen, service, recorder)
        for server in servers:
            await server.start()
        self._tick()
        self._files.follow()
        ready()

        await self._health.draining.wait()
        _log.info("draining")
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._hurry.wait(), settings.drain_delay)
        await self._turn_callers_away()
        stopping = [server.stop(settings.drain_timeout) for server in servers]
        await asyncio.gather(*stopping, *([http.stop()] if http else []))
        _log.info("stopped")

    async def _start_http(
        self, address: Address, service: Service, recorder: Callable[[str], Recorder]
    ) -> "HttpServer":
        from callprep_server.rpc.connect import Endpoints
        from callprep_server.runtime.http import HttpServer

        settings, draining = self._settings, self._health.draining
        origins = Origins(settings.http_origins, any_host=settings.takes_any_host(address))
        endpoints = Endpoints(service, self._shell, recorder, origins, draining)
        server = HttpServer(endpoints.answer, settings, draining, self._scheduler)
        await server.start(address, self._files.certificates)
        return server

    async def _start_proxy(self, service: Service, recorder: Callable[[str], Recorder]) -> "Proxy":
        from callprep_server.proxy.backends import InProcess
        from callprep_server.proxy.server import Proxy

        files, scheduler = self._files, self._scheduler
        own = InProcess(service, scheduler, recorder("AdaptCall"))
        draining, totals = self._health.draining, self._row.proxy
        proxy = Proxy(self._settings, files, own, self._arrivals, scheduler, draining, totals)
        await proxy.start()
        return proxy

    async def _turn_callers_away(self) -> None:
        """Answer new calls with `UNAVAILABLE` until they thin out, for half a second at most.

        Stopping answers the calls in gRPC's own queue with `CANCELLED`, which few clients retry.
        """
        self._streams.draining = True
        for _ in range(25):
            before = self._shell.turned_away
            await asyncio.sleep(0.02)
            if self._shell.turned_away == before:
                return

    def _listen(self, address: Address, tls: grpc.ServerCredentials | None) -> grpc.aio.Server:
        server = grpc.aio.server(
            options=[
                ("grpc.so_reuseport", int(self._settings.workers > 1)),
                ("grpc.max_receive_message_length", MAX_RECEIVE_BYTES),
                ("grpc.max_connection_age_ms", int(self._settings.connection_age * 1000)),
                # Small calls wait in gRPC's queue. Past these lengths it cancels some, then all.
                ("grpc.server.max_pending_requests", 5_000),
                ("grpc.server.max_pending_requests_hard_limit", 10_000),
                # Find callers that vanished, and let callers do the same.
                ("grpc.keepalive_time_ms", 60_000),
                ("grpc.keepalive_permit_without_calls", 1),
                ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
            ]
        )
        self._health.add_to(server)
        try:
            if tls:
                server.add_secure_port(str(address), tls)
            else:
                server.add_insecure_port(str(address))
        except RuntimeError:
            raise StartError(f"cannot listen on {address}; gRPC's message above says why") from None
        return server

    def _route(
        self, server: grpc.aio.Server, service: Service, recorder: Callable[[str], Recorder]
    ) -> None:
        shell = self._shell
        own = {
            name: shell.grpc_unary(
                work_of(service, name), recorder(name), hasty_work_of(service, name)
            )
            for name in UNARY_METHODS
        }
        for name, opener in STREAM_METHODS.items():
            own[name] = shell.stream(getattr(service, opener), recorder(name))
        reflection = {REFLECTION_METHOD: shell.stream(Reflection, recorder(REFLECTION_METHOD))}
        routes = {SERVICE_NAME: own} | dict.fromkeys(REFLECTION_NAMES, reflection)
        server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(*route) for route in routes.items()]
        )

    def _heed_signals(self) -> None:
        loop = asyncio.get_running_loop()

        def hurry() -> None:
            self._health.draining.set()
            self._hurry.set()

        loop.add_signal_handler(signal.SIGTERM, self._health.draining.set)
        loop.add_signal_handler(signal.SIGINT, hurry)
        if parent := multiprocessing.parent_process():

            def orphaned() -> None:
                loop.remove_reader(parent.sentinel)
                hurry()

            loop.add_reader(parent.sentinel, orphaned)

    def _tick(self) -> None:
        """The chores that would otherwise cost every call a timer or a gauge update."""
        asyncio.get_running_loop().call_later(_TICK_SECONDS, self._tick)
        self._arrivals.sweep()
        self._streams.sweep()
        row, failures = self._row, self._files.failures()
        for index, count in enumerate(failures):
            row.reload_failures[index] += count - self._failures[index]
        self._failures = failures
        self.counters.serve(self._files.config.current().revision)
        row.in_flight_bytes = self._scheduler.in_flight
        row.streams, row.stream_bytes = self._streams.count, self._streams.size


def _each(recorders: list[Recorder]) -> Recorder:
    def record(call: Rpc | None, seconds: float, reply: Reply | None) -> None:
        for recorder in recorders:
            recorder(call, seconds, reply)

    return record if len(recorders) > 1 else recorders[0]
