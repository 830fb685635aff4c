"""Tell what a history is when it is not in the format given, so that the error names the cause.

Each format recognises its own messages. The checks here are for files that callprep does not read.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any, Protocol

from msgspec import Raw, ValidationError

from callprep.v1 import pruning_pb2 as pb
from callprep_server.codec import jsontext
from callprep_server.codec.jsontext import dig, objects
from callprep_server.errors import Refusal

UNKNOWN = "unknown"
_MESSAGES_LOOKED_AT = 50
_SPEAKERS = ("user", "assistant", "system", "tool", "model", "gemini", "agent")
_SYSTEM_ROLE = re.compile(rb'"role"\s*:\s*"(?:system|developer)"')
_FOREIGN = {
    "ai-sdk-ui": "this is an AI SDK UIMessage, with `parts` and no `content`; "
    "pass the messages through convertToModelMessages() first",
    "langchain": "this looks like a LangChain message; convert_to_openai_messages() gives "
    "openai-chat",
    "pydantic-ai": "this looks like a pydantic-ai message; use the request body that it sends",
    "agent-log": "this looks like an agent's own log; use the request bodies that the agent sends",
    UNKNOWN: "this is in no format that callprep knows",
}


class Recognisable(Protocol):
    """What detection asks of a format. `JsonFormat` explains each member."""

    @property
    def name(self) -> str: ...
    @property
    def key(self) -> str: ...
    @property
    def own_part_types(self) -> Sequence[str]: ...
    def tells_message(self, message: Mapping[str, Any]) -> bool: ...
    def tells_body(self, fields: Mapping[str, Any]) -> str: ...


@cache
def json_format(number: int) -> Any:
    """The class of a `Format` value: `FORMAT` in the module of `formats/` that has its name."""
    name = pb.Format.DESCRIPTOR.values_by_number[number].name.removeprefix("FORMAT_").lower()
    return import_module(f"callprep_server.formats.{name}").FORMAT


@cache
def json_formats() -> list[Recognisable]:
    """Every JSON format."""
    return [json_format(number) for number in pb.Format.values() if number]


@cache
def owner_of_part_types() -> dict[str, str]:
    """The format of each part type that only one has."""
    return {kind: each.name for each in json_formats() for kind in each.own_part_types}


def of_messages(texts: Sequence[jsontext.Text]) -> str | None:
    """The name of the format, known or foreign, that the first messages seem to be in."""
    for message in _sample(texts):
        if seen := _foreign(message):
            return seen
        types = [part.get("type") for part in objects(message.get("content"))]
        for each in json_formats():
            if each.tells_message(message) or any(kind in each.own_part_types for kind in types):
                return each.name
    return None


def foreign(texts: Sequence[jsontext.Text]) -> str | None:
    """The name of the foreign format that the first message seems to be in, if any."""
    return next(map(_foreign, _sample(texts[:1])), None)


def is_message(value: Any) -> bool:
    """Whether a value has the keys of a message in some format, and is not a request."""
    return (
        isinstance(value, dict)
        and not value.keys().isdisjoint(("role", "type", "parts"))
        and value.keys().isdisjoint(("messages", "contents"))
    )


def is_system_message(text: jsontext.Text) -> bool:
    """Whether the JSON is a system message, in whichever format."""
    if _SYSTEM_ROLE.search(text):
        with suppress(ValidationError):  # It is no object.
            role = jsontext.decode(text, jsontext.OBJECT).get("role", b"")
            return bytes(role) in (b'"system"', b'"developer"')
    return False


def has_no_roles(texts: Sequence[jsontext.Text]) -> bool:
    """Whether the first messages have fields of their own, and none has a role."""
    messages = list(_sample(texts))
    return bool(messages) and all(
        "role" not in m and m.keys() - {"content", "parts"} for m in messages
    )


def _sample(texts: Sequence[jsontext.Text]) -> Iterator[dict[str, Any]]:
    for text in texts[:_MESSAGES_LOOKED_AT]:
        with suppress(ValidationError, RecursionError):
            yield from objects([jsontext.value(text)])


def _foreign(message: dict[str, Any]) -> str | None:
    parts = objects(message.get("parts"))
    if any("part_kind" in part for part in parts):
        return "pydantic-ai"
    if "content" not in message and any("type" in part for part in parts):
        return "ai-sdk-ui"
    if "role" in message:
        return "agent-log" if message["role"] == "toolResult" else None
    if ("lc" in message and "kwargs" in message) or message.get("type") in ("human", "ai"):
        return "langchain"
    if "additional_kwargs" in message or dig(message, "data", "additional_kwargs") is not None:
        return "langchain"
    wraps = type(message.get("message")) is dict or type(message.get("payload")) is dict
    is_entry = not message.keys().isdisjoint(("timestamp", "sessionId", "leafUuid", "messageId"))
    if wraps or is_entry:
        return "agent-log"
    names_speaker = not message.keys().isdisjoint(("from", "speaker", "author", "sender", "source"))
    return UNKNOWN if names_speaker or message.get("type") in _SPEAKERS else None


def of_body(body: Mapping[str, Raw]) -> str | None:
    """The format of a body that lacks the expected list of messages."""
    formats = json_formats()
    if "messages" not in body:
        seen = next((each.name for each in formats if each.key in body), None)
        if seen or not body or not body.keys().isdisjoint(("model", "modelId")):
            return seen
        return foreign([jsontext.encode(body)]) or UNKNOWN
    is_list = memoryview(body["messages"])[0] == ord("[")
    seen = of_messages(jsontext.LIST.decode(body["messages"]) if is_list else [])
    return seen or ("anthropic" if "system" in body else "openai-chat")


def of_fields(fields: Mapping[str, Any]) -> tuple[str, str] | None:
    """The format that a body's other fields point to, and the field that shows it."""
    for each in json_formats():
        if field := each.tells_body(fields):
            return each.name, field
    return None


def refusal(field: str, given: str, seen: str) -> Refusal:
    """The error for a history that seems to be `seen`, not `given`."""
    if seen in _FOREIGN:
        names = ", ".join(each.name for each in json_formats())
        advice = f"{_FOREIGN[seen]}. The formats are {names}"
    else:
        advice = f"this looks like {seen}, but the format given is {given}; use format {seen}"
    return Refusal("WRONG_FORMAT", f"{field}: {advice}", field=field, looksLike=seen)
