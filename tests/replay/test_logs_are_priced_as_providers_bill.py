"""`callprep replay` finds each call in a log, and prices it under the provider's cache rules."""

import json
from itertools import pairwise

import pytest

from callprep_server.cli import main
from callprep_server.errors import Refusal
from callprep_server.registry.catalog import Catalog
from callprep_server.replay.scenario import _Replayed
from tests.replay import shapes
from tests.support.calls import CHAT, run, send, user
from tests.support.data import agent_runs

MARKER = {"cache_control": {"type": "ephemeral"}}
SONNET = "claude-sonnet-4-5"  # Dollars for a million tokens: 3 plain, 0.3 read, 3.75 written.


def chat(steps, words=1200, model="gpt-4o"):
    return {"model": model, "messages": run(steps, words)}


def requests_of(body):
    messages = body["messages"]
    ends = [at for at, each in enumerate(messages) if each["role"] == "assistant"] + [len(messages)]
    return [body | {"messages": messages[:end]} for end in ends]


def claude(turns, blocks=1, marker=MARKER):
    """The requests of a chat in which each has a marker on its last block only."""
    messages, requests = [], []
    for turn in range(turns):
        texts = [{"type": "text", "text": f"{turn} {n} " + "word " * 1100} for n in range(blocks)]
        last = {"role": "user", "content": [*texts[:-1], texts[-1] | marker]}
        requests.append({"model": SONNET, "system": "Be brief.", "messages": [*messages, last]})
        messages += [{"role": "user", "content": texts}, {"role": "assistant", "content": "Yes."}]
    return requests


def sizes(requests, format=CHAT, **options):
    """The tokens that are billed. An estimate aims 5% over them, and an exact count does not."""
    headroom = 1 if requests[0]["model"].startswith("gpt") else 1.05
    counts = [send(each, format, **options).report.tokens_after for each in requests]
    return [round(each / headroom) for each in counts]


def test_each_call_reads_the_last_one_from_an_automatic_cache(replay):
    tokens = sizes(requests_of(chat(5)))
    read = sum(each for each in tokens[:-1] if each >= 1024)
    unpruned = replay([chat(5)])["unpruned"]
    assert (unpruned["inputTokens"], unpruned["cachedTokens"]) == (sum(tokens), read)
    assert unpruned["dollars"] == pytest.approx((sum(tokens) * 2.5 - read * 1.25) / 1e6, abs=1e-6)
    assert replay([chat(5)], "--no-cache")["unpruned"]["cachedTokens"] == 0


def test_a_budget_sends_what_the_service_would_and_counts_its_cuts(replay):
    requests = requests_of(chat(30))
    reports = [send(each, CHAT, max_input_tokens=8000).report for each in requests]
    saved = [each.tokens_before - each.tokens_after for each in reports]
    (row,) = replay([chat(30)], budgets="8000")["budgets"]
    assert row["inputTokens"] == sum(each.tokens_after for each in reports)
    assert row["cuts"] == sum(after > before for before, after in pairwise(saved)) > 2


def test_after_a_cut_only_the_messages_before_it_are_read_from_the_cache(replay):
    body = chat(30)
    body["messages"] = [{"role": "system", "content": "rule " * 2000}, *body["messages"]]
    sent = [json.loads(send(each, CHAT, max_input_tokens=9000).json) for each in requests_of(body)]
    expected = 0
    for before, after in pairwise(each["messages"] for each in sent):
        same = next((at for at, each in enumerate(before) if each != after[at]), len(before))
        expected += send({"model": "gpt-4o", "messages": after[:same]}, CHAT).report.tokens_before
    assert replay([body], budgets="9000")["budgets"][0]["cachedTokens"] == expected


def test_logged_requests_cost_what_their_conversations_do_however_they_interleave(replay):
    first, second = chat(12), chat(12, 900)
    second["messages"] = [{"role": "system", "content": "Other."}, *second["messages"]]
    mixed = [each for pair in zip(*map(requests_of, (first, second)), strict=True) for each in pair]
    logged, finished = replay(mixed, budgets="6000"), replay([first, second], budgets="6000")
    assert (logged.pop("records"), finished.pop("records")) == ("requests", "conversations")
    assert logged == finished
    assert (logged["conversations"], logged["calls"]) == (2, 26)


def test_claude_reads_what_a_marker_wrote_and_pays_more_to_write(replay):
    tokens = sizes(claude(4), "anthropic")
    result = replay(claude(4))
    assert (result["records"], result["conversations"]) == ("requests", 1)
    expected = (sum(tokens[:-1]) * 0.3 + tokens[-1] * 3.75) / 1e6
    assert result["unpruned"]["dollars"] == pytest.approx(expected, abs=1e-6)
    hourly = claude(4, marker={"cache_control": {"type": "ephemeral", "ttl": "1h"}})
    expected = (sum(tokens[:-1]) * 0.3 + tokens[-1] * 6) / 1e6
    assert replay(hourly)["unpruned"]["dollars"] == pytest.approx(expected, abs=1e-6)


def test_claude_caches_nothing_with_no_marker_or_with_one_too_far_on(replay):
    unmarked = replay(claude(3, marker={}))
    assert (unmarked["unpruned"]["cachedTokens"], unmarked["callsWithNoCacheMarker"]) == (0, 3)
    assert replay(claude(3, marker={}), "--cache")["unpruned"] == replay(claude(3))["unpruned"]
    assert replay(claude(3, blocks=18))["unpruned"]["cachedTokens"] > 0
    assert replay(claude(3, blocks=19))["unpruned"]["cachedTokens"] == 0


@pytest.mark.parametrize("format", ["anthropic", CHAT])
def test_a_run_of_parallel_calls_is_one_position_of_the_lookback(replay, format):
    write = shapes.anthropic if format == "anthropic" else shapes.chat
    steps = shapes.steps(30)
    first, body = write(steps[:5]), write(steps)
    key = "content" if format == "anthropic" else "tool_calls"
    calls, results = body["messages"][-50::2], body["messages"][-49::2]
    turn = calls[0] | {key: [block for each in calls for block in each[key]]}
    if format == "anthropic":
        results = [user([block for each in results for block in each["content"]])]
    second = first | {"messages": [*first["messages"], turn, *results]}
    requests = [each | {"model": SONNET} for each in (first, second)]
    assert replay(requests, "--cache")["unpruned"]["cachedTokens"] == sizes(requests, format)[0]


def with_breakpoints(turns, breakpoint, **options):
    requests = claude(turns, marker={"prompt_cache_breakpoint": breakpoint} if breakpoint else {})
    return [
        {"model": "gpt-5.6", "messages": r["messages"], "prompt_cache_options": options}
        for r in requests
    ]


@pytest.mark.parametrize(
    ("breakpoint", "options", "write"),
    [
        ({"mode": "explicit"}, {"mode": "explicit"}, 6.25),
        ({"mode": "explicit", "ttl": "12h"}, {"mode": "explicit"}, 12.5),
        (None, {"ttl": "12h"}, 12.5),
    ],
)
def test_openais_breakpoints_move_and_write_at_their_lifetimes_price(
    replay, breakpoint, options, write
):
    requests = with_breakpoints(4, breakpoint, **options)
    tokens, result = sizes(requests), replay(requests)
    assert (result["conversations"], result["calls"]) == (1, 4)
    expected = (sum(tokens[:-1]) * 0.5 + tokens[-1] * write) / 1e6
    assert result["unpruned"]["dollars"] == pytest.approx(expected, abs=1e-6)


def test_openai_caches_nothing_in_explicit_mode_with_no_breakpoint(replay):
    assert replay(with_breakpoints(3, None, mode="explicit"))["unpruned"]["cachedTokens"] == 0


def test_each_part_of_a_prompt_is_written_for_its_own_markers_lifetime(replay):
    hour = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
    (body,) = claude(1)
    body["system"] = [{"type": "text", "text": "rule " * 3000} | hour]
    (tokens,), (rest,) = sizes([body], "anthropic"), sizes(claude(1), "anthropic")
    found = replay([body], "--records", "requests")["unpruned"]["dollars"]
    assert found == pytest.approx(((tokens - rest) * 6 + rest * 3.75) / 1e6, rel=0.01)
    automatic = replay([claude(1, marker={})[0] | hour], "--records", "requests")
    assert automatic["unpruned"]["dollars"] == pytest.approx(rest * 6 / 1e6, abs=1e-6)


@pytest.mark.parametrize(
    ("requests", "lifetime"),
    [
        (claude(3), 300),
        (claude(3, marker={"cache_control": {"type": "ephemeral", "ttl": "1h"}}), 3600),
        (with_breakpoints(3, None), 1800),
        (with_breakpoints(3, None, ttl="12h"), 43_200),
    ],
)
def test_a_cache_expires_when_it_is_not_used_for_its_lifetime(replay, requests, lifetime):
    def cached(pause):
        timed = [{"timestamp": shapes.START + n * pause, "body": r} for n, r in enumerate(requests)]
        return replay(timed)["unpruned"]["cachedTokens"]

    assert cached(lifetime - 1) == replay(requests)["unpruned"]["cachedTokens"] > 0
    assert cached(lifetime + 1) == 0


def test_conversations_share_the_cache_of_what_they_start_with(replay):
    def cached(pause):
        document = user("page " * 3000)
        bodies = [{"model": "gpt-4o", "messages": [document, user(each)]} for each in "ab"]
        timed = [{"timestamp": shapes.START + n * pause, "body": b} for n, b in enumerate(bodies)]
        return replay(timed, "--records", "requests")["unpruned"]["cachedTokens"]

    assert (cached(60), cached(7200)) == (pytest.approx(3000, abs=20), 0)


def test_the_first_bill_shows_the_system_text_and_tools_that_a_log_lacks(replay):
    steps = shapes.steps(6)
    bare = [
        {"model": SONNET, "messages": shapes.anthropic(steps[:n])["messages"]} for n in range(7)
    ]
    calls = shapes.calls(steps, SONNET, [size + 15_000 for size in sizes(bare, "anthropic")])
    found = replay(shapes.claude_code(calls), budgets="10k")
    billed = found["billed"]
    assert found["allowance"] == {"conversations": 1, "tokens": 15_000}
    assert billed["estimatedInputTokens"] == billed["inputTokens"] == sum(c.tokens for c in calls)
    assert billed["dollars"] == pytest.approx(billed["inputTokens"] * (3 + 0.3) / 2e6, rel=0.001)
    assert found["budgets"][0]["refused"] == 7
    assert replay(shapes.claude_code(calls), "--reserve-tool-tokens", "0")["allowance"] is None


def test_a_session_whose_bills_show_entries_of_an_hour_is_priced_so(replay):
    rows = shapes.claude_code(shapes.calls([], SONNET, [1]))
    lifetimes = {"ephemeral_5m_input_tokens": 0, "ephemeral_1h_input_tokens": 5000}
    rows[-1]["message"]["usage"] = {
        "cache_creation_input_tokens": 5000,
        "cache_creation": lifetimes,
    }
    billed = replay(rows)["billed"]
    assert billed["dollars"] == billed["estimatedDollars"] == 5000 * 6 / 1e6


@pytest.mark.parametrize(
    ("model", "words", "usual", "higher"),
    [("gemini-2.5-pro", 210_000, 1.25, 2.5), ("claude-haiku-5-5", 110_000, 0.1, 0.5)],
)
def test_a_long_call_has_the_higher_price(replay, model, words, usual, higher):
    body = chat(1, words, model)
    short, long = sizes(requests_of(body))
    expected = (short * usual + long * higher) / 1e6
    assert replay([body], "--no-cache")["unpruned"]["dollars"] == pytest.approx(expected, abs=1e-6)


def test_a_model_with_a_list_of_ranges_has_the_price_of_its_range():
    billing = Catalog().row("dashscope/qwen3.7-flash").billing
    prices = [billing.prices_at(size, {})["input"] for size in (32_000, 32_001, 256_001)]
    assert prices == pytest.approx([0.03, 0.1, 0.2])


def test_it_says_when_a_budget_costs_more_than_it_saves(replay):
    body = chat(12, model="gpt-5")
    budget = sizes([body])[0] - 100  # One cut, at the last call.
    text = replay([body], budgets=f"{budget},900k", as_json=False)
    assert f"A budget of {budget:,} costs $" in text
    assert "900,000 costs" not in text


def test_overflows_refusals_and_repairs_are_counted(replay):
    body = chat(10, model="gpt-4")
    body["messages"].insert(4, {"role": "tool", "tool_call_id": "nobody", "content": "stray"})
    result = replay([body], budgets="5,4000")
    tiny, fitting = result["budgets"]
    reports = [send(each, CHAT).report for each in requests_of(body)]
    assert result["unpruned"]["overflows"] == sum(each.over_window for each in reports) > 0
    assert (fitting["overflows"], fitting["refused"]) == (0, 0)
    assert fitting["repairsByCause"] == {"orphan": 1}
    assert (tiny["refused"], tiny["dollars"]) == (11, result["unpruned"]["dollars"])


def test_calls_after_a_refused_one_are_what_the_service_would_send(replay):
    body = chat(6)
    body["messages"] += [{"role": "user", "content": "long " * 9000}]
    body["messages"] += [
        {"role": "assistant", "content": "Yes."},
        {"role": "user", "content": "Go"},
    ]
    expected = []
    for each in requests_of(body):
        try:
            expected += sizes([each], max_input_tokens=4000)
        except Refusal:
            expected += sizes([each])
    (row,) = replay([body], budgets="4000")["budgets"]
    assert row["inputTokens"] == sum(expected)
    assert row["refused"] > 0


def test_a_long_run_reads_each_message_a_fixed_number_of_times(replay, monkeypatch):
    read, original = [], _Replayed._read
    monkeypatch.setattr(_Replayed, "_read", lambda *a: read.append(len(a[1])) or original(*a))
    replay([chat(100, 50)], budgets="5,2000")
    assert sum(read) <= 4 * len(chat(100)["messages"])


def _turns(key, role, part):
    return [{"role": name, key: [part]} for name in ("user", role, "user")]


@pytest.mark.parametrize(
    "record",
    [
        {
            "model": "gpt-4o",
            "input": _turns("content", "assistant", {"type": "input_text", "text": "a"}),
        },
        {
            "model": "gemini-2.5-pro",
            "request": {"contents": _turns("parts", "model", {"text": "a"})},
        },
        {
            "modelId": "us.amazon.nova-pro-v1:0",
            "input": {"inputBodyJson": {"messages": _turns("content", "assistant", {"text": "a"})}},
        },
        {
            "modelId": "gpt-4o",
            "messages": [
                *run(0),
                {"role": "assistant", "content": [{"type": "reasoning", "text": "a"}]},
                *run(0),
            ],
        },
        {"custom_id": "1", "body": json.dumps(chat(1))},
        [chat(0), chat(0, model=SONNET)],
    ],
)
def test_each_format_and_wrapper_is_told_from_its_content(replay, record):
    result = replay([record])
    assert (result["calls"], result["skipped"], result["callsWithNoPrice"]) == (2, [], {})


def test_one_prompt_sent_in_two_formats_is_two_conversations(replay):
    result = replay([chat(0), {"model": "gpt-4o", "input": run(0)}], "--records", "requests")
    assert (result["conversations"], result["skipped"]) == (2, [])


def test_what_a_log_keeps_beside_the_request_is_not_counted(replay):
    assert replay([chat(2) | {"response": "word " * 500}]) == replay([chat(2)])


def test_what_cannot_be_read_or_priced_is_named_and_left_out(replay):
    good = replay([chat(2)])
    records = [{"event": "start"}, chat(2), {"messages": run(1)}, chat(1, 7, "ours")]
    result = replay(records, "--records", "conversations")
    assert [each.split(":")[1] for each in result["skipped"]] == ["1", "3"]
    assert result["callsWithNoPrice"] == {"ours": 2}
    assert result["unpruned"]["dollars"] == good["unpruned"]["dollars"]


def test_an_alias_gives_its_prices_but_no_pruning_ignores_its_budget(replay, tmp_path):
    config = tmp_path / "models.yaml"
    alias = "{model: ollama:m, prune: {maxInputTokens: 9}, facts: {prices: {input: 1000000}}}"
    config.write_text(f"providers: {{my: {{languageModels: {{a: {alias}}}}}}}")
    result = replay([run(2)], "--config", str(config), "--model", "my:a")
    assert result["unpruned"]["dollars"] == result["unpruned"]["inputTokens"]
    assert result["budgets"][0]["refused"] == 0


@pytest.mark.parametrize("budgets", ["60,000", "60,500", "0", "lots", ""])
def test_a_budget_that_could_be_misread_is_refused(budgets, capsys):
    with pytest.raises(SystemExit):
        main(["replay", "log.jsonl", "--max-input-tokens", budgets])
    assert "such as 60000,100000" in capsys.readouterr().err


@pytest.mark.parametrize("number", [0, 1, 43, 44, 48])
def test_real_runs_have_the_calls_and_about_the_tokens_that_were_billed(replay, number):
    run = agent_runs()[number]
    result = replay([run], budgets="900k")
    assert result["calls"] == pytest.approx(len(run["calls"]), abs=1)
    billed = sum(call["input_tokens"] for call in run["calls"])
    assert 0.95 < result["unpruned"]["inputTokens"] / billed < 1.15


def test_a_pin_of_a_tool_that_is_in_no_call_is_named(replay):
    body = {"model": SONNET, "messages": shapes.anthropic(shapes.steps(3))["messages"]}
    tool = body["messages"][1]["content"][-1]["name"]
    assert replay([body], "--pinned-tools", f"{tool},raed")["pinsOfNoTool"] == ["raed"]
    assert "is of raed, so" in replay([body], "--pinned-latest", "raed", as_json=False)
