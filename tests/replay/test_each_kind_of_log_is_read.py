"""Logs are read as their tools write them, and what is not understood is named."""

import gzip
import json
import os
import random
import tracemalloc

import pytest

from callprep_server.cli import main
from callprep_server.replay import logs
from tests.replay import shapes
from tests.replay.shapes import GPT, ROW_SHAPES, SONNET
from tests.support.calls import CHAT, tokens, user

RUN = shapes.steps()


def calls_of(model, run=RUN):
    bodies = [{"model": model} | shapes.chat(run[:n]) for n in range(len(run) + 1)]
    return shapes.calls(run, model, [tokens(each, CHAT) for each in bodies])


def read(path):
    return list(logs.read([str(path)], lambda part: None))


def histories(path):
    return [[json.loads(text) for text in call.messages] for call in read(path)]


@pytest.fixture
def error(capsys):
    def error(*words):
        assert main(["replay", *map(str, words)]) == 1
        return capsys.readouterr().err

    return error


@pytest.mark.parametrize(
    ("model", "shape"),
    [(GPT, "codex"), (SONNET, "claude_code"), *((m, s) for m in (GPT, SONNET) for s in ROW_SHAPES)],
)
def test_one_conversation_has_one_bill_in_every_shape(replay, model, shape):
    calls = calls_of(model)
    plain = replay(shapes.bodies(calls), budgets="5000")
    found = replay(getattr(shapes, shape)(calls), budgets="5000")
    assert (found["conversations"], found["calls"], found["skipped"]) == (1, len(calls), [])
    for key in ("dollars", "inputTokens", "cachedTokens"):
        assert found["unpruned"][key] == pytest.approx(plain["unpruned"][key], rel=0.002)
    assert 0.5 < found["unpruned"]["cachedTokens"] / found["unpruned"]["inputTokens"] < 0.9
    assert found["billed"] == pytest.approx(plain["billed"], rel=0.002)
    assert found["budgets"][0]["dollars"] == pytest.approx(plain["budgets"][0]["dollars"], rel=0.05)
    assert found["budgets"][0]["stumbles"] > 0


@pytest.mark.parametrize("shape", ["har", "langfuse", "otlp", "claude_code"])
def test_a_file_is_read_alike_however_it_is_saved_or_split(command, log, monkeypatch, shape):
    records = getattr(shapes, shape)(calls_of(SONNET, RUN[:4]))
    path = log(records)
    expected = command(path)
    monkeypatch.setattr("callprep_server.replay.logs.records._CHUNK_BYTES", 7)
    text = "\r\n".join(json.dumps(each, indent=1, sort_keys=True) for each in records)
    for encoding in ("utf-8-sig", "utf-16"):
        path.write_text(text, encoding=encoding)
        assert command(path) == expected


def test_a_folder_is_searched_and_a_resumed_session_counts_once(command, log, tmp_path):
    calls = calls_of(SONNET)
    alone = command(log(shapes.claude_code(calls)))
    log(shapes.claude_code(calls[:9]), "projects/app/a.jsonl")
    log(shapes.claude_code(calls), "projects/app/deeper/b.jsonl")
    (tmp_path / "projects/notes.md").write_text("Not a log.")
    (tmp_path / "projects/broken.json").write_text("{oops")
    found = command(tmp_path / "projects")
    assert found["unpruned"] == alone["unpruned"]
    assert ["broken.json:1: not JSON" in each for each in found["skipped"]] == [True]


def said(uuid, parent, content, **more):
    return {"uuid": uuid, "parentUuid": parent, "type": "user", "message": user(content), **more}


def answered(uuid, parent, id, *blocks, **more):
    message = {"role": "assistant", "id": id, "model": SONNET, "content": blocks}
    return {"uuid": uuid, "parentUuid": parent, "type": "assistant", "message": message, **more}


def text(words):
    return {"type": "text", "text": words}


def test_claude_codes_rows_are_joined_into_the_messages_that_it_sent(log):
    uses = [{"type": "tool_use", "id": id, "name": "Read", "input": {}} for id in "ab"]
    results = [{"type": "tool_result", "tool_use_id": id, "content": id} for id in "ab"]
    rows = [
        said("1", None, "Go"),
        answered("2", "1", "m1", uses[0]),
        answered("3", "2", "m1", uses[1]),
        said("4", "2", results[:1]),
        {"uuid": "5", "parentUuid": "4", "type": "attachment", "rendered": [{"content": "Mind"}]},
        said("6", "3", results[1:]),
        answered("7", "6", "m2", text("Done")),
    ]
    assert histories(log(rows))[1:] == [
        [user([text("Go")]), {"role": "assistant", "content": uses}, user([*results, text("Mind")])]
    ]


def test_claude_codes_rewinds_compactions_and_subagents_have_their_own_histories(log, command):
    error = answered("e", "2", "e", text("Overloaded"))
    error["message"]["model"] = "<synthetic>"
    rows = [
        *(said("1", None, "Go"), answered("2", "1", "m1", text("Yes")), error),
        *(said("3", "e", "Left"), answered("4", "3", "m2", text("Went"))),
        *(said("5", "2", "Right"), answered("6", "5", "m3", text("Went"))),
        *(said("7", None, "Look", agentId="a"), answered("8", "7", "m4", text("Saw"), agentId="a")),
        {"uuid": "9", "parentUuid": None, "type": "system", "subtype": "compact_boundary"},
        *(said("10", "9", "Summary"), answered("11", "10", "m5", text("On"))),
    ]
    words = [[b["text"] for m in each for b in m["content"]] for each in histories(log(rows))]
    assert words == [["Go"], ["Go", "Yes", "Left"], ["Go", "Yes", "Right"], ["Look"], ["Summary"]]
    assert command(log(rows))["conversations"] == 2


def test_what_newer_sessions_log_of_system_text_and_of_a_compaction_is_used(log):
    kept = {"preservedSegment": {"headUuid": "4", "tailUuid": "5", "anchorUuid": "7"}}
    rows = [
        {"type": "api-request-shape", "shape": {"system": "Rules"}},
        *(said("1", None, "Go"), answered("2", "1", "m1", text("Old")), said("3", "2", "More")),
        *(answered("4", "3", "m2", text("Kept")), said("5", "4", "Too")),
        {"uuid": "6", "parentUuid": None, "type": "system", "compactMetadata": kept},
        *(said("7", "6", "Summary"), said("8", "7", "On"), answered("9", "8", "m3", text("Yes"))),
    ]
    words = [block["text"] for message in histories(log(rows))[-1] for block in message["content"]]
    assert words == ["Summary", "Kept", "Too", "On"]
    assert read(log(rows))[-1].fields == {"system": "Rules"}


def test_codexs_usage_may_stand_before_or_after_its_calls_items(log):
    calls = calls_of(GPT, RUN[:2])
    late = shapes.codex(calls)
    early = [late[at] for at in (0, 1, 2, 5, 3, 4, 6, 9, 7, 8, 12, 11)]
    for rows in (late, early):
        assert [each.billed.tokens for each in read(log(rows))] == [each.tokens for each in calls]


def test_codexs_compactions_and_rollbacks_change_its_history(log):
    def turn(words):
        items = (user(words), {"type": "ghost_snapshot"}, {"role": "assistant", "content": "Yes"})
        return [{"type": "response_item", "payload": each} for each in items]

    rows = [
        *turn("One"),
        *turn("Wrong"),
        {"type": "event_msg", "payload": {"type": "thread_rolled_back", "num_turns": 1}},
        *turn("Two"),
        {"type": "compacted", "payload": {"message": "Gist"}},
        *turn("Three"),
        {"type": "compacted", "payload": {"message": "", "replacement_history": [user("New")]}},
        *turn("Four"),
    ]
    words = [" ".join(each["content"] for each in history) for history in histories(log(rows))]
    assert words == ["One", "One Yes Wrong", "One Yes Two", "One Two Gist Three", "New Four"]


def test_what_litellm_shortened_counts_at_its_length(replay):
    (whole,) = shapes.litellm(calls_of(GPT, shapes.steps(4, lines=400)))
    short = json.loads(json.dumps(whole))
    for message in (m for row in short["data"] for m in row["proxy_server_request"]["messages"]):
        if len(content := message["content"] or "") > 2048:
            gap = f"... (litellm_truncated skipped {len(content) - 2048} chars. (etc.). Or) ..."
            message["content"] = content[:716] + gap + content[-1332:]
    found, expected = replay([short]), replay([whole])
    ratio = found["unpruned"]["inputTokens"] / expected["unpruned"]["inputTokens"]
    assert 0.7 < ratio < 1.3
    assert ["MAX_STRING_LENGTH_PROMPT_IN_DB" in each for each in found["caveats"]] == [True]


def test_tools_that_langfuse_lists_as_messages_are_tools(log):
    tool = {"type": "function", "function": {"name": "read", "parameters": {}}}
    row = {"type": "GENERATION", "input": [user("Go"), {"role": "tool", "content": tool}]}
    (call,) = read(log([row]))
    assert (call.fields, len(call.messages)) == ({"tools": [tool]}, 1)


def test_a_har_file_names_the_model_of_a_url(replay):
    ((har,),) = [shapes.har(calls_of(GPT, []))]
    request = har["log"]["entries"][1]["request"]
    request["url"] = "http://127.0.0.1/v1beta/models/gemini-2.5-pro:streamGenerateContent?alt=sse"
    request["postData"]["text"] = json.dumps(shapes.gemini(RUN[:1]))
    assert replay([har])["callsByModel"] == {"gemini-2.5-pro": 1}


def test_requests_with_no_times_are_requests_in_any_order(replay):
    bodies = [call.body for call in calls_of(GPT)]
    assert replay(bodies[::-1]) == replay(bodies)
    assert replay(bodies)["calls"] == len(bodies)


def test_a_reminder_that_moves_to_each_last_message_makes_no_new_conversation(replay):
    bodies = [call.body for call in calls_of(GPT)][2:]
    for body in bodies:
        body["messages"].append(user("Mind the plan."))
    found = replay(bodies, budgets="5000")
    assert (found["conversations"], found["calls"]) == (1, len(bodies))
    assert found["budgets"][0]["stumbles"] > 0


def test_a_conversation_may_have_one_message_a_line(replay):
    messages = shapes.chat(RUN)["messages"]
    assert replay(messages, "--model", GPT) == replay([messages], "--model", GPT)


@pytest.mark.parametrize("end", [b"", b"\n", b"\xc3"])
@pytest.mark.parametrize("missing", [2, 30])
def test_a_torn_last_line_is_skipped_with_a_note(command, log, end, missing):
    rows = shapes.claude_code(calls_of(SONNET, RUN[:3]))
    path = log(rows)
    path.write_bytes(path.read_bytes()[:-missing] + end)
    found = command(path)
    assert (found["calls"], found["skipped"]) == (3, [f"{path}:{len(rows)}: the last line is torn"])


def test_any_other_broken_json_is_an_error_with_its_line(error, tmp_path):
    path, line = tmp_path / "log.json", json.dumps(calls_of(GPT, [])[0].body)
    for content in (f"{line}\n{line[:-9]}\n{line}\n", f"[{line},\n{line[:-9]}"):
        path.write_text(content)
        assert "not JSON" in error(path)
    assert "log.json:2: not JSON" in error(path)


def test_gzip_is_read_and_a_broken_one_is_named(command, error, tmp_path):
    path = tmp_path / "log.jsonl.gz"
    path.write_bytes(gzip.compress(json.dumps(calls_of(GPT, [])[0].body).encode()))
    assert command(path)["calls"] == 1
    path.write_bytes(path.read_bytes()[:-20])
    assert "is not a whole gzip file" in error(path)


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"model": GPT, "input": "secret", "output": "b"}, "no log format that callprep knows"),
        ({"model": GPT, "input": [{"query": "secret"}]}, "is not a list of messages"),
        ({"model": GPT, "input": '{"query": "secret"}'}, "no log format that callprep knows"),
        (
            {"type": "GENERATION", "model": GPT, "input": "secret"},
            "input is not a list of messages",
        ),
        ({"run_type": "llm", "inputs": {"prompts": ["secret"]}}, "inputs have no messages"),
        ({"type": "GENERATION", "input": [user("a")], "startTime": "1/2/2026"}, "not in ISO 8601"),
        ({"run_type": "lmm"}, "its type is not llm"),
        ({"messages": [user(json.loads("[" * 300 + "]" * 300))]}, "levels of JSON nesting"),
        ({"run_type": 7}, "not as in a log of LangSmith"),
        ({"run_type": "tool"}, "has no model call"),
        ({"proxy_server_request": "{}", "messages": "{}"}, "store_prompts_in_spend_logs"),
        ({"spanId": "1", "attributes": {"gen_ai.request.model": GPT}}, "CAPTURE_MESSAGE_CONTENT"),
        ({"type": "session_meta", "payload": "secret"}, "not as in a log of Codex"),
        ({"type": "summary", "summary": "secret", "leafUuid": "1"}, "has no model call"),
        ({"type": "message", "timestamp": 1, "message": user("secret")}, "an agent's own log"),
    ],
)
def test_what_is_not_understood_is_refused_with_its_cause(error, log, record, cause):
    told = error(log([record]), "--model", GPT)
    assert cause in told
    assert "secret" not in told


@pytest.mark.parametrize("shape", ["bodies", "claude_code", "codex", *ROW_SHAPES])
def test_a_field_of_any_other_type_never_ends_in_a_traceback(log, shape):
    chance, records = (
        random.Random(shape),
        getattr(shapes, shape)(calls_of(GPT, shapes.steps(2, 2))),
    )
    for _ in range(25 * int(os.environ.get("CALLPREP_TEST_SEEDS", "1"))):
        holder = changed = json.loads(json.dumps(records))
        while True:
            key = chance.choice(list(holder) if type(holder) is dict else range(len(holder)))
            if not holder[key] or type(holder[key]) not in (dict, list) or chance.random() < 0.15:
                break
            holder = holder[key]
        holder[key] = chance.choice([None, -1, 1e300, "", "\ud83d", [], [[]], [1], {}, {"a": 1}])
        assert main(["replay", str(log(changed)), "--find", "value", "--max-input-tokens=200"]) < 2


def test_memory_follows_the_largest_conversation_and_not_the_file(command, tmp_path, monkeypatch):
    monkeypatch.setattr("callprep_server.replay.logs.records._CHUNK_BYTES", 65_536)
    monkeypatch.setattr("callprep_server.replay.sweep._cores", lambda: 1)
    monkeypatch.setattr("callprep_server.replay.replayer._TOKENIZER_CACHE_BYTES", 0)

    def peak(count):
        bodies = [
            {"model": GPT, "messages": [user(f"{n} " + "word " * 10_000)]} for n in range(count)
        ]
        path = tmp_path / "log.json"
        path.write_text(json.dumps({"data": bodies}))
        tracemalloc.start()
        assert command(path)["conversations"] == count
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(1)
    assert peak(100) - peak(10) < 500_000  # The larger file has 4.5 MB more.


def requests_of(run=RUN):
    return [{"model": GPT} | shapes.chat(run[:n]) for n in range(1, len(run) + 1)]


def test_a_run_whose_system_message_changes_is_one_conversation(replay):
    records = requests_of()
    for number, each in enumerate(records):
        each["messages"] = [{"role": "system", "content": f"Now: {number}"}, *each["messages"]]
    told = replay(records)
    assert (told["calls"], told["conversations"]) == (len(records), 1)
    assert told["unpruned"]["cachedTokens"] == 0


@pytest.mark.parametrize(
    "failure",
    [{"status": 429}, {"errorCode": "Throttling"}, {"response": {"error": {"message": "Busy"}}}],
)
def test_a_failed_call_in_a_log_of_ones_own_is_not_billed(replay, failure):
    records = [{"request": each} for each in requests_of()]
    with_failures = [row for each in records for row in (each | failure, each)]
    assert replay(with_failures)["unpruned"] == replay(records)["unpruned"]


def test_a_folder_of_requests_and_of_conversations_has_the_calls_of_both(command, log):
    finished = [{"model": GPT} | shapes.chat(RUN[start:]) for start in range(1, 6)]
    files = [log(requests_of(), "both/a.jsonl"), log(finished, "both/b.jsonl")]
    each, other, both = (
        command(path, "--max-input-tokens", "900k")["calls"] for path in (*files, files[0].parent)
    )
    assert both == each + other > len(RUN) + len(finished)


@pytest.mark.parametrize("shape", ["bodies", "har", "codex"])
def test_calls_that_stand_in_two_files_count_once(command, log, shape):
    calls = calls_of(GPT)
    whole, start = (log(getattr(shapes, shape)(c), f"{len(c)}.json") for c in (calls, calls[:9]))
    expected = command(whole, "--max-input-tokens=900k")
    assert command(start, whole, whole, "--max-input-tokens=900k") == expected


def test_equal_requests_at_one_time_in_one_file_each_count(replay):
    assert replay(shapes.bodies(calls_of(GPT, [])) * 3, "--records=requests")["calls"] == 3


def test_a_copy_of_requests_with_no_times_is_still_requests_and_is_pointed_out(command, log):
    paths = [log(requests_of(), name) for name in ("a.jsonl", "b.jsonl")]
    found = command(*paths, "--max-input-tokens=900k")
    assert found["calls"] == 2 * len(requests_of())
    assert ["several files" in each for each in found["caveats"]] == [True]


@pytest.mark.parametrize(
    "first",
    [{"type": "file-history-snapshot", "messageId": "m"}, {"type": "summary", "leafUuid": "u"}],
)
def test_a_session_as_one_list_may_start_with_a_row_that_is_no_message(replay, first):
    rows = [first, *shapes.claude_code(calls_of(SONNET, RUN[:4]))]
    assert replay([rows]) == replay(rows)


def test_langchains_thinking_and_cache_lifetime_are_kept(log):
    thinking = {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}
    messages = [user("Go"), {"type": "ai", "content": [thinking, text("Yes?")]}, user("On")]
    caching = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
    run = {"run_type": "llm", "inputs": {"messages": [messages]}}
    (call,) = read(log([run | {"extra": {"invocation_params": caching}}]))
    assert (call.fields, json.loads(call.messages[1])["reasoning_content"]) == (caching, "Hm.")
