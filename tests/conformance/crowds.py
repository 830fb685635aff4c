"""Many agent runs that take turns on one adapter."""

import contextlib

from tests.mock.provider import Provider
from tests.support.calls import step, user

BUDGET = 4000
_SYSTEM = {"role": "system", "content": "You are the librarian. Follow the house rules. " * 100}


class Sink(Provider):
    """A provider that keeps the last body and does no other work."""

    body = b""

    def answer(self, seen):
        self.body = seen.raw
        return 200, {}


class Crowd(contextlib.ExitStack):
    """Runs that share their system text, each `steps` long at first and past its budget."""

    def __init__(self, runner, runs, steps, name="run"):
        super().__init__()
        self._runner, self._runs, self._steps, self._name = runner, runs, steps, name
        self.provider = self.enter_context(Sink())
        runner.ask({"op": "adapter", "options": {"maxInputTokens": BUDGET}})

    def round(self):
        """Take a step of each run. Yield each answer, and whether its history went whole."""
        self._steps += 1
        for run in range(self._runs):
            page = f"of {self._name} {run}: " + "a row of data\n" * 100
            steps = [each for n in range(self._steps) for each in step(n, f"Page {n} {page}")]
            messages = [_SYSTEM, user(f"Read {self._name} {run}."), *steps]
            line = {
                "op": "post",
                "url": f"{self.provider.url}/v1/chat/completions",
                "headers": {"content-type": "application/json"},
                "body": {"model": "openai:gpt-4o", "messages": messages},
                "repeat": 1,
            }
            answer = self._runner.ask(line)
            yield answer, self.provider.body.count(b"a row of data") >= 100 * self._steps
