"""What a cut may do to each part of a unit that stays.

The model's own parts are whole or gone, since it imitates what it seems to have written. Only what
it was given, by a tool or by the user, can be shortened.
"""

from msgspec import Struct

from callprep_server.pruning.budget.grouping import Units
from callprep_server.pruning.budget.originals import Originals
from callprep_server.pruning.budget.units import Unit
from callprep_server.pruning.outline import (
    ASSISTANT,
    CALL,
    HOSTED,
    ITEM_ID,
    KEEPS_ID,
    LOADS_TOOLS,
    MEDIA,
    REASONING,
    RESULT,
    SIGNED,
    TEXT,
    TEXTLESS,
    UNKNOWN,
    Part,
)

_SHORT_PROSE = 40  # Tokens. Prose up to this size always stays with its call.


class Leeway(Struct, gc=False):
    """The parts of one unit, by what can become of them."""

    fixed: list[Part] = []  # Whole, for as long as the unit stays.
    shortenable: list[Part] = []
    prose: list[Part] = []  # Text beside a call, which can go while the call stays.
    thinking: list[Part] = []  # Thinking that the provider can do without.
    bound: list[Part] = []  # Thinking that any edit before it makes void.


class Leeways(dict[Unit, Leeway]):
    """The leeway of each unit, worked out when it is first asked for."""

    def __init__(self, originals: Originals, units: Units, unread_from: int) -> None:
        self._stage = originals.stage
        self._units = units
        self._unread_from = unread_from

    def __missing__(self, unit: Unit) -> Leeway:
        messages, leeway = self._stage.messages, Leeway()
        for part in unit.parts:
            if part.kind == REASONING and self._stage.profile.binds_thinking_to_prefix:
                leeway.bound.append(part)
            elif part in self._units.pinned or part.flags & (
                TEXTLESS | HOSTED | LOADS_TOOLS | UNKNOWN
            ):
                (leeway.thinking if self._is_spare_thinking(part, unit) else leeway.fixed).append(
                    part
                )
            elif messages[part.at].role != ASSISTANT:
                (leeway.shortenable if part.kind in (RESULT, TEXT, MEDIA) else leeway.fixed).append(
                    part
                )
            elif self._is_spare_thinking(part, unit):
                leeway.thinking.append(part)
            else:
                (leeway.prose if self._is_spare_prose(part, unit) else leeway.fixed).append(part)
        self[unit] = leeway
        return leeway

    def _can_go_alone(self, part: Part) -> bool:
        """Whether a part can be removed while its unit stays.

        It cannot if it is unread, or if its count includes tokens that would stay with its message.
        """
        extras = self._stage.messages[part.at].extras
        is_charged = part in self._stage.decisions.tokens or (extras and extras[1] is part)
        return part.at < self._unread_from and not is_charged

    def _is_spare_prose(self, part: Part, unit: Unit) -> bool:
        return (
            part.kind == TEXT
            and part.tokens > _SHORT_PROSE
            and not part.flags & (SIGNED | ITEM_ID)
            and self._can_go_alone(part)
            and any(each.kind == CALL and not each.flags & HOSTED for each in unit.parts)
        )

    def _is_spare_thinking(self, part: Part, unit: Unit) -> bool:
        profile, kinds = (
            self._stage.profile,
            {each.kind for each in unit.parts} if part.kind == REASONING else None,
        )
        if kinds is None or unit in self._units.held or not self._can_go_alone(part):
            return False
        return not (
            profile.keeps_all_reasoning
            or kinds == {REASONING}
            or (profile.calls_need_reasoning and CALL in kinds)
            or (
                profile.pairs_reasoning_items
                and any(p.flags & (HOSTED | KEEPS_ID) for p in unit.parts)
            )
            or (profile.signs_steps and part.flags & SIGNED and part.at > self._units.latest_user)
        )
