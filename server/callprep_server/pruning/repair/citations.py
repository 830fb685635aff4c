"""A citation goes with its source. The text that it was attached to stays.

Documents are cited by their place in the request, so losing one also voids the citations of all
that come after it.
"""

from msgspec import Struct

from callprep.v1 import pruning_pb2 as pb
from callprep_server.pruning.edits import Mend
from callprep_server.pruning.outline import CITES, Part
from callprep_server.pruning.policy import Policy
from callprep_server.pruning.repair.media import is_whole
from callprep_server.pruning.stage import Scan

WEB_PAGE = "web"  # The kind of every web search result. Each is also of the kind `WEB_PAGE + url`.


class _Notes(Struct, gc=False):
    seen: dict[str, int] = {}  # How many sources of each kind there have been.
    # By kind, the place of the first source that is not sent whole.
    first_lost: dict[str, int] = {}


class DanglingCitations(Scan):
    needs = CITES
    notes_type = _Notes
    notes: _Notes

    @classmethod
    def applies(cls, policy: Policy) -> bool:
        return policy.profile.checks_citations

    def scan(self, start: int, stop: int) -> None:
        decisions = self.decisions
        for message in self.messages[start:stop]:
            for part in message.parts:
                if part.sources:
                    self._note_sources(part)
                cited = None if part in decisions.removed else part.citations
                if cited and any(self._dangles(*source) for source in cited.sources):
                    mend = Mend(pb.CAUSE_INVALID_VALUE, part, cited.path, cited.value)
                    decisions.edit_part(part, mend, decisions.weigh([part]) - part.extra_tokens)

    def _note_sources(self, part: Part) -> None:
        notes, is_lost = self.notes, not is_whole(self.decisions, part)
        for kind in part.sources:
            place = notes.seen.get(kind, 0)
            self.decisions.note(notes.seen, kind, place + 1)
            if is_lost and kind not in notes.first_lost:
                self.decisions.note(notes.first_lost, kind, place)

    def _dangles(self, kind: str, place: int | None) -> bool:
        notes = self.notes
        if kind not in notes.seen and kind.startswith(WEB_PAGE):
            kind = WEB_PAGE  # Its address may be spelled otherwise, so any search may be its own.
        if kind not in notes.seen:
            return not self.policy.calls_on_server
        return kind in notes.first_lost and (place is None or notes.first_lost[kind] <= place)
