"""One cut: a pure function of the original messages before its cut point."""

from callprep_server.pruning.budget.choosing import choose
from callprep_server.pruning.budget.draft import Draft
from callprep_server.pruning.budget.floor import Floor
from callprep_server.pruning.budget.ledger import CutPoint
from callprep_server.pruning.budget.points import target_above
from callprep_server.pruning.budget.ranking import ranked_offers
from callprep_server.pruning.budget.reading import Readings
from callprep_server.pruning.budget.survey import Survey
from callprep_server.pruning.budget.units import Step, Unit
from callprep_server.pruning.budget.writing import Cut, Writer
from callprep_server.pruning.outline import ASSISTANT
from callprep_server.pruning.stage import Stage

_DRAFTS = 4  # The most drafts that are made for one cut.
_AIM = 0.98  # The share of the target that a draft aims at, since its sizes are estimates.
_CLOSE_ENOUGH = 0.94  # A cut that reaches this share of the target needs no further draft.
_LARGEST_CALL = 0.75  # Of the room. A newest step whose calls take more goes into a note.
_SMALL_STEP = 300  # Tokens. A note would save nothing on a newest step of this size.


def cut(stage: Stage, point: CutPoint, readings: Readings) -> Cut:
    """Cut the messages before the point to its target. The stage and the readings are only read."""
    survey = Survey(stage, point, readings)
    floor = Floor(survey, without=set())
    if smaller := _without_too_large_a_step(survey, floor):
        made = _fill(survey, smaller)
        # Without a note of the dropped step, the model would make the same call again.
        if made.has_notes and made.tokens <= survey.budget.tokens:
            return made
    return _fill(survey, floor)


def _without_too_large_a_step(survey: Survey, floor: Floor) -> Floor | None:
    """The floor without the newest step, if its calls have run and take most of the room."""
    units, messages, limit = survey.units, survey.stage.messages, survey.budget.tokens
    steps: set[Unit] = {unit for unit in units.unread() if type(unit) is Step}
    if not steps or steps & units.held or messages[survey.point.at - 1].role == ASSISTANT:
        return None
    own = [part for step in steps for part in survey.leeways[step].fixed]
    size = sum([survey.tokens(part) for part in own if messages[part.at].role == ASSISTANT])
    if size <= max(limit - floor.least, _SMALL_STEP):
        return None
    rest = Floor(survey, without=steps)
    is_too_large = floor.least - rest.least > (limit - rest.least) * _LARGEST_CALL
    return rest if is_too_large and rest.barred.isdisjoint(rest.units) else None


def _fill(survey: Survey, floor: Floor) -> Cut:
    """Draft by estimates, count the result, and draft again with the room corrected."""
    target, usual = survey.point.target, target_above(floor.tokens, survey.budget)
    if 2 * (target - floor.tokens) < usual - floor.tokens:
        target = usual  # Sizes alone do not show all that a provider needs kept.
    ranked = ranked_offers(survey, target - floor.tokens) if floor.tokens < target else []
    writer, best, room = Writer(survey, floor), None, int(target * _AIM)
    for _ in range(_DRAFTS):
        draft = Draft(survey, floor, room)
        choose(draft, ranked)
        made = writer.write(draft)
        if made.tokens <= target:
            best = made if best is None or made.tokens > best.tokens else best
            if made.tokens >= target * _CLOSE_ENOUGH or draft.room > target - made.tokens:
                break
        else:
            room -= max(draft.room, 0)
        room += int(target * _AIM) - made.tokens
    return best or _least(survey, floor, writer)


def _least(survey: Survey, floor: Floor, writer: Writer) -> Cut:
    """The floor alone, with as much of its notes as the budget allows."""
    bare, answered = Draft(survey, floor, 0), Draft(survey, floor, 0)
    answered.note_what_is_answered()
    for draft in (answered, bare):
        if (made := writer.write(draft)).tokens <= survey.budget.tokens:
            return made
    return writer.write(bare, with_notes=False)
