"""`PrepareCall` puts in the alias's model, settings and instructions, under the body's own."""

import json

import jsonpatch
import pytest

from callprep.v1 import models_pb2 as models_pb
from callprep.v1 import pruning_pb2 as pb
from tests.registry.configs import refusal_of
from tests.service.preparing import MODELS, body_of, key_of, prepare, request_of, service_of

every_format = pytest.mark.parametrize("format", MODELS)
SETTINGS = {"maxOutputTokens": 99, "temperature": 0.5, "headers": {"x-team": "search"}}
ADDED = {
    "openai-chat": {"model": "gpt-4o", "max_tokens": 99, "temperature": 0.5},
    "openai-responses": {
        "model": "gpt-4o",
        "max_output_tokens": 99,
        "temperature": 0.5,
        "instructions": "Be brief.",
    },
    "anthropic": {
        "model": "claude-sonnet-4-5",
        "max_tokens": 99,
        "temperature": 0.5,
        "system": [{"type": "text", "text": "Be brief."}],
    },
    "gemini": {
        "generationConfig": {"maxOutputTokens": 99, "temperature": 0.5},
        "systemInstruction": {"parts": [{"text": "Be brief."}]},
    },
    "bedrock-converse": {
        "inferenceConfig": {"maxTokens": 99, "temperature": 0.5},
        "system": [{"text": "Be brief."}],
    },
}
SYSTEM = {"role": "system", "content": "Be brief."}
LONG = [f"turn {at} " + "word " * 200 for at in range(21)]


def agent(format, **more):
    alias = {"model": MODELS[format], "settings": SETTINGS, "instructions": "Be brief."}
    return service_of(agent=alias | more)


@every_format
def test_the_model_settings_and_instructions_are_put_in(format):
    body = body_of(format)
    prepared = prepare(agent(format), format, body)
    if format == "openai-chat":
        body["messages"].insert(0, SYSTEM)
    assert prepared.body == body | ADDED[format]
    assert (prepared.models, prepared.left_out) == ([MODELS[format]], [])
    assert prepared.headers == {"x-team": "search"}
    assert (prepared.response.targets[0].alias, prepared.response.targets[0].base_url) == (True, "")


@pytest.mark.parametrize(
    ("format", "own"),
    [
        ("openai-chat", {"max_completion_tokens": 5, "temperature": None}),
        ("openai-responses", {"max_output_tokens": 5, "temperature": 0, "instructions": "Mine"}),
        ("anthropic", {"max_tokens": 5, "top_p": 0.1, "system": "Mine"}),
        (
            "gemini",
            {
                "generation_config": {"max_output_tokens": 5, "temperature": 0},
                "system_instruction": {"parts": []},
            },
        ),
        ("gemini", {"config": {"maxOutputTokens": 5, "temperature": 0, "system_instruction": "M"}}),
        ("bedrock-converse", {"inferenceConfig": {"maxTokens": 5, "temperature": 0}, "system": []}),
    ],
)
def test_the_body_outranks_the_alias_in_any_spelling(format, own):
    prepared = prepare(agent(format), format, body_of(format, **own)).body
    assert {key: prepared[key] for key in prepared.keys() - {"model", key_of(format)}} == own


def test_a_default_joins_the_object_that_the_body_has():
    body = body_of("gemini", generation_config={"top_k": 3})
    prepared = prepare(agent("gemini"), "gemini", body).body
    assert prepared["generation_config"] == {"top_k": 3, "maxOutputTokens": 99, "temperature": 0.5}
    assert "generationConfig" not in prepared


@pytest.mark.parametrize("format", ["openai-chat", "openai-responses"])
def test_a_system_message_anywhere_outranks_the_instructions(format):
    service, body = agent(format), body_of(format, "a", "b", "c")
    assert "Be brief." in prepare(service, format, body).response.json
    body[key_of(format)].append({"role": "developer", "content": "Mine"})
    assert "Be brief." not in prepare(service, format, body).response.json
    body[key_of(format)][-1] = {"role": "user", "content": '"role": "system"'}
    assert "Be brief." in prepare(service, format, body).response.json


@every_format
def test_the_history_is_fitted_and_the_patch_gives_the_same_body(format):
    service, body = agent(format, prune={"maxInputTokens": 2000}), body_of(format, *LONG)
    prepared = prepare(service, format, body)
    report = prepared.response.report
    assert report.tokens_after <= 2000 < report.tokens_before
    assert (report.messages_before, report.messages_after) == (
        21,
        len(prepared.body[key_of(format)]),
    )
    cut = (pb.ACTION_REMOVE_MESSAGE, pb.CAUSE_BUDGET)
    gone = {each.message_index for each in report.edits if (each.action, each.cause) == cut}
    assert gone
    assert not any(f'"turn {at} ' in prepared.response.json for at in gone)
    patch = prepare(service, format, body, call={"edits_only": True}).response.patch
    assert jsonpatch.apply_patch(body, patch) == prepared.body


@every_format
def test_instructions_count_toward_the_budget(format):
    def tokens(instructions):
        service = agent(format, instructions=instructions)
        return prepare(service, format, body_of(format)).response.report.tokens_after

    assert tokens("word " * 1000) - tokens("word") > 990


@every_format
@pytest.mark.parametrize("known", [True, False])
def test_a_plain_id_is_sent_as_it_is(format, known):
    model = MODELS[format].partition(":")[2] if known else "house-model:8b"
    text = json.dumps(body_of(format, model=model), indent=3)
    response = prepare(agent(format), format, text, model=model).response
    assert (response.json, len(response.targets)) == (text, known)
    assert not any(each.alias or each.base_url or each.defaults for each in response.targets)


def test_values_keep_their_bytes():
    text = '{"model":"my:agent","n":1.0e400,"user":"\\ud800","input":"caf\\u00e9"}'
    sent = prepare(agent("openai-responses"), "openai-responses", text).response.json
    assert sent.startswith(text.replace("my:agent", "gpt-4o")[:-1])


def test_a_history_that_the_provider_holds_is_not_made_up():
    body = {"model": "my:agent", "previous_response_id": "r"}
    assert "input" not in prepare(agent("openai-responses"), "openai-responses", body).body


@every_format
def test_a_mistyped_alias_is_refused(format):
    body, named = body_of(format, model="my:agnet"), {}
    if "model" not in body:
        named = {"model": "my:agnet"}
    refusal = refusal_of(prepare, agent(format), format, body, **named)
    assert (refusal.reason, "my:agent" in refusal.message) == ("NO_SUCH_MODEL", True)


def test_a_bare_list_is_refused():
    assert "whole request" in refusal_of(prepare, agent("anthropic"), "anthropic", "[]").message


def test_what_the_api_cannot_express_is_named():
    options = {"anthropic": {"effrot": "low", "thinking": "yes"}, "openai": {"store": False}}
    settings = {"seed": 1, "responseFormat": "json", "providerOptions": options}
    service = agent("anthropic", settings=settings, middleware=[{"type": "extractJson"}])
    left_out = prepare(service, "anthropic", body_of("anthropic")).left_out
    assert left_out == ["effrot", "middleware.extractJson", "responseFormat", "seed", "thinking"]


@pytest.mark.parametrize("betas", [[1], "beta", ["beta\r\nx-more: 1"]])
def test_an_option_that_cannot_go_into_a_header_is_left_out(betas):
    settings = {"providerOptions": {"anthropic": {"anthropicBeta": betas}}}
    prepared = prepare(agent("anthropic", settings=settings), "anthropic", body_of("anthropic"))
    assert (prepared.headers, prepared.left_out) == ({}, ["anthropicBeta"])


@pytest.mark.parametrize(
    ("own", "thinking", "left_out"),
    [
        ({"max_tokens": 30_000}, 19_200, []),
        ({"max_tokens": 8000}, 4000, ["thinking"]),
        ({"max_tokens": 1000}, None, ["thinking"]),
        ({"temperature": 0}, None, ["thinking"]),
        ({"top_p": 0.5}, None, ["thinking"]),
        ({"tool_choice": {"type": "any"}}, None, ["thinking"]),
    ],
)
def test_thinking_never_makes_the_bodys_own_values_invalid(own, thinking, left_out):
    service = agent("anthropic", settings={"reasoning": "medium"})
    prepared = prepare(service, "anthropic", body_of("anthropic", **own))
    assert prepared.body.get("thinking", {}).get("budget_tokens") == thinking
    assert prepared.left_out == left_out


@pytest.mark.parametrize(
    ("format", "model", "settings", "own"),
    [
        ("openai-chat", "openai:gpt-4o", {"reasoning": "medium"}, {}),
        ("openai-chat", "openai:gpt-5.1", {"reasoning": "medium"}, {"temperature": 0}),
        ("openai-responses", "openai:gpt-5.1", {"reasoning": "medium"}, {"top_p": 0.5}),
        ("openai-chat", "openai:o3", {"stopSequences": ["x"]}, {}),
        ("openai-chat", "openai:gpt-6-luna", {"stopSequences": ["x"]}, {}),
        ("openai-chat", "xai:grok-4", {"reasoning": "low", "stopSequences": ["x"]}, {}),
        ("anthropic", "anthropic:claude-3-haiku-20240307", {"reasoning": "medium"}, {}),
        ("gemini", "google:gemini-2.0-flash", {"reasoning": "medium"}, {}),
    ],
)
def test_a_setting_that_the_model_would_reject_is_left_out(format, model, settings, own):
    def sent(**more):
        return prepare(service_of(agent={"model": model, **more}), format, body_of(format, **own))

    assert sent(settings=settings).body == sent().body
    assert sent(settings=settings).left_out == sorted(settings)


@pytest.mark.parametrize(
    ("format", "model", "reasoning"),
    [
        ("openai-responses", "openai:gpt-5.1-codex", "none"),
        ("gemini", "google:gemini-3-pro-preview", "medium"),
    ],
)
def test_an_effort_that_the_model_lacks_becomes_the_nearest(format, model, reasoning):
    service = service_of(agent={"model": model, "settings": {"reasoning": reasoning}})
    assert '"low"' in prepare(service, format, body_of(format)).response.json


@every_format
def test_a_tool_choice_is_sent_only_with_tools(format):
    service = agent(format, settings={"toolChoice": "required"})
    sent = prepare(service, format, body_of(format)).response.json
    assert not any(word in sent for word in ("tool", "required"))


def test_a_schema_is_left_out_where_gemini_would_reject_it_beside_tools():
    settings = {"responseFormat": {"type": "json", "schema": {"type": "object"}}}
    body = body_of("gemini", tools=[{"functionDeclarations": [{"name": "find"}]}])
    prepared = prepare(
        service_of(agent={"model": MODELS["gemini"], "settings": settings}), "gemini", body
    )
    assert (prepared.body, prepared.left_out) == (body, ["responseFormat"])


def test_a_compatible_server_gets_its_own_options_and_address():
    options = {"groq": {"reasoningFormat": "parsed"}}
    service = service_of(agent={"model": "groq:qwen3", "settings": {"providerOptions": options}})
    prepared = prepare(service, "openai-chat", body_of("openai-chat"))
    assert prepared.body["reasoning_format"] == "parsed"
    assert prepared.response.targets[0].base_url == "https://api.groq.com/openai/v1"


SPLIT = [{"model": f"anthropic:claude-{each}-4-5", "weight": 50} for each in ("haiku", "opus")]


def test_a_conversation_stays_on_one_target_of_a_split_though_its_marker_moves():
    service, chosen = service_of(agent={"split": SPLIT}), set()
    for opening in map(str, range(20)):
        marked = [{"type": "text", "text": opening, "cache_control": {"type": "ephemeral"}}]
        bodies = body_of("anthropic", marked), body_of("anthropic", opening, "b", "c")
        first, later = (prepare(service, "anthropic", each).body["model"] for each in bodies)
        assert first == later
        chosen.add(first)
    assert len(chosen) == 2


def test_a_routing_key_outranks_the_first_message():
    service = service_of(agent={"split": SPLIT})
    bodies = [body_of("anthropic", str(each)) for each in range(20)]
    sent = {prepare(service, "anthropic", each, routing_key="u").body["model"] for each in bodies}
    assert len(sent) == 1


def test_targets_of_another_api_are_passed_over():
    failover = ["google:gemini-2.5-pro", "anthropic:claude-opus-4-5", "anthropic:claude-haiku-4-5"]
    service = service_of(agent={"model": "openai:gpt-4o", "failover": failover})
    prepared = prepare(service, "anthropic", body_of("anthropic"), call={"target": 1})
    assert (prepared.models, prepared.body["model"]) == (failover[1:], "claude-haiku-4-5")
    outcomes = [step.outcome for step in prepared.response.targets[0].model.path]
    assert models_pb.PATH_OUTCOME_FAILOVER in outcomes
    beyond = refusal_of(
        lambda: prepare(service, "anthropic", body_of("anthropic"), call={"target": 2})
    )
    assert beyond.metadata["field"] == "target"


def test_an_alias_with_no_target_of_the_api_is_refused():
    refusal = refusal_of(prepare, agent("gemini"), "anthropic", body_of("anthropic"))
    assert "takes no anthropic requests" in refusal.message


def test_the_ai_sdks_call_is_only_pruned():
    body = body_of("ai-sdk", *LONG)
    prepared = prepare(agent("anthropic"), "ai-sdk", body, max_input_tokens=2000)
    assert prepared.body == {**body, "messages": prepared.body["messages"]} != body


def test_an_answer_names_its_alias_for_the_metrics():
    service = agent("anthropic")
    resolve = models_pb.ResolveModelRequest(id="my:agent").SerializeToString()
    call = request_of("anthropic", body_of("anthropic")).SerializeToString()
    prune = pb.PruneJsonRequest(json=json.dumps(body_of("anthropic")), format=pb.FORMAT_ANTHROPIC)
    pruned = service.prune_json(prune.SerializeToString())
    for answer in service.resolve_model(resolve), service.prepare_call(call), pruned:
        assert (answer.alias, answer.target) == ("my:agent", MODELS["anthropic"])
