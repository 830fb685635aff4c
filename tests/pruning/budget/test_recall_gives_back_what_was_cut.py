"""The recall tool: notes name an id, and a call with that id gets the original."""

import json
import re

import pytest

from callprep.v1 import pruning_pb2 as pb
from tests.support.budgets import CHANNEL_IDS, CHANNELS, count
from tests.support.calls import CHAT, pruned, send, user
from tests.support.checker import rules
from tests.support.checker.comparing import Comparison
from tests.support.coding import (
    MODEL,
    acts,
    claude_acts,
    claude_answer,
    fit,
    has,
    many_reads,
    output_of,
    pdf,
    reads,
    source,
    writes,
)
from tests.support.histories.generate import valid
from tests.support.histories.sketch import draw
from tests.support.histories.writing import PNG
from tests.support.pruner import new_service, prune, seeds
from tests.support.sketched import routes

TASK = user("Find the port.")
RECALL = {"recall_tool": "recall"}
ID = re.compile(r"(?:with id |\(id )([^\s\])]+)")


def recalls(id, as_id="again"):
    return acts(as_id, "recall", {"id": id}, "")


def ids_in(messages):
    return ID.findall(json.dumps(messages))


def recalled(history, id, budget=8000):
    return output_of(fit(history + recalls(id), budget, **RECALL), "again")


def test_every_id_that_a_mark_or_a_note_gives_brings_back_its_output():
    history = [TASK, *many_reads(30, lines=40)]
    seen = fit(history, 6000, **RECALL)
    assert has(seen, "; to get it, call recall with id ", "call recall with its id.")
    assert len(ids_in(seen)) > 8
    for id in ids_in(seen):
        assert recalled(history, id, 6000) == source(id.partition("#")[0], 40)


@pytest.mark.parametrize("stub", ["ok", "filled in by callprep"])
def test_a_stub_may_say_anything(stub):
    history = [TASK, *many_reads(3, lines=40), *acts("again", "recall", {"id": "r1"}, stub)]
    assert output_of(fit(history, 8000, **RECALL), "again") == output_of(history, "r1")


def test_a_history_with_a_recalled_output_is_left_as_it_is():
    seen = fit([TASK, *many_reads(30), *recalls("r1")], 8000, **RECALL)
    assert output_of(seen, "again") == source("r1", 60)
    assert fit(seen, 8000, **RECALL) == seen


@pytest.mark.parametrize("text", [source("big", 1500), "word " * 30_000], ids=["lines", "one-line"])
def test_a_large_output_comes_back_in_pages_that_arrive_whole(text):
    history, id, pages = [TASK, *acts("big", "read", {}, text)], "big", []
    while id:
        page, _, ending = recalled(history, id, 12_000).rpartition("\n[callprep: page ")
        pages.append(page)
        history += [
            {**m, "content": m["content"] and ""}
            for m in acts(f"c{len(pages)}", "recall", {"id": id}, "")
        ]
        id = next(iter(ID.findall(ending)), None)
    assert "".join(pages) == text
    assert recalled(history, "big/1", 12_000).startswith(pages[0])
    assert f"the last is big/{len(pages)}]" in recalled(history, "big/99", 12_000)


def test_a_file_comes_back_as_a_file():
    history = [
        TASK,
        *(m for n in range(8) for m in claude_acts(n, "fetch", {"n": n}, pdf(3 + n % 2))),
    ]
    history[2]["content"][0]["content"][0]["cache_control"] = {"type": "ephemeral"}
    id = ids_in(claude_answer(history, 60_000, **RECALL)[0])[0]
    sent, report = claude_answer(
        history + claude_acts("r", "recall", {"id": id}, ""), 60_000, **RECALL
    )
    assert sent[-1]["content"][0]["content"] == pdf(3)
    assert report.tokens_after == claude_answer(sent, 900_000)[1].tokens_before


def test_an_output_too_large_to_come_back_with_its_file_comes_in_pages():
    output = [{"type": "text", "text": source("big", 1500)}, *pdf(1)]
    history = [TASK, *claude_acts(0, "fetch", {}, output)]
    id = ids_in(claude_answer(history, 12_000, **RECALL)[0])[0]
    sent, _ = claude_answer(history + claude_acts("r", "recall", {"id": id}, ""), 12_000, **RECALL)
    assert ids_in(sent[-1]["content"][0]["content"].partition("<callprep-note>")[0]) == [f"{id}/2"]


def test_a_file_comes_back_where_no_model_is_named():
    def step(id, tool, input, *items):
        call, output = {"toolCallId": id, "toolName": tool}, {"type": "content", "value": [*items]}
        return [
            {"role": "assistant", "content": [{"type": "tool-call", **call, "input": input}]},
            {"role": "tool", "content": [{"type": "tool-result", **call, "output": output}]},
        ]

    image = {"type": "image-data", "data": PNG, "mediaType": "image/png"}
    history = [TASK, *step("a", "shot", {}, image), *step("r", "recall", {"id": "a"})]
    assert has(pruned(history, max_input_tokens=8000, **RECALL)[-1], PNG)


@pytest.mark.parametrize(("route", "typed"), CHANNELS, ids=CHANNEL_IDS)
def test_every_format_gets_a_copy_of_an_output_with_files(route, typed):
    copied = 0
    for seed in seeds(30):
        body = valid(route, seed, typed=typed)
        calls = Comparison(route, body, body).pairing.call_of
        ids = [call.id for call in calls.values()]
        for result, call in calls.items():
            if PNG[:40] not in json.dumps(result.value) or not call.id or ids.count(call.id) > 1:
                continue
            asking = _asking(
                draw(route, "user:go | think:b call:recall.2 | result:recall.2"), call.id
            )
            both = {**body, route.key: body[route.key] + asking[route.key]}
            answer = prune(route, both, typed=typed, explain=True, **RECALL)
            if has(answer.body[route.key][-1], PNG[:40]):
                copied += 1
                assert rules.problems(route, answer.body) == [] or rules.problems(route, both), seed
                assert answer.report.tokens_after >= count(route, answer.body, typed), seed
    assert copied or route.format.startswith("openai") or route.family == "deepseek"


def test_a_recall_tool_that_the_request_does_not_declare_is_a_problem_and_is_not_mentioned():
    def answer(*names):
        tools = [{"type": "function", "function": {"name": name}} for name in names]
        body = {"model": "gpt-4o", "messages": [TASK, *many_reads(30)], "tools": tools}
        sent = send(body, CHAT, max_input_tokens=8000, **RECALL)
        return [problem.kind for problem in sent.report.problems], "call recall" in sent.json

    assert answer("read") == ([pb.PROBLEM_KIND_UNDECLARED_TOOLS], False)
    assert answer("read", "recall") == ([], True)


def test_a_large_input_comes_back_with_its_output():
    history = [TASK, *writes("w", source("app", 40)), *many_reads(30), *recalls("w")]
    again = output_of(fit(history, 4000, **RECALL), "again")
    assert json.dumps(source("app", 40)) in again
    assert again.endswith("Written.")


@pytest.mark.parametrize("format", ["gemini", CHAT])
def test_an_id_never_comes_to_mean_another_call_though_the_pruned_history_is_kept(format):
    """Gemini's calls have no ids, and some servers give every call the same one."""

    def step(tool, input, output):
        if format == CHAT:
            return acts("call_0", tool, input, output)
        response = {"name": tool, "response": {"output": output}}
        return [
            {"role": "model", "parts": [{"functionCall": {"name": tool, "args": input}}]},
            {"role": "user", "parts": [{"functionResponse": response}]},
        ]

    def fitted(history):
        return pruned(history, format, max_input_tokens=6000, **RECALL)

    full = kept = [{"role": "user", "parts": [{"text": "Go"}]} if format == "gemini" else TASK]
    meant = {}
    for n in range(40):
        added = step("test", {}, source(f"run{n}", 30))
        full, kept = full + added, fitted(kept + added)
        for id in {*ids_in(fitted(full)), *ids_in(kept)} if n % 4 == 3 else ():
            for history in (full, kept):
                answer = json.dumps(fitted(history + step("recall", {"id": id}, ""))[-1])
                if run := re.search(r"run\d+", answer.partition("<callprep-note>")[0]):
                    assert meant.setdefault(id, run[0]) == run[0], (n, id)
                else:
                    assert history is kept
    assert len(set(meant.values())) == len(meant) > 20


def test_an_id_that_several_calls_share_brings_back_none_of_them():
    first, second = (acts("same", "read", {"page": n}, source(f"p{n}", 80)) for n in range(2))
    assert "several calls have this id" in recalled([TASK, *first, *second], "same")


def test_what_the_history_no_longer_has_is_said_to_be_gone():
    kept_as_pruned = fit([TASK, *many_reads(12)], 8000, **RECALL)
    for id in ("r0", "never-seen", 7):
        sent = fit(kept_as_pruned + recalls(id), 8000, **RECALL)
        assert "no longer has" in output_of(sent, "again")


def test_recall_needs_no_budget_and_happens_only_on_request():
    history = [TASK, *reads("a"), *recalls("a")]
    assert output_of(pruned(history, CHAT, **MODEL, **RECALL), "again") == source("a", 60)
    assert fit(history, 9000) == history


@routes()
def test_every_format_gets_the_original_in_its_result(route):
    body = draw(
        route, "user:go | think:a call:1 | result:1 | think:b call:recall.2 | result:recall.2"
    )
    id = re.search(r'"(Z*1)"', json.dumps(body))[1]
    answer = prune(route, _asking(body, id), max_input_tokens=9000, **RECALL)
    assert [edit.action for edit in answer.report.edits].count(pb.ACTION_RECALL) == 1
    assert json.dumps(answer.body).count("<1>") == 2


def _asking(value, id):
    """The body with `id` as the input of its call of the recall tool."""
    if isinstance(value, list):
        return [_asking(each, id) for each in value]
    if not isinstance(value, dict):
        return value
    if "recall" in (value.get("name"), value.get("toolName")):
        inputs = {"input": {"id": id}, "args": {"id": id}, "arguments": json.dumps({"id": id})}
        return {key: inputs.get(key, each) for key, each in value.items()}
    return {key: _asking(each, id) for key, each in value.items()}


def test_earlier_calls_never_change_what_is_recalled():
    history = [
        TASK,
        *many_reads(20),
        *recalls("r1"),
        *many_reads(20, prefix="s"),
        *recalls("r1", "more"),
    ]
    service = new_service()
    for end in (43, 85, 21, 63, 43, 85):
        fresh = fit(history[:end], 6000, **RECALL)
        assert fit(history[:end], 6000, through=service, **RECALL) == fresh, end
    assert output_of(fresh, "more") == source("r1", 60)
