"""What an adapter remembers. Each thing is of one conversation, one name or one destination."""

import time
from collections import OrderedDict
from dataclasses import dataclass, field
from typing import NamedTuple
from weakref import ReferenceType

from callprep import _fork
from callprep._adapter.rules import RULES
from callprep._transport import Replica
from callprep.v1.prepare_pb2 import AdaptCallResponse, Destination, Routing

_ENTRY_BYTES = 1024  # What an entry costs beside its content.


class Door(NamedTuple):
    """Where the application sends a call. One name may lead to different places from each."""

    base_url: str
    route: str  # Its pattern.
    version: str


@dataclass(frozen=True, eq=False)
class Prepared:
    """A conversation's call, as the application gave it and as callprep prepared it."""

    door: Door
    stem: bytes
    given: bytes
    sent: bytes
    answer: AdaptCallResponse  # Without its body.
    replica: ReferenceType[Replica]

    @property
    def destination(self) -> Destination:
        return self.answer.routing.destinations[self.answer.destination]

    @property
    def size(self) -> int:
        bodies = len(self.stem) + len(self.given) + len(self.sent)
        return bodies + 2 * self.answer.ByteSize() + _ENTRY_BYTES


@dataclass
class _Name:
    is_alias: bool
    routings: dict[Door, bytes] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return _ENTRY_BYTES + sum(_ENTRY_BYTES + len(each) for each in self.routings.values())


class Names:
    """Where each recent name leads. Aliases are the last to be forgotten."""

    def __init__(self) -> None:
        self._plain: OrderedDict[str, _Name] = OrderedDict()
        self._aliases: OrderedDict[str, _Name] = OrderedDict()
        self._room = RULES.name_bytes
        self._lock = _fork.Lock()

    def note(self, door: Door, routing: Routing) -> None:
        name = routing.name
        with self._lock:
            known = self._aliases.pop(name, None) or self._plain.pop(name, None)
            self._room += known.size if known else 0
            if not known or known.is_alias != routing.alias:
                known = _Name(routing.alias)
            known.routings[door] = routing.SerializeToString()
            (self._aliases if routing.alias else self._plain)[name] = known
            self._room -= known.size
            while self._room < 0:
                self._room += (self._plain or self._aliases).popitem(last=False)[1].size

    def find(self, door: Door, name: str) -> tuple[Routing | None, bool | None]:
        """Where the name leads from this door, and whether it is an alias. None: not known."""
        with self._lock:
            known = self._aliases.get(name) or self._plain.get(name)
        routing = known and known.routings.get(door)
        return Routing.FromString(routing) if routing else None, known.is_alias if known else None


class Health:
    """The destinations whose latest calls have failed, for each caller's key."""

    def __init__(self) -> None:
        # By caller and destination: how many calls in a row have failed, and when the last did.
        self._failures: dict[tuple[int, str], tuple[int, float]] = {}
        self._lock = _fork.Lock()

    def note(self, caller: int, destination: str, failed: bool) -> None:
        with self._lock:
            count, _ = self._failures.pop((caller, destination), (0, 0))
            if failed:
                self._failures[caller, destination] = count + 1, time.monotonic()

    def failing(self, caller: int) -> list[str]:
        now, found = time.monotonic(), []
        with self._lock:
            for (whose, destination), (count, last) in list(self._failures.items()):
                if now - last > RULES.failure_memory_seconds:
                    del self._failures[whose, destination]
                is_failing = count >= RULES.failures_in_a_row and now - last < RULES.failing_seconds
                if is_failing and whose == caller:
                    found.append(destination)
        return found
