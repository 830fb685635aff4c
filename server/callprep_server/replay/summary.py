"""The result of a replay as JSON, and that JSON as text for a person."""

import json
from collections import Counter
from collections.abc import Iterator
from statistics import median_low
from typing import Any

from google.protobuf.json_format import MessageToDict

from callprep.v1 import pruning_pb2 as pb
from callprep_server.replay import advice
from callprep_server.replay.replayer import Result
from callprep_server.replay.runs import Runs

Summary = dict[str, Any]
SHOWN = 5  # The most skipped records, or findings, that are printed.
_HEADINGS = "BUDGET BILL CHANGE STUMBLES TOKENS CACHED OVERFLOWS REFUSED CUTS REPAIRS"
_STUMBLES = (
    "A stumble is a call whose logged answer used a name or a line that the budget had cut. The "
    "bill charges each as one more call. No model was run: stumbles only stand in for task success."
)


def summarize(result: Result, runs: Runs, has_requests: bool, options: pb.PruneOptions) -> Summary:
    """What `--json` prints."""
    tally, bills, unpruned = result.tally, result.bills, result.totals[None]
    has_bill = tally.unpriced != tally.models
    rows = [
        {
            "maxInputTokens": budget,
            "dollars": round(totals.dollars, 6) if has_bill else None,
            "dollarsSaved": round(unpruned.dollars - totals.dollars, 6) if has_bill else None,
            "costsMore": round(totals.dollars - unpruned.dollars, 6) > 0,
            "stumbles": totals.stumbles,
            "stumbleDollars": round(totals.stumble_dollars, 6) if has_bill else None,
            "callsOfCutConversations": totals.calls_of_cut_runs,
            "inputTokens": totals.tokens,
            "cachedTokens": totals.cached_tokens,
            "overflows": totals.overflows,
            "refused": totals.refused,
            "cuts": totals.cuts,
            "repairs": totals.repairs.total(),
            "repairsByCause": _ranked(totals.repairs),
        }
        for budget, totals in result.totals.items()
    ]
    billed = {
        "calls": bills.calls,
        "inputTokens": bills.tokens,
        "estimatedInputTokens": bills.estimated_tokens,
        "pricedCalls": bills.priced_calls,
        "dollars": round(bills.dollars, 6) if bills.priced_calls else None,
        "estimatedDollars": round(bills.estimated_dollars, 6) if bills.priced_calls else None,
    }
    allowance = {
        "conversations": len(tally.allowances),
        "tokens": median_low(tally.allowances or [0]),
    }
    budget, why = advice.recommend(result.totals, tally.with_needs > 0, bills)
    pinned = {*options.pinned_tools.names, *options.pinned_latest.names}
    model = next(iter(_ranked(tally.model_ids)))
    return {
        "records": "requests" if has_requests else "conversations",
        "logs": sorted(runs.sources),
        "conversations": tally.conversations,
        "calls": unpruned.calls,
        "callsByModel": _ranked(tally.models),
        "callsWithNoPrice": _ranked(tally.unpriced),
        "callsWithNoWindow": _ranked(tally.unlimited),
        "callsWithNoCacheMarker": tally.unmarked,
        "callsWithNoTime": unpruned.calls - tally.timed,
        "pinsOfNoTool": sorted(pinned - tally.tools.keys()),
        "skipped": runs.skipped + sorted(tally.skipped),
        "caveats": sorted(runs.caveats),
        "unpruned": rows[0],
        "budgets": rows[1:],
        "billed": billed if bills.calls else None,
        "allowance": allowance if tally.allowances else None,
        "recommendation": {
            "maxInputTokens": budget,
            "why": why,
            "rule": advice.RULE,
            "config": budget and _config(budget, model, options),
        },
        "found": sorted(tally.findings, key=_lost_first),
    }


def _ranked(counts: Counter[str]) -> dict[str, int]:
    return dict(sorted(counts.items(), key=lambda each: (-each[1], each[0])))


def _lost_first(finding: Summary) -> tuple[int, str]:
    return -sum(bool(each["cutAtCall"]) for each in finding["budgets"]), finding["conversation"]


def _config(budget: int, model: str, options: pb.PruneOptions) -> str:
    """An alias with the budget or, where there is no plain model for one, just its `prune` line."""
    given = {"maxInputTokens": budget} | MessageToDict(options)
    values = {k: v["names"] if isinstance(v, dict) else v for k, v in given.items() if k != "model"}
    prune = f"prune: {{{', '.join(f'{key}: {json.dumps(values[key])}' for key in values)}}}"
    if not model:
        return f"{prune}  # Keep any keys that the alias has there."
    lines = ["providers:", "  team:", "    languageModels:", "      agent:"]
    return "\n".join([*lines, f"        model: {json.dumps(model)}", f"        {prune}"])


def text(summary: Summary, has_searched: bool) -> list[str]:
    """The lines to print."""
    rows = _table(summary)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        _heading(summary),
        "",
        *("  ".join(map(str.rjust, row, widths)).rstrip() for row in rows),
    ]
    lines += ["", *_notes(summary), "", *_recommendation(summary)]
    if config := summary["recommendation"]["config"]:
        budget = summary["recommendation"]["maxInputTokens"]
        lines += [
            "",
            f"Pass max_input_tokens={budget} to an adapter, or give it to an alias in a config:",
            "",
        ]
        lines += [f"  {line}" for line in config.split("\n")]
    return [*lines, "", *_found(summary["found"])] if has_searched else lines


def for_page(summary: Summary) -> Summary:
    """The summary with its wording, so that the page says what the terminal does."""
    words = {"heading": _heading(summary), "table": _table(summary), "notes": [*_notes(summary)]}
    return summary | words | {"advice": _recommendation(summary)}


def _heading(summary: Summary) -> str:
    """What was read."""
    how = "logged requests" if summary["records"] == "requests" else "finished conversations"
    return (
        f"{_count(summary['calls'], 'call')} in {_count(summary['conversations'], 'conversation')}"
        f", read as {how} from {', '.join(summary['logs'])}: {_some(summary['callsByModel'])}"
    )


def _table(summary: Summary) -> list[list[str]]:
    """The cells of the headings, and of each budget's row."""
    unpruned, rows = summary["unpruned"], [_HEADINGS.split()]
    for row in (unpruned, *summary["budgets"]):
        budget, dollars, calls = (
            row["maxInputTokens"],
            row["dollars"],
            row["callsOfCutConversations"],
        )
        share = f" ({row['stumbles'] / calls:.1%})" if calls else ""
        cells = [
            f"{budget:,}" if budget else "no pruning",
            "unknown" if dollars is None else _dollars(dollars),
            f"{dollars / unpruned['dollars'] - 1:+.1%}" if budget and unpruned["dollars"] else "",
            f"{row['stumbles']:,}{share}" if budget else "",
            f"{row['inputTokens']:,}",
            f"{row['cachedTokens'] / (row['inputTokens'] or 1):.0%}",
            f"{row['overflows']:,}",
            *(f"{row[key]:,}" if budget else "" for key in ("refused", "cuts", "repairs")),
        ]
        rows.append(cells)
    return rows


def _recommendation(summary: Summary) -> list[str]:
    """The budget to use and why, and the rule."""
    told = summary["recommendation"]
    budget = f"{told['maxInputTokens']:,} tokens" if told["maxInputTokens"] else "none"
    return [f"Recommended budget: {budget}, since {told['why']}.", f"The rule: {told['rule']}."]


def _notes(summary: Summary) -> Iterator[str]:
    """What a reader of the table must know."""
    yield _STUMBLES
    if billed := summary["billed"]:
        tokens, estimate = billed["inputTokens"], billed["estimatedInputTokens"]
        yield (
            f"The log has the usage of {_count(billed['calls'], 'call')}: {tokens:,} tokens were "
            f"billed, and the estimate is {estimate:,} ({estimate / tokens - 1:+.1%})."
        )
        if billed["dollars"] is not None:
            yield (
                f"At list prices, {_count(billed['pricedCalls'], 'call')} with the cache's figures "
                f"cost {_dollars(billed['dollars'])}, and the estimate is "
                f"{_dollars(billed['estimatedDollars'])}."
            )
    if allowance := summary["allowance"]:
        yield (
            f"For system text and tools that the log lacks, about {allowance['tokens']:,} tokens "
            f"were added to each call of {_count(allowance['conversations'], 'conversation')}, "
            "as the first bill shows."
        )
    if untimed := summary["callsWithNoTime"]:
        yield f"No ISO 8601 time is logged for {_count(untimed, 'call')}, so no cache expires."
    yield from summary["caveats"]
    if pins := summary["pinsOfNoTool"]:
        yield f"No call in the log is of {', '.join(pins)}, so pinning that keeps nothing."
    for row in summary["budgets"]:
        budget = f"A budget of {row['maxInputTokens']:,}"
        if row["costsMore"]:
            why = ": after each cut the provider reads the history anew" if row["cuts"] else ""
            yield f"{budget} costs {_dollars(-row['dollarsSaved'])} more than it saves{why}."
        if row["refused"]:
            calls = _count(row["refused"], "call")
            yield f"{budget} is too small for {calls}, priced here as unpruned."
    if overflows := summary["unpruned"]["overflows"]:
        yield (
            f"With no pruning, {_count(overflows, 'call')} would have passed the model's window "
            "and failed. The bill counts them all the same."
        )
    if repairs := max((row["repairsByCause"] for row in summary["budgets"]), key=len, default=None):
        yield f"Repairs: {_some(repairs)}."
    if unmarked := summary["callsWithNoCacheMarker"]:
        yield (
            f"{_count(unmarked, 'call')} had no cache marker, so nothing was cached. "
            "See what caching would save with --cache."
        )
    remedy = "Pass --model, or give the model's facts in --config."
    if unpriced := summary["callsWithNoPrice"]:
        yield f"No price is known, so the bill leaves out: {_some(unpriced)}. {remedy}"
    if unlimited := summary["callsWithNoWindow"]:
        yield f"No window is known, so no overflow is counted for: {_some(unlimited)}. {remedy}"
    if skipped := summary["skipped"]:
        yield f"Skipped, and in no total: {len(skipped):,}"
        yield from (f"  {each}" for each in skipped[:SHOWN])


def _found(findings: list[Summary]) -> Iterator[str]:
    if not findings:
        yield "The text is in no request of the log."
    for found in findings[:SHOWN]:
        message = "" if found["messageIndex"] is None else f" (message {found['messageIndex']})"
        yield (
            f"{found['conversation']}: the text came at call {found['cameAtCall']:,} of "
            f"{found['calls']:,}, in {found['source']}{message}."
        )
        if dropped := found["droppedByAgentAtCall"]:
            yield f"  The agent itself no longer sent it at call {dropped:,}."
        ample = [each["maxInputTokens"] for each in found["budgets"] if not each["cutAtCall"]]
        for fate in found["budgets"]:
            yield f"  {fate['maxInputTokens']:>9,}: {_fate(fate, ample)}"
    if len(findings) > SHOWN:
        yield f"It is in {_count(len(findings) - SHOWN, 'more conversation')}; see --json."


def _fate(fate: Summary, ample: list[int]) -> str:
    if not fate["cutAtCall"]:
        return "never cut."
    why = "the history was over budget" if fate["cause"] == "budget" else f"of {fate['cause']}"
    back = f", and back at call {fate['backAtCall']:,}" if fate["backAtCall"] else ""
    larger = [f"maxInputTokens: {each}" for each in ample if each > fate["maxInputTokens"]]
    keepers = " or ".join(filter(None, [fate["keptBy"], *larger[:1]]))
    return (
        f"cut at call {fate['cutAtCall']:,}{back}. Message {fate['messageIndex']} was "
        f"{fate['action']} because {why}. "
        + (f"To keep it: {keepers}" if keepers else "No pin keeps it within this budget.")
    )


def _dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 1 else f"${amount:.4f}"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _some(counts: dict[str, int]) -> str:
    named = [f"{name[:80]} ({count:,})" for name, count in list(counts.items())[:4]]
    return ", ".join(named) + (f" and {len(counts) - 4:,} more" if len(counts) > 4 else "")
