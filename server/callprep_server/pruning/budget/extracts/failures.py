"""Find where a text reports an error, a failure or a denial."""

import re
from collections.abc import Iterator

# Looking for these words is quick, and only a line that has one is looked at closely.
_WORDS = (
    *(b"error", b"fail", b"exception", b"traceback", b"fatal", b"panic", b"denied"),
    *(b"refused", b"rejected", b"declined", b"not found", b"no such", b"timed out"),
    *(b'ok":', b'success":', b'passed":', b'code":'),
)
_REPORT = re.compile(
    r"(?i:(?:(?<![\w.])|(?<=\\n))(?:error|fatal|panic)(?:\[\w+\]| \w+\d)?:\s"
    r"|\b(?:(?<!\b0 )failed(?![\"']?[:=] ?0)|denied|refused|rejected|declined)\b"
    r"|not found|no such|timed out)|FAIL|ERROR|FATAL|Traceback|(?:Error|Exception): "
)
# Source code that would report a failure, perhaps after a line number or a diff's sign.
_STATEMENT = re.compile(
    r"""[\s\d:|→+-]*(?://|/\*|(?:raise|throw|return|if|except)\s|[a-z][\w.]*\(f?["'`])"""
)
# Fields with which a JSON record says that it failed.
_FAILED_FIELD = re.compile(
    r'"(?:(?:is_?)?errors?":\s*(?![\sn0f]|""|\[\]|\{\})|(?:ok|success|passed)":\s*false'
    r'|(?:exit|return)_?code":\s*-?[1-9]|(?:error|failure|fail)"\s*[,}])',
    re.IGNORECASE,
)
_NEAR = 80  # Characters on each side of a word that are looked at with it.


def failure_places(text: str) -> Iterator[int]:
    """A place in each report of a failure, in order, without repeats."""
    lowered, places = text.encode("ascii", "replace").lower(), []
    for word in _WORDS:
        place = lowered.find(word)
        while place >= 0:
            places.append(place)
            place = lowered.find(word, place + len(word))
    seen, passed = set(), 0
    for place in sorted(places):
        if place < passed:
            continue
        earliest = max(place - _NEAR, 0)
        start = max(text.rfind("\n", earliest, place) + 1, earliest)
        line = text[start:place] + text[place : place + _NEAR].partition("\n")[0]
        passed = start + len(line) if len(line) < place - start + _NEAR else place
        if line not in seen and not _STATEMENT.match(line):
            seen.add(line)
            if report := _REPORT.search(line) or _FAILED_FIELD.search(line):
                yield start + report.start()


def has_failure(value: bytes) -> bool:
    """Whether JSON reports a failure, in a field or in its text."""
    return next(failure_places(value.decode().replace("\\n", "\n")), None) is not None
