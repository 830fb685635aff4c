"""Replay all the runs of a log, on every core if there is enough to do."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from contextlib import suppress
from itertools import islice
from pathlib import Path

from callprep_server.errors import Refusal
from callprep_server.registry import load
from callprep_server.replay import advice
from callprep_server.replay.replayer import Replayer, Result
from callprep_server.replay.runs import Run, Runs, Thread
from callprep_server.replay.setups import Choices

# With fewer, a worker takes longer to start than to do its share.
_BYTES_A_WORKER = 2 * 1024 * 1024
_TRACED_RUNS = 20
_TRACED_BYTES = 20 * 1024 * 1024  # The largest run is traced in any case.
_TYPICAL_SHARE = 0.25  # See `suitable_budgets`.

_replayer: Replayer  # A worker's own.


class Sweep:
    """The runs of one log, largest first."""

    def __init__(
        self, runs: Runs, threads: Sequence[Thread], config: Path | None, choices: Choices
    ) -> None:
        self._runs = runs
        self._threads = sorted(threads, key=lambda thread: -thread.size)
        self._replayer = Replayer(load(config), choices)
        self._size = sum(thread.size for thread in threads)
        self._workers = min(_cores(), len(threads), self._size // _BYTES_A_WORKER)
        self._pool = None
        if self._workers > 1:
            context = multiprocessing.get_context("spawn")
            self._pool = ProcessPoolExecutor(
                self._workers, context, _start_worker, (config, choices)
            )
            for _ in range(self._workers):
                self._pool.submit(int)  # All start now, though only one chooses the budgets.

    def close(self) -> None:
        """Let the workers go."""
        if self._pool:
            self._pool.shutdown(cancel_futures=True)

    def suitable_budgets(self) -> list[int]:
        """The budgets to try, chosen for a typical large run.

        That is the run at which larger ones make up a quarter of the bill. A run's bill goes with
        the square of its size.
        """
        larger = _TYPICAL_SHARE * sum(thread.size**2 for thread in self._threads)
        for thread in self._threads:
            if (larger := larger - thread.size**2) <= 0:
                run = self._runs.load(thread)
                if self._pool:  # Its workers load a vocabulary anyway, which takes a while.
                    budgets = self._pool.submit(_choose_budgets, run).result()
                else:
                    budgets = _budgets_for(self._replayer, run)
                if budgets is not None:
                    return budgets
        return []

    def replay(
        self, budgets: Sequence[int], traces: bool, progress: Callable[[float], None]
    ) -> Result:
        """Replay every run, telling `progress` the part that is done."""
        result, done, whole = Result(), 0, self._size
        if not self._pool:
            for size, run, is_traced in self._jobs(traces):

                def show(part: float, start: int = done, size: int = size) -> None:
                    progress((start + part * size) / whole)

                result.add(self._replayer.replay(run, budgets, is_traced, show))
                done += size
            return result

        jobs, sizes = self._jobs(traces), dict[Future[Result], int]()
        while True:
            for size, run, is_traced in islice(jobs, 2 * self._workers - len(sizes)):
                sizes[self._pool.submit(_replay, run, budgets, is_traced)] = size
            if not sizes:
                return result
            for future in wait(sizes, timeout=0.5, return_when=FIRST_COMPLETED).done:
                result.add(future.result())
                done += sizes.pop(future)
            progress(done / whole)

    def _jobs(self, traces: bool) -> Iterator[tuple[int, Run, bool]]:
        """Each run with its size, and whether it goes on the page."""
        before = 0
        for number, thread in enumerate(self._threads):
            has_room = number < _TRACED_RUNS and before + thread.size <= _TRACED_BYTES
            yield thread.size, self._runs.load(thread), traces and (has_room or not number)
            before += thread.size


def _budgets_for(replayer: Replayer, run: Run) -> list[int] | None:
    """The budgets that are worth trying on a run, or None if it has no call to replay."""
    with suppress(Refusal):  # It will be named when it is replayed.
        if steps := replayer.unpruned(run):
            sizes = [step.usage.tokens for step in steps]
            return advice.budgets_between(min(sizes), max(sizes), steps[-1].window)
    return None


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _start_worker(config: Path | None, choices: Choices) -> None:
    global _replayer
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends it at once, with no traceback.
    threading.Thread(target=_end_with_parent, daemon=True).start()
    _replayer = Replayer(load(config), choices)
    _replayer.warm_up()
    gc.freeze()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _choose_budgets(run: Run) -> list[int] | None:
    return _budgets_for(_replayer, run)


def _replay(run: Run, budgets: Sequence[int], traces: bool) -> Result:
    return _replayer.replay(run, budgets, traces)
