"""Which budgets to try, and which of them to recommend."""

from collections.abc import Mapping
from typing import NamedTuple

from callprep_server.replay.replayer import Bills, Totals

MOST_STUMBLES = 0.05  # A share of the calls in the conversations that a budget cuts.
LEAST_SAVING = 0.05  # A share of the unpruned bill.
RULE = (
    f"the lowest bill among the budgets that fit every call, stumble in at most "
    f"{MOST_STUMBLES:.0%} of the calls of the conversations that they cut, and save at least "
    f"{LEAST_SAVING:.0%} or end the overflows"
)
_LEAST_LOGGED = 0.5  # Of the tokens that were billed.
_SHARES = (0.2, 0.32, 0.5, 0.75)  # Of the way from a run's smallest call to its largest.
_ROUND = [n * 10**power for power in range(2, 6) for n in (10, 12, 16, 20, 24, 32, 40, 50, 64, 80)]


class Advice(NamedTuple):
    """A budget, or none, and the reason."""

    budget: int | None
    why: str


def budgets_between(smallest: int, largest: int, window: int | None) -> list[int]:
    """Round budgets for a run whose calls have these sizes."""
    top = min(largest, window or largest)
    wanted = [smallest + share * (top - smallest) for share in _SHARES]
    budgets = {min(_ROUND, key=lambda each: abs(each - size)) for size in wanted}
    budgets = {each for each in budgets if smallest < each < top}
    return sorted(budgets | {top} if top < largest else budgets)


def recommend(totals: Mapping[int | None, Totals], sees_loss: bool, bills: Bills) -> Advice:
    """Apply `RULE`. `sees_loss` is whether any call needed a fact from before it."""
    unpruned = totals[None]
    cutting = {budget: each for budget, each in totals.items() if budget and each.cuts}
    fitting = {budget: each for budget, each in cutting.items() if not each.refused}
    judged = {budget: each for budget, each in fitting.items() if each.calls_of_cut_runs}
    safe = {b: t for b, t in judged.items() if t.stumbles <= MOST_STUMBLES * t.calls_of_cut_runs}
    most = (1 - LEAST_SAVING) * unpruned.dollars
    worthwhile = {
        budget: each
        for budget, each in safe.items()
        if 0 < each.dollars <= most or (unpruned.overflows and not each.overflows)
    }
    if bills.estimated_tokens < _LEAST_LOGGED * bills.tokens:
        return Advice(None, "by its usage, the log lacks most of what was sent")
    if not any(each.cuts or each.refused for each in totals.values()):
        return Advice(None, "the conversations are too short for a budget to cut them")
    if not fitting:
        return Advice(None, "each budget that cuts is too small for some call")
    if not sees_loss or not judged:
        return Advice(None, "the log shows no answer that a cut could harm, so loss is unknown")
    if not safe:
        return Advice(None, "each budget that cuts stumbles too often")
    if not worthwhile:
        cause = "save too little" if unpruned.dollars else "have no price to compare"
        return Advice(None, f"the budgets that seldom stumble {cause}")
    budget = min(worthwhile, key=lambda budget: (worthwhile[budget].dollars, -budget))
    best = worthwhile[budget]
    gains = [f"changes the bill by {best.dollars / unpruned.dollars - 1:+.0%}"] if most else []
    gains += ["ends the overflows"] * bool(unpruned.overflows and not best.overflows)
    share = f"{best.stumbles:,} of the {best.calls_of_cut_runs:,} calls"
    return Advice(
        budget,
        f"it {' and '.join(gains)}, and stumbles in {share} of the conversations that it cuts",
    )
