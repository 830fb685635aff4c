"""OpenTelemetry's conventions leave room, and instrumentations use it."""

import json

import pytest

from callprep_server.replay import logs
from tests.replay import shapes

TASK = {"role": "user", "parts": [{"type": "text", "content": "Go"}]}
ID_AND_OUTPUT = [("call_a", "one"), ("call_b", "two")]


def span(operation, *messages, **more):
    attributes = {"gen_ai.operation.name": operation, "gen_ai.input.messages": json.dumps(messages)}
    return {"context": {"span_id": "0x1"}, "attributes": attributes | more}


def openllmetry_responses():
    def message(role, **part):
        return {"role": role, "parts": [part]}

    calls = [
        message("assistant", type="tool_call", id=f"fc_{n}", name="read", arguments={})
        for n in range(2)
    ]
    results = [
        message("tool", type="tool_call_response", id=id, response=output)
        for id, output in ID_AND_OUTPUT
    ]
    return span("chat", TASK, *calls, *results)


def litellm_chat():
    function = {"name": "read", "arguments": "{}"}
    calls = [{"id": id, "type": "function", "function": function} for id, _ in ID_AND_OUTPUT]
    results = [
        {"role": "tool", "parts": [{"type": "text", "content": output}], "tool_call_id": id}
        for id, output in ID_AND_OUTPUT
    ]
    step = {"role": "assistant", "parts": [], "tool_calls": calls}
    return span("acompletion", TASK, step, *results)


def litellm_messages():
    calls = [{"type": "tool_use", "id": id, "name": "read", "input": {}} for id, _ in ID_AND_OUTPUT]
    results = [
        {"type": "tool_result", "tool_use_id": id, "content": output}
        for id, output in ID_AND_OUTPUT
    ]
    return span(
        "anthropic_messages",
        {"role": "user", "parts": [{"type": "text", "text": "Go"}]},
        {"role": "assistant", "parts": [{"type": "thinking", "thinking": "Hm."}, *calls]},
        {"role": "user", "parts": results},
    )


def openllmetry_numbered():
    blocks = [
        {"type": "tool_result", "tool_use_id": id, "content": [{"type": "text", "text": output}]}
        for id, output in ID_AND_OUTPUT
    ]
    prompt = {"0.role": "user", "0.content": '[{"type": "text", "text": "Go"}]'}
    prompt |= {"1.role": "assistant", "2.role": "user", "2.content": json.dumps(blocks)}
    for n, (id, _) in enumerate(ID_AND_OUTPUT):
        prompt |= {f"1.tool_calls.{n}.id": id, f"1.tool_calls.{n}.name": "read"}
    return span("chat", **{f"gen_ai.prompt.{key}": value for key, value in prompt.items()})


def read(log, record):
    (found,) = logs.read([str(log([record]))], lambda part: None)
    return found


@pytest.mark.parametrize(
    "written", [openllmetry_responses, openllmetry_numbered, litellm_chat, litellm_messages]
)
def test_a_step_has_its_calls_and_each_call_its_result(log, written):
    task, step, *results = map(json.loads, read(log, written()).messages)
    assert (task["content"], step.get("content")) == ([{"type": "text", "text": "Go"}], None)
    assert [call["id"] for call in step["tool_calls"]] == ["call_a", "call_b"]
    for result, (id, output) in zip(results, ID_AND_OUTPUT, strict=True):
        assert (result["role"], result["tool_call_id"]) == ("tool", id)
        assert result["content"] in (output, [{"type": "text", "text": output}])


def test_system_instructions_may_be_listed_as_messages(log):
    found = read(log, span("chat", TASK, **{"gen_ai.system_instructions": json.dumps([TASK])}))
    assert json.loads(found.messages[0])["content"] == [{"type": "text", "text": "Go"}]


def test_a_span_in_which_litellm_lost_the_tool_calls_is_skipped_with_that_cause(log):
    lost = {"role": "user", "parts": [{"type": "text", "content": ""}]}
    assert "spend logs" in read(log, span("aresponses", TASK, lost, lost)).why


@pytest.mark.parametrize(
    ("kept", "more"), [(slice(-128, None), {}), (slice(128), {"droppedAttributesCount": 9})]
)
def test_a_span_that_lost_attributes_is_skipped_with_that_cause(log, kept, more):
    run = shapes.steps(30, lines=1)
    record = shapes.numbered_spans(shapes.calls(run, shapes.GPT, [9] * 31))[-1]
    record["attributes"] = dict(list(record["attributes"].items())[kept])
    assert "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT" in read(log, record | more).why


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ({"openinference.span.kind": "LLM"}, "OpenInference"),
        ({"langfuse.observation.type": "generation"}, "Langfuse's export"),
        ({"gen_ai.request.model": "m", "anthropic.content.truncated": True}, "MAX_CONTENT_BYTES"),
    ],
)
def test_a_model_call_that_cannot_be_read_is_skipped_with_its_cause(log, attributes, cause):
    assert cause in read(log, {"context": {}, "attributes": attributes}).why


@pytest.mark.parametrize("content", [{}, {"gen_ai.input.messages": None}])
def test_a_call_that_two_libraries_traced_counts_once(replay, content):
    def traced(start, id, **more):
        known = {"gen_ai.request.model": shapes.GPT, "gen_ai.response.id": id}
        return span("chat", TASK, **known, **more) | {"start_time": start}

    found = replay([traced(1.1, "a", **content), traced(1, "a"), traced(9, "b")])
    assert (found["calls"], found["skipped"]) == (2, [])


def test_reasoning_is_kept(log):
    step = {"role": "assistant", "parts": [{"type": "reasoning", "content": "Hm."}, *TASK["parts"]]}
    found = read(log, span("chat", TASK, step, TASK))
    assert json.loads(found.messages[1])["reasoning_content"] == "Hm."


def test_find_offers_no_index_that_the_request_may_not_have(replay):
    spans = shapes.otlp(shapes.calls(shapes.steps(), shapes.GPT, [0] * 25))
    (found,) = replay(spans, "--find", "value_2_31", budgets="5000")["found"]
    assert found["budgets"][0]["cutAtCall"]
    assert found["budgets"][0]["keptBy"] is None
