import json

import pytest

from tests.support.calls import CHAT
from tests.support.channels import by_cache, by_stream
from tests.support.checker.reading import nested
from tests.support.histories.sketch import draw
from tests.support.pruner import new_service, prune
from tests.support.routes import Route

MODEL, MARK = "gpt-5.6-luna", {"mode": "explicit"}
ROUTES = [
    Route(CHAT, MODEL, "openai"),
    Route("openai-responses", MODEL, "openai"),
    Route("ai-sdk", f"openai:{MODEL}", "openai"),
]


def marked(route, steps, at):
    """A run with a breakpoint on the results of the steps `at`."""
    body = draw(route, " | ".join(["user:go", *(f"call:{n} | result:{n}" for n in range(steps))]))
    for number, result in enumerate(body[route.key][2::2]):
        said = f"Page {number}. " + "Rye and spelt. " * 100
        if route.format == "ai-sdk":
            result["content"][0]["output"]["value"] = said
            if number in at:
                result["content"][0]["providerOptions"] = {
                    "openai": {"promptCacheBreakpoint": MARK}
                }
            continue
        key, kind = ("content", "text") if route.format == CHAT else ("output", "input_text")
        mark = {"prompt_cache_breakpoint": MARK} if number in at else {}
        result[key] = [{"type": kind, "text": said, **mark}]
    return body


def holders(route, body):
    """The indexes of the messages with a breakpoint."""
    return [at for at, each in enumerate(body[route.key]) if MARK in nested(each)]


@pytest.mark.parametrize("route", ROUTES, ids=str)
def test_any_number_stay_and_none_is_added_to_a_request_without(route):
    body = marked(route, 8, range(8))
    assert prune(route, body).body == body
    bare = prune(route, marked(route, 30, ()), max_input_tokens=3000, place_cache_markers=True)
    assert holders(route, bare.body) == []


@pytest.mark.parametrize("route", ROUTES, ids=str)
def test_a_breakpoint_on_what_is_removed_moves_to_the_content_before_it(route):
    sent = prune(route, marked(route, 4, [1]), tool_calls="before-last-2-messages").body
    assert holders(route, sent) == [0]
    assert "cache_control" not in json.dumps(sent)


@pytest.mark.parametrize("route", ROUTES, ids=str)
@pytest.mark.parametrize("way", [by_cache, by_stream])
def test_a_cut_keeps_a_breakpoint_at_the_opening_and_at_the_end(route, way):
    send = way(new_service(), route, marked(route, 0, ()), max_input_tokens=3000)
    for steps in range(20, 30):
        body = marked(route, steps, [steps - 1])
        answer = send(body[route.key])
        assert answer == prune(route, body, max_input_tokens=3000)
        assert holders(route, answer.body) == [0, len(answer.body[route.key]) - 1]
