"""The servers that cases name. Each gives the keys to connect with, and the harness's own steps."""

import contextlib
import json
import tempfile
import time
from pathlib import Path
from urllib.parse import unquote

import grpc

from callprep.v1.pruning_pb2 import PruneStreamRequest
from callprep_server.registry import load
from callprep_server.rpc.statuses import CODES
from tests.client.conftest import Scripted
from tests.mock.apis import APIS
from tests.mock.provider import Provider
from tests.support.certificates import Authority
from tests.support.data import ROOT
from tests.support.serving import eventually, serving

_CONFIG = ("--config", ROOT / "examples/models.yaml")
_IDLE_SECONDS = 0.3
_HANG_SECONDS = 3
_COMPARED_HEADERS = (
    *("authorization", "x-api-key", "api-key", "x-goog-api-key", "cookie", "x-tenant"),
    *("anthropic-beta", "anthropic-version"),
)
_TOKEN = "conformance-token-0123456789abcdef"


class Shared:
    """A server that cases leave as they found it."""

    def __init__(self, stack, kind, folder):
        flags, self.connect = [], {}
        if kind != "plain":
            authority = Authority(folder)
            pair = authority.issue("server", ["callprep.test"] if kind == "mutual" else [])
            flags = ["--tls-cert", pair.cert_file, "--tls-key", pair.key_file]
            self.connect = {"caFile": str(authority.ca_file)}
        if kind == "secure":
            (folder / "tokens").write_text(_TOKEN)
            flags += ["--token-file", folder / "tokens"]
            self.connect["token"] = _TOKEN
        if kind == "mutual":
            flags += ["--tls-client-ca", authority.ca_file]
            cert, key = map(str, authority.issue("client"))
            self.connect |= {"certFile": cert, "keyFile": key, "serverName": "callprep.test"}
        server = stack.enter_context(serving(*_CONFIG, "--http-listen", "127.0.0.1:0", *flags))
        self.connect["address"] = server.address
        self.url = f"{'http' if kind == 'plain' else 'https'}://{server.http_address}"


class Own(contextlib.ExitStack):
    """A server that one case may kill."""

    def __init__(self):
        super().__init__()
        self._start("127.0.0.1:0", "127.0.0.1:0")
        self.url = f"http://{self._server.http_address}"
        self.connect = {"address": self._server.address}

    def _start(self, address, http_address):
        flags = ("--stream-idle", _IDLE_SECONDS, "--metrics-listen", "127.0.0.1:0")
        ports = ("--listen", address, "--http-listen", http_address)
        self._server = self.enter_context(serving(*_CONFIG, *ports, *flags))

    def stop(self, _):
        self._server.process.kill()
        self._server.process.wait()

    def restart(self, step):
        self.stop(step)
        self._start(self._server.address, self._server.http_address)

    def idle(self, _):
        time.sleep(2 * _IDLE_SECONDS)  # The gauge lags, and may not have counted the stream yet.
        eventually(lambda: self._server.metric("callprep_streams") == 0)


class Failing(contextlib.ExitStack):
    """The service behind a server that fails on cue."""

    def __init__(self):
        super().__init__()
        self._scripted = Scripted()
        self.callback(lambda: self._scripted.server.stop(None).wait())
        self.connect = {"address": self._scripted.address}

    def fail(self, step):
        self._scripted.faults = [
            fault if fault in (*CODES, "hang") else grpc.StatusCode[fault] for fault in step["with"]
        ]

    def kill(self, _):
        self._scripted.kill()

    def freeze(self, _):
        self._scripted.state = "hang"

    def slow(self, _):
        self._scripted.state = "slow"

    def revive(self, _):
        self._scripted.state = None

    def reload(self, step):
        config = Path(self.enter_context(tempfile.TemporaryDirectory()), "models.yaml")
        config.write_text(json.dumps(step["config"]))
        self._scripted.registry = load(config)

    def streams(self, step):
        requests = map(PruneStreamRequest.FromString, self._scripted.requests)
        assert sum(request.HasField("start") for request in requests) == step["count"]

    def requests(self, step):
        assert len(self._scripted.requests) == step["count"]
        if "lastBytesUnder" in step:
            assert len(self._scripted.requests[-1]) < step["lastBytesUnder"]
        if "without" in step:
            assert step["without"].encode() not in b"".join(self._scripted.requests)


class _Cued(Provider):
    """The strict provider, which also takes requests that are no model calls, and more cues."""

    def __init__(self):
        super().__init__(steps=10**9, max_bytes=10**9)

    def answer(self, seen):
        cue = self.cues[0] if self.cues else None
        status, answer = super().answer(seen)
        if status == 404 and not seen.api:
            seen.api, seen.body = APIS[0], json.loads(seen.raw)
            cue = self.cue(seen)
            status, answer = cue or 200, {}
        if status == 400 and seen.problem:
            return status, answer
        if cue == "hang":
            time.sleep(_HANG_SECONDS)
        if cue in ("hang", "drop"):
            raise ConnectionError
        if type(cue) is dict and "events" in cue:
            return 200, [f"{event}\n\n".encode() for event in cue["events"]]
        return (cue["status"], cue["body"]) if type(cue) is dict else (status, answer)


class Providers(contextlib.ExitStack):
    """The two mock providers of a case that has `post` steps: the application's, and another."""

    def __init__(self, case):
        super().__init__()
        needed = any(step.get("op") == "post" for step in case["steps"])
        self._mocks = {name: self.enter_context(_Cued()) for name in ("sent", "away") if needed}

    def located(self, steps):
        """The steps, with the providers' URLs filled in."""
        if not self._mocks:
            return steps
        text = json.dumps(steps).replace("$AWAY", self._mocks["away"].url)
        return json.loads(text.replace("$HOME", self._mocks["sent"].url))

    def expect(self, step):
        """Take the harness's own keys out of a step, and give what each provider must get."""
        if "path" in step:
            home, away = self._mocks.values()
            step["url"], home.cues = home.url + step.pop("path"), step.pop("cues", [])
            away.cues, home.headers = step.pop("awayCues", []), step.pop("answerHeaders", {})
            away.headers = home.headers
        for mock in self._mocks.values():
            mock.seen.clear()
        if step.pop("anyRequests", False):
            return None
        return {name: step.pop(name, []) for name in self._mocks}

    def await_callprep(self, runner):
        """Wait until the runner's adapter has found callprep back."""
        body = {"model": "probe", "input": "Hi"}
        line = {"op": "post", "url": f"{self._mocks['sent'].url}/v1/embeddings", "body": body}
        line["headers"] = {"content-type": "application/json"}
        self._mocks["sent"].cues = []
        eventually(lambda: not runner.ask(line)["result"]["outage"])

    def compared(self):
        """What must be alike, in every language, of the requests that the providers have got."""
        return [
            {"host": name, "target": unquote(seen.target), "body": seen.body}
            | {header: seen.headers.get(header) for header in _COMPARED_HEADERS}
            for name, mock in self._mocks.items()
            for seen in mock.seen
        ]

    def got(self):
        """What each provider has got since."""
        return {
            name: [vars(seen) | _parts(seen) for seen in mock.seen]
            for name, mock in self._mocks.items()
        }


def _parts(seen):
    body = seen.body or {}
    history = next(filter(None, map(body.get, ("messages", "input", "contents"))), [])
    sizes = {"historyLength": len(history), "shorterThan": len(seen.raw)}
    return {"history": history, "fields": body, **sizes}
