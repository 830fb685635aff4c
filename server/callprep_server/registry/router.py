"""Look one id up: split it, follow fallbacks, and stop at an alias or at an endpoint.

Inside a provider that is also an endpoint, such as one with a built-in's name, its own name means
that endpoint.
"""

import re
from bisect import bisect
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeVar

from callprep_server.registry.endpoints import UPLOAD_KINDS, Endpoint
from callprep_server.registry.quoting import Where, closest, offer, quoted, suggest

_VENDOR_ID = re.compile(r"[^/\s]+/\S+")
_NEIGHBOURS = 100
_Name = TypeVar("_Name", str, tuple[str, str])


class Share(NamedTuple):
    """A target of a split, and its part of all routing keys."""

    id: str
    percent: float


class PathStep(NamedTuple):
    """One lookup, and what came of it."""

    id: str
    outcome: Literal[
        "default_provider",
        "alias",
        "fallback",
        "found",
        "split_by_key",
        "split_first",
        "failover",
        "passed_over",
    ]
    split: tuple[Share, ...] = ()


@dataclass(frozen=True, slots=True, eq=False)
class Alias:
    """A name that the config defines. `files` and `skills` are aliases with an empty name."""

    id: str
    provider: str
    kind: str
    entry: Mapping[str, Any]  # As read, with None for whatever could not be.
    where: Where


@dataclass(slots=True)
class Provider:
    """A name before the separator. What has no alias goes to the fallback, or else the endpoint."""

    name: str
    endpoint: Endpoint | None
    is_open: bool  # Whether callers reach `endpoint`, or only this provider's own aliases do.
    aliases: dict[str, dict[str, Alias]] = field(default_factory=dict)  # By kind, then name.
    fallback: str | None = None
    is_configured: bool = False


class Hop(NamedTuple):
    """Where a lookup ended."""

    steps: tuple[PathStep, ...]
    name: str
    end: Alias | Endpoint
    passed: tuple[Provider, ...]  # The providers that had no alias for the name.


@dataclass
class NoProvider(Exception):
    """An id names a provider that does not exist."""

    provider: str


@dataclass
class NoModel(Exception):
    """No provider on the way has the name."""

    name: str
    passed: tuple[Provider, ...]
    endpoint: Endpoint | None  # The endpoint that turned the name down, if any.
    by_default: bool


@dataclass
class Router:
    """The providers of one config, whose fallbacks are known to end."""

    providers: Mapping[str, Provider]
    separator: str
    default_provider: str

    def find(self, kind: str, model_id: str, within: str | None = None) -> Hop:
        """Look up an id that a caller gave, or that stands in the provider `within`."""
        if kind in UPLOAD_KINDS:
            return self.find_under(model_id, kind, "", within)
        provider, separator, name = model_id.partition(self.separator)
        if separator:
            return self.find_under(provider, kind, name, within)
        first = PathStep(model_id, "default_provider")
        return self.find_under(self.default_provider, kind, model_id, within, first)

    def find_under(
        self, provider_id: str, kind: str, name: str, within: str | None = None, *first: PathStep
    ) -> Hop:
        """Look up a name under a provider, or raise `NoProvider` or `NoModel`."""
        steps = list(first)
        passed: list[Provider] = []
        while True:
            provider = self.providers.get(provider_id)
            if provider is None:
                raise NoProvider(provider_id)
            full_id = provider_id if kind in UPLOAD_KINDS else self.join(provider_id, name)
            endpoint = provider.endpoint
            if provider_id == within and endpoint:
                break
            if alias := provider.aliases.get(kind, {}).get(name):
                return Hop((*steps, PathStep(full_id, "alias")), name, alias, tuple(passed))
            passed.append(provider)
            if provider.fallback is None:
                endpoint = endpoint if provider.is_open else None
                break
            steps.append(PathStep(full_id, "fallback"))
            provider_id, within = provider.fallback, provider_id
        if endpoint is None or not takes(endpoint, kind, name):
            raise NoModel(name, tuple(passed), endpoint, by_default=bool(first))
        return Hop((*steps, PathStep(full_id, "found")), name, endpoint, tuple(passed))

    def join(self, provider_id: str, name: str) -> str:
        """The id of a name under a provider."""
        return f"{provider_id}{self.separator}{name}"

    def unprefixed(self, model_id: str) -> str:
        """An id of this registry's without the `models/` that Google's SDKs put before any name."""
        return model_id.removeprefix("models/") if self.separator in model_id else model_id

    def can_name(self, provider_id: str) -> bool:
        """Whether an id can name this provider, given that it splits at its first separator."""
        return self.join(provider_id, "").index(self.separator) == len(provider_id)

    def is_near_alias(self, provider_id: str, name: str) -> bool:
        """Whether a provider with almost this id has a language alias of exactly this name."""
        named = _around((name, ""), self._names.get(("language", None), []))
        owners = (full_id.partition(self.separator)[0] for each, full_id in named if each == name)
        return bool(closest(provider_id, owners))

    def explain(self, miss: NoProvider | NoModel, kind: str, near_names: bool = True) -> str:
        """Why a lookup failed, as a clause that ends in a full stop or a suggestion."""
        if isinstance(miss, NoProvider):
            near = ""
            if near_names:
                near = suggest(miss.provider, _around(miss.provider, self._provider_ids))
            return f"there is no provider {quoted(miss.provider)}.{near}"
        provider = quoted(miss.endpoint.name if miss.endpoint else miss.passed[-1].name)
        if miss.by_default and len(miss.passed) < 2:
            provider = f"the default provider {provider}"
        if kind in UPLOAD_KINDS:
            return f"{provider} takes no {kind}."
        if other := other_kind(miss.passed, miss.name):
            return f"{quoted(other.id)} is a model of the kind {other.kind}, not {kind}."
        if miss.endpoint and kind not in miss.endpoint.kinds:
            reason = f"{provider} offers no {kind} models."
        elif miss.endpoint and miss.endpoint.vendor_ids:
            reason = f"{provider} takes only ids of the form vendor/model."
        else:
            reason = f"{provider} has no {kind} model {quoted(miss.name)}."
        return reason + (self._near_aliases(miss, kind) if near_names else "")

    def _near_aliases(self, miss: NoModel, kind: str) -> str:
        """Offer aliases of the providers on the way, or of any if the id named none."""
        owners = [None] if miss.by_default else [each.name for each in miss.passed[:3]]
        ids = {
            name: full_id
            for owner in reversed(owners)
            for name, full_id in _around((miss.name, ""), self._names.get((kind, owner), []))
        }
        return offer(ids[name] for name in closest(miss.name, ids))

    @cached_property
    def _provider_ids(self) -> list[str]:
        return sorted(self.providers)

    @cached_property
    def _names(self) -> dict[tuple[str, str | None], list[tuple[str, str]]]:
        """The sorted names and ids of aliases, by kind and provider, and by kind alone."""
        names: dict[tuple[str, str | None], list[tuple[str, str]]] = {}
        for provider in self.providers.values():
            for kind, aliases in provider.aliases.items():
                for owner in (provider.name, None):
                    pairs = ((name, alias.id) for name, alias in aliases.items())
                    names.setdefault((kind, owner), []).extend(pairs)
        return {key: sorted(pairs) for key, pairs in names.items()}


def takes(endpoint: Endpoint, kind: str, name: str) -> bool:
    """Whether an endpoint takes this name as a model of this kind."""
    if kind not in endpoint.kinds or kind in UPLOAD_KINDS:
        return kind in endpoint.kinds
    if endpoint.vendor_ids:
        return bool(_VENDOR_ID.fullmatch(name))
    return bool(name) and name == name.strip()


def other_kind(passed: tuple[Provider, ...], name: str) -> Alias | None:
    """An alias with this name in one of the providers that had none of the kind wanted."""
    tables = (table for provider in passed for table in provider.aliases.values())
    return next((table[name] for table in tables if name and name in table), None)


def _around(name: _Name, names: list[_Name]) -> list[_Name]:
    """The neighbours of a name in a sorted list, so that a miss costs the same in any config."""
    start = max(0, min(bisect(names, name) - _NEIGHBOURS, len(names) - 2 * _NEIGHBOURS))
    return names[start : start + 2 * _NEIGHBOURS]
