"""Judge one answer of the service: its history, its report, and that it did what was asked."""

import json

from callprep.options import prune_options
from callprep.v1 import pruning_pb2 as pb
from tests.support.checker import cuts, mends, rules
from tests.support.checker.comparing import Comparison, is_hopeless
from tests.support.checker.reading import pieces_of

# The kind of problem that the report must name for a rule that is still broken. Any other: order.
_KINDS = {
    "prefill": pb.PROBLEM_KIND_PREFILL,
    "undeclared-tools": pb.PROBLEM_KIND_UNDECLARED_TOOLS,
    "step-reasoning": pb.PROBLEM_KIND_MISSING_REASONING,
    "loop-without-thinking": pb.PROBLEM_KIND_MISSING_REASONING,
    "unsupported-media": pb.PROBLEM_KIND_UNSUPPORTED_MEDIA,
    "orphan": pb.PROBLEM_KIND_UNPAIRED,
    "orphan-approval": pb.PROBLEM_KIND_UNPAIRED,
    "caller": pb.PROBLEM_KIND_UNPAIRED,
    "empty-message": pb.PROBLEM_KIND_EMPTY,
}


def judge(route, body, pruned, options):
    """Give the comparison, and all that is wrong with `pruned`."""
    comparison = Comparison(route, body, pruned.body)
    budget = "max_input_tokens" in options
    found = comparison.problems(
        budget=budget,
        keep_empty=options.get("empty_messages") == "keep",
        places_markers=cuts.places_markers(options),
    )
    found += _report(comparison, pruned.report)
    found += _problems_named(route, pruned)
    if comparison.was_valid:
        asked = prune_options(**options)
        found += _too_little(comparison, asked, pruned.report)
        if not budget:
            found += _too_much(comparison, asked)
    return comparison, found


def _report(comparison, report):
    old, new = comparison.old, comparison.new
    edited = [edit.message_index for edit in report.edits]
    first = report.first_changed_message if report.HasField("first_changed_message") else None
    if (report.messages_before, report.messages_after) != (len(old), len(new)):
        yield "report-counts", 0
    if edited != sorted(edited) or first != min(edited, default=None):
        yield "report-order", 0
    if not all(edit.action and edit.cause for edit in report.edits):
        yield "report-without-cause", 0
    if bool(edited) == (comparison.before == comparison.after):
        yield "report-differs", 0
    remaining = iter([json.dumps(message.raw) for message in new])
    for message in old:
        if message.index not in edited and json.dumps(message.raw) not in remaining:
            yield "unreported-edit", message.index
            break
    if sum(edit.action == pb.ACTION_ADD_RESULT for edit in report.edits) < len(comparison.added):
        yield "unreported-repair", 0


def _problems_named(route, pruned):
    """The report names each kind of fault that is left, and none for a history that has none."""
    left = rules.problems(route, pruned.body)
    named = {problem.kind for problem in pruned.report.problems}
    if named and is_hopeless(route, pruned.body):
        return
    for rule, index in left:
        if _KINDS.get(rule, pb.PROBLEM_KIND_ORDER) not in named:
            yield f"unreported-{rule}", index
    if not left:
        yield from (("false-problem", kind) for kind in named - {pb.PROBLEM_KIND_UNREAD_FILE})


def _names(rule, call):
    named = not rule.HasField("tools") or call.name in rule.tools.names
    return named and call.name not in rule.except_tools


def _too_little(comparison, asked, report):
    """What a rule covers is gone, or the report says why it is not."""
    excused = {kept.message_index for kept in report.kept}
    last = len(comparison.old) - 1
    start = rules.last_run_start([message for message in comparison.old if not message.blank])
    for result, call in comparison.pairing.call_of.items():
        if result.message.index >= start:
            start = min(start, call.message.index)
    for kept in report.kept:
        if kept.reason == pb.KEEP_REASON_STEP_IN_PROGRESS and kept.message_index < start:
            yield "not-in-progress", kept.message_index
    ends = {call: result.message.index for result, call in comparison.pairing.call_of.items()}
    for piece in comparison.became:
        index = piece.message.index
        if piece.kind == "reasoning":
            spared = asked.reasoning == pb.REASONING_BEFORE_LAST_MESSAGE and index == last
            covered = asked.reasoning > pb.REASONING_NONE and not spared
            covered &= not mends.is_filler(comparison.route, piece)
        else:
            covered = piece.is_client("call") and any(
                piece.name
                and _names(rule, piece)
                and ends.get(piece, last) <= last - rule.keep_last_messages
                for rule in asked.tool_calls.rules
            )
        if covered and index not in excused:
            yield "not-pruned", index


def _too_much(comparison, asked):
    """Rules take reasoning and tool content. Text goes only where the provider would reject it."""
    old, route, tool_rules = comparison.old, comparison.route, asked.tool_calls.rules
    users = [message.index for message in old if message.role == "user"] or [0]
    for piece in comparison.gone(pieces_of(old[users[0] :])):
        index = piece.message.index
        if piece.kind in ("text", "media", "other") and not piece.blank:
            exposed = route.family == "gemini" or index > users[-1]
            if piece.message.role != "assistant" or not exposed:
                yield "lost-content", index
        elif piece.is_client("call") and piece.name and not route.signs_steps:
            due = any(
                _names(rule, piece) and index < len(old) - rule.keep_last_messages
                for rule in tool_rules
            )
            if not due and not piece.parent:
                yield "lost-call", index
        elif piece.kind == "reasoning" and asked.reasoning <= pb.REASONING_NONE and not tool_rules:
            yield "lost-reasoning", index
