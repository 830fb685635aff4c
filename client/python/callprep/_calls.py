"""The unary calls, written once for `Client` and `AsyncClient`. None changes its arguments."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, ParamSpec, TypeVar

from callprep import _json, models
from callprep._patch import patched
from callprep._transport import Steps, Transport
from callprep.errors import invalid
from callprep.options import FORMATS, OptionError, Options, choice, prune_options
from callprep.results import PrunedMessages, PrunedRequest
from callprep.v1 import pruning_pb2 as pb
from callprep.v1.messages_pb2 import ModelMessage
from callprep.v1.models_pb2 import ListedModel

_P = ParamSpec("_P")
_T = TypeVar("_T")
_PAGE_SIZE = 1000


def checked(read: Callable[_P, _T], /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
    """Read arguments with `read`, refusing bad ones as the server would."""
    try:
        return read(*args, **kwargs)
    except OptionError as error:
        raise invalid(error.field, error.problem) from None


def read_format(format: str) -> "pb.Format.ValueType":
    """The wire form of a format's name."""
    return checked(choice, "format", format, FORMATS)


def listed(messages: Iterable[Any], format: "pb.Format.ValueType") -> tuple[list[Any], bool]:
    """A new list of `messages`, and whether they are protos."""
    if isinstance(messages, str | bytes | Mapping) or not isinstance(messages, Iterable):
        raise invalid("messages", "must be a list; a body or JSON text goes to prune_request")
    history = list(messages)
    if not history or not isinstance(history[0], ModelMessage):
        return history, False
    if format != pb.FORMAT_AI_SDK:
        raise invalid("format", "ModelMessage protos are in the format ai-sdk")
    for index, message in enumerate(history):
        if not isinstance(message, ModelMessage):
            raise invalid(f"messages[{index}]", "must be a ModelMessage, as the first one is")
    return history, True


def _prune_json(
    transport: Transport,
    json: bytes,
    format: "pb.Format.ValueType",
    options: pb.PruneOptions,
    edits_only: bool = True,
) -> Steps[pb.PruneJsonResponse]:
    request = pb.PruneJsonRequest(format=format, options=options, edits_only=edits_only)
    try:
        # A string field takes UTF-8 as it is, which saves decoding it to encode it again.
        request.json = json  # type: ignore[assignment]
    except ValueError:
        raise invalid("request", "must be UTF-8") from None
    return transport.call("PruneJson", request)


def prune_messages(
    transport: Transport, messages: Iterable[Any], format: str, options: Options
) -> Steps[PrunedMessages[Any]]:
    wire_format = read_format(format)
    wire_options = checked(prune_options, **options)
    history, typed = listed(messages, wire_format)
    if not typed:
        json = _json.encode(history, "messages")
        answer = yield from _prune_json(transport, json, wire_format, wire_options)
        return PrunedMessages(patched(history, answer.patch), answer.report)

    request = pb.PruneMessagesRequest(messages=history, options=wire_options, edits_only=True)
    response: pb.PruneMessagesResponse = yield from transport.call("PruneMessages", request)
    forms: dict[int, Iterable[ModelMessage]] = dict.fromkeys(response.changes.removed, ())
    forms.update((rewrite.index, rewrite.messages) for rewrite in response.changes.rewritten)
    pruned = [form for index, sent in enumerate(history) for form in forms.get(index, (sent,))]
    return PrunedMessages(pruned, response.report)


def prune_request(
    transport: Transport, body: Any, format: str, options: Options
) -> Steps[PrunedRequest[Any]]:
    if isinstance(body, list | tuple):
        result = yield from prune_messages(transport, body, format, options)
        return PrunedRequest(result.messages, result.report)

    wire_format = read_format(format)
    wire_options = checked(prune_options, **options)
    if isinstance(body, str | bytes):
        json = body.encode(errors="backslashreplace") if isinstance(body, str) else body
        answer = yield from _prune_json(transport, json, wire_format, wire_options, False)
        text = answer.json if isinstance(body, str) else answer.json.encode()
        return PrunedRequest(text, answer.report)

    if not isinstance(body, Mapping):
        raise invalid("request", "must be a dict, a list of messages or JSON text")
    # The caller may append to the list that comes back, even if nothing was pruned from it.
    root = {key: list(value) if type(value) is list else value for key, value in body.items()}
    json = _json.encode(_json.as_sent(root), "")
    answer = yield from _prune_json(transport, json, wire_format, wire_options)
    return PrunedRequest(patched(root, answer.patch), answer.report)


def resolve_model(
    transport: Transport, model_id: str, kind: str, settings: Mapping[str, Any] | None
) -> Steps[models.ResolvedModel]:
    request = checked(models.resolve_request, model_id, kind, settings)
    return models.ResolvedModel.from_proto((yield from transport.call("ResolveModel", request)))


def list_models(
    transport: Transport, provider: str | None, kind: str | None, capability: str | None
) -> Steps[list[ListedModel]]:
    found: list[ListedModel] = []
    request = checked(models.list_request, provider, kind, capability, _PAGE_SIZE)
    while True:
        page = yield from transport.call("ListModels", request)
        found.extend(page.models)
        if not page.next_page_token:
            return found
        request.page_token = page.next_page_token
