"""A real run's steps through each language's adapter and `PrepareCall`."""

import contextlib
import itertools
import json
import statistics
from collections.abc import Iterator
from typing import Any

from benchmarks import reporting
from benchmarks.reporting import Verdict, duration, times
from benchmarks.speed import runs
from benchmarks.speed.clients import built_runners, measure_languages
from benchmarks.speed.interfaces import Interface, check, replaying
from benchmarks.speed.measuring import Pace, agree
from benchmarks.speed.runs import Run
from benchmarks.speed.servers import Servers
from tests.conformance.crowds import Crowd, Sink

_FEW, _MANY, _MOST_RATIO = 8, 200, 1.5


class _Language:
    """The interfaces of one conformance runner, and a clock that runs only inside their calls."""

    def __init__(self, name: str, runner: Any, provider: Sink) -> None:
        self._name, self._runner, self._provider = name, runner, provider
        self._seconds = 0.0

    def clock(self) -> float:
        return self._seconds

    def _ask(self, line: dict[str, Any]) -> Any:
        answer = self._runner.ask({**line, "repeat": 1})
        agree(f"{self._name} does {line['op']}", None, answer.get("error"))
        seconds = answer["nanos"][0] / 1e9
        if line["op"] == "post" and seconds >= 1:
            print(f"A POST in {self._name} took a second, so it may have gone unprepared.\n")
        self._seconds += seconds
        return answer["result"]

    def prepare_call(self) -> Interface:
        def start(run: Run) -> Any:
            line = {"op": "prepareCall", "format": "anthropic", "options": _options(run)}
            return contextlib.nullcontext(lambda body: self._ask({**line, "body": body}))

        return Interface(self._name, start, read=lambda result: result["body"]["messages"])

    def posting(self, path: str) -> Interface:
        headers = {"content-type": "application/json"}
        line = {"op": "post", "url": self._provider.url + path, "headers": headers}

        @contextlib.contextmanager
        def start(run: Run) -> Iterator[Any]:
            self._runner.ask({"op": "adapter", "options": _options(run)})
            yield lambda body: self._ask({**line, "body": body})

        return Interface(
            self._name, start, read=lambda _: json.loads(self._provider.body)["messages"]
        )


def _options(run: Run) -> dict[str, Any]:
    return {"maxInputTokens": run.budget}


def adapters(pace: Pace) -> list[Verdict]:
    """Each language's adapter.

    The median step of the same runs, timed by the wall clock inside each client's conformance
    runner. A POST goes to a provider on loopback that does no work. A plain one is to a path that
    the adapter leaves alone, so the difference is what callprep adds, less the sending of what it
    has cut.

    Then the median step of runs that take turns on one adapter, each 100 steps and 170 kB long, and
    past its budget. The few run before and after the many, to meet the same load on the machine.
    """
    rows = []
    sizes = runs.small_and_large(pace.quick)
    with Servers() as servers, Sink() as provider:
        runners = built_runners(servers)
        languages = [_Language(name, runner, provider) for name, runner in runners.items()]
        for label, run in sizes.items():
            cells: dict[str, list[Any]] = {}
            for language in languages:
                prepared, adapted = language.prepare_call(), language.posting("/v1/messages")
                check(run, prepared, adapted)
                ways = {
                    "`PrepareCall`": prepared,
                    "A POST through the adapter": adapted,
                    "A plain POST": language.posting("/other"),
                }
                for name, way in ways.items():
                    cells.setdefault(name, []).append(replaying(way, run, language.clock))
            measure_languages(list(itertools.chain(*cells.values())), pace)
            rows += [[name, label, *(duration(c.p50) for c in row)] for name, row in cells.items()]
        crowds = {name: _crowds(runner, name, pace.quick) for name, runner in runners.items()}
    for at, count in enumerate((_FEW, _MANY)):
        steps = (duration(each[at]) for each in crowds.values())
        rows.append(["A POST through the adapter", f"One of {count}", *steps])
    reporting.table(["A step by", "Run", *runners], rows)
    work, target = f"A step among {_MANY} runs", f"At most {_MOST_RATIO}x one among {_FEW}"
    return [
        Verdict(work, target, times(many / few), many / few <= _MOST_RATIO, name)
        for name, (few, many) in crowds.items()
    ]


def _crowds(runner: Any, language: str, quick: bool) -> tuple[float, float]:
    """The median seconds of a step among few runs, and among many."""
    seconds: dict[int, list[float]] = {_FEW: [], _MANY: []}
    for turn, count in enumerate((_FEW, _MANY, _FEW)):
        with Crowd(runner, count, 20 if quick else 100, f"{language} book {turn}") as crowd:
            list(crowd.round())
            for answer, whole in (each for _ in range(4) for each in crowd.round()):
                agree(f"{language} sends a run whole", False, whole)
                seconds[count].append(answer["nanos"][0] / 1e9)
    return statistics.median(seconds[_FEW]), statistics.median(seconds[_MANY])
