"""Keep a registry in step with its files. A file that cannot be used changes nothing.

Files are compared by content, so symlink swaps and edits that keep size and time are noticed.
A tokenizer may have tens of megabytes, so it is read again only once its inode or times change.
"""

import logging
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from callprep_server.registry.config.loading import MAX_FILE_BYTES, ConfigError, Content, load, read
from callprep_server.registry.registry import Registry

POLL_SECONDS = 0.5
SETTLE_SECONDS = 0.1
_LINES_LOGGED = 20

_Files = dict[tuple[Path, int], Content]  # By path and limit.

_log = logging.getLogger(__name__)


class Reloader:
    """One thread polls, and any thread may ask for the current registry."""

    def __init__(self, path: Path | None) -> None:
        """Load at once, or raise `ConfigError`."""
        self.failures = 0  # One for each state of the files that could not be used.
        self._path = path
        self._seen: _Files = {}
        self._stamps: dict[Path, object] = {}
        self._registry = load(path, self._read)
        self._good = self._seen
        self._log_warnings()

    def __getstate__(self) -> dict[str, Any]:
        """A reloader travels to a new process as the text of its last good files."""
        return {name: value for name, value in vars(self).items() if name != "_registry"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._registry = load(self._path, lambda *file: self._good[file])

    def current(self) -> Registry:
        """The last good registry."""
        return self._registry

    def poll(self) -> None:
        """Take up a change to any of the files, once it has stopped being written."""
        now = self._look()
        if now == self._seen:
            return
        # The first half of a file is often a valid config that lacks aliases.
        time.sleep(SETTLE_SECONDS)
        if self._look() != now:
            return
        self._seen = {}
        try:
            self._registry = load(
                self._path, lambda at, most: self._read(at, most, now.get((at, most)))
            )
        except ConfigError as error:
            self.failures += 1
            _log.error(
                "config not reloaded; revision %s stays: %s",
                self._registry.revision,
                _some(error.problems),
            )
        else:
            self._good = self._seen
            _log.info("config reloaded: revision %s", self._registry.revision)
            self._log_warnings()

    def _look(self) -> _Files:
        return {file: self._content(*file) for file in self._seen}

    def _content(self, path: Path, limit: int) -> Content:
        if limit > MAX_FILE_BYTES and (path, limit) in self._seen:
            with suppress(OSError, ValueError):
                status = path.stat()
                stamp = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
                if stamp == self._stamps.get(path):
                    return self._seen[path, limit]
                if read(path, limit) == self._seen[path, limit]:
                    self._stamps[path] = stamp
        return read(path, limit)

    def _read(self, path: Path, limit: int, settled: Content | None = None) -> Content:
        self._stamps.pop(path, None)
        self._seen[path, limit] = read(path, limit) if settled is None else settled
        return self._seen[path, limit]

    def _log_warnings(self) -> None:
        if self._registry.warnings:
            _log.warning("%s", _some(self._registry.warnings))


def _some(lines: list[str]) -> str:
    more = len(lines) - _LINES_LOGGED
    rest = [f"and {more:,} more, which `callprep check` lists"] if more > 0 else []
    return " | ".join(lines[:_LINES_LOGGED] + rest)
