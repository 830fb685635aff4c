"""The order in which a budget cuts, on histories that are plain enough to read."""

from callprep_server.service.content import HistoryContent
from tests.support.calls import CHAT, TASK, pruned, refusal, run, send, step, tokens, user
from tests.support.checker.cuts import FIRST_GAP
from tests.support.coding import acts, browses, fit, has, notes, output_of


def test_the_latest_steps_stay_whole_and_the_oldest_go():
    history = TASK + browses(30)
    sent = pruned(history, CHAT, max_input_tokens=tokens(history, CHAT) // 3)
    assert sent[-6:] == history[-6:]
    assert output_of(sent, "p0") is None


def test_after_a_cut_the_history_is_reckoned_at_its_target():
    history, budget, cuts, last = TASK + browses(80), 9000, [], []
    for end in range(4, len(history) + 1, 2):
        sent = pruned(history[:end], CHAT, max_input_tokens=budget, low_water_percent=50)
        cuts += [end] * (sent[: len(last)] != last)
        last = sent
    expected, reckoned = [], tokens(TASK, CHAT)
    for end in range(4, len(history) + 1, 2):
        reckoned += tokens(history[:end], CHAT) - tokens(history[: end - 2], CHAT)
        if reckoned > budget:
            expected, reckoned = [*expected, end], budget // 2
    assert cuts == expected


def test_a_history_never_seen_is_cut_once_and_only_its_end_is_read(monkeypatch):
    read, text_of = set(), HistoryContent.text_of
    monkeypatch.setattr(
        HistoryContent, "text_of", lambda self, p: read.add(p.at) or text_of(self, p)
    )
    pruned(TASK + browses(600), CHAT, max_input_tokens=8000)
    assert min(read - {0, 1}) > 1000


def test_a_cut_brings_back_what_has_become_relevant_again():
    history = TASK + acts("cfg", "read", {"path": "src/settings.py"}, notes("cfg")) + browses(16)
    edit = acts("e", "edit", {"path": "src/settings.py"}, notes("diff", 200))
    assert not has(fit(history, 7000), notes("cfg"))
    assert has(fit(history + edit, 7000), notes("cfg"))


def test_a_cut_goes_down_to_the_low_water_mark():
    history = run(40)
    budget = tokens(history, CHAT) - 1
    for percent in (50, 75, 100):
        report = send(history, CHAT, max_input_tokens=budget, low_water_percent=percent).report
        assert budget * (percent - 4) / 100 < report.tokens_after <= budget * percent / 100


def test_one_task_with_hundreds_of_steps_fits():
    history = run(800)
    sent = pruned(history, CHAT, max_input_tokens=2000)
    assert (sent[:2], sent[-2:]) == (TASK, history[-2:])
    assert tokens(sent, CHAT) <= 2000


def test_a_result_larger_than_the_window_does_not_evict_the_conversation():
    history = run(5, words=50) + step(9, "HEAD " + "lorem ipsum " * 50_000 + " TAIL")
    sent = pruned(history, CHAT, max_input_tokens=8000)
    assert sent[:-1] == history[:-1]
    output = sent[-1]["content"]
    assert (output[:4], output[-4:]) == ("HEAD", "TAIL")
    assert FIRST_GAP.search(output)
    assert 3700 < tokens([user(output)]) <= 4010


def test_small_parallel_results_stay_whole_beside_a_huge_one():
    (call, small), (other, huge) = step(1, "short answer"), step(2, "lorem " * 20_000)
    call["tool_calls"] += other["tool_calls"]
    sent = pruned([*TASK, call, small, huge], CHAT, max_input_tokens=2000)
    assert sent[-2] == small
    assert FIRST_GAP.search(sent[-1]["content"])


def test_no_answer_outlives_its_question():
    turns = [
        [user(f"q{n} " * 50), {"role": "assistant", "content": f"a{n} " * 50}] for n in range(30)
    ]
    history = [each for turn in turns for each in turn] + [user("Last")]
    sent = pruned(history, CHAT, max_input_tokens=1500)
    assert sent[0] == history[0]
    texts = [m["content"] if type(m["content"]) is str else m["content"][-1]["text"] for m in sent]
    said = [text.split()[0] for text in texts]
    answers = [word for word in said if word.startswith("a")]
    assert 0 < len(answers) < 30
    assert all(said[said.index(answer) - 1] == f"q{answer[1:]}" for answer in answers)


def test_what_cannot_be_cut_is_refused_with_the_tokens_needed():
    history = [user("word " * 500)]
    error = refusal(send, history, max_input_tokens=100)
    assert error.reason == "BUDGET_TOO_SMALL"
    assert error.metadata == {"tokensNeeded": str(tokens(history)), "budget": "100"}


def test_a_rule_can_spare_tools():
    history = (
        TASK
        + step(1, "blue", "ask_user")
        + step(2, "text")
        + [
            {"role": "assistant", "content": "Done"},
            user("Next"),
        ]
    )
    rule = {"type": "all", "exceptTools": ["ask_user"]}
    assert pruned(history, CHAT, tool_calls=[rule]) == history[:4] + history[6:]
