"""Read Codex's rollouts, the files under `~/.codex/sessions`.

Its `response_item` rows are the items of the Responses API, in order. A call was made before each
run of the model's own items, and a `token_count` event beside it has its usage.
"""

from collections.abc import Iterator

from callprep_server.codec.jsontext import dig, string
from callprep_server.replay.logs import calls
from callprep_server.replay.logs.calls import LoggedCall, Row, Rows
from callprep_server.replay.usage import Usage

NAME = "Codex"
_NEVER_SENT = ("ghost_snapshot", "other")
_METADATA = "internal_chat_message_metadata_passthrough"


def claims(row: Row) -> bool:
    """Whether a row is of a rollout."""
    return "payload" in row and row.get("type") in ("session_meta", "response_item", "turn_context")


def read(rows: Rows) -> Iterator[LoggedCall]:
    """The calls of one file."""
    fields: Row = {}
    history: list[bytes] = []
    users: list[int] = []  # Where the history has the user's messages.
    model, session, total = "", "", None
    call: LoggedCall | None = None  # The latest, which may still get its usage.
    early: Usage | None = None  # Older versions log a call's usage before its items.
    is_answering = False

    def append(item: Row) -> None:
        if item.get("type") not in _NEVER_SENT:
            users.extend([len(history)] * (item.get("role") == "user"))
            history.append(calls.encode({key: item[key] for key in item if key != _METADATA}))

    for place, row in rows:
        kind, payload = string(row.get("type")).strip().lower(), row.get("payload")
        if kind == "session_meta":
            text = dig(payload, "base_instructions", "text") or payload.get("instructions")
            fields = {"instructions": text} if text else {}
            history, users, session = [], [], string(payload.get("id")) or place
        elif kind == "turn_context":
            model = string(payload.get("model")) or model
        elif kind == "compacted":
            summary = {"role": "user", "content": payload.get("message")}
            kept = [*(calls.decoded(history[at].decode()) for at in users), summary]
            history, users, is_answering, early = [], [], False, None
            for item in payload.get("replacement_history") or kept:
                append(item)
        elif kind == "response_item":
            if _is_models(payload) and not is_answering and history:
                yield from filter(None, [call])
                time = calls.seconds(row.get("timestamp"))
                call = LoggedCall(fields, "input", history[:], model, time, early, session=session)
                call = call._replace(id=session, has_lost_markers=True, place=place)
            is_answering, early = _is_models(payload), None
            append(payload)
        elif dig(payload, "type") == "thread_rolled_back":
            if undone := users[max(len(users) - payload["num_turns"], 0) :]:
                del history[undone[0] :], users[-len(undone) :]
        elif dig(payload, "type") == "token_count" and (info := payload.get("info")):
            is_new = total is None or info.get("total_token_usage") != total  # Events are repeated.
            usage = calls.usage_of(info.get("last_token_usage")) if is_new else None
            if usage and call and not call.billed:
                call, is_answering = call._replace(billed=usage), False
            elif usage:
                early = usage
            total = info.get("total_token_usage")
    yield from filter(None, [call])


def _is_models(item: Row) -> bool:
    kind = string(item.get("type"))
    return item.get("role") == "assistant" or kind == "reasoning" or kind.endswith("_call")
