"""Name the faults that no repair may or can mend. Stages that try to mend one name their own."""

from collections.abc import Iterator

from msgspec import Struct

from callprep.v1 import pruning_pb2 as pb
from callprep_server.pruning.decisions import Decisions
from callprep_server.pruning.outline import (
    ASSISTANT,
    HOSTED,
    PROTECTED,
    REASONING,
    SYSTEM,
    TOOL,
)
from callprep_server.pruning.policy import Policy
from callprep_server.pruning.stage import Problem, Scan, Stage


def problems_at_the_ends(stage: Stage) -> Iterator[Problem]:
    """The faults of a history's start and end."""
    messages, profile = stage.messages, stage.profile
    if not messages:
        return
    newest = len(messages) - 1
    orphans = stage.context.links.orphans
    if orphans and any(part in orphans for part in stage.decisions.left(messages[newest].parts)):
        fault = "the newest message has a result that no call in the history is waiting for"
        yield Problem(pb.PROBLEM_KIND_UNPAIRED, newest, fault)
    unpaired = stage.context.links.unpaired
    for call in stage.decisions.left(unpaired) if unpaired else ():
        if not call.flags & HOSTED or stage.link_of[call].result is None:
            fault = "a hosted call that made other calls is missing, or has no result"
            yield Problem(pb.PROBLEM_KIND_UNPAIRED, call.at, fault)
    last = newest
    while last >= 0 and not stage.roles_sent(last):
        last -= 1
    if last < 0:
        yield Problem(pb.PROBLEM_KIND_EMPTY, newest, "no message has any content")
    elif profile.rejects_prefill and _is_prefill(stage, last):
        fault = "this model takes no assistant text at the end; add a user message before sending"
        yield Problem(pb.PROBLEM_KIND_PREFILL, last, fault)
    if profile.calls_follow_user and not stage.policy.calls_on_server:
        for index, message in enumerate(messages):
            if (roles := stage.roles_sent(index)) and roles[0] not in (SYSTEM, ASSISTANT):
                break
            if stage.has_calls(message, HOSTED):
                yield Problem(pb.PROBLEM_KIND_ORDER, index, "a call must follow a user message")
                break
    if profile.turns_open_with_thinking and last >= 0 and messages[last].role == TOOL:
        yield from _unopened_turn(stage)


def _is_prefill(stage: Stage, index: int) -> bool:
    """Whether the history ends on assistant text that the model would have to continue.

    A last turn with calls does not: they await results, or the provider paused in it.
    """
    if (roles := stage.roles_sent(index)) is None or roles[1] != ASSISTANT:
        return False
    while index >= 0 and ((roles := stage.roles_sent(index)) is None or roles[1] == ASSISTANT):
        message = stage.messages[index]
        left = stage.decisions.left(message.parts)
        if roles and (message.flags & PROTECTED or any(part in stage.link_of for part in left)):
            return False
        index -= 1
    return True


def _unopened_turn(stage: Stage) -> Iterator[Problem]:
    for index in range(stage.turn_start(), len(stage.messages)):
        message = stage.messages[index]
        if message.role == ASSISTANT and stage.decisions.is_live(message):
            if all(part.kind != REASONING for part in stage.decisions.left(message.parts)):
                fault = "with thinking enabled, a tool loop must open with a thinking block"
                yield Problem(pb.PROBLEM_KIND_MISSING_REASONING, index, fault)
            return


class _Notes(Struct, gc=False):
    first_step: int | None = None


class UndeclaredTools(Scan):
    """Bedrock takes tool content only in a request that declares tools."""

    notes_type = _Notes
    notes: _Notes

    @classmethod
    def applies(cls, policy: Policy) -> bool:
        return policy.profile.needs_declared_tools and not policy.may_have_tools

    def scan(self, start: int, stop: int) -> None:
        if self.notes.first_step is None:
            steps = (at for at in range(start, stop) if self.has_calls(self.messages[at], HOSTED))
            self.notes.first_step = next(steps, None)

    def problems(self, final: Decisions) -> Iterator[Problem]:
        if self.notes.first_step is not None:
            fault = "the provider takes tool calls and results only if the request declares tools"
            yield Problem(pb.PROBLEM_KIND_UNDECLARED_TOOLS, self.notes.first_step, fault)
