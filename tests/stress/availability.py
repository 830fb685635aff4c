"""A client with default settings sees no failed call through reloads, kills and restarts."""

import collections
import contextlib
import os
import signal
import threading
import time

from callprep import CallprepError, Client
from tests.rpc.balancer import balancing
from tests.rpc.calls import METRICS, aliasing, connect, replace, resolve
from tests.support.serving import eventually, serving

_CALLERS = 4
_BROKEN = ["providers: [", "", None, aliasing("x").replace("openai", "nowhere")]


def _step(number):
    call = {"toolCallId": f"c{number}", "toolName": "read"}
    output = {"type": "text", "value": "row " * 1000}
    return [
        {"role": "user", "content": "Go on"},
        {"role": "assistant", "content": [{"type": "tool-call", **call, "input": {}}]},
        {"role": "tool", "content": [{"type": "tool-result", **call, "output": output}]},
    ]


class _Load:
    """Agents that resolve an alias and prune both ways, checking that the two ways agree."""

    def __init__(self, address):
        self._address = address
        self._outcomes = [collections.Counter() for _ in range(_CALLERS)]
        self._over = threading.Event()
        self._threads = [threading.Thread(target=self._call, args=[o]) for o in self._outcomes]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        time.sleep(1)
        return self

    def __exit__(self, *_):
        time.sleep(1)
        self._survived = all(thread.is_alive() for thread in self._threads)
        self._over.set()
        for thread in self._threads:
            thread.join()

    def row(self, check):
        outcomes = sum(self._outcomes, collections.Counter())
        answered = outcomes.pop("OK", 0)
        result = f"{answered:,} calls answered, {outcomes.total()} failed {dict(outcomes) or ''}"
        return check, result.strip(), self._survived and answered > 0 and not outcomes

    def _call(self, outcomes):
        options = {"model": "team:fast", "tool_calls": "before-last-2-messages"}
        with Client(self._address) as client, client.conversation(**options) as conversation:
            history = []
            while not self._over.wait(0.005):
                history = history[: len(history) % 60] + _step(len(history))
                try:
                    client.resolve_model("team:fast")
                    unary = client.prune_messages(history, **options).messages
                    agree = conversation.prune(history).messages == unary
                    outcomes["OK" if agree else "DISAGREED"] += 3
                except CallprepError as error:
                    outcomes[error.reason] += 1


def run(args, folder):
    config = folder / "models.yaml"
    config.write_text(aliasing("gpt-5-mini"))
    flags = ("--config", config, "--workers", 2, *METRICS)
    with serving(*flags) as server:
        with _Load(server.address) as load:
            slowest = max(_reload(server, config, turn) for turn in range(args.reloads))
        check, result, passed = load.row(f"{args.reloads} config reloads, half of them broken")
        yield check, f"{result}; each took effect within {slowest:.1f} s", passed and slowest < 2

        with _Load(server.address) as load:
            for pid in server.worker_pids():
                os.kill(pid, signal.SIGKILL)
                eventually(lambda pid=pid: len({*server.worker_pids()} - {pid}) == 2)
                time.sleep(1)
        yield load.row("Each of two workers killed with SIGKILL")

    for balanced, way in ((True, "behind HAProxy"), (False, "in the client's round robin")):
        with contextlib.ExitStack() as stack:

            def start(*more):
                return stack.enter_context(serving(*flags, "--drain-delay", 1, *more))

            replicas = [start(), start()]
            address = [replica.address for replica in replicas]
            if balanced:
                address = stack.enter_context(balancing(*address))
            with _Load(address) as load:
                for old in replicas:
                    old.process.terminate()
                    assert old.process.wait() == 0
                    new = start("--listen", old.address)
                    eventually(lambda new=new: new.metric("callprep_calls_total") > 20)
            yield load.row(f"A rolling restart of two replicas {way}")


def _reload(server, config, turn):
    """Change the config, and give the seconds until both workers had taken or refused it."""
    failures = server.metric("callprep_reload_failures_total")
    started = time.monotonic()
    if turn % 2 == 0:
        broken = _BROKEN[turn // 2 % len(_BROKEN)]
        config.unlink() if broken is None else replace(config, broken)
        eventually(lambda: server.metric("callprep_reload_failures_total") == failures + 2)
    else:
        replace(config, aliasing(f"gpt-5-{turn}"))
        with connect(server.address) as channel:
            eventually(lambda: resolve(channel, "team:fast").model_id == f"gpt-5-{turn}")
            revision = resolve(channel, "team:fast").config_revision
        eventually(lambda: server.metric("callprep_config_revision", revision=revision) == 2)
    return time.monotonic() - started
