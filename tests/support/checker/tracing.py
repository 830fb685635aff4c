"""Trace each piece of a pruned body to the piece of the input that it came from.

Pieces are traced in order, from their values alone. One that cannot be traced was changed, moved or
invented.
"""

import json
from dataclasses import replace
from functools import cache
from itertools import groupby

from tests.support.checker import cuts, mends, rules, values
from tests.support.checker.reading import bare, blocks, pieces_of, read, without


class Tracing:
    def __init__(self, route, before, after):
        self.route, self.before, self.after = route, before, after
        self.old, self.new = read(route, before), read(route, after)
        self.faults = rules.problems(route, before)
        self.was_valid = not self.faults
        self.foreign = [p for p in pieces_of(self.old) if values.is_foreign_reasoning(route, p)]
        self._shells = {message: message.shell for message in [*self.old, *self.new]}
        mends.level(route, self.old, self.new)
        self.old_pieces = pieces_of(self.old)
        self.pairing = rules.pair(route, self.old)
        # Where pieces may change messages, `_fields` checks the messages' other fields.
        if route.orders_roles or not self.was_valid:
            for message in [*self.old, *self.new]:
                message.shell = {"spoken": message.role == "assistant"}
        self.became = {}  # Input piece -> output piece.
        self.cut = set()  # Input pieces that became a placeholder or were shortened.
        self.added, self.untraced = [], []
        self.fillers = []  # Output pieces that a repair added to say nothing.
        self.notes = []  # Output pieces that a cut added.
        self._print = cache(self._fingerprint)
        self._trace()

    def gone(self, pieces):
        return [piece for piece in pieces if piece not in self.became]

    def _rank(self, piece):
        """Within a message, a repair or the format itself may put the lower ranks first."""
        if piece.kind == "reasoning" and self.route.format == "openai-chat":
            return -1 if "reasoning_details" in piece.value else 0
        if piece.kind == "reasoning":
            return 0 if self.route.manual_thinking else 1
        if piece.is_client("result") and self.route.format in ("anthropic", "bedrock-converse"):
            return 0
        return 2 if piece.kind == "call" and self.route.format == "openai-chat" else 1

    def _ordered(self, message):
        return sorted(message.pieces, key=self._rank)

    def _trace(self):
        position, movable = 0, self._movable()
        for message in self.new:
            pieces = [piece for piece in self._ordered(message) if not self._is_added(piece)]
            for source in self._single_sources(pieces, self.old[position:]):
                if found := self._embed(pieces, self._ordered(source)):
                    break
            else:
                found = self._gather(pieces, movable, self.old[position:])
            if found is None:
                self.untraced.append(message)
                continue
            self.became |= found
            past = 0 if self.route.results_stand_alone else 1  # There, a message may be split.
            stayed = [source.message.index + past for source in found if source not in movable]
            position = max([position, *stayed])
        self.cut = {
            source
            for source, piece in self.became.items()
            if self._print(source) != self._print(piece)
            and not mends.stands_for(self.route, source, piece)
        }

    def _single_sources(self, pieces, sources):
        """Results that may have been merged come from the next messages, not from a later one."""
        results = all(piece.is_client("result") for piece in pieces)
        return [] if not pieces or (results and self.route.orders_roles) else sources

    def _is_added(self, piece):
        """Whether a repair or a cut added the piece. If so, it is noted."""
        if mends.is_added_result(piece):
            self.added.append(piece)
        elif mends.is_filler(self.route, piece) and not self._has_source(piece):
            self.fillers.append(piece)
        elif self._is_new_note(piece):
            self.notes.append(piece)
        else:
            return False
        return True

    def _has_source(self, piece):
        return any(self._print(source) == self._print(piece) for source in self.old_pieces)

    def _movable(self):
        """Results that stand behind their place, and system text that has to join the first."""
        late = [piece for piece in self.pairing.orphans if not piece.hosted]
        if self.route.orders_roles:
            late += pieces_of([message for message in self.old[1:] if message.role == "system"])
        return late

    def _gather(self, pieces, movable, sources):
        """Each piece by its source, for a message that was made from several."""
        found, rest = {}, []
        for piece in pieces:
            unused = [each for each in movable if each not in self.became and each not in found]
            same = [p for p in unused if p.kind == "result" or self._print(p) == self._print(piece)]
            if moved := self._embed([piece], same):
                found |= moved
            else:
                rest.append(piece)
        for source in self._single_sources(rest, sources):
            if stayed := self._embed(rest, self._ordered(source)):
                return found | stayed
        if rest and not self.route.orders_roles:
            return None
        for _, ranked in groupby(rest, self._rank):
            if not (stayed := self._embed(list(ranked), pieces_of(sources))):
                return None
            found |= stayed
        return found

    def _is_new_note(self, piece):
        return cuts.is_note(piece) and not self._has_source(piece)

    def _embed(self, pieces, sources):
        """Each piece by its source, if all of them come from `sources` in order."""
        found, remaining = {}, iter(sources)
        for piece in pieces:
            for source in remaining:
                if source not in self.became and self._is_form_of(source, piece):
                    found[source] = piece
                    break
            else:
                return None
        return found

    def _is_form_of(self, source, piece):
        return (
            self._print(source) == self._print(piece)
            or cuts.stands_for(replace(source, id=piece.id), piece)  # The values show the ids.
            or mends.stands_for(self.route, source, piece)
        )

    def _fingerprint(self, piece):
        """The piece and its message's other fields, in key order, less markers and item ids."""
        shell, value = piece.message.shell, piece.value
        if self.route.format == "openai-responses" and piece.item_id:
            shell, value = without(shell, "id"), without(value, "id")
        value = bare(value)
        if self.route.format == "openai-chat" and piece.kind == "result":
            value["content"] = blocks(value["content"])  # A marker needs a block to sit on.
        return json.dumps([bare(shell), value])
