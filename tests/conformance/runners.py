"""Drive a language's conformance runner as a subprocess, in plain Python values."""

import contextlib
import json
import subprocess
import sys
import threading

from tests.support.data import ROOT

COMMANDS = {
    "python": [sys.executable, ROOT / "tests/conformance/python_runner.py"],
    "typescript": ["node", ROOT / "client/typescript/build/conformance/runner.js"],
    "go": [ROOT / "client/go/bin/conformance"],
    "java": [ROOT / "client/java/bin/conformance"],
}
_PATIENCE_SECONDS = 600


def _text(value):
    """Compact JSON, in which only lone surrogates are escaped."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="backslashreplace").decode()


def _converted(fields, convert):
    changed = {key: convert(fields[key]) for key in ("body", "settings") if key in fields}
    if "messages" in fields:
        changed["messages"] = list(map(convert, fields["messages"]))
    return fields | changed


class Runner:
    def __init__(self, process):
        self._process = process

    def ask(self, line):
        """Send one line, and give the answer. What travels as JSON text is a value here."""
        hung = threading.Timer(_PATIENCE_SECONDS, self._process.kill)
        hung.start()
        try:
            self._process.stdin.write(f"{_text(_converted(line, _text))}\n".encode())
            self._process.stdin.flush()
            text = self._process.stdout.readline()
        finally:
            hung.cancel()
        assert text, f"the runner ended with status {self._process.wait()}"
        answer = json.loads(text)
        if "result" in answer and line["op"] != "call":
            answer["result"] = _converted(answer["result"], json.loads)
        return answer

    def time(self, line, repeat, warm_up=0):
        """The seconds that each of `repeat` calls took inside the runner."""
        answer = self.ask(line | {"repeat": warm_up + repeat})
        assert "error" not in answer, answer["error"]
        return [nanos / 1e9 for nanos in answer["nanos"][warm_up:]]

    @property
    def alive(self):
        return self._process.poll() is None


@contextlib.contextmanager
def running(language):
    """The runner of `language`, which must exit by itself when its input ends."""
    command = COMMANDS[language]
    assert command[-1].exists(), f"no {command[-1]}; run: make -C client/{language} build"
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield Runner(process)
            process.stdin.close()
            process.wait(30)
        finally:
            process.kill()
