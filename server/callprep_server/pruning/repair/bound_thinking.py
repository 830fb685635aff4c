"""Some models bind each thinking block to all that precedes it, so an edit voids later ones."""

from msgspec import Struct

from callprep.v1 import pruning_pb2 as pb
from callprep_server.pruning.edits import Keep
from callprep_server.pruning.outline import HAS_REASONING, MISORDERED, REASONING, Message, Part
from callprep_server.pruning.policy import Policy
from callprep_server.pruning.stage import Scan


class _Notes(Struct, gc=False):
    edited: bool = False
    # Some thinking has stayed, so removing any later thinking leaves a gap.
    has_thinking: bool = False


class BoundThinking(Scan):
    """Drop all thinking after the first edit. Removing thinking from the start is no edit."""

    needs = HAS_REASONING
    notes_type = _Notes
    notes: _Notes

    @classmethod
    def applies(cls, policy: Policy) -> bool:
        return policy.profile.binds_thinking_to_prefix

    def scan(self, start: int, stop: int) -> None:
        notes, void = self.notes, list[Part]()
        for index in range(start, stop):
            message = self.messages[index]
            if not notes.edited:
                void += self._look_for_edit(index, message)
            elif message.flags & HAS_REASONING:
                void += [part for part in message.parts if part.kind == REASONING]
        self.decisions.remove(void, pb.CAUSE_BOUND_THINKING)

    def _look_for_edit(self, index: int, message: Message) -> list[Part]:
        """Note whether the message is edited, and return its thinking that comes after that."""
        notes, removed, edits = self.notes, self.decisions.removed, self.decisions.edits
        edited, void = bool(message.flags & MISORDERED), []
        for part in message.parts:
            if part.kind != REASONING:
                edited = edited or part in removed
                if part in edits and any(type(edit) is not Keep for edit in edits[part]):
                    edited = True
            elif part in removed:
                edited = edited or notes.has_thinking or removed[part] == pb.CAUSE_BUDGET
            elif edited:
                void.append(part)
            else:
                notes.has_thinking = True
        notes.edited = edited or bool(edits.get(index)) or not self.decisions.is_live(message)
        return void


class BoundThinkingBeforeCuts(BoundThinking):
    """Drop the thinking that repairs and rules have voided, before the budget counts it."""

    @classmethod
    def applies(cls, policy: Policy) -> bool:
        return super().applies(policy) and policy.budget is not None
