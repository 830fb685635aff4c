"""What is wrong with a pruned body, given the one it came from.

The rules about edits are checked on a tracing of the output's pieces to the input's.
"""

import json
from itertools import pairwise

from tests.support.checker import cuts, rules
from tests.support.checker.reading import bare, pieces_of, read
from tests.support.checker.tracing import Tracing

# Mending these would take content, or something that only the model or the application has.
_BEYOND_REPAIR = {
    "caller",
    "system-placement",
    "call-turn-order",
    "loop-without-thinking",
    "undeclared-tools",
}
# Removing an orphan can leave a system message beside the wrong neighbour.
_SIDE_EFFECTS_OF_REPAIR = {"system-placement"}
# Where no user ever spoke, mending these would leave nothing to send.
_NEEDS_A_USER = {"leading-call", "prefill", "exposed-prefill", "exposed-tool-step", "empty-message"}
# No repair takes content from the newest message.
_STAY_IN_THE_NEWEST = {"orphan", "orphan-approval", "prefill", "unsupported-media"}


def is_hopeless(route, body):
    """Whether a history says nothing or ends on an orphan, so that its other faults are moot."""
    messages = read(route, body)
    ends_on_orphan = ("orphan", len(messages) - 1) in rules.problems(route, body)
    return ends_on_orphan or all(message.blank for message in messages)


class Comparison(Tracing):
    def problems(self, *, budget=False, keep_empty=False, places_markers=False):
        arrived_with = {rule for rule, _ in self.faults}
        excused = _BEYOND_REPAIR & arrived_with
        if arrived_with:
            excused |= _SIDE_EFFECTS_OF_REPAIR
        if all(message.blank for message in self.old if message.role == "user"):
            excused |= _NEEDS_A_USER
        if self.route.format == "ai-sdk":  # No repair adds a part of reasoning.
            excused |= arrived_with & {"step-reasoning"}
        if "orphan" in arrived_with:  # A leading step stays for the sake of its late result.
            excused |= arrived_with & {"leading-call"}
        if self.foreign:
            excused.add("loop-without-thinking")
        newest = {rule for rule, index in self.faults if index == len(self.old) - 1}
        excused |= _STAY_IN_THE_NEWEST & newest
        if self.old and self.old[-1].role == "assistant":
            excused.add("prefill")
        if "orphan" in newest:  # A rule may take it.
            excused |= {"prefill", "exposed-prefill"}
        found = rules.problems(self.route, self.after)
        if is_hopeless(self.route, self.after):
            excused |= {rule for rule, _ in found if arrived_with}
        found += [("changed-or-moved", message.index) for message in self.untraced]
        if not budget:
            edits = [*self.cut, *self.notes]
            found += [("cut-without-budget", piece.message.index) for piece in edits]
        if json.dumps(self._rest(self.before)) != json.dumps(self._rest(self.after)):
            found.append(("request-changed", 0))
        checks = [self._additions, self._pairs, self._fields, self._ends, self._bound_thinking]
        if not places_markers:
            checks.append(self._markers)
        if not keep_empty:
            checks.append(self._emptied)
        if self.was_valid:
            checks += [self._step_in_progress, self._links, self._item_ids]
        found += [problem for check in checks for problem in check()]
        if self.was_valid:  # A placed marker may take the place of one, within the four.
            found += list(self._moved_markers())[places_markers:]
        found += cuts.problems(self)
        return [(rule, index) for rule, index in found if rule not in excused]

    @property
    def step_in_progress(self):
        start = rules.last_run_start(self.old)
        return self.old[start:] if any(message.calls for message in self.old[start:]) else []

    def _rest(self, body):
        return {**body, self.route.key: None}

    def _additions(self):
        owed = [self.became.get(call) for call in self.pairing.unanswered]
        owed = [call.id or call.name for call in owed if call]
        for result in self.added:
            if (result.id or result.name) in owed:
                owed.remove(result.id or result.name)
            else:
                yield "needless-result", result.message.index

    def _pairs(self):
        """Whatever became of their ids, a result still answers the call that it answered."""
        for result, call in self.pairing.call_of.items():
            both = [self.became.get(result), self.became.get(call)]
            if all(both) and result.id and call.id and both[0].id != both[1].id:
                yield "pair-changed", result.message.index

    def _fields(self):
        for source, piece in self.became.items():
            if source in self.pairing.orphans:
                continue
            had, has = (bare(self._shells[each.message]).keys() for each in (source, piece))
            if had - has - {"prefix", "role", "id"}:
                yield "lost-field", source.message.index

    def _ends(self):
        said = any(not message.blank for message in self.new[-1:])
        if said and rules.ends_on_prefill(self.new) and self.old[-1].role != "assistant":
            yield "exposed-prefill", len(self.new) - 1
        spoken = [message for message in self.old if not message.blank]
        if rules.starts_on_tool_step(self.new) and not rules.starts_on_tool_step(spoken):
            yield "exposed-tool-step", 0

    def _emptied(self):
        blank = [message.raw for message in self.old if message.blank]
        for message in self.new:
            if message.blank and message.raw not in blank:
                yield "emptied", message.index

    def _step_in_progress(self):
        calls = [call for message in self.step_in_progress for call in message.calls]
        noted = "\n".join(cuts.notes_in(self.after))
        if self.gone(calls) == calls and all(f"\n- {call.name}" in noted for call in calls):
            return  # It was too large, and a note records it.
        for piece in self.gone(pieces_of(self.step_in_progress)):
            if not piece.blank and not (piece.kind == "reasoning" and self.route.binds_thinking):
                yield "step-in-progress", piece.message.index

    def _links(self):
        """Whatever stays has all that it needs."""
        needs = [link for pair in self.pairing.call_of.items() for link in (pair, pair[::-1])]
        needs += [(result, result) for result in self.pairing.orphans]  # Their calls are stored.
        requests = {piece.id: piece for piece in self.old_pieces if piece.kind == "request"}
        needs += [(p, requests[p.approval]) for p in self.old_pieces if p.approval in requests]
        if self.route.signs_steps:
            for message in rules.current_turn(self.old):
                calls = message.calls if any(call.signed for call in message.calls) else []
                needs += [(one, other) for one in calls for other in calls]
        for message in self.old if self.route.needs_reasoning else []:
            thoughts = [piece for piece in message.pieces if piece.kind == "reasoning"]
            needs += [(call, thought) for call in message.calls for thought in thoughts]
        for piece, needed in needs:
            if piece in self.became and needed not in self.became:
                yield "split", needed.message.index
        for piece in self.old_pieces:
            lost = piece not in self.became or piece in self.cut
            if lost and (piece.loads_tools or piece.kind == "compaction"):
                yield (
                    "lost-" + ("tools" if piece.loads_tools else "compaction"),
                    piece.message.index,
                )

    def _item_ids(self):
        if self.route.api != "openai-responses":
            return
        for run in rules.runs(self.old):
            reasoning, pieces = None, pieces_of(run)
            for piece, following in pairwise(pieces):
                if piece.kind == "reasoning" and piece in self.became and self.gone([following]):
                    yield "reasoning-lost-its-item", piece.message.index
            for piece in pieces:
                if piece.kind == "reasoning":
                    reasoning = piece
                elif piece.item_id and piece in self.became:
                    alone = reasoning is not None and reasoning not in self.became
                    if alone and (piece.hosted or self.became[piece].item_id):
                        yield "item-lost-its-reasoning", piece.message.index
                    if not alone and self.became[piece].item_id != piece.item_id:
                        yield "item-lost-its-id", piece.message.index

    def _bound_thinking(self):
        if not self.route.binds_thinking:
            return
        old, new = self.old_pieces, pieces_of(self.new)
        thoughts = [piece for piece in old if piece.kind == "reasoning"]
        kept = [index for index, piece in enumerate(thoughts) if piece in self.became]
        if not kept:
            return
        last = thoughts[kept[-1]]
        if kept[-1] - kept[0] + 1 != len(kept):
            yield "gap-in-thinking", last.message.index
        before, after = (
            [self._print(p) for p in pieces[: pieces.index(end)] if p.kind != "reasoning"]
            for pieces, end in [(old, last), (new, self.became[last])]
        )
        if before != after:
            yield "stale-thinking", last.message.index

    def _markers(self):
        marked = [sum(bool(p.markers) for p in pieces_of(side)) for side in (self.old, self.new)]
        if marked[1] > marked[0]:
            yield "invented-cache-marker", 0

    def _moved_markers(self):
        if self.route.api != "anthropic":
            return
        covered = True  # Whether the last kept block that can carry a marker has one.
        for piece in self.old_pieces:
            kept = self.became.get(piece)
            if kept and (kept.markers or kept.kind in ("text", "media", "call", "result")):
                covered = bool(kept.markers) or (kept.blank and covered)
            if piece.markers and not covered:
                yield "lost-cache-marker", piece.message.index
