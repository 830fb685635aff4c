"""The contract's RPCs, as work on raw bytes.

`Service` parses the bytes itself, so that a malformed request is refused like any other bad input.
"""

import re
from collections.abc import Callable
from time import monotonic

from callprep.v1 import service_pb2
from callprep_server.errors import Refusal
from callprep_server.rpc.statuses import as_refusal
from callprep_server.service import Answer, Service
from callprep_server.tokens import deadline

CONTRACT = service_pb2.DESCRIPTOR.services_by_name["CallprepService"]
SERVICE_NAME: str = CONTRACT.full_name
UNARY_METHODS = tuple(method.name for method in CONTRACT.methods if not method.client_streaming)
# With the method of `Service` that opens each.
STREAM_METHODS = {"PruneStream": "open_stream", "PrepareStream": "open_prepare_stream"}

Reply = Answer | Refusal
Work = Callable[[bytes], Answer]


def work_of(service: Service, method: str) -> Work:
    """The handler of a unary RPC: `PruneJson` is `Service.prune_json`."""
    work: Work = getattr(service, re.sub(r"\B(?=[A-Z])", "_", method).lower())
    return work


def hasty_work_of(service: Service, method: str) -> Work | None:
    """What answers a unary RPC whose deadline is near, if it has a quicker answer."""
    return service.adapt_call_in_haste if method == "AdaptCall" else None


def attempt(work: Work, request: bytes, until: float | None) -> Reply:
    """Do the work by `until`, a time of `monotonic`. Only `deadline.Passed` is ever raised."""
    try:
        if until is None:
            return work(request)
        with deadline.after(until - monotonic()):
            return work(request)
    except deadline.Passed:
        raise
    except BaseException as error:  # A panic in a Rust library is no `Exception`.
        return as_refusal(error)
