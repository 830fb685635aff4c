"""Find the histories in a file of JSON or JSON Lines, and give results the same shape.

Values are only ever sliced out of the text, so numbers, escapes and key order stay as they are.
"""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from callprep_server.codec.detection import is_message
from callprep_server.errors import Refusal


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON number; write it as null or as a string")


# Numbers are never needed, and Python refuses to convert very long ones.
_scan = json.JSONDecoder(parse_int=len, parse_float=len, parse_constant=_refuse_constant).raw_decode
_SPACE = re.compile(r"[ \t\r\n\ufeff]*")  # Files that were joined keep their byte order marks.
_SPACE_OR_COMMA = re.compile(r"[ \t\r\n,]*")


class Input(NamedTuple):
    """The JSON of one prune call, and the line on which it starts."""

    json: str
    line: int
    one_message_a_line: bool = False

    def shape(self, pruned: str) -> str:
        """`pruned`, written as this history was."""
        pruned = pruned.strip()
        if not self.one_message_a_line:
            return f"{pruned}\n"
        inside = pruned[1:-1]
        return "".join(f"{inside[a:b]}\n" for a, b, _ in _values(inside, _SPACE_OR_COMMA))


def _values(text: str, gap: re.Pattern[str]) -> Iterator[tuple[int, int, object]]:
    end = 0
    while (match := gap.match(text, end)) and (start := match.end()) < len(text):
        value, end = _scan(text, start)
        yield start, end, value


def read(data: bytes, source: str) -> list[Input]:
    """The histories in `data`: one for each body or list, or one for all the messages."""
    found: list[Input] = []
    line, seen = 1, 0
    try:
        text = data.decode(json.detect_encoding(data))
        for start, end, value in _values(text, _SPACE):
            line, seen = line + text.count("\n", seen, start), start
            found.append(Input(text[start:end], line, is_message(value)))
    except UnicodeDecodeError as error:
        problem = f"byte {error.start} is not valid {error.encoding}; save the file as UTF-8"
        raise Refusal("MALFORMED", f"{source}: {problem}") from None
    except json.JSONDecodeError as error:
        place = f"{source}:{error.lineno}:{error.colno}"
        raise Refusal("MALFORMED", f"{place}: not JSON: {error.msg.removesuffix(' at')}") from None
    except ValueError as error:
        raise Refusal("MALFORMED", f"{source}: {error}") from None
    except RecursionError:
        raise Refusal("LIMIT_EXCEEDED", f"{source}: the JSON is nested too deeply") from None

    if not found:
        raise Refusal("MALFORMED", f"{source} is empty")
    for history in found:
        if history.one_message_a_line != found[0].one_message_a_line:
            yes, no = (history, found[0]) if history.one_message_a_line else (found[0], history)
            raise Refusal(
                "MALFORMED",
                f"{source}: line {yes.line} is a message, but line {no.line} has no role; "
                "JSON Lines must hold only messages, or only request bodies",
            )
    if found[0].one_message_a_line:
        return [Input(f"[{','.join(each.json for each in found)}]", 1, True)]
    return found
