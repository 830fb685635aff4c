"""Remember recently pruned histories, so that an agent's next call reads only what has changed.

A history is reused only for the same `scope`, which has the request's envelope, and only as far as
its messages equal the request's byte for byte. From there it goes back and on, which gives what a
new one would. So the cache cannot change an answer, nor show one caller another's messages.
"""

import threading
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from typing import Any
from zlib import crc32

from msgspec import Struct

from callprep_server.codec.document import Document
from callprep_server.service.history import History, common_length

_SAMPLE_BYTES = 256
_SHORTEST_TEXT = 8192  # Bytes. Splitting a shorter request takes less time than finding it.
# A history is filed under samples of its messages at the two highest powers of two in its length,
# so it is still found after an edit near its end. A request tries more keys, since it may have
# grown.
_KEYS_FILED = 2
_KEYS_TRIED = 4


class _Entry(Struct, eq=False, gc=False):
    history: History
    document: Document | None
    keys: list[Hashable]
    size: int


class Cache:
    """The least recently used history goes first. One that is in use is not held here."""

    def __init__(self, capacity_bytes: int) -> None:
        self._capacity = capacity_bytes
        self._entries: OrderedDict[_Entry, None] = OrderedDict()
        self._by_key: dict[Hashable, _Entry] = {}
        self._size = 0
        self._lock = threading.Lock()

    def take(self, scope: Hashable, texts: Sequence[Any]) -> History | None:
        """Take out of the cache a history of which at least half is the start of `texts`."""
        if not self._entries:
            return None
        for key in _keys(scope, texts, _KEYS_TRIED):
            if (entry := self._by_key.get(key)) is None:
                continue
            held = entry.history.texts
            if 2 * common_length(held, texts) < len(held):
                continue  # Too little is shared, so it is left for the run that it belongs to.
            with self._lock:
                if entry not in self._entries:
                    continue
                self._remove(entry)
            return entry.history
        return None

    def document_like(self, text: bytes) -> Document | None:
        """The request of a held history, if `text` seems to start as it did."""
        for key in _text_keys(text, _KEYS_TRIED) if self._entries else ():
            if entry := self._by_key.get(key):
                return entry.document
        return None

    def put(
        self, scope: Hashable, history: History, request_bytes: int, document: Document | None
    ) -> None:
        """Hold a history for its next call, with the JSON that it last came in."""
        size = history.size + request_bytes  # Its messages may be slices of an earlier request.
        if not history.texts or size > self._capacity // 2:
            return
        keys = _keys(scope, history.texts, _KEYS_FILED)
        text_keys = _text_keys(document.text, _KEYS_FILED) if document else []
        entry = _Entry(history, document if text_keys else None, keys + text_keys, size)
        with self._lock:
            if (twin := self._by_key.get(entry.keys[0])) and twin.keys[0] == entry.keys[0]:
                self._remove(twin)
            self._entries[entry] = None
            self._by_key.update(dict.fromkeys(entry.keys, entry))
            self._size += size
            while self._size > self._capacity:
                self._remove(next(iter(self._entries)))

    def clear(self) -> None:
        """Forget every history."""
        with self._lock:
            self._entries.clear()
            self._by_key.clear()
            self._size = 0

    def _remove(self, entry: _Entry) -> None:
        del self._entries[entry]
        self._size -= entry.size
        for key in entry.keys:
            if self._by_key.get(key) is entry:
                del self._by_key[key]


def _text_keys(text: bytes, count: int) -> list[Hashable]:
    """Keys for a request that is not split yet: samples of its bytes near powers of two."""
    keys: list[Hashable] = []
    length = 1 << len(text).bit_length() >> 1
    while length >= _SHORTEST_TEXT and len(keys) < count:
        samples = [text[end - _SAMPLE_BYTES : end] for end in (length * 3 // 4, length)]
        keys.append((length, *samples))
        length >>= 1
    return keys


def _keys(scope: Hashable, texts: Sequence[Any], count: int) -> list[Hashable]:
    """Keys from the messages at the highest powers of two: cheap, and seldom shared."""
    keys: list[Hashable] = []
    length = 1 << len(texts).bit_length() >> 1
    while length and len(keys) < count:
        last = texts[length - 1]
        sample = crc32(memoryview(last)[-_SAMPLE_BYTES:])
        keys.append((scope, length, len(last), sample, len(texts[(length - 1) // 2])))
        length >>= 1
    return keys
