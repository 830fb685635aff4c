"""A cut in the making: what stays and what is noted so far, and how much room is left for more.

It starts as the floor and only grows. A method adds something if that fits, and says whether it
did. The sizes of extracts and entries are estimates here; `writing.py` makes and counts them.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import filterfalse

from callprep_server.pruning.budget.entries import Entry
from callprep_server.pruning.budget.extracts.terms import words_in
from callprep_server.pruning.budget.floor import Floor
from callprep_server.pruning.budget.survey import Survey
from callprep_server.pruning.budget.units import Recorded, Request, Unit, closure
from callprep_server.pruning.outline import Part

SMALL = 120  # Tokens. An output up to this size stays whole with its step.
SHORTEST_EXTRACT = 70  # Tokens.
NOTE_FRAME = 28  # Tokens of the tags and the heading of one note.
PROSE_FOR_A_FINDING = 200  # Tokens. Prose up to this size stays with its step if it has a finding.
_LABEL = 7  # Tokens of the label before a list of names.
# For their length, names take fewer tokens than the rest of a note. So their characters count at
# this share, and each digit as one more.
_WORDS_SHARE = 0.7
_DIGITS = b"0123456789"


class Draft:
    def __init__(self, survey: Survey, floor: Floor, room: int) -> None:
        self.survey, self._floor = survey, floor
        self.kept: set[Unit] = set()
        # The tokens allotted to each output, prose or thinking part that is sent.
        self.sizes: dict[Part, int] = {}
        self.repeated: dict[Part, set[str]] = {}  # The lines that an extract can do without.
        self.entries: dict[Unit, dict[Part | None, Entry]] = {}  # For units that are removed.
        # The names that a note lists for each part that is not whole.
        self.names: dict[Part, list[bytes]] = {}
        # What the model will see somewhere, and so need not see again.
        self.shown_lines: set[str] = set()
        self.shown_words: set[bytes] = set()
        self.reserved = 0  # Room that may not be used for now.
        self.room = room - floor.tokens - NOTE_FRAME * (1 + self._gaps_opened_by(floor.units))
        self._noted: dict[Unit, int] = {}  # The tokens paid for each removed unit's entries.
        self.kept.update(floor.units)
        self.show(survey.units.system)
        for unit in floor.units:
            leeway = survey.leeways[unit]
            self.sizes.update({part: floor.size(part) for part in leeway.shortenable})
            self.show(
                [*leeway.fixed, *filterfalse(floor.replaced.__contains__, leeway.shortenable)]
            )
        self._record(list(floor.without), whatever_the_room=True)

    def fits(self, tokens: int) -> bool:
        """Whether so many more tokens may be used."""
        return tokens <= 0 or tokens <= self.room - self.reserved

    def pay(self, tokens: int, for_entry_of: Unit | None = None) -> bool:
        """Use up room. What was paid for an entry comes back if its unit stays after all."""
        if not self.fits(tokens):
            return False
        self.room -= tokens
        if for_entry_of:
            self._noted[for_entry_of] += tokens
        return True

    def keep(self, unit: Unit, wanted: Mapping[Part, int] = {}, alone: bool = False) -> bool:
        """Keep a unit, and at least `wanted` tokens of some parts, if that fits.

        The units that it goes with stay too or, with `alone`, only those that the provider needs.
        """
        units, tokens = self.survey.units, self.survey.tokens
        joining = closure([unit], units.needs if alone else units.goes_with, self.kept)
        if not self._floor.barred.isdisjoint(joining):
            return False
        sizes = self._first_sizes(joining if joining or wanted else [unit])
        for part, size in wanted.items():
            sizes[part] = max(sizes.get(part, 0), min(size, tokens(part)))
        sizes = {
            part: size
            for part, size in sizes.items()
            if size > self.sizes.get(part, 0) and part not in self._floor.settled
        }
        if not self.pay(self._cost(joining, sizes)):
            return False
        self.kept.update(joining)
        self.sizes.update(sizes)
        for each in joining:
            self.entries.pop(each, None)
            self._noted.pop(each, None)
        for part in self._whole(joining, sizes):
            self.names.pop(part, None)
            self.show([part])
        self._record(self._unseen_replies(joining, units.answered), whatever_the_room=True)
        return True

    def cost_to_keep(self, unit: Unit, alone: bool = False) -> int:
        """The tokens that keeping a unit would take, with its outputs at their shortest."""
        units = self.survey.units
        joining = closure([unit], units.needs if alone else units.goes_with, self.kept)
        return self._cost(joining, self._first_sizes(joining))

    def note(self, unit: Unit) -> bool:
        """Record a unit in a note, unless it stays.

        A request is recorded with the step that it answers and with the step that ended it.
        """
        if self.shows(unit):
            return True
        units = self.survey.units
        if (question := units.question_of(unit)) and not self.shows(question):
            unit = question
        return self._record([unit, *self._unseen_replies([unit], units.answered, units.ending)])

    def note_what_is_answered(self) -> None:
        """Record, whatever the room, the replies that the floor's requests answer."""
        replies = self._unseen_replies(self._floor.units, self.survey.units.answered)
        self._record(replies, whatever_the_room=True)

    def shows(self, unit: Unit) -> bool:
        """Whether a unit stays or is recorded."""
        return unit in self.kept or unit in self.entries

    def show(self, parts: Iterable[Part]) -> None:
        """Mark the lines and names of these parts as seen by the model, so no note repeats them."""
        for part in parts:
            if part.at >= self.survey.units.read_closely_from or part.tokens > SMALL:
                reading = self.survey.read(part)
                self.shown_lines.update(reading.keys)
                self.shown_words.update(reading.names)

    def cost_of(self, names: Sequence[bytes]) -> int:
        """About the tokens of a list of names, with its label."""
        if not names:
            return 0
        listed = b" ".join(names)
        digits = len(listed) - len(listed.translate(None, _DIGITS))
        return self.survey.estimate(int(len(listed) * _WORDS_SHARE) + digits) + _LABEL

    def _first_sizes(self, units: Sequence[Unit]) -> dict[Part, int]:
        """The least that is worth sending of each part."""
        sizes, tokens = {}, self.survey.tokens
        for unit in units:
            leeway = self.survey.leeways[unit]
            for part in leeway.shortenable:
                sizes[part] = tokens(part) if tokens(part) <= SMALL else SHORTEST_EXTRACT
            for part in leeway.prose:
                if part in self.entries.get(unit, ()) and part.tokens <= PROSE_FOR_A_FINDING:
                    sizes[part] = tokens(part)
        return sizes

    def _whole(self, joining: Sequence[Unit], sizes: Mapping[Part, int]) -> list[Part]:
        fixed = [part for unit in joining for part in self.survey.leeways[unit].fixed]
        return fixed + [part for part, size in sizes.items() if size >= self.survey.tokens(part)]

    def _cost(self, joining: Sequence[Unit], sizes: Mapping[Part, int]) -> int:
        cost = sum([max(size - self.sizes.get(part, 0), 0) for part, size in sizes.items()])
        for unit in joining:
            cost += sum(map(self.survey.tokens, self.survey.leeways[unit].fixed))
            cost -= self._noted.get(unit, 0)
        listed = filter(None, map(self.names.get, self._whole(joining, sizes)))
        return cost - sum(map(self.cost_of, listed)) + NOTE_FRAME * self._gaps_opened_by(joining)

    def _gaps_opened_by(self, joining: Sequence[Unit]) -> int:
        """How many more runs of removed units there are if these units stay. Each needs a note."""
        everything, growth, joined = self.survey.units.all, 0, set()
        for unit in joining:
            place = self.survey.units.places[unit]
            beside = everything[max(place - 1, 0) : place] + everything[place + 1 : place + 2]
            growth += sum([each not in self.kept and each not in joined for each in beside]) - 1
            joined.add(unit)
        return growth

    def _unseen_replies(self, units: Sequence[Unit], *tables: Mapping[Request, Unit]) -> list[Unit]:
        found = [table.get(unit) for unit in units if type(unit) is Request for table in tables]
        return [step for step in found if step and not self.shows(step)]

    def _record(self, units: Sequence[Unit], whatever_the_room: bool = False) -> bool:
        records, total = [], 0
        for unit in units:
            entries = self._entries_for(unit)
            heads = "\n- ".join([entry.head for entry in entries.values()])
            quoted = unit.parts[0] if type(unit) is Request else None
            cost = self.survey.estimate(len(heads) + 3, quoted)
            records.append((unit, entries, heads, cost))
            total += cost
        if not (whatever_the_room or self.fits(total)):
            return False
        self.room -= total
        for unit, entries, heads, cost in records:
            self.entries[unit], self._noted[unit] = entries, cost
            self.shown_words.update(words_in(heads))
        return True

    def _entries_for(self, unit: Unit) -> dict[Part | None, Entry]:
        if type(unit) is Recorded:
            return {None: Entry(unit.entry.partition("\n")[0])}
        heads = self.survey.heads
        return {part: Entry(heads.of(part, unit)) for part in heads.subjects(unit)}
