"""The real runs that are replayed, as OpenAI chat messages, with the budgets for each set."""

import functools
import json
from typing import Any, NamedTuple

import pytest

from benchmarks import histories, peers
from benchmarks.histories import History
from tests.support.data import agent_runs, tool_use_runs


class Runs(NamedTuple):
    name: str
    histories: list[History]
    budgets: tuple[int, ...]
    first_call: int = 0  # Earlier calls of each run are replayed, but not counted.

    @property
    def main_budget(self) -> int:
        return self.budgets[len(self.budgets) // 2]


@functools.cache
def all_runs(quick: bool = False, held_out: bool = False) -> list[Runs]:
    """Those long enough to need a cut, or none where the data is absent.

    The weights of the cuts were chosen without every third run of a set, and without the last third
    of the calls of the one Claude run. `held_out` gives only those.
    """
    try:
        agent_runs()
    except pytest.skip.Exception as absent:
        print(f"Skipped: {absent}.\n")
        return []
    gemini = [run["as_tool_calls"] for run in agent_runs() if "as_tool_calls" in run]
    claude = [as_chat(run["messages"]) for run in agent_runs() if run["format"] == "anthropic"]
    airline = [run for run in histories.airline() if peers.request_tokens(run) > 4_000]
    everyday = [run["messages"] for run in tool_use_runs()]
    everyday = [run for run in everyday if peers.request_tokens(run) > 4_000]
    first_call = len(histories.step_ends(claude[0])) * 2 // 3 if held_out else 0
    if held_out:
        gemini, airline, everyday = gemini[2::3], airline[2::3], everyday[2::3]
    if quick:
        gemini, claude, airline, everyday = gemini[:1], [claude[0][:120]], airline[:3], everyday[:3]
    return [
        Runs(f"{len(gemini)} Gemini coding runs", gemini, (16_000, 24_000, 32_000)),
        Runs("A Claude coding run", claude, (30_000, 50_000, 80_000), first_call),
        Runs(f"{len(everyday)} runs of everyday tool use", everyday, (4_000, 6_000, 8_000)),
        Runs(f"{len(airline)} airline transcripts", airline, (3_000, 4_000, 5_000)),
    ]


def as_chat(messages: list[dict[str, Any]]) -> History:
    """Anthropic messages without their thinking, which chat messages cannot carry."""
    history: History = []
    for message in messages:
        blocks = message["content"]
        calls = [
            histories.call(block["id"], block["name"], json.dumps(block["input"]))
            for block in blocks
            if block["type"] == "tool_use"
        ]
        history += [
            {"role": "tool", "tool_call_id": b["tool_use_id"], "content": _text(b["content"])}
            for b in blocks
            if b["type"] == "tool_result"
        ]
        if calls:
            history.append(
                {"role": "assistant", "content": _text(blocks) or None, "tool_calls": calls}
            )
        elif text := _text(blocks):
            history.append({"role": message["role"], "content": text})
    return history


def _text(blocks: list[dict[str, Any]]) -> str:
    return "\n".join(block["text"] for block in blocks if block["type"] == "text")
