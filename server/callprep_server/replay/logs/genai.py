"""Turn the messages of an OpenTelemetry GenAI span into OpenAI chat messages.

They are in `gen_ai.input.messages` or, from older instrumentation, in `gen_ai.prompt.N`. Some
libraries put the provider's own blocks among a message's parts, and its calls beside them.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from callprep_server.codec.jsontext import objects
from callprep_server.replay.logs import calls, langchain
from callprep_server.replay.logs.calls import Row, Unreadable

NUMBERED = re.compile(r"gen_ai\.prompt\.(\d+)\.(?:tool_calls\.(\d+)\.)?(\w+)")
_TEXTS = ("text", "input_text", "output_text")
_RESULTS = ("tool_call_response", "tool_result")
_CALLS = ("tool_call", "tool_use")


def messages_of(span: Row, has_dropped_attributes: bool) -> list[Row]:
    """The span's messages, with its system text first. Empty: its content was not captured."""
    listed = calls.decoded(span.get("gen_ai.input.messages"))
    if isinstance(listed, str):
        raise Unreadable("its messages are not JSON; raise OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT")
    listed = listed or _numbered(span, has_dropped_attributes)
    if listed and (system := calls.decoded(span.get("gen_ai.system_instructions"))):
        parts = system if isinstance(system, list) else [{"type": "text", "content": system}]
        parts = [part for each in parts for part in each.get("parts", [each])]
        listed = [{"role": "system", "parts": parts}, *listed]
    return _paired([message for each in listed for message in _chat(each)])


def _chat(message: Row) -> Iterator[Row]:
    if "parts" not in message:
        yield message
        return
    content, tool_calls = [], [*objects(message.get("tool_calls"))]
    for part in message["parts"]:
        if part["type"] in _RESULTS:
            output = part.get("response", part.get("result", part.get("content")))
            id = calls.first(part, "id", "tool_use_id")
            yield {"role": "tool", "tool_call_id": id, "content": _output(output)}
        elif part["type"] in _CALLS:
            arguments = calls.first(part, "arguments", "input")
            if not message.get("tool_calls"):
                tool_calls.append(langchain.tool_call(part.get("id"), part["name"], arguments))
        elif part["type"] in _TEXTS:
            content.append({"type": "text", "text": part.get("content", part.get("text"))})
        elif part.get("modality") == "image":
            inline = f"data:{part.get('mime_type')};base64,{part.get('content', '')}"
            content.append({"type": "image_url", "image_url": {"url": part.get("uri") or inline}})
        elif part["type"] not in langchain.REASONING_TYPES:
            content.append(part)
    if "tool_call_id" in message:
        yield {"role": "tool", "tool_call_id": message["tool_call_id"], "content": content}
    elif content or tool_calls:
        role = "assistant" if message["role"] == "model" else message["role"]
        chat = {"role": role, "content": content or None, "tool_calls": tool_calls or None}
        yield chat | langchain.reasoning_in(message["parts"])


def _output(value: Any) -> str:
    if _are_blocks(value, _TEXTS):
        return "\n".join(block.get("text", block.get("content")) for block in value)
    return value if isinstance(value, str) else calls.encode(value).decode()


def _are_blocks(value: Any, types: tuple[str, ...]) -> bool:
    blocks = objects(value)
    return bool(blocks) and blocks == value and all(each.get("type") in types for each in blocks)


def _paired(messages: list[Row]) -> list[Row]:
    """The messages with each step's calls in one, and with the ids that their results have.

    For the Responses API, OpenLLMetry gives a call a message of its own and its item's id, but a
    result its `call_id`. So calls and results whose ids match nothing are paired in order.
    """
    answered = {message.get("tool_call_id") for message in messages}
    paired: list[Row] = []
    made: list[Row] = []  # The latest step's calls.
    for message in messages:
        own, id = objects(message.get("tool_calls")), message.get("tool_call_id")
        if own and not message.get("content") and paired and paired[-1]["role"] == "assistant":
            made = paired[-1]["tool_calls"] = [*objects(paired[-1].get("tool_calls")), *own]
            continue
        made = own or made
        if id and all(call["id"] != id for call in made):
            unanswered = [call for call in made if call["id"] not in answered]
            if unanswered:
                unanswered[0]["id"] = id
        paired.append(message)
    return paired


def _numbered(span: Row, has_dropped: bool) -> list[Row]:
    messages: defaultdict[int, Row] = defaultdict(dict)
    made: defaultdict[tuple[int, int], Row] = defaultdict(dict)
    for key, value in span.items():
        if match := NUMBERED.fullmatch(key):
            holder = made[int(match[1]), int(match[2])] if match[2] else messages[int(match[1])]
            holder[match[3]] = value
    # Python's SDK drops the oldest attributes, and its console exporter does not say so.
    if messages and (has_dropped or 0 not in messages):
        raise Unreadable("some of its messages were dropped; raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT")
    for (number, _), call in sorted(made.items()):
        written = langchain.tool_call(call.get("id"), call["name"], call.get("arguments"))
        messages[number].setdefault("tool_calls", []).append(written)
    for message in messages.values():  # Content that was a list of blocks is written as JSON.
        blocks = calls.decoded(message.get("content"))
        if _are_blocks(blocks, (*_TEXTS, *_RESULTS, *_CALLS, *langchain.REASONING_TYPES)):
            message["parts"] = blocks
    return [messages[number] for number in sorted(messages)]
