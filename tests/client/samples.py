"""Small AI SDK histories for the client's and the command line's tests."""

import json

from tests.support.data import ROOT

EXAMPLE = ROOT / "examples" / "conversation.json"


def example():
    return json.loads(EXAMPLE.read_text(encoding="utf-8"))


def user(text):
    return {"role": "user", "content": text}


def step(number, words=40, tool="read"):
    """An assistant message with reasoning and a call, and the message with its result."""
    call = {"toolCallId": f"c{number}", "toolName": tool}
    output = {"type": "text", "value": f"line {number} " * words}
    return [
        {
            "role": "assistant",
            "content": [
                {"type": "reasoning", "text": f"Thought {number}"},
                {"type": "text", "text": f"Reading {number}"},
                {"type": "tool-call", **call, "input": {"page": number}},
            ],
        },
        {"role": "tool", "content": [{"type": "tool-result", **call, "output": output}]},
    ]


def history(steps, **options):
    return [user("Go"), *(m for number in range(steps) for m in step(number, **options))]
