"""Each kind of fault in the conformance cases, in every format and profile that can have it."""

import json

import pytest

from callprep.v1 import pruning_pb2 as pb
from tests.support.checker.proving import judge
from tests.support.histories.sketch import draw, words
from tests.support.pruner import json_response, prune
from tests.support.routes import ROUTES


def routes(test=lambda route: True):
    return pytest.mark.parametrize("route", [route for route in ROUTES if test(route)], ids=str)


def pruned(route, sketch, **options):
    body = draw(route, sketch)
    answer = prune(route, body, **options)
    assert judge(route, body, answer, options)[1] == []
    return words(route, answer.body)


def whole(sketch):
    return " ".join(sketch.replace("|", " ").replace("!", "").split())


@routes()
def test_reasoning_goes_with_its_pruned_call(route):
    sketch = "user:go | think:a call:1 | result:1 | text:done | user:next"
    assert pruned(route, sketch, tool_calls="all") == "user:go text:done user:next"


@routes()
def test_a_kept_result_keeps_its_call(route):
    sketch = "user:go | call:0 | result:0 | call:1 | result:1 | text:done | user:next"
    kept = "user:go call:1 result:1 text:done user:next"
    assert pruned(route, sketch, tool_calls="before-last-3-messages") == kept


@routes()
def test_a_window_of_zero_keeps_no_tool_content(route):
    sketch = "user:go | call:1 | result:1 | text:done | user:next"
    assert (
        pruned(route, sketch, tool_calls="before-last-0-messages") == "user:go text:done user:next"
    )


@routes()
def test_an_empty_tool_list_prunes_nothing(route):
    sketch = "user:go | think:a call:1 | result:1 | text:done | user:next"
    assert pruned(route, sketch, tool_calls=[{"type": "all", "tools": []}]) == whole(sketch)


@routes()
def test_a_spared_tool_survives(route):
    sketch = "user:go | call:read.1 call:ask.2 | result:read.1 result:ask.2 | text:done | user:next"
    rules = [{"type": "all", "exceptTools": ["ask"]}]
    assert (
        pruned(route, sketch, tool_calls=rules)
        == "user:go call:ask.2 result:ask.2 text:done user:next"
    )


@routes()
def test_emptied_messages_that_the_provider_rejects_go_even_when_kept(route):
    sketch = "user:go | call:1 | result:1 | text:done | user:next"
    kept = pruned(route, sketch, tool_calls="all", empty_messages="keep")
    assert kept == "user:go text:done user:next"


@routes()
def test_reused_ids_pair_by_position(route):
    body = draw(route, "user:go | call:0 | result:0 | call:0 | result:0 | call:0 | result:0")
    body = json.loads(json.dumps(body).replace("<0>", "old", 2))
    messages = prune(route, body, tool_calls="before-last-message").body[route.key]
    assert messages == [body[route.key][0], *body[route.key][-2:]]


@routes()
@pytest.mark.parametrize("reasoning", ["all", "before-last-message"])
def test_the_reasoning_of_the_step_in_progress_stays(route, reasoning):
    sketch = "user:go | think:a text:hi | user:more | think:b call:1 | result:1"
    assert pruned(route, sketch, reasoning=reasoning) == whole(sketch.replace("think:a", ""))


@routes(lambda route: route.family == "claude")
def test_thinking_behind_an_edit_goes_only_where_it_is_bound(route):
    sketch = "user:go | think:a call:1 | result:1 | think:b call:2 | result:2"
    thinking = "" if route.binds_thinking else "think:b "
    kept = pruned(route, sketch, tool_calls="before-last-2-messages")
    assert kept == f"user:go {thinking}call:2 result:2"


@routes()
@pytest.mark.parametrize(
    "sketch",
    [
        "user:go | think:a call:1 call:2! call:3! | result:1 result:2 result:3",
        "user:go | think:a call:1 | result:1 | user:hurry",
        "user:go | think:a call:1",
    ],
)
def test_what_the_model_has_not_read_stays(route, sketch):
    assert pruned(route, sketch, tool_calls="all", reasoning="all") == whole(sketch)


@routes(lambda route: route.api == "openai-responses")
def test_an_item_id_goes_with_its_reasoning(route):
    body = draw(route, "user:go | think:a text:b call:c | result:c | text:d | user:next")
    sent = json.dumps(prune(route, body, reasoning="all").body)
    assert [f"item_{label}" in sent for label in "abcd"] == [False, False, False, True]


@routes(lambda route: route.api == "openai-responses")
def test_a_hosted_call_keeps_its_reasoning(route):
    sketch = "user:go | think:a host:1 text:found | user:more | think:b text:done | user:next"
    assert pruned(route, sketch, reasoning="all") == whole(sketch.replace("think:b", ""))


@routes(lambda route: route.format == "openai-responses")
def test_an_approval_that_has_not_run_yet_stays(route):
    body = draw(route, "user:pay")
    body["input"] += [
        {"type": "mcp_approval_request", "id": "a", "name": "pay", "arguments": "{}"},
        {"type": "mcp_approval_response", "approval_request_id": "a", "approve": True},
    ]
    assert prune(route, body, tool_calls="all").body == body


@routes()
def test_a_leading_result_goes_unless_its_call_is_stored(route):
    kept = "result:0 user:next" if route.calls_on_server else "user:next"
    assert pruned(route, "result:0 | user:next") == kept


@routes()
def test_a_second_result_goes(route):
    assert pruned(route, "user:go | call:1 | result:1 | result:1") == "user:go call:1 result:1"


@routes()
def test_a_call_that_was_moved_past_gets_an_unknown_outcome(route):
    sketch = "user:go | call:1 call:2! | result:1 | user:hello"
    kept = pruned(route, sketch).split()
    assert kept[:3] + kept[5:] == ["user:go", "call:1", "call:2", "user:hello"]
    assert sorted(kept[3:5]) == ["result:1", "unknown:2"]
    [edit] = prune(route, draw(route, sketch)).report.edits
    assert (edit.action, edit.cause) == (pb.ACTION_ADD_RESULT, pb.CAUSE_UNANSWERED_CALL)


@routes()
def test_a_late_result_is_an_orphan_except_in_responses(route):
    kept = "user:hello result:1" if route.format == "openai-responses" else "unknown:1 user:hello"
    assert pruned(route, "user:go | call:1 | user:hello | result:1") == f"user:go call:1 {kept}"


@routes(lambda route: route.family == "deepseek")
def test_deepseek_keeps_the_reasoning_of_every_kept_call(route):
    sketch = "user:go | think:a call:1 | result:1 | text:done | user:next"
    assert pruned(route, sketch, reasoning="all") == whole(sketch)


@routes(lambda route: route.signs_steps)
def test_a_signed_step_of_the_current_turn_is_not_split(route):
    sketch = (
        "user:go | call:read.1 call:pay.2! | result:read.1 result:pay.2 | call:pay.3 | result:pay.3"
    )
    kept = pruned(route, sketch, tool_calls=[{"type": "all", "tools": ["read"]}])
    assert kept in (whole(sketch), "user:go call:pay.3 result:pay.3")


@routes(lambda route: route.api == "anthropic")
def test_a_cache_marker_moves_to_the_nearest_kept_block(route):
    sketch = "user:go | text:a call:1 | result:1* | text:done | user:next"
    assert pruned(route, sketch, tool_calls="all") == "user:go text:a* text:done user:next"


@routes()
def test_a_prefill_stays_unless_the_model_rejects_it(route):
    assert pruned(route, "user:go | text:so") == (
        "user:go" if route.no_prefill else "user:go text:so"
    )


@routes()
def test_untouched_values_keep_their_own_text(route):
    odd = (
        r'{"b":1.0,"a":[1e400,-0,0.10000000000000000555,18446744073709551617,"\ud83d","\u00e9\/"]}'
    )
    body = {"x": "ODD", **draw(route, "user:go | text:a call:1 | result:1 | text:b | user:next")}
    for message in body[route.key][:2]:
        message["x"] = "ODD"
    sent = json_response(route, json.dumps(body).replace('"ODD"', odd), tool_calls="all").json
    assert "<1>" not in sent
    assert sent.count(odd) == 3


@routes()
def test_one_task_and_hundreds_of_steps_fit(route):
    steps = " | ".join(f"think:{n} call:{n} | result:{n}" for n in range(200))
    kept = pruned(route, f"user:task | {steps}", max_input_tokens=2000)
    assert kept.startswith("user:task ")
    assert kept.endswith("call:199 result:199")
    assert 10 < kept.count("call:") < 200


@routes()
def test_a_huge_newest_result_does_not_evict_the_conversation(route):
    sketch = "user:go | text:a | user:more | call:1 | result:1 | call:2 | result:2"
    body = json.loads(json.dumps(draw(route, sketch)).replace("<2>", "many words " * 20_000))
    options = {"max_input_tokens": 4000}
    answer = prune(route, body, **options)
    assert judge(route, body, answer, options)[1] == []
    assert answer.body[route.key][:-1] == body[route.key][:-1]
    assert [edit.action for edit in answer.report.edits] == [pb.ACTION_SHORTEN]
    assert answer.report.tokens_after <= 4000
