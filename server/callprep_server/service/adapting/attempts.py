"""Decide a call's next attempt from those that have failed. Every call runs out of attempts."""

import re
from typing import NamedTuple

from callprep._adapter import rules
from callprep.v1.prepare_pb2 import AdaptCallRequest, FailedAttempt, Routing
from callprep_server.registry.quoting import quoted
from callprep_server.service.preparing.overflow import Overflow, overflow_in

_STREAM_ERROR = 200  # The status of an attempt whose stream opened with an error event.
_REJECTED = (_STREAM_ERROR, 400, 413, 422)
_MAY_BE_TOO_LONG = (*_REJECTED, 500)
_RATE_LIMIT = re.compile(r"tokens per min|rate.?limit", re.IGNORECASE)
_CALLERS_FAULT = re.compile(r"invalid_(?:request|prompt|argument)|\"code\"\s*:\s*\"?400", re.I)
_STATE_NOT_HERE = re.compile(
    r"previous_response_not_found|(?:previous response|item) with id .{1,200} not found", re.I
)
_REASONING_NOT_HERE = re.compile(r"invalid_encrypted_content|encrypted content .{0,200}verif", re.I)


class Next(NamedTuple):
    """The attempt to make."""

    destination: int
    # What the provider's error said, if the last request was too long.
    overflow: Overflow | None = None
    only_if_changed: bool = False  # It is worth making only with a history that was edited.
    # The provider could not decrypt reasoning that was taken for its own.
    drops_reasoning: bool = False
    warning: str = ""


def decide(
    asked: AdaptCallRequest, routing: Routing, body: bytes, holder: str, is_model_call: bool
) -> Next | None:
    """The next attempt, or None to give up. `holder` is the provider that last answered."""
    destinations, attempts = routing.destinations, asked.attempts
    allowed = [
        at
        for at, each in enumerate(destinations)
        if not each.foreign or each.provider in asked.providers
    ]
    if not attempts and (0 not in allowed or len(allowed) == 1):
        return Next(0)  # The adapter refuses it if it is not allowed, and says what to do.
    tried = {each.destination for each in attempts}
    left = [at for at in allowed if destinations[at].id not in tried]
    left.sort(key=lambda at: destinations[at].id in asked.failing)
    last = attempts[-1] if attempts else None
    error = last.error[: rules.RULES.max_error_bytes] if last else ""
    is_misplaced = bool(last and last.status in (400, 404) and _STATE_NOT_HERE.search(error))
    if last and not is_misplaced:
        # An adapter that had never resolved the name has sent it under an id of its own.
        at = next((at for at in allowed if destinations[at].id == last.destination), 0)
        if is_model_call and (again := _same_model(asked, at, error, body)):
            return again
        if not _fails_over(last, error):
            return None
    if holder not in [destinations[at].provider for at in allowed]:
        holder = destinations[0].provider
    moves = left and destinations[left[0]].provider != holder
    if moves and not is_misplaced and _has_state(asked, body):
        left = [at for at in left if destinations[at].provider == holder]
    if not left:
        return None
    if not last:
        return Next(left[0])
    outcome = {0: "gave no answer", _STREAM_ERROR: "opened its stream with an error"}
    what = outcome.get(last.status, f"failed with status {last.status}")
    following = quoted(destinations[left[0]].id)
    return Next(left[0], warning=f"{quoted(last.destination)} {what}; trying {following}")


def _has_state(asked: AdaptCallRequest, body: bytes) -> bool:
    """Whether the body means nothing to a provider other than the one that holds its state."""
    sdk_reasoning = not asked.url and b'"reasoningEncryptedContent"' in body
    return sdk_reasoning or bool(rules.HOST_STATE.search(body))


def _same_model(asked: AdaptCallRequest, at: int, error: str, body: bytes) -> Next | None:
    """One more attempt at the model that has just failed, if another body may do."""
    last = asked.attempts[-1]
    same = [each for each in asked.attempts if each.destination == last.destination]
    if asked.shadow or asked.presigned or sum(not each.unprepared for each in same) > 1:
        return None
    if last.status not in _MAY_BE_TOO_LONG or _is_rate_limit(last, error):
        return None
    status = 400 if last.status == _STREAM_ERROR else last.status
    overflow = overflow_in(status, error.encode())
    warning = f"{quoted(last.destination)} rejected the request; trying it once more"
    if last.unprepared:
        is_rejected = overflow or not rules.fails_over(last.status)
        is_first = len(same) == 1
        return Next(at, only_if_changed=True, warning=warning) if is_rejected and is_first else None
    if _REASONING_NOT_HERE.search(error) and rules.HOST_REASONING.search(body):
        return Next(at, drops_reasoning=True, warning=f"{warning}, without its reasoning")
    return (
        Next(at, overflow, only_if_changed=True, warning=f"{warning}, shorter")
        if overflow
        else None
    )


def _is_rate_limit(attempt: FailedAttempt, error: str) -> bool:
    """Whether a 413 is a rate limit. Groq sends one when a minute's tokens are used up."""
    return attempt.status == 413 and bool(_RATE_LIMIT.search(error))


def _fails_over(attempt: FailedAttempt, error: str) -> bool:
    if attempt.status == _STREAM_ERROR:
        return not (_CALLERS_FAULT.search(error) or overflow_in(400, error.encode()))
    return rules.fails_over(attempt.status) or _is_rate_limit(attempt, error)
