"""Write and read the recordings of `callprep proxy --record`.

A recording is a folder of JSON Lines files, one for each conversation and writer, with a line for
each call:

    {"callprepRecording": 1, "time": 1798900978.3, "format": "anthropic", "model": "",
     "usage": {...}, "wasCut": false, "base": 1, "fields": 3, "parts": [[0, 7], {...}, {...}]}

The parts are the body's fields, each as an object of one key, and then its messages. A pair stands
for that slice of the parts of the call `base` lines earlier, so what a run repeats is written once.
"""

import os
import secrets
import threading
from collections import OrderedDict, deque
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec import Raw

from callprep.options import FORMATS
from callprep_server.codec import jsontext
from callprep_server.codec.detection import is_system_message
from callprep_server.codec.document import Document, format_for
from callprep_server.replay.logs import calls
from callprep_server.replay.logs.calls import LoggedCall, Row, Rows
from callprep_server.replay.prompt_cache import content_of

NAME = "callprep recording"
_VERSION = 1
_BASES = 32  # How many lines back a base may be.
_OPEN_CONVERSATIONS = 1024
_CREDENTIAL_KEYS = ("authorization", "headers")  # Of a remote MCP server among the tools.


class _File:
    """One conversation's file, with the hashes of the parts of its latest calls."""

    def __init__(self, directory: Path) -> None:
        self.path = directory / f"{secrets.token_hex(12)}.jsonl"
        self.recent: deque[list[int]] = deque(maxlen=_BASES)  # The newest first.


class RecordingWriter:
    """Writes calls into a folder. Threads may share one, and processes may share the folder."""

    def __init__(self, directory: Path) -> None:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._directory = directory
        self._files: OrderedDict[tuple[str, bytes], _File] = OrderedDict()
        self._lock = threading.Lock()

    def record(
        self,
        body: bytes,
        format: str,
        time: float,
        *,
        model: str = "",
        usage: Mapping[str, Any] | None = None,
        was_cut: bool = False,
        session: str = "",
    ) -> None:
        """Append a call, with its body as the caller sent it and its start in seconds since 1970.

        `model` is for an API that names it in the URL. `usage` is the provider's own object, and
        `was_cut` says that it is for less than this body. `session` only keeps conversations apart,
        and is not written. Raises `Refusal` for a body that is not of the format, and `OSError`.
        """
        document = Document(format_for(FORMATS[format], "format"), body)
        fields = calls.request_fields(jsontext.value(document.rest) or {})
        for tool in jsontext.objects(fields.get("tools")):
            for name in _CREDENTIAL_KEYS:
                tool.pop(name, None)
        messages = [bytes(each) for each in document.messages]
        parts = [*(jsontext.encode({name: value}) for name, value in fields.items()), *messages]
        hashes = list(map(hash, parts))
        line: Row = {"callprepRecording": _VERSION, "time": time, "format": format, "model": model}
        line |= {"usage": usage, "wasCut": was_cut}
        key = (session, _task(messages))
        with self._lock:
            # The file is put back only after a whole write, so a torn line is always a file's last.
            file = self._files.pop(key, None) or _File(self._directory)
            shared = [len(each) for each in map(set(hashes).intersection, file.recent)]
            base = shared.index(max(shared)) + 1 if shared else 0
            pieces = _pieces(parts, hashes, file.recent[base - 1] if base else [])
            line |= {"base": base, "fields": len(fields), "parts": pieces}
            with open(file.path, "ab", opener=owner_only) as out:
                out.write(jsontext.encode(line) + b"\n")
            file.recent.appendleft(hashes)
            self._files[key] = file
            if len(self._files) > _OPEN_CONVERSATIONS:
                self._files.popitem(last=False)


def owner_only(path: str, flags: int) -> int:
    """An opener for a file that only its owner may read."""
    return os.open(path, flags, 0o600)


def _task(messages: Sequence[bytes]) -> bytes:
    """The identity of the first message that is not system text."""
    for text in messages:
        if not is_system_message(text):
            return content_of(text).identity
    return b""


def _pieces(parts: Sequence[bytes], hashes: Sequence[int], base: Sequence[int]) -> list[Any]:
    places = {each: at for at, each in reversed(list(enumerate(base)))}
    pieces: list[Any] = []
    end = len(base)  # Of the slice that is growing, if there is one.
    for part, each in zip(parts, hashes, strict=True):
        if end < len(base) and base[end] == each:
            pieces[-1][1] = end = end + 1
        elif each in places:
            pieces.append([places[each], end := places[each] + 1])
        else:
            pieces.append(Raw(jsontext.minified(part)))
            end = len(base)
    return pieces


def claims(row: Row) -> bool:
    """Whether a row is of a recording."""
    return "callprepRecording" in row


def read(rows: Rows) -> Iterator[LoggedCall]:
    """The calls of one file."""
    recent: deque[list[bytes]] = deque(maxlen=_BASES)
    for place, row in rows:
        if row["callprepRecording"] != _VERSION:
            raise calls.Unreadable("a newer callprep recorded it; upgrade to read it")
        base = recent[row["base"] - 1] if row["base"] else []
        parts: list[bytes] = []
        for piece in row["parts"]:
            if isinstance(piece, str):  # The whole input of a Responses call.
                piece = {"role": "user", "content": piece}
            parts += base[slice(*piece)] if isinstance(piece, list) else [calls.encode(piece)]
        recent.appendleft(parts)
        fields = [jsontext.value(each) for each in parts[: row["fields"]]]
        yield LoggedCall(
            {name: value for each in fields for name, value in each.items()},
            "messages",
            parts[len(fields) :],
            model=jsontext.string(row["model"]),
            time=calls.seconds(row["time"]),
            billed=None if row["wasCut"] else calls.usage_of(row["usage"]),
            format=jsontext.string(row["format"]),
            place=place,
        )
