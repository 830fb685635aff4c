"""Tell which format a history has when it was given under another, so the error names the cause."""

from collections.abc import Container
from typing import Any

from callprep_server.errors import Refusal
from callprep_server.formats.jsontext import dig, objects, string

UI_MESSAGES = "ai-sdk-ui"

_PART_TYPES = {
    "ai-sdk": "tool-call tool-result tool-approval-request tool-approval-response reasoning",
    "anthropic": "tool_use tool_result server_tool_use thinking redacted_thinking",
    "openai-chat": "image_url input_audio",
    "openai-responses": "input_text output_text input_image input_file",
}
OWNER_OF_PART = {kind: name for name, kinds in _PART_TYPES.items() for kind in kinds.split()}
_OWNER_OF_KEY = {"contents": "gemini", "input": "openai-responses"}


def of_message(message: Any) -> str | None:
    """The format that one message shows the marks of, if any does."""
    if type(message) is not dict:
        return None
    if "parts" in message and "content" not in message:
        typed = any("type" in part for part in objects(message["parts"]))
        return UI_MESSAGES if typed else "gemini"
    if message.get("tool_calls") or message.get("tool_call_id"):
        return "openai-chat"
    kind = string(message.get("type"))
    if "role" not in message and kind.endswith(("reasoning", "_call", "_output")):
        return "openai-responses"
    for part in objects(message.get("content")):
        if owner := OWNER_OF_PART.get(string(part.get("type"))):
            return owner
    return None


def of_keys(keys: Container[str]) -> str | None:
    """The format of a body that lacks the expected list of messages."""
    if "messages" in keys:
        return "anthropic" if "system" in keys else "openai-chat"
    return next((owner for key, owner in _OWNER_OF_KEY.items() if key in keys), None)


def of_tools(tools: Any) -> str | None:
    """The format that tool definitions show the marks of."""
    for tool in objects(tools):
        if "input_schema" in tool:
            return "anthropic"
        if dig(tool, "function", "name"):
            return "openai-chat"
    return None


def refusal(field: str, given: str, seen: str) -> Refusal:
    """The error for a history that seems to be `seen`, not `given`."""
    if seen == UI_MESSAGES:
        advice = (
            "this is an AI SDK UIMessage, with `parts` and no `content`; "
            "pass the messages through convertToModelMessages() first"
        )
    else:
        advice = f"this looks like {seen}, but the format given is {given}; use format {seen}"
    return Refusal("WRONG_FORMAT", f"{field}: {advice}", field=field, looksLike=seen)
