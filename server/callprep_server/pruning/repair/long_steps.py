"""OpenAI bounds how many calls one message has, and how long the input of one is."""

from collections.abc import Iterator
from sys import maxsize

from msgspec import Struct

from callprep.v1 import pruning_pb2 as pb
from callprep_server.pruning.decisions import Decisions
from callprep_server.pruning.edits import MovePart, TakePart
from callprep_server.pruning.outline import CALL, LONG_INPUT, LONG_STEP, Part
from callprep_server.pruning.policy import Policy
from callprep_server.pruning.repair.media import is_whole
from callprep_server.pruning.stage import Problem, Scan


class _Notes(Struct, gc=False):
    problems: list[Problem] = []


class LongSteps(Scan):
    """Calls past the limit move to messages of their own, each just before their results.

    An input that is too long is only reported, since the model's own words are never rewritten.
    """

    needs = LONG_STEP
    notes_type = _Notes
    notes: _Notes

    @classmethod
    def applies(cls, policy: Policy) -> bool:
        return policy.has_provider

    def scan(self, start: int, stop: int) -> None:
        decisions, most = self.decisions, self.profile.max_calls
        for index, message in enumerate(self.messages[start:stop], start):
            if len(message.parts) > most:
                calls = [part for part in decisions.left(message.parts) if part.kind == CALL]
                if len(calls) > most and not self._split(calls, most):
                    self._report(index, f"the provider takes at most {most} calls in one message")
            if message.flags & LONG_INPUT and any(
                part.flags & LONG_INPUT and is_whole(decisions, part) for part in message.parts
            ):
                longest = self.profile.longest_arguments
                self._report(index, f"a call's arguments are over {longest:,} characters")

    def problems(self, final: Decisions) -> Iterator[Problem]:
        return iter(self.notes.problems)

    def _split(self, calls: list[Part], most: int) -> bool:
        """Move calls into batches of at most `most`, and say whether that was possible.

        A batch can start only behind a result that came in time, and not behind the last one.
        """
        answered_at = {call: self._answered_at(call) for call in calls}
        calls = sorted(calls, key=answered_at.__getitem__)
        in_time = sum(at < maxsize for at in answered_at.values())
        starts = [min(start, in_time - 1) for start in range(most, len(calls), most)]
        batches = list(zip(starts, [*starts[1:], len(calls)], strict=True))
        fits = all(start > 0 and 0 < end - start <= most for start, end in batches)
        if not (fits and self.profile.splits_long_steps):
            return False
        for start, end in batches:
            behind = answered_at[calls[start - 1]]
            for call in calls[start:end]:
                self.decisions.edit_part(call, MovePart(pb.CAUSE_MOVED, call, behind))
            taken = [TakePart(pb.CAUSE_REQUEST_LIMIT, call) for call in calls[start:end]]
            self.decisions.edit_message(behind, taken)
        return True

    def _answered_at(self, call: Part) -> int:
        link = self.link_of[call]
        return link.result.at if link.result and not link.late_result else maxsize

    def _report(self, index: int, fault: str) -> None:
        self.notes.problems.append(Problem(pb.PROBLEM_KIND_TOO_LARGE, index, fault))
