"""A document that continues an earlier one is what it would be alone, with less work."""

import json
import random

import pytest

from callprep_server import limits
from callprep_server.codec.document import Document
from callprep_server.errors import Refusal
from callprep_server.formats.openai_chat import OpenAiChat


def written(messages, style):
    body = {"model": "m", "x": messages[:2], "messages": messages, "tools": [len(messages)]}
    if style == "list":
        return f" {json.dumps(messages)}\n".encode()
    text = json.dumps(body, indent=2) if style == "indented" else json.dumps(body)
    return text.encode("utf-8-sig" if style == "marked" else "utf-8")


def seen(document):
    return list(map(bytes, document.messages)), document.rest, document.join(document.messages)


@pytest.mark.parametrize("style", ["plain", "list", "indented", "marked"])
def test_any_change_gives_the_same_document(style):
    chance, reused = random.Random(style), 0
    messages = [{"role": "user", "content": f"first {n}"} for n in range(30)]
    earlier = None
    for _ in range(300):
        del messages[max(len(messages) - chance.choice([0, 0, 1, 3]), 3) :]
        messages += [chance.choice([12, 123, "\ud83d, ]", {"a": [1]}]) for _ in range(2)]
        text = written(messages, style)
        document = Document(OpenAiChat, text, earlier)
        assert seen(document) == seen(Document(OpenAiChat, text))
        reused += bool(earlier) and document.messages[0] is earlier.messages[0]
        earlier = (
            document
            if chance.random() < 0.9
            else Document(OpenAiChat, written(messages[:30], style))
        )
    assert reused > 100


def test_a_second_list_under_the_same_key_wins():
    first = b'{"messages":[{"a":1},{"a":2},{"a":3}]}'
    second = first[:-1] + b',"messages":[0]}'
    assert seen(Document(OpenAiChat, second, Document(OpenAiChat, first)))[0] == [b"0"]


def test_an_error_has_its_place_in_the_whole_text():
    first = b'{"messages":[{"a":1},{"a":2},{"a":3}]}'
    errors = []
    for earlier in (None, Document(OpenAiChat, first)):
        with pytest.raises(Refusal) as refused:
            Document(OpenAiChat, first[:-2] + b",?]}", earlier)
        errors.append(refused.value.message)
    assert errors[0] == errors[1]


def test_the_values_of_the_known_start_count_toward_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "MAX_JSON_VALUES", 100)
    earlier = Document(OpenAiChat, written([1] * 80, "list"))
    with pytest.raises(Refusal) as refused:
        Document(OpenAiChat, written([1] * 120, "list"), earlier)
    assert refused.value.metadata["what"] == "JSON values"


def test_a_short_text_does_not_keep_the_slices_of_a_long_one():
    earlier = Document(OpenAiChat, written(["shared"] * 3 + ["word " * 1000], "list"))
    document = Document(OpenAiChat, written(["shared"] * 4, "list"), earlier)
    assert document.messages[0] is not earlier.messages[0]
