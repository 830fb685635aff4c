"""Rewrite a JSON Schema into the subset that a provider takes for structured output."""

import re
from collections.abc import Callable
from typing import Any

from callprep_server.codec import jsontext
from callprep_server.formats.settings.worksheet import Json, snake

_TABLES = ("properties", "patternProperties", "definitions", "$defs", "dependencies")
_NESTED = (
    "items", "additionalProperties", "additionalItems", "contains", "allOf", "anyOf", "oneOf", "if",
    "then", "else",
)  # fmt: skip
_ESCAPED_OR_CLASS = re.compile(r"\\.|\[(?:\\.|[^\]\\])*\]?")
_LOOKAROUND = re.compile(r"\(\?<?[=!]")
_CLAUDE_KEEPS = (
    "$schema", "$id", "title", "description", "default", "const", "enum", "type", "anyOf", "allOf",
    "definitions", "$defs", "properties", "required", "items",
)  # fmt: skip
_CLAUDE_FORMATS = (
    "date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid",
)  # fmt: skip
_CLAUDE_DESCRIBES = (
    "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength",
    "maxLength", "pattern", "minItems", "maxItems", "uniqueItems", "minProperties", "maxProperties",
    "not", "format",
)  # fmt: skip


def for_openai(schema: Json) -> Any:
    """The schema without `propertyNames` or lookaround patterns, and with plain references."""
    root = _rewrite(schema, _openai_node)
    table, _, name = str(root.get("$ref")).removeprefix("#/").partition("/")
    if "allOf" in schema and isinstance(named := jsontext.dig(root, table, name), dict):
        del root["$ref"]  # The root must be an object.
        return named | root
    return root


def for_gemini(schema: Json) -> Any:
    """The schema with an `enum` of one value in place of each `const`."""
    return _rewrite(schema, _gemini_node)


def for_claude(schema: Json) -> Any:
    """The schema with closed objects, and the constraints that Claude rejects put into words."""
    return _rewrite(schema, _claude_node)


def has_open_object(schema: Json) -> bool:
    """Whether some object takes keys that it does not list, which closing it would forbid."""
    nodes: list[Json] = []

    def note(node: Json) -> Json:
        nodes.append(node)
        return node

    _rewrite(schema, note)
    return any(
        node.get("patternProperties")
        or node.get(
            "additionalProperties", node.get("type") == "object" and "properties" not in node
        )
        is not False
        for node in nodes
    )


def _rewrite(schema: Any, change: Callable[[Json], Json]) -> Any:
    """Change every schema in a schema, from the inside out. `change` is given a copy."""
    if isinstance(schema, list):
        return [_rewrite(each, change) for each in schema]
    if not isinstance(schema, dict):
        return schema
    node = dict(schema)
    for key, value in schema.items():
        if key in _NESTED:
            node[key] = _rewrite(value, change)
        elif key in _TABLES and isinstance(value, dict):
            node[key] = {name: _rewrite(each, change) for name, each in value.items()}
    return change(node)


def _openai_node(node: Json) -> Json:
    node.pop("propertyNames", None)
    if _LOOKAROUND.search(_ESCAPED_OR_CLASS.sub("_", str(node.get("pattern")))):
        del node["pattern"]
    match node.get("allOf"):
        case [{"$ref": reference, **others}] if not others:
            del node["allOf"]
            node["$ref"] = reference
    return node


def _gemini_node(node: Json) -> Json:
    if "const" in node:
        node["enum"] = [node.pop("const")]
    return node


def _claude_node(node: Json) -> Json:
    if "$ref" in node:
        return {key: node[key] for key in ("$ref", "definitions", "$defs") if key in node}
    kept = {key: node[key] for key in _CLAUDE_KEEPS if key in node}
    if "oneOf" in node:
        kept.setdefault("anyOf", node["oneOf"])
    if node.get("type") == "object" or "properties" in node:
        kept["additionalProperties"] = False
    if node.get("format") in _CLAUDE_FORMATS:
        kept["format"] = node.pop("format")
    words = [
        f"{snake(key).replace('_', ' ')}: {jsontext.text_of(jsontext.encode(node[key]))}"
        for key in _CLAUDE_DESCRIBES
        if node.get(key) is not None and node[key] is not False
    ]
    if words:
        lines = (kept.get("description"), "; ".join(words) + ".")
        kept["description"] = "\n".join(str(line) for line in lines if line is not None)
    return kept
