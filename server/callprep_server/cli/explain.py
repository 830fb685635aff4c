"""Draw a report for a person. It fits a screen or two, however many edits or tools there are."""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from typing import Any

from callprep.v1 import pruning_pb2 as pb
from callprep_server.terminal import printable

_MAX_ROWS = 20
_MAX_TOOLS = 12
_NAME_WIDTH = 32
_BAR_WIDTH = 30

_KINDS = {
    number: name.removeprefix("CONTENT_KIND_").replace("_", " ").lower()
    for name, number in pb.ContentKind.items()
    if number != pb.CONTENT_KIND_UNSPECIFIED
}
_ACTIONS = {
    pb.ACTION_REMOVE_MESSAGE: "message removed",
    pb.ACTION_REMOVE_PART: "removed",
    pb.ACTION_PLACEHOLDER: "replaced by a placeholder",
    pb.ACTION_SHORTEN: "shortened",
    pb.ACTION_ADD_RESULT: "result added",
    pb.ACTION_REMOVE_ITEM_ID: "item id removed",
    pb.ACTION_ADD_CACHE_MARKER: "cache marker added",
    pb.ACTION_REMOVE_CACHE_MARKER: "cache marker removed",
    pb.ACTION_MOVE_RESULTS_FIRST: "results moved first",
    pb.ACTION_REWRITE_ID: "id rewritten",
    pb.ACTION_MEND: "mended",
    pb.ACTION_MOVE_HERE: "moved here",
    pb.ACTION_ADD_MESSAGE: "message added",
    pb.ACTION_RECALL: "cut content put in",
    pb.ACTION_ADD_NOTE: "note added",
}
_CAUSES = {
    pb.CAUSE_REASONING_RULE: "the reasoning rule",
    pb.CAUSE_TOOL_CALLS_RULE: "the tool-calls rule",
    pb.CAUSE_DANGLING_REASONING: "what it led to is gone",
    pb.CAUSE_EMPTY: "empty",
    pb.CAUSE_BUDGET: "over budget",
    pb.CAUSE_ORPHAN: "repair: no call awaits it",
    pb.CAUSE_UNANSWERED_CALL: "repair: never answered",
    pb.CAUSE_BOUND_THINKING: "bound to edited history",
    pb.CAUSE_REASONING_REMOVED: "its reasoning is gone",
    pb.CAUSE_CACHE_MARKER: "the cache marker had to move",
    pb.CAUSE_ORDER: "the provider's order",
    pb.CAUSE_INVALID_ID: "repair: the id would be rejected",
    pb.CAUSE_INVALID_VALUE: "repair: a value would be rejected",
    pb.CAUSE_SIGNATURE: "repair: unsigned or foreign",
    pb.CAUSE_UNSUPPORTED_MEDIA: "repair: the model cannot read it",
    pb.CAUSE_REQUEST_LIMIT: "over a limit on bytes or images",
    pb.CAUSE_MOVED: "it moved to an earlier message",
    pb.CAUSE_RECALL: "the model asked for it",
}
_KEEP_REASONS = {
    pb.KEEP_REASON_STEP_IN_PROGRESS: "the step is in progress",
    pb.KEEP_REASON_LOADS_TOOLS: "it loads tools",
    pb.KEEP_REASON_NEEDED_BY_KEPT: "something kept needs it",
    pb.KEEP_REASON_CALL_ON_SERVER: "its call is at the provider",
}
_GUESS_REASONS = {
    pb.GUESS_REASON_REMOTE_FILE: "a file behind a URL or an id",
    pb.GUESS_REASON_UNREADABLE_FILE: "a file that could not be read",
    pb.GUESS_REASON_STORED: "content that the provider holds",
    pb.GUESS_REASON_HOSTED_TOOL: "a tool of the provider's",
}


def problems(report: pb.Report) -> str:
    """A line for each fault that is left in the request."""
    lines = [
        f"problem: {_place(each)}: {printable(each.description)}\n"
        for each in report.problems[:_MAX_ROWS]
    ]
    more = len(report.problems) - len(lines)
    return "".join(lines) + (f"and {more:,} more problems\n" if more else "")


def _place(entry: pb.Problem | pb.Guess) -> str:
    return f"message {entry.message_index}" if entry.HasField("message_index") else "request"


def _guesses(report: pb.Report) -> list[str]:
    rows = [
        (f"{each.tokens:,}", _place(each), _GUESS_REASONS.get(each.reason, ""))
        for each in report.guesses[:_MAX_ROWS]
    ]
    return ["Tokens that are a guess", *_table(rows, right={0}, indent="  ")] if rows else []


def explain(report: pb.Report) -> str:
    """The summary, the edits, what was kept, and the tokens by kind and by tool."""
    edits = [
        (edit, _ACTIONS.get(edit.action, "edited"), _CAUSES.get(edit.cause, ""))
        for edit in report.edits
    ]
    kept = [(part, "kept", _KEEP_REASONS.get(part.reason, "")) for part in report.kept]
    sections = [
        _summary(report),
        _listing("Edits", edits) or ["Nothing was changed."],
        _listing("Kept in spite of a rule", kept),
        _chart(
            "Tokens by kind", [(_KINDS.get(row.kind, "other"), row) for row in report.usage], report
        ),
        _chart("Tokens by tool", [(r.tool_name, r) for r in report.usage if r.tool_name], report),
        _guesses(report),
        problems(report).splitlines(),
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n"


def _summary(report: pb.Report) -> list[str]:
    rows = [("Messages", f"{report.messages_before:,} → {report.messages_after:,}")]
    if report.HasField("tokens_before"):
        accuracy = "exact" if report.accuracy == pb.ACCURACY_EXACT else "estimated"
        rows.append(("Tokens", f"{report.tokens_before:,} → {report.tokens_after:,} ({accuracy})"))
    if report.HasField("budget"):
        rows.append(("Budget", f"{report.budget:,}"))
    if report.HasField("window"):
        warning = ", which the request exceeds; try --fit-window" if report.over_window else ""
        rows.append(("Window", f"{report.window:,}{warning}"))
    if report.model:
        rows.append(("Model", printable(report.model)))
    if report.profile:
        rows.append(("Rules of", printable(report.profile)))
    return _table(rows)


def _short(name: str) -> str:
    name = printable(name[: _NAME_WIDTH + 1])
    return name if len(name) <= _NAME_WIDTH else name[: _NAME_WIDTH - 1] + "…"


def _spans(indexes: Iterable[int]) -> str:
    """Such as `1, 3-5, … 99`."""
    runs: list[list[int]] = []
    for index in sorted(set(indexes)):
        if runs and runs[-1][1] == index - 1:
            runs[-1][1] = index
        else:
            runs.append([index, index])
    words = [str(first) if first == last else f"{first}-{last}" for first, last in runs]
    return ", ".join(words if len(words) <= 4 else [*words[:2], f"… {words[-1]}"])


def _listing(title: str, entries: Sequence[tuple[Any, str, str]]) -> list[str]:
    """A row for each kind of entry: one a tool while that stays short, else one for all tools."""
    for by_tool in (True, False):
        groups: dict[tuple[Any, ...], list[Any]] = defaultdict(list)
        for entry, done, why in entries:
            groups[entry.kind, by_tool and entry.tool_name, done, why].append(entry)
        if len(groups) <= _MAX_ROWS:
            break
    rows = []
    for (kind, _, done, why), members in groups.items():
        tools = {member.tool_name for member in members}
        tool = f"{len(tools):,} tools" if len(tools) > 1 else _short(tools.pop())
        what = _KINDS.get(kind, "-") + (f" ({tool})" if tool else "")
        places = _spans(member.message_index for member in members)
        rows.append((f"{len(members):,}", what, done, why, places))
    header = ("count", "content", "what", "why", "messages")
    return [title, *_table([header, *rows], right={0}, indent="  ")] if rows else []


def _chart(title: str, usage: Sequence[tuple[str, pb.Usage]], report: pb.Report) -> list[str]:
    totals: dict[str, list[int]] = defaultdict(lambda: [0, 0])
    for name, row in usage:
        totals[name][0] += row.tokens_before
        totals[name][1] += row.tokens_after
    bars = [(name, before, after) for name, (before, after) in totals.items()]
    bars.sort(key=lambda bar: -max(bar[1:]))
    if len(bars) > _MAX_TOOLS + 1:
        bars, rest = bars[:_MAX_TOOLS], bars[_MAX_TOOLS:]
        bars.append((f"{len(rest):,} others", sum(b[1] for b in rest), sum(b[2] for b in rest)))
    scale = _BAR_WIDTH / max(1, report.tokens_before, report.tokens_after)
    rows = [("", "before", "after", "█ stays  ░ goes")]
    for name, before, after in bars:
        stays = max(round(after * scale), after > 0)
        goes = max(round(before * scale) - stays, before > after)
        rows.append((_short(name), f"{before:,}", f"{after:,}", "█" * stays + "░" * goes))
    return [title, *_table(rows, right={1, 2}, indent="  ")] if bars else []


def _table(
    rows: Sequence[Sequence[str]], right: Container[int] = (), indent: str = ""
) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    pads = [str.rjust if place in right else str.ljust for place in range(len(widths))]
    return [
        indent
        + "  ".join(
            pad(cell, width) for pad, cell, width in zip(pads, row, widths, strict=True)
        ).rstrip()
        for row in rows
    ]
