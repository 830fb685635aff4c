"""What the cache, a stream or a conversation has seen before leaves no trace in an answer."""

import json
from pathlib import Path

import pytest

from tests.service.preparing import body_of, prepare, service_of
from tests.support import calls
from tests.support.budgets import CHANNEL_IDS, CHANNELS, attempt, over_budget
from tests.support.channels import by_cache, by_stream, every_way, formats
from tests.support.histories.sketch import chat, draw, reworded, words
from tests.support.pruner import new_service, prune, seeds
from tests.support.routes import ROUTES

# A Responses history under a budget, split between a tool search and the output that loads tools.
LATE_SEARCH = json.loads(Path(__file__).with_name("late_tool_search.json").read_bytes())
STORED = next(route for route in ROUTES if route.calls_on_server)
# More of that kind, which is about one generated Responses history in a hundred.
HARD_SEEDS = {
    "openai-responses-gpt-5": [57, 144],
    "openai-responses-house-model": [126],
    "openai-responses-gpt-5-stored": [118, 122, 133],
}


@every_way
def test_a_tool_search_answered_in_the_next_call_is_cut_as_in_one_call(way):
    body, options = LATE_SEARCH["request"], LATE_SEARCH["options"]
    send = way(new_service(), STORED, body, **options)
    send(body["input"][: LATE_SEARCH["first_call_has"]])
    assert send(body["input"]) == prune(STORED, body, **options)


@pytest.mark.parametrize(("route", "typed"), CHANNELS, ids=CHANNEL_IDS)
def test_a_history_replayed_one_item_at_a_time_gets_the_fresh_answers(route, typed):
    for seed in [*seeds(2), *HARD_SEEDS.get(str(route), [])]:
        body, options = over_budget(route, seed, typed)
        cached = by_cache(new_service(), route, body, typed, **options)
        streamed = None
        for end in range(1, len(body[route.key]) + 1):
            messages = body[route.key][:end]
            fresh = attempt(prune, route, {**body, route.key: messages}, typed=typed, **options)
            streamed = streamed or by_stream(new_service(), route, body, typed, **options)
            assert attempt(cached, messages) == fresh, (seed, end)
            assert attempt(streamed, messages) == fresh, (seed, end)
            if isinstance(fresh, int):  # A refusal ends a stream.
                streamed = None


@formats()
@pytest.mark.parametrize("appended", [0, 2])
def test_histories_of_equal_lengths_never_get_each_others_content(route, typed, appended):
    """The rule edits the history, so the answer is built from what the service holds."""
    steps = "user:m0 | text:m1 call:1 | result:1 | text:m3 | user:m4 | text:m5 | user:m6"
    body = draw(route, f"{steps} | text:m7 | user:m8 | text:m9 | user:mm")
    ours = body[route.key]
    for index in [n for n, message in enumerate(ours[:-2]) if "<m" in json.dumps(message)]:
        theirs = [*ours[:index], reworded(ours[index], "<m", "<9"), *ours[index + 1 :]]
        theirs = theirs[: len(ours) - 2 + appended]
        send = by_cache(new_service(), route, body, typed, tool_calls="all")
        send(ours[:-2])
        answer = send(theirs)
        assert "<9" in json.dumps(answer.body), index
        assert answer == prune(route, {**body, route.key: theirs}, typed=typed, tool_calls="all")


@formats()
def test_histories_of_equal_lengths_never_get_each_others_counts(route, typed):
    body = chat(route, 20)
    ours = [reworded(message, "<m", "understanding <m") for message in body[route.key]]
    for index in range(len(ours)):
        theirs = list(ours)
        theirs[index] = reworded(ours[index], "understanding", "1 2 3 4 5 6 7")
        send = by_cache(new_service(), route, body, typed)
        assert send(ours).report.tokens_before < send(theirs).report.tokens_before, index


@every_way
@pytest.mark.parametrize("route", [route for route in ROUTES if route.no_prefill], ids=str)
def test_what_the_caller_replaced_does_not_come_back(way, route):
    first = draw(route, "user:q1 | think:card4111")
    send = way(new_service(), route, first, reasoning="all")
    assert words(route, send(first[route.key]).body) == "user:q1"
    second = draw(route, "user:q1 | text:cardXXXX | user:q2")
    assert words(route, send(second[route.key]).body) == "user:q1 text:cardXXXX user:q2"


def test_a_body_that_was_prepared_is_pruned_as_if_it_had_not_been():
    alias = {"model": "anthropic:claude-sonnet-4-5", "instructions": "Be brief."}
    body, seen = body_of("anthropic"), service_of(agent=alias)
    prepare(seen, "anthropic", body)
    fresh = calls.send(body, "anthropic", through=service_of(agent=alias))
    assert calls.send(body, "anthropic", through=seen) == fresh
