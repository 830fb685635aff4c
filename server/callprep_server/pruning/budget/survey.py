"""All that a cut knows of the messages before its cut point. Nothing in it is a choice."""

from callprep_server.pruning.budget.entries import Heads
from callprep_server.pruning.budget.grouping import Units
from callprep_server.pruning.budget.ledger import CutPoint
from callprep_server.pruning.budget.leeway import Leeways
from callprep_server.pruning.budget.originals import Originals
from callprep_server.pruning.budget.reading import Readings
from callprep_server.pruning.outline import TEXT, Part
from callprep_server.pruning.stage import Stage

# Characters. A shorter part's tokens are too much framing to show how dense its text is.
_TELLING_LENGTH = 300
_LIKE_A_NOTE = (
    '- read path="src/app_config.py" → (long output)\n  some names in it: os.path readFile\n' * 4
)


class Survey:
    """The units, leeways and texts that one cut reads. It is thrown away with that cut."""

    def __init__(self, stage: Stage, point: CutPoint, readings: Readings) -> None:
        assert stage.policy.budget
        self.stage, self.point, self.budget = stage, point, stage.policy.budget
        self.originals = Originals(stage, readings)
        self.tokens, self.read = self.originals.tokens, self.originals.read
        self.units = Units(self.originals, point)
        self.leeways = Leeways(self.originals, self.units, point.unread_from)
        self.heads = Heads(self.originals, self.units.outputs_read_from)
        self._per_character = stage.context.content.count(TEXT, _LIKE_A_NOTE) / len(_LIKE_A_NOTE)

    def estimate(self, characters: int, quoting: Part | None = None) -> int:
        """Estimate the tokens of `characters` of a note.

        A quote from a long part is counted at that part's own density.
        """
        if quoting and (length := len(self.read(quoting).text)) > _TELLING_LENGTH:
            return characters * self.tokens(quoting) // length
        return int(characters * self._per_character)
