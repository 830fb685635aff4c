"""The conventions by which agents mark instructions, plans, skills and outputs.

This is all that a cut knows of any particular tool or agent.
"""

import re
from functools import lru_cache
from typing import Literal

INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md", "GEMINI.md", "SKILL.md")
# Agents put these before a file that they add to a result or to a user message.
_INSTRUCTION_HEADINGS = ("Contents of ", "Instructions from: ", "Context from: ", "# ", "<path>")
_SKILL_HEADING = "Base directory for this skill: "
# Words in the names of tools. The latest plan counts, with its updates, and every skill does.
_PLAN_WORDS = r"todo|(?<![a-z])plan(?:s|ning)?(?![a-z])"
_SKILL_WORDS = r"skill"
UPDATES_A_PLAN = re.compile(r'"merge":\s*true')  # The call gives only the items that change.
OPEN_ITEM = "- [ ] "  # In a plan that is written to a file, what is yet to be done.
# A short result with one of these stands for the output of an earlier call with the same input, if
# it also refers back or says nothing else. "3 files left unchanged" is an output of its own.
_UNCHANGED = ("unchanged", "not changed", "see above", "already read", "already been read")
_REFERS_BACK = {"since", "above", "earlier", "previous", "previously", "already", "before", "last"}
_SAYS_NOTHING_ELSE = {"the", "file", "content", "contents", "output", "is", "are", "has", "not"}
# Words in the first line of a tool's output that is sent as a user message.
_OUTPUT_WORDS = ("observation", "output", "result", "returncode", "call id", "tool", "stdout")
# Words in the label with which an application marks what a person wrote.
_REQUEST_WORDS = ("user", "human", "query", "question", "task", "request", "prompt", "message")
OUTPUT = "output"  # The label of all messages that call themselves an output.
_NEW_TASK = "New task:"  # smolagents joins it to the last output.
_REMINDER_TAGS = ("<system-reminder>", "<environment_details>")
# Phrases that mark a sentence of the model's as a finding, not as a plan for what comes next.
_FINDING_WORDS = (
    *("not work", "n't work", "root cause", "caused by", "the bug is", "the fix is", "dead end"),
    *("the issue is", "the problem is", "turns out", "i found", "found that", "confirmed"),
    *("must not", "must never", "fails because", "failed because", "decided"),
)
# These take back what was said before them.
_RETRACTIONS = (
    *("was wrong", "was mistaken", "my mistake", "actually no", "actually, no", "wait, no"),
    *("scratch that", "on second thought", "is not the cause", "isn't the cause"),
)
# After one of these, a finding may no longer stand.
_DOUBTS = ("wait,", "hmm", ". no,", "\nno,", "after all", "i doubt")
# Phrases with which an answer turns a request down.
_REFUSALS = (
    *("unfortunately", "cannot", "can't", "could not", "couldn't", "did not", "didn't"),
    *("will not", "won't", "unable to", "not able", "not eligible"),
)
_PLANNING_STARTS = ("let me", "let's", "now ", "next", "i'll", "i will", "first")


def _any_of(words: tuple[str, ...]) -> str:
    return "|".join(map(re.escape, words))


# The pattern starts with `.md` and looks behind for the name, since a search for one fixed string
# is much quicker than for several.
INSTRUCTION_FILE = re.compile(
    rb"\.md(?:%s)" % "|".join(f"(?<={re.escape(name)})" for name in INSTRUCTION_FILES).encode()
)
UNCHANGED = re.compile(_any_of((*_UNCHANGED, *map(str.capitalize, _UNCHANGED))).encode())
_ADDED_INSTRUCTIONS = re.compile(
    rf"(?:{_any_of(_INSTRUCTION_HEADINGS)})\S*(?:{_any_of(INSTRUCTION_FILES)})(?: instr.*)?"
)
_LABEL = re.compile(r"\s*([<\[{#`][^\s\d]{2,30}|[^\s\d]{3,30}:)")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s|\n")
_QUESTION = re.compile(r"\?\**(?:\s*\n *(?:[-*\u2022]|\w[.)]) .{1,100}){0,8}")  # With its choices.
_LONGEST_SENTENCE = 300  # Characters.
_FIRST_LINE = 80  # Characters.


@lru_cache(maxsize=1024)
def kind_of_tool(name: str) -> Literal["plan", "skill", ""]:
    """Whether a tool keeps the agent's plan or loads a skill."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
    return (
        "skill"
        if re.search(_SKILL_WORDS, words)
        else "plan"
        if re.search(_PLAN_WORDS, words)
        else ""
    )


def added_instructions(text: str) -> str:
    """The heading of instructions that an agent has added to this text, if any."""
    if text.startswith(_SKILL_HEADING):
        return text.partition("\n")[0]
    found = _ADDED_INSTRUCTIONS.search(text) if ".md" in text else None
    return found[0] if found else ""


def says_unchanged(text: str) -> bool:
    """Whether a short result stands for an earlier one."""
    words = set(re.findall("[a-z]+", text.lower())) - {"unchanged", "changed"}
    refers_back = not words.isdisjoint(_REFERS_BACK) or words <= _SAYS_NOTHING_ELSE
    return refers_back and any(map(text.lower().__contains__, _UNCHANGED))


def is_from_the_agent(text: str) -> bool:
    """Whether the agent's own program wrote this text, which follows a result."""
    return text.lstrip().startswith((*_REMINDER_TAGS, _SKILL_HEADING))


def output_label(text: str) -> str:
    """The label that a user message starts with if it may be a tool's output, or else "".

    An agent's outputs all start alike, so many messages with one label are taken for outputs.
    """
    first = text[:_FIRST_LINE].lstrip().partition("\n")[0].lower()
    if text.startswith(_NEW_TASK) or f"\n{_NEW_TASK}" in text:
        return ""
    if any(map(first.__contains__, _OUTPUT_WORDS)) and any(map(first.__contains__, ":<[")):
        return OUTPUT
    label = found[1] if (found := _LABEL.match(text)) and "\n" in text else ""
    return "" if any(map(label.lower().__contains__, _REQUEST_WORDS)) else label


def findings(prose: str) -> list[str]:
    """The sentences in which the model says what it has found out, and has not taken back."""
    lowered, found = _lowered(prose), dict[str, None]()
    retraction = max(map(lowered.rfind, _RETRACTIONS))
    since = max(retraction, *map(lowered.rfind, _DOUBTS), 0)
    places = [lowered.find(words, since) for words in _FINDING_WORDS]
    for place in sorted(at for at in (retraction, *places) if at >= 0):
        sentence = prose[slice(*_sentence_at(prose, place))].strip()
        if len(sentence) < _LONGEST_SENTENCE and not sentence.lower().startswith(_PLANNING_STARTS):
            found[sentence] = None
    return list(found)


def what_an_answer_turns_on(answer: str) -> list[tuple[int, int]]:
    """The spans of the first sentence that refuses something, and of the last question."""
    refusals = sorted(at for at in map(_lowered(answer).find, _REFUSALS) if at >= 0)
    spans = [_sentence_at(answer, at) for at in refusals[:1]]
    if question := _QUESTION.match(answer, max(answer.rfind("?"), 0)):
        spans.append((_sentence_at(answer, question.start())[0], question.end()))
    return spans


def _lowered(text: str) -> str:
    """The text in lower case and with plain apostrophes, each character still in its place."""
    return text.replace("\u2019", "'").encode("ascii", "replace").lower().decode()


def _sentence_at(text: str, place: int) -> tuple[int, int]:
    before = _SENTENCE_END.split(text[max(place - _LONGEST_SENTENCE, 0) : place])[-1]
    after = _SENTENCE_END.split(text[place : place + _LONGEST_SENTENCE], 1)[0]
    return place - len(before), place + len(after)
