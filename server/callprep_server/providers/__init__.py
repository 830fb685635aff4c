"""One module a model family: its ids, its settings, its history rules and its token costs.

A module is found by being here. It has `NAME`, a pattern for the family's name in a model id, and
`family`, which takes the id in lower case. If an id has several names, the first one counts, so
`deepseek-r1-distill-llama` is DeepSeek.
"""

from dataclasses import replace
from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from types import ModuleType
from typing import Any

from callprep_server.providers import apis, claude
from callprep_server.providers.family import Family, Route
from callprep_server.pruning.profile import Profile
from callprep_server.tokens import templates
from callprep_server.tokens.costs import UNKNOWN_MODEL, TokenCosts
from callprep_server.tokens.vocabularies import Encoding, Estimate, Vocabulary

# With no model, a count must hold for any common family. Claude's framing costs the most.
NO_MODEL = replace(
    claude.family("claude").costs, vocabulary=Estimate("any"), tool_text_percent=0, seal_only=250
)


@cache
def _modules() -> list[ModuleType]:
    found = [import_module(f"{__name__}.{each.name}") for each in iter_modules(__path__)]
    return [module for module in found if hasattr(module, "NAME")]


def family_of(model_id: str) -> Family | None:
    """The family, or None if the id names none. An id with no version means the newest."""
    if not model_id:
        return None
    model_id = model_id.lower()
    # What stands before the last slash may be a host or a publisher, so it comes second.
    for name in (model_id.rpartition("/")[2], model_id):
        if named := {
            found.start(): each for each in _modules() if (found := each.NAME.search(name))
        }:
            family: Family = named[min(named)].family(model_id)
            return family
    return None


def profile_for(route: Route, family: Family | None, **overrides: Any) -> Profile:
    """The demands of an API, a family and a host: Claude behind any API is still Claude."""
    api = route.api
    own = family.rules(route) if family else apis.UNKNOWN_MODEL_RULES.get(api, {})
    rules = {**apis.RULES.get(api, {}), **own, **apis.HOST_RULES.get(route.host, {}), **overrides}
    rules["may_alternate_roles"] = family is None
    return Profile(f"{api}/{family.name}" if family else api, api, **rules)


def costs_for(
    route: Route, family: Family | None, ratio: float | None, tokenizer: Vocabulary | None
) -> TokenCosts:
    """What a model charges. An operator's `tokenizer`, or else `ratio`, counts its text."""
    if not route.model_id:
        return NO_MODEL
    if tokenizer:
        return templates.costs_with(tokenizer, family.costs if family else UNKNOWN_MODEL)
    costs = UNKNOWN_MODEL
    if family := family or family_of(apis.UNKNOWN_MODEL_COUNTS_AS.get(route.api, "")):
        costs = family.costs
        for place in (route.api, route.host, "ai-sdk" if route.through_sdk else ""):
            if changes := family.costs_at.get(place):
                costs = replace(costs, **changes)
    if ratio is not None:
        return replace(costs, vocabulary=Encoding(ratio=ratio), exact=False, tool_text_percent=0)
    return costs
