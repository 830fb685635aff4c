"""llama.cpp's server on loopback, as `make test-llama` installs it."""

import contextlib
import json
import os
import socket
import subprocess
import urllib.request
from pathlib import Path

from tests.support.data import ROOT
from tests.support.serving import eventually

HOME = ROOT / ".tools" / "llama-tests"
MODEL = Path(os.environ.get("CALLPREP_TEST_GGUF", HOME / "model.gguf"))
TOKENIZER = HOME / "tokenizer.json"
WINDOW = 4096


@contextlib.contextmanager
def llama_server(template):
    """Yield the URL of a server with one of trl's chat templates."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [HOME / "server/bin/llama-server", "--model", MODEL, "--host", "127.0.0.1"]
    command += ["--port", port, "--ctx-size", WINDOW, "--parallel", 1, "--threads", 1, "--temp", 0]
    command += ["--jinja", "--offline", "--no-webui", "--chat-template-file"]
    command += [HOME / f"packages/trl/chat_templates/{template}.jinja"]
    url, quiet = f"http://127.0.0.1:{port}", subprocess.DEVNULL
    with subprocess.Popen([*map(str, command)], stdout=quiet, stderr=quiet) as process:
        try:
            eventually(lambda: process.poll() is not None or _is_ready(url), 60)
            assert process.poll() is None, f"llama-server did not start with {template}"
            yield url
        finally:
            process.kill()


def _is_ready(url):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with contextlib.suppress(OSError), direct.open(f"{url}/health", timeout=5) as answer:
        return json.load(answer)["status"] == "ok"
