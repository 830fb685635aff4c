"""A pinned message stays, whichever list the caller goes on from, until the pins are cleared."""

import re

import pytest

from callprep.v1 import pruning_pb2 as pb
from callprep_server.service import Service
from tests.registry.configs import registry_of, with_aliases
from tests.support.channels import every_way, formats, over_a_stream
from tests.support.histories.markers import marked_at_the_end
from tests.support.histories.sketch import chat, words
from tests.support.pruner import new_service, prune
from tests.support.streams import Run

PINNED = {"max_input_tokens": 300, "pinned_messages": [10]}
MARKER = {"mode": "explicit"}


def labels(route, pruned):
    """Those of the user's messages."""
    return re.findall(r"user:(m\d+)", words(route, pruned.body))


@formats()
@over_a_stream
@pytest.mark.parametrize("moves_markers", [False, True], ids=["plain", "moving-markers"])
def test_a_pin_holds_when_the_caller_goes_on_from_the_pruned_list(way, route, typed, moves_markers):
    body = chat(route, 80)
    messages, history = body[route.key], body[route.key][:11]
    send = way(new_service(), route, body, typed, **PINNED)
    for end in range(13, len(messages) + 1, 2):
        history = [*history, *messages[end - 2 : end]]
        pruned = send(marked_at_the_end(route, history) if moves_markers else history)
        assert "m010" in labels(route, pruned), end
        history = pruned.body[route.key]
    assert [label for label in labels(route, pruned) if label < "m100"] == ["m000", "m010"]


@formats()
def test_a_stream_reports_moved_pins_and_a_new_stream_goes_on_with_them(route, typed):
    body = chat(route, 80)
    messages = body[route.key]
    run = Run(route, body, typed=typed, **PINNED)
    first = run.send(messages[:81])
    assert run.response.pins == pb.Pins(messages=[10])

    history = [*first.body[route.key], *messages[81:83]]
    run.send(history, keep=0)
    place = next(at for at, m in enumerate(first.body[route.key]) if "<m010>" in str(m))
    assert place != 10
    assert run.response.pins == pb.Pins(messages=[place], moved=True)

    resumed = Run(route, body, typed=typed, pins=run.response.pins, **PINNED)
    resumed.send(history)
    pruned = resumed.send(messages[83:])
    assert pruned == run.send(messages[83:])
    assert "m010" in labels(route, pruned)


@formats()
@over_a_stream
def test_a_pin_keeps_its_index_when_the_caller_rolls_back(way, route, typed):
    body = chat(route, 60)
    send = way(new_service(), route, body, typed, **PINNED)
    for end in (101, 61, 5, 121):
        pruned = send(body[route.key][:end])
    assert pruned == prune(route, body, typed=typed, **PINNED)
    assert "m010" in labels(route, pruned)


@formats()
@every_way
@pytest.mark.parametrize(
    ("given", "kept"), [(None, ["m010"]), ([], []), ([20], ["m020"])], ids=["unset", "empty", "20"]
)
def test_a_calls_pins_replace_those_of_its_alias(way, route, typed, given, kept):
    policy = {"maxInputTokens": 300, "pinnedMessages": [10]}
    registry = registry_of(with_aliases(agent={"model": "openai:gpt-4o", "prune": policy}))
    body = chat(route, 60)
    send = way(
        Service(lambda: registry), route, body, typed, model="my:agent", pinned_messages=given
    )
    old = [label for label in labels(route, send(body[route.key])) if label < "m050"]
    assert old == ["m000", *kept]


@formats("openai-chat")
@over_a_stream
def test_a_pin_holds_when_the_pruned_list_comes_back_with_openais_markers(way, route, typed):
    def marked(message):
        content = message["content"]
        blocks = content if type(content) is list else [{"type": "text", "text": content}]
        return message | {"content": [b | {"prompt_cache_breakpoint": MARKER} for b in blocks]}

    body = chat(route, 80)
    messages = body[route.key]
    send = way(new_service(), route, body, typed, **PINNED)
    kept = send(messages[:81]).body[route.key]
    assert "m010" in labels(route, send([*map(marked, kept), *messages[81:]]))
