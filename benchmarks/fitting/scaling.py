"""How the time to fit and to count grows with the input."""

import base64
import functools
import itertools
import json
import random
from argparse import Namespace
from collections.abc import Callable, Iterator
from typing import Any

from benchmarks import histories, reporting
from benchmarks.histories import History
from benchmarks.reporting import Verdict, duration, size, times
from benchmarks.speed.measuring import Contender, Pace, calling, measure
from benchmarks.speed.servers import Servers
from callprep import Client

_MOST_GROWTH = 12
_FIT = {"max_input_tokens": 16_000}
_TIGHT = {**_FIT, "low_water_percent": 100}


def _chain(steps: int) -> History:
    return histories.of_steps(histories.chained(), steps)[:-1]


def _one_task(steps: int, calls_per_step: int = 1) -> History:
    return histories.of_steps(histories.agent_run(600, calls_per_step), steps)[:-1]


def _one_wide_step(calls: int) -> History:
    ending = [{"role": "assistant", "content": "Done."}, {"role": "user", "content": "Thanks."}]
    return [*itertools.islice(histories.agent_run(600, calls), 3 + calls), *ending]


def _text(unit: str) -> Callable[[int], History]:
    return lambda length: [{"role": "user", "content": f"A{unit * (length // len(unit))}."}]


def _base64(length: int) -> History:
    text = base64.b64encode(random.Random(0).randbytes(length * 3 // 4)).decode()
    return [{"role": "user", "content": text}]


# What makes the history, its smaller argument, and the options.
_SHAPES: dict[str, tuple[Callable[[int], History], int, dict[str, Any]]] = {
    "Chained transcripts": (_chain, 1200, _FIT),
    "Chained transcripts, low-water 100": (_chain, 1200, _TIGHT),
    "One task, thousands of steps": (_one_task, 1000, _FIT),
    "One task, low-water 100": (_one_task, 1000, _TIGHT),
    "Steps of 20 parallel calls": (functools.partial(_one_task, calls_per_step=20), 100, _FIT),
    "One step of thousands of calls": (_one_wide_step, 900, _FIT),
    "Counting spaces": (_text(" "), 100_000, {}),
    "Counting one letter": (_text("a"), 100_000, {}),
    "Counting base64": (_base64, 100_000, {}),
    "Counting special tokens": (_text("<|endoftext|>"), 100_000, {}),
}


def scaling(args: Namespace) -> Iterator[Verdict]:
    """Ten times the input.

    Median server CPU for one `PruneJson` of an OpenAI chat body, on a server with no cache.
    Histories are fitted to 16,000 tokens; the texts are only counted.
    """
    rows = []
    with Servers() as servers, Client(servers.uncached.address) as client:
        for name, (make, count, options) in _SHAPES.items():
            prune = functools.partial(client.prune_request, format="openai-chat", **options)
            pair = []
            for factor in (1, 10):
                history = make(count * factor // (5 if args.quick else 1))
                body = json.dumps({"model": "gpt-4o", "messages": history}).encode()
                label = size(len(body)) + f", {len(history):,} messages" * (len(history) > 1)
                drive = calling(prune, functools.partial(bytes, body))
                pair.append(Contender(label, drive, servers.uncached))
            measure(pair, Pace(1 if args.quick else 5, 0.1))
            growth = pair[1].cpu / pair[0].cpu
            cells = [cell for each in pair for cell in (each.name, duration(each.cpu))]
            rows.append([name, *cells, times(growth)])
            target = f"At most {_MOST_GROWTH}x the time for 10x the input"
            yield Verdict(name, target, times(growth), growth <= _MOST_GROWTH)
    reporting.table(["Shape", "Input", "CPU", "Ten times that", "CPU", "Growth"], rows)
