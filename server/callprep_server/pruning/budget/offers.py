"""The ways to keep a little more of a unit. Each does nothing where it does not fit.

None adds what the draft shows already, so what stands again later is kept only once.
"""

from collections.abc import Iterator
from itertools import filterfalse

from callprep_server.pruning.budget.draft import (
    NOTE_FRAME,
    PROSE_FOR_A_FINDING,
    SHORTEST_EXTRACT,
    Draft,
)
from callprep_server.pruning.budget.entries import Entry
from callprep_server.pruning.budget.extracts.calls import WHOLE_ARGUMENT
from callprep_server.pruning.budget.extracts.terms import words_in
from callprep_server.pruning.budget.units import Recorded, Unit
from callprep_server.pruning.outline import Part
from callprep_server.pruning.wording import ALSO_SAID, ASSISTANT_SAID, GAP

_MOSTLY = 0.5  # If this share of an output is shown elsewhere, only the rest is kept.
# A step stays whole if it costs at most this many times what noting its new lines would.
_WORTH_KEEPING_WHOLE = 1.3
_CHEAP_COMPANY = 250  # Tokens of request and reply that any unit may bring with it.
_MOST_FINDINGS = 2  # Sentences noted from one text.


def is_in_proportion(draft: Draft, unit: Unit, more: int = 0) -> bool:
    """Whether a unit, and `more` tokens of it, are worth the request or reply that it goes with."""
    if unit in draft.kept or draft.kept.issuperset(draft.survey.units.goes_with(unit)):
        return True
    own = max(draft.cost_to_keep(unit, alone=True), 0) + more
    return draft.cost_to_keep(unit) + more <= _CHEAP_COMPANY + 3 * own


def keep(draft: Draft, unit: Unit, part: Part | None = None, size: int = 0) -> bool:
    """Keep a unit, with at least `size` tokens of one part."""
    return is_in_proportion(draft, unit, size) and draft.keep(unit, {part: size} if part else {})


def keep_what_is_new(draft: Draft, unit: Unit, output: Part, size: int) -> None:
    """Keep an output whole or, if most of it is shown elsewhere, only the rest."""
    originals = draft.survey.originals
    keys = originals.read(output).keys
    repeated = draft.shown_lines.intersection(keys)
    share = sum(map(len, repeated)) / (sum(map(len, keys)) or 1) if repeated else 0
    if share < _MOSTLY or originals.has_files(output):
        keep(draft, unit, output, size)
    elif keep(draft, unit, output, int(size * (1 - share) * 1.2) + SHORTEST_EXTRACT):
        draft.repeated[output] = repeated
        draft.show([output])


def note_names(draft: Draft, unit: Unit, part: Part, tokens: int) -> None:
    """List about `tokens` more of the first names in a part."""
    is_whole = unit in draft.kept and draft.sizes.get(part, part.tokens) >= draft.survey.tokens(
        part
    )
    if is_whole or not draft.fits(NOTE_FRAME // 2) or not any(_new_names(draft, part)):
        return
    if not draft.note(unit) or not (names := list(_new_names(draft, part))):  # Its head shows some.
        return
    listed, place = draft.names.get(part, []), draft.survey.units.places[unit]
    # If the unit stays and so does the next, the list needs a note of its own.
    frame = NOTE_FRAME * (
        not listed and draft.kept.issuperset(draft.survey.units.all[place : place + 2])
    )
    tokens = min(tokens, draft.room - frame)
    names = listed + names[: len(names) * max(tokens, 0) // draft.cost_of(names)]
    if len(names) > len(listed) and draft.pay(draft.cost_of(names) - draft.cost_of(listed) + frame):
        draft.names[part] = names
        draft.shown_words.update(names)


def note_lines(draft: Draft, unit: Unit, part: Part, starting: str = "") -> None:
    """Keep what is new in a call or a reply: with its step if that is most of it, or else noted."""
    if unit in draft.kept:
        return
    reading = draft.survey.read(part)
    if len(reading.text) <= WHOLE_ARGUMENT:  # Its record shows all of it.
        draft.note(unit)
        return
    new = list(filterfalse(draft.shown_lines.__contains__, reading.lines))
    if starting:
        new = [key for key in new if key.startswith(starting)]
    lines = list(map(reading.lines.__getitem__, new))
    if not lines:
        return
    cost, listed = (
        draft.survey.estimate(sum(map(len, lines)), part) + len(lines),
        draft.names.get(part, []),
    )
    if not draft.fits(cost - draft.cost_of(listed)):
        return
    is_all = len(lines) == len(reading.lines)
    words = reading.names_in_lines if is_all else set(words_in("\n".join(lines)))
    names = [name for name in listed if name not in words]
    saved = draft.cost_of(listed) - draft.cost_of(names)
    if draft.cost_to_keep(unit) <= _WORTH_KEEPING_WHOLE * (cost - saved) and draft.keep(unit):
        return
    if draft.note(unit) and draft.pay(cost, unit):
        entry = draft.entries[unit][part]
        entry.lines = list(filter({*entry.lines, *lines}.__contains__, reading.lines.values()))
        draft.names[part] = names
        draft.room += saved
        draft.shown_lines.update(new if starting else reading.keys)
        draft.shown_words.update(words)


def note_findings(draft: Draft, unit: Unit, prose: Part) -> None:
    """Keep the sentences in which the model says what it has found out."""
    found = draft.survey.read(prose).findings
    found = [each for each in found if each not in draft.shown_lines]
    if not found:
        return
    if unit in draft.kept:
        if prose in draft.survey.leeways[unit].prose and prose.tokens <= PROSE_FOR_A_FINDING:
            keep(draft, unit, prose, draft.survey.tokens(prose))
    elif draft.note(unit):
        entry = draft.entries[unit].get(prose)
        said = [each for each in found[:_MOST_FINDINGS] if not (entry and each in entry.head)]
        if said and draft.pay(
            draft.survey.estimate(len(ASSISTANT_SAID) + sum(map(len, said))), unit
        ):
            goes_on = not draft.survey.read(prose).text.rstrip().endswith(said[-1])
            sentences = f" {GAP} ".join(said) + f" {GAP}" * goes_on
            head = entry.head + ALSO_SAID + sentences if entry else ASSISTANT_SAID + sentences
            draft.entries[unit][prose] = Entry(head, entry.lines if entry else ())
            draft.shown_lines.update(said)


def note_all(draft: Draft, unit: Recorded) -> None:
    """Keep the whole of an entry that the history came with."""
    if draft.note(unit):
        entry = draft.entries[unit][None]
        if draft.pay(draft.survey.estimate(len(unit.entry) - len(entry.head)), unit):
            entry.head = unit.entry


def _new_names(draft: Draft, part: Part) -> Iterator[bytes]:
    return filterfalse(draft.shown_words.__contains__, draft.survey.read(part).names)
