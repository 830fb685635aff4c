"""How a history may start and end. These stages look at few messages, anew in each run."""

from itertools import takewhile

from callprep.v1 import pruning_pb2 as pb
from callprep_server.pruning.edits import MarkPrefill, Replace
from callprep_server.pruning.links import Link
from callprep_server.pruning.outline import (
    ASSISTANT,
    HOSTED,
    LOADS_TOOLS,
    PREFILL,
    PROTECTED,
    SYSTEM,
    TEXT,
    USER,
)
from callprep_server.pruning.policy import Policy
from callprep_server.pruning.stage import Stage


class TrailingText(Stage):
    """Drop assistant text that a repair has left at the end, where the model would continue it."""

    @classmethod
    def applies(cls, policy: Policy) -> bool:
        return policy.has_provider

    def run(self, start: int) -> None:
        self.decisions.take_back(0)
        messages = self.messages
        if not messages or messages[-1].role == ASSISTANT or self.decisions.is_live(messages[-1]):
            return
        trailing: list[int] = []
        for index in range(len(messages) - 1, -1, -1):
            message = messages[index]
            if not (roles := self.roles_sent(index)):
                continue
            if roles != (ASSISTANT, ASSISTANT):
                break
            if message.flags & PROTECTED or self.has_calls(message, HOSTED):
                return
            if any(link.first < index or link.flags & LOADS_TOOLS for link in _links(self, index)):
                return
            trailing.append(index)
        else:
            return
        for index in trailing:
            self.decisions.remove(messages[index].parts, pb.CAUSE_ORDER)


class PrefillMark(Stage):
    """Mistral wants a last assistant message marked as the start of its answer."""

    @classmethod
    def applies(cls, policy: Policy) -> bool:
        return policy.profile.marks_prefill

    def run(self, start: int) -> None:
        self.decisions.take_back(0)
        newest = len(self.messages) - 1
        if newest >= 0 and self.roles_sent(newest) == (ASSISTANT, ASSISTANT):
            message = self.messages[newest]
            if not (message.flags & PREFILL or self.has_calls(message)):
                self.decisions.edit_message(newest, [MarkPrefill(pb.CAUSE_ORDER, True)])


class _Trim(Replace, frozen=True, gc=False):
    action = pb.ACTION_MEND


class PrefillSpace(Stage):
    """Claude rejects white space at the end of the text that it is to go on with."""

    @classmethod
    def applies(cls, policy: Policy) -> bool:
        return policy.profile.trims_prefill

    def run(self, start: int) -> None:
        self.decisions.take_back(0)
        if not self.messages or self.messages[-1].role != ASSISTANT:
            return
        for part in self.decisions.left(self.messages[-1].parts)[-1:]:
            content = self.context.content
            text = content.text_of(part) if part.kind == TEXT else ""
            if (trimmed := text.rstrip()) and trimmed != text:
                trim = _Trim(pb.CAUSE_INVALID_VALUE, part, trimmed)
                self.decisions.edit_part(part, trim, content.tokens_with(part, trimmed))


class LeadingToolSteps(Stage):
    """Drop the tool steps before the first user message.

    That is done if pruning has exposed them, or if the provider takes no call there.
    """

    @classmethod
    def applies(cls, policy: Policy) -> bool:
        return policy.has_provider

    def run(self, start: int) -> None:
        messages, decisions = self.messages, self.decisions
        decisions.take_back(0)
        never_allowed = exposed = self.profile.calls_follow_user and not self.policy.calls_on_server
        leading: list[int] = []
        for index, message in enumerate(messages):
            if message.role == SYSTEM:
                continue
            if not self.roles_sent(index):
                exposed = exposed or not leading
            elif message.role == USER:
                break
            elif exposed:
                leading.append(index)
            else:
                return
        else:
            return
        if not leading:
            return
        if not never_allowed:
            first_run = takewhile(lambda at: messages[at].role == ASSISTANT, leading)
            if leading[-1] >= self.step_in_progress() or not any(
                self.has_calls(messages[at], HOSTED) for at in first_run
            ):
                return
        links = {link for at in leading for link in _links(self, at)}
        if any(link.flags or max(link.last, link.last_needed) > index for link in links):
            return
        if index == len(messages) - 1 and links.intersection(_links(self, index)):
            return  # Results in the newest message stay, and so their calls do.
        for at in [*leading, index]:
            message = messages[at]
            if self.has_calls(message, HOSTED) and not message.flags & PROTECTED:
                decisions.remove(message.parts, pb.CAUSE_ORDER)
            linked = [part for part in message.parts if self.link_of.get(part) in links]
            decisions.remove(linked, pb.CAUSE_ORDER)


def _links(stage: Stage, index: int) -> list[Link]:
    left = stage.decisions.left(stage.messages[index].parts)
    return [stage.link_of[part] for part in left if part in stage.link_of]
