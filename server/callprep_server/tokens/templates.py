"""Count a request as a chat template will write it, for a model that brings its own tokenizer.

The template is not run, so the count is an estimate. Its markup is counted with that tokenizer, and
what templates add beside it is charged at the most that common ones do, so the count errs high.
"""

from dataclasses import replace
from functools import partial

import msgspec

from callprep_server.pruning.outline import CALL, RESULT, Kind
from callprep_server.tokens.costs import TokenCosts
from callprep_server.tokens.vocabularies import Vocabulary

_OWN_SYSTEM_TEXT = 40  # Tokens. Many templates open with a persona or a date.
_EMPTY_THINKING = 2  # Some put a pair of tags into each of the assistant's turns.
_TOOLS_PREAMBLE = 360
_CALL = '<tool_call>\n{"name": "", "arguments": }\n</tool_call>'
_RESULT = "<tool_response>\n\n</tool_response>"
_TOOL = '{"type": "function", "function": {"name": "", "description": "", "parameters": }}\n'
_ARGUMENT = "<parameter=>\n\n</parameter>\n"


def costs_with(tokenizer: Vocabulary, costs: TokenCosts) -> TokenCosts:
    """A family's costs, for this tokenizer."""
    turn, call, result, tool = tokenizer.count([costs.markup.turn, _CALL, _RESULT, _TOOL])
    return replace(
        costs,
        vocabulary=tokenizer,
        exact=False,
        tool_text_percent=0,
        request=max(costs.request, _OWN_SYSTEM_TEXT) + 2 * turn,
        part=max(costs.part, turn + _EMPTY_THINKING),
        call=max(costs.call, turn + call),
        result=max(costs.result, turn + result),
        tools=max(costs.tools, _TOOLS_PREAMBLE),
        tool=max(costs.tool, (2 if costs.markup.indents_tools else 1) * tool),
        write_schema=partial(_as_json, 4 if costs.markup.indents_tools else 1),
        write_part=partial(_as_written, costs.markup.quotes_results),
    )


def _as_json(indent: int, schema: object) -> str:
    text = msgspec.json.format(msgspec.json.encode(schema), indent=indent).decode()
    return text.replace("\n", "\n" + " " * 2 * indent)


def _as_written(quotes_results: bool, kind: Kind, text: str) -> str:
    """A part's text as a template may write it, with each argument of a call in its own markup."""
    if kind == CALL:
        return text.replace('":', '":' + _ARGUMENT).replace(",", ", ")
    return msgspec.json.encode(text).decode() if kind == RESULT and quotes_results else text
