"""The adapter as a client of httpx2 or httpx, which have the same API.

Answers pass through unread, but for errors and a stream's opening events. A call that the adapter
itself fails gets an answer in the providers' shape of an error, since the SDKs report any exception
from their HTTP client as a connection error, without its words.
"""

import importlib
from collections.abc import AsyncIterator, Iterator
from http.cookiejar import CookieJar, DefaultCookiePolicy
from importlib.util import find_spec
from typing import Any

from callprep._adapter.calls import Adapter
from callprep._adapter.opening import Opening
from callprep._adapter.outgoing import Outgoing
from callprep._transport import Steps, run, run_async
from callprep.errors import CallprepError, failure, invalid

_LIBRARIES = ("httpx2", "httpx")


class _HttpTransport:
    """Sends through a plain client, which brings the proxies that the environment names."""

    def __init__(self, library: Any, adapter: Adapter, plain: Any, stream: type) -> None:
        self._library, self._adapter, self._plain, self._stream = library, adapter, plain, stream

    def _handle(self, given: Any, read: str, close: str) -> Steps[Any]:
        if not (
            call := self._adapter.call(given.method, str(given.url), given.headers.multi_items())
        ):
            return (yield self._plain.send(given, stream=True))
        try:
            request: Outgoing | None = yield from call.start((yield getattr(given, read)()))
        except CallprepError as error:
            return self._refusal(error)
        while request:
            response = None
            try:
                response = yield self._plain.send(self._built(request, given), stream=True)
                # The SDK would follow a redirect with the first provider's key.
                for name in ("location", "set-cookie") if request.foreign else ():
                    response.headers.pop(name, None)
                error_body = b""
                if response.is_error:
                    error_body = yield getattr(response, read)()
                elif response.headers.get("content-type", "").startswith("text/event-stream"):
                    response, error_body = yield from self._opened(response)
                if not (error_body or response.is_error):
                    call.accepted()
                    return response
                request = yield from call.again(response.status_code, error_body)
            except BaseException as error:
                if response:
                    yield getattr(response, close)()
                if not (self._is_lost(error) and (request := (yield from call.again(0, b"")))):
                    raise
            else:
                if request:
                    yield getattr(response, close)()
        return response

    def _opened(self, response: Any) -> Steps[tuple[Any, bytes]]:
        """Read a stream's opening events. Give the answer, still whole, and any error event."""
        opening, stream = Opening(), self._stream(response)
        while (chunk := (yield stream.next_chunk())) and opening.goes_on(chunk):
            pass
        stream.held = bytes(opening.held)
        headers = response.headers.copy()
        if headers.pop("content-encoding", None):  # The chunks are decoded.
            headers.pop("content-length", None)
        again = self._library.Response(
            response.status_code, headers=headers, stream=stream, extensions=response.extensions
        )
        return again, opening.error

    def _is_lost(self, error: BaseException) -> bool:
        """Whether the provider gave no answer in time. A full pool is not its fault."""
        names = ("NetworkError", "TimeoutException", "RemoteProtocolError", "ProxyError")
        kinds = tuple(getattr(self._library, name) for name in names)
        return isinstance(error, kinds) and not isinstance(error, self._library.PoolTimeout)

    def _built(self, request: Outgoing, given: Any) -> Any:
        extensions = given.extensions
        if request.foreign:  # Other extensions, such as a name for TLS, are for the first host.
            extensions = {key: value for key, value in extensions.items() if key == "timeout"}
        headers = self._library.Headers(request.headers, encoding=given.headers.encoding)
        return self._library.Request(
            "POST", request.url, headers=headers, content=request.body, extensions=extensions
        )

    def _refusal(self, error: CallprepError) -> Any:
        status, body = refusal(error)
        return self._library.Response(status, json=body, extensions={"callprep_error": error})


def refusal(error: CallprepError) -> tuple[int, dict[str, Any]]:
    """The status and the body of the answer to a call that callprep fails."""
    fields = {"message": f"callprep: {error}", "type": "callprep_error", "code": error.reason}
    body = {"type": "error", "error": fields | {"status": error.code.name}}
    return 503 if error.reason == "UNAVAILABLE" else 400, body


class _BlockingStream:
    """What was `held` back of an answer, and then the rest."""

    def __init__(self, response: Any) -> None:
        self.held, self._chunks, self.close = b"", response.iter_bytes(), response.close

    def next_chunk(self) -> bytes:
        return next(self._chunks, b"")

    def __iter__(self) -> Iterator[bytes]:
        yield self.held
        yield from self._chunks


class _AsyncStream:
    def __init__(self, response: Any) -> None:
        self.held, self._chunks, self.aclose = b"", response.aiter_bytes(), response.aclose

    async def next_chunk(self) -> bytes:
        return await anext(self._chunks, b"")

    async def __aiter__(self) -> AsyncIterator[bytes]:
        yield self.held
        async for chunk in self._chunks:
            yield chunk


class _Blocking(_HttpTransport):
    def handle_request(self, request: Any) -> Any:
        return run(self._handle(request, "read", "close"))

    def close(self) -> None:
        self._plain.close()


class _Async(_HttpTransport):
    async def handle_async_request(self, request: Any) -> Any:
        return await run_async(self._handle(request, "aread", "aclose"))

    async def aclose(self) -> None:
        await self._plain.aclose()


def _library(name: str | None, transport: object) -> Any:
    if name is None:
        homes = {each.__module__.partition(".")[0] for each in type(transport).__mro__}
        name = next((each for each in _LIBRARIES if each in homes), None)
    if name not in (*_LIBRARIES, None):
        raise invalid("library", f"must be {' or '.join(_LIBRARIES)}")
    for each in [name] if name else _LIBRARIES:
        if find_spec(each):
            return importlib.import_module(each)
    raise failure("FAILED_PRECONDITION", f"http_client needs `pip install {name or 'httpx2'}`")


def client(adapter: Adapter, name: str | None, transport: object, is_async: bool) -> Any:
    """A client with the defaults that the OpenAI and Anthropic SDKs give their own."""
    library = _library(name, transport)
    kind, ours, base = (
        (library.AsyncClient, _Async, library.AsyncBaseTransport)
        if is_async
        else (library.Client, _Blocking, library.BaseTransport)
    )
    streams = (
        (_AsyncStream, library.AsyncByteStream)
        if is_async
        else (_BlockingStream, library.SyncByteStream)
    )
    if not isinstance(transport, base | None):
        raise invalid("transport", f"must be a {base.__name__} of {library.__name__}")
    limits = library.Limits(max_connections=1000, max_keepalive_connections=100)
    # Callers share an adapter, so one's cookie would go out with another's key.
    no_cookies = CookieJar(DefaultCookiePolicy(allowed_domains=[]))
    plain = kind(transport=transport, limits=limits, cookies=no_cookies)
    stream = type("CallprepStream", streams, {})
    return kind(
        transport=type("CallprepTransport", (ours, base), {})(library, adapter, plain, stream),
        cookies=no_cookies,
        timeout=library.Timeout(600, connect=5),
        follow_redirects=True,
    )
