"""Count the model calls that providers accept, price their input, and record them if asked."""

import contextlib
import json
import logging
import re
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from callprep.v1.pruning_pb2 import Report
from callprep_server.errors import Refusal
from callprep_server.registry import Registry
from callprep_server.replay.logs.calls import usage_of
from callprep_server.replay.logs.recording import RecordingWriter
from callprep_server.replay.usage import Usage
from callprep_server.runtime.metrics import ProxyTotals

_END_BYTES = 8192
_MOST_UNWRITTEN = 256  # Calls. A slow disk must neither fill memory nor hold up a caller.
_USAGE = re.compile(r'"usage(?:Metadata)?"\s*:\s*(?=\{)')

_log = logging.getLogger(__name__)


class Ends:
    """The first and last bytes of an answer. Every API has its usage there, streamed or not."""

    def __init__(self) -> None:
        self._head = self._tail = b""

    def add(self, chunk: bytes) -> None:
        self._head += chunk[: _END_BYTES - len(self._head)]
        self._tail = (self._tail + chunk)[-_END_BYTES:]

    def usage(self) -> dict[str, Any]:
        """The provider's usage object. A stream may give it in parts, of which later values win."""
        text = (self._head + b"\0" + self._tail).decode(errors="replace")
        usage: dict[str, Any] = {}
        for found in _USAGE.finditer(text):
            with contextlib.suppress(ValueError, RecursionError):
                part, _ = json.JSONDecoder().raw_decode(text, found.end())
                usage |= {key: value for key, value in part.items() if value}
        return usage


class PassedCall(NamedTuple):
    """A model call as it came. It has no report if it went on unprepared."""

    body: bytes
    api: str
    model: str  # If the URL names it.
    session: str
    started: float
    report: Report | None


def uncut(billed: Usage, report: Report) -> Usage:
    """Estimate the usage that a call would have had uncut, erring on the cheap side.

    If the cache served the call, or a cut broke the cache, an uncut call would have read all but
    its new tokens from the cache.
    """
    scale = billed.tokens / max(report.tokens_after, 1)
    tokens = round(report.tokens_before * scale)
    if not (billed.read or report.tokens_invalidated):
        written, hour, half_day = (each * tokens // billed.tokens for each in billed[2:5])
        return Usage(tokens, 0, written, hour, half_day)
    new = max(billed.tokens - billed.read - round(report.tokens_invalidated * scale), 0)
    written, hour, half_day = (min(each, new) for each in billed[2:5])
    return Usage(tokens, max(tokens - new, 0), written, hour, half_day)


class Accounts:
    def __init__(
        self,
        totals: ProxyTotals,
        registry: Callable[[], Registry],
        record: Path | None,
        is_shadow: bool,
    ) -> None:
        self._totals, self._registry, self._is_shadow = totals, registry, is_shadow
        self._recorder = RecordingWriter(record) if record else None
        self._writer = ThreadPoolExecutor(1, "record")
        self._room = threading.Semaphore(_MOST_UNWRITTEN)

    def note_unread(self) -> None:
        self._totals.calls += 1
        self._totals.unprepared_calls += 1

    def note(self, entry: PassedCall, answer: Ends) -> None:
        totals, report, usage = self._totals, entry.report, answer.usage()
        is_shortened = bool(report and report.tokens_after < report.tokens_before)
        was_cut = is_shortened and not self._is_shadow
        if self._recorder and self._room.acquire(blocking=False):
            job = self._writer.submit(_record, self._recorder, entry, usage, was_cut)
            job.add_done_callback(lambda _: self._room.release())
        elif self._recorder:
            _log.error("a call was not recorded, as too many wait to be written")
        if not report:
            return self.note_unread()
        totals.calls += 1
        totals.budgeted_calls += report.HasField("budget")
        totals.shortened_calls += is_shortened
        totals.tokens_before += report.tokens_before
        totals.tokens_after += report.tokens_after
        if report.tokens_invalidated:
            totals.cuts += 1
            fields = {"tokens_before": report.tokens_before, "tokens_after": report.tokens_after}
            _log.info("would cut" if self._is_shadow else "cut", extra={"fields": fields})
        if billed := usage_of(usage):
            self._price(report.model, billed, uncut(billed, report) if was_cut else billed)

    def _price(self, model: str, billed: Usage, whole: Usage) -> None:
        # With `--server`, only that server's config may know the model.
        with contextlib.suppress(Refusal):
            target = self._registry().target(model)
            if target and target.prices.get("input") is not None:
                paid, unpaid = (
                    each.dollars(target.billing.prices_at(each.tokens, target.prices))
                    for each in (billed, whole)
                )
                self._totals.priced_calls += 1
                self._totals.input_dollars += paid
                self._totals.uncut_input_dollars += unpaid

    def close(self) -> None:
        """Wait until every call is written."""
        self._writer.shutdown()


def _record(
    recorder: RecordingWriter, entry: PassedCall, usage: dict[str, Any], was_cut: bool
) -> None:
    try:
        recorder.record(
            entry.body,
            entry.api,
            entry.started,
            model=entry.model,
            usage=usage or None,
            was_cut=was_cut,
            session=entry.session,
        )
    except Refusal as refusal:
        _log.warning("a call was not recorded", extra={"fields": {"reason": refusal.reason}})
    except Exception:
        _log.exception("a call was not recorded")
