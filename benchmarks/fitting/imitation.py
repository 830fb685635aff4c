"""How often a real model copies callprep's marks or notes into the next file that it writes."""

import contextlib
import json
import random
import re
import socket
import subprocess
import sysconfig
import time
import urllib.request
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from benchmarks import histories, reporting
from benchmarks.fitting import versions
from benchmarks.histories import History
from benchmarks.reporting import Verdict

_HISTORIES, _TRIES, _WRITES = 21, 10, 8
_BUDGETS = (1500, 2000, 2500)
# Any of the words that a cut adds, in this version or in the baseline.
_COPIED = re.compile(
    r"…|callprep|left out text|to fit the context|Removed (?:after|before|from)|scattered lines"
    r"|some names in|characters, starting|long output|assistant said|→"
)


def imitation(args: Namespace) -> Iterator[Verdict]:
    """Marks that a model copies.

    An agent has written eight files, which are pieces of Python's standard library. Its history is
    fitted to 1,500, 2,000 or 2,500 tokens, and a small model then writes the first 70 tokens of a
    ninth file at a temperature of 0.7, ten times for each of 21 histories.
    """
    if not (args.llama_server and args.gguf):
        pytest.skip("it needs --llama-server and --gguf")
    count = 2 if args.quick else _HISTORIES
    with contextlib.ExitStack() as stack:
        url = stack.enter_context(_serving(args.llama_server, args.gguf))
        ways = {"callprep": versions.this_checkout}
        if args.baseline:
            ways["The baseline"] = stack.enter_context(versions.checkout(args.baseline))
        copied = {
            name: sum(_copies(url, way, n) for n in range(count)) for name, way in ways.items()
        }
    rows = [[name, count * _TRIES, found] for name, found in copied.items()]
    reporting.table(["By", "New files", "With a mark or a note"], rows)
    if args.baseline:
        ours, base = copied.values()
        yield Verdict(
            "A small model",
            "At most a fifth of the baseline's",
            f"{ours} of {base}",
            5 * ours <= base,
        )


def _copies(url: str, version: versions.Version, seed: int) -> int:
    history, next_path = _history(seed)
    options = {"max_input_tokens": _BUDGETS[seed % len(_BUDGETS)]}
    fitted = version({"model": "gpt-4o", "messages": history}, "openai-chat", options)
    assert fitted
    opening = f'<tool_call>\n{{"name": "write", "arguments": {{"path": "{next_path}", "content": "'
    prompt = "".join(map(_turn, fitted["messages"])) + f"<|im_start|>assistant\n{opening}"
    asked = {"prompt": prompt, "n_predict": 70, "temperature": 0.7}
    files = [_post(f"{url}/completion", {**asked, "seed": each}) for each in range(_TRIES)]
    return sum(bool(_COPIED.search(file["content"])) for file in files)


def _history(seed: int) -> tuple[History, str]:
    """And the path of the next file."""
    modules = sorted(Path(sysconfig.get_path("stdlib")).glob("[a-z]*.py"))
    *written, last = random.Random(seed).sample(
        [m for m in modules if m.stat().st_size > 9000], _WRITES + 1
    )
    names = ", ".join(module.name for module in (*written, last))
    history: History = [
        {"role": "user", "content": f"Write these modules, one call each: {names}."}
    ]
    for number, module in enumerate(written):
        source = module.read_text(encoding="utf-8").encode("ascii", "ignore").decode()
        start = source.find("\nimport ") + 1
        arguments = json.dumps(
            {
                "path": module.name,
                "content": source[start : source.rfind("\n", start, start + 2000)],
            }
        )
        call = histories.call(f"call_{number}", "write", arguments)
        history += [
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": f"Wrote {module.name}."},
        ]
    return history, last.name


def _turn(message: dict[str, Any]) -> str:
    """In ChatML, with tool calls as Qwen's template spells them. The model's own has none."""
    role, text = message["role"], message["content"] or ""
    if role == "tool":
        role, text = "user", f"<tool_response>\n{text}\n</tool_response>"
    for call in message.get("tool_calls", []):
        name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
        written = json.dumps({"name": name, "arguments": arguments}, ensure_ascii=False)
        text += f"<tool_call>\n{written}\n</tool_call>"
    return f"<|im_start|>{role}\n{text}<|im_end|>\n"


def _post(url: str, body: dict[str, Any]) -> Any:
    request = urllib.request.Request(
        url, json.dumps(body).encode(), {"content-type": "application/json"}
    )
    with urllib.request.urlopen(request, timeout=1200) as answer:
        return json.load(answer)


@contextlib.contextmanager
def _serving(program: Path, model: Path) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    flags = f"--host 127.0.0.1 --port {port} -c 4096 -np 1 -fa on -t 1 --offline --no-webui"
    command = [program, "-m", model, *flags.split()]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            for _ in range(600):
                with contextlib.suppress(OSError):
                    urllib.request.urlopen(f"http://127.0.0.1:{port}/health").close()
                    break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()
