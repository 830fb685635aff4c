"""Count calls and tokens by alias and target, in a table of fixed size in shared memory.

The names come from the config, never from a request. Once the table is full, a new pair takes the
place of one that has had no call since the config last changed, or else counts as `other`.
"""

import ctypes
from collections import Counter
from collections.abc import Iterable, Iterator

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily

from callprep_server.service import Answer
from callprep_server.terminal import printable

MAX_PAIRS = 1000
_LABEL_BYTES = 256


class _Slot(ctypes.Structure):
    _fields_ = (
        ("alias", ctypes.c_char * _LABEL_BYTES),
        ("target", ctypes.c_char * _LABEL_BYTES),
        ("calls", ctypes.c_uint64),
        ("tokens_saved", ctypes.c_uint64),
        ("tokens_invalidated", ctypes.c_uint64),
    )


class AliasTable(ctypes.Structure):
    _fields_ = (("slots", _Slot * MAX_PAIRS), ("other", _Slot))


class AliasCounter:
    """One worker's writer. It goes on from what the worker before it left in the table."""

    def __init__(self, table: AliasTable) -> None:
        self._other: _Slot = table.other
        self._other.alias = self._other.target = b"other"
        self._empty = [slot for slot in table.slots if not slot.alias]
        # The slots in use, by whether they have had a call since the config last changed.
        self._stale: dict[tuple[bytes, bytes], _Slot] = {
            (slot.alias, slot.target): slot for slot in table.slots if slot.alias
        }
        self._current: dict[tuple[str, str], _Slot] = {}

    def count(self, answer: Answer) -> None:
        pair = answer.alias, answer.target
        if (slot := self._current.get(pair)) is None:
            slot = self._current[pair] = self._claim(_label(answer.alias), _label(answer.target))
        slot.calls += 1
        slot.tokens_saved += max(answer.tokens_saved, 0)
        slot.tokens_invalidated += max(answer.tokens_invalidated, 0)

    def config_changed(self) -> None:
        used = (slot for slot in self._current.values() if slot is not self._other)
        self._stale |= {(slot.alias, slot.target): slot for slot in used}
        self._current = {}

    def _claim(self, alias: bytes, target: bytes) -> _Slot:
        if (alias, target) in self._stale:
            slot = self._stale.pop((alias, target))
        elif self._empty or self._stale:
            slot = self._empty.pop() if self._empty else self._stale.pop(next(iter(self._stale)))
            slot.calls = slot.tokens_saved = slot.tokens_invalidated = 0
            slot.target, slot.alias = target, alias
        else:
            slot = self._other
        return slot


def collect(tables: Iterable[AliasTable]) -> Iterator[Metric]:
    slots = [slot for table in tables for slot in (*table.slots, table.other) if slot.calls]
    for name, labels, meaning in (
        ("calls", ["alias", "target"], "Answered calls that named a configured alias."),
        ("tokens_saved", ["alias"], "Tokens pruned, where they were counted."),
        ("tokens_invalidated", ["alias"], "Cached tokens that cuts made the provider read anew."),
    ):
        sums: Counter[tuple[str, ...]] = Counter()
        for slot in slots:
            values = tuple(getattr(slot, label).decode(errors="ignore") for label in labels)
            sums[values] += getattr(slot, name)
        family = CounterMetricFamily(f"callprep_alias_{name}", meaning, labels=labels)
        for values, total in sorted(sums.items()):
            family.add_metric(values, total)
        yield family


def _label(name: str) -> bytes:
    return printable(name).encode()[:_LABEL_BYTES]
