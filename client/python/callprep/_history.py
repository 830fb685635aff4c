"""What a `PruneStream` holds, and the pruned list that its answers add up to."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import compress, count, groupby
from operator import attrgetter, ne
from typing import Any, NamedTuple, TypeVar

from callprep import _json
from callprep._binary import restorer
from callprep._patch import patched
from callprep.v1 import pruning_pb2 as pb
from callprep.v1.messages_pb2 import ModelMessage

_T = TypeVar("_T")


def _below(by_index: dict[int, _T], end: int) -> dict[int, _T]:
    return {index: value for index, value in by_index.items() if index < end}


@dataclass(frozen=True)
class History:
    """The encoded messages that a stream holds, and what the server has made of them."""

    typed: bool
    encoded: list[bytes] = field(default_factory=list)
    # By index: a message's rewrite, or None where it is gone.
    changes: dict[int, pb.Rewrite | None] = field(default_factory=dict)
    # By index: a report of just that message's edits, serialized, so that joining merges them.
    edits: dict[int, bytes] = field(default_factory=dict)
    # The last answer's report, which has only that answer's edits.
    latest: pb.Report = field(default_factory=pb.Report)
    pins: pb.Pins | None = None

    def shared(self, encoded: list[bytes]) -> int:
        """How many messages at the start of `encoded` are those held."""
        differences = compress(count(), map(ne, self.encoded, encoded))
        return next(differences, min(len(self.encoded), len(encoded)))

    def request(self, keep: int, encoded: list[bytes]) -> pb.PruneStreamRequest:
        """The request that keeps `keep` messages and goes on to `encoded`."""
        request = pb.PruneStreamRequest(keep_messages=keep if keep < len(self.encoded) else None)
        if self.typed:
            for message in encoded[keep:]:
                request.messages.add().MergeFromString(message)
        else:
            request.messages_json = b"[%b]" % b",".join(encoded[keep:])  # type: ignore[assignment]
        return request

    def after(self, keep: int, encoded: list[bytes], answer: pb.PruneStreamResponse) -> "History":
        """What the stream holds once it has answered that request."""
        if keep < len(self.encoded):
            changes, edits = _below(self.changes, keep), _below(self.edits, keep)
        else:
            changes, edits = self.changes.copy(), self.edits.copy()
        for index in answer.changes.restored:
            changes.pop(index, None)
            edits.pop(index, None)
        changed: dict[int, pb.Rewrite | None] = dict.fromkeys(answer.changes.removed)
        changed.update((rewrite.index, rewrite) for rewrite in answer.changes.rewritten)
        changes.update(changed)
        for index in changed:
            edits.pop(index, None)
        for index, group in groupby(answer.report.edits, attrgetter("message_index")):
            edits[index] = pb.Report(edits=group).SerializeToString()
        pins = answer.pins if answer.HasField("pins") else None
        return History(self.typed, encoded, changes, edits, answer.report, pins)

    def report(self) -> pb.Report:
        """What a unary call reports."""
        report = pb.Report()
        report.CopyFrom(self.latest)
        del report.edits[:]
        report.MergeFromString(b"".join(map(self.edits.__getitem__, sorted(self.edits))))
        return report

    def pins_for(self, pins: pb.Pins, encoded: list[bytes]) -> pb.Pins:
        """The pins for a new stream of `encoded`, where this history no longer fits to be replayed.

        They move with their messages if the caller has gone on from the pruned list: that is, if
        more of the untouched messages stand at their pruned places than at their old ones.
        """
        places: dict[int, int] = {}
        place = at_pruned_place = at_old_place = 0
        for index, message in enumerate(self.encoded):
            if index not in self.changes:
                places[index] = place
                at_pruned_place += encoded[place : place + 1] == [message]
                at_old_place += encoded[index : index + 1] == [message]
                place += 1
            elif rewrite := self.changes[index]:
                places[index] = place
                place += len(rewrite.messages or patched([json.loads(message)], rewrite.patch))
        if at_pruned_place <= at_old_place:
            return pins
        held = len(self.encoded)
        moved = (places.get(pin) if pin < held else pin + place - held for pin in pins.messages)
        return pb.Pins(messages=[pin for pin in moved if pin is not None], moved=True)


class _Rewritten(NamedTuple):
    """What a rewrite made of one of the caller's messages."""

    message: Any
    rewrite: pb.Rewrite
    forms: list[Any]
    fingerprint: bytes


class Rewriter:
    """Applies a history's changes. An edited message is made again only if it must be: when its
    rewrite or the caller's message is another, or the caller has changed what it was given."""

    def __init__(self, format: "pb.Format.ValueType") -> None:
        self._format = format
        self._rewritten: dict[int, _Rewritten] = {}

    def pruned(self, history: History, messages: list[Any]) -> list[Any]:
        """The list to send, where `messages` is the one that `history` holds."""
        restore = restorer(self._format, messages)
        earlier, rewritten, fingerprint = self._rewritten, {}, _json.fingerprint
        pruned: list[Any] = []
        start = 0
        for index in sorted(history.changes):
            if start < index:
                pruned += messages[start:index]
            start = index + 1
            if (rewrite := history.changes[index]) is None:
                continue
            if history.typed:
                pruned += _copies(rewrite.messages)
                continue
            message, last = messages[index], earlier.get(index)
            same = last and last.rewrite is rewrite and last.message is message
            if not (last and same and last.fingerprint == fingerprint(last.forms)):
                forms = patched([message], rewrite.patch, restore)
                last = _Rewritten(message, rewrite, forms, fingerprint(forms))
            rewritten[index] = last
            pruned += last.forms
        self._rewritten = rewritten
        return pruned + messages[start:]


def _copies(messages: Iterable[ModelMessage]) -> list[ModelMessage]:
    return [ModelMessage.FromString(message.SerializeToString()) for message in messages]
