"""Write a tool's definition roughly as the model is shown it, so that it can be counted."""

from typing import Any

import msgspec

_SILENT = frozenset({"additionalProperties", "required", "$schema", "title", "propertyOrdering"})


def as_json(value: Any) -> str:
    """JSON with a space after each separator."""
    return msgspec.json.format(msgspec.json.encode(value), indent=0).decode()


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
