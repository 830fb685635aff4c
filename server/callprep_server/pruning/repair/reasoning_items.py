"""In the Responses API, stored reasoning and the items that it led to need each other."""

from msgspec import Struct

from callprep.v1 import pruning_pb2 as pb
from callprep_server.pruning.edits import RemoveItemId
from callprep_server.pruning.outline import (
    ASSISTANT,
    HAS_REASONING,
    HOSTED,
    ITEM_ID,
    KEEPS_ID,
    REASONING,
    reasoning_spans,
)
from callprep_server.pruning.policy import Policy
from callprep_server.pruning.stage import Scan


class _Notes(Struct, gc=False):
    ids: dict[str, int] = {}  # Each item id so far, with the message that had it first.


class RepeatedItems(Scan):
    """No two items may have one id. A later one loses it or, if it is reasoning, goes."""

    needs = ITEM_ID
    notes_type = _Notes
    notes: _Notes

    @classmethod
    def applies(cls, policy: Policy) -> bool:
        return policy.profile.checks_item_ids

    def scan(self, start: int, stop: int) -> None:
        for index, message in enumerate(self.messages[start:stop], start):
            if not (message.item_id and self.decisions.is_live(message)):
                continue
            if self.notes.ids.setdefault(message.item_id, index) != index:
                if (part := self.decisions.left(message.parts)[0]).kind == REASONING:
                    self.decisions.remove([part], pb.CAUSE_INVALID_ID)
                else:
                    self.decisions.edit_part(part, RemoveItemId(pb.CAUSE_INVALID_ID, part))


class ReasoningItems(Scan):
    """Remove stored reasoning whose next item is gone.

    Whenever stored reasoning goes, the items after it lose their ids.
    """

    needs = HAS_REASONING | ITEM_ID

    @classmethod
    def applies(cls, policy: Policy) -> bool:
        return policy.profile.pairs_reasoning_items

    def run(self, start: int) -> None:
        if start and self.messages[start - 1].role == ASSISTANT:  # That run may go on.
            start = self.decisions.take_back(start)
        super().run(start)

    def scan(self, start: int, stop: int) -> None:
        messages, decisions, removed = self.messages, self.decisions, self.decisions.removed
        for reasoning, followers in reasoning_spans(messages[start:stop], self.policy.itemized):
            stored = [part for part in reasoning if part.flags & ITEM_ID]
            if (
                not followers
                or followers[0] in removed
                or not decisions.is_live(messages[followers[0].at])
            ):
                decisions.remove(stored, pb.CAUSE_DANGLING_REASONING)
            if any(part in removed for part in stored):
                for part in decisions.left(followers):
                    if part.flags & ITEM_ID and not part.flags & (HOSTED | KEEPS_ID):
                        decisions.edit_part(part, RemoveItemId(pb.CAUSE_REASONING_REMOVED, part))
