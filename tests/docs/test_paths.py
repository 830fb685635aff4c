"""Each reader's page works when it is followed from top to bottom, against a mock provider.

A `text` block is what the block before it prints, but for its figures and its spacing.
"""

import contextlib
import json
import os
import re
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.docs.test_recipes import point_at
from tests.mock.provider import Provider
from tests.replay import shapes
from tests.support.data import ROOT
from tests.support.serving import serving

BLOCK = re.compile(r"(?<!<!-- not run -->\n)^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)
# Stands for Claude Code: a tool loop that takes its base URL from the environment.
AGENT = f"""#!{sys.executable}
import sys
sys.path.append({str(ROOT)!r})
from anthropic import Anthropic
from tests.docs import loops
loops.read = lambda page: "".join(
    f"src/parser.py\\n" if (page, line) == (2, 500) else f"page {{page}} row of data\\n"
    for line in range(1000)
)
loops.anthropic(False, Anthropic(), model="claude-sonnet-5-5")
"""


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


def shape(line):
    return re.sub(r"[-+]?\d[\d,.]*", "0", line).split()


@pytest.fixture
def home(tmp_path, monkeypatch):
    """The folder that the reader works in, with callprep installed."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    for name in [name for name in os.environ if name.startswith(("CALLPREP_", "CLAUDE_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", f"{tmp_path}:{Path(sys.executable).parent}", prepend=":")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def follow(page, capsys):
    """Do what each block says, with every port moved to a free one on loopback. Give all output."""
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    address = free_address()
    text = re.sub(r"(127\.0\.0\.1|0\.0\.0\.0):50051", address, text)
    text = text.replace("127.0.0.1:9464", free_address())
    outputs, exports, names = [], "", {}
    with contextlib.ExitStack() as servers:
        for language, block in BLOCK.findall(text):
            if language == "yaml":
                Path("models.yaml").write_text(block)
            elif language == "python":
                exec(block, names)
                outputs.append(capsys.readouterr().out)
            elif language == "text":
                printed = [shape(line) for line in outputs[-1].splitlines()]
                for line in block.splitlines():
                    assert shape(line) in printed, outputs[-1]
            elif block.startswith("callprep serve"):
                flags = shlex.split(block.replace("\\\n", ""))[2:]
                servers.enter_context(serving(*flags, env={"CALLPREP_LISTEN": address}))
            else:
                outputs.append(shell(exports + block))
                exports += "".join(re.findall(r"^export .*\n", block, re.MULTILINE))
    return "".join(outputs)


def shell(script):
    command = ["bash", "-e", "-o", "pipefail", "-c", f"exec 2>&1\n{script}"]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=120)
    assert done.returncode == 0, done.stdout
    return done.stdout


class EachRunAnew(Provider):
    """Starts its script again for a request that has only the task."""

    def answer(self, seen):
        if b"tool_result" not in seen.raw:
            self._answers.clear()
        return super().answer(seen)


@pytest.mark.programs
def test_a_coding_agent_gets_a_budget(home, monkeypatch, capsys):
    (home / "claude").write_text(AGENT)
    (home / "claude").chmod(0o700)
    calls = shapes.calls(shapes.steps(), "claude-sonnet-5-5", range(1000, 26_000, 1000))
    (home / ".claude/projects").mkdir(parents=True)
    rows = map(json.dumps, shapes.claude_code(calls))
    (home / ".claude/projects/session.jsonl").write_text("\n".join(rows))

    with EachRunAnew(steps=12, max_bytes=10**6) as provider:
        point_at(provider.url, "dummy", monkeypatch)
        printed = follow("coding-agents.md", capsys)

    shadowed, fitted, _ = (len(seen.raw) for seen in provider.seen if seen.step == 12)
    assert fitted < shadowed / 2
    assert "40,000: cut at call" in printed
    assert (home / "replay.html").exists()


def test_an_application_gets_an_alias_and_a_budget(home, monkeypatch, capsys):
    with Provider(steps=12) as provider:
        point_at(provider.url, "dummy", monkeypatch)
        printed = follow("applications.md", capsys)

    assert {(seen.status, seen.model) for seen in provider.seen} == {(200, "gpt-6-luna")}
    before, after = map(int, re.findall(r"(\d+) tokens, sent as (\d+)", printed)[-1])
    assert after <= 4000 < before
    assert b"<callprep-note>" in provider.seen[12].raw


@pytest.mark.programs
def test_an_operator_gets_a_secure_server_whose_aliases_change_live(home, capsys):
    printed = follow("operations.md", capsys)
    assert '"modelId": "gpt-6.1-terra"' in printed
