"""The cases give the same answers over HTTP, through the TypeScript client, as over gRPC."""

import base64
import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
import pytest
from google.rpc.status_pb2 import Status

from callprep_server.service import Service
from tests.conformance import stages
from tests.conformance.cases import CASES
from tests.conformance.test_clients import Harness, difference

pytestmark = pytest.mark.clients


class _Relay(BaseHTTPRequestHandler):
    def do_POST(self):
        request = self.rfile.read(int(self.headers["content-length"]))
        status, kind = 200, "proto"
        try:
            answer = self.server.call(self.path, request)
        except grpc.RpcError as error:
            status, kind, answer = 500, "json", _as_connect(error)
        with contextlib.suppress(OSError):  # The client has given up on a call that hung.
            self.send_response(status)
            self.send_header("content-type", f"application/{kind}")
            self.end_headers()
            self.wfile.write(answer)

    def log_message(self, *_):
        pass


def _as_connect(error):
    status = Status.FromString(dict(error.trailing_metadata()).get("grpc-status-details-bin", b""))
    details = [
        {"type": each.TypeName(), "value": base64.b64encode(each.value).decode()}
        for each in status.details
    ]
    code = error.code().name.lower().replace("cancelled", "canceled")
    return json.dumps({"code": code, "message": error.details(), "details": details}).encode()


class FailingOverHttp(stages.Failing):
    """The server that fails on cue speaks only gRPC, so a relay stands in front of it."""

    def __init__(self):
        super().__init__()
        self._channel = self.enter_context(grpc.insecure_channel(self.connect["address"]))
        relay = self.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), _Relay))
        relay.call = self._call
        threading.Thread(target=relay.serve_forever, args=(0.01,), daemon=True).start()
        self.callback(relay.shutdown)
        self.url = f"http://127.0.0.1:{relay.server_port}"

    def _call(self, path, request):
        if path.endswith("/ResolveModel"):
            return Service(lambda: self._scripted.registry).resolve_model(request).payload
        return self._channel.unary_unary(path)(request)

    def streams(self, _):
        """There are none to count."""

    def requests(self, step):
        """Each step sends the whole history, so only their number holds."""
        super().requests({"count": step["count"]})


class OverHttp(Harness):
    @contextlib.contextmanager
    def _stage(self, kind):
        with FailingOverHttp() if kind == "scripted" else super()._stage(kind) as stage:
            stage.connect["address"] = stage.url
            yield stage


@pytest.fixture(scope="module")
def harnesses(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        yield OverHttp(stack, tmp_path_factory), Harness(stack, tmp_path_factory)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_answers_are_as_expected_and_the_same_as_over_grpc(harnesses, case):
    over_http, over_grpc = harnesses
    answers = over_http.play("typescript", case)
    if case["identical"]:
        assert not difference(answers, over_grpc.play("typescript", case), "answers", partial=False)
