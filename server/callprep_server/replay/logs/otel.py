"""Read OpenTelemetry's GenAI spans, as OTLP's JSON or as the SDK's console exporter writes them."""

import re
from typing import Any

from callprep_server.codec.jsontext import dig, objects, string
from callprep_server.replay.logs import calls, genai, langchain
from callprep_server.replay.logs.calls import LoggedCall, Row, Unreadable
from callprep_server.replay.usage import Usage

NAME = "OpenTelemetry"
# The conventions' names for a model call, and LiteLLM's.
_MODEL_CALL = re.compile("chat|completion|generate_content|messages|responses")
# By each of these, a span is of a model call in other conventions.
_OTHER_CONVENTIONS = {
    ("openinference.span.kind", "LLM"): "it has OpenInference's attributes, and not GenAI's",
    ("langfuse.observation.type", "generation"): "it is Langfuse's span; give Langfuse's export",
}
_NO_CONTENT = (
    "this span has no messages; turn on its library's capture of content, as with "
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=span_only and "
    "OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental, or "
    "ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE=content"
)
_TRUNCATED = "its content is cut off; raise ANTHROPIC_OPEN_TELEMETRY_TRACES_MAX_CONTENT_BYTES"
_NO_MESSAGE = [{"type": "text", "text": ""}]  # What LiteLLM makes of an item that is no message.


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
    is_chat = model or any(map(genai.NUMBERED.fullmatch, span))
    operation = string(span.get("gen_ai.operation.name", "chat" if is_chat else ""))
    status = str(calls.first(calls.folded(row.get("status")), "code", "statuscode"))
    if status == "2" or status.endswith("ERROR"):
        return None
    if not _MODEL_CALL.search(operation):
        for (key, value), cause in _OTHER_CONVENTIONS.items():
            if span.get(key) == value:
                raise Unreadable(cause)
        return None
    answer_id = string(span.get("gen_ai.response.id"))
    if span.get("anthropic.content.truncated"):
        raise Unreadable(_TRUNCATED, answer_id)
    messages = genai.messages_of(span, bool(calls.count(row.get("droppedattributescount"))))
    if not messages:
        raise Unreadable(_NO_CONTENT, answer_id)
    if "responses" in operation and any(each.get("content") == _NO_MESSAGE for each in messages):
        raise Unreadable("LiteLLM's spans lack the Responses API's tool calls; give its spend logs")
    tools = objects(calls.decoded(span.get("gen_ai.tool.definitions")))
    return calls.request(
        {"messages": messages}
        | ({"tools": [*map(langchain.tool_definition, tools)]} if tools else {}),
        model=string(model),
        time=calls.seconds(calls.first(row, "starttimeunixnano", "starttime")),
        billed=_usage(span),
        id=string(row.get("spanid") or dig(row, "context", "span_id")),
        answer_id=answer_id,
        has_lost_markers=True,
        is_respelled=True,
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


def _usage(span: Row) -> Usage | None:
    """By the conventions, the input tokens include those of the cache."""
    usage = {key.removeprefix("gen_ai.usage.").replace(".", "_"): span[key] for key in span}
    total = calls.first(usage, "input_tokens", "prompt_tokens")
    return calls.usage_of(usage | {"prompt_tokens": total})
