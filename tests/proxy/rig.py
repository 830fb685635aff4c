"""A real `callprep proxy` in front of providers on loopback, and plain requests to it."""

import contextlib
import http.client
import json
import queue
import socket
import threading

from callprep_server.registry.endpoints import BUILT_IN
from tests.support.serving import serving

MESSAGES = "/anthropic/v1/messages"


def config(folder, url, **more):
    """A config in which every built-in provider is at `url`, so none can be reached for real."""
    providers = {name: {"baseUrl": f"{url}/{name}/v1"} for name in BUILT_IN}
    providers["google"] = {"baseUrl": f"{url}/google/v1beta"}
    (path := folder / "models.yaml").write_text(json.dumps({"providers": providers | more}))
    return path


def proxying(*flags, env=None):
    return serving(*flags, env=env, subcommand="proxy")


def history(steps, model="claude-sonnet-4-5", task="Read the book."):
    messages = [{"role": "user", "content": task}]
    for page in range(steps):
        call = {"type": "tool_use", "id": f"c{page}", "name": "read", "input": {"page": page}}
        text = f"page {page} row of data\n" * 100
        result = {"type": "tool_result", "tool_use_id": f"c{page}", "content": text}
        messages += [
            {"role": "assistant", "content": [call]},
            {"role": "user", "content": [result]},
        ]
    return {"model": model, "max_tokens": 100, "messages": messages}


def send(proxy, path, body=None, headers=None, method="POST"):
    """The connection, with its request sent."""
    connection = http.client.HTTPConnection(proxy.address, timeout=10)
    body = json.dumps(body).encode() if isinstance(body, dict) else body
    connection.request(method, path, body, {"x-api-key": "callers-key"} | (headers or {}))
    return connection


def ask(*arguments, **keywords):
    """The answer, with its bytes as `body`."""
    with contextlib.closing(send(*arguments, **keywords)) as connection:
        answer = connection.getresponse()
        answer.body = answer.read()
    return answer


class ByHand:
    """A provider whose side of each connection the test writes itself."""

    def __init__(self):
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self._calls = queue.Queue()
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                self._calls.put(self._listener.accept()[0])

    def take(self):
        """The next connection, with its request read."""
        peer = self._calls.get(timeout=10)
        peer.settimeout(10)
        with peer.makefile("rb") as reader:
            reader.readline()
            reader.read(int(http.client.parse_headers(reader).get("content-length", 0)))
        return peer

    def open_stream(self, first):
        peer = self.take()
        head = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n"
        peer.sendall(head + b"transfer-encoding: chunked\r\n\r\n" + chunk(first))
        return peer

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)
