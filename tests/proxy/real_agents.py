"""Run one real coding agent under `callprep run`, through a scripted task, and check each request.

Agents go online by default, so this refuses to start where there is a network. `test_agents.py`
starts it in a namespace, with an empty environment and an empty home.
"""

import json
import os
import socket
import subprocess
import sys
import threading
from pathlib import Path
from typing import NamedTuple

from callprep_server.proxy.server import SESSION_HEADERS
from tests.mock.provider import Provider
from tests.support.serving import CALLPREP

STEPS, BUDGET = 40, 40_000
TASK = "Read all forty pages of the lighthouse ledger."
RULE = "Always spell harbour with a u."


class Agent(NamedTuple):
    words: list[str]
    instructions: str  # The file that it reads them from.
    tool: str
    arguments: str  # Of that tool, for the page N.
    environ: dict[str, str]
    files: dict[str, str]


def _on(*names):
    return dict.fromkeys(names, "1")


_CODEX = """check_for_update_on_startup = false
web_search = "disabled"
analytics.enabled = false
feedback.enabled = false
otel = {exporter = "none", metrics_exporter = "none"}
features = {plugins = false, apps = false}
"""
_GEMINI = {
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "model": {"disableLoopDetection": True},
}
_OPENCODE = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "SHARE")
AGENTS = {
    "claude": Agent(
        ["-p", TASK, "--model", "claude-sonnet-4-5", "--allowedTools", "Bash(cat:*)"],
        "CLAUDE.md",
        "Bash",
        '{"command": "cat N.txt"}',
        {"ANTHROPIC_API_KEY": "dummy"}
        | _on("DISABLE_TELEMETRY", "DISABLE_ERROR_REPORTING", "DISABLE_AUTOUPDATER")
        | _on("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC")
        | _on("CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL"),
        {},
    ),
    "codex": Agent(
        ["exec", "--skip-git-repo-check", "-s", "danger-full-access", "-m", "gpt-5.2", TASK],
        "AGENTS.md",
        "exec_command",
        '{"cmd": "cat N.txt", "login": false}',
        {"CODEX_API_KEY": "dummy"},
        {".codex/config.toml": _CODEX},
    ),
    "gemini": Agent(
        ["-m", "gemini-2.5-pro", "-p", TASK],
        "GEMINI.md",
        "read_file",
        '{"file_path": "N.txt"}',
        {"GEMINI_API_KEY": "dummy", "GEMINI_CLI_TRUST_WORKSPACE": "true"},
        {".gemini/settings.json": json.dumps(_GEMINI)},
    ),
    "opencode": Agent(
        ["run", "-m", "anthropic/claude-sonnet-4-5", TASK],
        "AGENTS.md",
        "read",
        '{"filePath": "N.txt"}',
        {"ANTHROPIC_API_KEY": "dummy"} | _on(*(f"OPENCODE_DISABLE_{each}" for each in _OPENCODE)),
        {},
    ),
}


class Script(Provider):
    """The strict mock, which reads each page with the agent's own tool and reports a real usage."""

    def __init__(self, agent):
        super().__init__(max_bytes=BUDGET * 5)
        self._agent, self._lock, self.main = agent, threading.Lock(), []

    def answer(self, seen):
        is_main = f'"name":"{self._agent.tool}"'.encode() in seen.raw  # A title has no tools.
        with self._lock:
            self.steps, before = STEPS if is_main else 0, self._answers.copy()
            status, answer = super().answer(seen)
            if is_main:
                self.main.append(seen)
            else:
                self._answers = before
        if type(answer) is not list:
            return status, answer
        page = json.dumps({"page": seen.step + 1})
        arguments = self._agent.arguments.replace("N", str(seen.step + 1))
        changes = {'"read"': f'"{self._agent.tool}"', page: arguments}
        changes[json.dumps(page)] = json.dumps(arguments)
        for name in ("input_tokens", "promptTokenCount"):
            changes[f'"{name}": 1,'] = f'"{name}": {len(seen.raw) // 4},'
        text = b"".join(answer).decode()
        for old, new in changes.items():
            text = text.replace(old, new)
        return status, [text.encode()]


def _page(number):
    return "".join(f"page {number} line {n}: the keeper lit the lamp at dusk\n" for n in range(150))


def main(name):
    assert [each for _, each in socket.if_nameindex()] == ["lo"], "there is a network"
    agent, home = AGENTS[name], Path.home()
    files = {f"work/{number}.txt": _page(number) for number in range(1, STEPS + 1)}
    for path, text in (files | agent.files | {f"work/{agent.instructions}": RULE}).items():
        (home / path).parent.mkdir(exist_ok=True)
        (home / path).write_text(text)
    with Script(agent) as provider:
        versions = {"anthropic": "v1", "openai": "v1", "google": "v1beta"}
        urls = {each: {"baseUrl": f"{provider.url}/{end}"} for each, end in versions.items()}
        (home / "models.yaml").write_text(json.dumps({"providers": urls}))
        flags = ["--config", home / "models.yaml", "--max-input-tokens", str(BUDGET)]
        done = subprocess.run(
            [CALLPREP, "run", *flags, "--record", home / "recording", "--", name, *agent.words],
            cwd=home / "work",
            env=os.environ | agent.environ,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=240,
        )
    print(done.stdout[-500:], done.stderr[-1500:], sep="\n")
    problems = [(seen.target, seen.problem) for seen in provider.seen if seen.api and seen.problem]
    assert not problems, problems[0]
    assert (done.returncode, len(provider.main)) == (0, STEPS + 1), len(provider.main)
    assert "Done" in done.stdout
    assert "unprepared" not in done.stderr
    for step, seen in enumerate(provider.main):
        assert name == "gemini" or seen.headers.keys() & set(SESSION_HEADERS), list(seen.headers)
        assert TASK.encode() in seen.raw, f"step {step} lacks the task"
        assert RULE.encode() in seen.raw, f"step {step} lacks the instructions"
        assert not step or f"page {step} line 149".encode() in seen.raw, f"page {step} is not there"
    assert sum(map(len, files.values())) > provider.max_bytes, "the task must need cuts"


if __name__ == "__main__":
    main(sys.argv[1])
