"""`callprep`, with a service that a test can make fail or wait.

A request that starts with `!` is an order. `!fail TEXT` raises an error that quotes it. `!echo`
answers with the request. `!hold PATH` makes `PATH.started`, and answers once `PATH` exists.
`!count` works until the call's deadline has passed. In haste, any order gets `hasty`.
"""

import logging
import sys
import time
import warnings
from pathlib import Path

from callprep_server.cli import main
from callprep_server.processes import worker
from callprep_server.rpc import shell
from callprep_server.runtime import http
from callprep_server.service import Answer, Service
from callprep_server.tokens import deadline


def obey(request, otherwise):
    if not request.startswith(b"!"):
        return otherwise(request)
    order, _, argument = request[:1000].rstrip(b"\0").decode().partition(" ")
    if order == "!fail":
        logging.getLogger("some.parser").error(f"cannot read {argument}")
        warnings.warn(argument, stacklevel=1)
        raise ValueError(argument)
    if order == "!hold":
        Path(f"{argument}.started").touch()
        while not Path(argument).exists():
            time.sleep(0.01)
        return Answer(b"released", 0)
    while order == "!count":
        deadline.check()
        time.sleep(0.01)
    return Answer(request, 0)


class RiggedStream:
    def __init__(self, stream):
        self._stream = stream
        self.size = 0

    def exchange(self, request):
        self.size += len(request)
        return obey(request, self._stream.exchange)


class RiggedService(Service):
    def prune_json(self, request):
        return obey(request, super().prune_json)

    def adapt_call(self, request):
        return obey(request, super().adapt_call)

    def adapt_call_in_haste(self, request):
        return Answer(b"hasty") if request[:1] == b"!" else super().adapt_call_in_haste(request)

    def open_stream(self):
        return RiggedStream(super().open_stream())


# A spawned worker imports this file again, so it is rigged too.
worker.Service = RiggedService
http.SEND_SECONDS = 2
shell._HASTE_SECONDS = 0.5  # A busy machine may be slow to deliver that answer.

if __name__ == "__main__":
    sys.exit(main())
