"""Read plain request bodies and lists of messages, bare or under a key such as `request`."""

from contextlib import suppress
from typing import Any

from callprep_server.codec.jsontext import string
from callprep_server.replay.logs import calls
from callprep_server.replay.logs.calls import HISTORY_KEYS, LoggedCall, Unreadable

NAME = "plain JSON"
# Where proxies, batch files and Bedrock's invocation logs put the request.
_WRAPPER_KEYS = ("request", "body", "requestbody", "inputbodyjson", "input")
# What a Responses body may have beside the fields that bear on its bill.
_SETTINGS = {"input", "include", "metadata", "parallel_tool_calls", "prompt_cache_key", "store"}
_SETTINGS |= {"service_tier", "stream", "temperature", "text", "top_p", "truncation", "user"}
_UNKNOWN = (
    'it has no list of "messages", "contents" or "input", and is in no log format that callprep '
    "knows"
)


def read(record: Any) -> LoggedCall | None:
    """The request in a record, with the model, time and usage around it, unless it failed."""
    model, time, billed = "", None, None
    while isinstance(record, dict):
        row = calls.folded(record)
        model = string(calls.first(row, "model", "modelid")) or model
        with suppress(Unreadable):  # It may be anything in a log of one's own. The result says so.
            time = time or calls.seconds(calls.first(row, "timestamp", "time", "starttime"))
        billed = billed or calls.usage_in(record) or calls.usage_in(row.get("response"))
        if any(isinstance(record.get(key), list) for key in HISTORY_KEYS) or _is_one_text(record):
            break
        if _has_failed(row):
            return None
        record = calls.decoded(calls.first(row, *_WRAPPER_KEYS))
    if not isinstance(record, dict | list):
        raise Unreadable(_UNKNOWN)
    return (
        None if "embed" in model else calls.request(record, model=model, time=time, billed=billed)
    )


def _has_failed(row: calls.Row) -> bool:
    """Whether a record around a request, or its response, has an error or such a status."""
    if calls.first(row, "error", "errorcode"):
        return True
    response = calls.folded(row.get("response"))
    status = calls.count(calls.first(row, "status", "statuscode"))
    return status >= 400 or (bool(response) and _has_failed(response))


def _is_one_text(record: calls.Row) -> bool:
    """Whether this is a Responses body whose input is a text, and not some log's record."""
    others = record.keys() - calls.request_fields(record).keys()
    return isinstance(calls.decoded(record.get("input")), str) and others <= _SETTINGS
