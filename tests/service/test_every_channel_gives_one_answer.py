"""However a history changes, fresh, cached, streamed and conversation answers are equal.

This is a quick share of the walks. `python -m tests.stress.walks` takes any number of them.
"""

from collections import Counter

import pytest

from tests.support.agreement import check_walk
from tests.support.budgets import CHANNEL_IDS, CHANNELS
from tests.support.histories.walks import CHANGES
from tests.support.pruner import seeds


@pytest.mark.parametrize(("route", "typed"), CHANNELS, ids=CHANNEL_IDS)
def test_the_answers_are_equal_after_every_change(route, typed):
    seen = sum((check_walk(route, typed, seed) for seed in seeds(8)), Counter())
    assert seen["cut"]
    assert seen["refused"] < seen["histories"] / 2


def test_the_walks_make_every_change_and_meet_every_outcome():
    seen = sum((check_walk(route, typed, 1000, steps=20) for route, typed in CHANNELS), Counter())
    assert set(seen) >= {*CHANGES, "edited", "cut", "refused", "pins moved"}
