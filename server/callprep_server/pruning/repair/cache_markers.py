"""Keep cache markers where they are of use, as many and in such an order as the provider takes.

This is the only stage that sees markers, and no stage comes after it. So moving a marker changes no
other decision.
"""

from collections.abc import Sequence
from itertools import groupby
from sys import maxsize

from msgspec import Struct

from callprep.v1 import pruning_pb2 as pb
from callprep_server.pruning.edits import AddCacheMarker, RemoveCacheMarkers, Replace
from callprep_server.pruning.outline import BLANK, REASONING, UNMARKABLE, USER, Marker, Part
from callprep_server.pruning.policy import Policy
from callprep_server.pruning.stage import Stage

Position = tuple[int, int]  # Of a message, and of a part in it.

_START: Position = (-1, 0)
_ONE_HOUR = Marker(None, (), b'{"type":"ephemeral","ttl":"1h"}', long_lived=True)
_WORTH_A_MARKER = 1024  # Tokens: the shortest prefix that most models cache.


class _Place(Struct, gc=False):
    """A part or a whole message that has markers, or is to get one."""

    position: Position
    part: Part | None
    own: Sequence[Marker] = ()  # The markers that it came with.
    is_new: bool = False  # It gets a marker, in place of any of its own.
    like: Marker | None = None  # The marker that the new one copies. None: the format's plainest.

    @property
    def lifetimes(self) -> list[bool]:
        """For each marker that it is to have, whether that lasts an hour."""
        if self.is_new:
            return [bool(self.like and self.like.long_lived)]
        return [marker.long_lived for marker in self.own]


class CacheMarkers(Stage):
    """Move a removed block's marker to the nearest kept block before it, and keep the latest.

    Cuts leave the history alone up to the end of the first user message. The provider reuses only a
    prefix that was written at a marker, so one is kept there too.
    """

    @classmethod
    def applies(cls, policy: Policy) -> bool:
        return policy.profile.reads_cache_markers

    def run(self, start: int) -> None:
        policy = self.policy
        self.decisions.take_back(0)
        # OpenAI caches a request that has no markers by itself, so it gets none.
        is_needed = policy.markers_elsewhere or policy.place_cache_markers
        if not (self.context.outline.marked or (is_needed and self.profile.max_cache_markers)):
            return
        places = self._existing()
        room = most = (self.profile.max_cache_markers or maxsize) - policy.markers_elsewhere
        kept: list[_Place] = []
        for place in reversed(places):
            if (room := room - self._count(place)) >= 0:
                kept.insert(0, place)
        room = most - sum(map(self._count, kept))
        if policy.place_cache_markers and room > 0:
            room -= self._mark_the_end(kept)
        if policy.place_cache_markers or (policy.place_cache_markers is None and self._was_cut()):
            self._mark_the_opening(kept, room)
        self._order_lifetimes(kept)
        self._decide(places, kept)

    def _existing(self) -> list[_Place]:
        """Where the history's own markers are once pruning is done, in order."""
        places: list[_Place] = []
        previous = _START
        for index in self.context.outline.marked:
            message = self.messages[index]
            live = self.decisions.is_live(message)
            for part, group in groupby(message.markers, lambda marker: marker.part):
                markers, here = list(group), (index, part.position if part else len(message.parts))
                stays = live and part not in self.decisions.removed
                if stays and not (part and part.kind == REASONING):
                    places.append(_Place(here, part, markers))
                    previous = here
                    continue
                if stays and part:  # Thinking takes none.
                    removal = RemoveCacheMarkers(pb.CAUSE_CACHE_MARKER, part, markers)
                    self.decisions.edit_part(part, removal)
                if target := self._last_markable(previous, here):
                    places.append(_new_place(target, markers[-1]))
                previous = here
        return places

    def _count(self, place: _Place) -> int:
        """The markers that a place will have. A replaced output keeps only its last."""
        edits = self.decisions.edits.get(place.part, ()) if place.part else ()
        return 1 if any(isinstance(edit, Replace) for edit in edits) else len(place.lifetimes)

    def _was_cut(self) -> bool:
        decisions = self.decisions
        return self.policy.budget is not None and (
            pb.CAUSE_BUDGET in decisions.removed.values()
            or any(e.cause == pb.CAUSE_BUDGET for edits in decisions.edits.values() for e in edits)
        )

    def _mark_the_end(self, places: list[_Place]) -> bool:
        """Mark the last block, so that the next call finds this one in the cache."""
        last = len(self.messages) - 1
        after = places[-1].position if places else _START
        if after[0] >= last or not (part := self._last_markable(after, (last + 1, 0))):
            return False
        places.append(_new_place(part))
        return True

    def _mark_the_opening(self, places: list[_Place], room: int) -> None:
        """Mark the end of the first user message.

        With no `room` for one more marker, the oldest one after it moves there, if that is likely
        to pay.
        """
        messages = self.messages
        index = next((at for at, message in enumerate(messages) if message.role == USER), None)
        if index is None or not (part := self._last_markable((index, -1), (index + 1, 0))):
            return
        before = sum(place.position < (index, part.position) for place in places)
        if before < len(places) and places[before].position[0] == index:
            return
        if room <= 0:
            covered = before or self.policy.markers_elsewhere
            is_small = self.decisions.weigh(messages[index].parts) < _WORTH_A_MARKER
            if len(places) - before < 2 or (covered and is_small):
                return
            del places[before]
        places.insert(before, _new_place(part))

    def _order_lifetimes(self, places: list[_Place]) -> None:
        """No marker may last longer than one before it.

        Earlier ones get the longer life, which costs nothing more. Where the short one is outside
        the messages, the later ones get the shorter.
        """
        like, stop = None, len(places)
        if self.policy.long_marker_at_end and not self.policy.short_marker_elsewhere:
            like = _ONE_HOUR
        elif not self.policy.short_marker_elsewhere:
            while stop and True not in places[stop - 1].lifetimes:
                stop -= 1
            if stop:
                last = places[stop - 1]
                like = last.like or next(marker for marker in last.own if marker.long_lived)
                stop -= last.lifetimes == sorted(last.lifetimes, reverse=True)
        for place in places[:stop]:
            if (like is None) in place.lifetimes:
                place.is_new, place.like = True, like

    def _decide(self, places: list[_Place], kept: list[_Place]) -> None:
        decisions, cause = self.decisions, pb.CAUSE_CACHE_MARKER
        staying = {place.position for place in kept if not place.is_new}
        for place in places:
            if place.own and place.position not in staying:
                removal = RemoveCacheMarkers(cause, place.part, place.own)
                if place.part:
                    decisions.edit_part(place.part, removal)
                else:
                    decisions.edit_message(place.position[0], [removal])
        previous = _START
        for place in kept:
            if place.is_new and (
                part := place.part or self._last_markable(previous, place.position)
            ):
                decisions.edit_part(part, AddCacheMarker(cause, part, place.like))
            previous = place.position

    def _last_markable(self, after: Position, before: Position) -> Part | None:
        """The last kept part that can take a marker, between two places in the history."""
        for index in range(min(before[0], len(self.messages) - 1), max(after[0], 0) - 1, -1):
            message = self.messages[index]
            if not self.decisions.is_live(message):
                continue
            first = after[1] + 1 if index == after[0] else 0
            parts = message.parts[first : before[1] if index == before[0] else None]
            for part in reversed(self.decisions.left(parts)):
                if part.kind != REASONING and not part.flags & (BLANK | UNMARKABLE):
                    return part
        return None


def _new_place(part: Part, like: Marker | None = None) -> _Place:
    return _Place((part.at, part.position), part, is_new=True, like=like)
