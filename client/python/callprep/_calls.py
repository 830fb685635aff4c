"""The unary calls, written once for `Client` and `AsyncClient`. None changes its arguments."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from callprep import _json, models
from callprep._binary import restorer
from callprep._patch import patched
from callprep._transport import Steps, Transport
from callprep.errors import invalid
from callprep.options import FORMATS, Options, checked, choice, prune_options
from callprep.results import PreparedCall, PrunedMessages, PrunedRequest
from callprep.v1 import pruning_pb2 as pb
from callprep.v1.messages_pb2 import ModelMessage
from callprep.v1.models_pb2 import ListedModel
from callprep.v1.prepare_pb2 import PrepareCallRequest

_PAGE_SIZE = 1000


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


def _with_json(transport: Transport, rpc: str, request: Any, json: bytes) -> Steps[Any]:
    try:
        # A string field takes UTF-8 as it is, which saves decoding it to encode it again.
        request.json = json
    except ValueError:
        raise invalid("request", "must be UTF-8") from None
    return transport.call(rpc, request)


def _edit_body(transport: Transport, rpc: str, request: Any, body: Any) -> Steps[tuple[Any, Any]]:
    """Send a body in `request`. Give the body that comes back, of the same kind, and the answer."""
    if isinstance(body, str | bytes):
        json = body.encode(errors="backslashreplace") if isinstance(body, str) else body
        answer = yield from _with_json(transport, rpc, request, json)
        return answer.json if isinstance(body, str) else answer.json.encode(), answer
    # The caller may append to the list that comes back, even if nothing was pruned from it.
    root = {key: list(value) if type(value) is list else value for key, value in body.items()}
    request.edits_only = True
    answer = yield from _with_json(transport, rpc, request, _json.encode(_json.as_sent(root), ""))
    return patched(root, answer.patch, restorer(request.format, body.get("messages"))), answer


def prune_messages(
    transport: Transport, messages: Iterable[Any], format: str, options: Options
) -> Steps[PrunedMessages[Any]]:
    wire_format = read_format(format)
    wire_options = checked(prune_options, **options)
    history, typed = listed(messages, wire_format)
    if not typed:
        head = pb.PruneJsonRequest(format=wire_format, options=wire_options, edits_only=True)
        answer = yield from _with_json(
            transport, "PruneJson", head, _json.encode(history, "messages")
        )
        restore = restorer(wire_format, history)
        return PrunedMessages(patched(list(history), answer.patch, restore), answer.report)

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

    request = pb.PruneJsonRequest(
        format=read_format(format), options=checked(prune_options, **options)
    )
    if not isinstance(body, str | bytes | Mapping):
        raise invalid("request", "must be a dict, a list of messages or JSON text")
    pruned, answer = yield from _edit_body(transport, "PruneJson", request, body)
    return PrunedRequest(pruned, answer.report)


def prepare_call(
    transport: Transport,
    body: Any,
    format: str,
    target: int,
    provider_error: str | bytes,
    provider_status: int,
    options: Options,
) -> Steps[PreparedCall[Any]]:
    if not isinstance(body, str | bytes | Mapping):
        raise invalid("request", "must be a provider's whole body, as a dict or as JSON text")
    if type(target) is not int or not 0 <= target < 2**32:
        raise invalid(
            "target", "must be 0 for the chosen model, or a failover model's place from 1"
        )
    if not isinstance(provider_status, int) or not 0 <= provider_status < 600:
        raise invalid("providerStatus", "must be an HTTP status")
    if isinstance(provider_error, str):
        provider_error = provider_error.encode(errors="replace")
    if not isinstance(provider_error, bytes):
        raise invalid(
            "providerError", "must be the body of the provider's answer, as text or bytes"
        )
    request = PrepareCallRequest(
        format=read_format(format),
        options=checked(prune_options, **options),
        target=target,
        provider_error=provider_error,
        provider_status=provider_status,
    )
    prepared, answer = yield from _edit_body(transport, "PrepareCall", request, body)
    found = [models.ResolvedModel.from_proto(each.model) for each in answer.targets[target:]]
    model = replace(found[0], failover=found[1:]) if found else None
    headers = dict(answer.targets[target].model.settings.headers) if found else {}
    return PreparedCall(prepared, model, answer.report, headers, answer.tightened)


def resolve_model(
    transport: Transport,
    model_id: str,
    kind: str,
    settings: Mapping[str, Any] | None,
    routing_key: str | None,
) -> Steps[models.ResolvedModel]:
    request = checked(models.resolve_request, model_id, kind, settings, routing_key)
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
