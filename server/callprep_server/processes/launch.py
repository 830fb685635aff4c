"""Run a command beside a proxy, and say at its end what the proxy did.

The command keeps the terminal and this process group. The proxy is a worker in a session of its
own, which the terminal's signals do not reach, and it logs to a file so as not to spoil the screen.
"""

import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from callprep_server.errors import StartError
from callprep_server.processes import supervisor
from callprep_server.processes.agents import Command
from callprep_server.runtime import metrics
from callprep_server.runtime.settings import Settings
from callprep_server.runtime.watched import WatchedFiles

_FROM_THE_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)
_PASSED_ON = (*_FROM_THE_KEYBOARD, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
_STOP_SECONDS = 10


def run(command: Command, settings: Settings) -> int:
    """The command's exit status, as a shell gives it."""
    files, row = WatchedFiles(settings), metrics.shared_row()
    handle, log = tempfile.mkstemp(".log", "callprep-")
    os.close(handle)
    proxy = multiprocessing.get_context("spawn").Process(
        target=_serve, args=(settings, files, row, log)
    )
    proxy.start()
    try:
        while not row.revision:
            if not proxy.is_alive():
                raise StartError(f"the proxy could not start; {log} says why")
            time.sleep(0.01)
        status = _wait_for(command)
    finally:
        if proxy.pid and proxy.is_alive():
            os.kill(proxy.pid, signal.SIGINT)
        proxy.join(_STOP_SECONDS)
        proxy.kill()
        if not (has_log := Path(log).stat().st_size):
            os.unlink(log)
    lines = summary(row.proxy, bool(settings.proxy and settings.proxy.options["shadow"]))
    lines += [f"The proxy's warnings are in {log}"] if has_log else []
    print("".join(f"callprep: {line}\n" for line in lines), end="", file=sys.stderr)
    return status


def _serve(settings: Settings, files: WatchedFiles, row: metrics.WorkerMetrics, log: str) -> None:
    os.setsid()
    with open(log, "a") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    supervisor.run_worker(settings, files, row)


def _wait_for(command: Command) -> int:
    try:
        child = subprocess.Popen(command.words, env=command.environ, close_fds=False)
    except OSError as error:
        print(f"callprep run: {command.words[0]}: {error.strerror}", file=sys.stderr)
        return 127 if isinstance(error, FileNotFoundError) else 126

    heeded = (*_PASSED_ON, signal.SIGCHLD)
    signal.signal(signal.SIGCHLD, lambda *_: None)  # macOS drops one that is ignored.
    signal.pthread_sigmask(signal.SIG_BLOCK, heeded)
    while (status := child.poll()) is None:
        if sys.platform == "darwin":  # It does not say who sent a signal.
            number, sender = signal.sigwait(heeded), 0
        else:
            info = signal.sigwaitinfo(heeded)
            number, sender = info.si_signo, info.si_pid
        # The terminal sends keyboard signals to the command itself, and a second Ctrl-C makes an
        # agent quit.
        if number in _PASSED_ON and (sender or number not in _FROM_THE_KEYBOARD):
            child.send_signal(number)
    return status if status >= 0 else 128 - status


def summary(totals: metrics.ProxyTotals, is_shadow: bool) -> list[str]:
    """The lines to print at the end."""
    if not totals.calls:
        return ["No model call went through the proxy and was accepted."]
    would = " would have been" if is_shadow else ""
    lines = [
        f"Calls: {totals.calls:,.0f}, of which {totals.shortened_calls:,.0f}{would} shortened. "
        f"Cuts: {totals.cuts:,.0f}.",
        f"Input tokens, by callprep's count: {totals.tokens_after:,.0f}{would} sent, "
        f"of {totals.tokens_before:,.0f}.",
    ]
    if totals.priced_calls:
        bill = f"Input bill at list prices: ${totals.input_dollars:,.2f}"
        if not is_shadow:
            bill += f", against an estimated ${totals.uncut_input_dollars:,.2f} uncut"
        is_partial = totals.priced_calls < totals.calls
        lines.append(bill + f", for {totals.priced_calls:,.0f} of the calls" * is_partial + ".")
    else:
        lines.append("Input bill: not known, as no call had both a usage and a price.")
    if totals.unprepared_calls:
        lines.append(
            f"Calls that went on unprepared: {totals.unprepared_calls:,.0f}. "
            "They were sent whole, and are not in the tokens or the bill above."
        )
    if not totals.budgeted_calls and totals.unprepared_calls < totals.calls:
        lines.append(
            "There was no budget. To choose one, add --record DIR and then run "
            "`callprep replay DIR`; give its answer as --max-input-tokens."
        )
    return lines
