"""What a long run is billed under a prompt cache, and the plot of it."""

import itertools
import json
import re
import statistics
from argparse import Namespace
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import histories, peers, reporting
from benchmarks.fitting import trimmers
from benchmarks.histories import History
from benchmarks.reporting import Verdict
from benchmarks.speed.servers import Servers
from callprep import Client

_READ, _WRITE = 0.1, 1.25
_BUDGETS = (16_000, 32_000)
_MOST_BILLED, _LEAST_USED = 0.4, 0.75


class Replay(NamedTuple):
    sent: list[int]  # Tokens, at each step.
    billed: list[float]
    used: float  # The mean share of the budget, from the first step that passes it.


def _replay(history: History, trimmer: trimmers.Trimmer, budget: int) -> Replay:
    trim = trimmer(history)
    cache: dict[str, Any] = {}  # Every request so far, as a trie.
    sent, billed, shares = [], [], list[float]()
    for end in histories.step_ends(history):
        fitted = trim(end, budget)
        if fitted is None:
            raise SystemExit(f"{end} messages could not be fitted to {budget:,} tokens")
        read, node = 0, cache
        for message in fitted:
            key = json.dumps(message)
            read += peers.message_tokens(message) if key in node else 0
            node = node.setdefault(key, {})
        sent.append(peers.request_tokens(fitted))
        billed.append(_READ * read + _WRITE * (sent[-1] - read))
        if shares or peers.request_tokens(history[:end]) > budget:
            shares.append(sent[-1] / budget)
    return Replay(sent, billed, statistics.fmean(shares))


def cost(args: Namespace) -> Iterator[Verdict]:
    """The bill under a prompt cache.

    Chains of transcripts are replayed step by step, and counted with tiktoken. The leading messages
    that a request shares with any earlier one are billed at 0.1 and the rest at 1.25; nothing
    expires. The sliding window is LangChain's `trim_messages`, starting on a user message. *Used*
    is the mean share of the budget, from the step where the history first passes it.
    """
    if not histories.airline():
        print("Skipped: it needs the airline transcripts.\n")
        return
    steps, firsts = (400, [0]) if args.quick else (600, [0, 33, 66])
    rows = []
    drawn: dict[int, dict[str, Replay]] = {}
    with Servers() as servers, Client(servers.callprep.address) as client:
        for budget, first in itertools.product(_BUDGETS, firsts):
            history = histories.of_steps(histories.chained(first), steps)
            ours = _replay(history, trimmers.callprep(client), budget)
            window = _replay(history, trimmers.SLIDING_WINDOW, budget)
            drawn.setdefault(budget, {"LangChain's sliding window": window, "callprep": ours})
            share = sum(ours.billed) / sum(window.billed)
            bills = [f"{sum(each.billed):,.0f}" for each in (ours, window)]
            uses = [f"{each.used:.0%}" for each in (ours, window)]
            rows.append([f"{budget:,}", first, *bills, f"{share:.1%}", *uses])
            work = f"Chains of {steps} steps at {budget:,} tokens"
            target = f"At most {_MOST_BILLED:.0%} of the sliding window's bill"
            yield Verdict(work, target, f"{share:.1%}", share <= _MOST_BILLED)
            target = f"At least {_LEAST_USED:.0%} of the budget used"
            yield Verdict(work, target, f"{ours.used:.0%}", ours.used >= _LEAST_USED)
    header = ["Budget", "From transcript", "Billed, callprep", "Billed, window", "Share"]
    reporting.table([*header, "Used, callprep", "Used, window"], rows)
    if args.plot:
        _draw(drawn, args.plot)


def _draw(replays: Mapping[int, Mapping[str, Replay]], path: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter

    style: Any = {
        "svg.fonttype": "none",
        "svg.hashsalt": "callprep",
        "path.simplify_threshold": 0.5,
    }
    with rc_context(
        style
        | {"axes.spines.top": False, "axes.spines.right": False, "font.sans-serif": ["DejaVu Sans"]}
    ):
        figure = Figure(figsize=(9, 5.2), layout="constrained")
        tops, bottoms = figure.subplots(2, len(replays), sharex=True, sharey="row")
        for top, bottom, (budget, lines) in zip(tops, bottoms, replays.items(), strict=True):
            top.set_title(f"A budget of {budget:,} tokens")
            top.axhline(budget, color="black", linewidth=0.6, linestyle=":")
            bottom.set_xlabel("Step")
            for (name, replay), color in zip(lines.items(), ["#d95f02", "#1f66b0"], strict=True):
                top.plot(replay.sent, color=color, linewidth=1)
                total = list(itertools.accumulate(replay.billed))
                bottom.plot(total, color=color, label=f"{name}: {total[-1] / 1e6:.1f}M")
            bottom.legend(frameon=False, loc="upper left")
        labels = [
            "Tokens in the request",
            f"Tokens billed so far\n(reads {_READ}, writes {_WRITE})",
        ]
        for axes, label in zip([tops[0], bottoms[0]], labels, strict=True):
            axes.set(ylabel=label, ylim=(0, None))
            axes.yaxis.set_major_formatter(EngFormatter(sep=""))
        figure.savefig(path, metadata={"Date": None, "Creator": None})
    if path.suffix == ".svg":  # Coordinates come with six decimals, and one is enough.
        path.write_text(re.sub(r"(\.\d)\d{2,}| +$", r"\1", path.read_text(), flags=re.MULTILINE))
