"""Run tool loops through an adapter while callprep and the provider fail on a schedule.

The provider drives the schedule, by holding an answer back while it acts. So a loop in any language
needs only `address`, `url`, an alias, a key of its own, and a tool `read` like `provider.read`:

    with Chaos() as chaos:
        chaos.run({"key-1": loop, "key-2": streamed_loop})

Loops share the schedule's waits. Between them they run one at a time, so that none slows another.
"""

import contextlib
import json
import signal
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

from callprep import Client
from tests.mock.provider import Provider, read
from tests.support.serving import eventually, serving

_CLAUDES = ("claude-sonnet-4-5", "claude-haiku-4-5", "claude-opus-4-5")
_ON_BEDROCK = ("sonnet-4-5-20250929", "haiku-4-5-20251001", "opus-4-5-20251101")
# Each alias's provider, its first model, the one that it is changed to, and its failover model.
ALIASES = {
    "gpt": ("openai", "gpt-4o", "gpt-4.1", "gpt-4o-mini"),
    "claude": ("anthropic", *_CLAUDES),
    "gemini": ("google", "gemini-2.5-flash", "gemini-2.5-pro", "gemini-2.5-flash-lite"),
    "bedrock": ("bedrock", *(f"us.anthropic.claude-{name}-v1:0" for name in _ON_BEDROCK)),
}
OUTPUT_LIMIT = 1234
INSTRUCTIONS = "Read every page."
# What happens before the answer at each step. The outages come while the whole history still fits.
SCHEDULE = {0: "start", 5: "kill", 8: "restart", 12: "freeze", 15: "thaw", 22: "change"}
FAULTS = {30: "too long", 36: 529}
LONGEST_WAIT = 1.5
_STAGGER_SECONDS = 0.4
_PROBE_SECONDS = 2.0  # For a client to find callprep back.


def config(changed=False):
    """The aliases `team:gpt`, `team:claude`, `team:gemini` and `team:bedrock`."""
    aliases = {
        name: {
            "model": f"{provider}:{second if changed else first}",
            "failover": [f"{provider}:{spare}"],
            "settings": {"maxOutputTokens": OUTPUT_LIMIT},
            "instructions": INSTRUCTIONS,
            "prune": {"maxInputTokens": 5000},
        }
        for name, (provider, first, second, spare) in ALIASES.items()
    }
    return json.dumps({"providers": {"team": {"languageModels": aliases}}})


class Chaos(contextlib.ExitStack):
    """callprep at `address` and the provider at `url`, for one `run`."""

    def __init__(self, *serve_flags):
        super().__init__()
        self._config = Path(self.enter_context(tempfile.TemporaryDirectory()), "models.yaml")
        self._config.write_text(config())
        self._flags = ("--config", self._config, *serve_flags)
        self.server = self.enter_context(serving(*self._flags))
        self.address = self.server.address
        self.provider = self.enter_context(Provider())
        self.provider.cue = self._cue
        self.url = self.provider.url
        self._changed = threading.Condition()
        self._running, self._waiting, self._failed = set(), set(), set()
        self._done, self._floor = set(), None

    def run(self, loops):
        """Run each function, which must use its key in `loops`, and check what the provider saw."""
        for key, error in self.play(loops).items():
            if error:
                raise error
            self.check(key)

    def play(self, loops):
        """Run each function, and give what it raised, or None, by its key."""
        self._running = set(loops)
        with ThreadPoolExecutor(len(loops)) as pool:
            runs = {key: pool.submit(self._play, key, loop) for key, loop in loops.items()}
        self.server.process.send_signal(signal.SIGCONT)
        return {key: run.exception() for key, run in runs.items()}

    def check(self, key):
        """Raise unless the loop with this key kept every promise."""
        calls = [seen for seen in self.provider.seen if seen.key == key]
        refusals = [(seen.step, seen.problem) for seen in calls if seen.problem]
        assert not refusals, f"{key} was refused: {refusals}"
        steps = sorted([*range(self.provider.steps + 1), *FAULTS])
        assert [seen.step for seen in calls] == steps, "one call a step, and one more a fault"
        _, first, second, spare = next(row for row in ALIASES.values() if calls[0].model in row)
        for before, seen in pairwise(calls):
            at = f"{key}, step {seen.step}"
            model = spare if before.status == 529 else second if seen.step > 22 else first
            assert seen.model == model, f"{at}: {seen.model}"
            assert seen.arrived - before.answered < LONGEST_WAIT, f"{at}: waited too long"
            if seen.step in (7, 8, 14, 15):
                assert seen.arrived - before.answered < 0.8, f"{at}: waited again in an outage"
            assert INSTRUCTIONS.encode() in seen.raw, f"{at}: no instructions"
            if seen.api.format != "anthropic":  # There the application must give its own.
                assert seen.api.output_limit(seen.body) == OUTPUT_LIMIT, f"{at}: no settings"
            newest = json.dumps(read(seen.step))[1:-1]
            assert newest.encode() in seen.raw, f"{at}: the newest result is not whole"
            whole = seen.raw.count(b"row of data") == 100 * seen.step
            if seen.step > 10:
                assert not whole, f"{at}: a run that was cut stays so, also in an outage"
            if before.status == 400:
                assert len(seen.raw) < len(before.raw), f"{at}: no shorter after 'too long'"

    def _play(self, key, loop):
        with self._changed:
            self._take_floor(key)
        try:
            loop()
        finally:
            with self._changed:
                self._running.discard(key)
                self._give_floor(key)

    def _take_floor(self, key):
        self._changed.wait_for(lambda: self._floor is None)
        self._floor = key

    def _give_floor(self, key):
        if self._floor == key:
            self._floor = None
        self._changed.notify_all()

    def _yield_floor(self, key):
        with self._changed:
            self._give_floor(key)

    def _cue(self, seen):
        with self._changed:
            if seen.step in FAULTS and (seen.key, seen.step) not in self._failed:
                self._failed.add((seen.key, seen.step))
                return FAULTS[seen.step]
            if (event := SCHEDULE.get(seen.step)) and seen.key in self._running:
                self._waiting.add(seen.key)
                self._give_floor(seen.key)
                self._changed.wait_for(
                    lambda: event in self._done or self._waiting >= self._running
                )
                if event not in self._done:
                    self._done.add(event)
                    self._waiting.clear()
                    self._changed.notify_all()
                    getattr(self, f"_{event}")()
                self._take_floor(seen.key)
                if event == "freeze":  # The next loop need not wait for this one's second.
                    threading.Timer(_STAGGER_SECONDS, self._yield_floor, [seen.key]).start()
        return None

    def _start(self):
        """Every loop has made its first call."""

    def _kill(self):
        self.server.process.kill()
        self.server.process.wait()

    def _restart(self):
        flags = ["--listen", self.address]
        if http_address := getattr(self.server, "http_address", None):
            flags += ["--http-listen", http_address]
        self.server = self.enter_context(serving(*self._flags, *flags))
        time.sleep(_PROBE_SECONDS)

    def _freeze(self):
        self.server.process.send_signal(signal.SIGSTOP)

    def _thaw(self):
        self.server.process.send_signal(signal.SIGCONT)
        time.sleep(_PROBE_SECONDS)

    def _change(self):
        self._config.write_text(config(changed=True))
        with Client(self.address) as client:
            eventually(lambda: client.resolve_model("team:gpt").model_id == ALIASES["gpt"][2])
