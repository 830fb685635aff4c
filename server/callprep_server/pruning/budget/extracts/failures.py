"""Find where a text reports an error, a failure or a denial."""

import re
from collections.abc import Iterator

# Looking for these words is quick, and only a line that has one is looked at closely.
_WORDS = (
    *(b"error", b"fail", b"exception", b"traceback", b"fatal", b"panic", b"denied"),
    *(b"refused", b"rejected", b"declined", b"not found", b"no such", b"timed out"),
    *(b'ok":', b'success":', b'passed":', b'code":', b'status":', b"not ok "),
)
_IN_OTHER_SCRIPTS = ("失败", "失敗", "실패", "エラー:", "错误\uff1a", "Ошибка")
_REPORT = re.compile(
    r"(?i:(?:(?<![\w.])|(?<=\\n))(?:error|fatal|panic)(?:\[\w+\]| \w+\d)?:\s"
    r"|\b(?:(?<!\b0 )failed(?![\"']?[:=] ?0)|denied|refused|rejected|declined)\b"
    r"|not found|no such|timed out)|FAIL|ERROR|FATAL|Traceback|(?:Error|Exception): "
    rf"|not ok \d|{'|'.join(_IN_OTHER_SCRIPTS)}"
)
# Source code that would report a failure, perhaps after a line number or a diff's sign.
_STATEMENT = re.compile(
    r"""[\s\d:|→+-]*(?://|/\*|(?:raise|throw|return|if|except)\s|[a-z][\w.]*\(f?["'`])"""
)
# Fields with which a JSON record says that it failed.
_FAILED_FIELD = re.compile(
    r'"(?:(?:is_?)?errors?":\s*(?![\sn0f]|""|\[\]|\{\})|(?:ok|success|passed)":\s*false'
    r'|(?:exit|return)_?code":\s*-?[1-9]|(?:error|failure|fail)"\s*[,}]'
    r'|status(?:_?code)?":\s*[45]\d\d\b)',
    re.IGNORECASE,
)
# A record's own state. Each such line tells of another record, though they are all alike.
_STATE = re.compile(r"[\s<-]*(?:status|state|phase|result|outcome)[:>]", re.IGNORECASE)
# In characters: how far before and after a word the patterns are searched, and how much of its line
# is read on either side.
_BEFORE, _AFTER, _LINE = 9, 20, 80


def failure_places(text: str) -> Iterator[int]:
    """A place in each report of a failure, in order, without repeats."""
    lowered = text.encode("ascii", "replace").lower()
    places = [place for place in map(text.find, _IN_OTHER_SCRIPTS) if place >= 0]
    for word in _WORDS:
        place = lowered.find(word)
        while place >= 0:
            places.append(place)
            place = lowered.find(word, place + len(word))
    seen, passed = set(), 0
    for place in sorted(places):
        near = max(place - _BEFORE, 0), place + _AFTER
        if place >= passed and (_REPORT.search(text, *near) or _FAILED_FIELD.search(text, *near)):
            earliest = max(place - _LINE, 0)
            start = max(text.rfind("\n", earliest, place) + 1, earliest)
            rest, line_break, _ = text[place : place + _LINE].partition("\n")
            passed = place + len(rest) if line_break else place + _AFTER
            line = text[start:place] + rest
            if (line not in seen or _STATE.match(line)) and not _STATEMENT.match(line):
                seen.add(line)
                yield place


def has_failure(value: bytes) -> bool:
    """Whether JSON reports a failure, in a field or in its text."""
    return next(failure_places(value.decode().replace("\\n", "\n")), None) is not None
