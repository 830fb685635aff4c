"""The benchmarks' histories, as OpenAI chat messages. Every tool call has an id of its own."""

import functools
import itertools
import json
import random
from collections.abc import Iterable, Iterator
from typing import Any

import pytest

from tests.support.data import airline_transcripts

Message = dict[str, Any]
History = list[Message]


@functools.cache
def airline() -> list[History]:
    """The public transcripts, or none where they are absent."""
    try:
        return [body["messages"] for body in airline_transcripts()]
    except pytest.skip.Exception as absent:
        print(f"The airline transcripts are absent: {absent}.\n")
        return []


def source() -> str:
    """What `chained` and `agent_run` are made of."""
    if airline():
        return "the airline transcripts of sierra-research/tau-bench"
    return "seeded synthetic transcripts"


def call(id: str, name: str, arguments: str) -> Message:
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def result(id: str, name: str, content: str) -> Message:
    return {"role": "tool", "tool_call_id": id, "name": name, "content": content}


@functools.cache
def _transcripts() -> list[History]:
    return airline() or [_synthetic(random.Random(seed)) for seed in range(100)]


def _synthetic(chance: random.Random) -> History:
    """A transcript with about the airline set's mix of roles and sizes."""
    words = ["the", "flight", "to", "your", "reservation", "is", "cabin", "please", "a", "confirm."]

    def text(role: str, length: int) -> Message:
        return {"role": role, "content": " ".join(chance.choices(words, k=length))}

    messages = [text("system", 1000)]
    for _ in range(chance.randint(3, 9)):
        messages.append(text("user", chance.randint(5, 35)))
        for _ in range(chance.choice([0, 0, 1, 3])):
            rows = [
                {"flight_number": f"HAT{chance.randrange(300)}", "price": chance.randrange(2000)}
                for _ in range(chance.randint(1, 32))
            ]
            calls = [call("call", "search", json.dumps(rows[0]))]
            messages.append({"role": "assistant", "content": None, "tool_calls": calls})
            messages.append(result("call", "search", json.dumps(rows)))
        messages.append(text("assistant", chance.randint(15, 110)))
    return messages


def _id(number: int) -> str:
    return f"call_{number:024}"


def chained(first: int = 0) -> Iterator[Message]:
    """One system message, then transcript after transcript without end."""
    transcripts = _transcripts()
    yield transcripts[0][0]
    calls = 0
    for transcript in itertools.cycle(transcripts[first:] + transcripts[:first]):
        for message in transcript[1:]:
            if message.get("tool_calls"):
                calls += 1
                (made,) = message["tool_calls"]
                yield {**message, "tool_calls": [{**made, "id": _id(calls)}]}
            elif message["role"] == "tool":
                yield {**message, "tool_call_id": _id(calls)}
            else:
                yield message


def agent_run(output_characters: int = 3000, calls_per_step: int = 1) -> Iterator[Message]:
    """One task, then steps without end: reasoning, a line of text, calls and their outputs."""
    messages = [message for transcript in _transcripts() for message in transcript]
    made = itertools.cycle(c for m in messages for c in m.get("tool_calls") or [])
    said = itertools.cycle(
        m["content"] for m in messages if m["role"] == "assistant" and m["content"]
    )
    outputs = itertools.cycle("\n".join(m["content"] for m in messages if m["role"] == "tool"))
    numbers = itertools.count()
    yield from messages[:2]
    while True:
        calls = [{**next(made), "id": _id(next(numbers))} for _ in range(calls_per_step)]
        text = {"reasoning_content": next(said)[:200], "content": next(said)[:60]}
        yield {"role": "assistant", **text, "tool_calls": calls}
        for each in calls:
            output = "".join(itertools.islice(outputs, output_characters))
            yield result(each["id"], each["function"]["name"], output)


def of_size(messages: Iterable[Message], size: int) -> History:
    """The first messages, up to the tool result that brings their JSON nearest to `size` bytes.

    The system message counts, so it is cut to a fifth of a small history.
    """
    history: History = []
    totals: dict[int, int] = {}
    total = 0
    for message in messages:
        if message["role"] == "system":
            message = {**message, "content": message["content"][: size // 5]}
        history.append(message)
        total += len(json.dumps(message, separators=(",", ":")))
        if message["role"] == "tool":
            totals[len(history)] = total
            if total >= size:
                break
    return history[: min(totals, key=lambda length: abs(totals[length] - size))]


def step_ends(history: History) -> list[int]:
    """The length of the history at each call of the model."""
    return [index for index, message in enumerate(history) if message["role"] == "assistant"]


def of_steps(messages: Iterable[Message], steps: int) -> History:
    """The first messages, up to the model's answer in step number `steps`."""
    history: History = []
    for message in messages:
        history.append(message)
        steps -= message["role"] == "assistant"
        if not steps:
            break
    return history


_salts = itertools.count()


def unseen(history: History) -> History:
    """The history with every text changed, so that no cache has seen it or any text in it."""
    salt = f"[{next(_salts)}] "
    return [{**m, "content": salt + m["content"]} if m["content"] else m for m in history]
