"""What a cut costs an agent: what its next real call needs and no longer sees, and the bill.

A *fact* is a name (a path, symbol or id) or a long line. A step needs the facts in its recorded
tool calls that stood earlier in the full history. A *miss* is such a fact that the pruned request
lacks. It is a model-free stand-in for task success, over OpenAI chat messages.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

from benchmarks.histories import History, Message

READ, WRITE = 0.1, 1.25  # The price of a cached token and of a new one, in input tokens.

_WORD = re.compile(r"[A-Za-z_][\w./-]{5,}")
_NOT_PROSE = re.compile(r"[_/\d]|\w\.\w|[a-z][A-Z]")


class Replay(NamedTuple):
    calls: int = 0
    needed: int = 0
    missed: int = 0
    stumbles: int = 0
    bill: float = 0  # A prefix shared with the last request is read, and the rest written.
    over: int = 0  # The calls that passed the budget.


def total(replays: Iterable[Replay]) -> Replay:
    return Replay(*map(sum, zip(*replays, strict=True)))


@cache
def _facts(text: str) -> frozenset[str]:
    names = {word.rstrip("./-") for word in _WORD.findall(text) if _NOT_PROSE.search(word)}
    return frozenset(names | {line for line in map(str.strip, text.split("\n")) if len(line) >= 30})


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _strings(each)


@cache
def _argument_facts(arguments: str) -> frozenset[str]:
    return frozenset().union(*map(_facts, _strings(json.loads(arguments))))


def _asked(message: Message) -> list[frozenset[str]]:
    calls = message.get("tool_calls") or []
    return [_argument_facts(call["function"]["arguments"]) for call in calls]


def _texts(message: Message) -> list[str]:
    calls = message.get("tool_calls") or []
    inputs = [_argument_text(call["function"]["arguments"]) for call in calls]
    return [*_strings(message.get("content")), *inputs]


@cache
def _argument_text(arguments: str) -> str:
    return "\n".join(_strings(json.loads(arguments)))


def replay(
    history: History, prune: Callable[[int], History], tokens: Callable[[Message], int], budget: int
) -> Replay:
    """Before each of the run's model calls, `prune` is given the length of the full history."""
    known: set[str] = set()
    before: History = []
    calls, needed, missed, stumbles, bill, over = 0, 0, 0, 0, 0.0, 0
    for index, message in enumerate(history):
        if message["role"] == "assistant":
            sent = prune(index)
            pairs = enumerate(zip(before, sent, strict=False))
            cached = next((at for at, (a, b) in pairs if a != b), min(len(before), len(sent)))
            sizes = list(map(tokens, sent))
            bill += READ * sum(sizes[:cached]) + WRITE * sum(sizes[cached:])
            calls, over, before = calls + 1, over + (sum(sizes) > budget), sent
            wanted = known.intersection(set().union(*_asked(message)))
            shown = "\n".join(text for each in reversed(sent) for text in _texts(each))
            lacking = sum(
                fact not in shown and json.dumps(fact, ensure_ascii=False)[1:-1] not in shown
                for fact in wanted
            )
            needed, missed, stumbles = (
                needed + len(wanted),
                missed + lacking,
                stumbles + bool(lacking),
            )
        known.update(*map(_facts, _texts(message)))
    return Replay(calls, needed, missed, stumbles, bill, over)
