import re
import typing

import grpc
import grpc_testing
import pytest
from google.rpc import error_details_pb2, status_pb2

from callprep.v1 import models_pb2, pruning_pb2, service_pb2
from callprep_server.errors import Reason, Refusal
from callprep_server.registry import load
from callprep_server.rpc.servicer import STREAM_METHODS, UNARY_METHODS, attempt, work_of
from callprep_server.rpc.statuses import fail
from callprep_server.service import Service
from tests.rpc.calls import PRUNE
from tests.support.data import ROOT

DESCRIPTOR = service_pb2.DESCRIPTOR.services_by_name["CallprepService"]


class Raising:
    def __init__(self, error):
        self._error = error

    def prune_json(self, request):
        raise self._error


class Servicer:
    """What the server's shell does for a unary call, without its event loop."""

    def __init__(self, service):
        self._service = service

    def __getattr__(self, method):
        def handle(request, context):
            reply = attempt(work_of(self._service, method), request, None)
            return fail(context, reply) if isinstance(reply, Refusal) else reply

        return handle


@pytest.fixture(scope="module")
def service():
    registry = load(None)
    return Service(lambda: registry)


def invoke(service, method, request):
    """The outcome, the status code, its message and the `ErrorInfo`."""
    server = grpc_testing.server_from_dictionary(
        {DESCRIPTOR: Servicer(service)}, grpc_testing.strict_real_time()
    )
    rpc = server.invoke_unary_unary(DESCRIPTOR.methods_by_name[method], (), request, None)
    outcome, trailers, code, message = rpc.termination()
    info = error_details_pb2.ErrorInfo()
    if packed := dict(trailers).get("grpc-status-details-bin"):
        status = status_pb2.Status.FromString(packed)
        assert (status.code, status.message) == (code.value[0], message)
        assert status.details[0].Unpack(info)
    return outcome, code, message, info


def test_every_rpc_of_the_contract_is_served():
    assert {*UNARY_METHODS, *STREAM_METHODS} == set(DESCRIPTOR.methods_by_name)


def test_prune_messages_answers(service):
    parts = [{"reasoning": {"text": "Hmm"}}, {"text": {"text": "Yes"}}]
    request = pruning_pb2.PruneMessagesRequest(
        messages=[{"role": "ROLE_ASSISTANT", "parts": {"parts": parts}}],
        options={"reasoning": "REASONING_ALL"},
    )
    answer, code, _, _ = invoke(service, "PruneMessages", request.SerializeToString())
    assert code == grpc.StatusCode.OK
    (message,) = pruning_pb2.PruneMessagesResponse.FromString(answer.payload).messages
    assert [part.text.text for part in message.parts.parts] == ["Yes"]


def test_prune_json_answers(service):
    answer, *_ = invoke(service, "PruneJson", PRUNE)
    assert "Hello" in pruning_pb2.PruneJsonResponse.FromString(answer.payload).json


def test_resolve_model_answers(service):
    request = models_pb2.ResolveModelRequest(id="openai:gpt-5-mini")
    answer, *_ = invoke(service, "ResolveModel", request.SerializeToString())
    assert models_pb2.ResolveModelResponse.FromString(answer.payload).model_id == "gpt-5-mini"


def test_list_models_answers(service):
    request = models_pb2.ListModelsRequest(page_size=3)
    answer, *_ = invoke(service, "ListModels", request.SerializeToString())
    assert len(models_pb2.ListModelsResponse.FromString(answer.payload).models) == 3


def test_an_unknown_provider_is_not_found_with_the_sdks_details(service):
    request = models_pb2.ResolveModelRequest(id="opnai:gpt-5-mini")
    _, code, _, info = invoke(service, "ResolveModel", request.SerializeToString())
    assert (code, info.reason) == (grpc.StatusCode.NOT_FOUND, "NO_SUCH_PROVIDER")
    assert info.metadata["providerId"] == "opnai"


@pytest.mark.parametrize("method", UNARY_METHODS)
def test_bytes_that_are_no_protobuf_are_an_invalid_argument(service, method):
    _, code, _, info = invoke(service, method, b"\xff\xff\xff")
    assert (code, info.reason) == (grpc.StatusCode.INVALID_ARGUMENT, "MALFORMED")


@pytest.mark.parametrize("reason", typing.get_args(Reason))
def test_each_reason_has_the_status_that_the_contract_gives_it(reason):
    contract = (ROOT / "protos/callprep/v1/errors.proto").read_text()
    promised = re.search(rf"// `(\w+)`:[^;]*ERROR_REASON_{reason} =", contract)[1]
    _, code, message, info = invoke(Raising(Refusal(reason, "why", key="value")), "PruneJson", b"")
    assert (code.name, message) == (promised, "why")
    assert (info.domain, info.reason, info.metadata) == ("callprep", reason, {"key": "value"})


@pytest.mark.parametrize("kind", [ValueError, RecursionError, BaseException])
def test_an_internal_error_tells_the_caller_nothing(kind):
    _, code, message, info = invoke(Raising(kind("a secret prompt")), "PruneJson", b"")
    assert (code, info.reason) == (grpc.StatusCode.INTERNAL, "INTERNAL")
    assert "secret" not in f"{message} {info}"


@pytest.mark.parametrize("unit", ["a", "%", "😀", "\ud83d", "\n"])
def test_a_status_stays_under_the_size_that_clients_accept(unit):
    text = unit * 100_000
    error = Refusal("NO_SUCH_PROVIDER", text, a=text, b=text, c=text, d=text)
    _, _, message, info = invoke(Raising(error), "PruneJson", b"")
    assert message.endswith("...")
    size = len(message.encode())
    assert 3 * size + 4 / 3 * (size + info.ByteSize()) < 8192 - 300
