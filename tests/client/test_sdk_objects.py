"""The official SDKs' objects work as their users hold them."""

import openai
import pydantic
import pytest
from anthropic.types import TextBlock, ThinkingBlock
from google.genai import _transformers, types
from openai.types.chat import ChatCompletionMessage
from openai.types.responses.parsed_response import (
    ParsedResponseOutputMessage,
    ParsedResponseOutputText,
)

from tests.client.samples import user


class Recipe(pydantic.BaseModel):
    name: str
    steps: list[str]


def test_an_edited_object_becomes_a_dict_and_an_untouched_one_stays_itself(client):
    edited = ChatCompletionMessage(role="assistant", content="Hi", reasoning_content="hm")
    untouched = ChatCompletionMessage(role="assistant", content="Bye")
    messages = [user("Hi"), edited, user("Bye"), untouched]
    result = client.prune_messages(messages, format="openai-chat", reasoning="all")

    assert result.messages[1] == {"role": "assistant", "content": "Hi"}
    assert result.messages[3] is untouched
    assert edited.reasoning_content == "hm"


def test_blocks_in_a_tuple_are_pruned_and_a_change_to_one_is_noticed(client):
    text = TextBlock(type="text", text="Hi")
    thinking = ThinkingBlock(type="thinking", thinking="hm", signature="s")
    messages = [user("Hi"), {"role": "assistant", "content": (thinking, text)}, user("Bye")]
    run = client.conversation(format="anthropic", reasoning="all", explain=True)
    first = run.prune(messages)
    assert first.messages[1]["content"] == [text]

    text.text = "Hello there. " * 20
    assert run.prune(messages).report.tokens_after > first.report.tokens_after


def test_what_an_sdk_never_sends_is_not_read(client):
    text = ParsedResponseOutputText(type="output_text", text="{}", annotations=[], parsed=object())
    message = ParsedResponseOutputMessage(
        type="message", id="msg_1", role="assistant", status="completed", content=[text]
    )
    body = {
        "model": "gpt-4o",
        "input": [user("Hi"), message, user("Bye")],
        "text_format": Recipe,
        "temperature": openai.omit,
        "tools": openai.NOT_GIVEN,
        "timeout": openai.Timeout(5),
    }
    assert client.prune_request(body, format="openai-responses").request == body


def test_keys_among_an_sdks_arguments_never_reach_the_server(connect, scripted):
    headers = {"authorization": "secret-key"}
    config = types.GenerateContentConfig(http_options=types.HttpOptions(headers=headers))
    client = connect(scripted.address)
    for format, key, rest in [
        ("anthropic", "messages", {"extra_headers": headers}),
        ("gemini", "contents", {"config": config}),
    ]:
        assert client.prune_request(rest | {key: []}, format=format).request == rest | {key: []}
        client.conversation(format=format, request=rest).prune([])
    assert len(scripted.requests) == 4
    assert not any(b"secret-key" in request for request in scripted.requests)


def test_a_gemini_turn_keeps_its_default_role_and_its_bytes_through_an_edit(client):
    signed = types.Part(text="Hi", thought_signature=b"\xfb\xff")
    turn = types.ModelContent([types.Part(text="hm", thought=True), signed])
    result = client.prune_messages(["Hi", turn, "Bye"], format="gemini", reasoning="all")
    assert types.Content.model_validate(result.messages[1]) == types.Content(
        role="model", parts=[signed]
    )


def test_geminis_shorthand_comes_back_as_the_same_request(client):
    def wire(contents):
        turns = map(types.Content.model_validate, _transformers.t_contents(contents))
        return [turn.model_dump(exclude_none=True) for turn in turns]

    mixed = [
        "Look at these",
        types.Part.from_bytes(data=b"\xff\xd8", mime_type="image/jpeg"),
        types.File(uri="files/a", mime_type="application/pdf"),
        types.Part.from_function_call(name="read", args={}),
        {"function_response": {"name": "read", "response": {"ok": True}}},
        types.ModelContent("Done"),
        "And now?",
    ]
    for contents in ("Hi", types.UserContent("Hi"), mixed):
        result = client.prune_request({"contents": contents}, format="gemini")
        assert wire(result.request["contents"]) == wire(contents)


def test_all_that_geminis_config_adds_to_a_request_is_counted(client):
    def get_weather(city: str) -> str:
        """The weather in a city, as a sentence."""

    def tokens(**config):
        body = {"contents": "Hi", "config": types.GenerateContentConfig(**config)}
        result = client.prune_request(body, format="gemini", model="google:gemini-3.8-flash")
        assert result.request["config"] is body["config"]
        return result.report.tokens_before

    bare = tokens()
    for text in ("Be brief. " * 9, ["Be brief. " * 9], types.UserContent("Be brief. " * 9)):
        assert tokens(system_instruction=text) > bare + 20
    assert tokens(tools=[get_weather]) > bare + 10
    assert tokens(response_schema=list[Recipe]) >= bare


@pytest.mark.parametrize(
    ("format", "key", "keyword"),
    [
        ("openai-chat", "messages", "response_format"),
        ("openai-responses", "input", "text_format"),
        ("anthropic", "messages", "output_format"),
    ],
)
def test_a_class_given_to_an_sdks_parse_is_counted_as_its_schema(client, format, key, keyword):
    body = {key: [user("Hi")]}
    bare = client.prune_request(body, format=format, explain=True)
    result = client.prune_request(body | {keyword: Recipe}, format=format, explain=True)
    assert result.request == body | {keyword: Recipe}
    assert result.report.tokens_before > bare.report.tokens_before + 20
