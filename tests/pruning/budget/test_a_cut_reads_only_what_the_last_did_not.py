"""A history keeps what its last cut read. That saves time, is counted, and changes no cut."""

import gc
import tracemalloc
from itertools import pairwise

import pytest

from callprep_server.pruning.budget import originals
from tests.support.coding import many_reads
from tests.support.pruner import new_service, prune
from tests.support.routes import ROUTES
from tests.support.streams import Run

ROUTE = next(route for route in ROUTES if route.format == "openai-chat")
TASK = [{"role": "user", "content": "Read them all."}]
STEPS = many_reads(60)
OPTIONS = {"max_input_tokens": 12_000}


def steps_of(run, steps=STEPS):
    yield run.send(TASK)
    for at in range(0, len(steps), 2):
        yield run.send(steps[at : at + 2])


def test_no_part_is_read_for_two_cuts_in_a_row(monkeypatch):
    read, reading = [], originals.Reading
    monkeypatch.setattr(
        originals, "Reading", lambda part, text: read.append(part) or reading(part, text)
    )
    by_cut = []
    for _ in steps_of(Run(ROUTE, {"messages": []}, through=new_service(), **OPTIONS)):
        by_cut += [set(read)] if read else []
        read.clear()
    assert len(by_cut) > 5
    assert all(first.isdisjoint(second) for first, second in pairwise(by_cut))


def test_the_last_cut_of_a_run_is_that_of_a_history_never_seen():
    *_, last = steps_of(Run(ROUTE, {"messages": []}, through=new_service(), **OPTIONS))
    new = prune(ROUTE, {"messages": TASK + STEPS}, through=new_service(), **OPTIONS)
    assert last.body == new.body


@pytest.mark.parametrize("steps", [STEPS, many_reads(5, 200)], ids=["mostly-old", "mostly-read"])
def test_a_stream_holds_no_more_than_it_says(steps):
    service = new_service(cache_bytes=0)
    first = Run(ROUTE, {"messages": []}, through=service, **OPTIONS)
    list(steps_of(first, steps))  # It loads the rest.
    tracemalloc.start()
    run = Run(ROUTE, {"messages": []}, through=service, **OPTIONS)
    for _ in steps_of(run, steps):
        pass
    size = run.stream.size
    gc.collect()
    before = tracemalloc.get_traced_memory()[0]
    run.stream = None
    gc.collect()
    held = before - tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert size / 3 < held <= size
