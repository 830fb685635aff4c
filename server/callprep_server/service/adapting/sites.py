"""Work out where a model's calls go, and whether the application's own key may go with them."""

import re
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

from callprep._adapter import rules
from callprep.v1.prepare_pb2 import CallTarget, Destination
from callprep_server.codec import jsontext
from callprep_server.errors import invalid
from callprep_server.providers.claude import is_recent_version
from callprep_server.registry import clouds
from callprep_server.service.models import has_own_host

_LONGEST_URL = 8192
_DEPLOYMENT = re.compile(r"/deployments/([^/]+)")
VERSION_IN_PATH = re.compile(r"/v\d+(?:(?:alpha|beta)\d*)?$")
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_KEY_HEADERS = {"anthropic": "x-api-key", "gemini": "x-goog-api-key"}
_OLD_VERTEX_VERSION = "vertex-2023-10-16"
# In a path: how a call that is not streamed ends, and how a streamed one does.
_ENDINGS = (
    (":generateContent", ":streamGenerateContent"),
    (":rawPredict", ":streamRawPredict"),
    ("/converse", "/converse-stream"),
    ("/invoke", "/invoke-with-response-stream"),
)


class Site(NamedTuple):
    """What the URL of the application's request says."""

    route: rules.Route
    base_url: str
    action: str  # The rest of the path, with `{}` for a model.
    model: str  # The model that the path names. Empty: the body names it.
    spelled: str  # The same name as it stands in the path, percent-encoded.
    version: str

    def with_model(self, model_id: str) -> str:
        """The rest of the path for a model. The application's own spelling of it stays."""
        return self.action.replace(
            "{}", self.spelled if model_id == self.model else _in_path(model_id)
        )


class Candidate(NamedTuple):
    """A model that may take a call."""

    target: CallTarget
    host: str  # The built-in provider that serves it, if any.
    is_plain: bool  # The application has named it by the provider's own id.


def site_of(url: str, version: str) -> Site:
    """Read a request's URL."""
    try:
        parts = urlsplit(url)
        is_bare = parts.hostname and not (parts.query or "@" in parts.netloc) and parts.port != 0
    except ValueError:
        is_bare = False
    if not is_bare or len(url) > _LONGEST_URL:
        raise invalid("url", "must have a scheme, a host and a path, and no user name or query")
    if not (found := rules.route_of(parts.path)):
        raise invalid("url", "is of no request that names a model; send it as it is")
    route, at = found
    path, start = parts.path, at.start() + len(route.base)
    action = f"{path[start : at.start(1)]}{{}}{path[at.end(1) :]}" if at.lastindex else path[start:]
    base_url, spelled = (
        f"{parts.scheme}://{parts.netloc}{path[:start]}",
        at[1] if at.lastindex else "",
    )
    return Site(route, base_url, action, unquote(spelled), spelled, version)


def as_it_is(site: Site | None, name: str) -> Destination:
    """The application's own host, for a name that nothing describes."""
    destination = Destination(id=name)
    if site:
        _set_urls(destination, site.base_url + site.with_model(name))
        if name and not site.model:
            destination.overrides["model"] = _json(name)
    return destination


def destinations_of(
    site: Site, name: str, candidates: Sequence[Candidate], providers: frozenset[str], usual: str
) -> list[Destination | None]:
    """Each candidate's destination, or None where it has no URL for this request.

    `usual` is the provider that an SDK for this API is taken to call, if nothing says otherwise.
    """
    usual = site.route.via or usual
    here = [each for each in candidates if each.is_plain or _is_at(site, each)]
    unplaced = [each for each in candidates if not _base_url(each, usual)]
    named = [each.target.model.provider for each in here or unplaced]
    # Of several providers at one URL, one with a key of its own is not the SDK's.
    ranked = sorted(named, key=lambda each: (each != usual, each in providers))
    own = {*ranked[:1], *(each for each in named if here and each not in providers)}
    return [
        _at_home(site, name, each, usual)
        if each.target.model.provider in own and each in (here or unplaced)
        else _abroad(site, each)
        for each in candidates
    ]


def _base_url(candidate: Candidate, usual: str) -> str:
    """Where the calls must go. Empty: wherever the application's SDK sends them."""
    model = candidate.target.model
    is_placed = has_own_host(model, usual)
    return model.base_url.rstrip("/") if is_placed and not candidate.is_plain else ""


def _is_at(site: Site, candidate: Candidate) -> bool:
    model = candidate.target.model
    if not model.base_url or _origin(model.base_url) != _origin(site.base_url):
        return False
    # A vendor's own host has no other provider, but a gateway may have one under each path.
    is_vendors = not model.base_url_configured or clouds.is_clouds_own(model.base_url)
    return is_vendors or _root(model.base_url) == _root(site.base_url)


def _origin(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    host = _LOOPBACK[0] if parts.hostname in _LOOPBACK else parts.hostname
    return parts.scheme, host, parts.port or (443 if parts.scheme == "https" else 80)


def _root(url: str) -> str:
    return VERSION_IN_PATH.sub("", _DEPLOYMENT.sub("", urlsplit(url).path.rstrip("/")))


def _at_home(site: Site, name: str, candidate: Candidate, usual: str) -> Destination:
    destination, model_id = _described(candidate), candidate.target.model.model_id
    base, placed = site.base_url, _base_url(candidate, usual)
    if placed and _root(placed) != _root(base) and not _DEPLOYMENT.search(base):
        base = placed  # Such as another project of the same cloud.
    if (found := _DEPLOYMENT.search(base)) and unquote(found[1]) == name:
        base = base[: found.start(1)] + _in_path(model_id) + base[found.end(1) :]
    if not site.model:
        destination.overrides["model"] = _json(model_id)
    _set_urls(destination, base + site.with_model(model_id))
    return destination


def _abroad(site: Site, candidate: Candidate) -> Destination | None:
    model, route = candidate.target.model, site.route
    base, action, in_url = model.base_url.rstrip("/"), site.action, bool(site.model)
    if not base:
        return None
    destination = _described(candidate)
    destination.foreign = True
    destination.key_header = _KEY_HEADERS.get(route.api, "authorization")
    counts = "count" in action
    if candidate.host == "azure" and route.api != "anthropic":
        destination.key_header = "api-key"
    elif route.via == "bedrock":
        destination.key_header = "authorization"
    elif candidate.host == "vertex" and (route.api == "anthropic" or base.endswith("/models")):
        if route.kind and not counts:
            return None
        base, destination.key_header = base.removesuffix("/models"), "authorization"
        action = "/models/count-tokens:rawPredict" if counts else "/models/{}:rawPredict"
        if route.api == "anthropic":
            version = site.version if is_recent_version(site.version) else _OLD_VERTEX_VERSION
            if route.via != "vertex":
                destination.overrides["anthropic_version"] = _json(version)
            if in_url := not counts:
                destination.overrides["model"] = ""
    elif route.via == "vertex":
        action, in_url = "/messages/count_tokens" if counts else "/messages", False
        destination.overrides["anthropic_version"] = ""
        destination.headers.setdefault(rules.RULES.version_header, site.version or "2023-06-01")
    if not in_url:
        destination.overrides["model"] = _json(model.model_id)
    query = f"?api-version={model.api_version}" if model.api_version else ""
    _set_urls(destination, base + action.replace("{}", _in_path(model.model_id)), query)
    return destination


def _described(candidate: Candidate) -> Destination:
    target, model = candidate.target, candidate.target.model
    return Destination(
        id=f"{model.provider}:{model.model_id}",
        provider=model.provider,
        api_key_env=model.api_key_env,
        headers={name.lower(): value for name, value in model.settings.headers.items()},
        defaults=target.defaults,
        opening_messages_json=target.opening_messages_json,
    )


def _set_urls(destination: Destination, url: str, query: str = "") -> None:
    pair = next((pair for pair in _ENDINGS if url.endswith(pair)), ("", ""))
    stem = url.removesuffix(pair[0]) if url.endswith(pair[0]) else url.removesuffix(pair[1])
    destination.url, destination.stream_url = (stem + ending + query for ending in pair)


def _in_path(model_id: str) -> str:
    return quote(model_id, safe="@")


def _json(text: str) -> str:
    return jsontext.encode(text).decode()
