"""`callprep run` points a command at its proxy, and is otherwise not in the way."""

import json
import os
import pty
import signal
import subprocess
import sys

import pytest

from callprep_server.errors import StartError
from callprep_server.processes.agents import pointed
from tests.mock.provider import Provider
from tests.proxy.rig import config, history
from tests.support.serving import CALLPREP

PROXY, OWN = "http://127.0.0.1:1", "http://127.0.0.1:2/gateway"
POST = """
import os, sys, urllib.request
url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
request = urllib.request.Request(url, sys.stdin.buffer.read(), {"x-api-key": "k"})
urllib.request.urlopen(request).read()
print("mine")
sys.exit(7)
"""
SIGNALS = """
import os, signal, sys
os.setpgid(0, 0)  # So it gets only what is passed on, and nothing from the keyboard.
signal.pthread_sigmask(signal.SIG_BLOCK, wanted := [signal.SIGINT, signal.SIGTERM])
print("ready", sys.stdin.isatty(), flush=True)
while signal.sigwait(wanted) == signal.SIGINT:
    print("interrupt", flush=True)
sys.exit(9)
"""


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path / "work")
    return tmp_path


def write(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text("\ufeff" + text, newline="\r\n")


@pytest.mark.parametrize("has_own_url", [False, True])
def test_a_commands_calls_are_passed_on_and_summed_up(home, has_own_url):
    with Provider(max_bytes=10**6) as provider:
        flags = [] if has_own_url else ["--max-input-tokens", "5000"]
        flags += ["--config", config(home, provider.url)]
        done = subprocess.run(
            [CALLPREP, "run", *flags, "--", sys.executable, "-c", POST],
            env={"ANTHROPIC_BASE_URL": f"{provider.url}/mine/"} if has_own_url else {},
            input=json.dumps(history(30)),
            capture_output=True,
            text=True,
        )
    assert (done.returncode, done.stdout) == (7, "mine\n")
    (seen,) = provider.seen
    assert seen.target == f"/{'mine' if has_own_url else 'anthropic'}/v1/messages"
    assert (seen.body == history(30)) == has_own_url == ("callprep replay" in done.stderr)
    assert f"Calls: 1, of which {int(not has_own_url)} shortened" in done.stderr
    assert "against an estimated $" in done.stderr


def test_the_command_has_the_terminal_and_is_passed_all_signals_but_the_keyboards():
    ours, theirs = pty.openpty()
    login = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
    words = [sys.executable, "-c", login, CALLPREP, "run", "--", sys.executable, "-c", SIGNALS]
    with subprocess.Popen(words, stdin=theirs, env={}) as process, open(ours) as screen:
        os.close(theirs)
        assert screen.readline() == "ready True\n"
        process.send_signal(signal.SIGINT)
        assert screen.readline() == "interrupt\n"
        os.write(ours, b"\x03\n")
        assert screen.readline() == "^C\n"
        process.send_signal(signal.SIGTERM)
        assert "No model call" in screen.readline()
    assert process.returncode == 9


def test_any_program_gets_the_sdks_variables():
    command = pointed(["app"], {"OPENAI_BASE_URL": OWN}, PROXY)
    assert command.own_urls == {"own-1": OWN}
    assert command.environ == {
        "ANTHROPIC_BASE_URL": f"{PROXY}/anthropic",
        "OPENAI_BASE_URL": f"{PROXY}/own-1",
        "GOOGLE_GEMINI_BASE_URL": f"{PROXY}/google",
    }


CLAUDES = json.dumps({"env": {"ANTHROPIC_BASE_URL": OWN}})
CODEXS = f'model_provider = "corp"\n[model_providers.corp]\nbase_url = "{OWN}"\n'


@pytest.mark.parametrize(
    ("words", "path", "text", "told"),
    [
        (["claude"], ".claude/settings.json", CLAUDES, f'"ANTHROPIC_BASE_URL": "{PROXY}/own-1"'),
        (["codex"], ".codex/config.toml", CODEXS, f'corp.base_url="{PROXY}/own-1"'),
        (["codex", "exec", "-c", f"openai_base_url={OWN}"], "other", "", f"{OWN} -c openai_base"),
        (["gemini"], ".gemini/.env", f'export GOOGLE_GEMINI_BASE_URL="{OWN}"\n', f"{PROXY}/own-1"),
    ],
)
def test_a_base_url_in_the_users_own_settings_is_honoured(home, words, path, text, told):
    write(home / path, text)
    command = pointed(words, {}, PROXY)
    assert command.own_urls == {"own-1": OWN}
    assert told in " ".join([*command.words, *command.environ.values()])


def test_opencode_is_asked_for_its_providers(home):
    printed = json.dumps({"provider": {"corp": {"options": {"baseURL": OWN}}}})
    (program := home / "opencode").write_text(f"#!/bin/sh\necho '{printed}'")
    program.chmod(0o700)
    command = pointed([str(program)], {"OPENCODE_CONFIG_CONTENT": '{"model": "corp/m"}'}, PROXY)
    content = json.loads(command.environ["OPENCODE_CONFIG_CONTENT"])
    assert (command.own_urls, content["model"]) == ({"own-1": OWN}, "corp/m")
    assert content["provider"]["corp"] == {"options": {"baseURL": f"{PROXY}/own-1"}}


@pytest.mark.parametrize(
    ("name", "path", "variable"),
    [
        ("claude", ".claude/settings.json", "ANTHROPIC_BASE_URL"),
        ("gemini", ".env", "GOOGLE_GEMINI_BASE_URL"),
        ("app", ".env", "OPENAI_BASE_URL"),
    ],
)
def test_a_base_url_in_a_projects_file_must_be_exported(home, name, path, variable):
    write(home / "work" / path, CLAUDES if name == "claude" else f"{variable}={OWN}\n")
    with pytest.raises(StartError, match=f"sets {variable}"):
        pointed([name], {}, PROXY)
    assert list(pointed([name], {variable: OWN}, PROXY).own_urls.values()) == [OWN]
