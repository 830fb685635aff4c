"""What each way to fit loses and what it is billed, on real runs, and the plot of the two."""

import functools
import operator
import os
import re
import tempfile
from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from benchmarks import histories, peers, reporting
from benchmarks.fitting import misses, trimmers, versions
from benchmarks.fitting.misses import Replay
from benchmarks.fitting.runs import Runs, all_runs
from benchmarks.histories import History
from benchmarks.reporting import Verdict
from callprep_server.pruning.budget import DEFAULT_LOW_WATER_PERCENT

OURS, BASELINE, UNPRUNED, WINDOW = "callprep", "The baseline", "No pruning", "A sliding window"
_PEERS: dict[str, trimmers.Trimmer] = {
    WINDOW: trimmers.sliding_window,
    "CliffCompaction": trimmers.cliff,
    "LangChain ClearToolUsesEdit": trimmers.clear_tool_uses,
    "LiteLLM compress": trimmers.litellm_compress,
    "Headroom": trimmers.headroom,
}
_SLOW = ("LiteLLM compress", "Headroom")  # These get only the middle budget.
_MARKS = (40, DEFAULT_LOW_WATER_PERCENT, 75)

Results = dict[tuple[str, int], Replay]  # By the way to fit, and the budget.


def _replay(runs: Runs, trimmer: trimmers.Trimmer, budget: int) -> Replay:
    def one(history: History) -> Replay:
        trim = trimmer(history)
        return misses.replay(
            history, lambda end: trim(end, budget) or history[:end], peers.message_tokens, budget
        )

    def counted(history: History) -> Replay:
        if not runs.first_call:
            return one(history)
        earlier = one(history[: histories.step_ends(history)[runs.first_call]])
        return Replay(*map(operator.sub, one(history), earlier))

    return misses.total(map(counted, runs.histories))


def cost(args: Namespace) -> Iterator[Verdict]:
    """The bill under a prompt cache.

    Each run is replayed call by call as chat messages for gpt-4o, and counted with tiktoken. A
    *miss* is a name or a long line that the next recorded tool call uses, that stood earlier in the
    run, and that the fitted request lacks. A *stumble* is a call with a miss. The messages that a
    request starts with as the last one did are billed at 0.1, and the rest at 1.25. A cell has the
    stumbles, the misses in brackets, the bill as a share of that of no pruning, and the calls that
    were over the budget; a refused call is sent whole. The sliding window keeps the task and the
    newest steps that fit.
    """
    if not (sets := all_runs(args.quick, args.held_out)):
        return
    results: dict[str, Results] = {}
    with ExitStack() as stack:
        os.environ["HEADROOM_WORKSPACE_DIR"] = stack.enter_context(tempfile.TemporaryDirectory())
        ways = {OURS: trimmers.callprep()}
        if args.baseline:
            ways[BASELINE] = trimmers.callprep(
                stack.enter_context(versions.checkout(args.baseline))
            )
        ways |= {UNPRUNED: trimmers.no_pruning, **_PEERS}
        for runs in sets:
            found = results[runs.name] = {
                (name, budget): _replay(runs, way, budget)
                for name, way in ways.items()
                for budget in runs.budgets
                if name not in _SLOW or (budget == runs.main_budget and not args.held_out)
            }
            _print(runs, list(ways), found)
            yield from _verdicts(runs, found)
    if args.baseline:
        ours, base = (
            misses.total(
                found[key] for found in results.values() for key in found if key[0] == name
            )
            for name in (OURS, BASELINE)
        )
        measured = f"{ours.stumbles} of {base.stumbles} at {ours.bill / base.bill:.1%}"
        met = 3 * ours.stumbles <= 2 * base.stumbles and ours.bill <= base.bill
        target = "At most two thirds of the baseline's stumbles, at no higher a bill"
        yield Verdict("All sets and budgets", target, measured, met)
    if args.plot:
        _draw(sets, results, args.plot)


def _print(runs: Runs, names: list[str], found: Results) -> None:
    unpruned = found[UNPRUNED, runs.main_budget]
    print(f"{runs.name}: {unpruned.calls:,} calls that need {unpruned.needed:,} facts.\n")

    def cell(replay: Replay | None) -> str:
        if replay is None:
            return ""
        over = f", {replay.over:,} over" if replay.over else ""
        return f"{replay.stumbles:,} ({replay.missed:,}) at {replay.bill / unpruned.bill:.0%}{over}"

    rows = [[name, *(cell(found.get((name, each))) for each in runs.budgets)] for name in names]
    rows = [row for row in rows if any(row[1:])]
    reporting.table(["By", *(f"{budget:,} tokens" for budget in runs.budgets)], rows)


def _verdicts(runs: Runs, found: Results) -> Iterator[Verdict]:
    for budget in runs.budgets:
        ours, case = found[OURS, budget], f"{budget:,}:"
        better = [
            name
            for name in _PEERS
            if (peer := found.get((name, budget)))
            and not peer.over
            and peer.stumbles < ours.stumbles
            and peer.bill < ours.bill
        ]
        target = "No peer that keeps the budget has fewer stumbles and a lower bill"
        yield Verdict(runs.name, target, ", ".join(better) or "none", not better, case)
    ours, window = (
        sum(found[name, each].stumbles for each in runs.budgets) for name in (OURS, WINDOW)
    )
    yield Verdict(
        runs.name, "No more stumbles than a sliding window", f"{ours} and {window}", ours <= window
    )


def low_water(args: Namespace) -> list[Verdict]:
    """The low-water mark.

    Stumbles, and the bill as a share of that of no pruning, at each set's middle budget.
    """
    rows = []
    for runs in all_runs(args.quick):
        replay = functools.partial(_replay, runs, budget=runs.main_budget)
        unpruned = replay(trimmers.no_pruning)
        found = [replay(trimmers.callprep(low_water_percent=mark)) for mark in _MARKS]
        cells = [f"{each.stumbles:,} at {each.bill / unpruned.bill:.0%}" for each in found]
        rows.append([f"{runs.name}, {runs.main_budget:,}", *cells])
    reporting.table(["Runs and budget", *(f"{mark}%" for mark in _MARKS)], rows)
    return []


def _draw(sets: list[Runs], results: Mapping[str, Results], path: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure
    from matplotlib.ticker import FixedLocator, PercentFormatter, ScalarFormatter

    style: Any = {
        "svg.fonttype": "none",
        "svg.hashsalt": "callprep",
        "axes.spines.top": False,
        "axes.spines.right": False,
        "font.sans-serif": ["DejaVu Sans"],
    }
    with rc_context(style):
        figure = Figure(figsize=(12.5, 4.4), layout="constrained")
        for axes, runs in zip(figure.subplots(1, len(sets), squeeze=False)[0], sets, strict=True):
            found = results[runs.name]
            unpruned = found[UNPRUNED, runs.main_budget].bill
            for number, name in enumerate(dict.fromkeys(name for name, _ in found)):
                points, color = [found[key] for key in found if key[0] == name], f"C{number}"
                xs, ys = [p.bill / unpruned for p in points], [p.stumbles for p in points]
                axes.plot(xs, ys, color=color, linewidth=2.5 if name == OURS else 1, label=name)
                fills = ["white" if point.over else color for point in points]
                axes.scatter(xs, ys, c=fills, edgecolors=color, zorder=3, clip_on=False)
            budgets = ", ".join(f"{budget // 1000}k" for budget in runs.budgets)
            axes.set(title=f"{runs.name}\nat {budgets} tokens", xlabel="Bill, against no pruning")
            axes.set_xscale("log", base=2)
            axes.set_yscale("symlog", linthresh=10)
            axes.set_ylim(bottom=0)
            least, most = axes.get_xlim()
            ticks = [0.25, 0.5, 1, 2, 4] if most > 8 * least else [0.75, 1, 1.5, 2, 3]
            axes.xaxis.set_major_locator(FixedLocator(ticks))
            axes.yaxis.set_major_locator(FixedLocator([0, 5, 10, 20, 50, 100, 200, 500]))
            axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
            axes.yaxis.set_major_formatter(ScalarFormatter())
        figure.axes[0].set_ylabel("Stumbles (hollow: some calls over budget)")
        lines = figure.axes[0].get_legend_handles_labels()
        figure.legend(*lines, loc="outside lower center", ncols=4, frameon=False)
        figure.savefig(
            path, metadata={"Date": None, "Creator": None} if path.suffix == ".svg" else None
        )
    if path.suffix == ".svg":  # Coordinates come with six decimals, and one is enough.
        path.write_text(re.sub(r"(\.\d)\d{2,}| +$", r"\1", path.read_text(), flags=re.MULTILINE))
