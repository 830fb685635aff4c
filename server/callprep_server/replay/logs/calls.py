"""What each reader makes of its log, and the spellings of times and usage that logs share."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple, TypeAlias

from callprep_server.codec import jsontext
from callprep_server.codec.detection import is_message
from callprep_server.codec.jsontext import dig
from callprep_server.registry.config.shapes import fold
from callprep_server.replay.usage import Usage

Row: TypeAlias = dict[str, Any]
Rows: TypeAlias = Iterable[tuple[str, Any]]  # Each with its place, as `file:line`.

HISTORY_KEYS = ("messages", "contents", "input")
# What a provider puts before the messages, without regard to case or underscores.
TOOL_KEYS = {"tools", "toolconfig", "functions"}
SYSTEM_KEYS = {"system", "instructions", "systeminstruction"}
OPENING_KEYS = TOOL_KEYS | SYSTEM_KEYS
# All that bears on the count, the window or the cache. Logs keep answers and much else beside it.
_REQUEST_KEYS = {
    *OPENING_KEYS,
    *("model", "modelid", "toolchoice", "cachecontrol", "thinking", "reasoning", "provideroptions"),
    *("maxtokens", "maxcompletiontokens", "maxoutputtokens", "inferenceconfig", "generationconfig"),
    *("config", "responseformat", "outputconfig", "outputformat", "additionalmodelrequestfields"),
    *("previousresponseid", "cachedcontent", "thread"),
    *("promptcacheoptions", "promptcacheretention"),
}
_LIFETIME_KEYS = ("cachecreation", "cachecreationtokendetails", "cachewritetokensdetails")
_YEAR_5000 = 1e11  # In seconds. A larger number is in a smaller unit.


class Unreadable(Exception):
    """A record that cannot be replayed. The text gives the cause, and never content."""

    def __init__(self, cause: str, answer_id: str = "") -> None:
        super().__init__(cause)
        self.answer_id = answer_id  # If another record has this call, nothing is lost.


class Skipped(NamedTuple):
    """Something in a log that is in no total."""

    why: str  # With its place.
    answer_id: str = ""


class LoggedCall(NamedTuple):
    """One request or, in a log of plain bodies, perhaps a finished conversation."""

    fields: Row  # The body without its history.
    key: str  # The body's key for the history.
    messages: list[bytes]
    model: str = ""  # As named outside the body.
    time: float | None = None  # In seconds since 1970.
    billed: Usage | None = None
    id: str = ""  # A call that is logged twice under one id counts once.
    answer_id: str = ""  # The provider's own, by which two libraries' records of a call are one.
    # Calls with the same session are one conversation. Empty: their content decides.
    session: str = ""
    format: str = ""  # Empty: it is detected from the content.
    has_lost_markers: bool = False  # The log does not keep cache markers.
    is_respelled: bool = False  # A message may have another index than it had in the request.
    caveat: str = ""  # What the user must know of how it was read.
    place: str = ""
    source: str = ""  # The kind of log.


def request(body: Any, **known: Any) -> LoggedCall:
    """The call with this body, or with just this list of messages."""
    body = {"messages": body} if isinstance(body, list) else body
    key = next((key for key in HISTORY_KEYS if isinstance(dig(body, key), list)), None)
    if key is None and isinstance(dig(body, "input"), str):
        key, body = "input", body | {"input": [{"role": "user", "content": body["input"]}]}
    if key is None:
        raise Unreadable('it has no list of "messages", "contents" or "input"')
    if not body[key] or not all(map(is_message, body[key])):
        raise Unreadable(f'its "{key}" is not a list of messages, each with a role or a type')
    return LoggedCall(request_fields(body), key, [encode(each) for each in body[key]], **known)


def request_fields(body: Row) -> Row:
    """The fields of a body that bear on its bill, less its history."""
    return {name: value for name, value in body.items() if fold(name) in _REQUEST_KEYS}


def is_kind(kind: str, wanted: str, others: str) -> bool:
    """Whether a row is of the wanted kind. One that is none of the `others` either is refused."""
    if (kind := kind.strip().lower()) != wanted and kind not in others.split():
        raise Unreadable(f"its type is not {wanted}, nor any other that callprep knows")
    return kind == wanted


def encode(value: Any) -> bytes:
    """Plain objects as JSON. Half of a surrogate pair becomes a question mark."""
    try:
        return jsontext.encode(value)
    except UnicodeEncodeError:
        return json.dumps(value, ensure_ascii=False).encode(errors="replace")


def decoded(value: Any) -> Any:
    """The list or object that a string holds as JSON, as exports write them; else the value."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{", '"')):
        with suppress(ValueError):
            return decoded(json.loads(value))
    return value


def folded(value: Any) -> Row:
    """An object by keys in lower case with no underscores, since exports spell them either way."""
    value = decoded(value)
    return {fold(key): each for key, each in value.items()} if isinstance(value, dict) else {}


def first(row: Mapping[str, Any], *keys: str) -> Any:
    """The first value under these keys that is not null or empty."""
    return next((row[key] for key in keys if row.get(key) not in (None, "", {}, [])), None)


def seconds(value: Any) -> float | None:
    """A time in ISO 8601, in UTC unless it has a zone, or as a number of any unit since 1970."""
    if not value:
        return None
    with suppress(TypeError, ValueError, OverflowError):
        number = float(value)
        units = (number / 1000**power for power in range(4))
        return next((each for each in units if 0 < each < _YEAR_5000), None)
    try:
        time = datetime.fromisoformat(str(value).strip().upper())
    except ValueError:
        raise Unreadable("its time is not in ISO 8601, such as 2026-10-21T09:30:00Z") from None
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()


def count(value: Any) -> int:
    """A number of tokens, which some logs write as a string. Anything else is 0."""
    with suppress(TypeError, ValueError, OverflowError):
        return max(int(value), 0)
    return 0


def usage_of(value: Any) -> Usage | None:
    """The usage in the spelling of any provider, of Codex or of LangChain."""
    usage = folded(value)
    details = folded(first(usage, "prompttokensdetails", "inputtokensdetails", "inputtokendetails"))
    total = count(first(usage, "prompttokens", "inputtokens", "prompttokencount"))
    # Anthropic and Bedrock leave these out of their input tokens.
    read = first(usage, "cachereadinputtokens")
    written = first(usage, "cachecreationinputtokens", "cachewriteinputtokens")
    if usage.keys().isdisjoint(("prompttokens", "cachedinputtokens")):
        total += count(read) + count(written)
    within = usage | details
    reads = ("cachedtokens", "cachedinputtokens", "cacheread", "cachedcontenttokencount")
    read = read or first(within, "cachereadinputtokens", "promptcachehittokens", *reads)
    written = written or first(details, "cachewritetokens", "cachecreation", "cachecreationtokens")
    within |= folded(first(within, *_LIFETIME_KEYS))
    hour, half_day = count(within.get("ephemeral1hinputtokens")), count(within.get("ttl12htokens"))
    tells = read is not None or written is not None or "prompttokencount" in usage
    written = max(count(written), hour + half_day)
    return Usage(total, count(read), written, hour, half_day, tells) if total else None


def usage_in(answer: Any) -> Usage | None:
    """The usage in a provider's answer."""
    return usage_of(first(folded(answer), "usage", "usagemetadata"))
