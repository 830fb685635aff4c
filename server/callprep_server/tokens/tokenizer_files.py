"""A model's own tokenizer, from a Hugging Face `tokenizer.json`.

A file is read when the config is loaded and never during a call, so one registry has one count.
"""

import re
from collections.abc import Iterator, Sequence
from hashlib import sha256
from typing import Any
from weakref import WeakValueDictionary

from callprep_server.tokens import deadline

_PIECE_CHARACTERS = 250_000
_BETWEEN_WORDS = re.compile(r"(?<=\w) \w")


class TokenizerFile:
    """A loaded tokenizer that counts all of a text, and adds nothing to it."""

    def __init__(self, definition: str, digest: str) -> None:
        from tokenizers import Tokenizer

        self.digest = digest  # Of the file's content.
        tokenizer: Any = Tokenizer.from_str(definition)
        # Files that were saved after training often cut or pad every text to one length.
        if hasattr(tokenizer, "compile"):  # From version 1 of the package.
            tokenizer.truncation = tokenizer.padding = None
            tokenizer = tokenizer.compile()
        else:  # Older versions, to which many libraries still pin it.
            tokenizer.no_truncation()
            tokenizer.no_padding()
        self._encode = tokenizer.encode
        self.count(["A trial, with ünknöwn 字."])

    def count(self, texts: Sequence[str]) -> list[int]:
        """The tokens of each text."""
        return [sum(map(self._count, _pieces(text))) for text in texts]

    def _count(self, text: str) -> int:
        deadline.check()
        return len(self._encode(text, add_special_tokens=False))


def _pieces(text: str) -> Iterator[str]:
    """Split a huge text between words, since the package needs about 150 bytes a character."""
    start = 0
    while len(text) - start > _PIECE_CHARACTERS:
        most = start + _PIECE_CHARACTERS
        gap = _BETWEEN_WORDS.search(text, most - 10_000, most)
        end = gap.start() if gap else most
        yield text[start:end]
        start = end
    yield text[start:]


_loaded: WeakValueDictionary[str, TokenizerFile] = WeakValueDictionary()


def load(content: bytes) -> TokenizerFile:
    """Parse a file, or raise a `ValueError` that says what to do.

    Files with the same content give the same object, so a reload parses only what has changed.
    """
    digest = sha256(content).hexdigest()
    if found := _loaded.get(digest):
        return found
    try:
        found = _loaded[digest] = TokenizerFile(content.decode("utf-8-sig"), digest)
    except ImportError:
        raise ValueError(
            "a tokenizer file needs the tokenizers package; install callprep's `tokenizers` extra"
        ) from None
    except Exception:  # The library raises nothing more specific, and its text quotes the file.
        raise ValueError(
            "it is not a Hugging Face tokenizer; name the model's tokenizer.json itself, not "
            "its tokenizer_config.json, its tokenizer.model or a Git LFS pointer"
        ) from None
    return found
