"""The exceptions that users see. Their text never holds message content or a secret."""

from typing import Literal

Reason = Literal[
    "INVALID_FIELD",
    "MALFORMED",
    "WRONG_FORMAT",
    "LIMIT_EXCEEDED",
    "NO_SUCH_MODEL",
    "NO_SUCH_PROVIDER",
    "BUDGET_TOO_SMALL",
    "WINDOW_UNKNOWN",
    "UNAUTHENTICATED",
    "ORIGIN_NOT_ALLOWED",
    "OVERLOADED",
    "STREAM_CLOSED",
    "INTERNAL",
]


class Refusal(Exception):
    """A call that cannot be answered. `errors.proto` gives each reason's status and metadata."""

    def __init__(self, reason: Reason, message: str, /, **metadata: str) -> None:
        super().__init__(message)
        self.reason = reason
        self.message = message
        self.metadata = metadata


class StartError(OSError):
    """The server cannot start as asked. The text says what to change."""


def invalid(field: str, problem: str) -> Refusal:
    """A bad field, by its path in the SDK's spelling, such as `messages[3].content[0].toolName`."""
    return Refusal("INVALID_FIELD", f"{field}: {problem}", field=field)
