"""The log: one JSON object a line on standard error, with nothing from any request.

An exception is logged as its type and its place in the code, never its text, which may quote the
request. So is a library's message: parsers of images and PDFs quote what they could not read.
"""

import json
import logging
import traceback
from datetime import UTC, datetime

from grpc import aio

from callprep_server.errors import Refusal
from callprep_server.rpc.servicer import Reply
from callprep_server.rpc.shell import Recorder

# The loggers whose text is safe. The trace exporter sees only spans, and says why it cannot send.
_TRUSTED = ("callprep", "opentelemetry")

_log = logging.getLogger(__name__)


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "pid": record.process,
        }
        if record.name.startswith(_TRUSTED):
            entry["message"] = record.getMessage()
            entry |= getattr(record, "fields", {})
        else:
            entry["message"] = f"a message from {record.name}, withheld as it may quote a request"
            entry["place"] = f"{record.pathname}:{record.lineno}"
        if record.exc_info and (error := record.exc_info[1]):
            entry["exception"] = type(error).__qualname__
            entry["stack"] = [
                f"{frame.filename}:{frame.lineno} in {frame.name}"
                for frame in traceback.extract_tb(error.__traceback__, limit=-20)
            ]
        return json.dumps(entry)


def _is_news(record: logging.LogRecord) -> bool:
    """Filter out the error that gRPC logs when a caller leaves while its answer is being sent."""
    return not (record.exc_info and isinstance(record.exc_info[1], aio.InternalError))


def configure(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines())
    handler.addFilter(_is_news)
    logging.basicConfig(handlers=[handler], level=logging.ERROR, force=True)
    logging.captureWarnings(True)
    for name in ("callprep_server", "callprep"):  # The second is the proxy's adapter.
        logging.getLogger(name).setLevel(level.upper())


def recorder(method: str) -> Recorder:
    """A line for each call, at level debug."""

    def record(_: object, seconds: float, reply: Reply | None) -> None:
        fields = {"method": method, "seconds": round(seconds, 6), **describe(reply)}
        _log.debug("call", extra={"fields": fields})

    return record


def describe(reply: Reply | None) -> dict[str, str | int]:
    """All that may be told of a reply. A refusal's message may name a tool or a model."""
    if reply is None:
        return {"outcome": "ABANDONED"}
    if isinstance(reply, Refusal):
        return {"outcome": reply.reason}
    return {
        "outcome": "OK",
        "response_bytes": len(reply.payload),
        "tokens_saved": reply.tokens_saved,
    }
