"""Turn LangChain's messages, as Langfuse and LangSmith keep them, into OpenAI chat messages."""

import json
from typing import Any

from callprep_server.codec.jsontext import objects, string
from callprep_server.replay.logs.calls import Row, first

_ROLES = {"human": "user", "ai": "assistant", "system": "system", "tool": "tool"}
REASONING_TYPES = ("thinking", "redacted_thinking", "reasoning")
# Blocks that a chat message has beside its content.
_NOT_CONTENT = ("tool_use", "tool_call", "function_call", *REASONING_TYPES)


def as_chat(message: Any) -> Any:
    """The message in OpenAI's spelling. One that is not LangChain's stays as it is."""
    if not isinstance(message, dict):
        return message
    kind = message.get("type")
    if "lc" in message:  # A serialized object, whose id ends in its class.
        kind = message["id"][-1].removesuffix("Chunk").removesuffix("Message").lower()
    inner = message.get("kwargs") or message.get("data") or message
    calls = objects(inner.get("tool_calls")) if isinstance(inner, dict) else []
    is_langchains = "additional_kwargs" in message or any("args" in call for call in calls)
    if kind not in _ROLES and not is_langchains:
        return message
    content = inner.get("content")
    if isinstance(content, list):
        blocks = [{"type": "text", "text": b} if isinstance(b, str) else b for b in content]
        content = [block for block in blocks if block.get("type") not in _NOT_CONTENT]
    chat = {"role": inner.get("role") or _ROLES[string(kind)], "content": content or ""}
    if calls:
        chat["content"] = content or None
        chat["tool_calls"] = [tool_call(c.get("id"), c["name"], c["args"]) for c in calls]
    if "tool_call_id" in inner:
        chat["tool_call_id"] = inner["tool_call_id"]
    return chat | reasoning_in(objects(inner.get("content")))


def reasoning_in(blocks: list[Row]) -> Row:
    """A chat message's field for the reasoning among these blocks, as far as it can be read."""
    found = [block for block in blocks if block.get("type") in REASONING_TYPES]
    texts = [string(first(block, "thinking", "content", "reasoning")) for block in found]
    texts += [each["text"] for block in found for each in objects(block.get("summary"))]
    return {"reasoning_content": "".join(texts)} if any(texts) else {}


def tool_call(id: Any, name: str, arguments: Any) -> Row:
    """A call as an OpenAI chat message has it."""
    if not isinstance(arguments, str):
        arguments = json.dumps(arguments or {}, ensure_ascii=False, separators=(",", ":"))
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def tool_definition(tool: Row) -> Row:
    """A tool in any provider's spelling, as an OpenAI chat body has it."""
    if "name" not in tool:
        return tool
    schema = tool.get("parameters") or tool.get("input_schema")
    function = {"name": tool["name"], "description": tool.get("description"), "parameters": schema}
    return {"type": "function", "function": function}


def chat_body(body: Row) -> Row:
    """The body as it is or, if it has LangChain's messages, as an OpenAI chat body."""
    messages = [as_chat(each) for each in body["messages"]]
    if messages == body["messages"]:
        return body
    tools = [tool_definition(each) for each in objects(body.get("tools"))]
    return body | {"messages": messages} | ({"tools": tools} if tools else {})
