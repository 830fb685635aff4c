"""What a cut has to keep, at the sizes that it must have. The rest is chosen on top of this."""

from collections.abc import Iterable
from itertools import takewhile

from callprep_server.pruning.budget.originals import Replacement
from callprep_server.pruning.budget.points import LARGE_TEXT_SHARE
from callprep_server.pruning.budget.survey import Survey
from callprep_server.pruning.budget.units import Request, Unit, closure
from callprep_server.pruning.outline import ASSISTANT, MEDIA, RESULT, TEXT, Part

_LEAST_UNREAD = 120  # Tokens that stay of a user's text which the model has not read.


class Floor:
    """The held units, the first and the latest user message, and what the model has not read.

    `least` is their size with all that can be shortened at its shortest. It does not depend on the
    budget, so a retry with a refusal's `tokensNeeded` succeeds.
    """

    def __init__(self, survey: Survey, without: set[Unit]) -> None:
        """`without` holds the newest steps that are to be dropped although they are unread."""
        units, self._originals, self._limit = survey.units, survey.originals, survey.budget.tokens
        asked, unread = units.first_and_latest(), units.unread() - without
        self.without, self.barred = without, without | _exposed_by_removing(survey, without)
        self.units: list[Unit] = []
        self.replaced: dict[Part, Replacement] = {}
        self.tokens = self._originals.content.base_tokens + sum(map(survey.tokens, units.system))
        said: list[Part] = []  # The shortenable text of the first and the latest user message.
        newest: list[Part] = []
        for unit in closure(
            sorted({*units.held, *asked, *unread}, key=units.places.__getitem__), units.needs
        ):
            for part in self._add(survey, unit):
                is_asked = unit in asked and (type(unit) is Request or part.at == units.latest_user)
                if is_asked and part.kind != RESULT:
                    is_protected = (
                        type(unit) is Request and not survey.budget.shortens_user_messages
                    )
                    if part.kind != TEXT or is_protected:
                        continue
                    said.append(part)
                elif part.at >= survey.point.unread_from:
                    if part.kind == MEDIA:
                        continue
                    newest.append(part)
                    if type(unit) is Request:  # The user will not say it again.
                        if survey.tokens(part) > _LEAST_UNREAD:
                            self._replace(part, self._originals.extract_within(part, _LEAST_UNREAD))
                        continue
                self._replace(part, self._originals.placeholder(part))
        self.least = self.tokens
        self.settled = {*said, *newest}  # These are sized here, and a draft does not enlarge them.
        self._keep_roles_in_turn(survey)

        room = self._limit - self.tokens
        self._share(said, room if self._growth(said) <= room else int(room * LARGE_TEXT_SHARE))
        with_files = list(filter(self._originals.has_files, newest))
        for part in with_files:  # No extract can stand for a file, so files get room first.
            if self._growth([part]) <= self._limit - self.tokens:
                self._replace(part, None)
        self.unread_files = [part for part in with_files if part in self.replaced]
        own = [part for unit in unread for part in survey.leeways[unit].fixed]
        share = survey.point.newest - sum(map(self.size, [*own, *newest]))
        self._share([part for part in newest if part in self.replaced], share)

    def size(self, part: Part) -> int:
        """The tokens of a part that is sent."""
        return self.replaced[part][1] if part in self.replaced else self._originals.tokens(part)

    def _add(self, survey: Survey, unit: Unit) -> list[Part]:
        """Add a unit without its optional prose and thinking, and return its shortenable parts."""
        leeway = survey.leeways[unit]
        self.units.append(unit)
        self.tokens += sum(map(survey.tokens, [*leeway.fixed, *leeway.shortenable]))
        return leeway.shortenable

    def _keep_roles_in_turn(self, survey: Survey) -> None:
        """Keep the replies to kept user messages, if they are small enough.

        Without them user messages stand side by side, which a chat template may reject.
        """
        profile, units = survey.stage.profile, survey.units
        if profile.alternates_roles or profile.may_alternate_roles:
            replies = [
                units.ending[unit]
                for unit in self.units
                if type(unit) is Request and unit in units.ending
            ]
            joining = closure(replies, units.needs, set(self.units))
            size = sum(survey.tokens(part) for unit in joining for part in unit.parts)
            if size <= (self._limit - self.tokens) // 2 and self.barred.isdisjoint(joining):
                for unit in joining:
                    self._add(survey, unit)

    def _growth(self, parts: Iterable[Part]) -> int:
        return sum(self._originals.tokens(part) - self.size(part) for part in parts)

    def _replace(self, part: Part, replacement: Replacement | None) -> None:
        """Set a part's replacement. With None, or one that saves nothing, the part stays whole."""
        self.tokens -= self.size(part)
        self.replaced.pop(part, None)
        if replacement and replacement[1] < self._originals.tokens(part):
            self.replaced[part] = replacement
        self.tokens += self.size(part)

    def _share(self, parts: list[Part], growth: int) -> None:
        """Share out `growth` tokens: small parts become whole, and the rest grow equally."""
        until = min(self.tokens + growth, self._limit)
        for done, part in enumerate(sorted(parts, key=self._originals.tokens)):
            size = self.size(part) + max(until - self.tokens, 0) // (len(parts) - done)
            if self._originals.tokens(part) <= size:
                self._replace(part, None)
            else:
                self._replace(part, self._originals.extract_within(part, size))


def _exposed_by_removing(survey: Survey, newest: set[Unit]) -> set[Unit]:
    """The steps that must not stay if `newest` goes.

    Each could leave the history ending on the assistant's words, which is a prefill.
    """
    latest = takewhile(
        lambda unit: type(unit) is not Request, reversed(survey.units.all) if newest else ()
    )
    return {
        u for u in latest if u.parts and survey.stage.messages[u.parts[-1].at].role == ASSISTANT
    }
