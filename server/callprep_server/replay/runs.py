"""Sort logged calls into runs, on disk, so that only one run at a time need be in memory.

A log of requests repeats each history many times, in any order and with other runs in between. Each
distinct message is stored once, in a temporary database that has no name and goes with the process.
"""

import pickle
import sqlite3
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import accumulate, takewhile
from typing import NamedTuple

from callprep_server.codec import jsontext
from callprep_server.codec.detection import is_system_message
from callprep_server.errors import Refusal
from callprep_server.registry.config.shapes import fold
from callprep_server.replay.logs import bodies, calls
from callprep_server.replay.logs.calls import OPENING_KEYS, LoggedCall, Skipped
from callprep_server.replay.prompt_cache import content_of
from callprep_server.service.history import common_length

_REMEMBERED_MESSAGES = 50_000
# In prefixes, the empty one included. A longer call holds an answer, which identifies its run.
_LONGEST_FIRST_CALL = 4
_TELLING_RECORDS = 4  # The fewest longer records by which a file is judged on its own.
_REPEATED = (
    "Some records stand in several files. With no times, a copy looks like a call that was made "
    "again, so each counts. Leave out any file that is a copy."
)
_TABLES = """
CREATE TABLE texts (id INTEGER UNIQUE, text BLOB);
CREATE TABLE calls (number INTEGER PRIMARY KEY, id INTEGER UNIQUE, time, length, call BLOB);
CREATE TABLE prefixes (digest INTEGER PRIMARY KEY, thread INTEGER);
"""


class RunCall(NamedTuple):
    """A call, whose history is the first `keep` messages of the call before it and then `added`."""

    logged: LoggedCall  # Without its fields and messages.
    fields: bytes
    keep: int
    added: list[bytes]


class Run(NamedTuple):
    """One conversation."""

    calls: list[RunCall]
    is_finished: bool  # It is one record with all its messages, and not a request.
    # How many of its first messages an earlier run had sent, and when that last made a call.
    inherited: tuple[int, float] | None

    def histories(self) -> Iterator[list[bytes]]:
        """The messages of each call, in one list that changes."""
        messages: list[bytes] = []
        for call in self.calls:
            messages[call.keep :] = call.added
            yield messages


@dataclass(slots=True, eq=False)
class Thread:
    """Where the calls of a run are stored."""

    numbers: list[int] = field(default_factory=list)
    size: int = 0  # The bytes of its largest call.
    time: float = 0  # Of its latest call.
    is_finished: bool = False
    inherited: tuple[int, float] | None = None
    ends: list[int] = field(default_factory=list)  # Digests of what its next call may start with.
    fields: int = 0  # The id of its latest call's fields.


class _Stored(NamedTuple):
    """A call, with the ids of its texts and the identities that a cache knows them by."""

    call: LoggedCall
    size: int
    # A hash of the model and the history's key. Calls that differ in it are never of one run.
    head: int
    fields: int
    opening: int
    texts: Sequence[int]
    identities: Sequence[int]
    systems: int  # How many system messages it starts with.
    number: int = 0


class Runs:
    """Takes calls in any order, and gives them back as runs."""

    def __init__(self) -> None:
        self._skipped: list[Skipped] = []
        self._answered: set[str] = set()  # The ids of the answers to the calls that are stored.
        self.sources: set[str] = set()  # The kinds of log.
        self.caveats: set[str] = set()
        self._db = sqlite3.connect("")
        self._db.executescript(_TABLES)
        self._identities: dict[int, int] = {}  # Of recent messages, by their ids.
        self._systems: set[int] = set()  # The ids of those that are system messages.
        self._file, self._in_file = "", Counter[int]()  # The file being read, and its calls' keys.

    @property
    def skipped(self) -> list[str]:
        """What is in no total, each with its place and cause."""
        return [each.why for each in self._skipped if each.answer_id not in self._answered]

    def close(self) -> None:
        """Delete what is stored."""
        self._db.close()

    def add(self, call: LoggedCall | Skipped) -> None:
        """Take what a reader found."""
        if isinstance(call, Skipped):
            self._skipped.append(call)
        elif not call.messages:
            self._skipped.append(Skipped(f"{call.place}: it has no messages"))
        else:
            try:
                self._store(call)
            except Refusal as refusal:
                self._skipped.append(Skipped(f"{call.place}: {refusal}"))

    def _store(self, call: LoggedCall) -> None:
        if len(self._identities) > max(_REMEMBERED_MESSAGES, 4 * len(call.messages)):
            self._identities.clear()
            self._systems.clear()
        opening = {key: value for key, value in call.fields.items() if fold(key) in OPENING_KEYS}
        texts = [calls.encode(call.fields), calls.encode(opening), *call.messages]
        ids = array("q", map(hash, texts))
        for id, text in zip(ids, texts, strict=True):
            if id not in self._identities:
                jsontext.check_depth(text, 0)
                self._identities[id] = hash(content_of(text).identity)
                self._systems.update([id] if is_system_message(text) else ())
                self._db.execute("INSERT OR IGNORE INTO texts VALUES (?, ?)", (id, text))
        stored = _Stored(
            call._replace(fields={}, messages=[]),
            size=sum(map(len, texts[1:])),
            head=hash((call.model, str(call.fields.get("model")), call.key)),
            fields=ids[0],
            opening=self._identities[ids[1]],
            texts=ids[2:],
            identities=array("q", map(self._identities.__getitem__, ids[2:])),
            systems=len([*takewhile(self._systems.__contains__, ids[2:])]),
        )
        # At one time, or with none, a shorter call comes first. A session has its own order.
        length = 0 if call.session else len(ids)
        row = (self._key(call, ids.tobytes()), call.time, length, pickle.dumps(stored))
        self._db.execute("INSERT OR IGNORE INTO calls VALUES (NULL, ?, ?, ?, ?)", row)
        self.sources.add(call.source)
        self._answered.update(filter(None, [call.answer_id]))
        self.caveats.update(filter(None, [call.caveat]))

    def _key(self, call: LoggedCall, content: bytes) -> int | None:
        """What a call shares with its copies, so that it counts once. None: nothing can tell."""
        if call.answer_id:  # Each library has its own time and spelling. A mock's ids may repeat.
            return hash((call.answer_id, len(call.messages), call.messages[-1]))
        key = hash((call.id, call.time, content))
        if call.id:
            return key
        if call.time is None:
            return None
        # With no id, the same request at the same time is a copy only if it is in another file.
        if _file_of(call) != self._file:
            self._file, self._in_file = _file_of(call), Counter()
        self._in_file[key] += 1
        return hash((key, self._in_file[key]))

    def threads(self, are_requests: bool | None) -> list[Thread]:
        """Put each call behind the one that it goes on from.

        Plain bodies may be finished conversations. Unless `are_requests` says, they are taken for
        requests if a quarter of the longer ones go on from another: in their file or, if that has
        only a few, in all files.
        """
        threader, plain = _Threader(self._db), _Threader(self._db)
        finished: dict[int, tuple[str, Thread]] = {}  # With their files, by their numbers.
        longer, grown = Counter[str](), Counter[str]()
        first_seen_in: dict[int, str] = {}  # The file of each longer record, by its content.
        for (number,) in self._db.execute("SELECT number FROM calls ORDER BY time, length, number"):
            stored = self._stored(number)
            if stored.call.source == bodies.NAME:
                file, before = _file_of(stored.call), plain.grown
                plain.add(stored)
                finished[number] = file, Thread([number], stored.size, is_finished=True)
                if len(stored.texts) > 2:
                    content = hash((stored.call.time, stored.fields, *stored.texts))
                    longer[file] += content not in first_seen_in
                    if first_seen_in.setdefault(content, file) != file:
                        self.caveats.add(_REPEATED)
                grown[file] += plain.grown - before
            else:
                threader.add(stored)
        overall = plain.grown > 0 and 4 * plain.grown >= longer.total()

        def has_requests(file: str) -> bool:
            if are_requests is not None:
                return are_requests
            return overall if longer[file] < _TELLING_RECORDS else 4 * grown[file] >= longer[file]

        for thread in plain.threads:
            records = [finished[number] for number in thread.numbers]
            is_of_requests = has_requests(records[-1][0])
            threader.threads += [thread] if is_of_requests else [each for _, each in records]
        return threader.threads

    def load(self, thread: Thread) -> Run:
        """The calls of one run."""

        @cache
        def text(id: int) -> bytes:
            found: bytes = self._db.execute(
                "SELECT text FROM texts WHERE id = ?", (id,)
            ).fetchone()[0]
            return found

        made: list[RunCall] = []
        before: list[bytes] = []
        for number in thread.numbers:
            stored = self._stored(number)
            messages = [*map(text, stored.texts)]
            keep, before = common_length(before, messages), messages
            made.append(RunCall(stored.call, text(stored.fields), keep, messages[keep:]))
        return Run(made, thread.is_finished, thread.inherited)

    def _stored(self, number: int) -> _Stored:
        row = self._db.execute("SELECT call FROM calls WHERE number = ?", (number,)).fetchone()
        stored: _Stored = pickle.loads(row[0])
        return stored._replace(number=number)


class _Threader:
    """Calls come in order of time. Each joins a thread, or starts one."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self.threads: list[Thread] = []
        self.grown = 0  # Calls that go on from an earlier one.
        self._db = db
        self._sessions: dict[str, Thread] = {}
        self._ending_in: dict[int, list[Thread]] = {}  # By the digests in their `ends`.

    def add(self, stored: _Stored) -> None:
        """Put a call in its thread."""
        call = stored.call
        # A system message may change at each call of a run, as when it has the time.
        said = [*[0] * stored.systems, *stored.identities[stored.systems :]]
        digests = [*accumulate(said, _chained, initial=stored.head)]
        thread = (
            self._sessions.get(call.session) if call.session else self._earlier(digests, stored)
        )
        if thread is None:
            thread = self._start(stored)
        thread.numbers.append(stored.number)
        thread.size, thread.time = max(thread.size, stored.size), call.time or 0
        if call.session:
            self._sessions[call.session] = thread
            return
        for digest in thread.ends:
            self._ending_in[digest].remove(thread)
            if not self._ending_in[digest]:
                del self._ending_in[digest]
        # Some agents put a reminder in the last message, and take it out at the next call.
        thread.ends = digests[-2:] if len(digests) > _LONGEST_FIRST_CALL else digests[-1:]
        thread.fields = stored.fields
        for digest in thread.ends:
            self._ending_in.setdefault(digest, []).append(thread)

    def _earlier(self, digests: list[int], stored: _Stored) -> Thread | None:
        """The thread whose latest call this one repeats or goes on from."""
        for digest in filter(self._ending_in.__contains__, reversed(digests[1:])):
            thread = self._ending_in[digest][-1]
            if digest == digests[-1]:
                if digest == thread.ends[-1] and thread.fields == stored.fields:
                    return thread
            elif digest == thread.ends[-1] or digest != digests[-2]:
                self.grown += 1
                return thread
        return None

    def _start(self, stored: _Stored) -> Thread:
        """A new thread, which knows how much of its first call another had put in the cache."""
        thread = Thread()
        prefixes = accumulate(stored.identities, _chained, initial=stored.head)
        digests = [hash((digest, stored.opening, id(self))) for digest in prefixes]
        for length, digest in enumerate(digests):
            row = self._db.execute("SELECT thread FROM prefixes WHERE digest = ?", (digest,))
            if (found := row.fetchone()) is None:
                break
            thread.inherited = length, self.threads[found[0]].time
        rows = [(digest, len(self.threads)) for digest in digests]
        self._db.executemany("INSERT OR REPLACE INTO prefixes VALUES (?, ?)", rows)
        self.threads.append(thread)
        return thread


def _chained(digest: int, identity: int) -> int:
    return hash((digest, identity))


def _file_of(call: LoggedCall) -> str:
    return call.place.rpartition(":")[0]
