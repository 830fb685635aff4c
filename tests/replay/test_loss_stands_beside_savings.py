"""Stumbles, the budget that is recommended, and `--find`."""

import json
import textwrap

import pytest

from callprep_server.registry import load
from callprep_server.replay import advice, sweep
from callprep_server.replay.replayer import Bills, Totals
from callprep_server.replay.stumbles import Loss, measure
from tests.replay import shapes
from tests.replay.shapes import GPT
from tests.support.calls import CHAT, pruned, user

RUN = shapes.steps()
BODY = {"model": GPT} | shapes.chat(RUN)
FORMATS = {
    "openai-chat": lambda run: shapes.chat(run)["messages"],
    "openai-responses": lambda run: shapes.responses(run)["input"],
    "anthropic": lambda run: shapes.anthropic(run)["messages"],
    "gemini": lambda run: shapes.gemini(run)["contents"],
    "bedrock-converse": lambda run: shapes.converse(run)["messages"],
    "ai-sdk": lambda run: shapes.ai_sdk(run)["messages"],
}


@pytest.mark.parametrize("format", FORMATS)
def test_a_call_stumbles_when_what_it_used_is_gone(format):
    history = FORMATS[format](RUN)

    def window(steps):
        return measure(history, lambda end: history[:end][-2 * steps :], format)

    assert window(12) == Loss(calls=24, needed=3, missed=0, stumbles=0)
    assert window(11) == Loss(calls=24, needed=3, missed=3, stumbles=3)


def test_a_fact_counts_as_seen_in_any_place_and_escaped():
    line = 'print("a line that is long enough to count")'
    run = [shapes.Step("a", {}, line), shapes.Step("b", {"old": line}, "Done.")]
    history = shapes.chat(run)["messages"]
    assert measure(history, lambda end: [user("Go")]).stumbles == 1
    assert measure(history, lambda end: [user(json.dumps({"note": line}))]).stumbles == 0


def test_an_agent_with_no_tools_acts_through_its_code_blocks():
    answer = "Unlike other_name, I need:\n```bash\ncat src/app.py\n```"
    history = [user("See src/app.py, other_name"), {"role": "assistant", "content": answer}]
    assert measure(history, lambda end: [user("Go")]) == Loss(1, 1, 1, 1)


def test_each_stumble_is_billed_as_one_more_call(replay):
    history = BODY["messages"]
    loss = measure(history, lambda n: pruned(history[:n], CHAT, model=GPT, max_input_tokens=5000))
    (row,) = replay([BODY], "--no-cache", budgets="5000")["budgets"]
    assert row["stumbles"] == loss.stumbles > 0
    sent = row["inputTokens"] * 1.25 / 1e6
    assert row["dollars"] == pytest.approx(sent * (25 + loss.stumbles) / 25, abs=1e-6)
    assert "only stand in for task success" in replay([BODY], as_json=False)


def test_what_the_agent_itself_dropped_is_no_stumble(replay):
    rows = shapes.codex(shapes.calls(RUN, GPT, [0] * 25))
    compaction = {"type": "compacted", "payload": {"message": "Gist"}}
    flags = ("--find", "value_0_30")
    found = replay([*rows[: 3 + 4 * 9], compaction, *rows[3 + 4 * 9 :]], *flags, budgets="1500")
    assert (found["budgets"][0]["stumbles"], found["found"][0]["droppedByAgentAtCall"]) == (0, 10)


def test_with_no_budget_it_tries_a_range_and_gives_a_config_that_loads(replay, tmp_path):
    body = {"model": GPT} | shapes.chat(shapes.steps(120, back=2))
    found = replay([body], "--pinned-tools", "plan", budgets=None)
    budgets = [each["maxInputTokens"] for each in found["budgets"]]
    assert len(budgets) == 4
    assert all(each["cuts"] and not each["refused"] for each in found["budgets"])
    text = replay([body], "--pinned-tools", "plan", budgets=None, as_json=False)
    (config := tmp_path / "models.yaml").write_text(
        textwrap.dedent(text[text.index("  providers:") :])
    )
    prune = load(config).targets("team:agent", None, "", "")[0].prune
    assert prune.max_input_tokens == found["recommendation"]["maxInputTokens"] in budgets
    assert prune.pinned_tools.names == ["plan"]


def test_the_config_names_the_models_own_provider_whatever_the_logs_format(replay):
    body = {"model": shapes.SONNET} | shapes.chat(shapes.steps(120, back=2))
    assert (
        f'"anthropic:{shapes.SONNET}"' in replay([body], budgets="20k")["recommendation"]["config"]
    )


def test_requests_whose_answers_are_not_logged_do_not_make_a_budget_look_safe(replay):
    samples = [BODY | {"messages": [user(f"Task {n}"), *BODY["messages"][2:]]} for n in range(3)]
    found = replay(samples, "--records", "requests", budgets="5000")
    assert (found["budgets"][0]["cuts"], found["recommendation"]["maxInputTokens"]) == (3, None)
    logged = [call.body for call in shapes.calls(RUN, GPT, [0] * 25)]
    assert replay(logged + samples, budgets="5000")["budgets"][0]["callsOfCutConversations"] == 24


def test_short_conversations_need_no_budget(replay):
    found = replay([{"model": GPT} | shapes.chat(shapes.steps(2, lines=2))], budgets=None)
    assert (found["budgets"], found["recommendation"]["maxInputTokens"]) == ([], None)
    assert "too short" in found["recommendation"]["why"]


def test_the_window_is_tried_for_a_run_that_passes_it():
    assert advice.budgets_between(1000, 500_000, 131_072)[-1] == 131_072


def cut(dollars, **more):
    return Totals(dollars=dollars, cuts=1, calls_of_cut_runs=100, **more)


@pytest.mark.parametrize(
    ("unpruned", "small", "large", "expected"),
    [
        (Totals(dollars=10), cut(5, stumbles=5), cut(7), 1),
        (Totals(dollars=10), cut(5, stumbles=6), cut(7), 2),
        (Totals(dollars=10), cut(5, refused=1), cut(7), 2),
        (Totals(dollars=10), cut(8), cut(7), 2),
        (Totals(dollars=10), cut(5, stumbles=6), cut(9.6), None),
        (Totals(dollars=10, overflows=1), cut(5, stumbles=6), cut(11), 2),
        (Totals(), cut(0), cut(0), None),
    ],
)
def test_the_cheapest_budget_that_is_safe_and_worthwhile_is_recommended(
    unpruned, small, large, expected
):
    totals = {None: unpruned, 1: small, 2: large}
    whole, partial = (Bills(tokens=100, estimated_tokens=each) for each in (80, 40))
    assert advice.recommend(totals, sees_loss=True, bills=whole).budget == expected
    assert advice.recommend(totals, sees_loss=False, bills=whole).budget is None
    assert "lacks most" in advice.recommend(totals, sees_loss=True, bills=partial).why


def test_workers_give_what_one_process_does(replay, monkeypatch):
    bodies = [{"model": GPT} | shapes.chat(shapes.steps(count)) for count in range(14, 20)]
    alone = replay(bodies, "--records", "conversations", "--find", "value_0_3", budgets="5000")
    monkeypatch.setattr(sweep, "_BYTES_A_WORKER", 1)
    monkeypatch.setattr(sweep, "_cores", lambda: 2)
    monkeypatch.setattr(sweep.Replayer, "replay", None)  # Only in this process.
    assert (
        replay(bodies, "--records", "conversations", "--find", "value_0_3", budgets="5000") == alone
    )


def test_find_says_when_a_text_came_and_went_and_what_keeps_it(replay):
    run = [*RUN[:2], RUN[2]._replace(id="wanted"), *RUN[3:]]
    history = shapes.chat(run)["messages"]
    history[6]["tool_calls"][0]["function"]["name"] = "board"
    sent = (pruned(history[: 2 * n], CHAT, model=GPT, max_input_tokens=5000) for n in range(1, 26))
    without = [n for n, each in enumerate(sent, 1) if n > 3 and "value_2_31" not in str(each)]
    body, flags = {"model": GPT, "messages": history}, ("--find", "VALUE_2_31")
    (found,) = replay([body], *flags, budgets="5000,900k")["found"]
    small, large = found["budgets"]
    assert (found["cameAtCall"], found["source"], found["messageIndex"]) == (
        4,
        "a result of board",
        7,
    )
    assert (small["cutAtCall"], small["callsWithout"]) == (without[0], len(without))
    assert (small["cause"], small["keptBy"], large["cutAtCall"]) == (
        "budget",
        "pinnedLatest: [board]",
        None,
    )
    text = replay([body], *flags, budgets="5000,900k", as_json=False)
    assert "To keep it: pinnedLatest: [board] or maxInputTokens: 900000" in text
    (pinned,) = replay([body], *flags, "--pinned-latest", "board", budgets="5000")["found"]
    assert pinned["budgets"][0]["cutAtCall"] is None


def test_find_pins_a_whole_tool_for_a_text_that_is_not_in_its_latest_call(replay):
    history = shapes.chat(RUN)["messages"]
    for at in (6, 8):
        history[at]["tool_calls"][0]["function"]["name"] = "board"
    body = {"model": GPT, "messages": history}
    (found,) = replay([body], "--find", "value_2_31", budgets="5000")["found"]
    assert found["budgets"][0]["keptBy"] == "pinnedTools: [board]"


def test_find_offers_no_pin_that_would_not_fit(replay):
    (found,) = replay([BODY], "--find", "value_2_31", budgets="5000")["found"]
    assert found["budgets"][0]["keptBy"] == "pinnedMessages: [7]"


def test_find_says_so_when_a_text_is_in_no_request(replay):
    assert "The text is in no request" in replay([BODY], "--find", "absent", as_json=False)
