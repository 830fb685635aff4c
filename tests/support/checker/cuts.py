"""What a budget's cut may leave in place of a piece, and what it may add.

The assistant's pieces are never changed. An extract is a part of its original. A note rides behind
an output, or is a block of a user message and then holds no output.
"""

import json
import re

from tests.support.checker.reading import bare, nested, without

PLACEHOLDER = re.compile(r"\[removed to fit the context window(?:;[^\]]*)?\]")
FIRST_GAP = re.compile(r"\[callprep left out text here and at each \[…\](?:;[^\]]*)?\]")
NOTE = re.compile(r"(?:\A|\n\n)<callprep-note>\n(Removed .*(?:\n[- ] .*)*)\n</callprep-note>")
GAP = "[…]"

_OUTPUT_KEYS = ("content", "output", "response", "parts")
_WRAPPERS = ("functionResponse", "function_response", "toolResult")
_GAP_ITEM = re.compile(r"\[…\](?: \d+ items in all)?")
_SHORTEST_QUOTE = 12  # Characters. A shorter line of an output could be in a note by chance.


def stands_for(source, piece):
    """Whether the output's `piece` is what a cut may leave of the input's `source`."""
    if source.message.role == "assistant" or bare(source.message.shell) != bare(
        piece.message.shell
    ):
        return False
    if source.kind == "media":
        return piece.kind == "text" and bool(PLACEHOLDER.fullmatch(piece.value["text"]))
    if source.kind != piece.kind or source.hosted or source.kind not in ("text", "result"):
        return False
    whole, short = bare(source.value), bare(piece.value)
    keys = ["text"] if source.kind == "text" else _OUTPUT_KEYS
    if _frame(whole, keys) != _frame(short, keys):
        return False
    texts = [each for each in nested(short) if isinstance(each, str)]
    if not any(mark.search(text) for mark in (FIRST_GAP, PLACEHOLDER, NOTE) for text in texts):
        return False
    whole, short = text_of(source), text_of(piece)
    return None in (whole, short) or is_extract(NOTE.sub("", whole), NOTE.sub("", short))


def is_note(piece):
    """Whether the piece is text that a cut adds, and that stands for no piece of the input."""
    return piece.kind == "text" and bool(text := piece.value.get("text")) and not NOTE.sub("", text)


def notes_in(value):
    """The text of each note anywhere in a body."""
    return [note for each in nested(value) if isinstance(each, str) for note in NOTE.findall(each)]


def places_markers(options):
    """Whether these options of a request let the service add cache markers."""
    return options.get("place_cache_markers", "max_input_tokens" in options)


def problems(comparison):
    """What else is wrong with the cuts of a `Comparison`, as (rule, message index)."""
    found, sources = [], {piece: source for source, piece in comparison.became.items()}
    first_user = next((message for message in comparison.old if message.role == "user"), None)
    outputs = [text_of(piece) or "" for piece in comparison.old_pieces if piece.kind == "result"]
    said = "\n".join(piece.value["text"] for piece in comparison.old_pieces if piece.kind == "text")
    for note in comparison.notes:
        message = note.message
        if not outputs and isinstance(message.raw.get("content"), str):
            continue  # It rides behind an output that the agent sent as a user message.
        behind = [sources[p] for p in message.pieces[message.pieces.index(note) :] if p in sources]
        if message.role != "user" or not behind or behind[0].message is first_user:
            found.append(("misplaced-note", message.index))
        lines = {
            line
            for output in outputs
            for line in output.split("\n")
            if len(line) >= _SHORTEST_QUOTE
        }
        if any(line in note.value["text"] and line not in said for line in lines):
            found.append(("output-in-user-text", message.index))
    is_cut = comparison.cut or comparison.gone(comparison.old_pieces)
    if comparison.notes and not is_cut:
        found.append(("needless-note", comparison.notes[0].message.index))
    return found


def is_extract(whole, short):
    """Whether `short` is a placeholder, or `whole` with parts left out and each gap marked."""
    if PLACEHOLDER.fullmatch(short):
        return True
    # Within an edit, a lone surrogate may become U+FFFD.
    whole, short = (
        re.sub("[\ud800-\udfff]", "\ufffd", FIRST_GAP.sub(GAP, t)) for t in (whole, short)
    )
    return _has_pieces_of(whole, short) or _has_json_of(whole, short)


def _has_pieces_of(whole, short):
    if GAP not in short:
        return whole == short
    first, *middle, last = map(str.strip, short.split(GAP))
    if not (whole.lstrip().startswith(first) and whole.rstrip().endswith(last)):
        return False
    position = 0
    for kept in (first, *middle, last):
        if (position := whole.find(kept, position)) < 0:
            return False
        position += len(kept)
    return True


def _has_json_of(whole, short):
    """With the same text around it, if any."""
    start = re.search(r"[{\[]", whole)
    if not start or whole[: start.start()].strip() != short[: start.start()].strip():
        return False
    try:
        (old, old_end), (new, new_end) = (
            json.JSONDecoder().raw_decode(text, text.index(start[0])) for text in (whole, short)
        )
    except ValueError:
        return False
    return whole[old_end:].strip() == short[new_end:].strip() and _is_part_of(old, new)


def _is_part_of(whole, short):
    """Each value is under its own key, in its own record, and items keep their order."""
    if whole == short or short == GAP:
        return True
    if type(whole) is not type(short):
        return False
    if isinstance(whole, dict):
        fields = without(short, GAP)
        is_marked = GAP in short or fields.keys() == whole.keys()
        return is_marked and all(k in whole and _is_part_of(whole[k], v) for k, v in fields.items())
    if isinstance(whole, list):
        items = [
            item for item in short if not (isinstance(item, str) and _GAP_ITEM.fullmatch(item))
        ]
        left, is_marked = iter(whole), len(items) < len(short) or len(short) == len(whole)
        return is_marked and all(any(_is_part_of(old, item) for old in left) for item in items)
    return isinstance(whole, str) and is_extract(whole, short)


def _frame(value, keys):
    """A piece without its content."""
    return {
        key: _frame(each, keys) if key in _WRAPPERS else each
        for key, each in without(value, *keys).items()
    }


def text_of(piece):
    """A text, or an output that is all text or JSON. None: it is something else."""
    value = bare(piece.value)
    if piece.kind == "text":
        return value["text"]
    value = next((value[key] for key in _WRAPPERS if key in value), value)
    output = next((value[key] for key in _OUTPUT_KEYS if key in value), None)
    if value.get("parts") or output is None:
        return None
    if (
        isinstance(output, dict)
        and output.get("type", "").endswith(("text", "json"))
        and "value" in output
    ):
        output = output["value"]
    elif isinstance(output, dict) and list(output) in (["output"], ["error"]):
        (output,) = output.values()
    elif isinstance(output, list):
        is_plain = all("text" in block and not without(block, "type", "text") for block in output)
        return "\n".join(block["text"] for block in output if block["text"]) if is_plain else None
    return output if isinstance(output, str) else None
