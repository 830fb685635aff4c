"""Real agent runs as Anthropic bodies, step by step as their agent sends them.

A server remembers the texts that it has counted, so each timed replay takes an `unseen` copy.
"""

import functools
import itertools
import json
from typing import Any, NamedTuple

from benchmarks import bodies, histories
from benchmarks.histories import History, Message
from benchmarks.reporting import size
from tests.support.data import agent_runs

_MARKER = {"type": "ephemeral"}
_SYSTEM = "You are a coding agent."  # The Claude run's log has no system text and no tools.
_NOT_TEXT = {"role", "type", "id", "tool_use_id", "name", "signature"}
_salts = itertools.count(100_000)


class Run(NamedTuple):
    """A history that ends where the model is called, and how many of its last steps are timed."""

    messages: History
    budget: int
    timed: int
    marked: bool = True
    model: str = "claude-opus-4-5"

    @property
    def ends(self) -> list[int]:
        """The length of the history at each step."""
        return [*histories.step_ends(self.messages), len(self.messages)]

    def whole(self) -> "Run":
        return self._replace(timed=len(self.ends))

    def unseen(self) -> "Run":
        """With a new number before every text. Texts that were equal still are."""
        return self._replace(messages=_salted(self.messages, f"{next(_salts)} "))

    def head(self) -> Message:
        """The body without its messages."""
        system = {"type": "text", "text": _SYSTEM}
        system = _with_marker(system) if self.marked else system
        return {"model": self.model, "max_tokens": 8192, "system": [system]}

    def body(self, end: int | None = None) -> Message:
        """One step's body. Its cache marker is on the last block, so it moves at every step."""
        *earlier, last = self.messages[:end]
        if self.marked:
            last = {**last, "content": [*last["content"][:-1], _with_marker(last["content"][-1])]}
        return {**self.head(), "messages": [*earlier, last]}


def _with_marker(block: Message) -> Message:
    return {**block, "cache_control": _MARKER}


def _salted(value: Any, salt: str) -> Any:
    if isinstance(value, dict):
        return {k: v if k in _NOT_TEXT else _salted(v, salt) for k, v in value.items()}
    if isinstance(value, list):
        return [_salted(each, salt) for each in value]
    return salt + value if isinstance(value, str) else value


def _gemini_runs() -> list[History]:
    """Each up to its last tool result, with ids that no other run has."""
    numbers = itertools.count()
    found = []
    for run in agent_runs():
        if "as_tool_calls" in run:
            messages = bodies.anthropic(run["as_tool_calls"])["messages"]
            while messages[-1]["role"] != "user":
                messages.pop()
            for block in (block for message in messages for block in message["content"]):
                if block["type"] == "tool_use":
                    id = block["id"] = f"toolu_{next(numbers):024}"
                elif block["type"] == "tool_result":
                    block.update(
                        tool_use_id=id, content=[{"type": "text", "text": block["content"]}]
                    )
            found.append(messages)
    return found


def _claude_run() -> History:
    return next(list(run["messages"]) for run in agent_runs() if run["format"] == "anthropic")


@functools.cache
def _chain() -> History:
    """The Claude run, and then each Gemini run as the user's next task. No step comes twice."""
    messages = _claude_run()
    for task, *steps in _gemini_runs():
        messages[-1] = {"role": "user", "content": messages[-1]["content"] + task["content"]}
        messages += steps
    return messages


def long(quick: bool) -> Run:
    """430 steps, of which the first 170 are the Claude run."""
    steps, budget, timed = (40, 50_000, 4) if quick else (430, 100_000, 100)
    return Run(histories.of_steps(_chain(), steps)[:-1], budget, timed)


def claude() -> Run:
    """The Claude run alone."""
    return Run(_claude_run(), 100_000, 30)


def repeated(run: Run, times: int) -> Run:
    """A run several times over, with other texts and ids each time."""
    messages: History = []
    for number in range(times):
        text = json.dumps(run.unseen().messages)
        messages += json.loads(text.replace("toolu_", f"toolu_{number}"))
    return run._replace(messages=messages)


def short() -> Run:
    """The first steps of a Gemini run, which need no cut."""
    return Run(histories.of_steps(_gemini_runs()[1], 8)[:-1], 100_000, 7)


def small_and_large(quick: bool) -> dict[str, Run]:
    """The short run, and the ends of the Claude run and the long one, by their last body's size."""
    run = long(quick)._replace(timed=4 if quick else 30)
    sizes = [short(), run] if quick else [short(), claude(), run]
    return {f"To {size(len(json.dumps(run.body())))}": run for run in sizes}


def as_chat(run: Run) -> History:
    """OpenAI chat messages, in which every tool result names its tool."""
    from benchmarks.fitting.runs import as_chat

    history = [{"role": "system", "content": _SYSTEM}, *as_chat(run.messages)]
    names = {c["id"]: c["function"]["name"] for m in history for c in m.get("tool_calls", [])}
    return [{**m, "name": names[m["tool_call_id"]]} if m["role"] == "tool" else m for m in history]


def with_sdk_marker(message: Message) -> Message:
    """An AI SDK message with a cache marker."""
    return {**message, "providerOptions": {"anthropic": {"cacheControl": _MARKER}}}
