"""A coding agent's steps, as OpenAI chat messages for gpt-4o."""

import base64
import io
import json
import random

import pypdf

from tests.support.calls import CHAT, pruned, send, tokens

_WORDS = "the crate was late and a driver signed for one pallet at this depot"
MODEL = {"model": "openai:gpt-4o"}


def source(name, lines):
    """A file in which every line is unlike any other."""
    return "".join(f"def {name}_step_{n}(value): return value + {n} * 3\n" for n in range(lines))


def acts(id, tool, input, output):
    function = {"name": tool, "arguments": json.dumps(input)}
    call = {"id": id, "type": "function", "function": function}
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": id, "content": output},
    ]


def reads(id, lines=60, path=None):
    return acts(id, "read", {"path": path or f"src/{id}.py"}, source(id, lines))


def writes(id, content, path="src/app.py"):
    return acts(id, "write", {"path": path, "content": content}, "Written.")


def many_reads(count, lines=60, prefix="r"):
    return [message for n in range(count) for message in reads(f"{prefix}{n}", lines)]


def says(text):
    return {"role": "assistant", "content": text}


def fit(history, budget, **options):
    return pruned(history, CHAT, max_input_tokens=budget, **MODEL, **options)


def size(history):
    return tokens(history, CHAT, **MODEL)


def output_of(messages, id):
    return next((m["content"] for m in messages if m.get("tool_call_id") == id), None)


def input_of(messages, id):
    calls = [call for message in messages for call in message.get("tool_calls", [])]
    return next((json.loads(c["function"]["arguments"]) for c in calls if c["id"] == id), None)


def notes(seed, lines=30):
    """Prose with few names in it, in which every line is unlike any other."""
    pick = random.Random(seed)
    return "\n".join(
        f"{' '.join(pick.choices(_WORDS.split(), k=11))} {seed} {n}." for n in range(lines)
    )


def browses(count, first=0):
    pages = range(first, first + count)
    return [m for n in pages for m in acts(f"p{n}", "read", {"path": f"notes/{n}.txt"}, notes(n))]


def has(messages, *texts):
    """Whether each text stands anywhere in the messages."""
    return all(json.dumps(text)[1:-1] in json.dumps(messages) for text in texts)


def claude_acts(id, tool, input, output):
    call = {"type": "tool_use", "id": f"toolu_{id}", "name": tool, "input": input}
    result = {"type": "tool_result", "tool_use_id": call["id"], "content": output}
    return [says([call]), {"role": "user", "content": [result]}]


def claude_answer(history, budget, **options):
    body = {"model": "claude-sonnet-4-6", "max_tokens": 999, "messages": history}
    answer = send(body, "anthropic", max_input_tokens=budget, **options)
    return json.loads(answer.json)["messages"], answer.report


def pdf(pages):
    """The content of one of Claude's results."""
    writer, file = pypdf.PdfWriter(), io.BytesIO()
    for _ in range(pages):
        writer.add_blank_page(600, 800)
    writer.write(file)
    data = base64.b64encode(file.getvalue()).decode()
    source = {"type": "base64", "media_type": "application/pdf", "data": data}
    return [{"type": "document", "source": source}]
