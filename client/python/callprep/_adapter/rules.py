"""What an adapter must know while callprep is down, read from `rules.json`.

The service reads the same file, and `make generate` copies it to the other clients. So its patterns
keep to what Python, JavaScript, Go and Java all read alike.
"""

import re
from importlib import resources
from typing import Any

import msgspec


class Route(msgspec.Struct, frozen=True):
    """A kind of request that names a model."""

    path: str  # A pattern for the end of the URL's path. Its group, if any, is the model.
    api: str
    kind: str  # Empty for a model call. Otherwise the kind of model, which is only resolved.
    base: str  # What `path` matches of the provider's base URL.
    via: str  # The cloud whose own spelling of the API this is, if any.


class Recall(msgspec.Struct, rename="camel"):
    """How to find the calls of a tool and their results, and what to say in place of a recall."""

    call_name: str  # A pointer into a call. The others are keys.
    call_id: str
    result_id: str
    output: str
    value: Any


class Api(msgspec.Struct):
    history: str  # The key of the body's messages.
    recall: Recall


class Rules(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    routes: list[Route]  # The first that matches holds.
    apis: dict[str, Api]
    streamed_path: str
    version_header: str
    beta_header: str
    # Any other header or parameter may hold a credential, and stays with its own provider.
    portable_headers: frozenset[str]
    portable_query: frozenset[str]
    key_headers: list[str]  # Failures are counted for each key, since quotas are.
    failover_status: str  # As in `FailedAttempt`.
    failures_in_a_row: int  # After so many, a destination is tried last for `failing_seconds`.
    failing_seconds: float
    failure_memory_seconds: float
    host_state: str  # In a body that refers to what one provider has stored.
    host_reasoning: str  # In a body with reasoning that only its own provider can read.
    cache_markers: frozenset[str]
    max_cache_markers: int
    event_end: str
    error_event: str
    opening_event: str  # An event with no content yet. So is one with no `data:`.
    max_opening_bytes: int
    max_error_bytes: int
    conversation_bytes: int  # What an adapter may hold of conversations, and of names.
    name_bytes: int


RULES = msgspec.json.decode(
    resources.files(__package__).joinpath("rules.json").read_bytes(), type=Rules
)
HOST_STATE = re.compile(RULES.host_state.encode())
HOST_REASONING = re.compile(RULES.host_reasoning.encode())
STREAMED_PATH = re.compile(RULES.streamed_path)
_PATHS = [(route, re.compile(route.path)) for route in RULES.routes]


def route_of(path: str) -> tuple[Route, re.Match[str]] | None:
    """The route of a POST to `path`, or None if that names no model."""
    return next(((route, found) for route, each in _PATHS if (found := each.search(path))), None)


def fails_over(status: int) -> bool:
    """Whether an attempt's status says that another model may do better."""
    return bool(re.search(RULES.failover_status, str(status)))


def history_start(api: str, body: bytes) -> int:
    """Where a body's stem starts."""
    return max(body.find(b'"%s"' % RULES.apis[api].history.encode()), 0)
