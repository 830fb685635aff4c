"""A message's unknown fields are sent for as long as any of its parts is, so they stay counted."""

from callprep_server.pruning.outline import HAS_EXTRAS
from callprep_server.pruning.policy import Policy
from callprep_server.pruning.stage import Scan


class Extras(Scan):
    """Unknown fields are counted with one part. If a rule removes that, charge another part."""

    needs = HAS_EXTRAS

    @classmethod
    def applies(cls, policy: Policy) -> bool:
        return bool(policy.tool_rules)

    def scan(self, start: int, stop: int) -> None:
        decisions = self.decisions
        for message in self.messages[start:stop]:
            if message.extras and message.extras[1] in decisions.removed:
                for part in decisions.left(message.parts)[-1:]:
                    decisions.charge(part, message.extras[0])
