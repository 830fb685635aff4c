"""The bounds that the vendors' types and errors state on what a history holds."""

import base64
import io
import json
import random

import pytest
from PIL import Image
from pypdf import PdfWriter

from callprep.v1 import pruning_pb2 as pb
from tests.support.calls import CHAT, pruned, send, user
from tests.support.channels import every_way
from tests.support.checker.rules import problems
from tests.support.histories.sketch import draw, reworded
from tests.support.histories.writing import PNG
from tests.support.mending import pieces, step, targets
from tests.support.pruner import new_service, prune, prune_by_edits
from tests.support.routes import Route

SONNET = "claude-sonnet-4-5"
CLAUDE = Route("anthropic", SONNET, "claude")
CONVERSE = Route("bedrock-converse", f"us.anthropic.{SONNET}-20250929-v1:0", "claude")
GPT = Route(CHAT, "gpt-5", "openai")
TO_CLAUDE = [CLAUDE, CONVERSE, Route(CHAT, "anthropic/claude-sonnet-4.5", "claude")]


def image(kind):
    Image.new("L", (8, 8)).save(file := io.BytesIO(), kind)
    return base64.b64encode(file.getvalue()).decode()


def pdf(pages):
    writer = PdfWriter()
    for _ in range(pages):
        writer.add_blank_page(10, 10)
    writer.write(file := io.BytesIO())
    return base64.b64encode(file.getvalue()).decode()


def kinds(report):
    return [problem.kind for problem in report.problems]


@pytest.mark.parametrize("route", TO_CLAUDE, ids=str)
def test_an_image_gets_the_label_of_what_it_is(route):
    body = reworded(draw(route, "user:a image:"), PNG, image("JPEG"))
    true = reworded(body, *(('"png"', '"jpeg"') if route is CONVERSE else ("/png", "/jpeg")))
    assert prune(route, body).body == prune(route, true).body == true != body


@pytest.mark.parametrize("typed", [False, True])
def test_an_image_in_a_tools_output_gets_its_label_in_the_sdks_messages(typed):
    route = Route("ai-sdk", f"anthropic:{SONNET}", "claude")
    body = draw(route, "user:a | call:1 | result:1")
    file = {
        "type": "file",
        "data": {"type": "data", "data": image("GIF")},
        "mediaType": "image/png",
    }
    body["messages"][-1]["content"][0]["output"] = {"type": "content", "value": [file]}
    assert prune(route, body, typed=typed).body == reworded(body, "image/png", "image/gif")


@pytest.mark.parametrize("route", [*TO_CLAUDE, GPT], ids=str)
def test_an_image_of_a_kind_that_is_not_read_goes_or_is_reported(route):
    old = reworded(draw(route, "user:a image: | text:b | user:c"), PNG, bmp := image("BMP"))
    assert bmp not in json.dumps(prune(route, old).body)
    newest = reworded(draw(route, "user:a image:"), PNG, bmp)
    assert kinds(prune(route, newest).report) == [pb.PROBLEM_KIND_UNSUPPORTED_MEDIA]


def with_pdfs(*pages, model=SONNET):
    """A picture, and then a turn for each PDF."""
    messages = draw(CLAUDE, "user:a image:")["messages"]
    for count in pages:
        source = {"type": "base64", "media_type": "application/pdf", "data": pdf(count)}
        messages.append({"role": "assistant", "content": "Next."})
        messages.append(user([{"type": "document", "source": source}]))
    return {"model": model, "messages": messages}


def files_in(body):
    blocks = [b for m in body["messages"] if type(m["content"]) is list for b in m["content"]]
    return [block["type"] for block in blocks][1:]


def test_past_the_limit_on_pages_the_oldest_pdfs_go_and_no_image_does():
    haiku = "claude-haiku-4-5"
    for body in (with_pdfs(50, 50, model=haiku), with_pdfs(200, 400, model="claude-opus-4-8")):
        assert pruned(body, "anthropic") == body
    sent = pruned(with_pdfs(40, 40, 21, model=haiku), "anthropic")
    assert files_in(sent) == ["image", "text", "document", "document"]
    answer = send(with_pdfs(101, model=haiku), "anthropic")
    assert set(kinds(answer.report)) == {pb.PROBLEM_KIND_TOO_LARGE}


def documents(*names):
    messages = []
    for name in names:
        document = {"name": name, "format": "txt", "source": {"bytes": "cnll"}}
        messages.append(user([{"text": "Read."}, {"document": document}]))
        messages.append({"role": "assistant", "content": [{"text": "Done."}]})
    return {"modelId": CONVERSE.model, "messages": messages[:-1]}


def test_converse_gets_few_documents_each_under_a_plain_name_of_its_own():
    sent = prune(CONVERSE, documents("a.pdf", "b (2)", "b", "b", "c  d")).body
    assert sent == documents("a-pdf", "b (2)", "b", "b (3)", "c- d")
    assert prune(CONVERSE, sent).body == sent
    assert json.dumps(prune(CONVERSE, documents(*"abcdef")).body).count('"document"') == 3


def test_a_long_document_name_stays_within_its_limit_when_it_is_numbered():
    sent = prune(CONVERSE, documents("x" * 300, "x" * 300)).body
    assert sent == documents("x" * 200, "x" * 196 + " (2)")


@targets(lambda route: route.known)
@pytest.mark.parametrize("name", ["browser.open", "x" * 300])
def test_a_tool_name_that_the_model_made_up_is_mended_where_it_is_rejected(route, name):
    body = step(route)
    [call] = pieces(route, body, "call")
    body = reworded(body, f'"{call.name}"', f'"{name}"')
    [call] = pieces(route, prune(route, body).body, "call")
    if route.api == "bedrock-converse" or route.family == "mistral":
        name = name.replace(".", "_")[:64]
    elif route.family == "openai":
        name = name.replace(".", "_")
    elif route.api == "anthropic":
        name = name[:200]
    assert call.name == name


def test_a_speakers_name_has_no_space_for_openai():
    body = {"model": "gpt-5", "messages": [user("Hi") | {"name": "Ada L."}]}
    assert pruned(body, CHAT)["messages"][0]["name"] == "Ada_L."


def wide_step(calls, answered=None):
    """One message of calls, and results that come in another order."""
    ids = [f"c{number}" for number in range(calls)]
    function = {"name": "read", "arguments": "{}"}
    made = [{"id": id, "type": "function", "function": function} for id in ids]
    random.Random(0).shuffle(ids)
    results = [{"role": "tool", "tool_call_id": id, "content": id} for id in ids[:answered]]
    return [user("Go."), {"role": "assistant", "content": "All.", "tool_calls": made}, *results]


@every_way
@pytest.mark.parametrize(
    ("messages", "sizes"),
    [
        (wide_step(128), [128]),
        (wide_step(129), [128, 1]),
        (wide_step(300), [128, 128, 44]),
        ([*wide_step(140, answered=100), user("Stop.")], [99, 41]),
    ],
)
def test_a_message_with_over_128_calls_is_split(way, messages, sizes):
    body = {"model": "gpt-5", "messages": messages}
    send = way(new_service(), GPT, body)
    for end in (2, 70, 130):
        send(messages[:end])
    sent, report = answer = prune(GPT, body)
    assert answer == send(messages) == prune_by_edits(GPT, body)
    assert [len(m["tool_calls"]) for m in sent["messages"] if "tool_calls" in m] == sizes
    assert (problems(GPT, sent), kinds(report)) == ([], [])
    assert report.messages_after == len(sent["messages"])


def test_calls_that_cannot_be_split_and_arguments_that_are_too_long_are_reported():
    waiting = {"model": "gpt-5", "messages": wide_step(129, answered=0)}
    assert kinds(prune(GPT, waiting).report) == [pb.PROBLEM_KIND_TOO_LARGE]
    for length, expected in [(1_048_576, []), (1_048_577, [pb.PROBLEM_KIND_TOO_LARGE])]:
        call = {
            "type": "function_call",
            "call_id": "a",
            "name": "write",
            "arguments": "\n" * length,
        }
        body = {"model": "gpt-5", "input": [user("Go."), call]}
        answer = send(body, "openai-responses", skip_token_counts=True)
        assert (json.loads(answer.json), kinds(answer.report)) == (body, expected)


RESPONSES = Route("openai-responses", "gpt-5", "openai")
GEMINI = Route("gemini", "google:gemini-2.5-flash", "gemini")


def test_an_empty_image_goes():
    body = reworded(draw(CLAUDE, "user:a image: | text:b | user:c"), PNG, "")
    assert '"image"' not in json.dumps(prune(CLAUDE, body).body)


def test_a_result_with_an_image_is_not_marked_as_an_error_for_claude():
    body = draw(CLAUDE, "user:a | call:1 | result:1")
    [result] = body["messages"][-1]["content"]
    result["content"] = draw(CLAUDE, "user:failed image:")["messages"][0]["content"]
    assert (
        prune(CLAUDE, reworded(body, '"tool_result"', '"tool_result", "is_error": true')).body
        == body
    )


def test_a_cache_marker_on_thinking_moves_to_the_block_before_it():
    body = draw(CLAUDE, "user:a | think:b text:c | user:d")
    body["messages"][1]["content"][0]["cache_control"] = {"type": "ephemeral"}
    assert prune(CLAUDE, body).body == draw(CLAUDE, "user:a* | think:b text:c | user:d")


def test_a_structured_result_is_an_object_or_else_text():
    body = draw(CONVERSE, "user:a | call:1 | result:1")
    listed = reworded(body, '{"text": "<1>"}', '{"json": [1, 2]}')
    assert prune(CONVERSE, listed).body == reworded(body, "<1>", "[1,2]")
    body = draw(GEMINI, "user:a | call:1 | result:1")
    body["contents"][-1]["parts"][0]["functionResponse"]["response"] = [1, 2]
    assert prune(GEMINI, body).body == reworded(body, "[1, 2]", '{"output": [1, 2]}')


def said(kind="output_text", **id):
    return {
        "type": "message",
        "role": "assistant",
        "content": [{"type": kind, "text": "So."}],
        **id,
    }


@pytest.mark.parametrize(
    ("items", "sent"),
    [
        ([said(id="item_1")], [said()]),
        ([said("input_text")], [said()]),
        ([said(id="msg_1"), said(id="msg_1")], [said(id="msg_1"), said()]),
        (
            [
                thought := {"type": "reasoning", "id": "rs_1", "summary": []},
                said(),
                thought,
                said(),
            ],
            [thought, said(), said()],
        ),
    ],
)
def test_an_item_has_an_id_of_its_own_and_the_types_of_its_role(items, sent):
    body = {"model": "gpt-5", "input": [user("a"), *items, user("b")]}
    assert prune(RESPONSES, body).body["input"][1:-1] == sent


@pytest.mark.parametrize("route", TO_CLAUDE, ids=str)
def test_only_the_text_that_claude_goes_on_with_loses_its_last_white_space(route):
    body = draw(route, "user:a | text:b | user:c | text:d")
    spaced = reworded(body, "<b>", "<b> ")
    assert prune(route, reworded(spaced, "<d>", "<d> \\n")).body == spaced
