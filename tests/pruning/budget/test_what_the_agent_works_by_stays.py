"""The task, instruction files, skills and the plan outlast every other step, with no options."""

import pytest

from tests.support.calls import refusal, user
from tests.support.checker.cuts import notes_in
from tests.support.coding import (
    acts,
    browses,
    claude_acts,
    claude_answer,
    fit,
    has,
    input_of,
    notes,
    output_of,
    says,
    size,
)

TASK = user("Audit the depots.")
RULES = notes("rules", 14)


def board(version):
    return {"items": [f"Reconcile depot {n} with its ledger, version {version}" for n in range(20)]}


@pytest.mark.parametrize(
    ("tool", "input", "output"),
    [
        ("read", {"path": "sub/AGENTS.md"}, RULES),
        ("shell", {"command": "cat .claude/CLAUDE.md"}, RULES),
        ("read_file", {"file": "skills/audit/SKILL.md"}, RULES),
        ("activate_skill", {"name": "audit"}, RULES),
        ("read", {"path": "sub/a.py"}, f"pass\nInstructions from: /app/sub/AGENTS.md\n{RULES}"),
        ("read", {"path": "sub/a.py"}, f"pass\n--- Context from: sub/GEMINI.md ---\n{RULES}"),
    ],
)
def test_instruction_files_and_skills_stay(tool, input, output):
    sent = fit([TASK, *browses(3), *acts("a", tool, input, output), *browses(300, 3)], 12_000)
    assert output_of(sent, "a").startswith(output)


def test_an_ordinary_read_of_that_size_goes():
    history = [TASK, *acts("a", "get_airplane", {"path": "README.md"}, RULES), *browses(300)]
    assert not has(fit(history, 12_000), RULES)


def test_a_skill_that_comes_as_text_beside_its_result_stays_and_is_not_taken_for_the_task():
    call, result = claude_acts("s", "Skill", {"skill": "audit"}, "Launching skill: audit")
    result["content"].append(
        {"type": "text", "text": f"Base directory for this skill: /s\n{RULES}"}
    )
    history = [user("Hello"), says("Hi"), user(notes("task", 20)), call, result]
    for n in range(200):
        call, result = claude_acts(n, "Read", {"file_path": f"{n}.txt"}, notes(n))
        reminder = {"type": "text", "text": f"<system-reminder>{notes(-n, 3)}</system-reminder>"}
        history += [call, {**result, "content": [*result["content"], reminder]}]
    assert has(claude_answer(history, 12_000)[0], RULES, notes("task", 20))


@pytest.mark.parametrize("tool", ["todo_write", "TodoWrite", "todowrite", "update_plan"])
def test_the_latest_plan_stays_and_earlier_ones_go(tool):
    history = [TASK, *acts("old", tool, board(1), "Saved."), *acts("new", tool, board(2), "Saved.")]
    sent = fit(history + browses(300), 12_000)
    assert (input_of(sent, "old"), input_of(sent, "new")) == (None, board(2))


def test_they_never_cause_a_refusal_or_crowd_out_the_newest_steps():
    history = [TASK, *acts("a", "read", {"path": "AGENTS.md"}, notes("rules", 2000)), *browses(40)]
    sent = fit(history, 8000)
    assert sent[-4:] == history[-4:]
    assert 4000 < len(output_of(sent, "a")) < 25_000
    assert refusal(fit, history, 8000, pinned_tools=["read"]).reason == "BUDGET_TOO_SMALL"


def test_a_huge_instruction_file_takes_only_a_share_of_the_room():
    history = [TASK, *acts("a", "read", {"path": "AGENTS.md"}, notes("rules", 1200)), *browses(15)]
    assert fit(history, size(history) - 1)[-6:] == history[-6:]


def test_only_the_latest_call_of_such_a_tool_is_pinned():
    history = [TASK]
    for n in range(60):
        history += acts(f"b{n}", "board", board(n), "Saved.") + browses(1, n)
    history += browses(200, 60)
    sent = fit(history, 8000, pinned_latest=["board"])
    assert [input_of(sent, f"b{n}") for n in (58, 59)] == [None, board(59)]
    assert input_of(fit(history, 8000), "b59") is None


def test_all_that_precedes_the_first_turn_stays():
    task = notes("task", 110)
    history = [user("<environment>cwd=/app</environment>"), user(task), *browses(20)]
    assert user(task) in fit([*history, says("More?"), user("Go on."), *browses(40, 20)], 4500)


@pytest.mark.parametrize(
    "shape", ["Observation:\n{}", "<returncode>0</returncode>\n<output>{}</output>", "[shell]\n{}"]
)
def test_the_task_outlasts_outputs_that_are_sent_as_user_messages(shape):
    history = [user("Say hello."), says("Hello."), user("Now audit every module for ZEBRA bugs.")]
    for n in range(300):
        history += [says(f"Reading notes/{n}.txt"), user(shape.format(notes(n)))]
    sent = fit(history, 8000)
    assert (sent[:3], sent[-2:]) == (history[:3], history[-2:])
    assert "uu" not in "".join(message["role"][0] for message in sent)


def task_and_observations(lines):
    """The task is neither the first user message nor the latest, which stay in any case."""
    history = [user("Say hello."), says("Hello."), user(notes("task", lines))]
    for n in range(15):
        history += [says(f"Reading notes/{n}.txt"), user(f"Observation:\n{notes(n)}")]
    return history


def test_a_task_that_takes_half_of_the_room_stays_whole():
    history = task_and_observations(180)
    assert history[2] in fit(history, size(history) - 1)


def test_a_huge_task_is_shortened_and_leaves_room_for_the_latest_steps():
    history = task_and_observations(600)
    sent = fit(history, size(history) - 1)
    assert sent[2]["content"].startswith(notes("task", 3))
    assert sent[-6:] == history[-6:]


def test_a_newest_output_that_is_sent_as_a_user_message_is_shortened_like_any_other():
    history = [TASK]
    for n in range(5):
        history += [
            says(f"Reading notes/{n}.txt"),
            user(f"Observation:\n{notes(n, 9 + 900 * (n == 4))}"),
        ]
    assert fit(history, 4000)[-1]["content"].startswith("Observation:")


def test_people_who_start_alike_are_not_taken_for_tools():
    history = [TASK]
    for n in range(40):
        history += [says(notes(n, 3)), user(f"Please show page {n}.\nThank you.")]
    assert refusal(fit, [*history, says("Yes?"), user(f"Please read:\n{notes(1, 900)}")], 4000)


def test_a_finding_outlasts_stale_reads():
    call, result = acts("f", "run", {"command": "make"}, "ok")
    found = "Patching locks.py does NOT work: it deadlocks."
    assert has(fit([TASK, {**call, "content": found}, result, *browses(400)], 30_000), found)


def test_many_findings_do_not_crowd_out_the_latest_reads():
    history = [TASK]
    for n in range(150):
        call, result = acts(f"f{n}", "run", {"command": f"make t{n}"}, "ok")
        history += [{**call, "content": f"Patching lock{n}.py does NOT work: it hangs."}, result]
    history += browses(8)
    assert fit(history, size(history) - 1)[-6:] == history[-6:]


@pytest.mark.parametrize("since", [0, 3])
def test_a_read_that_a_result_calls_unchanged_is_there(since):
    def read(id, output):
        return acts(id, "read", {"path": "rules.txt"}, output)

    history = [TASK, *read("a", RULES), *browses(60)]
    before = fit(history, 8000)
    sent = fit([*history, *read("b", "Unchanged since your last read."), *browses(since, 60)], 8000)
    assert not has(before, RULES)
    assert has(sent, RULES, "Unchanged since")
    assert since or sent[: len(before)] == before


@pytest.mark.parametrize(
    ("first", "second", "is_repeated"),
    [
        (RULES, "File unchanged.", True),
        (RULES, "All done! 3 files left unchanged.", False),
        (RULES, "deployment.apps/web unchanged", False),
        (RULES, "Error: the build failed, see above", False),
        ("Error: " + "the server is busy, so try again. " * 3, "Unchanged since then.", False),
    ],
)
def test_only_a_result_that_refers_back_gets_the_earlier_output(first, second, is_repeated):
    history = [TASK, *acts("a", "run", {}, first), *browses(60), *acts("b", "run", {}, second)]
    assert (first in output_of(fit(history, 8000), "b")) == is_repeated


def test_a_failed_read_does_not_take_the_place_of_an_instruction_file():
    def read(id, output):
        return acts(id, "read", {"path": "AGENTS.md"}, output)

    history = [TASK, *read("a", RULES), *browses(3), *read("b", "Error: EBUSY"), *browses(99, 3)]
    assert has(fit(history, 8000), RULES)


def test_a_skill_that_is_loaded_again_stays_though_the_second_result_is_empty_of_it():
    def load(id, output):
        return acts(id, "load_skill", {"name": "audit"}, output)

    history = [TASK, *load("a", RULES), *browses(3), *load("b", "Already loaded."), *browses(99, 3)]
    assert has(fit(history, 8000), RULES)


@pytest.mark.parametrize(
    "shapes",
    [["<user_query>\n{}\n</user_query>"], ["Alice: {}\nThanks."], ["Alice: {}\nA.", "Bob: {}\nB."]],
)
def test_people_whose_messages_have_a_label_are_not_taken_for_tools(shapes):
    history = [user("Alice: hello")]
    for n in range(60):
        history += [says(notes(n, 9)), user(shapes[n % len(shapes)].format(f"Show page {n}."))]
    noted = "\n".join(notes_in(fit(history, 4000)))
    assert "user messages and" in noted


def test_a_plan_stays_with_its_updates_until_a_new_one_replaces_them():
    def plan(id, input):
        return acts(id, "todo_write", input, "Saved.") + browses(2)

    def kept(history):
        sent = fit(history + browses(200, 2), 12_000)
        return [id for id in ("old", "u1", "u2", "new") if input_of(sent, id)]

    history = [TASK, *plan("old", board(1))]
    for n in (1, 2):
        history += plan(f"u{n}", {"merge": True, "items": [f"Depot {n} is done"]})
    assert kept(history) == ["old", "u1", "u2"]
    assert kept(history + plan("new", board(2))) == ["new"]
