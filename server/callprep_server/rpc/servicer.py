"""The contract's RPCs, and the unary ones as synchronous methods on raw bytes.

`Service` parses the bytes itself, so that a malformed request is refused like any other bad input.
"""

import asyncio
import functools
import re
from collections.abc import Awaitable, Callable
from typing import cast

from callprep.v1 import service_pb2
from callprep_server.errors import Refusal
from callprep_server.rpc.statuses import Call, fail
from callprep_server.service import Answer, Service
from callprep_server.tokens import deadline

CONTRACT = service_pb2.DESCRIPTOR.services_by_name["CallprepService"]
SERVICE_NAME: str = CONTRACT.full_name
UNARY_METHODS = tuple(method.name for method in CONTRACT.methods if not method.client_streaming)
# With the method of `Service` that opens each.
STREAM_METHODS = {"PruneStream": "open_stream", "PrepareStream": "open_prepare_stream"}

# With a refusal, the call's status has been set.
Outcome = Answer | Refusal
Work = Callable[[bytes], Answer]
Method = Callable[[bytes, Call], Outcome]
Run = Callable[[Method, bytes, Call, int], Awaitable[Outcome]]

_LASTING_SECONDS = 60.0
_HASTE_SECONDS = 0.25  # Of a call's time, for a hasty answer to be made and to arrive.


def work_of(service: Service, method: str) -> Work:
    """The handler of a unary RPC: `PruneJson` is `Service.prune_json`."""
    work: Work = getattr(service, re.sub(r"\B(?=[A-Z])", "_", method).lower())
    return work


def attempt(work: Work, request: bytes, call: Call) -> Outcome:
    """Do the work within the call's deadline. No exception leaves but `deadline.Passed`."""
    try:
        if (seconds := call.time_remaining()) is None:
            return work(request)
        with deadline.after(seconds):
            return work(request)
    except deadline.Passed:
        raise
    except BaseException as error:  # A panic in a Rust library is no `Exception`.
        return fail(call, error)


class _Unheard:
    """Stands in for a call whose caller may have gone before its work is done."""

    def time_remaining(self) -> float:
        return _LASTING_SECONDS

    def set_code(self, _: object, /) -> None:
        pass

    set_details = set_trailing_metadata = set_code


class Lasting:
    """A method whose work outlasts its call, since the conversation's next call profits from it.

    A caller whose deadline is near gets the answer `in_haste`, and so knows that the server is up.
    """

    def __init__(self, work: Work, in_haste: Work) -> None:
        self._work, self._in_haste = work, in_haste
        self._tasks: set[asyncio.Future[Outcome]] = set()  # A loop holds its tasks only weakly.

    def __call__(self, request: bytes, call: Call) -> Outcome:
        return _told(self._finish(request, call), call)

    async def answer(self, run: Run, request: bytes, call: Call) -> Outcome:
        """The outcome of `run`, which schedules work, or a hasty one if that takes too long."""
        if not (seconds := call.time_remaining()):
            return await run(self, request, call, len(request))
        task = asyncio.ensure_future(run(self._finish, request, call, len(request)))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        await asyncio.wait([task], timeout=seconds - min(seconds / 2, _HASTE_SECONDS))
        return _told(task.result(), call) if task.done() else attempt(self._in_haste, request, call)

    def _finish(self, request: bytes, _: Call) -> Outcome:
        return attempt(self._work, request, cast(Call, _Unheard()))


def _told(outcome: Outcome, call: Call) -> Outcome:
    return fail(call, outcome) if isinstance(outcome, Refusal) else outcome


class Servicer:
    """Has a method for each unary RPC, under the RPC's name."""

    def __init__(self, service: Service) -> None:
        self._service = service

    def __getattr__(self, method: str) -> Method:
        if method == "AdaptCall":
            return Lasting(self._service.adapt_call, self._service.adapt_call_in_haste)
        return functools.partial(attempt, work_of(self._service, method))
