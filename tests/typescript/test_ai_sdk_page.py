"""The examples of docs/recipes/ai-sdk.md compile, and each pair prints and sends the same."""

import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.mock.provider import Provider
from tests.support.data import ROOT
from tests.support.serving import serving

pytestmark = pytest.mark.clients

PACKAGE = ROOT / "client/typescript"
PAGE = (ROOT / "docs/recipes/ai-sdk.md").read_text(encoding="utf-8")
SEARCH = {"type": "tool-search", "toolCallId": "1", "state": "output-available", "input": {}}
CHAT = [
    {"role": "user", "parts": [{"type": "text", "text": "When does it open?"}]},
    {"role": "assistant", "parts": [SEARCH | {"output": "Opens at nine."}]},
    {"role": "assistant", "parts": [{"type": "text", "text": "At nine."}]},
    {"role": "user", "parts": [{"type": "text", "text": "And on Sundays?"}]},
]
# Loads an example, and calls its route if it has one.
DRIVER = """
const { POST } = await import(process.argv[1]);
const request = new Request("http://localhost/", { method: "POST", body: process.argv[2] });
if (POST) console.log(await (await POST(request)).text());
"""


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)


@pytest.fixture(scope="module")
def run():
    """Runs the example of a name, and gives what it printed and the bodies that it sent."""
    # Inside the package, where its own name and the SDKs resolve.
    with tempfile.TemporaryDirectory(dir=PACKAGE / "build") as name:
        folder = Path(name)
        (folder / "models.yaml").write_text(blocks("yaml")[0])
        with serving("--config", folder / "models.yaml") as server:
            for code in blocks("ts"):
                path = folder / code.split()[1]
                path.write_text(code.replace("127.0.0.1:50051", server.address))
            flags = ["--ignoreConfig", "--strict", "--skipLibCheck", "--module", "nodenext"]
            tsc = [PACKAGE / "node_modules/.bin/tsc", *flags, "--types", "node", "--rootDir", "."]
            subprocess.run([*tsc, *folder.glob("*.ts")], cwd=folder, check=True)
            yield lambda example, steps=0: _run(folder / f"{example}.js", steps)


def _run(path, steps):
    with Provider(steps) as provider:
        env = dict(os.environ)
        for vendor in ("OPENAI", "ANTHROPIC"):
            env |= {f"{vendor}_API_KEY": "none", f"{vendor}_BASE_URL": f"{provider.url}/v1"}
        chat = json.dumps({"messages": CHAT})
        command = ["node", "--input-type=module", "--eval", DRIVER, path, chat]
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
        assert done.returncode == 0, done.stderr
        return done.stdout, [seen.body for seen in provider.seen]


@pytest.mark.parametrize(
    ("example", "says", "calls"),
    [("prune", "At nine.", 0), ("route", "Done", 1), ("provider", "Done", 3)],
)
def test_the_two_forms_of_an_example_print_and_send_the_same(run, example, says, calls):
    printed, bodies = run(example)
    assert (printed, bodies) == run(f"sdk-{example}")
    assert says in printed
    assert len(bodies) == calls
    assert "Opens at nine." not in printed + json.dumps(bodies)


def test_the_agent_calls_its_tool_with_the_instructions_of_its_alias(run):
    printed, bodies = run("agent", steps=2)
    assert printed == "Done\n"
    assert [body["model"] for body in bodies] == ["claude-sonnet-5-5"] * 3
    assert bodies[-1]["system"][0]["text"] == "Quote the page that you rely on."
