"""A browser agent meets a provider's limits on bytes and images long before its window is full."""

import base64
import functools
import io
import json
import random

import pytest
from PIL import Image

from callprep.v1 import pruning_pb2 as pb
from tests.support.checker.rules import problems
from tests.support.histories.sketch import draw
from tests.support.histories.writing import PNG
from tests.support.pruner import prune
from tests.support.routes import Route

SONNET = "claude-sonnet-4-5"
ON_BEDROCK = f"us.anthropic.{SONNET}-20250929-v1:0"
CLAUDE = [
    Route("anthropic", SONNET, "claude"),
    Route("ai-sdk", f"anthropic:{SONNET}", "claude"),
    Route("openai-chat", "anthropic/claude-sonnet-4.5", "claude"),
    Route("bedrock-converse", ON_BEDROCK, "claude"),
]
# The most images in a request. `docs/reference/providers.md` has the sources.
MOST_IMAGES = [
    *((route, 100) for route in CLAUDE),
    (Route("openai-chat", "mistral-medium-latest", "mistral", provider="mistral"), 8),
    (
        Route("openai-chat", "meta-llama/llama-4-scout-17b-16e-instruct", "llama", provider="groq"),
        5,
    ),
    (Route("openai-responses", "gpt-5", "openai"), 1500),
    (Route("gemini", "google:gemini-2.5-flash", "gemini"), 3600),
]


@functools.cache
def screenshot(width, height, padding=0):
    file = io.BytesIO()
    Image.new("1", (width, height)).save(file, "PNG")
    return base64.b64encode(file.getvalue() + random.Random(0).randbytes(padding)).decode()


def browsing(route, steps, image=PNG):
    """Each step's result is a screenshot, or has one behind it where a result holds only text."""
    behind = route.format in ("openai-chat", "gemini")
    step = "call:{0} | result:{0}" + " | image:" * behind
    body = draw(route, " | ".join(["user:go", *(step.format(n) for n in range(steps))]))
    for message in body[route.key][2::2] if not behind else []:
        _add_screenshot(route, message)
    return json.loads(json.dumps(body).replace(PNG, image))


def _add_screenshot(route, message):
    if route.format == "ai-sdk":
        output = message["content"][0]["output"]
        image = {"type": "image-data", "data": PNG, "mediaType": "image/png"}
        output.update(type="content", value=[{"type": "text", "text": output["value"]}, image])
        return
    [shown] = draw(route, "image:")[route.key]
    if route.format == "openai-responses":
        message["output"] = [{"type": "input_text", "text": message["output"]}, *shown["content"]]
    elif route.format == "anthropic":
        result = message["content"][0]
        result["content"] = [{"type": "text", "text": result["content"]}, *shown["content"]]
    else:
        message["content"][0]["toolResult"]["content"] += shown["content"]


def shown(route, body, image=PNG):
    """The indexes of the messages that hold the image."""
    return [index for index, message in enumerate(body[route.key]) if image[:80] in str(message)]


def assert_only_the_oldest_images_went(route, body, pruned, image=PNG):
    kept, had = shown(route, pruned.body, image), shown(route, body, image)
    assert kept
    assert kept == had[-len(kept) :]
    assert json.dumps(pruned.body).count("<") == json.dumps(body).count("<")  # The texts stay.
    assert {edit.cause for edit in pruned.report.edits} == {pb.CAUSE_REQUEST_LIMIT}
    assert (problems(route, pruned.body), list(pruned.report.problems)) == ([], [])
    return len(kept)


@pytest.mark.parametrize(("route", "most"), MOST_IMAGES, ids=str)
def test_images_stay_up_to_the_limit_and_then_the_oldest_go(route, most):
    full = browsing(route, most)
    assert prune(route, full, skip_token_counts=True).body == full
    over = browsing(route, most + 1)
    pruned = prune(route, over, skip_token_counts=True)
    assert most // 3 <= assert_only_the_oldest_images_went(route, over, pruned) <= most


@pytest.mark.parametrize("route", CLAUDE, ids=str)
def test_past_twenty_images_none_is_over_2000_pixels(route):
    for side, steps in [(2000, 30), (2001, 20)]:
        body = browsing(route, steps, screenshot(side, 100))
        assert prune(route, body).body == body
    body = browsing(route, 21, wide := screenshot(2001, 100))
    assert assert_only_the_oldest_images_went(route, body, prune(route, body), wide) <= 20


@pytest.mark.parametrize("route", CLAUDE, ids=str)
def test_an_image_that_is_too_large_goes_unless_it_is_the_newest(route):
    huge = screenshot(8001, 100)
    body = json.loads(json.dumps(browsing(route, 2)).replace(PNG, huge, 1))
    sent, report = prune(route, body)
    assert (shown(route, sent, huge), len(shown(route, sent)), list(report.problems)) == ([], 1, [])
    body = browsing(route, 1, huge)
    sent, report = prune(route, body)
    assert (sent, [problem.kind for problem in report.problems]) == (
        body,
        [pb.PROBLEM_KIND_TOO_LARGE],
    )


def test_a_request_stays_under_claudes_32_megabytes():
    route, heavy = CLAUDE[0], screenshot(1280, 800, 1_500_000)
    fitting = browsing(route, 15, heavy)
    assert prune(route, fitting, skip_token_counts=True).body == fitting
    body = browsing(route, 17, heavy)
    pruned = prune(route, body, skip_token_counts=True)
    assert_only_the_oldest_images_went(route, body, pruned, heavy)
    assert len(json.dumps(pruned.body)) < 32_000_000


@pytest.mark.parametrize("route", [CLAUDE[0], CLAUDE[-1]], ids=str)
def test_a_long_run_drops_images_in_batches_that_keep_the_prompt_cache(route):
    body, cached, misses = browsing(route, 240), [], 0
    for end in range(3, len(body[route.key]) + 1, 10):
        sent = prune(route, {**body, route.key: body[route.key][:end]}, skip_token_counts=True).body
        assert len(shown(route, sent)) <= 100
        misses += sent[route.key][: len(cached)] != cached
        cached = sent[route.key]
    assert 1 <= misses <= 8
