"""Prepare one call: a history, and the body around it."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from msgspec import Raw

from callprep.v1 import pruning_pb2 as pb
from callprep_server import limits
from callprep_server.codec import jsontext
from callprep_server.codec.document import Document
from callprep_server.errors import Refusal, invalid
from callprep_server.formats.settings import APIS
from callprep_server.formats.settings.defaults import pointer_to
from callprep_server.pruning.outline import TEXT
from callprep_server.pruning.wording import GO_ON
from callprep_server.service import wire
from callprep_server.service.envelope import Envelope
from callprep_server.service.history import History
from callprep_server.service.preparing.opening import Opening, opening_of
from callprep_server.service.preparing.overflow import Overflow
from callprep_server.service.preparing.recipe import recipe_for
from callprep_server.service.revision import Revision
from callprep_server.tokens.meter import Meter


class PreparedHistory(History):
    """A history, with the recipe for the body around it. `prepare` makes it ready to send."""

    def __init__(
        self, revision: Revision, envelope: Envelope, opening: Opening, spare_tokens: int = 0
    ) -> None:
        self.revision, self.envelope, self.opening = revision, envelope, opening
        self.spare_tokens = spare_tokens  # Set aside in the budget for a turn that is to be added.
        self.recipe, fields = recipe_for(revision.registry, envelope, opening)
        self.plan = plan = self.recipe.plan
        instructions = (jsontext.value(each)["content"] for each in self.recipe.instructions)
        reserved = plan.reserved_tokens + sum(map(self.price, instructions)) + spare_tokens
        plan = replace(plan, reserved_tokens=reserved)
        super().__init__(envelope.format, plan, fields, revision.tokenizer)
        # What `prepare` found for the latest call:
        self.summary: Any = None  # Its `wire.Report`, which counts the messages added here.
        self.closing: list[bytes] = []  # Messages that go after the history.
        self.is_tightened = False  # It was cut further, since the provider found it too long.

    @property
    def size(self) -> int:
        return super().size + len(self.envelope.rest) + 2 * sum(map(len, self.recipe.targets))

    def is_for(self, revision: Revision, envelope: Envelope) -> bool:
        """Whether a call with this revision and envelope may reuse this history."""
        return self.revision is revision and self.envelope == envelope

    def price(self, text: str) -> int:
        """The tokens of a message of this text, if tokens are counted."""
        costs = self.plan.costs
        return Meter(costs, self.revision.tokenizer).price(TEXT, text) if costs else 0

    def body(self, document: Document) -> bytes:
        """The body to send."""
        is_changed = self.removed or self.rewritten or self.closing
        messages = [*self.pruned(), *self.closing] if is_changed else None
        return self.recipe.body(document, messages, self.mended_fields)

    def body_patch(self) -> bytes:
        """A JSON Patch from the request to the body to send."""
        recipe, pointer = self.recipe, pointer_to(self.format.key)
        last = self.summary.messages_after - 1
        operations = [
            *(_add(pointer_to(key), value) for key, value in recipe.changed.items()),
            self.patch(pointer)[1:-1],
            *(_add(f"{pointer}/{at}", Raw(each)) for at, each in enumerate(recipe.instructions)),
            *(_add(f"{pointer}/{last}", Raw(each)) for each in self.closing),
        ]
        return jsontext.unmask(b"[%s]" % b",".join(filter(None, operations)))

    def response(self) -> Any:
        """The `wire.PrepareCallResponse`, without the body."""
        return wire.PrepareCallResponse(
            report=self.summary.SerializeToString() + self.recipe.problems,
            targets=self.recipe.targets,
            tightened=self.is_tightened,
        )


def envelope_of(document: Document, options: bytes, target: int = 0) -> Envelope:
    """The envelope of a call to prepare."""
    if not document.rest:
        raise invalid("json", "must be a whole request body, not only its list of messages")
    limits.check("messages", len(document.messages), limits.MAX_MESSAGES)
    return Envelope(document.format, options, document.rest, target)


def prepare(
    revision: Revision,
    envelope: Envelope,
    document: Document,
    earlier: History | None,
    overflow: Overflow | None = None,
    lists_edits: bool = False,
) -> PreparedHistory:
    """Prepare a call, going on from the `earlier` history if that is of a call like it."""
    texts, history, same = document.messages, None, 0
    if isinstance(earlier, PreparedHistory) and earlier.is_for(revision, envelope):
        history, same = earlier, earlier.take_over(texts)
    opening = opening_of(document, history.opening if history else Opening(), same)
    if not history or history.opening != opening or history.spare_tokens:
        history, same = PreparedHistory(revision, envelope, opening), 0
    history.update(same, texts[same:])
    history = _finish(history, lists_edits)
    if overflow:
        history = _tighten(history, overflow, lists_edits)
    if (history.removed or history.rewritten or history.closing) and not document.is_list:
        raise invalid(envelope.format.key, "must be a list for its content to be pruned")
    return history


def _anew(
    last: PreparedHistory, envelope: Envelope, lists_edits: bool, spare_tokens: int = 0
) -> PreparedHistory:
    """Prepare the messages of `last` from the start, with another envelope or `spare_tokens`."""
    history = PreparedHistory(last.revision, envelope, last.opening, spare_tokens)
    history.update(0, last.texts)
    return _finish(history, lists_edits)


def _finish(history: PreparedHistory, lists_edits: bool) -> PreparedHistory:
    """Write the report. If the model refuses to end on the assistant's words, add a user turn."""
    report = wire.Report.FromString(history.report(None if lists_edits else ()))
    history.summary, history.closing, history.is_tightened = report, [], False
    report.messages_after += len(history.recipe.instructions)
    if not lists_edits:
        del report.kept[:]
    api = APIS.get(history.format.name)
    kinds = [pb.Problem.FromString(each).kind for each in report.problems]
    if not api or pb.PROBLEM_KIND_PREFILL not in kinds:
        return history

    if not history.spare_tokens and (tokens := history.price(GO_ON)):
        if report.HasField("budget") and report.tokens_after + tokens > report.budget:
            return _anew(history, history.envelope, lists_edits, spare_tokens=tokens)
        report.tokens_after += tokens
    history.closing = [jsontext.encode(api.user_turn(GO_ON))]
    report.tokens_before -= history.spare_tokens
    report.messages_after += 1
    del report.problems[kinds.index(pb.PROBLEM_KIND_PREFILL)]
    last = len(history.texts) - 1
    if lists_edits:
        edit = pb.Edit(message_index=last, action=pb.ACTION_ADD_MESSAGE, cause=pb.CAUSE_ORDER)
        report.edits.append(edit.SerializeToString())
    if not report.HasField("first_changed_message"):
        report.first_changed_message = last
    return history


def _tighten(sent: PreparedHistory, overflow: Overflow, lists_edits: bool) -> PreparedHistory:
    """Cut further after a provider's "too long", to a share of the tokens that were sent.

    If that is too little, cut as far as possible. If nothing can go, return `sent` unchanged.
    """

    def with_options(**options: Any) -> PreparedHistory:
        return _anew(sent, sent.envelope.with_options(**options), lists_edits)

    counted = sent if sent.summary.HasField("tokens_after") else with_options(explain=True)
    tokens = counted.summary.tokens_after
    share = overflow.share(tokens, counted.summary.window)
    try:
        tighter = with_options(max_input_tokens=max(int(tokens * share), 1))
    except Refusal as refusal:
        tighter = counted
        if (needed := int(refusal.metadata.get("tokensNeeded", tokens))) < tokens:
            with suppress(Refusal):
                tighter = with_options(max_input_tokens=needed)
    if tighter.summary.tokens_after >= tokens:
        return sent
    tighter.is_tightened = True
    return tighter


def _add(pointer: str, value: Raw) -> bytes:
    return jsontext.encode({"op": "add", "path": pointer, "value": value})
