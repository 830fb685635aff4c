"""Make the body of one attempt at a model call."""

from typing import Any, NamedTuple

from callprep.v1 import pruning_pb2 as pb
from callprep.v1.prepare_pb2 import Destination
from callprep_server.errors import Refusal
from callprep_server.formats import jsontext
from callprep_server.formats.document import Document
from callprep_server.service.adapting import bodies
from callprep_server.service.history import common_length
from callprep_server.service.prepare import CallHistory, Prepared, prepare
from callprep_server.service.prepare_marks import Marks
from callprep_server.service.prepare_recipe import Call, Recipe, recipe_for
from callprep_server.service.prepare_too_long import Overflow
from callprep_server.service.revision import Revision


class Made(NamedTuple):
    """A body to send. In shadow, one that could not be fitted has no `prepared`."""

    body: bytes
    prepared: Prepared | None


def with_budget(call: Call, tokens: int | None) -> Call:
    """The call under a learnt budget, if there is one. The later of two values counts."""
    more = pb.PruneOptions(max_input_tokens=tokens).SerializeToString()
    return call._replace(options=call.options + more)


def fitted(
    revision: Revision,
    call: Call,
    document: Document,
    overflow: Overflow | None,
    last: CallHistory | None,
) -> Prepared:
    """Prepare the call, going on from `last`, which is a history of the same call or None."""
    held = None
    if last:
        same = common_length(last.texts, document.messages)
        last.texts[:same] = document.messages[:same]  # Let go of the last body.
        held = last, same
    prepared = prepare(revision, call, document, overflow, held, with_edits=False)
    del prepared.report.edits[:], prepared.report.kept[:]
    return prepared


def in_shadow(
    revision: Revision, call: Call, document: Document, marks: Marks, last: CallHistory | None
) -> Made:
    """The alias's model and settings around the whole history. No cut can fail the call."""
    try:
        prepared = fitted(revision, call, document, None, last)
    except Refusal:
        has_system = marks.system_at is not None
        recipe, _ = recipe_for(revision.registry, call, marks.routing_key, has_system)
        return Made(_whole(recipe, document), None)
    return Made(_whole(prepared.history.recipe, document), prepared)


def _whole(recipe: Recipe, document: Document) -> bytes:
    if not (recipe.changed or recipe.opening):
        return document.text
    if document.is_list:
        messages: list[Any] = [*recipe.opening, *document.messages]
        return document.join(messages, recipe.changed)
    return bodies.encoded(bodies.fields_of(document.text) | recipe.changed)


def for_host(made: Made, call: Call, destination: Destination) -> bytes:
    """The body as the destination spells it, such as Vertex with the model in the URL."""
    fields = jsontext.decode(call.rest, jsontext.OBJECT)
    if made.prepared:
        fields |= made.prepared.history.recipe.changed
    if not (changed := bodies.changes(fields, destination)):
        return made.body
    return bodies.encoded(bodies.overridden(bodies.fields_of(made.body), changed))
