"""What prune calls return."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from callprep.v1.pruning_pb2 import Report

_T = TypeVar("_T")


@dataclass(frozen=True)
class PrunedMessages(Generic[_T]):
    """A new list, in which untouched messages are the caller's own objects, and what was done."""

    messages: list[_T]
    report: Report


@dataclass(frozen=True)
class PrunedRequest(Generic[_T]):
    """A new body, in which untouched values are the caller's own objects, and what was done."""

    request: _T
    report: Report
