"""Link each alias to its targets, and find every one that dangles, loops or has the wrong kind.

Each alias is visited once, so the work is linear in the config. A fault is reported where it
stands, and not again for whatever leads to it.
"""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from callprep_server.registry.config.checks import is_same_model
from callprep_server.registry.config.shapes import MAX_SUGGESTIONS, Problems
from callprep_server.registry.quoting import Where, cycle, quoted
from callprep_server.registry.registry import Registry
from callprep_server.registry.resolution import Branch, Branches, Deployment
from callprep_server.registry.router import Alias, Hop, NoModel, NoProvider, Share, other_kind

MAX_MODELS = 64


class _Pointer(NamedTuple):
    """An id that stands in an alias."""

    id: str
    where: Where
    weight: float = 1
    is_failover: bool = False


class AliasLinker:
    """Fills in `registry.branches`, and notes what is wrong or doubtful on the way."""

    def __init__(
        self, registry: Registry, unsound: Collection[str], problems: Problems, warnings: Problems
    ) -> None:
        self._registry = registry
        self._router = registry.router
        self._unsound = unsound  # Providers in which a miss may be due to another fault.
        self._problems = problems
        self._warnings = warnings
        self._failed: set[Alias] = set()

    def branch(self, start: Alias) -> None:
        """Link `start`, after every alias that it leads to. A chain may be of any length."""
        done = self._registry.branches
        if start in done or start in self._failed:
            return
        chain = {start: self._follow(start)}
        while chain:
            alias = next(reversed(chain))
            inner = next(chain[alias], None)
            if inner is None:
                chain.popitem()
            elif inner in chain:
                aliases = list(chain)
                loop = cycle([each.id for each in aliases[aliases.index(inner) :]])
                self._problems.append((inner.where, f"is part of a cycle: {loop}"))
            elif inner not in done and inner not in self._failed:
                chain[inner] = self._follow(inner)

    def _follow(self, alias: Alias) -> Iterator[Alias]:
        """Yield each alias that must be linked first, and then link this one."""
        pointers = list(_pointers(alias))
        linked: list[tuple[_Pointer, Branch]] = []
        for pointer in pointers:
            hop = self._find(alias, pointer)
            if hop and isinstance(hop.end, Alias):
                yield hop.end
            if hop and (deployments := self._deployments(alias, pointer, hop)):
                linked.append((pointer, Branch(pointer.id, hop, pointer.weight, deployments)))
        choices = tuple(branch for pointer, branch in linked if not pointer.is_failover)
        failover = tuple(branch for pointer, branch in linked if pointer.is_failover)
        live = tuple(branch for branch in choices if branch.weight)
        deployments = _each_once(
            deployment for branch in live + failover for deployment in branch.deployments
        )
        if len(deployments) > MAX_MODELS:
            self._problems.append((alias.where, f"leads to more than {MAX_MODELS} models"))
        if len(linked) < len(pointers) or not live or len(deployments) > MAX_MODELS:
            self._failed.add(alias)
            return
        split = _shares(choices) if "split" in alias.entry else ()
        inner = live[0].hop.end
        forks = isinstance(inner, Alias) and self._registry.branches[inner].forks
        forks = forks or bool(split or failover)
        self._registry.branches[alias] = Branches(live, failover, split, deployments, forks)
        for pointer, branch in linked:
            self._review(alias, pointer, branch)
            if branch is not live[0]:
                self._compare(alias, pointer, branch.deployments[0], deployments[0])

    def _find(self, alias: Alias, pointer: _Pointer) -> Hop | None:
        try:
            return self._router.find(alias.kind, pointer.id, within=alias.provider)
        except (NoProvider, NoModel) as miss:
            if isinstance(miss, NoProvider):
                known_fault = miss.provider == self._router.default_provider
            else:
                known_fault = any(each.name in self._unsound for each in miss.passed)
            if not known_fault:
                may_suggest = len(self._problems) < MAX_SUGGESTIONS
                self._points_wrongly(pointer, self._router.explain(miss, alias.kind, may_suggest))
            return None

    def _deployments(self, alias: Alias, pointer: _Pointer, hop: Hop) -> tuple[Deployment, ...]:
        """Where a pointer can lead, or nothing if it leads to an alias with a fault."""
        if not isinstance(hop.end, Alias):
            deployments: tuple[Deployment, ...] = (
                self._registry.deployment(hop.end, hop.name, alias.kind),
            )
        elif inner := self._registry.branches.get(hop.end):
            deployments = inner.deployments
        else:
            return ()
        if pointer.is_failover:
            return deployments
        return tuple(deployment.described_by([alias.entry]) for deployment in deployments)

    def _review(self, alias: Alias, pointer: _Pointer, branch: Branch) -> None:
        """Compare a target with what is known of its model."""
        deployment, hop = branch.deployments[0], branch.hop
        row = self._registry.row(deployment)
        at_endpoint = not isinstance(hop.end, Alias)
        if at_endpoint and not row and (other := other_kind(hop.passed, hop.name)):
            reason = f"that is a model of the kind {other.kind}, not {alias.kind}."
            self._points_wrongly(pointer, reason)
        elif row and not row.serves(alias.kind) and (at_endpoint or "catalogId" in alias.entry):
            reason = f"{quoted(row.id)} is a model of the kind {row.kind}, not {alias.kind}."
            self._points_wrongly(pointer, reason)
        elif day := deployment.facts(row).get("deprecationDate"):
            model = quoted(self._router.join(deployment.endpoint.name, deployment.model_id))
            then = f". Its successor is {quoted(row.successor)}" if row and row.successor else ""
            where = alias.where if pointer.where[-1] == "model" else pointer.where
            self._warnings.append((where, f"leads to {model}, deprecated from {day}{then}"))

    def _compare(
        self, alias: Alias, pointer: _Pointer, deployment: Deployment, first: Deployment
    ) -> None:
        """Warn where a call that suits an alias's first target may not suit another."""
        facts, expected = self._registry.facts(deployment), self._registry.facts(first)
        name, doubts = quoted(first.id), []
        if deployment.id == first.id and pointer.is_failover and "split" not in alias.entry:
            doubts.append(f"is never tried, since it leads to {name} again")
        if (
            alias.kind == "embedding"
            and pointer.is_failover
            and not is_same_model(deployment, first)
        ):
            doubts.append(f"is never tried, since its vectors are not those of {name}")
        api, expected_api = (
            each.serving.api or "an API of its own" for each in (deployment, first)
        )
        if api != expected_api and expected_api not in deployment.serving.apis:
            doubts.append(f"speaks {api}, but {name} speaks {expected_api}")
        # Two hosts' rows for one model differ mostly in how complete they are.
        if (able := facts.get("capabilities")) and deployment.model_id != first.model_id:
            lacking = [each for each in expected.get("capabilities") or () if each not in able]
            if lacking:
                doubts.append(f"is not known to have {', '.join(lacking)}, as {name} has")
        needs_limit = (alias.entry.get("prune") or {}).get("fitWindow")
        if needs_limit and expected.get("maxInputTokens") and not facts.get("maxInputTokens"):
            doubts.append("has no known input limit for fitWindow. Give it one under models")
        self._warnings += [(pointer.where, doubt) for doubt in doubts]

    def _points_wrongly(self, pointer: _Pointer, reason: str) -> None:
        self._problems.append((pointer.where, f"points to {quoted(pointer.id)}, but {reason}"))


def _pointers(alias: Alias) -> Iterator[_Pointer]:
    """The ids in an alias, less those that could not be read, which are reported already."""
    entry, where = alias.entry, alias.where
    if model_id := entry.get("model"):
        yield _Pointer(model_id, (*where, "model") if len(entry) > 1 else where)
    for index, target in enumerate(entry.get("split") or ()):
        if target and target.get("model"):
            yield _Pointer(target["model"], (*where, "split", index), target.get("weight") or 0)
    for index, model_id in enumerate(entry.get("failover") or ()):
        if model_id:
            yield _Pointer(model_id, (*where, "failover", index), is_failover=True)


def _shares(choices: Collection[Branch]) -> tuple[Share, ...]:
    total = sum(branch.weight for branch in choices)
    return tuple(Share(branch.id, 100 * branch.weight / total) for branch in choices)


def _each_once(deployments: Iterable[Deployment]) -> tuple[Deployment, ...]:
    by_id: dict[str, Deployment] = {}
    for deployment in deployments:
        by_id.setdefault(deployment.id, deployment)
    return tuple(by_id.values())
