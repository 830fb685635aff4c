"""Read OpenTelemetry's GenAI spans, as OTLP's JSON or as the SDK's console exporter writes them.

Messages are in `gen_ai.input.messages` or, from older instrumentation, in `gen_ai.prompt.N`.
LiteLLM puts the provider's own blocks among a message's parts, and its calls beside them.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from callprep_server.codec.jsontext import dig, objects, string
from callprep_server.replay.logs import calls, langchain
from callprep_server.replay.logs.calls import LoggedCall, Row, Unreadable
from callprep_server.replay.usage import Usage

NAME = "OpenTelemetry"
# The conventions' names for a model call, and LiteLLM's.
_MODEL_CALL = re.compile("chat|completion|generate_content|messages|responses")
_NO_MESSAGE = [{"type": "text", "content": ""}]  # The parts that LiteLLM gives any other item.
_NUMBERED = re.compile(r"gen_ai\.prompt\.(\d+)\.(?:tool_calls\.(\d+)\.)?(\w+)")


def claims(row: Row) -> bool:
    """Whether a row is a span."""
    keys = calls.folded(row).keys()
    return "starttimeunixnano" in keys or (
        "attributes" in keys and bool(keys & {"context", "spanid"})
    )


def read(row: Row) -> LoggedCall | None:
    """The call, if the span is of a model call that did not fail."""
    row = calls.folded(row)
    span: Row = {}
    for holder in (*objects(row.get("events")), row):
        span |= _attributes(holder.get("attributes"))
    model = calls.first(span, "gen_ai.request.model", "gen_ai.response.model")
    is_chat = model or any(map(_NUMBERED.fullmatch, span))
    operation = string(span.get("gen_ai.operation.name", "chat" if is_chat else ""))
    status = str(calls.first(calls.folded(row.get("status")), "code", "statuscode"))
    if not _MODEL_CALL.search(operation) or status == "2" or status.endswith("ERROR"):
        return None
    listed = calls.decoded(span.get("gen_ai.input.messages"))
    if isinstance(listed, str):
        raise Unreadable("its messages are not JSON; raise OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT")
    if "responses" in operation and _NO_MESSAGE in (m.get("parts") for m in listed or ()):
        raise Unreadable("LiteLLM's spans lack the Responses API's tool calls; give its spend logs")
    has_dropped = bool(calls.count(row.get("droppedattributescount")))
    messages = [m for each in listed or () for m in _chat(each)] or _numbered(span, has_dropped)
    if not messages:
        raise Unreadable(
            "this span has no messages; set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
        )
    if system := calls.decoded(span.get("gen_ai.system_instructions")):
        parts = system if isinstance(system, list) else [{"type": "text", "content": system}]
        parts = [part for each in parts for part in each.get("parts", [each])]
        messages[:0] = _chat({"role": "system", "parts": parts})
    tools = objects(calls.decoded(span.get("gen_ai.tool.definitions")))
    return calls.request(
        {"messages": _paired(messages)}
        | ({"tools": [*map(langchain.tool_definition, tools)]} if tools else {}),
        model=string(model),
        time=calls.seconds(calls.first(row, "starttimeunixnano", "starttime")),
        billed=_usage(span),
        id=string(row.get("spanid") or dig(row, "context", "span_id")),
        has_lost_markers=True,
    )


def _attributes(found: Any) -> Row:
    if isinstance(found, dict):
        return found
    return {each["key"]: _plain(each.get("value")) for each in objects(found)}


def _plain(value: Row | None) -> Any:
    """One of OTLP's typed values as plain objects."""
    kind, inner = next(iter((value or {"": None}).items()))
    if kind == "arrayValue":
        return [_plain(each) for each in inner.get("values", ())]
    return _attributes(inner.get("values")) if kind == "kvlistValue" else inner


def _chat(message: Row) -> Iterator[Row]:
    """The OpenAI chat messages for one of GenAI's."""
    if "parts" not in message:
        yield message
        return
    content, tool_calls = [], [*objects(message.get("tool_calls"))]
    for part in message["parts"]:
        if part["type"] in ("tool_call_response", "tool_result"):
            output = part.get("response", part.get("result", part.get("content")))
            text = output if isinstance(output, str) else calls.encode(output).decode()
            id = calls.first(part, "id", "tool_use_id")
            yield {"role": "tool", "tool_call_id": id, "content": text}
        elif part["type"] in ("tool_call", "tool_use"):
            arguments = calls.first(part, "arguments", "input")
            tool_calls.append(langchain.tool_call(part.get("id"), part["name"], arguments))
        elif part["type"] in ("text", "input_text", "output_text"):
            content.append({"type": "text", "text": part.get("content", part.get("text"))})
        elif part.get("modality") == "image":
            inline = f"data:{part.get('mime_type')};base64,{part.get('content', '')}"
            content.append({"type": "image_url", "image_url": {"url": part.get("uri") or inline}})
        elif part["type"] not in ("reasoning", "thinking", "redacted_thinking"):
            content.append(part)
    if "tool_call_id" in message:
        yield {"role": "tool", "tool_call_id": message["tool_call_id"], "content": content}
    elif content or tool_calls:
        role = "assistant" if message["role"] == "model" else message["role"]
        yield {"role": role, "content": content or None, "tool_calls": tool_calls or None}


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
            next((call for call in made if call["id"] not in answered), {})["id"] = id
        paired.append(message)
    return paired


def _numbered(span: Row, has_dropped: bool) -> list[Row]:
    messages: defaultdict[int, Row] = defaultdict(dict)
    made: defaultdict[tuple[int, int], Row] = defaultdict(dict)
    for key, value in span.items():
        if match := _NUMBERED.fullmatch(key):
            holder = made[int(match[1]), int(match[2])] if match[2] else messages[int(match[1])]
            holder[match[3]] = value
    # Python's SDK drops the oldest attributes, and its console exporter does not say so.
    if messages and (has_dropped or 0 not in messages):
        raise Unreadable("some of its messages were dropped; raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT")
    for (number, _), call in sorted(made.items()):
        written = langchain.tool_call(call.get("id"), call["name"], call.get("arguments"))
        messages[number].setdefault("tool_calls", []).append(written)
    return [messages[number] for number in sorted(messages)]


def _usage(span: Row) -> Usage | None:
    """By the conventions, the input tokens include those of the cache."""
    usage = {key.removeprefix("gen_ai.usage.").replace(".", "_"): span[key] for key in span}
    total = calls.first(usage, "input_tokens", "prompt_tokens")
    return calls.usage_of(usage | {"prompt_tokens": total})
