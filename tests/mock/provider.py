"""A strict provider of all five APIs on a loopback port. It notes every request that it gets.

Each API key is one run: the model calls `read` for `steps` steps, and then says "Done". A request
is refused if its model is an alias, its history is unsound, or it is past `max_bytes`.
"""

import contextlib
import json
import re
import socket
import threading
import time
from collections import Counter
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

from tests.mock.apis import APIS


def read(page: int) -> str:
    """Read a page of the book."""
    return f"page {page} row of data\n" * 100


@dataclass
class Seen:
    """One request. `step` counts the answers that its key has had before."""

    target: str  # The path and query.
    headers: dict
    raw: bytes
    arrived: float
    key: str = ""
    step: int = 0
    api: object = None
    body: dict | None = None
    model: str = ""
    streamed: bool = False
    status: int = 0
    problem: str = ""  # Why it was refused, unless that was on cue.
    answered: float = 0


def _key(api, headers, query):
    names = (api.key_header, "authorization", "api-key")
    given = next(filter(None, map(headers.get, names)), "") or query.get("key", [""])[0]
    signed = re.match(r"AWS4-HMAC-SHA256 Credential=([^/]*)", given)
    return signed[1] if signed else given.removeprefix("Bearer ")


def _check(seen):
    assert seen.key, "there is no key"
    assert not re.match(r"[\w-]+:(?!\d)", seen.model), f"there is no model {seen.model}"
    seen.api.output_limit(seen.body)
    events = [e for e in seen.api.events(seen.body) if e[0] not in ("system", "developer")]
    assert events[0][0] == "user", "the first message must be the user's"
    assert events[-1][0] in ("user", "result"), "the last message must be the user's or a result"
    waiting = []
    for kind, value in events:
        if kind == "call":
            waiting.append(value)
        elif kind == "result":
            assert value in waiting, f"the result of {value} has no call"
            waiting.remove(value)
        else:
            assert value.strip(), "text must not be blank"
            assert not waiting, f"the call {waiting[0]} has no result"
    assert not waiting, f"the call {waiting[0]} has no result"


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(ConnectionError):  # A client may hang up at any time.
            super().handle()

    def _body(self):
        if hasattr(socket, "TCP_QUICKACK"):  # OkHttp holds a body's end until its start is acked.
            self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        if "chunked" not in self.headers.get("transfer-encoding", ""):
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def do_POST(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        seen = Seen(self.path, headers, self._body(), time.monotonic())
        seen.status, answer = self.server.answer(seen)
        seen.answered = time.monotonic()
        streamed = type(answer) is list
        chunks = answer if streamed else [json.dumps(answer).encode()]
        self.send_response(seen.status)
        self.send_header("content-type", seen.api.stream_type if streamed else "application/json")
        self.send_header("content-length", str(sum(map(len, chunks))))
        for name, value in self.server.headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.writelines(chunks)

    do_GET = do_POST

    def log_message(self, *_):
        pass


class Provider(ThreadingHTTPServer):
    """Use it in a `with`. `cues` are for the next sound requests: a status, "too long" or None."""

    request_queue_size = 128

    def __init__(self, steps=50, max_bytes=60_000):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.steps, self.max_bytes = steps, max_bytes
        self.seen, self.cues = [], []
        self.headers = {}  # For every answer.
        self._answers = Counter()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def cue(self, seen):
        return self.cues.pop(0) if self.cues else None

    def answer(self, seen):
        """A status, with a JSON value or a list of chunks."""
        self.seen.append(seen)
        url = urlsplit(seen.target)
        matches = ((api, api.path.search(unquote(url.path))) for api in APIS)
        api, match = next((pair for pair in matches if pair[1]), (None, None))
        if not api:
            seen.problem = "there is no such path"
            return 404, {"error": {"message": seen.problem}}
        seen.api, seen.key = api, _key(api, seen.headers, parse_qs(url.query))
        seen.step = self._answers[seen.key]
        try:
            seen.body = json.loads(seen.raw)
            said = match.groupdict() or seen.body
            seen.model, seen.streamed = said["model"], bool(said.get("stream"))
            _check(seen)
        except (AssertionError, LookupError, TypeError, ValueError) as error:
            seen.problem = f"invalid request: {error!r}"
            return 400, api.error(seen.problem)
        tokens = len(seen.raw) // 4
        if len(seen.raw) > self.max_bytes:
            seen.problem = f"too long: {len(seen.raw)} bytes"
            return 400, api.too_long(tokens, self.max_bytes // 4)
        if (cue := self.cue(seen)) == "too long":
            return 400, api.too_long(tokens, tokens * 9 // 10)
        if cue:
            return cue, api.error("On cue")
        self._answers[seen.key] += 1
        answer = api.answer(seen.model, seen.step + 1 if seen.step < self.steps else 0)
        return 200, api.stream(answer) if seen.streamed else answer
