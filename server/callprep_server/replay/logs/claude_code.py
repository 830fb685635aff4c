"""Read Claude Code's sessions, the files under `~/.claude/projects`.

Rows form a tree by `parentUuid`, which forks at a rewind and starts anew at a compaction or for a
subagent. An answer takes a row for each of its blocks, and results may stand between those. Only
newer versions log the system text and tools.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from callprep_server.codec.jsontext import dig, objects, string
from callprep_server.replay.logs import calls
from callprep_server.replay.logs.calls import LoggedCall, Row, Rows, Unreadable

NAME = "Claude Code"
_NO_CALL = "<synthetic>"  # The model of an error or a notice that is shown as an answer.


@dataclass(eq=False)
class _Exchange:
    """An answer, if there is one, and all that the user's side said after it."""

    earlier: "_Exchange | None" = None
    id: str | None = None
    answer: list[Any] = field(default_factory=list)
    said: list[Any] = field(default_factory=list)
    is_sent: bool = False

    @cached_property
    def messages(self) -> list[bytes]:
        self.is_sent = True
        said = sorted(self.said, key=lambda block: block.get("type") != "tool_result")
        turns = (("assistant", self.answer), ("user", said))
        return [calls.encode({"role": role, "content": blocks}) for role, blocks in turns if blocks]

    def path(self) -> list["_Exchange"]:
        """The exchanges that led to this one, and this one last."""
        path: list[_Exchange] = [self]
        while path[-1].earlier:
            path.append(path[-1].earlier)
        return path[::-1]

    def copy(self, earlier: "_Exchange | None", said: int) -> "_Exchange":
        return _Exchange(earlier, self.id, self.answer, self.said[:said])


def claims(row: Row) -> bool:
    """Whether a row is of a session."""
    has_message = row.get("type") in ("user", "assistant") and isinstance(row.get("message"), dict)
    return "parentUuid" in row or "leafUuid" in row or (has_message and "sessionId" in row)


def read(rows: Rows) -> Iterator[LoggedCall]:
    """The calls of one file."""
    # For each row's uuid: its exchange, and how many blocks had been said.
    after: dict[str, tuple[_Exchange, int]] = {}
    exchange = _Exchange()
    opening: Row = {}
    preserved: Row = {}  # The rows that the latest compaction kept behind its summary.
    for place, row in rows:
        if row.get("type") == "api-request-shape":
            opening = calls.request_fields(row["shape"])
        role = dig(row, "message", "role") or row.get("type")
        if "uuid" not in row and ("hash" in row or role not in ("user", "assistant")):
            continue
        if row.get("parentUuid", "") is None:
            exchange = _Exchange()
        exchange, said = after.get(row.get("parentUuid", ""), (exchange, len(exchange.said)))
        message = row["message"] if isinstance(row.get("message"), dict) else {}
        id = message.get("id")
        if role != "assistant":
            if exchange.is_sent:  # The user went back to here.
                exchange = exchange.copy(exchange.earlier, said)
            for each in [message] if role == "user" else objects(row.get("rendered")):
                exchange.said += _blocks(each["content"])
            if "role" in message and role not in ("user", "system"):
                raise Unreadable("its role is neither user nor assistant")
        elif id and id == exchange.id:
            exchange.answer += [b for b in _blocks(message["content"]) if b not in exchange.answer]
        elif message.get("model") != _NO_CALL:
            if history := [text for each in exchange.path() for text in each.messages]:
                yield _call(row, place, opening, history)
            exchange = _Exchange(exchange, id, _blocks(message["content"]))

        preserved = dig(row, "compactMetadata", "preservedSegment") or preserved
        if preserved and row.get("uuid") == preserved["anchorUuid"]:
            head, tail = (after.get(preserved[end]) for end in ("headUuid", "tailUuid"))
            kept = tail[0].path() if tail else []
            for old in kept[kept.index(head[0]) :] if head and head[0] in kept else ():
                exchange = old.copy(exchange, len(old.said))
        if "uuid" in row:
            after[row["uuid"]] = (exchange, len(exchange.said))


def _call(row: Row, place: str, opening: Row, history: list[bytes]) -> LoggedCall:
    """The call that an answer's first row stands for."""
    message, agent = row["message"], row.get("agentId") or row.get("isSidechain")
    file = place.rpartition(":")[0]
    return LoggedCall(
        opening,
        "messages",
        history,
        model=string(message.get("model")),
        time=calls.seconds(row.get("timestamp")),
        billed=calls.usage_of(message.get("usage")),
        id=string(message.get("id")),
        # Early versions give subagents no id, so their content must tell them apart.
        session="" if agent is True else f"{row.get('sessionId') or file} {agent or ''}",
        format="anthropic",
        has_lost_markers=True,
        place=place,
    )


def _blocks(content: Any) -> list[Any]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content)
