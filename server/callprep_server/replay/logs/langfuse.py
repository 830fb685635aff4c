"""Read Langfuse's observations, from its table exports, its blob storage exports or its API."""

from typing import Any

from callprep_server.codec.jsontext import dig, string
from callprep_server.replay.logs import calls, langchain
from callprep_server.replay.logs.calls import LoggedCall, Row, Unreadable
from callprep_server.replay.usage import Usage

NAME = "Langfuse"
_OTHER_TYPES = "span event agent tool chain retriever evaluator embedding guardrail"


def claims(row: Row) -> bool:
    """Whether a row is an observation."""
    keys = calls.folded(row).keys()
    is_generation = string(row.get("type")).upper() == "GENERATION"
    return is_generation or ("type" in keys and "traceid" in keys and "starttime" in keys)


def read(row: Row) -> LoggedCall | None:
    """The call, if the observation is a generation that did not fail."""
    row = calls.folded(row)
    if not calls.is_kind(row["type"], "generation", _OTHER_TYPES) or row.get("level") == "ERROR":
        return None
    body = calls.decoded(row.get("input"))
    if not isinstance(body, dict | list):
        raise Unreadable("this generation's input is not a list of messages, or was not exported")
    body = {"messages": body} if isinstance(body, list) else body
    if isinstance(body.get("messages"), list):
        # Its LangChain handler lists each tool's definition as one more message.
        tools = [each["content"] for each in body["messages"] if _is_definition(each)]
        messages = [each for each in body["messages"] if not _is_definition(each)]
        body = langchain.chat_body(
            body | {"messages": messages} | ({"tools": tools} if tools else {})
        )
    return calls.request(
        body,
        model=string(calls.first(row, "model", "providedmodelname")),
        time=calls.seconds(row.get("starttime")),
        billed=_usage(calls.folded(calls.first(row, "usagedetails", "usage"))),
        id=string(row.get("id")),
        has_lost_markers=True,
        is_respelled=True,
    )


def _is_definition(message: Any) -> bool:
    has_object = isinstance(dig(message, "content"), dict)
    return has_object and message.get("role") == "tool" and "tool_call_id" not in message


def _usage(details: Row) -> Usage | None:
    """Langfuse counts each token under one key, and the input is all keys with `input` in them."""
    inputs = {key: calls.count(value) for key, value in details.items() if "input" in key}
    cached = {key: value for key, value in inputs.items() if "cache" in key}
    written = sum(value for key, value in cached.items() if "creation" in key or "write" in key)
    hour = sum(value for key, value in cached.items() if "1h" in key)
    read, total = sum(cached.values()) - written, sum(inputs.values())
    return Usage(total, read, written, hour, 0, bool(cached)) if total else calls.usage_of(details)
