"""Start a server, and keep its workers running: one that dies is replaced.

Whatever can stop the start is checked before any worker exists. A single worker is this process
itself. Several are spawned, since gRPC does not survive a fork.
"""

import contextlib
import dataclasses
import importlib
import logging
import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Callable
from multiprocessing.process import BaseProcess

from callprep_server.errors import StartError
from callprep_server.processes import worker
from callprep_server.registry.config.reloading import POLL_SECONDS
from callprep_server.runtime import logs, metrics, ports
from callprep_server.runtime.settings import Settings
from callprep_server.runtime.watched import WatchedFiles

_WATCH_SECONDS = 0.05
# The least time between two starts of one worker, so that one that cannot start does not spin.
_RESTART_SECONDS = 1.0
# What a worker gets beyond its drain, to send its last spans and exit.
_EXIT_SECONDS = 5.0

_log = logging.getLogger(__name__)


def serve(settings: Settings) -> int:
    """Serve until a signal says to stop, and give the exit status."""
    logs.configure(settings.log_level)
    if settings.otlp_endpoint:
        try:
            importlib.import_module("callprep_server.runtime.tracing")
        except ImportError:
            raise StartError("--otlp-endpoint needs callprep's `tracing` extra") from None
    files = WatchedFiles(settings)
    rows = [metrics.shared_row() for _ in range(settings.workers)]
    shared = settings.workers > 1
    with contextlib.ExitStack() as held:
        http, health = settings.http_listen, settings.health_listen
        scraped = settings.metrics_listen
        settings = dataclasses.replace(
            settings,
            metrics_listen=scraped and metrics.expose(rows, scraped, bool(settings.proxy)),
            listen=ports.claim(settings.listen, shared=shared, held=held),
            http_listen=http and ports.claim(http, shared=shared, held=held),
            health_listen=health and ports.claim(health, shared=shared, held=held),
        )
        if shared:
            return _Supervisor(settings, files, rows).run(lambda: _announce(settings, files))
        worker.work(settings, files, rows[0], lambda: _announce(settings, files))
        return 0


def _announce(settings: Settings, files: WatchedFiles) -> None:
    addresses = {
        "address": settings.listen,
        "http_address": settings.http_listen,
        "health_address": settings.health_listen,
        "metrics_address": settings.metrics_listen,
    }
    fields = {name: str(address) for name, address in addresses.items() if address} | {
        "workers": settings.workers,
        "tls": bool(files.certificates),
        "authentication": bool(files.tokens or settings.tls_client_ca),
        "config_revision": files.config.current().revision,
    }
    _log.info("serving", extra={"fields": fields})


class _Supervisor:
    def __init__(
        self, settings: Settings, files: WatchedFiles, rows: list[metrics.WorkerMetrics]
    ) -> None:
        self._settings = settings
        self._files = files
        self._rows = rows
        self._workers: dict[int, BaseProcess] = {}
        self._started: dict[int, float] = {}
        self._signal: int | None = None

    def run(self, ready: Callable[[], None]) -> int:
        signal.signal(signal.SIGTERM, self._note)
        signal.signal(signal.SIGINT, self._note)
        try:
            for place in range(len(self._rows)):
                self._start(place)
            while not (self._signal or all(row.revision for row in self._rows)):
                time.sleep(_WATCH_SECONDS)
                if not (self._signal or all(w.is_alive() for w in self._workers.values())):
                    raise StartError("a worker could not start; the log above says why")
            if not self._signal:
                ready()
            polled = time.monotonic()
            while not self._signal:
                self._replace_dead()
                if time.monotonic() > polled + POLL_SECONDS:
                    self._files.poll()
                    polled = time.monotonic()
                time.sleep(_WATCH_SECONDS)
        finally:
            status = self._stop()
        return status

    def _note(self, number: int, _: object) -> None:
        self._signal = number

    def _start(self, place: int) -> None:
        process = multiprocessing.get_context("spawn").Process(
            target=run_worker, args=(self._settings, self._files, self._rows[place])
        )
        process.start()
        self._workers[place] = process
        self._started[place] = time.monotonic()

    def _replace_dead(self) -> None:
        for place, row in enumerate(self._rows):
            process = self._workers.get(place)
            if process and not process.is_alive():
                fields = {"worker": process.pid, "exit_status": process.exitcode}
                _log.error("a worker died", extra={"fields": fields})
                self._workers.pop(place).close()
                row.vacate()
            elif not process and time.monotonic() > self._started[place] + _RESTART_SECONDS:
                row.restarts += 1
                self._start(place)

    def _stop(self) -> int:
        """Pass the signal on and wait. A worker that outstays its drain is killed."""
        for process in self._workers.values():
            if process.pid and process.is_alive():
                os.kill(process.pid, self._signal or signal.SIGINT)
        allowed = self._settings.drain_delay + self._settings.drain_timeout + _EXIT_SECONDS
        deadline = time.monotonic() + allowed
        status = 0
        for process in self._workers.values():
            process.join(max(0, deadline - time.monotonic()))
            if process.is_alive():
                _log.error("a worker did not stop", extra={"fields": {"worker": process.pid}})
                process.kill()
                status = 1
        return status


def run_worker(settings: Settings, files: WatchedFiles, row: metrics.WorkerMetrics) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    logs.configure(settings.log_level)
    try:
        worker.work(settings, files, row, lambda: _log.info("worker started"))
    except StartError as error:
        _log.error("%s", error)
        sys.exit(1)
