"""Turn a draft into edits: make its extracts, give each note a place, and count what is left."""

from itertools import filterfalse, islice

from msgspec import Struct

from callprep.v1 import pruning_pb2 as pb
from callprep_server.pruning.budget import notes
from callprep_server.pruning.budget.draft import Draft
from callprep_server.pruning.budget.extracts.lines import Focus
from callprep_server.pruning.budget.floor import Floor
from callprep_server.pruning.budget.notes import Note
from callprep_server.pruning.budget.originals import Replacement
from callprep_server.pruning.budget.placing import place_notes
from callprep_server.pruning.budget.reading import Readings
from callprep_server.pruning.budget.survey import Survey
from callprep_server.pruning.budget.units import Request, Step, Unit
from callprep_server.pruning.edits import AppendNote, InsertNote, PartEdit, Shorten
from callprep_server.pruning.outline import TEXT, Part

# An extract that is over its size and over this share of the whole is not used.
_WORTH_CUTTING = 0.7
_TOKENS_FOR_A_NAME = 6  # The fewest tokens that one name and its line take in an extract.


class Cut(Struct, gc=False):
    """What becomes of the messages before a cut point."""

    tokens: int  # The tokens that are left, with the request's `base_tokens`.
    removed: list[Part] = []
    void: list[Part] = []  # Thinking that the model would no longer take.
    edits: list[tuple[PartEdit, int]] = []  # Each with its part's tokens after it.
    unread_files: list[Part] = []  # Results whose files did not fit.
    has_notes: bool = False
    readings: Readings = {}  # The readings that this cut used, for the next one to reuse.


class Writer:
    """Writes the drafts of one cut. An extract that two of them share is made once."""

    def __init__(self, survey: Survey, floor: Floor) -> None:
        self._originals, self._units, self._leeways = survey.originals, survey.units, survey.leeways
        self._floor = floor
        self._extracts: dict[tuple[Part, int], Replacement] = {}

    def write(self, draft: Draft, with_notes: bool = True) -> Cut:
        """The cut that a draft stands for."""
        originals, units, tokens = self._originals, self._units, self._originals.tokens
        cut = Cut(
            originals.content.base_tokens + sum(map(tokens, units.system)), list(units.old_notes)
        )
        cut.unread_files, cut.readings = self._floor.unread_files, originals.readings
        replaced: dict[Part, Replacement] = {}
        for unit in units.all:
            if unit not in draft.kept:
                cut.removed += unit.parts
                continue
            leeway = self._leeways[unit]
            cut.void += [part for part in leeway.bound if part not in draft.sizes]
            cut.tokens += sum([tokens(part) for part in leeway.bound if part in draft.sizes])
            cut.tokens += sum(map(tokens, leeway.fixed))
            for part in (*leeway.prose, *leeway.thinking):
                if part in draft.sizes:
                    cut.tokens += tokens(part)
                else:
                    cut.removed.append(part)
            for part in leeway.shortenable:
                if (replacement := self._shortened(draft, part)) and replacement[1] < tokens(part):
                    replaced[part] = replacement
                cut.tokens += replaced[part][1] if part in replaced else tokens(part)
        placed = place_notes(draft, self._hosts(draft, replaced), replaced) if with_notes else {}
        cut.has_notes = bool(placed)
        for part in dict.fromkeys([*replaced, *placed, *originals.noted]):
            if part in draft.sizes:
                self._edit(cut, part, replaced.get(part), placed.get(part, []))
        return cut

    def _shortened(self, draft: Draft, part: Part) -> Replacement | None:
        size, originals = draft.sizes[part], self._originals
        if size >= originals.tokens(part):
            return None
        if part in self._floor.replaced and size == self._floor.size(part):
            return self._floor.replaced[part]
        if (part, size) not in self._extracts:
            unseen = filterfalse(draft.shown_words.__contains__, originals.read(part).names)
            names = list(islice(unseen, size // _TOKENS_FOR_A_NAME))
            is_text = part.kind == TEXT
            focus = Focus(
                [] if is_text else names, draft.repeated.get(part, frozenset()), keeps_ends=is_text
            )
            self._extracts[part, size] = originals.extract_of_about(part, size, focus)
        made = self._extracts[part, size]
        # JSON keeps its short fields at any size, which may leave too little saved for the loss.
        return None if size < made[1] > originals.tokens(part) * _WORTH_CUTTING else made

    def _edit(
        self, cut: Cut, part: Part, replacement: Replacement | None, placed: list[Note]
    ) -> None:
        """Shorten a part, and add the notes that it carries."""
        originals, in_result = (
            self._originals,
            type(self._units.of(part)) is Step if placed else True,
        )
        texts = [notes.written(note, in_result, originals.recall_tool) for note in placed]
        size = replacement[1] if replacement else originals.tokens(part)
        if in_result and (texts or (part in originals.noted and not replacement)):
            text = notes.with_notes(
                replacement[0].text if replacement else originals.text(part), texts
            )
            after = originals.tokens_with(part, text)
            cut.tokens += after - size
            if text != originals.noted.get(part):
                edit = AppendNote if texts and not replacement else Shorten
                cut.edits.append((edit(pb.CAUSE_BUDGET, part, text), after))
            return
        cut.edits += [replacement] if replacement else []
        if texts:
            text = notes.with_notes("", texts)
            added = originals.content.count(TEXT, text)
            cut.tokens += added
            cut.edits.append((InsertNote(pb.CAUSE_BUDGET, part, text), size + added))

    def _hosts(self, draft: Draft, replaced: dict[Part, Replacement]) -> dict[Unit, list[Part]]:
        """For each unit that stays, the parts that can carry a note."""
        units, hosts = self._units, dict[Unit, list[Part]]()
        for unit in draft.kept:
            parts = self._leeways[unit].shortenable
            if type(unit) is Request:
                can_host = unit is not units.requests[0] and units.pinned.isdisjoint(unit.parts)
                hosts[unit] = [part for part in parts if part.slot and can_host][:1]
                continue
            hosts[unit] = [
                part
                for part in parts
                if units.can_carry_outputs(part)
                if part in replaced or not self._originals.has_files(part)
            ]
        return hosts
