"""Each block and item type of the installed SDKs, in a short history that is valid around it.

It must come back equal and add to the count, and so must each text in it that a model reads. A new
release of an SDK fails here if it brings a type that callprep would drop or leave uncounted.
"""

import json
import re

import pytest
from anthropic.types import ContentBlockParam
from anthropic.types.beta import BetaContentBlockParam
from google.genai.types import Part
from openai.types.chat import ChatCompletionMessageParam
from openai.types.responses import ResponseInputItemParam

from tests.support.calls import send, tokens, user
from tests.support.checker.reading import nested
from tests.support.samples import TEXT, lengthened, samples, shape_samples

WORDS = 300
# Any other text counts as one that the model reads.
NOT_READ = re.compile(
    r"(url|uri|\.data|file_data|mime_type|bucketOwner|mediaType)$"  # Files are counted as files.
    r"|(name|namespace)$"  # Short by the providers' own rules.
    r"|annotations|logprobs|safety_checks|_metadata|partial_args"  # For the application.
    r"|image_generation_call"  # Counted as an image.
    r"|\.citations\(",  # Anthropic's guide to citations says that these are not billed again.
)


def assistant(content):
    return {"role": "assistant", "content": content}


def chat_histories():
    for message in samples(ChatCompletionMessageParam):
        call = {"id": "id1", "type": "function", "function": {"name": TEXT, "arguments": "{}"}}
        message.pop("function_call", None)  # The older form of `tool_calls`, not an addition to it.
        before = {
            "tool": [{"role": "assistant", "tool_calls": [call]}],
            "function": [{"role": "assistant", "function_call": call["function"]}],
        }.get(message["role"], [])
        after = [{"role": "tool", "tool_call_id": "id1", "content": "ok"}] * (
            "tool_calls" in message
        )
        yield message, lambda m, b=before, a=after: [user("Go."), *b, *m, *a, user("And?")]


def responses_histories():
    items = samples(ResponseInputItemParam)
    first = {item.get("type"): item for item in reversed(items)}
    outputs = {kind: f"{kind}_output" for kind in first if f"{kind}_output" in first}
    outputs |= {
        "tool_search_call": "tool_search_output",
        "mcp_approval_request": "mcp_approval_response",
    }
    calls = {output: call for call, output in outputs.items()}
    first["mcp_approval_response"]["approval_request_id"] = "id1"
    for item in items:
        kind = item.get("type")
        before = [first[calls[kind]]] if kind in calls else []
        after = [first[outputs[kind]]] if kind in outputs else []
        yield (
            item,
            lambda i, b=before, a=after: [user("Go."), *b, *i, *a, assistant("So."), user("And?")],
        )


def in_turns(said, answered, text):
    """A history in blocks: what the assistant said, and what the user's side answered."""
    return [
        user([text]),
        assistant([*said, text] if not answered[:1] else [text, *said]),
        user([*answered, text]),
    ]


def anthropic_histories():
    text = {"type": "text", "text": "So."}
    call = {"type": "tool_use", "id": "id1", "name": "f", "input": {}}
    for block in samples(BetaContentBlockParam) + samples(ContentBlockParam):
        kind, before, after, answers = block["type"], [], [], []
        if kind in ("tool_result", "image", "document", "search_result", "container_upload"):
            said = [call] * (kind == "tool_result")
            yield block, lambda b, s=said: in_turns(s * len(b), b, text)
            continue
        if kind == "tool_use":
            answers = [{"type": "tool_result", "tool_use_id": "id1"}]
        elif kind.endswith("tool_use"):
            after = [{"type": "mcp_tool_result", "tool_use_id": "id1"}]
        elif kind.endswith("tool_result"):
            before = [{**call, "type": "mcp_tool_use" if "mcp" in kind else "server_tool_use"}]
        yield block, lambda b, x=before, y=after, z=answers: in_turns([*x, *b, *y], z, text)


def gemini_histories():
    pairs = [
        ("function_call", "function_response"),
        ("tool_call", "tool_response"),
        ("executable_code", "code_execution_result"),
    ]
    parts = {
        key: [{key: v} for v in samples(f.annotation, key)] for key, f in Part.model_fields.items()
    }

    def history(key, part):
        pair = next((pair for pair in pairs if key in pair), ())
        both = [p for k in pair for p in (part if k == key else parts[k][:1])]
        answered = [each for each in both if "function_response" in each]
        said = [each for each in both if each not in answered]
        turns = [
            ("user", [{"text": "Go."}, *([] if pair else part)]),
            ("model", [{"text": "So."}, *said]),
            ("user", answered or [{"text": "And?"}]),
        ]
        return [{"role": role, "parts": listed} for role, listed in turns]

    for key, listed in parts.items():
        for part in listed:
            yield part, lambda p, key=key: history(key, p)


def converse_histories():
    from botocore.session import get_session

    shape = get_session().get_service_model("bedrock-runtime").shape_for("ContentBlock")
    text = {"text": "So."}
    call = {"toolUse": {"toolUseId": "id1", "name": "f", "input": {}}}
    result = {"toolResult": {"toolUseId": "id1", "content": [text]}}
    for block in shape_samples(shape):
        if "toolUse" in block:
            yield block, lambda b: in_turns([*b, result], [], text)  # Its sample is a hosted call.
        elif "toolResult" in block:
            del block["toolResult"]["type"]
            yield block, lambda b: in_turns([call], b, text)
        elif block.keys() & {"reasoningContent", "citationsContent"}:
            yield block, lambda b: in_turns(b, [], text)
        elif "cachePoint" not in block:
            yield block, lambda b: in_turns([], b, text)


SDKS = pytest.mark.parametrize(
    ("format_", "model", "histories"),
    [
        pytest.param("openai-chat", "openai:gpt-4o", chat_histories, id="chat"),
        pytest.param("openai-responses", None, responses_histories, id="responses"),
        pytest.param("anthropic", "anthropic:claude-sonnet-4-5", anthropic_histories, id="claude"),
        pytest.param("gemini", "google:gemini-2.5-flash", gemini_histories, id="gemini"),
        pytest.param(
            "bedrock-converse", None, converse_histories, id="converse", marks=pytest.mark.peers
        ),
    ],
)


def cites(block):
    """Whether it has citations, which go here, since their sources are not in the history."""
    return any(
        isinstance(each, dict) and type(each.get("citations")) is list for each in nested(block)
    )


@SDKS
def test_every_block_comes_back_equal(format_, model, histories):
    blocks = list(histories())
    assert len(blocks) > 10
    blocks = [(block, around) for block, around in blocks if not cites(block)]
    answers = [(b, around([b]), send(around([b]), format_, model=model)) for b, around in blocks]
    assert [block for block, sent, answer in answers if json.loads(answer.json) != sent] == []


@SDKS
def test_every_block_adds_to_the_count(format_, model, histories):
    def is_free(block, around):
        def count(blocks):
            return tokens(around(blocks), format_, model=model)

        return count([block]) <= count([])

    assert [block for block, around in histories() if is_free(block, around)] == []


@SDKS
def test_every_text_that_a_model_reads_is_counted(format_, model, histories):
    counted = {}
    for block, around in histories():
        short = tokens(around([block]), format_, model=model)
        for place, longer in lengthened(block, f"{TEXT} " * WORDS):
            if place not in counted and not NOT_READ.search(place):
                counted[place] = tokens(around([longer]), format_, model=model) - short > WORDS / 5
    assert len(counted) > 5
    assert [place for place in counted if not counted[place]] == []
