"""An extract of any text, with its marks."""

import re
from collections.abc import Sequence

from callprep_server.pruning.budget.extracts.lines import Focus, extract_lines
from callprep_server.pruning.budget.extracts.structures import Structure
from callprep_server.pruning.budget.extracts.wrappers import Span
from callprep_server.pruning.wording import FIRST_GAP, FIRST_GAP_START, GAP, PLACEHOLDER

# Stands for a gap until its mark is chosen. Unicode sets it aside for such internal use.
_NEW_GAP = "\ufdd0"
_OLD_FIRST_GAP = re.compile(re.escape(FIRST_GAP.partition("{")[0]) + r"(?:;[^\]\n]*)?\]")
_ADJACENT_GAPS = re.compile(rf"{_NEW_GAP}(?:(?:\s|\\n){{0,8}}{_NEW_GAP})+")
# JSON with a little text on either side, such as a tag or a status line.
_JSON_START = re.compile(r"""[{\[]\s*["{\[]""")
_AROUND_JSON = 300  # Characters.


def is_cut(text: str) -> bool:
    """Whether the text is an extract, or has a placeholder."""
    return FIRST_GAP_START in text or PLACEHOLDER[:-1] in text


def extract(
    text: str, room: int, focus: Focus, first_gap: str = GAP, spans: Sequence[Span] = ()
) -> str:
    """About `room` characters of the text, with `spans`. `first_gap` needs no escape in JSON."""
    was_cut = FIRST_GAP_START in text
    if was_cut:
        text, spans = _OLD_FIRST_GAP.sub(GAP, text), ()
    if len(text) <= room:
        made = text
    else:
        made = _of_json(text, room, focus) or extract_lines(text, room, focus, _NEW_GAP, spans)
    if was_cut:
        made = _ADJACENT_GAPS.sub(_NEW_GAP, made.replace(GAP, _NEW_GAP))
    return made.replace(_NEW_GAP, first_gap, 1).replace(_NEW_GAP, GAP)


def _of_json(text: str, room: int, focus: Focus) -> str | None:
    structure = Structure(focus, _NEW_GAP)
    if (made := structure.of_text(text, room)) is not None:
        return made
    if not (found := _JSON_START.search(text, 0, _AROUND_JSON)):
        return None
    start = found.start()
    stop = text.rfind("}" if text[start] == "{" else "]", max(len(text) - _AROUND_JSON, 0)) + 1
    before, after = text[:start], text[stop:]
    made = structure.of_text(text[start:stop], max(room - len(before) - len(after), 0))
    return made and before + made + after
