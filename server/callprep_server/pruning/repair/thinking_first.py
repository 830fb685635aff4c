"""Adjacent assistant messages are one turn to Claude, and manual thinking must come first in it."""

from msgspec import Struct

from callprep.v1 import pruning_pb2 as pb
from callprep_server.pruning.outline import ASSISTANT, HAS_REASONING, PROTECTED, REASONING, TEXT
from callprep_server.pruning.policy import Policy
from callprep_server.pruning.stage import Scan


class _Notes(Struct, gc=False):
    text: list[int] = []  # The text-only messages that the assistant's turn starts with.
    opened: bool = False  # The turn has gone past those messages.


class TextBeforeThinking(Scan):
    """Drop text that stands in front of a turn's thinking."""

    needs = HAS_REASONING
    notes_type = _Notes
    notes: _Notes

    @classmethod
    def applies(cls, policy: Policy) -> bool:
        return policy.profile.turns_open_with_thinking

    def scan(self, start: int, stop: int) -> None:
        messages, decisions, notes = self.messages, self.decisions, self.notes
        for index in range(start, stop):
            if not (roles := self.roles_sent(index)):
                continue
            if roles[0] == ASSISTANT and not notes.opened:
                kinds = {part.kind for part in decisions.left(messages[index].parts)}
                if kinds == {TEXT} and not messages[index].flags & PROTECTED:
                    notes.text.append(index)
                else:
                    notes.opened = True
                    for at in notes.text if REASONING in kinds else ():
                        decisions.remove(messages[at].parts, pb.CAUSE_ORDER)
            if roles[1] != ASSISTANT and (notes.text or notes.opened):
                notes.text, notes.opened = [], False
