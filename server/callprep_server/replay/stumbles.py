"""What a cut costs an agent: what its next real call needs, and no longer sees.

A *fact* is a name (a path, a symbol or an id) or a long line. A model call *needs* the facts in the
tool calls that it made, if they stood earlier in the full history. A *miss* is such a fact that the
pruned request lacks, and a *stumble* is a call with a miss: the agent would have had to look
something up again. No model is asked, so these only stand in for whether the task succeeds.

An agent with no tool calls acts through its text. Its code blocks then count as its calls or, in a
turn with none, all that it says.
"""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from itertools import repeat
from operator import contains
from typing import Any, NamedTuple

from callprep.options import FORMATS
from callprep_server.codec import jsontext
from callprep_server.codec.document import format_for
from callprep_server.pruning.outline import ASSISTANT, CALL, REASONING, TEXT
from callprep_server.replay.texts import MessageText, MessageTexts

_WORD = re.compile(r"[A-Za-z_][\w./-]{5,}")
_NOT_PROSE = re.compile(r"[_/\d]|\w\.\w|[a-z][A-Z]")
_CODE_BLOCK = re.compile(r"^```.*\n((?s:.*?))^```", re.MULTILINE)
_LONG_LINE = 30  # Characters.


class Loss(NamedTuple):
    """What pruning cost one run."""

    calls: int = 0
    needed: int = 0
    missed: int = 0
    stumbles: int = 0


def measure(
    history: Sequence[Any], prune: Callable[[int], Sequence[Any]], format: str = "openai-chat"
) -> Loss:
    """The loss over a finished run, whose messages are plain objects.

    Before each model call, in order, `prune` is given the length of the history so far, and
    returns the messages to send.
    """
    message_texts = MessageTexts(format_for(FORMATS[format], "format"))
    whole = message_texts.read([jsontext.encode(each) for each in history])
    needs, seen = Needs(whole), 0
    calls = needed = missed = stumbles = 0
    for start in turn_starts(whole):
        needs.see(whole[seen:start])
        wanted, seen = needs.of(turn_at(whole, start)), start
        lacking = missing(
            wanted, [message_texts[jsontext.encode(each)].text for each in prune(start)]
        )
        calls, needed = calls + 1, needed + len(wanted)
        missed, stumbles = missed + len(lacking), stumbles + bool(lacking)
    return Loss(calls, needed, missed, stumbles)


def turn_starts(history: Sequence[MessageText]) -> list[int]:
    """Where each of the model's turns begins."""
    roles = [each.role for each in history]
    return [at for at in range(1, len(roles)) if roles[at] == ASSISTANT != roles[at - 1]]


def turn_at(history: Sequence[MessageText], start: int) -> Sequence[MessageText]:
    """The model's messages in a row from this index on."""
    end = start
    while end < len(history) and history[end].role == ASSISTANT:
        end += 1
    return history[start:end]


class Needs:
    """The facts that a run has seen so far, and those of them that a turn uses."""

    def __init__(self, run: Iterable[MessageText]) -> None:
        """`run` is all its messages, which tell whether it acts through tool calls."""
        self._has_tools = any(p.kind == CALL for each in run for p in each.passages)
        self._known: set[str] = set()
        self._words: set[str] = set()

    def see(self, messages: Iterable[MessageText]) -> None:
        """Take in further messages of the full history."""
        text = "\n".join(p.text for each in messages for p in each.passages if p.kind != REASONING)
        words = set(_WORD.findall(text)) - self._words  # Most have been judged before.
        self._words |= words
        self._known |= _facts(words, text)

    def of(self, turn: Iterable[MessageText]) -> set[str]:
        """What the call that gave this turn needed."""
        kind = CALL if self._has_tools else TEXT
        text = "\n".join(p.text for each in turn for p in each.passages if p.kind == kind)
        if not self._has_tools:
            text = "\n".join(_CODE_BLOCK.findall(text)) or text
        return _facts(_WORD.findall(text), text) & self._known


def missing(facts: Iterable[str], texts: Sequence[str]) -> list[str]:
    """The facts that stand in none of the texts, even as they are escaped in JSON."""

    def stands(fact: str) -> bool:
        return any(map(contains, reversed(texts), repeat(fact)))  # Most stand in the newest.

    absent = ((f, json.dumps(f, ensure_ascii=False)[1:-1]) for f in facts if not stands(f))
    return sorted(fact for fact, escaped in absent if escaped == fact or not stands(escaped))


def _facts(words: Iterable[str], text: str) -> set[str]:
    names = {word.rstrip("./-") for word in words if _NOT_PROSE.search(word)}
    return names | {line for line in map(str.strip, text.split("\n")) if len(line) >= _LONG_LINE}
