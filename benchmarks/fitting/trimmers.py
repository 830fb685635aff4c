"""Each way to fit a history, behind one signature. Peers keep their default settings."""

import copy
import functools
from collections.abc import Callable
from typing import Any

from langchain_core.messages import ToolMessage

from benchmarks import peers
from benchmarks.fitting.versions import Version, this_checkout
from benchmarks.histories import History

# From a whole history, a function of a step's length and a budget. None is a refusal.
Trimmer = Callable[[History], Callable[[int, int], History | None]]

_COUNTER = peers.tiktoken_counter(peers.remembered_tokens)


def callprep(version: Version = this_checkout, **options: Any) -> Trimmer:
    def trim(messages: History, budget: int) -> History | None:
        body = {"model": peers.MODEL, "messages": messages}
        fitted = version(body, "openai-chat", {"max_input_tokens": budget, **options})
        return fitted["messages"] if fitted else None

    return lambda history: lambda end, budget: trim(history[:end], budget)


def no_pruning(history: History) -> Callable[[int, int], History]:
    return lambda end, budget: history[:end]


def sliding_window(history: History) -> Callable[[int, int], History]:
    """The system message and the task, and then the newest whole steps that fit."""
    opening = next(at for at, message in enumerate(history) if message["role"] == "assistant")
    sizes = list(map(peers.message_tokens, history))

    def trim(end: int, budget: int) -> History:
        room, start = budget - peers.request_tokens(history[:opening]), end
        for index in range(end - 1, opening - 1, -1):
            if (room := room - sizes[index]) < 0:
                break
            if history[index]["role"] != "tool":
                start = index
        return history[:opening] + history[start:end]

    return trim


def langchain(counter: Any = _COUNTER) -> Trimmer:
    def start(history: History) -> Callable[[int, int], History]:
        objects = peers.as_langchain(history)
        return lambda end, budget: peers.originals(
            peers.langchain(objects[:end], budget, counter), history
        )

    return start


def clear_tool_uses(history: History) -> Callable[[int, int], History]:
    """LangChain's context editing, set off at the budget. It changes only tool results."""
    from langchain.agents.middleware import ClearToolUsesEdit

    objects: Any = peers.as_langchain(history)

    def trim(end: int, budget: int) -> History:
        edited = objects[:end]
        ClearToolUsesEdit(trigger=budget).apply(edited, count_tokens=_COUNTER)
        return [
            {**raw, "content": message.content} if isinstance(message, ToolMessage) else raw
            for raw, message in zip(history, edited, strict=False)
        ]

    return trim


def litellm(history: History) -> Callable[[int, int], History]:
    return lambda end, budget: peers.litellm(history[:end], budget)


def litellm_compress(history: History) -> Callable[[int, int], History]:
    """Set off at the budget, with its default target of 70% and BM25 scores."""
    from litellm.compression import compress

    history = [{**m, "content": m["content"] or ""} for m in history]  # It fails on null content.

    def trim(end: int, budget: int) -> Any:
        messages = history[:end]
        if peers.request_tokens(messages) <= budget * 0.9:  # It would pass them through, slowly.
            return messages
        return compress(messages, peers.MODEL, compression_trigger=budget)["messages"]

    return trim


def headroom(history: History) -> Callable[[int, int], History]:
    """With the budget as the model's limit, and without its optional text model."""
    from headroom import compress

    def trim(end: int, budget: int) -> Any:
        messages = copy.deepcopy(history[:end])
        return compress(messages, peers.MODEL, budget, kompress_model="disabled").messages

    return trim


def cliff(history: History) -> Callable[[int, int], History]:
    """CliffCompaction's engine, without its proxy, with the budget as its threshold."""
    from cliffcompaction.config import Config
    from cliffcompaction.dialects.openai_chat import DIALECT
    from cliffcompaction.engine import Engine

    engine_for = functools.cache(lambda budget: Engine(Config(threshold_tokens=budget)))

    def trim(end: int, budget: int) -> Any:
        body = {"model": peers.MODEL, "messages": history[:end]}
        return engine_for(budget).prepare(body, DIALECT).outgoing_body()["messages"]

    return trim
