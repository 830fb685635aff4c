"""Read HAR files, as browsers, mitmproxy and Charles save them. No header is looked at."""

import base64
import re
from typing import Any
from urllib.parse import unquote, urlsplit

from callprep_server.codec.jsontext import dig, objects, string
from callprep_server.replay.logs import calls
from callprep_server.replay.logs.calls import LoggedCall, Row, Unreadable
from callprep_server.replay.usage import Usage

NAME = "HAR"
_MODEL_CALL = re.compile(
    r"/(chat/completions|responses|messages|converse(-stream)?|invoke(-with-response-stream)?)/?$"
    r"|:(stream)?(generateContent|rawPredict)$",
    re.IGNORECASE,
)
_MODEL_IN_PATH = re.compile(r"/models/([^/:]+):|/(?:model|deployments)/([^/]+)/")


def claims(row: Row) -> bool:
    """Whether a row is an entry of a HAR file."""
    return "startedDateTime" in row and "request" in row


def read(row: Row) -> LoggedCall | None:
    """The call, if the entry is of a model call that did not fail."""
    path = urlsplit(row["request"]["url"]).path
    has_failed = calls.count(dig(row, "response", "status")) >= 300
    if row["request"]["method"] in ("GET", "OPTIONS") or has_failed or not _MODEL_CALL.search(path):
        return None
    body = calls.decoded(dig(row, "request", "postData", "text"))
    if not isinstance(body, dict):
        raise Unreadable("its request has no JSON body; save the HAR file with content")
    named = _MODEL_IN_PATH.search(path)
    return calls.request(
        body,
        model=unquote(named[1] or named[2]) if named else "",
        time=calls.seconds(row["startedDateTime"]),
        billed=_usage(dig(row, "response", "content")),
    )


def _usage(content: Any) -> Usage | None:
    """The usage in an answer, or in the events of a streamed one, where later figures win."""
    text = string(dig(content, "text"))
    if dig(content, "encoding") == "base64":
        text = base64.b64decode(text).decode(errors="replace")
    events = calls.decoded(text)
    if isinstance(events, str):
        lines = re.findall(r"^data:(.*)", events, re.MULTILINE)
        events = [calls.decoded(line) for line in lines if '"usage' in line]
    usage: Row = {}
    for event in objects(events if isinstance(events, list) else [events]):
        answer = calls.folded(calls.first(event, "message", "response") or event)
        told = calls.folded(calls.first(answer, "usage", "usagemetadata"))
        usage |= {key: value for key, value in told.items() if value or key not in usage}
    return calls.usage_of(usage)
