"""Rank the offers for the latest units, by what each is worth for a token.

The weights were chosen with `benchmarks/fitting`. What it shows above all: an agent uses an output
within a few steps or seldom at all, but comes back for long to what it has written itself.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Set
from operator import itemgetter
from typing import Any

from msgspec import Struct

from callprep_server.pruning.budget import offers
from callprep_server.pruning.budget.conventions import OPEN_ITEM
from callprep_server.pruning.budget.draft import SMALL, Draft
from callprep_server.pruning.budget.entries import MOST_CALLS
from callprep_server.pruning.budget.survey import Survey
from callprep_server.pruning.budget.units import Recorded, Request, Step, Unit
from callprep_server.pruning.outline import ASSISTANT, CALL, FAILED, RESULT, TEXT, Part

# An offer is its worth, the function that takes it up, and that function's arguments after the
# draft.
Offer = tuple[float, Callable[..., object], tuple[Any, ...]]


class Worth(Struct):
    """What something is worth when it is new, and the age in steps at which that has halved."""

    new: float
    half_life: float
    steepness: int = 1

    def at(self, age: int) -> float:
        return self.new / (1 + (age / self.half_life) ** self.steepness)


_JUST_READ = Worth(25, 3, 4)
_STEP = Worth(24, 3.5, 5)  # As a step, with the shortest extracts of its outputs.
_SMALL_STEP = Worth(16, 16, 2)  # A small step is hardly larger than its record in a note.
_OUTPUT = Worth(6, 3, 2)
_OUTPUT_NAMES = Worth(40, 8)
_INPUT_NAMES = Worth(16, 60)
_INPUT_LINES = Worth(14, 25)
_OPEN_ITEMS = Worth(16, 100)
_REPLY_LINES = Worth(1.5, 10)
_PROSE = Worth(3, 3, 2)
_FINDINGS = Worth(3, 200)
_RECORD = Worth(3, 30)
_OUTCOME = Worth(8, 40)  # The record of a step that failed, or whose output is only how it ended.
_REQUEST = Worth(10, 10)
_SIZE_PENALTY = 0.4  # Of two parts of one age, the larger is worth less for a token.
_USUAL_SHARE = 0.08  # Of the room: the size at which a part has just the worth above.
_NAME_SHARES = (40, 120, 400)  # Tokens for more and more of an output's names.
_LATER_NAMES = 0.6  # Each share is worth this much of the one before.
_EXTRACT_GAIN = 2  # An extract of a quarter keeps the best lines, and is worth more for a token.
_FRESH = 2  # Up to this age, an output stays whole even if its lines stand elsewhere.
_OUTCOME_ONLY = 40  # Tokens. A result up to this size says only how its call ended.
_PROSE_SEARCHED = 20_000  # Tokens of the latest prose, in which findings are looked for.

_DONE_AGAIN = 0.3  # The share of its worth for a call that a later one repeats or overwrites.
# Only so many earlier calls of a tool gain from a later call that names the same thing.
_FRESH_USES = 2
_NAMED_DELAY = 1  # Steps added to the age that a part takes over from a later call that names it.
_QUOTED_DELAY = 2  # Likewise, from a later call that quotes it.
_LATEST_CALLS = 6  # How many of the latest calls are searched for quotes.
_QUOTED_LINES = 3  # So many lines in one of the latest calls show that the agent works from a part.


def ranked_offers(survey: Survey, room: int) -> list[Offer]:
    """The best first, for a cut that has `room` tokens to fill."""
    ranking, found, messages = _Ranking(survey, room), list[Offer](), survey.stage.messages
    age = searched = 0
    for unit in reversed(survey.units.all):
        if type(unit) is Step and searched < _PROSE_SEARCHED:
            prose = [p for p in unit.parts if p.kind == TEXT and messages[p.at].role == ASSISTANT]
            found += [
                (_FINDINGS.at(age), offers.note_findings, (unit, part)) for part in prose[-1:]
            ]
            searched += sum([max(part.tokens, SMALL // 2) for part in prose[-1:]])
        if unit.at >= survey.units.read_closely_from:
            found += ranking.offers_for(unit, age)
        elif searched >= _PROSE_SEARCHED:
            break
        age += type(unit) is not Request
    return sorted(found, key=itemgetter(0), reverse=True)


class _Ranking:
    """Makes the offers for each unit. It must be asked about the units from newest to oldest."""

    def __init__(self, survey: Survey, room: int) -> None:
        self._survey, self._tokens = survey, survey.tokens
        self._usual_size = room * _USUAL_SHARE
        self._later = _LaterCalls(survey)

    def offers_for(self, unit: Unit, age: int) -> Iterator[Offer]:
        if type(unit) is Step:
            yield from self._step(unit, age)
        elif type(unit) is Request:
            yield _REQUEST.at(age), offers.keep, (unit,)
            for part in self._survey.leeways[unit].shortenable:
                yield from self._sizes(unit, part, _REQUEST.at(age), offers.keep)
        elif type(unit) is Recorded and unit.entry:
            yield (_REQUEST if unit.is_the_users else _RECORD).at(age), Draft.note, (unit,)
            yield _INPUT_LINES.at(age), offers.note_all, (unit,)

    def _step(self, step: Step, age: int) -> Iterator[Offer]:
        leeway, link_of = self._survey.leeways[step], self._survey.stage.link_of
        yield (
            _STEP.at(age) * self._for_size(sum(map(self._tokens, leeway.fixed))),
            offers.keep,
            (step,),
        )
        if sum(map(self._tokens, step.parts)) <= SMALL:
            yield _SMALL_STEP.at(age), offers.keep, (step,)
        if any(
            p.flags & FAILED or (p.kind == RESULT and p.tokens <= _OUTCOME_ONLY) for p in step.parts
        ):
            yield _OUTCOME.at(age), Draft.note, (step,)
        for part in leeway.prose:
            size = self._tokens(part)
            yield _PROSE.at(age) * self._for_size(size), offers.keep, (step, part, size)
        subjects = {
            part: self._later.judge(part, age) for part in self._survey.heads.subjects(step)
        }
        yield _RECORD.at(min([age, *(own for own, _ in subjects.values())])), Draft.note, (step,)
        for part, (own_age, share) in subjects.items():
            size = self._tokens(part)
            lines = _INPUT_LINES if part.kind == CALL or leeway.shortenable else _REPLY_LINES
            if OPEN_ITEM in self._survey.originals.text(part):
                yield _OPEN_ITEMS.at(own_age), offers.note_lines, (step, part, OPEN_ITEM)
            yield _INPUT_NAMES.at(own_age) * share, offers.note_names, (step, part, size)
            yield lines.at(own_age) * share * self._for_size(size), offers.note_lines, (step, part)
        for part in leeway.shortenable if len(leeway.shortenable) <= MOST_CALLS else ():
            call = link_of[part].call if part in link_of else None
            own_age, share = subjects.get(call, (age, 1)) if call else (age, 1)
            is_old = part.at < self._survey.units.outputs_read_from and own_age == age
            if is_old and part.tokens > SMALL and part not in self._later.pointed_to:
                continue
            named_ago = own_age + 1 if share == 1 else age
            if (read := min(age, self._later.pointed_to.get(part, named_ago))) <= _FRESH:
                size = self._tokens(part)
                yield _JUST_READ.at(read) * self._for_size(size), offers.keep, (step, part, size)
            yield from self._output(
                step, part, *self._later.judge_output(part, age, own_age, share)
            )

    def _output(self, step: Step, part: Part, age: int, share: float) -> Iterator[Offer]:
        size = self._tokens(part)
        if size > SMALL:
            yield from self._sizes(step, part, _OUTPUT.at(age) * share, offers.keep_what_is_new)
        worth, listed = _OUTPUT_NAMES.at(age) * share, 0
        for tokens in _NAME_SHARES:
            if listed < size // 4:
                yield worth, offers.note_names, (step, part, tokens)
            worth, listed = worth * _LATER_NAMES, listed + tokens

    def _sizes(
        self, unit: Unit, part: Part, worth: float, whole: Callable[..., object]
    ) -> Iterator[Offer]:
        """The part whole, and ever shorter extracts of it."""
        size = self._tokens(part)
        worth *= self._for_size(size)
        yield worth, whole, (unit, part, size)
        while (size := size // 4) > SMALL and not self._survey.originals.has_files(part):
            worth *= _EXTRACT_GAIN
            yield worth, offers.keep, (unit, part, size)

    def _for_size(self, tokens: int) -> float:
        return float((self._usual_size / max(tokens, SMALL)) ** _SIZE_PENALTY)


class _LaterCalls:
    """What later calls say of an earlier part's worth. It must be asked from newest to oldest.

    A part counts as being as young as a later call that names what it named, or that quotes it. It
    is worth less if a later call has done the same thing again.
    """

    def __init__(self, survey: Survey) -> None:
        self._originals = survey.originals
        self._earlier_results = survey.stage.context.ledger.landmarks.earlier_results
        self._named: dict[bytes, int] = {}  # With the age of the latest call that names it.
        self._uses: Counter[tuple[bytes, str]] = Counter()
        self._quotes: list[tuple[int, Set[str]]] = []  # The latest calls' ages and lines.
        self._done: set[tuple[str, str]] = set()
        # Each result that a later "unchanged" refers to, with that one's age.
        self.pointed_to: dict[Part, int] = {}

    def judge(self, part: Part, age: int) -> tuple[int, float]:
        """The age that a call counts as having, and the share of its worth that is left."""
        if part.kind != CALL:
            return age, 1
        reading, own_age = self._originals.read(part), self._since_quoted(part, age)
        target, names = reading.subject
        for name in names:
            if self._named.setdefault(name, age) < age:
                self._uses[name, part.name] += 1
                if self._uses[name, part.name] <= _FRESH_USES:
                    own_age = min(own_age, self._named[name] + _NAMED_DELAY)
        if len(self._quotes) < _LATEST_CALLS:
            self._quotes.append((age, set(reading.lines)))
        share = _DONE_AGAIN if (part.name, target) in self._done else 1
        self._done.add((part.name, target))
        return own_age, share

    def judge_output(self, part: Part, age: int, call_age: int, share: float) -> tuple[int, float]:
        """The age and share of worth of an output, given those that `judge` gave its call."""
        if earlier := self._earlier_results.get(part):
            self.pointed_to.setdefault(earlier, age)
        if part in self.pointed_to:
            return min(call_age, self.pointed_to[part]), 1
        return self._since_quoted(part, call_age), share

    def _since_quoted(self, part: Part, age: int) -> int:
        for quoted_at, lines in self._quotes if part.tokens > SMALL else ():
            if quoted_at + _QUOTED_DELAY >= age:
                break
            if len(lines) >= _QUOTED_LINES <= len(lines & self._originals.read(part).keys):
                return quoted_at + _QUOTED_DELAY
        return age
