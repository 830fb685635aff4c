"""The unary RPCs over HTTP, by the Connect protocol: https://connectrpc.com/docs/protocol.

A request goes through the same `Shell` as a gRPC call, so tokens, limits, scheduling, metrics and
draining are written once. Its body is neither read nor inflated until it has been admitted.
"""

import asyncio
import base64
import re
import zlib
from collections.abc import AsyncIterator, Callable
from time import monotonic
from typing import Any

from aiohttp import HttpVersion11, web
from google.protobuf import json_format
from grpc import StatusCode

from callprep_server import limits
from callprep_server.codec import jsontext
from callprep_server.errors import Refusal, invalid
from callprep_server.rpc.origins import Origins
from callprep_server.rpc.protojson import in_json
from callprep_server.rpc.servicer import (
    SERVICE_NAME,
    STREAM_METHODS,
    UNARY_METHODS,
    hasty_work_of,
    work_of,
)
from callprep_server.rpc.shell import Recorder, Shell, Unary
from callprep_server.rpc.statuses import CODES, status_of
from callprep_server.service import Service

_JSON, _PROTOBUF = "application/json", "application/proto"
_ENCODINGS = ("identity", "gzip", "deflate")
_INFLATED_AT_ONCE = 256 * 1024  # Bytes: about a millisecond of the event loop.
_CORS_HEADERS = (
    "authorization, connect-protocol-version, connect-timeout-ms, content-encoding, content-type, "
    "baggage, traceparent, tracestate, x-user-agent"
)
_HTTP_STATUSES = {
    StatusCode.INVALID_ARGUMENT: 400,
    StatusCode.FAILED_PRECONDITION: 400,
    StatusCode.UNAUTHENTICATED: 401,
    StatusCode.PERMISSION_DENIED: 403,
    StatusCode.NOT_FOUND: 404,
    StatusCode.RESOURCE_EXHAUSTED: 429,
    StatusCode.INTERNAL: 500,
    StatusCode.UNIMPLEMENTED: 501,
    StatusCode.UNAVAILABLE: 503,
    StatusCode.DEADLINE_EXCEEDED: 504,
}


class HttpCall:
    """An HTTP request, as the shell expects a call. Its status is made from its reply."""

    def __init__(self, request: web.BaseRequest) -> None:
        self._request = request
        self._reading: asyncio.Timeout | None = None
        timeout = request.headers.get("Connect-Timeout-Ms", "")
        self._bad_timeout = not re.fullmatch("[0-9]{0,10}", timeout)
        timed = timeout and not self._bad_timeout
        self._deadline = monotonic() + int(timeout) / 1000 if timed else None

    def invocation_metadata(self) -> list[tuple[str, str]]:
        return [(name.lower(), value) for name, value in self._request.headers.items()]

    def time_remaining(self) -> float | None:
        return None if self._deadline is None else max(0, self._deadline - monotonic())

    async def read(self) -> bytes | None:
        """The body, or None if the read is aborted."""
        if self._bad_timeout:
            raise invalid("connect-timeout-ms", "must be a whole number of up to 10 digits")
        request = self._request
        _check_size(request.content_length or 0)
        ask_for_body(request)
        body: AsyncIterator[bytes] = request.content.iter_any()
        chunks, size = [], 0
        try:
            async with asyncio.timeout(None) as self._reading:
                async for chunk in body if _encoding(request) == "identity" else _inflated(body):
                    _check_size(size := size + len(chunk))
                    chunks.append(chunk)
        except TimeoutError:
            return None
        except (web.RequestPayloadError, zlib.error):
            problem = "request: the body is cut short, or not in its content-encoding"
            raise Refusal("MALFORMED", problem, field="request") from None
        finally:
            self._reading = None
        return b"".join(chunks)

    async def abort(self, code: StatusCode, details: str, /) -> None:
        """End the read. `Arrivals`, which asked for that, then refuses the call."""
        if self._reading and not self._reading.expired():
            self._reading.reschedule(0)

    def done(self) -> bool:
        return False

    def details(self) -> str:
        return ""

    def _ignore(self, _: Any, /) -> None: ...

    set_code = set_details = set_trailing_metadata = _ignore


class Endpoints:
    """Answers every request to the HTTP port."""

    def __init__(
        self,
        service: Service,
        shell: Shell,
        recorder: Callable[[str], Recorder],
        origins: Origins,
        draining: asyncio.Event,
    ) -> None:
        self._origins = origins
        self._draining = draining
        self._methods: dict[str, tuple[Recorder, dict[str, Unary]]] = {}
        for name in UNARY_METHODS:
            work, hasty = work_of(service, name), hasty_work_of(service, name)
            record = recorder(name)
            handlers = {
                _PROTOBUF: shell.unary(work, record, hasty),
                _JSON: shell.unary(in_json(name, work), record, hasty and in_json(name, hasty)),
            }
            self._methods[f"/{SERVICE_NAME}/{name}"] = record, handlers

    async def answer(self, request: web.BaseRequest) -> web.Response:
        origin = request.headers.get("Origin")
        try:
            self._origins.check(origin, request.headers.get("Host"))
        except Refusal as refusal:
            if method := self._methods.get(request.path):
                method[0](HttpCall(request), 0.0, refusal)
            return _refused(refusal)
        response = await self._route(request)
        if origin:
            response.headers.update({"Access-Control-Allow-Origin": origin, "Vary": "Origin"})
        return response

    async def _route(self, request: web.BaseRequest) -> web.Response:
        if request.path == "/healthz":
            return health(self._draining)
        if request.path not in self._methods:
            problem = f"HTTP serves POST /{SERVICE_NAME}/NAME, for {', '.join(UNARY_METHODS)}"
            is_stream = request.path.removeprefix(f"/{SERVICE_NAME}/") in STREAM_METHODS
            return _error(StatusCode.UNIMPLEMENTED, problem, status=501 if is_stream else 404)
        if request.method == "OPTIONS":
            return _preflight(request)
        if request.method != "POST":
            response = _error(StatusCode.UNIMPLEMENTED, "use POST", status=405)
            response.headers["Allow"] = "POST"
            return response
        if not (handle := self._methods[request.path][1].get(request.content_type)):
            problem = f"send `content-type: {_JSON}` or `{_PROTOBUF}`"
            response = _error(StatusCode.INVALID_ARGUMENT, problem, status=415)
            response.headers["Accept-Post"] = f"{_JSON}, {_PROTOBUF}"
            return response
        if _encoding(request) not in _ENCODINGS:
            response = _error(StatusCode.UNIMPLEMENTED, "send `content-encoding: gzip`, or none")
            response.headers["Accept-Encoding"] = "gzip"
            return response
        return await _call(handle, request)


def health(draining: asyncio.Event) -> web.Response:
    if draining.is_set():
        return web.Response(status=503, text="NOT_SERVING\n")
    return web.Response(text="SERVING\n")


async def _call(handle: Unary, request: web.BaseRequest) -> web.Response:
    call = HttpCall(request)
    try:
        async with asyncio.timeout(call.time_remaining()):
            reply = await handle(call)
    except TimeoutError:
        return _error(StatusCode.DEADLINE_EXCEEDED, "the call's deadline has passed")
    if isinstance(reply, Refusal):
        return _refused(reply)
    return web.Response(body=reply.payload, content_type=request.content_type)


def _encoding(request: web.BaseRequest) -> str:
    return request.headers.get("Content-Encoding", "").lower() or "identity"


def ask_for_body(request: web.BaseRequest) -> None:
    """Send `100 Continue` if asked to: a caller such as curl holds a large body back until then."""
    expects = request.headers.get("Expect", "").lower() == "100-continue"
    if expects and request.version == HttpVersion11 and request.transport:
        request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")


async def _inflated(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Inflate in small steps, so that other calls go on and the reader can stop at its limit."""
    inflater, size = zlib.decompressobj(32 + zlib.MAX_WBITS), 0  # It takes either header.
    async for chunk in chunks:
        _check_size(size := size + len(chunk))
        while piece := inflater.decompress(chunk, _INFLATED_AT_ONCE):
            yield piece
            chunk = inflater.unconsumed_tail
            await asyncio.sleep(0)
        if inflater.unused_data:
            raise zlib.error("there is more after its end")
    if not inflater.eof:
        raise zlib.error("it has no end")


def _check_size(size: int) -> None:
    limits.check("bytes in a request", size, limits.MAX_REQUEST_BYTES)


def _preflight(request: web.BaseRequest) -> web.Response:
    headers = {
        "Access-Control-Allow-Methods": "POST",
        "Access-Control-Allow-Headers": _CORS_HEADERS,
        "Access-Control-Max-Age": "7200",
    }
    if "Access-Control-Request-Private-Network" in request.headers:
        headers["Access-Control-Allow-Private-Network"] = "true"
    return web.Response(status=204, headers=headers)


def _refused(refusal: Refusal) -> web.Response:
    status, info = status_of(refusal)
    detail = {
        "type": info.DESCRIPTOR.full_name,
        "value": base64.b64encode(info.SerializeToString()).decode().rstrip("="),
        "debug": json_format.MessageToDict(info),
    }
    response = _error(CODES[refusal.reason], status.message, details=[detail])
    if refusal.reason == "UNAUTHENTICATED":
        response.headers["WWW-Authenticate"] = "Bearer"
    return response


def _error(code: StatusCode, message: str, status: int = 0, **more: object) -> web.Response:
    body = jsontext.encode({"code": code.name.lower(), "message": message, **more})
    return web.Response(status=status or _HTTP_STATUSES[code], body=body, content_type=_JSON)
