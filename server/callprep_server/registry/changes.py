"""List the names whose answer differs between two registries, for the review of a config.

A name is listed if any routing key would get another model, setting or fact for it. One that only
takes another path to the same answer is not.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from callprep_server.errors import Refusal
from callprep_server.registry.endpoints import KINDS, UPLOAD_KINDS
from callprep_server.registry.registry import Registry
from callprep_server.registry.resolution import Resolution
from callprep_server.registry.router import Alias, Hop

_ANY_NAME = "*/*"  # Gateways take only names with a slash.
Told = dict[str, Any]


class NameChange(NamedTuple):
    """What becomes of one name. `provider:*` stands for every name that has no alias there."""

    verb: str  # `gone`, `changed` or `added`.
    id: str
    kinds: list[str]
    details: tuple[str, ...]


def changes(old: Registry, new: Registry) -> list[NameChange]:
    """Every difference: the names that go, then those that change, then the new ones."""
    comparison = _Comparison(old, new)
    found: dict[tuple[str, str, tuple[str, ...]], list[str]] = {}
    for model_id, kind in dict.fromkeys([*_names(old, new), *_names(new, old)]):
        if difference := comparison.of(model_id, kind):
            verb, details = difference
            key = (verb, model_id.replace(_ANY_NAME, "*"), tuple(details))
            found.setdefault(key, []).append(kind)
    listed = [
        NameChange(verb, name, kinds, details) for (verb, name, details), kinds in found.items()
    ]
    return sorted(listed, key=lambda each: (("gone", "changed", "added").index(each.verb), each.id))


def _names(registry: Registry, other: Registry) -> Iterator[tuple[str, str]]:
    """The ids whose answer this config has a say in, each with its kind."""
    yield from ((alias.id, alias.kind) for alias in registry.branches)
    for kind in KINDS:
        if kind in UPLOAD_KINDS:
            yield from ((name, kind) for name in registry.router.providers)
        else:
            yield _ANY_NAME, kind
            yield from (
                (registry.router.join(each, _ANY_NAME), kind) for each in registry.router.providers
            )
    yield from ((model_id, "language") for model_id in registry.models)
    if registry.catalog.digest != other.catalog.digest:
        for each in registry.listing:
            if each.from_catalog and each.facts != other.facts(each.deployment):
                yield each.id, each.kind


class _Comparison:
    def __init__(self, old: Registry, new: Registry) -> None:
        self._old, self._new = old, new
        self._new_aliases = {(alias.id, alias.kind): alias for alias in new.branches}
        # The targets that changed among those that only a routing key reaches, by old alias.
        self._behind: dict[Alias, list[str]] = {}
        for alias in old.branches:  # An alias comes after all that it leads to.
            self._behind[alias] = list(dict.fromkeys(self._changed_targets(alias)))

    def of(self, model_id: str, kind: str) -> tuple[str, list[str]] | None:
        """What becomes of a name and how, or None if it stays as it is."""
        before, after = (_resolve(each, model_id, kind) for each in (self._old, self._new))
        if not (before and after):
            return ("gone", []) if before else ("added", []) if after else None
        details = list(_differences(_answer(self._old, before), _answer(self._new, after)))
        end = self._old.router.find(kind, model_id).end
        if isinstance(end, Alias):
            details += [f"its target {each} changes" for each in self._behind[end]]
        return ("changed", details) if details else None

    def _changed_targets(self, alias: Alias) -> Iterator[str]:
        branches = self._old.branches[alias]
        for branch in branches.choices + branches.failover:
            if isinstance(branch.hop.end, Alias):
                yield from self._behind[branch.hop.end]
        if successor := self._new_aliases.get((alias.id, alias.kind)):
            hops = {branch.id: branch.hop for branch in self._new.branches[successor].choices}
            for branch in branches.choices[1:]:
                if branch.id in hops and self._differ(branch.hop, hops[branch.id], alias.kind):
                    yield branch.id

    def _differ(self, before: Hop, after: Hop, kind: str) -> bool:
        old, new = self._old, self._new
        return _answer(old, old.follow(before, kind)) != _answer(new, new.follow(after, kind))


def _resolve(registry: Registry, model_id: str, kind: str) -> list[Resolution]:
    try:
        return registry.resolve(model_id, kind)
    except Refusal:
        return []


def _answer(registry: Registry, resolutions: list[Resolution]) -> Told:
    """All that a call with no key is told, in the config's words."""
    chosen, *others = resolutions
    deployment, endpoint = chosen.deployment, chosen.deployment.serving
    tokenizer = registry.tokenizers.get(deployment.details.get("tokenizer", ""))
    splits = [step for step in chosen.path if step.split]
    return {
        "model": deployment.id.replace(_ANY_NAME, "*"),
        "split": " then ".join(
            ", ".join(f"{each.percent:.4g}% {each.id}" for each in step.split) for step in splits
        ),
        "failover": ", ".join(each.deployment.id for each in others),
        "api": endpoint.api,
        "baseUrl": endpoint.base_url,
        "apiKeyEnv": endpoint.api_key_env,
        "region": endpoint.region,
        "project": endpoint.project,
        "apiVersion": endpoint.api_version,
        "family": deployment.details.get("family", ""),
        "settings": chosen.settings({}),
        "instructions": chosen.instructions(),
        "middleware": [one for some in chosen.each("middleware") for one in some],
        "prune": chosen.prune(),
        "facts": registry.facts(deployment),
        "tokenRatio": deployment.details.get("tokenRatio"),
        "tokenizer": [tokenizer and tokenizer.digest],
        "which keys each target gets": [step.id for step in splits],
        "a failover's settings or facts": [_answer(registry, [each]) for each in others],
    }


def _differences(before: Told, after: Told) -> Iterator[str]:
    implied_by = {
        "which keys each target gets": "split",
        "a failover's settings or facts": "failover",
        **dict.fromkeys(("baseUrl", "apiKeyEnv", "facts"), "model"),
    }
    changed = [key for key in before if before[key] != after[key]]
    for key in changed:
        was, now = before[key], after[key]
        if implied_by.get(key) in changed:
            continue
        if isinstance(was, dict):
            inner = sorted(each for each in {*was, *now} if was.get(each, ()) != now.get(each, ()))
            yield f"{key} ({', '.join(inner)})"
        elif isinstance(was, list):
            yield key
        else:
            yield f"{key}: {was or 'none'} -> {now or 'none'}"
