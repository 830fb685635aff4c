"""The unary RPCs, synchronous and on raw bytes. No exception leaves them.

`Service` parses the bytes itself, so that a malformed request is refused like any other bad input.
"""

from collections.abc import Callable

from callprep_server.errors import Refusal
from callprep_server.rpc.statuses import Context, fail
from callprep_server.service import Answer, Service

SERVICE_NAME = "callprep.v1.CallprepService"
UNARY_METHODS = ("PruneMessages", "PruneJson", "ResolveModel", "ListModels")
STREAM_METHOD = "PruneStream"

# With a refusal, the call's status has been set.
Outcome = Answer | Refusal
Method = Callable[[bytes, Context], Outcome]


def attempt(work: Callable[[bytes], Answer], request: bytes, context: Context) -> Outcome:
    try:
        return work(request)
    except BaseException as error:  # A panic in a Rust library is no `Exception`.
        return fail(context, error)


class Servicer:
    def __init__(self, service: Service) -> None:
        self._service = service

    def PruneMessages(self, request: bytes, context: Context) -> Outcome:
        return attempt(self._service.prune_messages, request, context)

    def PruneJson(self, request: bytes, context: Context) -> Outcome:
        return attempt(self._service.prune_json, request, context)

    def ResolveModel(self, request: bytes, context: Context) -> Outcome:
        return attempt(self._service.resolve_model, request, context)

    def ListModels(self, request: bytes, context: Context) -> Outcome:
        return attempt(self._service.list_models, request, context)
