"""Fitting to a budget, for every format and profile and for typed messages."""

import pytest

from callprep.v1 import pruning_pb2 as pb
from callprep_server.pruning.budget import cutting
from callprep_server.pruning.budget.cut import cut
from tests.support.budgets import CHANNEL_IDS, CHANNELS, attempt, count, fit, over_budget
from tests.support.checker.comparing import Comparison
from tests.support.checker.proving import judge
from tests.support.checker.reading import pieces_of
from tests.support.histories.generate import valid
from tests.support.pruner import new_service, prune, prune_by_edits, seeds

pytestmark = pytest.mark.parametrize(("route", "typed"), CHANNELS, ids=CHANNEL_IDS)


def test_a_fitted_history_is_valid_and_within_its_budget(route, typed):
    cuts = 0
    for seed in seeds(10):
        body, options = over_budget(route, seed, typed)
        pruned, options = fit(route, body, typed, options)
        assert judge(route, body, pruned, options)[1] == [], seed
        assert pruned.report.tokens_after <= options["max_input_tokens"], seed
        cuts += any(edit.cause == pb.CAUSE_BUDGET for edit in pruned.report.edits)
    assert cuts


def test_the_report_counts_what_is_sent(route, typed):
    for seed in seeds(6):
        body, options = over_budget(route, seed, typed)
        (sent, report), _ = fit(route, body, typed, {**options, "explain": True})
        spare = report.tokens_after - count(route, sent, typed)
        # Messages that are merged lose framing which they were counted with.
        assert spare >= 0 if route.orders_roles else spare == 0, seed
        assert report.tokens_before == count(route, body, typed), seed
        assert sum(row.tokens_before for row in report.usage) == report.tokens_before, seed
        assert sum(row.tokens_after for row in report.usage) == report.tokens_after, seed


def test_protected_messages_and_pins_stay_whole(route, typed):
    for seed in seeds(8):
        body, options = over_budget(route, seed, typed, write=valid, rules=False)
        comparison = Comparison(route, body, fit(route, body, typed, options)[0].body)
        old = comparison.old
        users = [message for message in old if message.role == "user"]
        asked = [p for p in pieces_of([users[0], users[-1]]) if p.kind != "result"]
        fixed = [m for m in old if m.role == "system" or m.shell.get("summary")]
        fixed += [old[index] for index in options.get("pinned_messages", [])]
        tools = options.get("pinned_tools", [])
        pairs = [pair for pair in comparison.pairing.call_of.items() if pair[1].name in tools]
        for piece in [*asked, *pieces_of(fixed), *(piece for pair in pairs for piece in pair)]:
            if piece.kind != "reasoning" or not route.binds_thinking:
                assert piece in comparison.became, (seed, piece.message.index)
                assert piece not in comparison.cut, (seed, piece.message.index)


def test_pruning_a_fitted_history_changes_nothing(route, typed):
    for seed in seeds(6):
        body, options = over_budget(route, seed, typed, rules=False, pins=False)
        pruned, options = fit(route, body, typed, options)
        again = prune(route, pruned.body, typed=typed, **options)
        assert again.body == pruned.body, seed
        assert not again.report.edits, seed


def test_a_history_that_just_fits_is_left_alone(route, typed):
    for seed in seeds(2):
        body = valid(route, seed, typed=typed, bulky=True)
        budget = count(route, body, typed)
        assert prune(route, body, typed=typed, max_input_tokens=budget).body == body, seed


def test_the_tokens_that_a_refusal_asks_for_are_enough(route, typed):
    for seed in seeds(4):
        body, options = over_budget(route, seed, typed)
        pruned, raised = fit(route, body, typed, {**options, "max_input_tokens": 1})
        assert pruned.report.tokens_after <= raised["max_input_tokens"], seed
        assert judge(route, body, pruned, raised)[1] == [], seed


def test_edits_alone_give_the_fitted_history(route, typed):
    for seed in seeds(4):
        body, options = over_budget(route, seed, typed)
        pruned, options = fit(route, body, typed, options)
        assert prune_by_edits(route, body, typed=typed, **options) == pruned, seed


def test_between_cuts_each_step_extends_the_last(route, typed, monkeypatch):
    points, extended = [], 0
    monkeypatch.setattr(
        cutting, "cut", lambda stage, point, read: points.append(point) or cut(stage, point, read)
    )
    for seed in seeds(4):
        body, options = over_budget(route, seed, typed, write=valid, rules=False)
        read = Comparison(route, body, body).old
        steps = [m.index for m in read[1:] if m.role == "assistant" != read[m.index - 1].role]
        options["place_cache_markers"] = False
        last, last_end = None, 0
        for end in steps:
            points.clear()
            if any(p.kind == "compaction" for m in read[last_end:end] for p in m.pieces):
                last = None  # The provider starts anew there, so earlier cuts are undone.
            so_far = {**body, route.key: body[route.key][:end]}
            now = attempt(prune, route, so_far, typed=typed, through=new_service(), **options)
            if not isinstance(now, int) and last and all(point.at <= last_end for point in points):
                cached = last.body[route.key]
                assert now.body[route.key][: len(cached)] == cached, (seed, end)
                extended += 1
            last, last_end = None if isinstance(now, int) else now, end
    assert extended
