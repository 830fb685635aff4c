"""One history on its way through the service: read, decide, rewrite.

A unary call updates a history once, and a stream or the cache many times. All of them use `update`,
so they cannot disagree.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import chain, filterfalse
from operator import eq, indexOf, is_
from typing import Any

from callprep_server import limits
from callprep_server.codec import jsontext
from callprep_server.codec.editor import Editor
from callprep_server.codec.format import Fields, Format, Rewritten
from callprep_server.errors import Refusal
from callprep_server.pruning.edits import RemoveMessage, is_removed
from callprep_server.pruning.engine import Engine
from callprep_server.pruning.outline import COMPACTION, PROTECTED, SYSTEM, Message
from callprep_server.service import wire
from callprep_server.service.answer import Answer
from callprep_server.service.content import HistoryContent
from callprep_server.service.plan import Plan
from callprep_server.service.report import Reporter
from callprep_server.tokens.meter import Meter
from callprep_server.tokens.tokenizer import Tokenizer

# What a history holds beside its text, fitted to tracemalloc. `make stress` checks the fit.
_EMPTY_BYTES = 16_384
_PART_BYTES = 650
_EDIT_BYTES = 1_100
_REWRITE_BYTES = 2_000
_CUT_TEXT_COPIES = 2  # A cut keeps its extracts and notes.


def common_length(first: Sequence[Any], second: Sequence[Any]) -> int:
    """How many messages at the start of both lists are the same, byte for byte."""
    both = min(len(first), len(second))
    known = indexOf(chain(map(is_, first, second), [False]), False)  # The very same objects.
    if known == both:
        return both
    return known + indexOf(chain(map(eq, first[known:], second[known:]), [False]), False)


class History:
    """The messages so far, and what each has become. It must not be used after a `Refusal`."""

    def __init__(
        self, format: type[Format], plan: Plan, fields: Fields, tokenizer: Tokenizer
    ) -> None:
        self.plan = plan
        self.texts: list[Any] = []  # The messages as they came.
        self.parts = 0
        self.removed: set[int] = set()
        self.rewritten: dict[int, Rewritten] = {}
        self._patches: dict[int, bytes] = {}  # Each edited message's operations, once asked for.
        meter = self._meter = Meter(plan.costs, tokenizer) if plan.costs else None
        self.format = format(meter, plan.policy.profile, in_body=bool(fields))
        if not plan.alias_tools:
            self.format.tool_names = format.declared_tools(fields)
        self.mended_fields = self.format.mended_fields(fields) if fields else {}
        if meter:
            self.format.measure(fields, meter)
            meter.alias_defaults(plan.alias_instructions, plan.alias_tools)
            meter.definitions.tokens += plan.reserved_tokens
        self._start_engine()
        self._added = 0  # Messages that repairs have added.
        self._compacted_at = -1  # The message with the compaction that the provider starts at.

    def take_over(self, texts: Sequence[Any]) -> int:
        """Count the messages that a new request shares with this history, and hold its copies.

        A message is a slice that keeps its whole request alive, so switching frees the last
        request.
        """
        same = common_length(self.texts, texts)
        self.texts[:same] = texts[:same]
        return same

    def update(self, keep: int, texts: Sequence[Any]) -> list[int]:
        """Keep the first `keep` messages and append `texts`.

        Return, ascending, the kept messages whose edits have changed and the new ones that have
        edits.
        """
        start, undone = keep, list[int]()
        limits.check("messages", keep + len(texts), limits.MAX_MESSAGES)
        if keep < len(self.texts):
            start = self._take_unchanged(keep, texts)
            self._go_back(start)
            texts = texts[start - keep :]
        if self.plan.alias_instructions and not self.texts:
            self._charge_alias_instructions(texts)
        if not self.texts:
            self._compacted_at = -1
        if texts:
            self._read(texts)
        if start and self._compacted_at >= start:
            undone = self._read_all_again()
        engine = self._engine
        changed = sorted({*engine.run(), *undone}) if undone else engine.run()
        self._content.forget()
        self._check_budget()
        edits = engine.outcome.edits
        if start > keep:
            changed = sorted({*changed, *filter(edits.__contains__, range(keep, start))})
        self._rewrite(changed)
        self._reporter.note(changed)
        return [at for at in changed if at < keep or at in edits] if start > keep else changed

    def pruned(self) -> list[Any]:
        """The messages to send."""
        removed, rewritten = self.removed, self.rewritten
        kept: Iterable[int] = filterfalse(removed.__contains__, range(len(self.texts)))
        if not rewritten:
            return list(map(self.texts.__getitem__, kept))
        messages: list[Any] = []
        for index in kept:
            if index in rewritten:
                messages += rewritten[index].texts()
            else:
                messages.append(self.texts[index])
        return messages

    def places(self) -> dict[int, int]:
        """For each message with content to send, where that is in the pruned history."""
        places, edits, place = {}, self._engine.outcome.edits, 0
        for index in range(len(self.texts)):
            if index not in self.removed:
                places[index] = place
                place += len(self.rewritten[index]) if index in self.rewritten else 1
            elif place and not is_removed(edits[index]):
                places[index] = place - 1  # It has been merged.
        return places

    def edited(self) -> list[int]:
        """The indexes of all messages with edits, ascending."""
        return sorted(self._engine.outcome.edits)

    def report(self, only: Sequence[int] | None = None) -> bytes:
        """The encoded report, with the edits of all messages or `only` of some."""
        return self._reporter.report(len(self.texts) - len(self.removed) + self._added, only)

    def changes(self, indexes: Sequence[int]) -> bytes:
        """What these messages have become, as an encoded `Changes`."""
        removed, rewritten = self.removed, self.rewritten
        changes = wire.Changes()
        changes.removed.extend([index for index in indexes if index in removed])
        for index in indexes:
            if index in rewritten:
                result, rewrite = rewritten[index], wire.Rewrite()
                rewrite.index = index
                if isinstance(result, Editor):
                    rewrite.patch = jsontext.unmask(b"[%s]" % result.patch("", 0))
                else:
                    rewrite.messages.extend(result.texts())
                changes.rewritten.append(rewrite.SerializeToString())
            elif index not in removed:
                changes.restored.append(index)
        return bytes(changes.SerializeToString())

    def patch(self, pointer: str) -> bytes:
        """All edits as a JSON Patch. It starts at the end, so its indexes are the original ones."""
        patches, edits = self._patches, self._engine.outcome.edits
        removal = b'{"op":"remove","path":"%s/%%d"}' % pointer.encode()
        for index in edits.keys() - patches.keys():
            result = self.rewritten.get(index)
            patches[index] = (
                result.patch(pointer, index) if isinstance(result, Editor) else removal % index
            )
        operations = filter(None, map(patches.__getitem__, sorted(edits, reverse=True)))
        mends = [
            jsontext.encode({"op": "replace", "path": f"/{key}", "value": value})
            for key, value in self.mended_fields.items()
        ]
        return jsontext.unmask(b"[%s]" % b",".join(chain(operations, mends)))

    @property
    def breaks_bound_thinking(self) -> bool:
        """Whether thinking that is added to this history from now on will be dropped."""
        binds = self.plan.policy.profile.binds_thinking_to_prefix
        return binds and bool(self._engine.outcome.edits)

    @property
    def text_bytes(self) -> int:
        return self._engine.outline.size

    @property
    def size(self) -> int:
        """About how many bytes of memory it holds."""
        parts, edited = max(self.parts, len(self.texts)), len(self._engine.outcome.edits)
        outline = _PART_BYTES * parts + _EDIT_BYTES * edited + _REWRITE_BYTES * len(self.rewritten)
        copies = _CUT_TEXT_COPIES if edited and self.plan.policy.budget else 1
        return _EMPTY_BYTES + copies * self.text_bytes + outline + self._engine.readings_size

    def answer(self, payload: bytes) -> Answer:
        """A response about this history, with what the metrics count."""
        alias = self.plan.alias
        target = self.plan.model if alias else ""
        return Answer(payload, self.tokens_saved, self.tokens_invalidated, alias, target)

    @property
    def tokens_saved(self) -> int:
        return max(self._engine.outcome.tokens_saved, 0)

    @property
    def tokens_invalidated(self) -> int:
        return self._engine.tokens_invalidated

    def _start_engine(self) -> None:
        self._content = HistoryContent(self._meter, self.format, self.texts)
        self._engine = Engine(self.plan.policy, self._content)
        self._content.messages = self._engine.outline.messages
        self._reporter = Reporter(self.plan, self._engine, self._meter)

    def _charge_alias_instructions(self, texts: Sequence[Any]) -> None:
        """Count the alias's instructions, unless the history opens with its own system message."""
        if self._meter:
            has_own = False
            with suppress(Refusal):  # Reading the whole history names the fault better.
                first = self.format.read_again(texts[0], (), 0) if texts else None
                has_own = first is not None and first.role == SYSTEM
            self._meter.charge_alias_instructions(not has_own)
            # The engine is still empty, and has taken the count outside the messages as fixed.
            self._start_engine()

    def _take_unchanged(self, start: int, texts: Sequence[Any]) -> int:
        """Pass over messages that are sent again, changed at most in their cache markers."""
        held, messages = self.texts, self._engine.outline.messages
        has_markers = self.plan.policy.profile.reads_cache_markers
        for index, text in zip(range(start, len(held)), texts, strict=False):
            if text != held[index]:
                if not has_markers:
                    return index
                remarked = self.format.moved_markers(held[index], text, messages, index)
                if remarked is None:
                    return index
                self._engine.set_markers(index, remarked)
            held[index] = text
        return min(len(held), start + len(texts))

    def _go_back(self, length: int) -> None:
        if length == len(self.texts):
            return
        messages = self._engine.outline.messages
        self.parts -= sum([len(message.parts) for message in messages[length:]])
        for index in range(length, len(self.texts)):
            self._forget(index)
        self._engine.go_back(length)
        self._reporter.go_back(length)
        if self._meter:
            self._meter.go_back(length)
        del self.texts[length:]

    def _read(self, texts: Sequence[Any]) -> None:
        messages = self._engine.outline.messages
        arrived, self.parts = self.format.read(texts, messages, len(messages), self.parts)
        if self._meter:
            self._meter.frame(arrived)
        if self.plan.policy.profile.starts_at_compaction:
            self._ignore_what_is_compacted(arrived)
        self.texts += texts
        self._engine.extend(arrived)

    def _ignore_what_is_compacted(self, arrived: Sequence[Message]) -> None:
        """What precedes the last compaction is sent as it came, costs nothing and is never cut."""
        compacted = [message for message in arrived if message.flags & COMPACTION]
        if not (compacted and self._meter):
            return
        summary = [part for part in compacted[-1].parts if part.flags & COMPACTION][-1]
        self._compacted_at = summary.at
        ignored = compacted[-1].parts[: summary.position]
        for message in arrived[: summary.at - len(self.texts)]:
            if message.role != SYSTEM:
                message.flags, message.extras = message.flags | PROTECTED, None
                ignored += message.parts
        self._meter.ignore(ignored)

    def _read_all_again(self) -> list[int]:
        """Read the history again, since a compaction changes what all earlier messages cost.

        Return the messages that had edits.
        """
        texts, edited = self.texts[:], self.edited()
        self._go_back(0)
        self._compacted_at = -1
        self._read(texts)
        return edited

    def _check_budget(self) -> None:
        budget = self.plan.policy.budget
        if budget and self._engine.tokens_after > budget.tokens:
            needed = self._engine.tokens_needed
            raise Refusal(
                "BUDGET_TOO_SMALL",
                f"the budget is {budget.tokens:,} tokens, but {needed:,} are needed for what may "
                "not be cut: system text, tools, the first and latest user message, what the "
                "model has not read and anything pinned",
                tokensNeeded=str(needed),
                budget=str(budget.tokens),
            )

    def _forget(self, index: int) -> None:
        self.removed.discard(index)
        self._patches.pop(index, None)
        if index in self.rewritten:
            self._added -= len(self.rewritten.pop(index)) - 1

    def _rewrite(self, changed: list[int]) -> None:
        engine, removed, rewritten = self._engine, self.removed, self.rewritten
        known, messages = engine.outcome.edits, engine.outline.messages
        for index in changed:
            if index in rewritten or index in removed:
                self._forget(index)
            if not (edits := known.get(index)):
                continue
            if type(edits[-1]) is RemoveMessage:
                removed.add(index)
            else:
                texts = self.texts
                rewritten[index] = self.format.rewrite(texts[index], messages[index], edits, texts)
                self._added += len(rewritten[index]) - 1
