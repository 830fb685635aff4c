"""What `PrepareCall` adds since its body is about to be sent, and its answer to "too long"."""

import jsonpatch
import pytest

from callprep.v1 import pruning_pb2 as pb
from callprep_server.errors import Refusal
from tests.service.preparing import MODELS, body_of, prepare, service_of

LONG = [f"turn {at} " + "word " * 200 for at in range(41)]
DROP = {"block_binding": {"prefix_mismatch_behavior": "drop_block"}}
BETA = "thinking-binding-controls-2026-08-01"


def claude(version, **alias):
    return service_of(agent={"model": f"anthropic:claude-{version}", **alias})


def test_a_user_turn_follows_a_prefill_that_the_model_refuses():
    body = body_of("anthropic", "Count", "One, two,")
    assert prepare(claude("sonnet-4-5"), "anthropic", body).body["messages"] == body["messages"]
    prepared = prepare(claude("opus-4-8"), "anthropic", body)
    assert prepared.body["messages"] == [
        *body["messages"],
        {"role": "user", "content": "Continue."},
    ]
    report = prepared.response.report
    assert [(each.message_index, each.action) for each in report.edits] == [
        (1, pb.ACTION_ADD_MESSAGE)
    ]
    assert (report.messages_after, list(report.problems)) == (3, [])
    patch = prepare(claude("opus-4-8"), "anthropic", body, call={"edits_only": True}).response.patch
    assert jsonpatch.apply_patch(body, patch) == prepared.body


def test_the_added_turn_stays_within_the_budget():
    service, body = claude("opus-4-8"), body_of("anthropic", *LONG[:10])
    free = prepare(service, "anthropic", body).response.report
    prepared = prepare(service, "anthropic", body, max_input_tokens=free.tokens_after - 1)
    assert prepared.body["messages"][-1]["content"] == "Continue."
    assert prepared.response.report.tokens_before == free.tokens_before < free.tokens_after
    assert prepared.response.report.tokens_after < free.tokens_after


@pytest.mark.parametrize(
    ("version", "own", "options", "sent"),
    [
        ("opus-5-5", None, {"fit_window": True}, {"type": "adaptive", **DROP}),
        ("haiku-5-5", {"type": "adaptive"}, {"tool_calls": "all"}, {"type": "adaptive", **DROP}),
        ("haiku-5-5", None, {"fit_window": True}, {"type": "adaptive", **DROP}),
        ("mythos-5-2", None, {"max_input_tokens": 9000}, {"type": "adaptive", **DROP}),
        ("haiku-5-5", {"type": "disabled"}, {"fit_window": True}, {"type": "disabled"}),
        ("opus-5-5", None, {}, None),
        ("opus-5-5", None, {"fit_window": True, "provider_drops_stale_thinking": False}, None),
        ("opus-4-8", None, {"fit_window": True}, None),
    ],
)
def test_the_provider_is_asked_to_drop_thinking_that_an_edit_may_void(version, own, options, sent):
    body = body_of("anthropic", **{"thinking": own} if own else {})
    prepared = prepare(claude(version), "anthropic", body, **options)
    assert prepared.body.get("thinking") == sent
    assert prepared.headers == ({"anthropic-beta": BETA} if sent != own else {})


def test_thinking_since_the_last_cut_survives():
    body = body_of("anthropic", *LONG)
    thought = {"type": "thinking", "thinking": "Hm.", "signature": "s"}
    body["messages"][-2]["content"] = [thought, {"type": "text", "text": "So."}]

    def sent(**options):
        service = claude("opus-5-5", prune={"maxInputTokens": 4000})
        return prepare(service, "anthropic", body, **options).response.json

    assert "Hm." in sent()
    assert "Hm." not in sent(provider_drops_stale_thinking=False)


@pytest.mark.parametrize("format", MODELS)
@pytest.mark.parametrize(
    ("call", "share"),
    [
        ({"provider_status": 413}, 0.7),
        ({"provider_error": b"prompt is too long: 3000 tokens > 1000 maximum \xff"}, 0.3),
    ],
)
def test_too_long_fits_tighter_and_the_budget_gives_the_same_body_again(format, call, share):
    service, body = service_of(agent=MODELS[format]), body_of(format, *LONG)
    before = prepare(service, format, body).response.report.tokens_after
    tighter = prepare(service, format, body, call=call, skip_token_counts=True)
    report = tighter.response.report
    assert tighter.response.tightened
    assert report.tokens_after <= report.budget == pytest.approx(before * share, abs=1)
    assert prepare(service, format, body, max_input_tokens=report.budget).body == tighter.body


def test_a_later_call_with_the_tighter_budget_is_not_said_to_be_tightened():
    service, body = claude("opus-4-5"), body_of("anthropic", *LONG)
    tighter = prepare(service, "anthropic", body, call={"provider_status": 413}).response
    later = prepare(service, "anthropic", body, max_input_tokens=tighter.report.budget).response
    assert (tighter.tightened, later.tightened) == (True, False)


@pytest.mark.parametrize(("texts", "error"), [(LONG, b"no such tool"), (["Hi"], b"context length")])
def test_a_call_that_cannot_gain_from_a_cut_is_left_be(texts, error):
    service, body = claude("opus-4-5"), body_of("anthropic", *texts)
    again = prepare(service, "anthropic", body, call={"provider_error": error})
    assert again == prepare(service, "anthropic", body)


def test_an_error_that_gives_only_the_limit_cuts_to_that_limit():
    error = b"The input token count exceeds the maximum number of tokens allowed 2000."
    body = body_of("anthropic", *LONG)
    prepared = prepare(claude("opus-4-5"), "anthropic", body, call={"provider_error": error})
    assert prepared.response.report.budget == pytest.approx(1800, abs=1)


def test_a_share_that_is_out_of_reach_cuts_all_that_may_be_cut():
    error = b"prompt is too long: 900000 tokens > 100 maximum"
    body = body_of("anthropic", *LONG)
    prepared = prepare(claude("opus-4-5"), "anthropic", body, call={"provider_error": error})
    assert prepared.response.tightened
    assert prepared.response.report.tokens_after < 1000


@pytest.mark.parametrize(
    "error", [b"context_length_exceeded", b"max_tokens must be at least 1, got -6004."]
)
def test_an_error_without_figures_cuts_to_the_known_window(error):
    service = service_of({"models": {"smol": {"facts": {"maxInputTokens": 2000}}}})
    body = body_of("openai-chat", *LONG, model="smol")
    prepared = prepare(service, "openai-chat", body, call={"provider_error": error})
    assert prepared.response.report.budget == pytest.approx(1800, abs=1)


def test_an_output_limit_that_takes_the_whole_window_is_refused():
    body = body_of("openai-chat", model="gpt-4", max_tokens=8192)
    with pytest.raises(Refusal) as refused:
        prepare(claude("opus-4-5"), "openai-chat", body, fit_window=True)
    assert refused.value.reason == "BUDGET_TOO_SMALL"
