"""What a provider would reject in one body, by the rules in docs/reference/providers.md.

Each problem is a pair: the rule's name, and the index of the message that breaks it.
"""

from dataclasses import dataclass, field
from itertools import groupby, pairwise, takewhile

from tests.support.checker import roles, values
from tests.support.checker.reading import count_markers, pieces_of, read


@dataclass
class Pairing:
    call_of: dict = field(default_factory=dict)
    orphans: list = field(default_factory=list)
    unanswered: list = field(default_factory=list)  # Not those that are still awaited at the end.


def problems(route, body):
    messages = read(route, body)
    found = [(name, index) for rule in _RULES for name, index in rule(route, messages)]
    for rule in [*values.RULES, *roles.RULES]:
        found += rule(route, messages, body)
    if route.family == "claude" and count_markers(body) > 4:
        found.append(("too-many-cache-markers", 0))
    return found


def pair(route, messages):
    pairing, waiting, hosted = Pairing(), [], []
    anywhere = route.format == "openai-responses"
    answering, run_start = False, 0
    running = set()  # Calls whose result said that more will come.

    def move_on():
        overdue = [call for call in waiting if not call.may_wait and call not in running]
        pairing.unanswered += overdue
        waiting[:] = [call for call in waiting if call not in overdue]

    for message in messages:
        answers = [p for p in message.pieces if p.is_client("result") or p.kind == "response"]
        same_step = message.role == "assistant" and not answering and route.api != "openai-chat"
        if not (anywhere or answers or same_step or message.role == "tool"):
            move_on()
        run_start = message.index if answering else run_start
        answering = message.role != "assistant"
        for piece in message.pieces:
            calls = hosted if piece.hosted else waiting
            if piece.kind == "call" and not piece.self_contained:
                if anywhere and not piece.hosted:  # The id now stands for this step's call.
                    old = [c for c in waiting if c.id == piece.id and c.message.index < run_start]
                    pairing.unanswered += old
                    waiting[:] = [call for call in waiting if call not in old]
                calls.append(piece)
            elif piece.kind == "result":
                if call := _take(calls, piece):
                    pairing.call_of[piece] = call
                    if piece.keeps_open:
                        calls.append(call)
                        running.add(call)
                else:
                    pairing.orphans.append(piece)
        if not anywhere and message.role == "user":
            move_on()
    if anywhere:
        start = last_run_start(messages)
        if any(message.role not in ("assistant", "tool") for message in messages[start:]):
            start = len(messages)
        waiting[:] = [call for call in waiting if call.message.index < start]
        move_on()
    return pairing


def _take(calls, result):
    """The first waiting call that `result` answers, in the latest message that has one."""
    fitting = [
        call
        for call in calls
        if (call.id == result.id if call.id and result.id else result.name in (None, call.name))
    ]
    if not fitting:
        return None
    call = next(call for call in fitting if call.message is fitting[-1].message)
    calls.remove(call)
    return call


def runs(messages):
    """Each run of adjacent assistant messages."""
    grouped = groupby(messages, key=lambda message: message.role == "assistant")
    return [list(run) for assistant, run in grouped if assistant]


def last_run_start(messages):
    return runs(messages)[-1][0].index if runs(messages) else len(messages)


def current_turn(messages):
    asked = [
        message.index
        for message in messages
        if message.role == "user" and any(piece.kind == "text" for piece in message.pieces)
    ]
    return messages[asked[-1] :] if asked else messages


def ends_on_prefill(messages):
    """A last run with calls is no prefill: they await results, or the provider paused in it."""
    if not messages or messages[-1].role != "assistant":
        return False
    kinds = {piece.kind for piece in pieces_of(runs(messages)[-1])}
    return not kinds & {"call", "result", "request", "compaction"}


def starts_on_tool_step(messages):
    spoken = [message for message in messages if message.role != "system"]
    opening = takewhile(lambda message: message.role in ("assistant", "tool"), spoken)
    return any(message.calls or message.role == "tool" for message in opening)


def _pairs(route, messages):
    pairing = pair(route, messages)
    pieces = pieces_of(messages)
    for result in pairing.orphans:
        earlier = pieces[: pieces.index(result)]
        if result.hosted:
            # No source says that the API rejects a second output of a search with no id.
            again = any(piece.kind == "call" and piece.id is None for piece in earlier)
            unnamed = route.format == "openai-responses" and result.id is None
            excused = route.calls_on_server or (unnamed and again)
        else:
            excused = route.calls_on_server and all(piece.id != result.id for piece in earlier)
        if not excused:
            yield "orphan", result.message.index
    for call in pairing.unanswered:
        yield "unanswered", call.message.index
    if route.api == "anthropic":
        answering = {result.message for result in pairing.call_of}
        asked = [m.index for m in messages if m.role == "user" and m not in answering]
        for call in pieces_of(messages[: max(asked, default=0)]):
            if call.kind == "call" and call.hosted and call not in pairing.call_of.values():
                made_calls = any(piece.parent == call.id for piece in pieces)
                yield "caller" if made_calls else "unanswered-hosted", call.message.index


def _references(route, messages):
    calls, requests = set(), set()
    for piece in pieces_of(messages):
        if piece.parent and piece.parent not in calls:
            yield "orphan-approval" if piece.kind == "request" else "caller", piece.message.index
        if piece.kind == "response" and piece.id not in requests and not route.calls_on_server:
            yield "orphan-approval", piece.message.index
        if piece.kind in ("call", "request"):
            (calls if piece.kind == "call" else requests).add(piece.id)


def _empties(route, messages):
    for message in messages:
        if message.role == "system" and message.shell.keys() & {"output_config", "providerOptions"}:
            continue
        raw = message.raw
        if route.family == "claude" and message.blank:
            rejected = message is not messages[-1] or message.role != "assistant"
        elif route.family in ("mistral", "kimi") and message.role == "assistant" and message.blank:
            rejected = route.api == "openai-chat" or not message.pieces
        elif route.format == "openai-chat":
            thoughts_only = all(piece.kind == "reasoning" for piece in message.pieces)
            no_calls = raw.get("tool_calls") == [] and route.family != "mistral"
            rejected = thoughts_only or no_calls or (raw.get("content") == [] and not message.calls)
        else:
            rejected = not message.pieces and route.format != "openai-responses"
        if rejected:
            yield "empty-message", message.index
        texts = [piece.value["text"] for piece in message.pieces if piece.kind == "text"]
        if route.format in ("anthropic", "bedrock-converse") and not message.blank and "" in texts:
            yield "empty-block", message.index


def _shapes(route, messages):
    shapes = {"computer_call_output": dict, "shell_call_output": list}
    for piece in pieces_of(messages):
        if not piece.is_client("result"):
            continue
        value = piece.value
        if route.format == "gemini":
            answer = value.get("functionResponse") or value["function_response"]
            sound = isinstance(answer.get("response"), dict) and "name" in answer
        elif route.format == "bedrock-converse":
            sound = isinstance(value["toolResult"].get("content"), list)
        elif route.format == "ai-sdk":
            output = value["output"]
            wanted = {"text": str, "error-text": str, "content": list}.get(output["type"], object)
            sound = isinstance(output.get("value"), wanted) and "toolName" in value
        elif value.get("type") == "tool_search_output":
            sound = isinstance(value.get("tools"), list)
        elif route.format == "openai-responses":
            sound = isinstance(value.get("output"), shapes.get(value["type"], str | list))
            sound &= value["type"] != "apply_patch_call_output" or "status" in value
        else:
            sound = isinstance(value.get("content", ""), str | list)
        if not sound:
            yield "output-shape", piece.message.index


def _reasoning_items(route, messages):
    if route.api != "openai-responses":
        return
    for run in runs(messages):
        for last in pieces_of(run)[-1:]:
            if last.kind == "reasoning" and last.item_id:
                yield "dangling-reasoning", last.message.index


def _claude(route, messages):
    if route.family != "claude":
        return
    if route.no_prefill and ends_on_prefill(messages):
        yield "prefill", len(messages) - 1
    for message in messages:
        answers = [piece.is_client("result") for piece in message.pieces]
        native = route.format in ("anthropic", "bedrock-converse")
        if native and message.role != "assistant" and answers != sorted(answers, reverse=True):
            yield "results-first", message.index
        own = (piece.value for piece in message.pieces if piece.kind == "reasoning")
        if route.format == "bedrock-converse":
            marked = any(piece.kind == "reasoning" and piece.markers for piece in message.pieces)
        else:
            marked = any(map(count_markers, own))
        if marked:
            yield "marker-on-thinking", message.index
    if route.api == "anthropic":
        for left, right in pairwise(messages):
            opening = all(message.role == "system" for message in messages[: right.index])
            if (left.role, right.role) == ("assistant", "system") or (
                left.role == "system" and right.role in ("user", "tool") and not opening
            ):
                yield "system-placement", right.index


def _manual_thinking(route, messages):
    """Adjacent assistant messages are one turn. A tool loop is open until the model answers."""
    if not route.manual_thinking:
        return
    for run in runs(messages):
        kinds = [piece.kind for piece in pieces_of(run)]
        if "reasoning" in kinds and kinds[0] != "reasoning":
            yield "text-before-thinking", run[0].index
    if messages and messages[-1].role == "tool":
        for run in runs(current_turn(messages))[:1]:
            if all(piece.kind != "reasoning" for piece in pieces_of(run)):
                yield "loop-without-thinking", run[0].index


def _gemini(route, messages):
    if route.family != "gemini":
        return
    if starts_on_tool_step(messages):
        yield "leading-call", 0
    for left, right in pairwise(messages):
        if left.role == "assistant" and right.calls and not left.calls:
            yield "call-turn-order", right.index
        answers = any(piece.is_client("result") for piece in right.pieces)
        if route.format == "gemini" and left.role == "tool" and answers:
            yield "responses-apart", right.index
    if route.signs_steps and route.format != "ai-sdk":  # Google's provider signs these itself.
        for message in current_turn(messages):
            if message.calls and not message.calls[0].signed:
                yield "signature", message.index


_RULES = [
    _pairs,
    _references,
    _empties,
    _shapes,
    _reasoning_items,
    _claude,
    _manual_thinking,
    _gemini,
]
