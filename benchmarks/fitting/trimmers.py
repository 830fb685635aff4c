"""Each way to fit a history, behind one signature."""

import functools
import json
from collections.abc import Callable
from typing import Any

from benchmarks import peers
from benchmarks.histories import History
from callprep import CallprepError, Client

# From a whole history, a function of a step's length and a budget. None is a refusal.
Trimmer = Callable[[History], Callable[[int, int], History | None]]


def callprep(client: Client) -> Trimmer:
    def trim(history: History, end: int, budget: int) -> History | None:
        body = json.dumps({"model": peers.MODEL, "messages": history[:end]})
        try:
            result = client.prune_request(body, format="openai-chat", max_input_tokens=budget)
        except CallprepError as error:
            if error.reason != "BUDGET_TOO_SMALL":
                raise
            return None
        return list(json.loads(result.request)["messages"])

    return lambda history: functools.partial(trim, history)


def langchain(counter: Any) -> Trimmer:
    def start(history: History) -> Callable[[int, int], History]:
        objects = peers.as_langchain(history)
        return lambda end, budget: peers.originals(
            peers.langchain(objects[:end], budget, counter), history
        )

    return start


def litellm(history: History) -> Callable[[int, int], History]:
    return lambda end, budget: peers.litellm(history[:end], budget)


SLIDING_WINDOW = langchain(peers.tiktoken_counter(peers.remembered_tokens))
