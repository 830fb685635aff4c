"""Address a request to a destination. A key goes only to its own provider."""

from collections.abc import Callable, Mapping
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode, urlsplit

from callprep._adapter.rules import RULES
from callprep.errors import failure
from callprep.v1.prepare_pb2 import Destination

Key = str | Callable[[], str] | None
_OF_THE_OLD_BODY = ("content-length", "transfer-encoding")


class Outgoing(NamedTuple):
    """A POST. Header names are in lower case. A `foreign` one is for another provider."""

    url: str
    headers: list[tuple[str, str]]
    body: bytes
    foreign: bool = False


def addressed(
    request: Outgoing, name: str, destination: Destination, url: str, keys: Mapping[str, Key]
) -> Outgoing:
    """`request`, which the application made for the model `name`, as it goes to `url`."""
    own, to = urlsplit(request.url), urlsplit(url)
    headers = [pair for pair in request.headers if pair[0] not in _OF_THE_OLD_BODY]
    if destination.foreign:
        headers = [pair for pair in headers if pair[0] in RULES.portable_headers]
        headers += _credential(name, destination, keys)
        query = [pair for pair in parse_qsl(own.query) if pair[0] in RULES.portable_query]
        to = to._replace(query=urlencode(query + parse_qsl(to.query)))
    else:  # Whatever the answer says, the application's credentials stay with its host.
        to = own._replace(path=to.path)
    headers = _with_defaults(destination.headers, headers)
    return Outgoing(to.geturl(), headers, request.body, destination.foreign)


def _credential(
    name: str, destination: Destination, keys: Mapping[str, Key]
) -> list[tuple[str, str]]:
    provider, header = destination.provider, destination.key_header
    if provider not in keys:
        advice = f'os.environ["{destination.api_key_env}"]' if destination.api_key_env else "None"
        raise failure(
            "PERMISSION_DENIED",
            f"{name!r:.200} leads to {provider} at {destination.url}, which is not the provider "
            f'that this key is for. To allow it, give the adapter providers={{"{provider}": '
            f"{advice}}}",
            "PROVIDER_NOT_ALLOWED",
            provider=provider,
        )
    given = keys[provider]
    key = given() if callable(given) else given
    return [(header, f"Bearer {key}" if header == "authorization" else key)] if key else []


def _with_defaults(
    defaults: Mapping[str, str], own: list[tuple[str, str]]
) -> list[tuple[str, str]]:
    """The application's headers over the alias's. Both may ask for Anthropic's beta features."""
    for name, value in defaults.items():
        given = [each for key, each in own if key == name]
        if name == RULES.beta_header:
            features = dict.fromkeys(map(str.strip, ",".join([*given, value]).split(",")))
            own = [*(pair for pair in own if pair[0] != name), (name, ",".join(features))]
        elif not given:
            own = [*own, (name, value)]
    return own
