import json

import pytest

from tests.support.calls import tokens, user
from tests.support.channels import every_way
from tests.support.histories.sketch import draw
from tests.support.pruner import new_service, prune
from tests.support.routes import Route

SONNET = "claude-sonnet-4-6"
CLAUDE = Route("anthropic", SONNET, "claude")
BY_SDK = Route("ai-sdk", f"anthropic:{SONNET}", "claude")
every_route = pytest.mark.parametrize(
    ("route", "typed"), [(CLAUDE, False), (BY_SDK, False), (BY_SDK, True)], ids=str
)


def steps(route, first, count):
    sketch = " | ".join(f"call:{n} | result:{n}" for n in range(first, first + count))
    text = json.dumps(draw(route, sketch)["messages"])
    return json.loads(text.replace(">", " rye and spelt" * 100))


def compaction(route, summary="The mill has rye."):
    block = {"type": "compaction", "content": summary}
    if route.format == "ai-sdk":
        options = {"anthropic": {"type": "compaction"}}
        block = {"type": "text", "text": summary, "providerOptions": options}
    return [{"role": "assistant", "content": [block]}, user("Go on.")]


def body_of(route, messages):
    return {**draw(route, "user:a"), "messages": messages}


@every_route
def test_what_precedes_claudes_compaction_is_neither_counted_nor_cut(route, typed):
    old, live = [user("Start."), *steps(route, 0, 30)], [*compaction(route), *steps(route, 30, 3)]
    alone = prune(route, body_of(route, live), typed=typed).report.tokens_before
    body = body_of(route, old + live)
    sent, report = prune(route, body, typed=typed, max_input_tokens=alone)
    assert (sent, report.tokens_before, report.tokens_after) == (body, alone, alone)
    longer = body_of(route, old + live + steps(route, 33, 30))
    sent, report = prune(
        route, longer, typed=typed, max_input_tokens=4000, place_cache_markers=False
    )
    assert sent["messages"][: len(old) + 1] == longer["messages"][: len(old) + 1]
    assert report.tokens_after <= 4000 < report.tokens_before


@every_route
@every_way
def test_a_compaction_may_come_and_go_in_a_running_history(route, typed, way):
    old = [user("Start."), *steps(route, 0, 20)]
    once = [*old, *compaction(route), *steps(route, 20, 20)]
    twice = [*once, *compaction(route)]
    send = way(new_service(), route, body_of(route, []), typed, max_input_tokens=4000)
    for messages in (old, once, twice, twice[:-1], once, once[:-2], old, old[:1], twice):
        fresh = prune(route, body_of(route, messages), typed=typed, max_input_tokens=4000)
        assert send(messages) == fresh


def test_a_compaction_that_failed_or_is_openais_hides_nothing():
    old = [user("rye " * 5000)]
    assert tokens(body_of(CLAUDE, old + compaction(CLAUDE, None)), "anthropic") > 5000
    items = [*old, {"type": "compaction", "encrypted_content": "QUJD"}, user("Go on.")]
    assert tokens({"model": "gpt-5", "input": items}, "openai-responses") > 5000


def test_an_agents_own_metadata_is_no_part_of_the_prompt():
    def count(about):
        item = {"internal_chat_message_metadata_passthrough": about}
        items = [
            user("Hi") | item,
            {"type": "reasoning", "summary": [], **item},
            {"type": "function_call", "call_id": "a", "name": "f", "arguments": "{}", **item},
            {"type": "function_call_output", "call_id": "a", "output": "Done.", **item},
        ]
        return tokens(
            {"model": "gpt-5", "input": items, "client_metadata": about}, "openai-responses"
        )

    assert count({"turn": "the third of the day " * 50}) == count(None)


def test_the_hash_in_claude_codes_first_line_changes_no_count():
    def count(hash):
        system = [{"type": "text", "text": f"x-anthropic-billing-header: cch={hash};"}]
        return tokens({"model": SONNET, "system": system, "messages": [user("Hi")]}, "anthropic")

    assert count("00000") == count("a1b2c")
