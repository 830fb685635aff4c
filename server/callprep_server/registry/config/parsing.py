"""Parse YAML or JSON into values that remember their lines.

Keys stay the text that was typed, and so does an unquoted value until a shape says what it is.
Work is bounded: nothing recurses, and anchors are measured before anything expands them.
"""

import json
import re
from dataclasses import dataclass, field
from typing import Any

import yaml

from callprep_server.registry.config.shapes import MAX_DEPTH, Plain, fold, is_blank
from callprep_server.registry.quoting import Where, quoted

MAX_VALUES = 2_000_000
MAX_CHARACTERS = 64_000_000

_STANDARD_TAG = re.compile(r"tag:yaml\.org,2002:(map|seq|str|int|float|bool|null)")
_HINTS = (  # Causes that are hard to see, or that the parser's words do not name.
    (re.compile(rb"^```", re.MULTILINE), "a Markdown fence"),
    (re.compile(rb"(^ *|:)\xc2\xa0", re.MULTILINE), "a no-break space, not a plain one"),
    (re.compile(rb"^ *\t", re.MULTILINE), "a tab, and YAML is indented with spaces"),
)
_JSON_ESCAPE = re.compile(rb"\\\\|(\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})", re.IGNORECASE)


class Unparsable(Exception):
    """A file that cannot be parsed. Its arguments are a line and a message with no file content."""


class _Mapping(dict[str, Any]):
    __slots__ = ("lines",)
    lines: dict[Any, int]


class _Sequence(list[Any]):
    __slots__ = ("lines",)
    lines: dict[Any, int]


@dataclass(slots=True)
class _Node:
    """A value with its size, as it would be with every anchor in it written out."""

    value: Any
    line: int
    values: int = 1
    characters: int = 0
    depth: int = 0
    anchor: str | None = None
    flow: bool = False  # Whether it stands in braces or brackets.
    key: "_Node | None" = None  # In an open mapping, the key that waits for its value.
    merged: list[_Mapping] = field(default_factory=list)


class ParsedFile:
    """One parsed file. `problems` holds the lines and messages of faults that parsing survived."""

    def __init__(self, source: bytes) -> None:
        self.root: Any = None
        self.problems: list[tuple[int, str]] = []
        self._open: list[_Node] = []
        self._anchors: dict[str, _Node] = {}
        try:
            for event in yaml.parse(_without_surrogate_escapes(source), yaml.CSafeLoader):
                self._take(event)
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            context = ""
            if error.context and error.context_mark:
                context = f" ({error.context}, from line {error.context_mark.line + 1})"
            problem = f"not valid YAML or JSON: {error.problem}{context}{_hint(source)}"
            raise Unparsable(line, problem) from None
        except yaml.reader.ReaderError as error:
            line = source.count(b"\n", 0, error.position) + 1
            raise Unparsable(line, f"not plain text in UTF-8: {error.reason}") from None

    def line(self, path: Where) -> int:
        """The line of the value at `path`, or of the nearest value around it."""
        value, line = self.root, 1
        for step in path:
            lines = getattr(value, "lines", {})
            if step not in lines and isinstance(step, str):
                step = next((key for key in lines if fold(str(key)) == fold(step)), step)
            if step not in lines:
                break
            value, line = value[step], lines[step]
        return line

    def _take(self, event: Any) -> None:
        line = event.start_mark.line + 1
        tag = getattr(event, "tag", None)
        value: Any
        if tag and not _STANDARD_TAG.fullmatch(tag):
            raise Unparsable(line, "YAML tags are not supported; put text with a ! in quotes")
        if isinstance(event, yaml.ScalarEvent):
            is_text = tag.endswith(":str") if tag else bool(event.style)
            value = event.value if is_text else Plain(event.value)
            self._place(_Node(value, line, characters=len(event.value), anchor=event.anchor), line)
        elif isinstance(event, yaml.CollectionStartEvent):
            value = _Mapping() if isinstance(event, yaml.MappingStartEvent) else _Sequence()
            value.lines = {}
            self._open.append(
                _Node(value, line, depth=1, anchor=event.anchor, flow=bool(event.flow_style))
            )
            _check_depth(len(self._open), line)
        elif isinstance(event, yaml.CollectionEndEvent):
            node = self._open.pop()
            for defaults in node.merged:
                for key in defaults:
                    node.value.setdefault(key, defaults[key])
                    node.value.lines.setdefault(key, defaults.lines[key])
            self._place(node, node.line)
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise Unparsable(line, "no anchor of that name is complete before this line")
            self._place(self._anchors[event.anchor], line)

    def _place(self, node: _Node, line: int) -> None:
        if node.anchor:
            self._anchors[node.anchor] = node
        if not self._open:
            if is_blank(node.value):
                return
            if self.root is not None:
                raise Unparsable(line, "a second YAML document starts here; a config has one")
            self.root = node.value
            return
        parent = self._open[-1]
        parent.values += node.values
        parent.characters += node.characters
        parent.depth = max(parent.depth, node.depth + 1)
        _check_depth(parent.depth, line)
        _check_size(sum(each.values for each in self._open), MAX_VALUES, "values", line)
        _check_size(parent.characters, MAX_CHARACTERS, "characters", line)
        if isinstance(parent.value, _Sequence):
            parent.value.lines[len(parent.value)] = line
            parent.value.append(node.value)
        elif parent.key is None:
            if not isinstance(node.value, str):
                raise Unparsable(line, "a key must be text, not a list or a mapping")
            parent.key = _Node(node.value, line)
        else:
            self._set(parent, parent.key.value, node.value, parent.key.line)
            parent.key = None

    def _set(self, parent: _Node, key: str, value: Any, line: int) -> None:
        if key == "<<" and isinstance(key, Plain):
            sources = value if isinstance(value, list) else [value]
            if not all(isinstance(each, _Mapping) for each in sources):
                raise Unparsable(line, "<< takes a mapping, or a list of mappings")
            parent.merged += sources
        elif parent.flow and ":" in key and is_blank(value):
            self.problems.append((line, "a key has no value; put a space after its colon"))
        elif key in parent.value:
            first = parent.value.lines[key]
            self.problems.append((line, f"duplicate key {quoted(key)}, first on line {first}"))
        else:
            parent.value[str(key)] = value
            parent.value.lines[str(key)] = line


def _hint(source: bytes) -> str:
    for sign, cause in _HINTS:
        if found := sign.search(source):
            line = source.count(b"\n", 0, found.start()) + 1
            return f". Line {line} has {cause}"
    return ""


def _check_depth(depth: int, line: int) -> None:
    if depth > MAX_DEPTH:
        raise Unparsable(line, f"nested more than {MAX_DEPTH} levels deep")


def _check_size(size: int, limit: int, unit: str, line: int) -> None:
    if size > limit:
        raise Unparsable(line, f"more than {limit:,} {unit}, counting each use of an anchor")


def _without_surrogate_escapes(source: bytes) -> bytes:
    """JSON writes an emoji as two escapes, which YAML refuses. Put the character in their place."""
    if not source.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
        return source
    return _JSON_ESCAPE.sub(
        lambda found: json.loads(b'"%s"' % found[1]).encode() if found[1] else found[0], source
    )
