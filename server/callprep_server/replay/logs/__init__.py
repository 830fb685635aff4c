"""Find the model calls in logs. Each kind of log has one reader, which its rows' keys select.

What no reader knows is named with its cause, and is never guessed at.
"""

import gzip
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from io import BufferedIOBase
from itertools import chain
from pathlib import Path
from typing import Any, cast

from callprep_server.codec.detection import is_message
from callprep_server.codec.jsontext import objects
from callprep_server.errors import Refusal
from callprep_server.replay.logs import (
    bodies,
    claude_code,
    codex,
    har,
    langfuse,
    langsmith,
    litellm,
    otel,
    recording,
)
from callprep_server.replay.logs.calls import LoggedCall, Rows, Skipped, Unreadable
from callprep_server.replay.logs.records import LIST_KEYS, Records, TornLine

_FILE_READERS = (recording, claude_code, codex)  # Their rows build on those before them.
_ROW_READERS = (har, litellm, langsmith, otel, langfuse)
_SUFFIXES = (".json", ".jsonl", ".ndjson", ".har")
# What a reader raises where a row lacks a field, or has one of another type.
_MISSHAPEN = (AttributeError, LookupError, TypeError, ValueError, RecursionError)


def read(names: Sequence[str], progress: Callable[[float], None]) -> Iterator[LoggedCall | Skipped]:
    """The calls in these files and folders. A broken file is an error, or a note in a folder."""
    named = {Path(file).resolve(): (file, file != name) for name in names for file in _files(name)}
    files = named.values()  # A file that is named twice is read once.
    for number, (name, is_in_folder) in enumerate(files):
        found = None
        try:
            with ExitStack() as stack:
                raw = sys.stdin.buffer if name == "-" else stack.enter_context(open(name, "rb"))
                size = Path(name).stat().st_size if name != "-" and raw.seekable() else 0
                file = gzip.GzipFile(fileobj=raw) if name.lower().endswith(".gz") else raw
                for found in _calls(Records(cast(BufferedIOBase, file), name), name):
                    yield found
                    progress((number + (raw.tell() / size if size else 0)) / len(files))
        except (Refusal, OSError, EOFError, zlib.error) as error:
            if isinstance(error, gzip.BadGzipFile | EOFError | zlib.error):
                error = Refusal("MALFORMED", f"{name} is not a whole gzip file")
            if not is_in_folder:
                raise error from None
            yield Skipped(f"{error}; only what came before that counts" if found else str(error))


def _files(name: str) -> list[str]:
    if name == "-" or not Path(name).is_dir():
        return [name]
    found = [
        str(path)
        for path in sorted(Path(name).rglob("*"))
        if path.name.lower().removesuffix(".gz").removesuffix(".zst").endswith(_SUFFIXES)
        and path.is_file()
    ]
    if not found:
        raise Refusal("MALFORMED", f"{name} holds no file that ends in {', '.join(_SUFFIXES)}")
    return found


def _calls(records: Records, name: str) -> Iterator[LoggedCall | Skipped]:
    torn: list[Skipped] = []

    def rows() -> Iterator[tuple[str, Any]]:
        try:
            for place, record in records:
                yield from ((place, row) for row in _unwrapped(record))
        except TornLine as line:
            torn.append(Skipped(f"{line}: the last line is torn"))

    found = _dispatch(rows())
    yield next(found, None) or Skipped(f"{name} has no model call that was answered")
    yield from chain(found, torn)


def _unwrapped(record: Any) -> Iterator[Any]:
    """The record or, if it only lists others, those. A run is followed by its child runs."""
    if not isinstance(record, dict):
        yield record
        return
    holder = record["log"] if isinstance(record.get("log"), dict) else record
    listed = next((rows for key in LIST_KEYS if (rows := objects(holder.get(key)))), [])
    if not listed or not record.keys().isdisjoint(("messages", "contents", "type")):
        yield record
        listed = objects(record.get("child_runs"))
    for each in listed:
        yield from _unwrapped(each)


def _dispatch(rows: Iterator[tuple[str, Any]]) -> Iterator[LoggedCall | Skipped]:
    messages: list[tuple[str, Any]] = []  # A file may be one conversation, a message to a line.
    has_calls = False
    for place, row in rows:
        is_object = isinstance(row, dict)
        whole = next((each for each in _FILE_READERS if is_object and each.claims(row)), None)
        if whole:
            yield from _read_file(whole, chain(messages, [(place, row)], rows))
            return
        reader = next((each for each in _ROW_READERS if is_object and each.claims(row)), None)
        if not reader and is_message(row) and ("input" not in row or "call_id" in row):
            messages.append((place, row))
        elif found := _read_row(reader or bodies, place, row):
            has_calls = True
            yield found
    if messages and not has_calls:
        yield from filter(None, [_read_row(bodies, messages[0][0], [row for _, row in messages])])
    elif messages:
        yield from (
            Skipped(f"{place}: it is not a request, as other lines are") for place, _ in messages
        )


def _read_row(reader: Any, place: str, row: Any) -> LoggedCall | Skipped | None:
    try:
        call: LoggedCall | None = reader.read(row)
    except Unreadable as error:
        return Skipped(f"{place}: {error}", error.answer_id)
    except Refusal as error:
        return Skipped(f"{place}: {error}")
    except _MISSHAPEN:
        return Skipped(f"{place}: its fields are not as in a log of {reader.NAME}")
    return call and call._replace(place=place, source=reader.NAME)


def _read_file(reader: Any, rows: Rows) -> Iterator[LoggedCall | Skipped]:
    place = ""

    def followed() -> Rows:
        nonlocal place
        for each in rows:
            place = each[0]
            yield each

    try:
        for call in reader.read(followed()):
            yield call._replace(source=reader.NAME)
    except Unreadable as error:
        yield Skipped(f"{place} and all after it: {error}")
    except _MISSHAPEN:
        yield Skipped(f"{place} and all after it: its fields are not as in a log of {reader.NAME}")
