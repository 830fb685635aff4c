"""Send a request to a provider and relay its answer, adding nothing and following no redirect."""

import re
import urllib.request
from collections.abc import Callable
from functools import lru_cache
from urllib.parse import unquote, urlsplit

import aiohttp
from aiohttp import web
from multidict import CIMultiDictProxy
from yarl import URL

from callprep.errors import invalid
from callprep_server.service.adapting.sites import VERSION_IN_PATH

TOKEN_HEADER = "x-callprep-token"
# These are about one connection, or for the proxy itself.
_NOT_PASSED = {
    *("connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "expect"),
    *("host", "proxy-authenticate", "proxy-authorization", "proxy-connection", TOKEN_HEADER),
}
_DOT_SEGMENT = re.compile(r"[/\\]\.\.?(?:[/\\;]|$)")
_GOOGLES_START = re.compile(r"(?:/upload|/download)?/v1(?:alpha|beta)?/")
_COOKIE_PATH = re.compile(r";\s*path\s*=[^;]*", re.IGNORECASE)
_CONNECT_SECONDS = 10

Headers = list[tuple[str, str]]


def url_under(base_url: str, path: str, is_exact: bool) -> str:
    """The URL of `path` at a provider. It never leaves the base URL, but for Google's versions.

    Some SDKs put the API's version into the base URL and some into the path, so it may be in both.
    """
    if _DOT_SEGMENT.search(unquote(unquote(path))):
        raise invalid("path", "must not have a segment of dots")
    base_url = base_url.rstrip("/")
    if not is_exact and (version := VERSION_IN_PATH.search(base_url)):
        is_googles = version[0] == "/v1beta" and _GOOGLES_START.match(path)
        if is_googles or f"{path}/".startswith(f"{version[0]}/"):
            base_url = base_url[: version.start()]
    return base_url + path


def passed(headers: CIMultiDictProxy[str]) -> Headers:
    """The headers that go on, with their names in lower case."""
    own = _NOT_PASSED.union(headers.get("connection", "").lower().replace(",", " ").split())
    return [(name.lower(), value) for name, value in headers.items() if name.lower() not in own]


def with_cookies_under(provider: str, headers: Headers) -> Headers:
    """Confine cookies to one provider's path, since all providers share the proxy's origin."""
    return [
        (name, _COOKIE_PATH.sub(lambda _: f"; Path=/{provider}", value))
        if name == "set-cookie"
        else (name, value)
        for name, value in headers
    ]


@lru_cache(256)
def _outbound_proxy(scheme: str, host: str) -> str | None:
    """The proxy that `HTTPS_PROXY` and `NO_PROXY` give.

    aiohttp's `trust_env` is not used, since it would also send `.netrc`.
    """
    if host in ("localhost", "127.0.0.1", "::1") or urllib.request.proxy_bypass(host):
        return None
    return urllib.request.getproxies().get(scheme)


class Upstream:
    """The connections to all providers. An answer may take as long as its caller waits."""

    def __init__(self) -> None:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS),
            skip_auto_headers=("accept", "accept-encoding", "content-type", "user-agent"),
            auto_decompress=False,
        )

    async def send(
        self, method: str, url: str, headers: Headers, body: object
    ) -> aiohttp.ClientResponse:
        """The answer, unread. Raises `aiohttp.ClientError` if there is none."""
        parts = urlsplit(url)
        return await self._session.request(
            method,
            URL(url, encoded=True),
            headers=headers,
            data=body,
            allow_redirects=False,
            proxy=_outbound_proxy(parts.scheme, parts.hostname or ""),
        )

    async def close(self) -> None:
        await self._session.close()


async def relay(
    request: web.BaseRequest,
    response: web.StreamResponse,
    answer: aiohttp.ClientResponse,
    held: bytes,
    watch: Callable[[bytes], None] | None,
) -> None:
    """Pass on what was `held` back, and then each piece as it comes, at the caller's pace."""
    try:
        await response.prepare(request)
        chunk = held or await answer.content.readany()
        while chunk:
            if watch:
                watch(chunk)
            await response.write(chunk)
            chunk = await answer.content.readany()
        await response.write_eof()
    except (aiohttp.ClientError, ConnectionError):
        if request.transport:  # Close with no last chunk, so the caller knows that it is cut short.
            request.transport.close()
