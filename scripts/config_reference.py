"""Write the config's JSON Schema and its reference page, from the shapes that the loader reads by.

With --check, write nothing and fail if either file is out of date.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from callprep_server.registry.config.schema import CONFIG
from callprep_server.registry.config.shapes import Schema
from callprep_server.registry.endpoints import BUILT_IN, KINDS

DOCS = Path(__file__).parents[1] / "docs"
INTRODUCTION = """\
<!-- Written by scripts/config_reference.py. Do not edit. -->

# Config reference

Every key of a config file; each may be in snake_case too. [The model registry](registry.md)
explains how they work together, and [config.schema.json](../config.schema.json) serves editors.
"""
WORDS = {
    "string": "text",
    "boolean": "true or false",
    "integer": "whole number",
    "number": "number",
    "object": "object",
}


def schema() -> Schema:
    """The JSON Schema of a config file."""
    definitions: Schema = {}
    root = CONFIG.schema(definitions)
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "callprep config",
        **root,
        "$defs": definitions,
    }


def describe(value: Schema) -> str:
    """The type of a value, in words."""
    if "anyOf" in value:
        forms = [each for each in value["anyOf"] if each != {"type": "null"}]
        if len(forms) > 1 and forms[0].get("items") == forms[1]:
            return f"{describe(forms[1])}; one, or a list"
        # A variant's bare name says no more than the link beside it.
        return " or ".join(describe(each) for each in forms if len(each.get("enum", ())) != 1)
    if "$ref" in value:
        name = value["$ref"].rpartition("/")[2]
        return f"[{name}](#{name.lower()})"
    if "enum" in value:
        return ", ".join(f"`{word}`" for word in value["enum"])
    if "items" in value:
        return f"list: {describe(value['items'])}"
    if "additionalProperties" in value:
        return f"by name: {describe(value['additionalProperties'])}"
    bounds = (
        f", {value['minimum']:,} to {value['maximum']:,}"
        if 0 < value.get("maximum", 0) <= 100
        else ""
    )
    return WORDS[value["type"]] + bounds


def table(*rows: Any) -> Iterator[str]:
    """A Markdown table whose first row is its headings."""
    for row in (rows[0], ["---"] * len(rows[0]), *rows[1:]):
        yield f"| {' | '.join(row)} |"


def reference() -> Iterator[str]:
    """The lines of the reference page."""
    yield INTRODUCTION
    for name, record in schema()["$defs"].items():
        required = {each["anyOf"][0]["required"][0] for each in record.get("allOf", ())}
        rows = [
            (f"`{key}`", describe(value), value["description"] + " Required." * (key in required))
            for key, value in record["properties"].items()
            if "description" in value
        ]
        yield f"## {name}\n\n{record['description']}\n"
        yield from table(("Key", "Type", "Meaning"), *rows)
        yield ""
    yield "## Built-in providers\n"
    yield "No `api` means a dialect of its own, and no `baseUrl` one that depends on the account.\n"
    yield from table(
        ("Id", "`api`", "`baseUrl`", "`apiKeyEnv`", "`kinds`"),
        *(
            (
                *(
                    text and f"`{text}`"
                    for text in (each.name, each.api, each.base_url, each.api_key_env)
                ),
                ", ".join(kind for kind in KINDS if kind in each.kinds),
            )
            for each in BUILT_IN.values()
        ),
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    check = parser.parse_args().check
    files = {
        DOCS / "config.schema.json": json.dumps(schema(), indent=2) + "\n",
        DOCS / "reference" / "config.md": "\n".join(reference()) + "\n",
    }
    for path, text in files.items():
        if not check:
            path.write_text(text)
        elif path.read_text() != text:
            print(f"{path} is out of date: run scripts/config_reference.py", file=sys.stderr)
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
