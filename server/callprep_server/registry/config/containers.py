"""The shapes that hold other values: lists, tables, records and free-form objects."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from callprep_server.registry.config import credentials
from callprep_server.registry.config.shapes import (
    MAX_DEPTH,
    MAX_SUGGESTIONS,
    Choice,
    Problems,
    Schema,
    Shape,
    Text,
    Wrong,
    fold,
    is_blank,
    is_null,
    meaning_of,
    snake_case,
)
from callprep_server.registry.quoting import Where, quoted, suggest

_TEXT = Text()


@dataclass(frozen=True)
class JsonObject(Shape):
    """A free-form object whose keys stay as typed.

    In `options`, a name such as `apiKey` marks a credential; in a JSON Schema it does not.
    """

    options: bool = False

    def convert(self, value: Any, path: Where, problems: Problems) -> Any:
        return self._any(_mapping(value), path, problems, secret=False, headers=False)

    def _any(self, value: Any, path: Where, problems: Problems, secret: bool, headers: bool) -> Any:
        """`secret`: text here is a credential. `headers`: the keys here are HTTP headers."""
        if len(path) > MAX_DEPTH:
            raise Wrong(f"is nested more than {MAX_DEPTH} levels deep")
        if isinstance(value, dict):
            found = {}
            for key, each in _entries(value, path, problems):
                marks = self.options and credentials.is_secret_name(key, headers)
                marks |= headers and isinstance(each, str) and credentials.is_bearer(each)
                found[key] = self._any(
                    each, (*path, key), problems, marks, "headers" in key.lower()
                )
            return found
        if isinstance(value, list):
            return [
                self._any(each, (*path, at), problems, secret, headers)
                for at, each in enumerate(value)
            ]
        value = meaning_of(value)
        if not isinstance(value, str) or not value:
            return value
        if secret:
            problems.append((path, credentials.REFUSED))
            return None
        return _TEXT.read(value, path, problems)

    def schema(self, definitions: Schema) -> Schema:
        return {"type": "object"}


@dataclass(frozen=True)
class ListOf(Shape):
    """A list. With `single`, one item may stand for a list of itself."""

    item: Shape
    single: bool = False

    def convert(self, value: Any, path: Where, problems: Problems) -> list[Any]:
        if isinstance(value, list):
            return [self.item.read(each, (*path, at), problems) for at, each in enumerate(value)]
        if self.single:
            return [self.item.convert(value, path, problems)]
        raise Wrong("must be a list")

    def schema(self, definitions: Schema) -> Schema:
        item = self.item.schema(definitions)
        array = {"type": "array", "items": item}
        return {"anyOf": [array, item]} if self.single else array


@dataclass(frozen=True)
class Table(Shape):
    """A mapping from names, which stay as typed, to values of one shape.

    With `nullable`, an entry may be `null`, and one left blank is absent.
    """

    value: Shape
    nullable: bool = False
    check: Callable[[dict[str, Any], Where, Problems], None] | None = None

    def convert(self, value: Any, path: Where, problems: Problems) -> dict[str, Any]:
        table = {}
        for name, each in _entries(_mapping(value), path, problems):
            if not (self.nullable and is_null(each)):
                table[name] = self.value.read(each, (*path, name), problems)
            elif not is_blank(each):
                table[name] = None
        if self.check:
            self.check(table, path, problems)
        return table

    def schema(self, definitions: Schema) -> Schema:
        value = self.value.schema(definitions)
        may_be_empty = isinstance(self.value, Record) and not self.value.required
        return {
            "type": "object",
            "additionalProperties": _or_null(value) if self.nullable or may_be_empty else value,
        }


@dataclass(frozen=True)
class TextOr(Shape):
    """A string, or else a list or mapping of the shape `other`."""

    text: Shape
    other: Shape

    def convert(self, value: Any, path: Where, problems: Problems) -> Any:
        shape = self.other if isinstance(value, list | dict) else self.text
        return shape.convert(value, path, problems)

    def schema(self, definitions: Schema) -> Schema:
        return {"anyOf": [self.text.schema(definitions), self.other.schema(definitions)]}


@dataclass(frozen=True)
class Record(Shape):
    """A mapping with known keys, in any spelling. `keys` gives each one's shape and meaning.

    A key left blank is absent, and so is one that is `null` unless the record is `nullable`.
    A bare string stands for the record with only its `shorthand` key.
    """

    name: str
    about: str
    keys: Mapping[str, tuple[Shape, str]]
    required: tuple[str, ...] = ()
    one_of: tuple[str, ...] = ()  # Keys of which it needs exactly one.
    shorthand: str | None = None
    nullable: bool = False
    ignored: str | None = None  # A pattern for keys that are skipped.
    check: Callable[[dict[str, Any], Where, Problems], None] | None = field(
        default=None, repr=False
    )

    @cached_property
    def _by_fold(self) -> dict[str, str]:
        return {fold(key): key for key in self.keys}

    def convert(self, value: Any, path: Where, problems: Problems) -> dict[str, Any]:
        if is_null(value):
            value = {}
        if self.shorthand and isinstance(value, str):
            record = {self.shorthand: self.keys[self.shorthand][0].convert(value, path, problems)}
        else:
            record = self._fields(_mapping(value), path, problems)
        problems += [(path, f'needs "{key}"') for key in self.required if key not in record]
        given = [quoted(key) for key in self.one_of if key in record]
        if self.one_of and not given:
            problems.append((path, f"needs {' or '.join(map(quoted, self.one_of))}"))
        elif len(given) > 1:
            problems.append((path, f"has {' and '.join(given)}, but takes only one of them"))
        if self.check:
            self.check(record, path, problems)
        return record

    def _fields(self, given: dict[str, Any], path: Where, problems: Problems) -> dict[str, Any]:
        record: dict[str, Any] = {}
        spellings: dict[str, str] = {}
        for typed, value in given.items():
            key = self._by_fold.get(fold(typed))
            if key is None:
                if not (self.ignored and re.match(self.ignored, typed)):
                    problems.append(((*path, typed), self._unknown(typed, len(problems))))
            elif spellings.setdefault(key, typed) != typed:
                problems.append(((*path, typed), f"repeats the key {quoted(spellings[key])}"))
            elif not is_null(value):
                record[key] = self.keys[key][0].read(value, (*path, typed), problems)
            elif self.nullable and key not in self.required and not is_blank(value):
                record[key] = None
        return {key: record[key] for key in self.keys if key in record}

    def _unknown(self, typed: str, problems_so_far: int) -> str:
        if credentials.is_secret_name(typed):
            return credentials.REFUSED
        homes = [
            key
            for key, (shape, _) in self.keys.items()
            if isinstance(shape, Record) and fold(typed) in shape._by_fold
        ]
        if homes:
            return f"is not a known key here. It belongs under {' or '.join(homes)}"
        near = suggest(typed, self.keys) if problems_so_far < MAX_SUGGESTIONS else ""
        return f"is not a known key.{near or ' Use ' + ', '.join(self.keys)}"

    def schema(self, definitions: Schema) -> Schema:
        if self.name not in definitions:
            definitions[self.name] = whole = {"description": self.about, "type": "object"}
            properties: Schema = {}
            for key, (shape, meaning) in self.keys.items():
                value = shape.schema(definitions)
                value = value if key in self.required else _or_null(value)
                properties[key] = {"description": meaning, **value}
                properties.setdefault(
                    snake_case(key), {"$ref": f"#/$defs/{self.name}/properties/{key}"}
                )
            extras: Schema = {"properties": properties, "additionalProperties": False}
            if self.ignored:
                extras["patternProperties"] = {self.ignored: {}}
            if self.required:
                extras["allOf"] = [
                    {"anyOf": [{"required": [each]} for each in sorted({key, snake_case(key)})]}
                    for key in self.required
                ]
            if self.one_of:
                extras["oneOf"] = [{"required": [key]} for key in self.one_of]
            whole.update(extras)
        reference = {"$ref": f"#/$defs/{self.name}"}
        if self.shorthand and (self.required == (self.shorthand,) or self.one_of):
            return {"anyOf": [self.keys[self.shorthand][0].schema(definitions), reference]}
        return reference


@dataclass(frozen=True)
class Variants(Shape):
    """One of some records, told apart by their `type`."""

    records: Mapping[str, Record]

    def convert(self, value: Any, path: Where, problems: Problems) -> dict[str, Any]:
        tag = value
        if isinstance(value, dict):
            tag = next((each for key, each in value.items() if fold(key) == "type"), None)
        try:
            record = self.records[Choice(tuple(self.records)).convert(tag, path, problems)]
        except Wrong:
            raise Wrong(f"must have a type among {', '.join(self.records)}") from None
        return record.convert(value, path, problems)

    def schema(self, definitions: Schema) -> Schema:
        return {"anyOf": [record.schema(definitions) for record in self.records.values()]}


def _mapping(value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        return value
    raise Wrong("must be a mapping of keys to values")


def _entries(mapping: dict[str, Any], path: Where, problems: Problems) -> Iterator[tuple[str, Any]]:
    for key, value in mapping.items():
        if credentials.in_text(key):
            problems.append(((*path, key), credentials.REFUSED))
        else:
            yield key, value


def _or_null(schema: Schema) -> Schema:
    return {"anyOf": [*schema.get("anyOf", [schema]), {"type": "null"}]}
