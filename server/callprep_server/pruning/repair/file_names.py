"""Converse takes a document only under a plain name that no other in the request has."""

import re

from msgspec import Struct
from msgspec.json import encode

from callprep.v1 import pruning_pb2 as pb
from callprep_server.pruning.edits import Mend
from callprep_server.pruning.outline import NAMES_FILES
from callprep_server.pruning.policy import Policy
from callprep_server.pruning.stage import Scan

_REJECTED = re.compile(r"[^\w\s()\[\]-]|\s(?=\s)")
_LONGEST = 200


class _Notes(Struct, gc=False):
    uses: dict[str, int] = {}  # How often each name has been asked for.


class FileNames(Scan):
    """The first document keeps a name, and later ones are numbered."""

    needs = NAMES_FILES
    notes_type = _Notes
    notes: _Notes

    @classmethod
    def applies(cls, policy: Policy) -> bool:
        return policy.profile.names_documents

    def scan(self, start: int, stop: int) -> None:
        for message in self.messages[start:stop]:
            for part, path, name in message.file_names:
                if (taken := self._take(name)) != name:
                    mend = Mend(pb.CAUSE_INVALID_VALUE, part, path, encode(taken))
                    self.decisions.edit_part(part, mend)

    def _take(self, name: str) -> str:
        uses, note = self.notes.uses, self.decisions.note
        taken = plain = _REJECTED.sub("-", name[:_LONGEST]) or "document"
        while taken in uses:
            note(uses, plain, uses[plain] + 1)
            number = f" ({uses[plain]})"
            taken = plain[: _LONGEST - len(number)].rstrip() + number
        note(uses, taken, 1)
        return taken
