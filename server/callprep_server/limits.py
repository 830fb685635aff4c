"""The bounds on one request, or on the history that one stream holds. They sit above real use."""

from callprep_server.errors import Refusal

MIB = 1024 * 1024
MAX_REQUEST_BYTES = 64 * MIB
MAX_MESSAGES = 200_000
MAX_PARTS = 500_000
MAX_PARTS_PER_MESSAGE = 10_000
MAX_JSON_DEPTH = 200
MAX_JSON_VALUES = 8_000_000
MAX_ENVELOPE_VALUES = 500_000  # In protobuf's JSON form, which is read value by value in Python.
MAX_RULES = 100
MAX_TOOL_NAMES = 10_000


def check(what: str, value: int, limit: int) -> None:
    """Refuse a request whose number of `what` is past its limit."""
    if value > limit:
        raise Refusal(
            "LIMIT_EXCEEDED",
            f"too many {what}: {value:,}, and the limit is {limit:,}",
            what=what,
            value=str(value),
            limit=str(limit),
        )
