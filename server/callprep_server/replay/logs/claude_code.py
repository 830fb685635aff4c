"""Read Claude Code's sessions, the files under `~/.claude/projects`.

Rows form a tree by `parentUuid`, which forks at a rewind and starts anew at a compaction or for a
subagent. An answer takes a row for each of its blocks, and results may stand between those. Newer
versions also log each request as it was sent, and then that is used.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from callprep_server.formats.jsontext import dig, objects
from callprep_server.replay.logs import calls
from callprep_server.replay.logs.calls import LoggedCall, Row, Rows

NAME = "Claude Code"
_NO_CALL = "<synthetic>"  # The model of an error or a notice that is shown as an answer.


@dataclass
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

    def history(self) -> list[bytes]:
        path: list[_Exchange] = [self]
        while path[-1].earlier:
            path.append(path[-1].earlier)
        return [text for each in reversed(path) for text in each.messages]


class _Requests:
    """The requests that newer versions log, each as a change to an earlier one."""

    def __init__(self) -> None:
        self.by_id: dict[str, tuple[Row, list[bytes]]] = {}
        self._shapes: dict[str, Row] = {}
        self._blobs: dict[str, bytes] = {}

    def take(self, row: Row) -> None:
        if row["type"] == "api-request-shape":
            self._shapes[row["shapeHash"]] = row["shape"]
        elif row["type"] == "api-request-blob":
            self._blobs[row["hash"]] = calls.encode(row["message"])
        elif row["type"] == "api-request" and dig(row, "thread", "type") in (None, "none"):
            kept = self.by_id.get(row.get("base", ""), ({}, []))[1][: row["keep"]]
            tail = [self._blobs[each] for each in row["tail"] if each in self._blobs]
            if len(kept) == row["keep"] and len(tail) == len(row["tail"]):
                fields = row["params"] | self._shapes.get(row["shapeHash"], {})
                self.by_id[row["id"]] = (calls.request_fields(fields), kept + tail)


def claims(row: Row) -> bool:
    """Whether a row is of a session."""
    has_message = row.get("type") in ("user", "assistant") and isinstance(row.get("message"), dict)
    return "parentUuid" in row or "leafUuid" in row or (has_message and "sessionId" in row)


def read(rows: Rows) -> Iterator[LoggedCall]:
    """The calls of one file."""
    requests = _Requests()
    after: dict[
        str, tuple[_Exchange, int]
    ] = {}  # By row: its exchange, and the blocks said so far.
    exchange = _Exchange()
    for place, row in rows:
        if ("uuid" not in row and "message" not in row) or row["type"].startswith("api-request"):
            requests.take({"type": ""} | row)
            continue
        if row.get("parentUuid", "") is None:
            exchange = _Exchange()
        exchange, said = after.get(row.get("parentUuid", ""), (exchange, len(exchange.said)))
        message = row.get("message") or {}
        id = message.get("id")
        if row["type"] != "assistant":
            if exchange.is_sent:  # The user went back to here.
                earlier, answer = exchange.earlier, exchange.answer
                exchange = _Exchange(earlier, exchange.id, answer, exchange.said[:said])
            for each in [message] if row["type"] == "user" else objects(row.get("rendered")):
                exchange.said += _blocks(each["content"])
        elif id and id == exchange.id:
            exchange.answer += [b for b in _blocks(message["content"]) if b not in exchange.answer]
        elif message.get("model") != _NO_CALL:
            history = exchange.history()
            fields, history = requests.by_id.get(row.get("requestRef", ""), ({}, history))
            agent = row.get("agentId") or row.get("isSidechain")
            if history:
                yield LoggedCall(
                    fields,
                    "messages",
                    history,
                    model=message.get("model") or "",
                    time=calls.seconds(row.get("timestamp")),
                    billed=calls.usage_of(message.get("usage")),
                    id=id or "",
                    # Early versions give subagents no id, so their content must tell them apart.
                    session="" if agent is True else f"{row.get('sessionId', '')} {agent or ''}",
                    format="anthropic",
                    has_lost_markers=True,
                    place=place,
                )
            exchange = _Exchange(exchange, id, _blocks(message["content"]))
        if "uuid" in row:
            after[row["uuid"]] = (exchange, len(exchange.said))


def _blocks(content: Any) -> list[Any]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content)
