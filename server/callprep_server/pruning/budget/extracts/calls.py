"""Say in few words what a call was given, what it acts on, and how it ended."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from callprep_server.pruning import wording
from callprep_server.pruning.budget.extracts.extract import extract
from callprep_server.pruning.budget.extracts.failures import failure_places
from callprep_server.pruning.budget.extracts.lines import BOTH_ENDS, quote
from callprep_server.pruning.budget.extracts.terms import looks_like_json, names_in

# All of these are in characters.
WHOLE_ARGUMENT = 120  # A longer argument is cut to its start.
_ALL_ARGUMENTS = 240  # Once this much is written, a call's further arguments are left out.
_SHORT_INPUT = 400  # Of a longer input, only the ends are searched for its subject.
_WHOLE_OUTPUT = 160  # An output up to this length is quoted whole.
_SEARCHED = 4000  # How much of an output's end is searched for a failure.
_WHOLE_RECORD = 400  # The longest JSON extract that is quoted for a failure.
_SHORT_ARGUMENT = re.compile(r'"\w+": ?"[^"\\]{1,200}"')
_EXIT_CODE = re.compile(r"(?i)(?:exit(?:ed with)? code:? |<returncode>)-?[1-9]")  # At its start.
_CLOSING_LINES = re.compile(r"(?:\n(?:</[\w-]+>|```)?)+\Z")  # They only end wrappers.


class Subject(NamedTuple):
    """What a call acts on."""

    key: str  # Equal for two calls of one tool if the later repeats or overwrites the earlier.
    names: list[bytes]


def arguments(input: str) -> Iterator[str]:
    """A call's short arguments, and the start of its long ones."""
    value: Any = input
    with suppress(ValueError, RecursionError):
        value = msgspec.json.decode(input)
    room = _ALL_ARGUMENTS
    for key, each in value.items() if type(value) is dict else [("input", input)]:
        if room < 0:
            yield "(and more arguments)"
            return
        text = each if type(each) is str else msgspec.json.encode(each).decode()
        if len(text) > WHOLE_ARGUMENT:
            start = text.lstrip()[:WHOLE_ARGUMENT].partition("\n")[0]
            text = f"({len(text)} characters, starting: {start})"
        elif type(each) is str:
            text = f'"{text}"'
        room -= len(key) + len(text)
        yield f"{key[:WHOLE_ARGUMENT]}={text}"


def subject(input: str) -> Subject:
    """What a call acts on. Of a long input, such as a file to write, only the ends are searched."""
    if len(input) <= _SHORT_INPUT:
        return Subject(input, names_in(input))
    ends = f"{input[:250]} {input[-150:]}"
    key = "".join(_SHORT_ARGUMENT.findall(ends)) or ends.partition("\\n")[0]
    return Subject(key, names_in(ends))


def outcome(output: str, has_failed: bool) -> str:
    """Say how a call ended: with its whole output if that is short, or else any failure in it."""
    text = output.strip()
    if len(text) > _WHOLE_OUTPUT:
        skipped = max(len(text) - _SEARCHED, 0)  # How it ended stands at its end.
        found = (skipped + place for place in failure_places(text[skipped:]))
        code = _EXIT_CODE.search(text, 0, _WHOLE_OUTPUT)
        place = next(found, code.start() if code else 0 if has_failed else None)
        if place is None:
            text = wording.LONG_OUTPUT
        else:
            text = _failure(text, place, is_certain=has_failed or bool(code))
    return wording.FAILED_CALL * has_failed + (text or wording.EMPTY_OUTPUT)


def _failure(output: str, place: int, is_certain: bool) -> str:
    """Quote the failure at `place`: its record if that is short JSON, or else its line.

    A call that is not known to have failed may have recovered, or only read of an error. So its
    line is given as a part of a long output, with the last line.
    """
    record = extract(output, 0, BOTH_ENDS) if looks_like_json(output) else ""
    if 0 < len(record) <= _WHOLE_RECORD:
        return record
    if is_certain:
        return quote(output, [place])
    closing = _CLOSING_LINES.search(output, max(len(output) - _WHOLE_OUTPUT, 0))
    last = (closing.start() if closing else len(output)) - 1
    return f"{wording.LONG_OUTPUT} {quote(output, [place, last])}"
