"""Make a call's body without callprep, from what its earlier answers said."""

import json
from collections.abc import Iterator
from typing import Any

from callprep._adapter.memory import Prepared
from callprep._adapter.rules import RULES, Api, Recall
from callprep.v1.prepare_pb2 import BodyDefault, Destination

Json = dict[str, Any]
_ABSENT: Any = object()


def parsed(body: bytes) -> Json:
    """A body's fields, or none if it is no JSON object. The provider then says what is wrong."""
    try:
        fields = json.loads(body)
    except (ValueError, RecursionError):
        return {}
    return fields if isinstance(fields, dict) else {}


def encoded(fields: Json) -> bytes:
    text = json.dumps(fields, ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="backslashreplace")


def repeat_changes(fields: Json, api: Api, earlier: Prepared | None, recall_tool: str) -> None:
    """Edit the history as in the earlier call, less its cache markers if those are now too many."""
    if type(messages := fields.get(api.history)) is not list:
        return
    head, replaced = _last_change(messages, earlier, api.history) if earlier else ([], 0)
    if recall_tool:
        _refuse_recalls(messages, recall_tool, api.recall)
    messages[:replaced] = head
    markers = sum(not RULES.cache_markers.isdisjoint(each) for each in _objects(fields))
    if markers > RULES.max_cache_markers:
        messages[: len(head)] = _unmarked(head)


def _last_change(messages: list[Any], earlier: Prepared, key: str) -> tuple[list[Any], int]:
    """What the first `messages` became in the earlier call, and how many they are."""
    before, after = parsed(earlier.given).get(key), parsed(earlier.sent).get(key)
    if not (isinstance(before, list) and isinstance(after, list)):
        return [], 0
    while before and after and before[-1] == after[-1]:
        del before[-1], after[-1]
    is_same = _content(messages[: len(before)]) == _content(before)
    return (after, len(before)) if is_same else ([], 0)


def _refuse_recalls(messages: Any, tool: str, recall: Recall) -> None:
    """Say in each result of the recall tool that it is unavailable."""
    ids = []
    for each in _objects(messages):
        if _at(each, recall.call_name) == tool and recall.call_id in each:
            ids.append(each[recall.call_id])
        if recall.output in each and each.get(recall.result_id, _ABSENT) in ids:
            each[recall.output] = recall.value


def apply(destination: Destination, fields: Json, key: str) -> None:
    """Put in the destination's model, and its defaults wherever the body has no value."""
    for name, value in destination.overrides.items():
        if value:
            fields[name] = json.loads(value)
        else:
            fields.pop(name, None)
    messages = fields[key] if type(fields.get(key)) is list else []
    instructed = any(_at(each, "/role") in ("system", "developer") for each in messages)
    for default in destination.defaults:
        if _holds(default, fields) and not (instructed and default.pointer == "/instructions"):
            *parents, last = _keys(default.pointer)
            holder = fields
            for parent in parents:
                holder[parent] = holder.get(parent) or {}
                holder = holder[parent]
            holder[last] = json.loads(default.value_json)
    if destination.opening_messages_json and not instructed:
        messages[:0] = json.loads(destination.opening_messages_json)


def _holds(default: BodyDefault, fields: Json) -> bool:
    limit = _at(fields, default.limit)
    return (
        all(_at(fields, each) is _ABSENT for each in (default.pointer, *default.unless))
        and _at(fields, default.only_with) is not _ABSENT
        and not (type(limit) is int and limit <= default.exceeds)
    )


def _keys(pointer: str) -> list[str]:
    return [token.replace("~1", "/").replace("~0", "~") for token in pointer.split("/")[1:]]


def _at(value: Any, pointer: str) -> Any:
    """The value at a pointer. If a step is no object, that step's value, with `null` as absent."""
    for key in _keys(pointer):
        if not isinstance(value, dict):
            return _ABSENT if value is None else value
        value = value.get(key, _ABSENT)
    return value


def _objects(value: Any) -> Iterator[Json]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    for each in value if isinstance(value, list) else ():
        yield from _objects(each)


def _unmarked(value: Any) -> Any:
    """A copy without cache markers."""
    if isinstance(value, dict):
        return {k: _unmarked(each) for k, each in value.items() if k not in RULES.cache_markers}
    if not isinstance(value, list):
        return value
    return [_unmarked(each) for each in value if not _is_marker(each)]


def _is_marker(value: Any) -> bool:
    return isinstance(value, dict) and bool(value) and value.keys() <= RULES.cache_markers


def _content(messages: list[Any]) -> Any:
    """Messages without cache markers, and with text as a block, which a marker turns it into."""
    messages = _unmarked(messages)
    for each in messages:
        if isinstance(each, dict) and isinstance(text := each.get("content"), str):
            each["content"] = [{"type": "text", "text": text}]
    return messages
