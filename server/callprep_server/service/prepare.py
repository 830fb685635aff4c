"""`PrepareCall`: a provider's body in, the body to send out.

A conversation's recipe stays with its history, in the cache or in a stream, so a step costs what
pruning its new messages does.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from msgspec import Raw

from callprep.v1 import pruning_pb2 as pb
from callprep_server import limits
from callprep_server.errors import Refusal, invalid
from callprep_server.formats import jsontext
from callprep_server.formats.document import Document, format_for
from callprep_server.formats.settings import APIS
from callprep_server.formats.settings.defaults import pointer_to
from callprep_server.pruning.outline import TEXT
from callprep_server.service import prepare_marks, wire
from callprep_server.service.history import History
from callprep_server.service.prepare_marks import Marks
from callprep_server.service.prepare_recipe import Call, recipe_for
from callprep_server.service.prepare_too_long import Overflow, overflow_in
from callprep_server.service.revision import Revision
from callprep_server.tokens.meter import Meter

_GO_ON = "Continue."  # The user's turn after a prefill that the model would refuse.


class CallHistory(History):
    """A history, with the recipe for the body around it."""

    def __init__(self, revision: Revision, call: Call, marks: Marks, spare_tokens: int = 0) -> None:
        self.revision, self.call, self.marks = revision, call, marks
        self.spare_tokens = spare_tokens  # Counted for a turn that may be added.
        has_system = marks.system_at is not None
        recipe, fields = recipe_for(revision.registry, call, marks.routing_key, has_system)
        self.recipe = recipe
        self.plan = plan = recipe.plan
        opening = sum(self.price(jsontext.value(each)["content"]) for each in recipe.opening)
        plan = replace(plan, reserved_tokens=plan.reserved_tokens + opening + spare_tokens)
        super().__init__(call.format, plan, fields, revision.tokenizer)

    @property
    def size(self) -> int:
        return super().size + len(self.call.rest) + 2 * sum(map(len, self.recipe.targets))

    def price(self, text: str) -> int:
        """The tokens of a message of this text, if tokens are counted."""
        costs = self.plan.costs
        return Meter(costs, self.revision.tokenizer).price(TEXT, text) if costs else 0


class Prepared(NamedTuple):
    """A call that is ready to send."""

    history: CallHistory
    report: Any  # A `wire.Report`.
    closing: list[bytes]  # Messages that go after the history.
    tightened: bool = False

    def body(self, document: Document) -> bytes:
        """The body to send for this request."""
        history, recipe = self.history, self.history.recipe
        fields = {**recipe.changed, **history.mended_fields}
        if not (fields or history.removed or history.rewritten or recipe.opening or self.closing):
            return document.text.removeprefix(jsontext.BOM)
        if document.is_list:
            return document.join([*recipe.opening, *history.pruned(), *self.closing], fields)
        key, body = history.format.key, jsontext.OBJECT.decode(document.rest) | fields
        if document.messages:
            body[key] = document.messages[0]
        else:
            del body[key]  # The provider has the history.
        return jsontext.unmask(jsontext.encode(body))

    def patch(self) -> bytes:
        """A JSON Patch from the request to the body to send."""
        history, recipe = self.history, self.history.recipe
        pointer, last = pointer_to(history.format.key), self.report.messages_after - 1
        operations = [
            *(_add(pointer_to(key), value) for key, value in recipe.changed.items()),
            history.patch(pointer)[1:-1],
            *(_add(f"{pointer}/{at}", Raw(each)) for at, each in enumerate(recipe.opening)),
            *(_add(f"{pointer}/{last}", Raw(each)) for each in self.closing),
        ]
        return jsontext.unmask(b"[%s]" % b",".join(filter(None, operations)))

    def response(self) -> Any:
        """The `wire.PrepareCallResponse`, without the body."""
        recipe = self.history.recipe
        return wire.PrepareCallResponse(
            report=self.report.SerializeToString() + recipe.problems,
            targets=recipe.targets,
            tightened=self.tightened,
        )


def _add(pointer: str, value: Raw) -> bytes:
    return jsontext.encode({"op": "add", "path": pointer, "value": value})


def read_call(request: Any, text: bytes, earlier: Document | None) -> tuple[Call, Document]:
    """Split a `wire.PrepareCallRequest`, whose body is `text`."""
    format = format_for(request.format, "format")
    document = Document(format, text, earlier)
    if not document.rest:
        raise invalid("json", "must be a whole request body, not only its list of messages")
    return Call(format, request.options, document.rest, request.target), document


def overflow_for(request: Any) -> Overflow | None:
    """What it tells, if a `wire.PrepareCallRequest` has a provider's "too long"."""
    if not (request.provider_error or request.provider_status):
        return None
    return overflow_in(request.provider_status, request.provider_error)


def prepare(
    revision: Revision,
    call: Call,
    document: Document,
    overflow: Overflow | None,
    held: tuple[CallHistory, int] | None,
    with_edits: bool,
) -> Prepared:
    """Prepare a call, cut further after an `overflow`.

    `held` is an earlier history of it, with how many messages are the same.
    """
    texts = document.messages
    limits.check("messages", len(texts), limits.MAX_MESSAGES)
    prepared = _finish(_update(revision, call, texts, held), with_edits)
    if overflow:
        prepared = _tighten(prepared, overflow, with_edits)
    history = prepared.history
    if (history.removed or history.rewritten or prepared.closing) and not document.is_list:
        raise invalid(call.format.key, "must be a list for its content to be pruned")
    return prepared


def _update(
    revision: Revision, call: Call, texts: Sequence[Any], held: tuple[CallHistory, int] | None
) -> CallHistory:
    history, same = held or (None, 0)
    api = APIS.get(call.format.name)
    known = history.marks if history else Marks()
    marks = prepare_marks.find(texts, known, same, bool(api and api.instructions_in_history))
    if not history or marks != known or history.spare_tokens:
        history, same = CallHistory(revision, call, marks), 0
    history.update(same, texts[same:])
    return history


def _anew(last: CallHistory, call: Call, spare_tokens: int = 0) -> CallHistory:
    history = CallHistory(last.revision, call, last.marks, spare_tokens)
    history.update(0, last.texts)
    return history


def _finish(history: CallHistory, with_edits: bool) -> Prepared:
    """Report on a history, and follow a prefill that the model refuses with a user turn."""
    report = wire.Report.FromString(history.report(None if with_edits else ()))
    report.messages_after += len(history.recipe.opening)
    api = APIS.get(history.format.name)
    kinds = [pb.Problem.FromString(each).kind for each in report.problems]
    if not api or pb.PROBLEM_KIND_PREFILL not in kinds:
        return Prepared(history, report, [])
    if not history.spare_tokens and (tokens := history.price(_GO_ON)):
        if report.HasField("budget") and report.tokens_after + tokens > report.budget:
            return _finish(_anew(history, history.call, tokens), with_edits)
        report.tokens_after += tokens
    report.tokens_before -= history.spare_tokens
    del report.problems[kinds.index(pb.PROBLEM_KIND_PREFILL)]
    last = len(history.texts) - 1
    edit = pb.Edit(message_index=last, action=pb.ACTION_ADD_MESSAGE, cause=pb.CAUSE_ORDER)
    report.edits.append(edit.SerializeToString())
    if not report.HasField("first_changed_message"):
        report.first_changed_message = last
    report.messages_after += 1
    return Prepared(history, report, [jsontext.encode(api.user_turn(_GO_ON))])


def _tighten(sent: Prepared, overflow: Overflow, with_edits: bool) -> Prepared:
    """Fit to a share of what was sent, or as near to it as may be cut. Else leave the call be."""

    def with_options(**options: Any) -> Prepared:
        call = sent.history.call
        more = pb.PruneOptions(**options).SerializeToString()  # The later of two values counts.
        return _finish(_anew(sent.history, call._replace(options=call.options + more)), with_edits)

    counted = sent if sent.report.HasField("tokens_after") else with_options(explain=True)
    tokens = counted.report.tokens_after
    share = overflow.share(tokens, counted.report.window)
    try:
        tighter = with_options(max_input_tokens=max(int(tokens * share), 1))
    except Refusal as refusal:
        tighter = counted
        if (needed := int(refusal.metadata.get("tokensNeeded", tokens))) < tokens:
            with suppress(Refusal):
                tighter = with_options(max_input_tokens=needed)
    return tighter._replace(tightened=True) if tighter.report.tokens_after < tokens else sent
