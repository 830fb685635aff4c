"""What a model charges, as data. Values: `providers/`. Method: `docs/reference/tokens.md`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from callprep_server.pruning.outline import Kind
from callprep_server.tokens import images, schemas
from callprep_server.tokens.vocabularies import Estimate, Vocabulary

# The tokens of input that a model takes, given its listed limit and the room for its answer.
InputRoom = Callable[[int, int], int]

_TILED = images.tiled(85, 170)


def shared_window(limit: int, answer: int) -> int:
    """The input and the answer must fit the limit together."""
    return limit - answer


@dataclass(frozen=True, slots=True)
class Markup:
    """What a family's chat template writes. It is counted where a model brings its tokenizer."""

    turn: str = "<|im_start|>assistant\n<|im_end|>\n"  # Around one message.
    quotes_results: bool = False  # It writes a result as a JSON string.
    indents_tools: bool = False


@dataclass(frozen=True, slots=True)
class TokenCosts:
    """All numbers are tokens, unless they say otherwise."""

    vocabulary: Vocabulary
    exact: bool = False  # The vocabulary is the model's own tokenizer.
    request: int = 3
    part: int = 4
    call: int = 11
    result: int = 6
    tool_text_percent: int = 0  # What is added to the tokens of a call's or a result's text.
    bills_call_ids: bool = False  # The model is shown a call's id, and again with its result.
    document: int = 0  # The framing of a text document.
    citations: int = 0  # What asking for citations adds to a document.
    instruction: int = 0  # What a setting such as thinking adds to the prompt.
    tools: int = 16  # The hidden preamble that declaring any tool adds.
    forced_tools: int = 0  # Added to it when a tool must be called.
    tool: int = 6
    schema: int | None = 0  # Added for a response schema. None: the schema itself is free.
    write_schema: Callable[[Any], str] = schemas.as_declaration  # How a tool's schema is billed.
    inlines_refs: bool = False  # A definition is billed again for each `$ref` to it.
    hosted_tool: int = 4500
    has_own_tools: bool = False  # It runs hosted tools that no request declares.
    image: images.Rule = _TILED
    pdf_page: int = 2300
    audio_second: int = 32
    video_second: int = 300
    sealed_characters: float = 4.5  # Of encrypted content in base64, for each token that it hides.
    seal_only: int = 200  # Characters of a signature that hides nothing.
    markup: Markup = Markup()
    write_part: Callable[[Kind, str], str] | None = None  # How its text is billed, if not as it is.
    input_room: InputRoom = shared_window


# A model of no known family is counted as the most expensive of the open ones.
UNKNOWN_MODEL = TokenCosts(Estimate("open"), tools=200, write_schema=schemas.as_json)
