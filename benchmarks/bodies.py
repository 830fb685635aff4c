"""Write one chat history in each format. Reasoning is carried over only to the AI SDK's."""

import json
from typing import Any

from benchmarks.histories import History, Message


def _calls(message: Message) -> list[tuple[str, str, Any]]:
    return [
        (call["id"], call["function"]["name"], json.loads(call["function"]["arguments"]))
        for call in message.get("tool_calls", [])
    ]


def ai_sdk(history: History) -> History:
    """`ModelMessage`s, in which assistant content is a list of parts, as the SDK writes it."""
    messages = []
    for message in history:
        role, content = message["role"], message["content"]
        if role == "tool":
            head = {"toolCallId": message["tool_call_id"], "toolName": message["name"]}
            output = {"type": "text", "value": content}
            content = [{"type": "tool-result", **head, "output": output}]
        elif role == "assistant":
            texts = {"reasoning": message.get("reasoning_content"), "text": content}
            content = [{"type": kind, "text": text} for kind, text in texts.items() if text]
            content += [
                {"type": "tool-call", "toolCallId": id, "toolName": name, "input": arguments}
                for id, name, arguments in _calls(message)
            ]
        messages.append({"role": role, "content": content})
    return messages


def openai_chat(history: History) -> Message:
    return {"model": "gpt-4o", "messages": history}


def openai_responses(history: History) -> Message:
    items = []
    for message in history:
        role, text = message["role"], message["content"]
        if role == "tool":
            id = message["tool_call_id"]
            items.append({"type": "function_call_output", "call_id": id, "output": text})
        elif text:
            items.append({"role": role, "content": text})
        items += [
            {"type": "function_call", "call_id": call["id"], **call["function"]}
            for call in message.get("tool_calls", [])
        ]
    return {"model": "gpt-4o", "input": items}


def anthropic(history: History) -> Message:
    system, *rest = history
    messages = []
    for message in rest:
        role, text = message["role"], message["content"]
        blocks = [{"type": "text", "text": text}] if text else []
        if role == "tool":
            role, id = "user", message["tool_call_id"]
            blocks = [{"type": "tool_result", "tool_use_id": id, "content": text}]
        blocks += [
            {"type": "tool_use", "id": id, "name": name, "input": arguments}
            for id, name, arguments in _calls(message)
        ]
        messages.append({"role": role, "content": blocks})
    head = {"model": "claude-sonnet-4-5", "max_tokens": 1024, "system": system["content"]}
    return {**head, "messages": messages}


def gemini(history: History) -> Message:
    system, *rest = history
    contents = []
    for message in rest:
        role, text = message["role"], message["content"]
        parts: list[Message] = [{"text": text}] if text else []
        if role == "tool":
            head = {"id": message["tool_call_id"], "name": message["name"]}
            parts = [{"functionResponse": {**head, "response": {"output": text}}}]
        parts += [
            {"functionCall": {"id": id, "name": name, "args": arguments}}
            for id, name, arguments in _calls(message)
        ]
        contents.append({"role": "model" if role == "assistant" else "user", "parts": parts})
    return {"systemInstruction": {"parts": [{"text": system["content"]}]}, "contents": contents}


PROVIDERS = {
    "openai-chat": openai_chat,
    "openai-responses": openai_responses,
    "anthropic": anthropic,
    "gemini": gemini,
}
