"""What a way to fit costs an agent over a run: the product's own measure of loss, and the bill."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from benchmarks.histories import History, Message
from callprep_server.replay import stumbles

READ, WRITE = 0.1, 1.25  # The price of a cached token and of a new one, in input tokens.


class Replay(NamedTuple):
    calls: int = 0
    needed: int = 0
    missed: int = 0
    stumbles: int = 0
    bill: float = 0  # A prefix shared with the last request is read, and the rest written.
    over: int = 0  # The calls that passed the budget.


def total(replays: Iterable[Replay]) -> Replay:
    return Replay(*map(sum, zip(*replays, strict=True)))


def replay(
    history: History, prune: Callable[[int], History], tokens: Callable[[Message], int], budget: int
) -> Replay:
    """Before each of the run's model calls, `prune` is given the length of the full history."""
    before: History = []
    bill, over = 0.0, 0

    def billed(end: int) -> History:
        nonlocal before, bill, over
        sent = prune(end)
        pairs = enumerate(zip(before, sent, strict=False))
        cached = next((at for at, (a, b) in pairs if a != b), min(len(before), len(sent)))
        sizes = list(map(tokens, sent))
        bill += READ * sum(sizes[:cached]) + WRITE * sum(sizes[cached:])
        over, before = over + (sum(sizes) > budget), sent
        return sent

    loss = stumbles.measure(history, billed)
    return Replay(*loss, bill, over)
