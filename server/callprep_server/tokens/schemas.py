"""Write a tool's definition roughly as the model is shown it, so that it can be counted."""

import re
from typing import Any

import msgspec

_REF = re.compile(r'"#/\$defs/([^"]*)"')
_PUNCTUATION = re.compile(r'[{}:,"|/]')
_INLINED_LEVELS = 6
_MOST_GROWTH = 100.0
_SILENT = frozenset({"additionalProperties", "required", "$schema", "title", "propertyOrdering"})


def as_json(value: Any, spaced: bool = True) -> str:
    """JSON, with or without a space after each separator."""
    return msgspec.json.format(msgspec.json.encode(value), indent=0 if spaced else -1).decode()


def inlined_growth(schema: Any) -> float:
    """How many times larger a schema is with each `$ref` replaced by its definition."""
    if type(schema) is not dict or type(definitions := schema.get("$defs")) is not dict:
        return 1.0
    texts = {name: as_json(definition) for name, definition in definitions.items()}
    sizes: dict[str, int] = {}

    def size(text: str) -> int:
        return len(text) + sum(sizes.get(name, 0) for name in _REF.findall(text))

    for _ in range(_INLINED_LEVELS):
        sizes = {name: size(text) for name, text in texts.items()}
    inlined = size(as_json({**schema, "$defs": None}))
    return min(max(inlined / len(as_json(schema)), 1.0), _MOST_GROWTH)


def as_declaration(schema: Any) -> str:
    """A JSON Schema as a type declaration, with its names and texts but few of its keywords."""
    if type(schema) is list:
        return " | ".join(map(as_declaration, schema))
    if type(schema) is not dict:
        return f'"{schema}"'
    words = []
    for key, value in schema.items():
        if key in ("properties", "$defs", "definitions") and type(value) is dict:
            members = "".join(f"{name}: {as_declaration(value[name])},\n" for name in value)
            words.append(f"{{\n{members}}}")
        elif key == "description":
            words.append(f"// {value}\n")
        elif key == "type":
            words.append("" if value == "object" else str(value))
        elif key in ("enum", "items", "anyOf", "oneOf"):
            words.append(as_declaration(value))
        elif key not in _SILENT:
            words.append(f"{key}: {as_json(value)}")
    return " ".join(filter(None, words))


def as_words(schema: Any) -> str:
    """Only the names, types and texts of a JSON Schema."""
    return " ".join(_PUNCTUATION.sub(" ", as_declaration(schema)).split())
