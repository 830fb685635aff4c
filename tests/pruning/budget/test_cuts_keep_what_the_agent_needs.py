"""What a coding agent still sees after a cut, and what the cuts cost it."""

import json

import pytest

from callprep.v1 import pruning_pb2 as pb
from tests.support.calls import CHAT, refusal, send, user
from tests.support.checker.cuts import FIRST_GAP, notes_in
from tests.support.checker.proving import judge
from tests.support.coding import (
    MODEL,
    acts,
    browses,
    fit,
    has,
    input_of,
    many_reads,
    notes,
    output_of,
    reads,
    says,
    size,
    source,
    writes,
)
from tests.support.histories.sketch import draw, reworded, words
from tests.support.histories.writing import PNG_URL
from tests.support.pruner import prune
from tests.support.sketched import routes

TASK = user("Port the parser to the new tokenizer.")
TESTS = acts("t", "run", {"command": "pytest -q"}, "FAILED tests/test_app.py::test_empty_input")


@pytest.mark.parametrize("alike", [True, False], ids=["small-changes", "rewrites"])
def test_old_versions_of_a_written_file_go_before_the_file_just_read(alike):
    versions = [source("app" if alike else f"app{n}", 250) + f"VERSION = {n}\n" for n in range(8)]
    history = [TASK, *(m for n, text in enumerate(versions) for m in writes(f"w{n}", text))]
    history += reads("parser", 300) + TESTS
    sent = fit(history, size(history) - 1)
    assert output_of(sent, "parser") == source("parser", 300)
    assert input_of(sent, "w7")["content"] == versions[7]
    assert input_of(sent, "w0") is None


def test_the_files_just_read_outlast_old_versions_of_a_written_one():
    history = [TASK, *(m for n in range(10) for m in writes(f"w{n}", source(f"out{n}", 200)))]
    sent = fit(history + many_reads(3, 350), 40_000)
    assert [output_of(sent, f"r{n}") for n in range(3)] == [source(f"r{n}", 350) for n in range(3)]


def test_what_the_model_wrote_long_ago_is_noted_but_for_lines_that_stand_later():
    script = f"{source('shared', 40)}print('a line of the first version alone')\n"
    history = [TASK, *writes("a", script, "a.py"), *writes("b", source("shared", 40), "b.py")]
    noted = "".join(notes_in(fit(history + browses(30), 8000)))
    assert "a line of the first version alone" in noted
    assert "shared_step_5(value)" not in noted


def test_the_open_items_of_a_plan_in_a_file_outlast_its_other_lines():
    plan = f"{source('design', 600)}- [ ] Move the settings into one module\n"
    sent = fit([TASK, *writes("p", plan, "PLAN.md"), *browses(25)], 8000)
    assert has(sent, "- [ ] Move the settings into one module")
    assert not has(sent, source("design", 600).splitlines()[300])


def test_the_ids_in_a_removed_output_are_noted():
    order = {
        "id": "ord_77",
        "cards": [{"id": f"card_{n}", "note": "plain words " * 30} for n in range(5)],
    }
    sent = fit([TASK, *acts("o", "get", {}, json.dumps(order)), *browses(12)], 4000)
    assert output_of(sent, "o") is None
    assert has(sent, "in its output: ord_77 card_0 card_1 card_2 card_3 card_4")


def test_what_stands_again_later_goes_before_older_outputs():
    again = [*acts("a", "read", {"path": "a.py"}, source("a", 400)), *many_reads(2)]
    history = [TASK, *reads("old"), *again, *acts("b", "show", {"file": "a"}, source("a", 400))]
    sent = fit(history, size(history) - 1, low_water_percent=75)
    assert len(output_of(sent, "a") or "") < 600
    assert output_of(sent, "old") == source("old", 60)
    assert output_of(sent, "b") == source("a", 400)


def test_a_file_that_the_latest_calls_name_outlasts_newer_ones():
    edit = acts("e", "edit", {"path": "src/parser.py", "line": 3}, "Done.")
    history = [TASK, *reads("parser"), *many_reads(12), *edit]
    sent = fit(history, size(history) - 1)
    assert has(sent, source("parser", 60))
    assert output_of(sent, "r3") != source("r3", 60)


def test_a_file_that_later_calls_quote_outlasts_newer_ones():
    copied = writes("w", source("plan", 12), "new.py")
    history = [TASK, *acts("plan", "show", {}, source("plan", 60)), *many_reads(12), *copied]
    sent = fit(history, size(history) - 1, low_water_percent=75)
    assert has(sent, source("plan", 60))
    assert output_of(sent, "r3") != source("r3", 60)


@routes(lambda route: not route.needs_reasoning and not route.manual_thinking)
def test_old_thinking_goes_before_any_output(route):
    steps = " | ".join(f"think:t{n} call:{n} | result:{n}" for n in range(6))
    text = json.dumps(draw(route, f"user:task | {steps}")).replace("<t0>", "<t0>" + "hmm, " * 4000)
    body = json.loads(text.replace("<0>", "<0>" + "data " * 300))
    budget = prune(route, body, explain=True).report.tokens_before - 1
    answer = prune(route, body, max_input_tokens=budget, low_water_percent=99)
    assert judge(route, body, answer, {"max_input_tokens": budget})[1] == []
    assert "think:t0" not in words(route, answer.body)
    assert words(route, answer.body).count("result:") == 6
    assert not {pb.ACTION_SHORTEN, pb.ACTION_PLACEHOLDER} & {e.action for e in answer.report.edits}


@routes(lambda route: route.manual_thinking)
def test_the_step_that_opens_the_tool_loop_keeps_its_thinking(route):
    steps = " | ".join(f"call:{n} | result:{n}" for n in range(1, 99))
    body = draw(route, f"user:task | think:plan call:0 | result:0 | {steps}")
    kept = words(route, prune(route, body, max_input_tokens=2500).body)
    assert "think:plan call:0 result:0" in kept
    assert "call:1 " not in kept


@routes(lambda route: route.alternates or route.format == "bedrock-converse")
def test_a_pinned_message_is_not_merged_with_a_later_one_where_roles_alternate(route):
    turns = " | ".join(f"user:q{n} | text:a{n}" for n in range(9))
    body = reworded(draw(route, f"{turns} | user:last"), "<a", "word " * 300 + "<a")
    error = refusal(prune, route, body, max_input_tokens=1, pinned_messages=[0])
    least = int(error.metadata["tokensNeeded"])
    sent = prune(route, body, max_input_tokens=least, pinned_messages=[0]).body
    assert sent[route.key][0] == body[route.key][0]


def test_the_users_words_stay_and_a_cut_adds_no_message():
    history = [user("hi"), says("Hello!"), TASK, *many_reads(200), says("More?"), user("continue")]
    asked = [m for m in fit(history, 3000) if m["role"] == "user"]
    assert asked == [user("hi"), TASK, user("continue")]


def test_the_users_words_are_quoted_in_a_user_message_where_their_replies_are_too_large():
    history = [TASK, says("Ready.")]
    for n in range(12):
        history += [user(f"Never touch depot {n}."), *reads(f"r{n}"), says(source(f"reply{n}", 90))]
    sent = fit([*history, user("Go on.")], 8000)
    assert has([m for m in sent if m["role"] == "user"], *(f"touch depot {n}." for n in range(12)))


def test_a_short_failure_stays_whole_while_larger_outputs_are_cut():
    history = [TASK, *TESTS, *many_reads(10)]
    assert has(fit(history, size(history) // 2), TESTS[1]["content"])


def test_the_reply_that_the_user_answers_stays_whole():
    reply = says("\n".join(f"{n}. You could also try option number {n}." for n in range(25)))
    history = [TASK, *many_reads(10), reply, user("Take the third.")]
    assert fit(history, size(history) - 1)[-2] == reply


def test_old_questions_do_not_crowd_out_the_latest_answers():
    turns = [[user(f"question {n} " * 15), says(f"answer {n} " * 15)] for n in range(300)]
    history = [*(message for turn in turns for message in turn), user("And then?")]
    assert fit(history, 4000)[-9:] == history[-9:]


def test_the_users_earlier_words_do_not_crowd_out_the_latest_reads():
    wishes = [m for n in range(40) for m in (user(notes(f"wish{n}", 12)), says("Noted."))]
    history = [TASK, says("Ready."), *wishes, user("Go on."), *browses(8)]
    assert fit(history, size(history) - 1)[-4:] == history[-4:]


def test_a_short_question_is_quoted_and_does_not_bring_its_long_answer_along():
    answer = says(notes("answer", 120))
    history = [TASK, *browses(12, 50), says("Done."), user("Describe depot 7."), answer]
    history += [user("Thanks."), says("You are welcome."), user("Go on."), *browses(8)]
    sent = fit(history, size(history) - 1)
    assert has(sent, "Describe depot 7.")
    assert answer not in sent


def test_an_unread_document_is_shortened_and_never_dropped():
    history = [user("hi"), says("Hello!"), user(source("doc", 2000)), user("Summarise the above")]
    sent = fit(history, 4000)
    assert sent[-1] == history[-1]
    assert sent[-2]["content"].startswith(source("doc", 3))
    assert sent[-2]["content"].endswith("1999 * 3\n")
    assert FIRST_GAP.search(sent[-2]["content"])
    assert size([sent[-2]]) > 2000


@pytest.mark.parametrize("lines", [6, 60])
def test_no_unread_user_message_is_dropped_to_make_room_for_the_others(lines):
    unread = [user(source(f"member{number}_", lines)) for number in range(25)]
    history = [user("hi"), says("Hello!"), *unread, user("Who is right?")]
    needed = int(refusal(fit, history, 1000).metadata["tokensNeeded"])
    assert has(fit(history, needed), *(f"member{number}_" for number in range(25)))


def test_an_unread_file_is_refused_and_never_dropped():
    image = user([{"type": "image_url", "image_url": {"url": PNG_URL}}] * 20)
    history = [user("hi"), says("Hello!"), image, user("Describe the above")]
    assert refusal(fit, history, 500).reason == "BUDGET_TOO_SMALL"


@pytest.mark.parametrize("place", [0, -1], ids=["first", "latest"])
def test_an_oversized_first_or_latest_message_is_shortened_only_on_request(place):
    history = [TASK, says("On it."), user("Go on.")]
    history[place] = user(source("doc", 2000) + "What does it do?")
    assert refusal(fit, history, 4000).reason == "BUDGET_TOO_SMALL"
    sent = fit(history, 4000, shorten_user_messages=True)
    assert FIRST_GAP.search(sent[place]["content"])
    assert sent[place]["content"].endswith("What does it do?")
    assert sent[1] == history[1]
    assert fit(sent, 4000, shorten_user_messages=True) == sent


def _bill(history, prune):
    """At 0.1 for the messages that a request starts with as the last did, and 1.25 for the rest."""
    bill, last = 0, []
    for end in range(1, len(history) + 1, 2):
        sent = prune(history[:end])
        same = next((n for n, m in enumerate(last) if m != sent[n]), len(last))
        cached = size(sent[:same]) if same else 0
        bill, last = bill + 0.1 * cached + 1.25 * (size(sent) - cached), sent
    return bill


def test_a_fifty_step_run_costs_less_than_with_no_pruning():
    history = [TASK, *many_reads(50)]
    budget = size(history) // 2
    unpruned = _bill(history, lambda messages: messages)
    assert _bill(history, lambda messages: fit(messages, budget)) < unpruned


def test_a_cut_reports_the_cached_tokens_that_it_costs():
    history = [TASK, *many_reads(11)]
    budget = size(history[:-2]) - 1
    before, cut, after = (
        send(history[:end], CHAT, max_input_tokens=budget, **MODEL) for end in (-4, -2, None)
    )
    sent = json.loads(cut.json)
    assert cut.report.tokens_invalidated == size(sent[:-2]) - size(sent[:1])
    assert before.report.tokens_invalidated == after.report.tokens_invalidated == 0


def test_a_cut_that_makes_an_output_whole_again_reports_that_cost_too():
    history = [TASK, *reads("r0", 30), *reads("r1", 150), *reads("r2", 100)]
    before = fit(history[:-2], 3000)
    answer = send(history, CHAT, max_input_tokens=3000, **MODEL)
    sent = json.loads(answer.json)
    same = next(n for n, message in enumerate(before) if message != sent[n])
    assert sent[same] in history
    assert answer.report.tokens_invalidated >= size(sent[:-2]) - size(sent[:same]) > 0
