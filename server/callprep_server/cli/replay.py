"""Say what a budget would have saved and lost on your logs, and recommend one.

The bill is for input, under each provider's cache rules and list prices.
"""

import argparse
import json
import re
import sys
import time
from contextlib import closing
from pathlib import Path

from callprep_server.cli.prune import index_list, name_list
from callprep_server.terminal import printable


def _budgets(text: str) -> list[int]:
    found = [
        re.fullmatch(r"([1-9][0-9]{0,8})(k?)", each.strip().lower()) for each in text.split(",")
    ]
    if not all(found) or re.fullmatch(r"\d{1,3}(,\d{3})+", text):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a list of budgets, such as 60000,100000 or 60k,100k; "
            "a comma separates budgets, not thousands"
        )
    return sorted({int(each[1]) * (1000 if each[2] else 1) for each in found if each})


def _text(text: str) -> str:
    if not text.strip():
        raise argparse.ArgumentTypeError("the text is empty")
    return text


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    add = parser.add_argument
    add(
        "logs",
        nargs="+",
        metavar="LOG",
        help="a file of JSON or JSON Lines, perhaps as .gz, or a folder; - is standard input",
    )
    add(
        "--max-input-tokens",
        type=_budgets,
        metavar="N,M",
        help="the budgets to try (default: a range that suits the logs)",
    )
    add("--find", type=_text, metavar="TEXT", help="say when it came, and when and why it went")
    add("--html", type=Path, metavar="FILE", help="write a page that shows what the model saw")
    add("--pinned-messages", type=index_list, metavar="I,J", help="never cut these, from 0")
    add(
        "--pinned-latest", type=name_list, metavar="A,B", help="never cut these tools' latest calls"
    )
    add("--pinned-tools", type=name_list, metavar="A,B", help="never cut these tools' calls")
    add(
        "--low-water-percent",
        type=int,
        metavar="N",
        help="when over budget, cut to this share of it",
    )
    add(
        "--reserve-tool-tokens",
        type=int,
        metavar="N",
        help="add this many for tools that the log lacks (default: as its usage shows)",
    )
    add("--model", metavar="ID", help="the model or alias for every call (default: as logged)")
    add("--config", type=Path, metavar="FILE", help="providers, aliases and prices, as YAML")
    add(
        "--format",
        metavar="F",
        help="as for `callprep prune` (default: told from each conversation)",
    )
    add(
        "--records",
        choices=("requests", "conversations"),
        help="whether a body is one call or a whole conversation (default: told from the log)",
    )
    add(
        "--cache",
        action=argparse.BooleanOptionalAction,
        help="whether the application uses the prompt cache (default: yes, unless the log shows "
        "that calls to Claude did not)",
    )
    add("--json", action="store_true", help="print the result as JSON")


def run(args: argparse.Namespace) -> int:
    """Replay the logs. It fails if no call could be replayed."""
    from callprep.options import FORMATS, choice, prune_options
    from callprep_server.errors import Refusal
    from callprep_server.replay import logs, page, summary
    from callprep_server.replay.runs import Runs
    from callprep_server.replay.setups import Choices
    from callprep_server.replay.sweep import Sweep

    if args.format:
        choice("--format", args.format, FORMATS)
    if args.html and args.html.exists() and any(map(args.html.samefile, set(args.logs) - {"-"})):
        raise Refusal("INVALID_FIELD", f"--html: {args.html} is one of the logs")
    options = prune_options(
        model=args.model,
        low_water_percent=args.low_water_percent,
        reserve_tool_tokens=args.reserve_tool_tokens,
        pinned_messages=args.pinned_messages,
        pinned_latest=args.pinned_latest,
        pinned_tools=args.pinned_tools,
    )
    choices = Choices(options.SerializeToString(), args.format, args.cache, args.find)
    with _Progress() as progress, closing(Runs()) as runs:
        for call in logs.read(args.logs, lambda part: progress.show("reading", part)):
            runs.add(call)
        threads = runs.threads(args.records == "requests" if args.records else None)
        with closing(Sweep(runs, threads, args.config, choices)) as sweep:
            budgets = args.max_input_tokens or sweep.suitable_budgets()
            result = sweep.replay(budgets, bool(args.html), lambda p: progress.show("replaying", p))
    if not result.tally.models:
        reasons = (runs.skipped + result.tally.skipped)[: summary.SHOWN]
        raise Refusal("MALFORMED", "\n".join(["there is no model call to replay", *reasons]))
    told = summary.summarize(result, runs, not all(t.is_finished for t in threads), options)
    if args.json:
        print(json.dumps(told, indent=2))
    else:
        print("\n".join(map(printable, summary.text(told, bool(args.find)))))
    if args.html:
        page.write(args.html, summary.for_page(told), result.tally.traces, args.find)
    return 0


class _Progress:
    """Tells standard error how far a long job is: in place on a terminal, or else line by line."""

    def __init__(self) -> None:
        self._in_place = sys.stderr.isatty()
        self._seconds = 0.2 if self._in_place else 5
        self._next = time.monotonic() + min(self._seconds, 1)

    def __enter__(self) -> "_Progress":
        return self

    def __exit__(self, *_: object) -> None:
        if self._in_place:
            print(f"{'':20}", end="\r", file=sys.stderr, flush=True)

    def show(self, doing: str, part: float) -> None:
        if (now := time.monotonic()) >= self._next:
            self._next = now + self._seconds
            end = "\r" if self._in_place else "\n"
            print(f"{doing:9} {part:4.0%}", end=end, file=sys.stderr, flush=True)
