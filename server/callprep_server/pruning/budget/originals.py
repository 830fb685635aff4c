"""The messages before a cut point, as a cut reads them. Each text is read once, if at all."""

from callprep.v1 import pruning_pb2 as pb
from callprep_server.pruning.budget.extracts.extract import extract
from callprep_server.pruning.budget.extracts.lines import BOTH_ENDS, Focus
from callprep_server.pruning.budget.notes import Note, split_notes
from callprep_server.pruning.budget.reading import Reading, Readings
from callprep_server.pruning.budget.recall import recall_id, recall_tool
from callprep_server.pruning.budget.replacements import charge_on, has_files, replacement_of
from callprep_server.pruning.edits import Placeholder, Replace, Shorten
from callprep_server.pruning.outline import MEDIA, RESULT, TEXT, Part
from callprep_server.pruning.stage import Stage
from callprep_server.pruning.wording import FIRST_GAP, HOW_TO_RECALL, PLACEHOLDER

Replacement = tuple[Replace, int]  # An edit, and the part's tokens after it.

_ATTEMPTS = 4  # `extract_within` settles for an extract that fits after this many.
_CLOSE_ENOUGH = 0.93  # It settles sooner for one that has this share of the tokens.
_MARKS = 20  # About the tokens of a part's frame and the mark of its first gap.
_MOST_CHARACTERS = 6  # The most characters a token that a first attempt assumes.
_FILE_CHARACTERS = 3  # Characters a token, assumed for the text beside a file.


class Originals:
    """Parts' texts and sizes, without any notes that they came with, and their shorter forms."""

    def __init__(self, stage: Stage, earlier: Readings) -> None:
        self.stage = stage
        self.content = stage.context.content
        self.recall_tool = recall_tool(stage)
        self.noted: dict[Part, str] = {}  # The whole text of each part whose notes were taken off.
        self._tokens = dict(stage.decisions.tokens)
        self.readings: Readings = {}  # Of the parts as they came. The next cut reuses them.
        self._earlier = earlier
        self._read: Readings = {}  # Of the parts as they would be sent.
        self._ids: dict[Part, str] = {}

    def tokens(self, part: Part) -> int:
        """The part's tokens when it is sent whole."""
        return self._tokens.get(part, part.tokens)

    def text(self, part: Part) -> str:
        """The part's text, in which a file stands as a placeholder."""
        return self.read(part).text

    def read(self, part: Part) -> Reading:
        """The part's `Reading`, after any replacement that an earlier stage has made."""
        if (reading := self._read.get(part)) is None:
            if edit := replacement_of(self.stage.decisions, part):
                reading = Reading(part, edit.text)
            else:
                reading = self._earlier.get(part) or Reading(part, self.content.text_of(part))
                self.readings[part] = reading
            self._read[part] = reading
        return reading

    def has_files(self, part: Part) -> bool:
        """Whether the part is, or holds, a file."""
        return has_files(self.stage.decisions, part)

    def recall_id(self, result: Part) -> str:
        """The id that brings a result back, if any does."""
        if self.recall_tool and result not in self._ids:
            self._ids[result] = recall_id(self.stage, result) if result.kind == RESULT else ""
        return self._ids.get(result, "")

    def take_notes_off(self, part: Part) -> list[Note]:
        """The notes that a part came with. From now on, it is read without them."""
        whole = self.text(part)
        text, notes = split_notes(whole)
        if notes:
            self.noted[part], self._read[part] = whole, Reading(part, text)
            self._tokens[part] = self.tokens_with(part, text)
        return notes

    def tokens_with(self, part: Part, text: str) -> int:
        """What the part would take with this text in its place."""
        return self.content.tokens_with(part, text) + charge_on(self.stage, part)

    def placeholder(self, part: Part) -> Replacement:
        """The least that can stand for a part."""
        text = f"{PLACEHOLDER[:-1]}{self._how_to_recall(part)}]"
        edit = Shorten if part.kind == TEXT else Placeholder
        return edit(pb.CAUSE_BUDGET, part, text), self.tokens_with(part, text)

    def extract_of_about(self, part: Part, tokens: int, focus: Focus) -> Replacement:
        """An extract, in one attempt."""
        if part.kind == MEDIA:
            return self.placeholder(part)
        return self._extract(part, int(max(tokens - _MARKS, 0) * self._characters(part)), focus)

    def extract_within(self, part: Part, tokens: int) -> Replacement:
        """The longest extract that fits, to within a few percent, or else a placeholder."""
        best = self.placeholder(part)
        if part.kind == MEDIA or tokens <= best[1] + _MARKS // 2:
            return best
        length, fixed, focus = len(self.text(part)), best[1], BOTH_ENDS
        fits, too_long, attempts = 0, length + 1, 0
        room = min(length, int((tokens - fixed) * min(self._characters(part), _MOST_CHARACTERS)))
        while fits < room < too_long:
            made, attempts = self._extract(part, room, focus), attempts + 1
            if made[1] <= tokens:
                fits, best = room, made
            else:
                too_long = room
            if fits and (best[1] >= tokens * _CLOSE_ENOUGH or attempts >= _ATTEMPTS):
                break
            room = min(int(room * (tokens - fixed) / max(made[1] - fixed, 1) * 0.97), length)
            if attempts >= _ATTEMPTS or not fits < room < too_long:
                room = (fits + too_long) // 2
        return best

    def _characters(self, part: Part) -> float:
        """The characters per token of the part's text."""
        if self.has_files(part):
            return _FILE_CHARACTERS
        return len(self.text(part)) / max(self.tokens(part), 1)

    def _extract(self, part: Part, room: int, focus: Focus) -> Replacement:
        recall = self._how_to_recall(part)
        text = extract(self.text(part), room, focus, FIRST_GAP.format(recall=recall))
        if recall and self.has_files(part):
            text = text.replace(PLACEHOLDER, f"{PLACEHOLDER[:-1]}{recall}]", 1)
        return Shorten(pb.CAUSE_BUDGET, part, text), self.tokens_with(part, text)

    def _how_to_recall(self, part: Part) -> str:
        id = self.recall_id(part)
        return HOW_TO_RECALL.format(tool=self.recall_tool, id=id) if id else ""
