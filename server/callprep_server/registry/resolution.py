"""Follow aliases to the model that takes a call, and on to the models that stand in for it.

A split gives each target a score from a hash of the key, the alias and that target, and the best
score wins (weighted rendezvous hashing). So every process chooses alike, the order of the targets
does not matter, and raising one weight moves keys only to that target.
"""

from collections.abc import Iterator, Mapping, Sequence
from hashlib import blake2b
from math import log
from typing import Any, NamedTuple

from callprep_server.registry import clouds
from callprep_server.registry.endpoints import Endpoint
from callprep_server.registry.router import Alias, Hop, PathStep, Share
from callprep_server.registry.rows import Row
from callprep_server.registry.settings import merge, merge_settings

DETAILS = ("catalogId", "facts", "tokenRatio", "family", "tokenizer")


class Deployment(NamedTuple):
    """A model at an endpoint."""

    endpoint: Endpoint  # As the config gives it. See `serving`.
    model_id: str
    kind: str
    details: Mapping[str, Any]  # What the config says of the model: the keys of `DETAILS`.

    @property
    def id(self) -> str:
        """The model as `provider:model`, whatever the config's separator."""
        return f"{self.endpoint.name}:{self.model_id}"

    @property
    def serving(self) -> Endpoint:
        """The endpoint with this model's own API and URL."""
        name = self.details.get("catalogId") or self.details.get("family") or self.model_id
        return clouds.serving(self.endpoint, name, self.kind)

    def facts(self, row: Row | None) -> dict[str, Any]:
        """The config's facts over those of the catalog's row. One that is None is not known."""
        known = {"catalogId": row.id, **row.facts} if row and row.serves(self.kind) else {}
        own = self.details.get("facts")
        return merge([own, known]) if own else known

    def described_by(self, entries: Sequence[Mapping[str, Any]]) -> "Deployment":
        """The deployment with the details of some aliases, outermost first, over its own."""
        layers = [{key: entry[key] for key in DETAILS if key in entry} for entry in entries]
        return self._replace(details=merge([*layers, self.details])) if any(layers) else self


class Branch(NamedTuple):
    """An alias's `model`, or one target of its `split` or `failover`."""

    id: str  # As the config names it.
    hop: Hop
    weight: float
    # Every model that it can lead to. A call with no routing key goes to the first.
    deployments: tuple[Deployment, ...]


class Branches(NamedTuple):
    """Where an alias leads."""

    choices: tuple[Branch, ...]  # Its `model`, or the targets of its `split` that have a weight.
    failover: tuple[Branch, ...]
    split: tuple[Share, ...]
    deployments: tuple[Deployment, ...]  # Those of all its branches, each once.
    forks: bool  # Whether it, or an alias behind it, has a split or a failover.


class Way(NamedTuple):
    """One way from an id to an endpoint."""

    path: list[PathStep]
    aliases: list[Alias]  # Outermost first.
    # The index of the first alias whose details describe this model. Earlier ones describe the
    # model that it is a failover for.
    described_from: int
    endpoint: Endpoint
    name: str


class Resolution(NamedTuple):
    """All that the config says of one id, in the config's spelling. Treat it as read-only."""

    deployment: Deployment
    path: list[PathStep]
    layers: list[Mapping[str, Any]]  # The registry's defaults and each alias, outermost first.

    def settings(self, overrides: Mapping[str, Any]) -> dict[str, Any]:
        """The caller's settings, merged with every default."""
        return merge_settings([overrides, *self.each("settings")])

    def instructions(self) -> Sequence[Mapping[str, Any]]:
        """The outermost default system messages."""
        return next(iter(self.each("instructions")), [])

    def prune(self) -> dict[str, Any]:
        """The aliases' pruning policies, merged key by key."""
        return merge(self.each("prune"))

    def each(self, key: str) -> list[Any]:
        """What the layers have under `key`, outermost first."""
        return [layer[key] for layer in self.layers if layer.get(key)]


def ways(start: Hop, branches: Mapping[Alias, Branches], key: str, api: str) -> Iterator[Way]:
    """The way that a key takes, then that to each failover: an inner alias's before an outer's.

    With `api`, an alias passes over targets that do not speak it, as long as one of them does.
    """
    path: list[PathStep] = []
    aliases: list[Alias] = []
    seen: set[Alias] = set()
    # Each hop to go on from, with how much of `path` and `aliases` leads there, and its own steps.
    waiting: list[tuple[Hop, int, int, list[PathStep]]] = [(start, 0, 0, [])]
    while waiting:
        hop, steps_before, aliases_before, steps = waiting.pop()
        path[steps_before:] = steps
        del aliases[aliases_before:]
        while isinstance(alias := hop.end, Alias) and alias not in seen:
            seen.add(alias)
            aliases.append(alias)
            *approach, step = hop.steps
            path += approach
            choices, failover, passed = _speaking(branches[alias], api)
            failing_over = [step._replace(outcome="failover"), *passed]
            waiting += [
                (each.hop, len(path), len(aliases), failing_over) for each in failover[::-1]
            ]
            if not choices:
                break
            if split := branches[alias].split:
                step = PathStep(step.id, "split_by_key" if key else "split_first", split)
            path += [step, *passed]
            hop = _choose(alias, choices, key).hop
        if isinstance(hop.end, Endpoint):
            yield Way([*path, *hop.steps], aliases[:], aliases_before, hop.end, hop.name)


def _speaking(
    branches: Branches, api: str
) -> tuple[Sequence[Branch], Sequence[Branch], list[PathStep]]:
    """The choices and failovers that can take a call in `api`, and a step for each other one."""
    both = branches.choices + branches.failover
    if not api or len(both) == 1:
        return branches.choices, branches.failover, []
    fit = {
        branch.id
        for branch in both
        if any(api in deployment.serving.apis for deployment in branch.deployments)
    }
    if not fit:
        return branches.choices, branches.failover, []
    passed = dict.fromkeys(branch.id for branch in both if branch.id not in fit)
    return (
        [branch for branch in branches.choices if branch.id in fit],
        [branch for branch in branches.failover if branch.id in fit],
        [PathStep(each, "passed_over") for each in passed],
    )


def _choose(alias: Alias, choices: Sequence[Branch], key: str) -> Branch:
    if not key or len(choices) == 1:
        return choices[0]
    # The alias is part of the hash, so that nested splits choose independently.
    keyed = blake2b(f"{alias.id}\0{key}\0".encode(errors="surrogatepass"), digest_size=8)

    def score(branch: Branch) -> float:
        digest = keyed.copy()
        digest.update(branch.id.encode())
        uniform = (int.from_bytes(digest.digest()) + 1) / 2**64
        return log(uniform) / branch.weight

    return max(choices, key=score)
