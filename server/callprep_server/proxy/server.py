"""Answer every request to the proxy's port: admit it, have it prepared, and pass it on."""

import asyncio
import contextlib
import json
import logging
import re
import time
from urllib.parse import unquote, urlsplit

import aiohttp
from aiohttp import web

from callprep._adapter import outage_body, rules
from callprep._adapter.calls import Adapter, Call
from callprep._adapter.http import refusal
from callprep._adapter.opening import Opening
from callprep._adapter.outgoing import Outgoing
from callprep._adapter.rules import RULES
from callprep._connection import Connection
from callprep._grpc_asyncio import AsyncRotation
from callprep._transport import Replica, Steps, run_async
from callprep.errors import CallprepError, failure, invalid
from callprep.v1 import prepare_pb2 as pb
from callprep_server.errors import Refusal
from callprep_server.proxy import backends, upstream
from callprep_server.proxy.accounts import Accounts, Ends, PassedCall
from callprep_server.rpc.arrivals import Arrivals
from callprep_server.rpc.connect import HttpCall, ask_for_body, health
from callprep_server.rpc.origins import Origins
from callprep_server.rpc.scheduling import Scheduler
from callprep_server.runtime.http import HttpServer
from callprep_server.runtime.metrics import ProxyTotals
from callprep_server.runtime.settings import Settings
from callprep_server.runtime.watched import WatchedFiles

_TARGET = re.compile(r"/([^/?#]*)([^?#]*)(\?[^#]*)?")
_MODEL = re.compile(rb'"model"\s*:\s*"([^"\\]{1,1024})"')
SESSION_HEADERS = (
    *("x-claude-code-session-id", "session-id", "session_id"),
    *("x-session-id", "x-session-affinity"),
)
_STATUSES = {
    "UNAUTHENTICATED": 401,
    "ORIGIN_NOT_ALLOWED": 403,
    "NOT_FOUND": 404,
    "LIMIT_EXCEEDED": 413,
    "UNIMPLEMENTED": 426,  # On this, Codex gives up its WebSocket and posts whole histories.
    "OVERLOADED": 429,
    "NO_ANSWER": 502,
}
# How long to watch a stream's opening: the Responses API says "too long" just after it opens.
_TOO_LONG_SECONDS = 1.0

_log = logging.getLogger(__name__)


class Proxy:
    """The port of one worker."""

    def __init__(
        self,
        settings: Settings,
        files: WatchedFiles,
        own: backends.InProcess,
        arrivals: Arrivals,
        scheduler: Scheduler,
        draining: asyncio.Event,
        totals: ProxyTotals,
    ) -> None:
        proxy = settings.proxy
        assert proxy
        self._settings, self._own_urls, self._files = settings, proxy.own_urls, files
        self._arrivals, self._draining = arrivals, draining
        self._origins = Origins((), any_host=settings.takes_any_host(settings.listen))
        server = proxy.servers and AsyncRotation(Connection(proxy.servers, proxy.connection))
        self._adapter = Adapter(server or own, proxy.options)
        self._providers = (
            backends.ServersProviders(server)
            if server
            else backends.OwnProviders(files.config.current)
        )
        self._accounts = Accounts(totals, files.config.current, proxy.record, self._adapter.shadow)
        self._upstream = upstream.Upstream()
        self._http = HttpServer(self._answer, settings, draining, scheduler)

    async def start(self) -> None:
        await self._http.start(self._settings.listen, self._files.certificates)

    async def stop(self) -> None:
        await self._http.stop()
        await self._upstream.close()
        await run_async(self._adapter.transport.close())
        self._accounts.close()

    async def _answer(self, request: web.BaseRequest) -> web.StreamResponse:
        try:
            self._keep_pages_out(request)
            if request.path == "/healthz":
                return health(self._draining)
            self._admit(request)
            return await self._pass_on(request, await self._url(request.raw_path))
        except Refusal as refused:
            error = backends.error_of(refused)
        except CallprepError as failed:
            error = failed
        except aiohttp.ClientError as lost:  # Its text may hold the URL, and so a key.
            cause = type(lost).__name__
            error = failure("UNAVAILABLE", f"the provider gave no answer: {cause}", "NO_ANSWER")
        level = logging.INFO if error.reason == "UNIMPLEMENTED" else logging.WARNING
        _log.log(level, "a request failed", extra={"fields": {"reason": error.reason}})
        status, body = refusal(error)
        return web.json_response(body, status=_STATUSES.get(error.reason, status))

    def _keep_pages_out(self, request: web.BaseRequest) -> None:
        # A page's GET may have no `Origin`, but a browser still says where it came from.
        if "Origin" in request.headers or request.headers.get("Sec-Fetch-Site", "none") != "none":
            raise Refusal("ORIGIN_NOT_ALLOWED", "a web page may not call the proxy")
        self._origins.check(None, request.headers.get("Host"))

    def _admit(self, request: web.BaseRequest) -> None:
        if tokens := self._files.tokens:
            if not (token := request.headers.get(upstream.TOKEN_HEADER)):
                problem = f"send the proxy's token, as `{upstream.TOKEN_HEADER}: TOKEN`"
                raise Refusal("UNAUTHENTICATED", problem)
            tokens.check([("authorization", f"Bearer {token}")])
        for name in (RULES.version_header, RULES.beta_header):
            if not "".join(request.headers.getall(name, ())).isascii():
                raise invalid(name, "must be ASCII")
        if request.headers.get("Upgrade", "").lower() == "websocket":
            raise failure("UNIMPLEMENTED", "the proxy takes no WebSocket; use HTTP")

    async def _url(self, target: str) -> str:
        if target.isascii() and (found := _TARGET.fullmatch(target)):
            name, path, query = unquote(found[1]), found[2], found[3] or ""
            path = path.rstrip("/") if rules.route_of(path.rstrip("/")) else path
            if base_url := self._own_urls.get(name) or await self._providers.base_url(name):
                return upstream.url_under(base_url, path, name in self._own_urls) + query
        problem = "the path must start with a provider that has a base URL, as in /openai/v1"
        raise failure("NOT_FOUND", problem)

    async def _pass_on(self, request: web.BaseRequest, url: str) -> web.StreamResponse:
        headers = upstream.passed(request.headers)
        session = next(filter(None, map(request.headers.get, SESSION_HEADERS)), "")
        session = session if session.isascii() else ""
        found = rules.route_of(urlsplit(url).path) if request.method == "POST" else None
        is_model_call = bool(found and not found[0].kind)
        if is_model_call:  # Ask for no compression, so that its errors and usage can be read.
            headers = [pair for pair in headers if pair[0] != "accept-encoding"]
            headers.append(("accept-encoding", "identity"))
        if not (found and (call := self._adapter.call(request.method, url, headers, session))):
            if is_model_call:
                _note_unprepared("CONTENT_ENCODING")
                self._accounts.note_unread()
            ask_for_body(request)
            content = request.content if request.body_exists else None
            async with await self._upstream.send(request.method, url, headers, content) as answer:
                return await self._relay(request, answer)

        started, body = time.time(), await self._arrivals.read(HttpCall(request))
        assert isinstance(body, bytes)
        route, at = found
        try:
            first = await run_async(call.start(body))
        except CallprepError as error:
            if error.reason == "PROVIDER_NOT_ALLOWED":  # The adapter's advice is for Python.
                name = error.metadata["provider"]
                problem = f"the model is at {name}, so it needs --provider-keys {name}=VARIABLE"
                raise failure("PERMISSION_DENIED", problem, error.reason) from None
            if error.reason == "UNAVAILABLE" or await self._names_alias(url, route.api, body):
                raise
            _note_unprepared(error.reason, error.metadata.get("tokensNeeded"))
            answer = await self._upstream.send("POST", url, headers, body)
            held, moved, report = b"", False, None
        else:
            answer, held, moved = await self._attempts(call, first, route.api)
            report = call.report
        ends = Ends() if is_model_call and answer.status == 200 else None
        try:
            async with answer:
                return await self._relay(request, answer, held, moved, ends)
        finally:
            if ends:
                model = unquote(at[1]) if at.lastindex else ""
                self._accounts.note(
                    PassedCall(body, route.api, model, session, started, report), ends
                )

    async def _names_alias(self, url: str, api: str, body: bytes) -> bool:
        """Whether a refused body's model is callprep's name, which no provider should be sent."""
        name = outage_body.parsed(body).get("model")
        if not isinstance(name, str):
            name = found[1].decode(errors="replace") if (found := _MODEL.search(body)) else ""
        question = pb.AdaptCallRequest(url=url.partition("?")[0], shadow=True)
        question.options.model = self._adapter.options.model
        question.json = json.dumps({"model": name, RULES.apis[api].history: []})

        def ask(replica: Replica, deadline: float) -> Steps[bool]:
            answer = yield replica.call("AdaptCall", question.SerializeToString(), deadline)
            return pb.AdaptCallResponse.FromString(answer).routing.alias

        return await run_async(self._adapter.transport.retrying(ask))

    async def _attempts(
        self, call: Call, request: Outgoing, api: str
    ) -> tuple[aiohttp.ClientResponse, bytes, bool]:
        """The last attempt's answer, what has been read of it, and whether it is from elsewhere."""
        while True:
            with contextlib.ExitStack() as unused:
                try:
                    answer = await self._upstream.send("POST", *request[:3])
                    unused.callback(answer.close)
                    held, error = await self._opening(call, answer, api)
                except aiohttp.ClientError:
                    if not (following := await run_async(call.again(0, b""))):
                        raise
                else:
                    following = None
                    if error or not answer.ok:
                        following = await run_async(call.again(answer.status, error))
                    else:
                        call.accepted()
                    if not following:
                        unused.pop_all()
                        return answer, held, request.foreign
            request = following

    async def _opening(
        self, call: Call, answer: aiohttp.ClientResponse, api: str
    ) -> tuple[bytes, bytes]:
        """Read what may lead to another attempt. Return those bytes, and any error in them."""
        if not answer.ok:
            held = b""
            while len(held) < RULES.max_error_bytes and (chunk := await answer.content.readany()):
                held += chunk
            return held, held
        opening = Opening()
        is_stream = answer.content_type == "text/event-stream"
        is_plain = answer.headers.get("Content-Encoding", "identity") == "identity"
        if is_stream and is_plain and (call.has_failover or api == "openai-responses"):
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(None if call.has_failover else _TOO_LONG_SECONDS):
                    while (chunk := await answer.content.readany()) and opening.goes_on(chunk):
                        pass
        return bytes(opening.held), opening.error

    async def _relay(
        self,
        request: web.BaseRequest,
        answer: aiohttp.ClientResponse,
        held: bytes = b"",
        moved: bool = False,
        ends: Ends | None = None,
    ) -> web.StreamResponse:
        # The caller would follow another provider's redirect with its own key.
        hidden = ("location", "set-cookie") if moved else ()
        headers = [pair for pair in upstream.passed(answer.headers) if pair[0] not in hidden]
        headers = upstream.with_cookies_under(request.raw_path.split("/")[1], headers)
        response = web.StreamResponse(status=answer.status, reason=answer.reason, headers=headers)
        if self._http.is_last(request):
            response.force_close()
        await upstream.relay(request, response, answer, held, ends.add if ends else None)
        return response


def _note_unprepared(reason: str, tokens_needed: str | None = None) -> None:
    needed = {"tokens_needed": int(tokens_needed)} if tokens_needed else {}
    _log.warning("a body goes on as it came", extra={"fields": {"reason": reason, **needed}})
