"""The text of a note on removed steps, written and read back.

    <callprep-note>
    Removed after this result, to fit the context window: 2 steps.
    - read path="app.py" → (long output)
      some names in its output: load_config PORT_FILE
    - run command="pytest -q" → FAILED tests/test_app.py::test_empty
    </callprep-note>

An entry's first line starts with a dash and its others are indented, so nothing that is quoted can
end the note. A history that a caller has kept as pruned comes with notes, and a later cut takes
them apart and treats their entries like the steps that they record.
"""

import re
from collections.abc import Sequence

from msgspec import Struct

from callprep_server.pruning.wording import HOW_TO_RECALL_STEPS, NOTE_HEADING, NOTE_TAG

_OPEN, _CLOSE = f"<{NOTE_TAG}>\n", f"\n</{NOTE_TAG}>"
_APART = "\n\n"
_HEADING = re.compile(
    NOTE_HEADING.format(
        where="(before|after|from) this [a-z]+",
        what=r"(?:(\d{1,9}) user messages?(?: and )?)?(?:(\d{1,9}) steps?)?(?:some text)?",
        recall=".*",
    )
)


class Note(Struct, gc=False):
    """What was removed just before or just after the part that carries the note."""

    is_before: bool
    steps: int = 0
    user_messages: int = 0
    entries: list[str] = []


def entry(head: str, details: Sequence[str] = ()) -> str:
    """The lines for one call, reply or user message. A line break in `head` is spelled out."""
    return "\n  ".join(["- " + head.strip().replace("\n", "\\n"), *details])


def written(note: Note, in_result: bool, recall_tool: str) -> str:
    """The note, for a result or else for a user message."""
    counts = ((note.user_messages, "user message"), (note.steps, "step"))
    what = " and ".join(f"{count} {noun}{'s' * (count > 1)}" for count, noun in counts if count)
    where = "from" if in_result and not what else "before" if note.is_before else "after"
    this = "message" if not in_result else "call" if where == "before" else "result"
    can_recall = recall_tool and note.steps and note.entries
    heading = NOTE_HEADING.format(
        where=f"{where} this {this}",
        what=what or "some text",
        recall=HOW_TO_RECALL_STEPS.format(tool=recall_tool) if can_recall else "",
    )
    return _OPEN + "\n".join([heading, *note.entries]) + _CLOSE


def with_notes(text: str, notes: Sequence[str]) -> str:
    """A text, and the notes behind it."""
    return _APART.join([text, *notes] if text else notes)


def split_notes(text: str) -> tuple[str, list[Note]]:
    """A text without the notes at its end, and those notes."""
    notes: list[Note] = []
    stop = len(text)
    while text.endswith(_CLOSE, 0, stop):
        start = text.rfind(_APART + _OPEN, 0, stop)
        if start < 0 and not text.startswith(_OPEN):
            break
        body = text[start + len(_APART) if start >= 0 else 0 : stop]
        heading, *entries = body[len(_OPEN) : -len(_CLOSE)].split("\n- ")
        if not (found := _HEADING.fullmatch(heading)):
            break
        counts = int(found[3] or 0), int(found[2] or 0)
        notes.append(Note(found[1] == "before", *counts, ["- " + each for each in entries]))
        stop = max(start, 0)
    return text[:stop], notes[::-1]
