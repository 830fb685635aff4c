"""How each provider's API spells a request, an answer, a stream and an error.

An answer is one call of the tool `read`, or with no `page` the text "Done". `events` reads a body
as what it says in order: ("call", id), ("result", id), or a text's role and the text.
"""

import json
import re
import struct
import zlib

TEXT = "Done"


def _sse(events, named=False):
    lines = ((f"event: {e['type']}\n" if named else "") + f"data: {json.dumps(e)}" for e in events)
    return [f"{line}\n\n".encode() for line in lines]


def _blocks(content):
    assert content, "content must not be empty"
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


class Chat:
    format = "openai-chat"
    path = re.compile(r"/chat/completions$")
    key_header = "authorization"
    stream_type = "text/event-stream"

    def output_limit(self, body):
        return body.get("max_completion_tokens") or body.get("max_tokens")

    def events(self, body):
        for message in body["messages"]:
            calls = message.get("tool_calls") or ()
            if message["role"] == "tool":
                yield "result", message["tool_call_id"]
            elif not calls:
                yield message["role"], _blocks(message["content"])[0]["text"]
            for call in calls:
                json.loads(call["function"]["arguments"])
                yield "call", call["id"]

    def answer(self, model, page):
        function = {"name": "read", "arguments": json.dumps({"page": page})}
        call = {"id": f"call_{page}", "type": "function", "function": function}
        said = {"content": None, "tool_calls": [call]} if page else {"content": TEXT}
        choice = {"index": 0, "finish_reason": "tool_calls" if page else "stop", "logprobs": None}
        return {
            "id": f"chatcmpl-{page}",
            "object": "chat.completion",
            "created": 1,
            "model": model,
            "choices": [choice | {"message": {"role": "assistant", "refusal": None, **said}}],
            "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2},
        }

    def stream(self, answer):
        (choice,) = answer["choices"]
        delta = choice.pop("message")
        for call in delta.get("tool_calls", ()):
            call["index"] = 0
        chunk = answer | {"object": "chat.completion.chunk"}
        first = {"choices": [choice | {"delta": delta, "finish_reason": None}], "usage": None}
        last = {"choices": [choice | {"delta": {}}], "usage": None}
        return [*_sse([chunk | first, chunk | last, chunk | {"choices": []}]), b"data: [DONE]\n\n"]

    def error(self, message, code=None):
        kind = "invalid_request_error"
        return {"error": {"message": message, "type": kind, "param": None, "code": code}}

    def too_long(self, tokens, limit):
        return self.error(
            f"This model's maximum context length is {limit} tokens. However, your messages "
            f"resulted in {tokens} tokens. Please reduce the length of the messages.",
            "context_length_exceeded",
        )


class Responses(Chat):
    format = "openai-responses"
    path = re.compile(r"/responses$")

    def output_limit(self, body):
        return body.get("max_output_tokens")

    def events(self, body):
        items = body["input"]
        for item in [{"role": "user", "content": items}] if isinstance(items, str) else items:
            if item.get("type") == "function_call":
                json.loads(item["arguments"])
                yield "call", item["call_id"]
            elif item.get("type") == "function_call_output":
                yield "result", item["call_id"]
            elif item.get("type") != "reasoning":
                yield item["role"], _blocks(item["content"])[0]["text"]

    def answer(self, model, page):
        call = {"type": "function_call", "id": f"fc_{page}", "call_id": f"call_{page}"}
        call |= {"name": "read", "arguments": json.dumps({"page": page})}
        text = {"type": "output_text", "text": TEXT, "annotations": []}
        message = {"type": "message", "id": "msg_0", "role": "assistant", "content": [text]}
        usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
        usage["input_tokens_details"] = {"cached_tokens": 0, "cache_write_tokens": 0}
        usage["output_tokens_details"] = {"reasoning_tokens": 0}
        return {
            "id": f"resp_{page}",
            "object": "response",
            "created_at": 1,
            "status": "completed",
            "model": model,
            "output": [(call if page else message) | {"status": "completed"}],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": usage,
        }

    def stream(self, answer):
        (item,) = answer["output"]
        at = {"item_id": item["id"], "output_index": 0}
        if item["type"] == "function_call":
            empty = {"arguments": ""}
            middle = [("function_call_arguments.delta", at | {"delta": item["arguments"]})]
        else:
            empty, at = {"content": []}, at | {"content_index": 0}
            middle = [
                ("content_part.added", at | {"part": item["content"][0] | {"text": ""}}),
                ("output_text.delta", at | {"delta": TEXT, "logprobs": []}),
            ]
        events = [
            ("created", {"response": answer | {"status": "in_progress", "output": []}}),
            ("output_item.added", {"output_index": 0, "item": item | empty}),
            *middle,
            ("output_item.done", {"output_index": 0, "item": item}),
            ("completed", {"response": answer}),
        ]
        numbered = (
            {"type": f"response.{name}", "sequence_number": number, **fields}
            for number, (name, fields) in enumerate(events)
        )
        return _sse(numbered, named=True)

    def too_long(self, tokens, limit):
        message = "Your input exceeds the context window of this model."
        return self.error(message, "context_length_exceeded")


class Anthropic:
    format = "anthropic"
    path = re.compile(r"/v1/messages$")
    key_header = "x-api-key"
    stream_type = "text/event-stream"

    def output_limit(self, body):
        return body["max_tokens"]

    def events(self, body):
        for message in body["messages"]:
            assert message["role"] in ("user", "assistant"), "no such role"
            for block in _blocks(message["content"]):
                if block["type"] == "tool_use":
                    assert type(block["input"]) is dict, "input must be an object"
                    yield "call", block["id"]
                elif block["type"] == "tool_result":
                    yield "result", block["tool_use_id"]
                else:
                    yield message["role"], block["text"]

    def answer(self, model, page):
        call = {"type": "tool_use", "id": f"call_{page}", "name": "read", "input": {"page": page}}
        return {
            "id": f"msg_{page}",
            "type": "message",
            "role": "assistant",
            "model": model,
            "content": [call if page else {"type": "text", "text": TEXT}],
            "stop_reason": "tool_use" if page else "end_turn",
            "stop_sequence": None,
            "usage": {"input_tokens": 1, "output_tokens": 1},
        }

    def stream(self, answer):
        (block,) = answer["content"]
        if block["type"] == "tool_use":
            empty = {"input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        else:
            empty, delta = {"text": ""}, {"type": "text_delta", "text": TEXT}
        stop = {"stop_reason": answer["stop_reason"], "stop_sequence": None}
        events = [
            {"type": "message_start", "message": answer | {"content": [], "stop_reason": None}},
            {"type": "content_block_start", "index": 0, "content_block": block | empty},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": stop, "usage": {"output_tokens": 1}},
            {"type": "message_stop"},
        ]
        return _sse(events, named=True)

    def error(self, message):
        return {"type": "error", "error": {"type": "invalid_request_error", "message": message}}

    def too_long(self, tokens, limit):
        return self.error(f"prompt is too long: {tokens} tokens > {limit} maximum")


class Gemini:
    format = "gemini"
    path = re.compile(r"/models/(?P<model>.+):(?:g|(?P<stream>streamG))enerateContent$")
    key_header = "x-goog-api-key"
    stream_type = "text/event-stream"

    def output_limit(self, body):
        return body.get("generationConfig", {}).get("maxOutputTokens")

    def events(self, body):
        assert "model" not in body, 'Unknown name "model"'
        for content in body["contents"]:
            for part in _blocks(content["parts"]):
                if call := part.get("functionCall"):
                    assert part.get("thoughtSignature"), "a function call lacks its signature"
                    yield "call", call["name"]
                elif result := part.get("functionResponse"):
                    assert type(result["response"]) is dict, "response must be an object"
                    yield "result", result["name"]
                else:
                    yield content.get("role", "user"), part["text"]

    def answer(self, model, page):
        call = {"functionCall": {"name": "read", "args": {"page": page}}}
        part = call | {"thoughtSignature": "c2lnbmVk"} if page else {"text": TEXT}
        content = {"role": "model", "parts": [part]}
        return {
            "candidates": [{"index": 0, "content": content, "finishReason": "STOP"}],
            "usageMetadata": {"promptTokenCount": 1, "candidatesTokenCount": 1},
            "modelVersion": model,
        }

    def stream(self, answer):
        return _sse([answer])

    def error(self, message):
        return {"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}}

    def too_long(self, tokens, limit):
        return self.error(
            f"The input token count ({tokens}) exceeds the maximum number of tokens allowed "
            f"({limit})."
        )


def _aws_event(name, fields):
    """One message of Amazon's event stream encoding."""
    pairs = {":event-type": name, ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        bytes([len(key)]) + key.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for key, value in pairs.items()
    )
    payload = json.dumps(fields).encode()
    lengths = struct.pack(">II", len(headers) + len(payload) + 16, len(headers))
    message = lengths + struct.pack(">I", zlib.crc32(lengths)) + headers + payload
    return message + struct.pack(">I", zlib.crc32(message))


class Converse:
    format = "bedrock-converse"
    path = re.compile(r"/model/(?P<model>.+)/converse(?P<stream>-stream)?$")
    key_header = "authorization"
    stream_type = "application/vnd.amazon.eventstream"

    def output_limit(self, body):
        return body.get("inferenceConfig", {}).get("maxTokens")

    def events(self, body):
        assert not body.keys() & {"model", "modelId"}, "the model belongs in the URL"
        for index, message in enumerate(body["messages"]):
            assert message["role"] == ("user", "assistant")[index % 2], "roles must alternate"
            for block in _blocks(message["content"]):
                if call := block.get("toolUse"):
                    assert body.get("toolConfig"), "toolConfig must be defined"
                    yield "call", call["toolUseId"]
                elif result := block.get("toolResult"):
                    yield "result", result["toolUseId"]
                elif "cachePoint" not in block:
                    yield message["role"], block["text"]

    def answer(self, model, page):
        call = {"toolUse": {"toolUseId": f"call_{page}", "name": "read", "input": {"page": page}}}
        message = {"role": "assistant", "content": [call if page else {"text": TEXT}]}
        return {
            "output": {"message": message},
            "stopReason": "tool_use" if page else "end_turn",
            "usage": {"inputTokens": 1, "outputTokens": 1, "totalTokens": 2},
            "metrics": {"latencyMs": 1},
        }

    def stream(self, answer):
        (delta,) = answer["output"]["message"]["content"]
        events, at = [("messageStart", {"role": "assistant"})], {"contentBlockIndex": 0}
        if call := delta.get("toolUse"):
            delta = {"toolUse": {"input": json.dumps(call.pop("input"))}}
            events.append(("contentBlockStart", at | {"start": {"toolUse": call}}))
        events += [
            ("contentBlockDelta", at | {"delta": delta}),
            ("contentBlockStop", at),
            ("messageStop", {"stopReason": answer["stopReason"]}),
            ("metadata", {"usage": answer["usage"], "metrics": answer["metrics"]}),
        ]
        return [_aws_event(*event) for event in events]

    def error(self, message):
        return {"__type": "ValidationException", "message": message}

    def too_long(self, tokens, limit):
        return self.error("Input is too long for requested model.")


APIS = [Chat(), Responses(), Anthropic(), Gemini(), Converse()]
