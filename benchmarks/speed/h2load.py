"""Repeat one request with h2load, which drives gRPC and HTTP/1.1 alike and costs little itself.

h2load does not read gRPC's status, so a round counts only if every answer had the expected length.
"""

import re
import subprocess
import tempfile
from pathlib import Path

from benchmarks.speed.measuring import Driver, Round
from benchmarks.speed.servers import Server

_HTTP = ["--h1", "-H", "content-type: application/json"]
_GRPC = ["-H", "content-type: application/grpc", "-H", "te: trailers"]


def grpc(server: Server, path: str, request: bytes, answer: bytes, callers: int) -> Driver:
    framed = b"\0" + len(request).to_bytes(4) + request
    return _driver(f"http://{server.address}{path}", _GRPC, framed, 5 + len(answer), callers)


def http(server: Server, path: str, request: bytes, answer: bytes, callers: int) -> Driver:
    return _driver(f"http://{server.address}{path}", _HTTP, request, len(answer), callers)


def _driver(url: str, flags: list[str], body: bytes, answer_bytes: int, callers: int) -> Driver:
    rate = 0.0

    def run(calls: int) -> Round:
        nonlocal rate
        with tempfile.TemporaryDirectory() as folder:
            data, log = Path(folder, "data"), Path(folder, "log")
            data.write_bytes(body)
            command = ["h2load", f"-n{calls}", f"-c{callers}", f"-d{data}", f"--log-file={log}"]
            output = subprocess.check_output([*command, *flags, url], text=True, timeout=120)
            rows = sorted(tuple(map(int, line.split())) for line in log.read_text().splitlines())
        received = re.search(r"\((\d+)\) data", output)
        if not received or int(received[1]) != calls * answer_bytes:
            raise SystemExit(f"some calls to {url} failed:\n{output}")
        seconds = (max(start + took for start, _, took in rows) - rows[0][0]) / 1e6
        rate = calls / seconds
        # A connection's first call also pays for opening it.
        return Round([took / 1e6 for _, _, took in rows[callers:]], calls, seconds)

    def drive(seconds: float) -> Round:
        if not rate:
            run(3 * callers)
        return run(max(3 * callers, round(rate * seconds)))

    return drive
