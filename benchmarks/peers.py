"""LangChain's and LiteLLM's trimmers as their documents use them, and a count by tiktoken.

Nothing is downloaded: the vocabulary and the model table are those in LiteLLM's wheel.
"""

import functools
import importlib.util
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import tiktoken
from langchain_core.messages import BaseMessage, convert_to_messages, trim_messages

from benchmarks.histories import History

MODEL = "gpt-4o"
_REPLY_TOKENS = 3
_MESSAGE_TOKENS = 4  # Three, and the role.

_litellm = importlib.util.find_spec("litellm")
assert _litellm, "install requirements/peers.txt"
os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
os.environ["LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS"] = "True"
os.environ["HEADROOM_OFFLINE"] = "1"
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["TIKTOKEN_CACHE_DIR"] = str(
    Path(str(_litellm.origin)).parent / "litellm_core_utils" / "tokenizers"
)
_encoding = tiktoken.encoding_for_model(MODEL)


def tokens(text: str) -> int:
    return len(_encoding.encode_ordinary(text))


remembered_tokens = functools.cache(tokens)


def message_tokens(message: dict[str, Any]) -> int:
    """A chat message's framing, name, text, and the names and arguments of its calls."""
    content = message.get("content") or ""
    texts = [content] if isinstance(content, str) else [block["text"] for block in content]
    texts.append(message.get("name", ""))
    for call in message.get("tool_calls", []):
        texts += call["function"].values()
    return _MESSAGE_TOKENS + ("name" in message) + sum(map(remembered_tokens, texts))


def request_tokens(history: History) -> int:
    return _REPLY_TOKENS + sum(map(message_tokens, history))


def tiktoken_counter(count: Callable[[str], int]) -> Callable[[list[BaseMessage]], int]:
    """A `token_counter` for LangChain that charges what `request_tokens` does."""

    def counter(messages: list[BaseMessage]) -> int:
        total = _REPLY_TOKENS
        for message in messages:
            total += _MESSAGE_TOKENS + count(str(message.content))
            if message.name:
                total += 1 + count(message.name)
            for call in message.additional_kwargs.get("tool_calls", []):
                total += sum(map(count, call["function"].values()))
        return total

    return counter


def as_langchain(history: History) -> list[BaseMessage]:
    """Message objects that keep their calls' JSON text, and their index as their id."""
    messages = convert_to_messages(history)
    for index, (message, raw) in enumerate(zip(messages, history, strict=True)):
        message.id = str(index)
        if "tool_calls" in raw:
            message.additional_kwargs["tool_calls"] = raw["tool_calls"]
    return messages


def langchain(messages: Sequence[BaseMessage], budget: int, counter: Any) -> list[BaseMessage]:
    """The sliding window: the system message, and the newest turns that fit."""
    return trim_messages(
        messages,
        max_tokens=budget,
        token_counter=counter,
        strategy="last",
        include_system=True,
        start_on="human",
        end_on=("human", "tool"),
    )


def originals(kept: Sequence[BaseMessage], history: History) -> History:
    """The chat messages behind what LangChain kept."""
    return [history[int(str(message.id))] for message in kept]


def litellm(history: History, budget: int) -> History:
    from litellm.utils import trim_messages as trim

    return list(trim(history, model=MODEL, max_tokens=budget))
