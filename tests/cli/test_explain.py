import pytest

from callprep.v1 import pruning_pb2 as pb
from callprep_server.cli import explain


def report_of(tools):
    report = pb.Report(tokens_before=100 * len(tools), tokens_after=25 * len(tools))
    for index, tool in enumerate(tools):
        about = {"kind": pb.CONTENT_KIND_TOOL_RESULT, "tool_name": tool}
        report.edits.add(
            message_index=2 * index, action=pb.ACTION_PLACEHOLDER, cause=pb.CAUSE_BUDGET, **about
        )
        report.usage.add(tokens_before=100, tokens_after=25, **about)
    return report


def test_like_edits_share_a_row_and_bars_show_what_stays_and_goes():
    rows = [" ".join(line.split()) for line in explain.explain(report_of(["read"] * 2)).split("\n")]
    assert "2 tool result (read) replaced by a placeholder over budget 0, 2" in rows
    assert f"read 200 50 {'█' * 8}{'░' * 22}" in rows


def test_a_thousand_edits_of_as_many_tools_fit_a_screen_and_still_add_up():
    lines = explain.explain(report_of([f"{n}{'x' * 200}" for n in range(1000)])).splitlines()
    rows = [" ".join(line.split()) for line in lines]
    assert len(lines) < 40
    assert max(map(len, lines)) <= 100
    assert any(row.startswith("1,000 tool result (1,000 tools)") for row in rows)
    assert any(row.startswith("988 others 98,800 24,700") for row in rows)


def test_a_tools_name_cannot_act_on_the_terminal():
    text = explain.explain(report_of(["a\x1b[2J\n\x9b\u202e"]))
    assert text.count(r"a\x1b[2J\n\x9b\u202e") == 2
    assert text.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("enum", "words"),
    [
        (pb.Action, explain._ACTIONS),
        (pb.Cause, explain._CAUSES),
        (pb.KeepReason, explain._KEEP_REASONS),
    ],
)
def test_every_value_in_the_contract_has_its_words(enum, words):
    assert set(words) == set(enum.values()) - {0}
