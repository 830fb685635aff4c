"""Seeded budgets that make a history be cut, and calls that may find one too small."""

import random

from callprep_server.errors import Refusal
from tests.support.histories.generate import mixed, random_rules
from tests.support.histories.writing import TOOLS
from tests.support.pruner import prune
from tests.support.routes import AI_SDK_ROUTES, ROUTES

CHANNELS = [(route, False) for route in ROUTES] + [(route, True) for route in AI_SDK_ROUTES]
CHANNEL_IDS = [f"{route}{'-typed' * typed}" for route, typed in CHANNELS]


def count(route, body, typed=False):
    return prune(route, body, typed=typed, explain=True).report.tokens_before


def over_budget(route, seed, typed, *, write=mixed, rules=True, pins=True):
    """A bulky history, and options whose budget is a part of its size."""
    chance = random.Random(f"budget {seed}")
    body = write(route, seed, typed=typed, bulky=True)
    options = random_rules(seed) if rules and chance.random() < 0.3 else {}
    options["max_input_tokens"] = 1 + int(count(route, body, typed) * chance.uniform(0.1, 0.95))
    options["low_water_percent"] = chance.choice([None, None, 40, 100])
    if pins and chance.random() < 0.2:
        options["pinned_messages"] = [chance.randrange(len(body[route.key]))]
    if pins and chance.random() < 0.15:
        options["pinned_tools"] = [chance.choice(TOOLS)]
    return body, options


def attempt(call, *args, **options):
    """The call's result, or the tokens that it needs when its budget is too small."""
    try:
        return call(*args, **options)
    except Refusal as refusal:
        if refusal.reason != "BUDGET_TOO_SMALL":
            raise
        return int(refusal.metadata["tokensNeeded"])


def fit(route, body, typed, options):
    """Prune, and on `BUDGET_TOO_SMALL` once more with the tokens that the error asks for."""
    pruned = attempt(prune, route, body, typed=typed, **options)
    if isinstance(pruned, int):
        assert pruned > options["max_input_tokens"]
        options = {**options, "max_input_tokens": pruned}
        pruned = prune(route, body, typed=typed, **options)
    return pruned, options
