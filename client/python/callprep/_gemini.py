"""Read google-genai's shorthand for `contents`, in which strings, parts and files stand loose.

They are grouped into turns as that SDK groups them, so the provider gets the same request.
"""

from collections.abc import Mapping
from itertools import groupby
from typing import Any


def _is_loose(item: Any) -> bool:
    if isinstance(item, dict):
        return bool(item) and not ("role" in item or "parts" in item or "type" in item)
    return isinstance(item, str) or type(item).__name__ in ("Part", "File")


def _role(item: Any) -> str | None:
    if not _is_loose(item):
        return None
    if isinstance(item, Mapping):
        return "model" if item.get("function_call") or item.get("functionCall") else "user"
    return "model" if getattr(item, "function_call", None) else "user"


def _part(item: Any) -> Any:
    if isinstance(item, str):
        return {"text": item}
    if type(item).__name__ == "File":
        return {"fileData": {"fileUri": item.uri, "mimeType": item.mime_type}}
    return item


def turns(contents: Any) -> Any:
    """`contents` with its loose parts in turns. Anything else is left for the server to judge."""
    if not isinstance(contents, list | tuple):
        if not _is_loose(contents) and not hasattr(contents, "parts"):
            return contents
        contents = [contents]
    result: list[Any] = []
    for role, items in groupby(contents, _role):
        if role:
            result.append({"role": role, "parts": list(map(_part, items))})
        else:
            result += (
                {"role": "user", "parts": list(map(_part, item))} if type(item) is list else item
                for item in items
            )
    return result
