"""The public data sets, which are kept outside the project. What needs them skips without them."""

import functools
import gzip
import json
import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
DATA = Path(os.environ.get("CALLPREP_TEST_DATA", ROOT.parent / "shared" / "data"))


@functools.cache
def _rows(name):
    path = DATA / name
    if not path.exists():
        pytest.skip(f"{name} is not in {DATA}; set CALLPREP_TEST_DATA to its folder")
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def airline_transcripts():
    return _rows("airline-transcripts.jsonl")


def recorded_requests():
    return _rows("recorded-requests.jsonl")


def accepted_requests():
    """The recorded requests, and those that other hosts accepted."""
    more = _rows("more-requests.jsonl.gz")
    return recorded_requests() + [row for row in more if row["accepted"]]


def agent_runs():
    return _rows("agent-runs.jsonl.gz")


def tool_use_runs():
    return _rows("tool-use-runs.jsonl.gz")
