"""Link each alias to its targets, and find every one that dangles, loops or has the wrong kind.

Each alias is visited once, so the work is linear in the config. A fault is reported where it
stands, and not again for whatever leads to it.
"""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from callprep_server.registry.config.checks import is_same_model
from callprep_server.registry.config.shapes import MAX_SUGGESTIONS, Problems
from callprep_server.registry.registry import Registry
from callprep_server.registry.routes import Link, Links, Route
from callprep_server.registry.routing import Alias, Hop, NoModel, NoProvider, Share, other_kind
from callprep_server.registry.wording import Where, cycle, quoted

MAX_MODELS = 64


class _Pointer(NamedTuple):
    """An id that stands in an alias."""

    id: str
    where: Where
    weight: float = 1
    is_failover: bool = False


class AliasLinker:
    """Fills in `registry.links`, and notes what is wrong or doubtful on the way."""

    def __init__(
        self, registry: Registry, unsound: Collection[str], problems: Problems, warnings: Problems
    ) -> None:
        self._registry = registry
        self._router = registry.router
        self._unsound = unsound  # Providers in which a miss may be due to another fault.
        self._problems = problems
        self._warnings = warnings
        self._failed: set[Alias] = set()

    def link(self, start: Alias) -> None:
        """Link `start`, after every alias that it leads to. A chain may be of any length."""
        done = self._registry.links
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
        linked: list[tuple[_Pointer, Link]] = []
        for pointer in pointers:
            hop = self._find(alias, pointer)
            if hop and isinstance(hop.end, Alias):
                yield hop.end
            if hop and (routes := self._routes(alias, pointer, hop)):
                linked.append((pointer, Link(pointer.id, hop, pointer.weight, routes)))
        choices = tuple(link for pointer, link in linked if not pointer.is_failover)
        failover = tuple(link for pointer, link in linked if pointer.is_failover)
        live = tuple(link for link in choices if link.weight)
        routes = _each_once(route for link in live + failover for route in link.routes)
        if len(routes) > MAX_MODELS:
            self._problems.append((alias.where, f"leads to more than {MAX_MODELS} models"))
        if len(linked) < len(pointers) or not live or len(routes) > MAX_MODELS:
            self._failed.add(alias)
            return
        split = _shares(choices) if "split" in alias.entry else ()
        inner = live[0].hop.end
        branches = isinstance(inner, Alias) and self._registry.links[inner].branches
        branches = branches or bool(split or failover)
        self._registry.links[alias] = Links(live, failover, split, routes, branches)
        for pointer, link in linked:
            self._review(alias, pointer, link)
            if link is not live[0]:
                self._compare(alias, pointer, link.routes[0], routes[0])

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

    def _routes(self, alias: Alias, pointer: _Pointer, hop: Hop) -> tuple[Route, ...]:
        """Where a pointer can lead, or nothing if it leads to an alias with a fault."""
        if not isinstance(hop.end, Alias):
            routes: tuple[Route, ...] = (self._registry.route(hop.end, hop.name, alias.kind),)
        elif inner := self._registry.links.get(hop.end):
            routes = inner.routes
        else:
            return ()
        if pointer.is_failover:
            return routes
        return tuple(route.described_by([alias.entry]) for route in routes)

    def _review(self, alias: Alias, pointer: _Pointer, link: Link) -> None:
        """Compare a target with what is known of its model."""
        route, hop = link.routes[0], link.hop
        row = self._registry.row(route)
        at_endpoint = not isinstance(hop.end, Alias)
        if at_endpoint and not row and (other := other_kind(hop.passed, hop.name)):
            reason = f"that is a model of the kind {other.kind}, not {alias.kind}."
            self._points_wrongly(pointer, reason)
        elif row and not row.serves(alias.kind) and (at_endpoint or "catalogId" in alias.entry):
            reason = f"{quoted(row.id)} is a model of the kind {row.kind}, not {alias.kind}."
            self._points_wrongly(pointer, reason)
        elif day := route.facts(row).get("deprecationDate"):
            model = quoted(self._router.join(route.endpoint.name, route.model_id))
            then = f". Its successor is {quoted(row.successor)}" if row and row.successor else ""
            where = alias.where if pointer.where[-1] == "model" else pointer.where
            self._warnings.append((where, f"leads to {model}, deprecated from {day}{then}"))

    def _compare(self, alias: Alias, pointer: _Pointer, route: Route, first: Route) -> None:
        """Warn where a call that suits an alias's first target may not suit another."""
        facts, expected = self._registry.facts(route), self._registry.facts(first)
        name, doubts = quoted(first.id), []
        if route.id == first.id and pointer.is_failover and "split" not in alias.entry:
            doubts.append(f"is never tried, since it leads to {name} again")
        if alias.kind == "embedding" and pointer.is_failover and not is_same_model(route, first):
            doubts.append(f"is never tried, since its vectors are not those of {name}")
        api, expected_api = (each.serving.api or "an API of its own" for each in (route, first))
        if api != expected_api and expected_api not in route.serving.apis:
            doubts.append(f"speaks {api}, but {name} speaks {expected_api}")
        # Two hosts' rows for one model differ mostly in how complete they are.
        if (able := facts.get("capabilities")) and route.model_id != first.model_id:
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


def _shares(choices: Collection[Link]) -> tuple[Share, ...]:
    total = sum(link.weight for link in choices)
    return tuple(Share(link.id, 100 * link.weight / total) for link in choices)


def _each_once(routes: Iterable[Route]) -> tuple[Route, ...]:
    by_id: dict[str, Route] = {}
    for route in routes:
        by_id.setdefault(route.id, route)
    return tuple(by_id.values())
