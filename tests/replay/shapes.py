"""One agent's run, written as each API takes it and as each tool logs it."""

import json
from datetime import UTC, datetime
from typing import NamedTuple

SYSTEM, TASK, DONE = "You mend code. " * 20, "Mend the parser.", "It is mended."
GPT, SONNET = "gpt-5", "claude-sonnet-4-5"
# The functions below that write a row for each call. Each is held to the same bill as the others.
ROW_SHAPES = ("litellm", "langfuse", "langfuse_blobs", "langsmith", "otlp", "numbered_spans", "har")
START = 1_790_000_000


class Step(NamedTuple):
    id: str
    input: dict
    output: str

    @property
    def arguments(self):
        return json.dumps(self.input, separators=(",", ":"))


def steps(count=24, lines=60, back=12):
    """Each reads a file. Every fourth also uses a name from the middle of an earlier one's."""
    made = []
    for n in range(count):
        output = "\n".join(f"value_{n}_{line} = compute({line})" for line in range(lines))
        uses = {"symbol": f"value_{n - back}_{lines // 2}"} if n >= back and n % 4 == 0 else {}
        made.append(Step(f"call_{n}", {"path": f"src/file{n}.py"} | uses, output))
    return made


def chat(run):
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": TASK}]
    for step in run:
        function = {"name": "read", "arguments": step.arguments}
        call = {"id": step.id, "type": "function", "function": function}
        messages += [
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": step.id, "content": step.output},
        ]
    return {"messages": messages}


def anthropic(run):
    messages = [{"role": "user", "content": TASK}]
    for step in run:
        call = {"type": "tool_use", "id": step.id, "name": "read", "input": step.input}
        result = {"type": "tool_result", "tool_use_id": step.id, "content": step.output}
        messages += [
            {"role": "assistant", "content": [call]},
            {"role": "user", "content": [result]},
        ]
    return {"system": SYSTEM, "messages": messages}


def responses(run):
    items = [{"type": "message", "role": "user", "content": [{"type": "input_text", "text": TASK}]}]
    for step in run:
        items += [
            {
                "type": "function_call",
                "call_id": step.id,
                "name": "read",
                "arguments": step.arguments,
            },
            {"type": "function_call_output", "call_id": step.id, "output": step.output},
        ]
    return {"instructions": SYSTEM, "input": items}


def gemini(run):
    contents = [{"role": "user", "parts": [{"text": TASK}]}]
    for step in run:
        result = {"name": "read", "response": {"output": step.output}}
        contents += [
            {"role": "model", "parts": [{"functionCall": {"name": "read", "args": step.input}}]},
            {"role": "user", "parts": [{"functionResponse": result}]},
        ]
    return {"systemInstruction": {"parts": [{"text": SYSTEM}]}, "contents": contents}


def converse(run):
    messages = [{"role": "user", "content": [{"text": TASK}]}]
    for step in run:
        call = {"toolUseId": step.id, "name": "read", "input": step.input}
        result = {"toolUseId": step.id, "content": [{"text": step.output}]}
        messages += [
            {"role": "assistant", "content": [{"toolUse": call}]},
            {"role": "user", "content": [{"toolResult": result}]},
        ]
    return {"system": [{"text": SYSTEM}], "messages": messages}


def ai_sdk(run):
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": TASK}]
    for step in run:
        named = {"toolCallId": step.id, "toolName": "read"}
        output = {"type": "text", "value": step.output}
        messages += [
            {"role": "assistant", "content": [{"type": "tool-call", **named, "input": step.input}]},
            {"role": "tool", "content": [{"type": "tool-result", **named, "output": output}]},
        ]
    return {"messages": messages}


class Call(NamedTuple):
    """A model call, with the steps before it and the tokens that it was billed."""

    number: int
    before: list
    model: str
    time: float
    tokens: int
    cached: int

    @property
    def iso(self):
        return datetime.fromtimestamp(self.time, UTC).isoformat().replace("+00:00", "Z")

    @property
    def body(self):
        return {"model": self.model} | (chat if self.model == GPT else anthropic)(self.before)

    @property
    def usage(self):
        if self.model == GPT:
            details = {"cached_tokens": self.cached}
            return {"prompt_tokens": self.tokens, "prompt_tokens_details": details}
        return {"input_tokens": self.tokens - self.cached, "cache_read_input_tokens": self.cached}


def calls(run, model, sizes):
    """They are ten seconds apart, but for a pause of two hours in the middle."""
    times = [START + 10 * n + 7200 * (n > len(run) // 2) for n in range(len(run) + 1)]
    return [Call(n, run[:n], model, times[n], size, size // 2) for n, size in enumerate(sizes)]


def bodies(calls):
    return [{"timestamp": c.iso, "request": c.body, "response": {"usage": c.usage}} for c in calls]


def claude_code(calls, session="s"):
    rows = [{"type": "file-history-snapshot", "messageId": "m", "snapshot": {}}]
    messages = [*anthropic(calls[-1].before)["messages"], {"role": "assistant", "content": DONE}]
    for at, message in enumerate(messages):
        call = calls[at // 2]
        if message["role"] == "assistant":
            message |= {"id": f"msg_{at}", "model": call.model, "usage": call.usage}
        link = {"uuid": f"u{at}", "parentUuid": f"u{at - 1}" if at else None, "sessionId": session}
        rows.append({**link, "type": message["role"], "timestamp": call.iso, "message": message})
    return rows


def codex(calls):
    def row(call, kind, payload):
        return {"timestamp": call.iso, "type": kind, "payload": payload}

    task, *items = responses(calls[-1].before)["input"]
    items.append({"type": "message", "role": "assistant", "content": DONE})
    rows = [
        row(calls[0], "session_meta", {"id": "s", "base_instructions": {"text": SYSTEM}}),
        row(calls[0], "turn_context", {"model": calls[0].model}),
        row(calls[0], "response_item", task),
    ]
    for call in calls:
        usage = {"input_tokens": call.tokens, "cached_input_tokens": call.cached}
        info = {"last_token_usage": usage, "total_token_usage": {"total_tokens": call.number}}
        rows += [row(call, "response_item", each) for each in items[2 * call.number :][:2]]
        rows += [row(call, "event_msg", {"type": "token_count", "info": info})] * 2
    return rows


def litellm(calls):
    def row(call):
        usage = {
            "prompt_tokens": call.tokens,
            "prompt_tokens_details": {"cached_tokens": call.cached},
        }
        return {
            "request_id": f"r{call.number}",
            "call_type": "acompletion",
            "model": f"{'openai' if call.model == GPT else 'anthropic'}/{call.model}",
            "startTime": call.iso,
            "prompt_tokens": call.tokens,
            "metadata": json.dumps({"usage_object": usage}),
            "messages": {},
            "proxy_server_request": {"model": "team-default"} | chat(call.before),
            "status": "success",
        }

    failed = row(calls[0]) | {"request_id": "failed", "status": "failure"}
    return [{"data": [*map(row, reversed(calls)), failed], "total": len(calls) + 1}]


def langfuse(calls):
    def row(call):
        return {
            "id": f"o{call.number}",
            "traceId": "t",
            "type": "GENERATION",
            "startTime": call.iso,
            "model": call.model,
            "input": json.dumps(chat(call.before)["messages"]),
            "output": json.dumps({"role": "assistant", "content": DONE}),
            "usageDetails": {
                "input": call.tokens - call.cached,
                "input_cached_tokens": call.cached,
            },
        }

    span = row(calls[-1]) | {"id": "agent", "type": "SPAN"}
    return [[span, *map(row, reversed(calls))]]


def langfuse_blobs(calls):
    """In snake case, and from its LangChain handler."""

    def row(call):
        messages = [
            {"role": "assistant", "content": "", "tool_calls": fields["tool_calls"]}
            if "tool_calls" in fields
            else message
            for message, (_, fields) in zip(
                chat(call.before)["messages"], _langchain(call), strict=True
            )
        ]
        return {
            "id": f"o{call.number}",
            "trace_id": "t",
            "type": "GENERATION",
            "start_time": call.iso.replace("T", " ").replace("Z", ".000000"),
            "provided_model_name": call.model,
            "input": json.dumps(messages),
            "usage_details": {"input": call.tokens - call.cached, "input_cache_read": call.cached},
        }

    return [row(call) for call in calls]


def _langchain(call):
    yield from [("System", {"content": SYSTEM}), ("Human", {"content": TASK})]
    for step in call.before:
        yield (
            "AI",
            {"content": "", "tool_calls": [{"name": "read", "args": step.input, "id": step.id}]},
        )
        yield "Tool", {"content": step.output, "tool_call_id": step.id}


def langsmith(calls):
    def row(call):
        path = ["langchain", "schema", "messages"]
        messages = [
            {"lc": 1, "type": "constructor", "id": [*path, f"{name}Message"], "kwargs": fields}
            for name, fields in _langchain(call)
        ]
        return {
            "id": f"r{call.number}",
            "run_type": "llm",
            "start_time": call.iso.removesuffix("Z"),
            "inputs": {"messages": [messages]},
            "extra": {"metadata": {"ls_model_name": call.model}},
            "prompt_tokens": call.tokens,
            "prompt_token_details": {"cache_read": call.cached},
        }

    return [{"run_type": "chain", "inputs": chat([]), "child_runs": [row(call) for call in calls]}]


def _span_attributes(call):
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": call.model,
        "gen_ai.usage.input_tokens": call.tokens,
        "gen_ai.usage.cache_read.input_tokens": call.cached,
    }


def otlp(calls):
    def span(call):
        messages = [{"role": "user", "parts": [{"type": "text", "content": TASK}]}]
        for step in call.before:
            made = {"type": "tool_call", "id": step.id, "name": "read", "arguments": step.input}
            result = {"type": "tool_call_response", "id": step.id, "response": step.output}
            messages += [
                {"role": "assistant", "parts": [made]},
                {"role": "tool", "parts": [result]},
            ]
        attributes = _span_attributes(call) | {
            "gen_ai.input.messages": json.dumps(messages),
            "gen_ai.system_instructions": json.dumps([{"type": "text", "content": SYSTEM}]),
        }
        typed = [
            {"key": key, "value": {"intValue" if type(value) is int else "stringValue": str(value)}}
            for key, value in attributes.items()
        ]
        time = str(call.time * 10**9)
        return {"spanId": f"s{call.number}", "startTimeUnixNano": time, "attributes": typed}

    tool = {"spanId": "tool", "startTimeUnixNano": "1", "attributes": []}
    return [{"resourceSpans": [{"scopeSpans": [{"spans": [span(c), tool]}]}]} for c in calls]


def numbered_spans(calls):
    """From the console exporter, with the attributes of older instrumentation."""

    def span(call):
        attributes = _span_attributes(call)
        for n, message in enumerate(chat(call.before)["messages"]):
            for made in message.pop("tool_calls", ()):
                fields = {"id": made["id"], **made["function"]}
                message |= {f"tool_calls.0.{key}": value for key, value in fields.items()}
            attributes |= {f"gen_ai.prompt.{n}.{key}": v for key, v in message.items() if v}
        return {"context": {"span_id": "0x1"}, "start_time": call.iso, "attributes": attributes}

    return [span(call) for call in calls]


def har(calls):
    def entry(call, path):
        event = {"usage": call.usage} if call.model == GPT else {"message": {"usage": call.usage}}
        stream = f'data: {json.dumps(event)}\n\ndata: {{"usage": {{"output_tokens": 9}}}}\n\n'
        sent = {"mimeType": "application/json", "text": json.dumps(call.body)}
        return {
            "startedDateTime": call.iso,
            "request": {"method": "POST", "url": f"http://127.0.0.1/v1/{path}", "postData": sent},
            "response": {"status": 200, "content": {"text": stream}},
        }

    entries = [
        entry(c, "chat/completions" if c.model == GPT else "messages?beta=true") for c in calls
    ]
    return [
        {"log": {"version": "1.2", "entries": [entry(calls[0], "messages/count_tokens"), *entries]}}
    ]
