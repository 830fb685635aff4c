"""The HTTP port of one worker, on its event loop. Importing this loads aiohttp."""

import asyncio
import contextlib
import logging
import socket
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import cast

from aiohttp import web
from aiohttp.http import HttpProcessingError

from callprep_server.rpc.credentials import Certificates
from callprep_server.rpc.scheduling import Scheduler
from callprep_server.runtime.ports import blaming
from callprep_server.runtime.settings import Address, Settings

_SENT_AT_ONCE = 256 * 1024  # Bytes of an answer.
SEND_SECONDS = 10.0  # A caller that takes longer over that many bytes is cut off.
_LOOK_SECONDS = 0.05  # Between two checks of whether a half-closed connection is idle.


class _Connection(web.RequestHandler):
    """aiohttp's connection, which also answers a caller that has closed its sending side."""

    opened = 0.0  # When its first request came.
    answering: web.BaseRequest | None = None
    may_half_close = True

    def eof_received(self) -> bool:  # type: ignore[override]
        is_plain = self.transport and not self.transport.get_extra_info("sslcontext")
        stays_open = bool(is_plain and self.may_half_close)
        if stays_open:
            self._close_when_idle(was_idle=False)
        return stays_open

    def _close_when_idle(self, was_idle: bool) -> None:
        """Close the connection once it is idle at two checks in a row.

        One is not enough, since a request that has just arrived has not reached its handler.
        """
        is_idle = not (self.answering and self.answering.content.is_eof())
        if self.transport and is_idle and was_idle:
            self.transport.close()
        elif self.transport:
            asyncio.get_running_loop().call_later(_LOOK_SECONDS, self._close_when_idle, is_idle)


class _Listener(web.Server):
    keepalive_timeout: float
    may_half_close: bool

    def __call__(self) -> _Connection:
        connection = _Connection(
            self,
            loop=asyncio.get_running_loop(),
            access_log=None,  # type: ignore[arg-type]
            auto_decompress=False,  # It would inflate a stranger's body too, and to any size.
            keepalive_timeout=self.keepalive_timeout,
        )
        connection.may_half_close = self.may_half_close
        return connection


class HttpServer:
    def __init__(
        self,
        answer: Callable[[web.BaseRequest], Awaitable[web.StreamResponse]],
        settings: Settings,
        draining: asyncio.Event,
        scheduler: Scheduler,
    ) -> None:
        self._answer = answer
        self._settings = settings
        self._draining = draining
        self._scheduler = scheduler
        self._calls = 0
        logging.getLogger("aiohttp.server").addFilter(_is_our_fault)
        listener = _Listener(self._handle, handler_cancellation=True)
        listener.keepalive_timeout = settings.connection_age
        # A caller that has left looks like one that has half-closed, and the proxy must then end
        # the provider's work.
        listener.may_half_close = not settings.proxy
        self._runner = web.ServerRunner(listener, shutdown_timeout=0.1)

    async def start(self, address: Address, certificates: Certificates | None) -> None:
        await self._runner.setup()
        tls = certificates.context() if certificates else None
        with blaming(address):
            if address.path:
                await web.UnixSite(self._runner, address.path, ssl_context=tls).start()
                return
            listener = socket.create_server(
                (address.host, address.port),
                family=address.family,
                reuse_port=self._settings.workers > 1,
                dualstack_ipv6=address.host == "::",
            )
            await web.SockSite(self._runner, listener, ssl_context=tls, backlog=4096).start()

    async def stop(self) -> None:
        """Close the port, and let the calls in flight finish."""
        for site in self._runner.sites:
            await site.stop()
        # aiohttp's own shutdown stops reading, so it would fail a request that is still arriving.
        deadline = monotonic() + self._settings.drain_timeout
        while self._calls and monotonic() < deadline:
            await asyncio.sleep(0.02)
        await self._runner.cleanup()

    def is_last(self, request: web.BaseRequest) -> bool:
        """Whether the request's connection is to close after its answer."""
        age = monotonic() - cast(_Connection, request.protocol).opened
        return self._draining.is_set() or age > self._settings.connection_age

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        connection = cast(_Connection, request.protocol)
        connection.opened, connection.answering = connection.opened or monotonic(), request
        self._calls += 1
        try:
            answer = await self._answer(request)
            if not isinstance(answer, web.Response):  # The proxy has relayed it.
                return answer
            body = answer.body if isinstance(answer.body, bytes) else b""
            is_large = len(body) > _SENT_AT_ONCE
            response = web.StreamResponse(headers=answer.headers) if is_large else answer
            if self.is_last(request):
                response.force_close()
            with contextlib.suppress(ConnectionError):
                if is_large:
                    await self._send_in_pieces(request, response, body)
                await response.prepare(request)
                await response.write_eof()
        finally:
            self._calls -= 1
            connection.answering = None
        return response

    async def _send_in_pieces(
        self, request: web.BaseRequest, response: web.StreamResponse, body: bytes
    ) -> None:
        """The body counts as in flight until the caller has taken it, or is cut off."""
        response.content_length = len(body)
        with self._scheduler.holding(len(body)):
            await response.prepare(request)
            try:
                for start in range(0, len(body), _SENT_AT_ONCE):
                    async with asyncio.timeout(SEND_SECONDS):
                        await response.write(body[start : start + _SENT_AT_ONCE])
            except TimeoutError:
                if request.transport:
                    request.transport.abort()
                raise ConnectionResetError from None


def _is_our_fault(record: logging.LogRecord) -> bool:
    """Filter out the errors that aiohttp logs when a caller sends what is not HTTP."""
    error = record.exc_info and record.exc_info[1]
    return not isinstance(error, HttpProcessingError | web.RequestPayloadError)
