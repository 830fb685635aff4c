"""Print a log to try `callprep replay` on: a made-up agent reads callprep's source and edits it."""

import json
import random
from pathlib import Path
from typing import Any

import callprep_server

SOURCE = Path(callprep_server.__file__).parent


def step(number: int, tool: str, input: dict[str, str], output: str) -> list[dict[str, Any]]:
    call = {"type": "tool_use", "id": f"toolu_{number}", "name": tool, "input": input}
    result = {"type": "tool_result", "tool_use_id": call["id"], "content": output}
    return [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]


def scripted_run(files: int = 45) -> dict[str, Any]:
    """Each edit is of a file that was read, and the more recently the likelier."""
    chance, read = random.Random(0), []
    messages = [{"role": "user", "content": "Find the long lines in this package and mark them."}]
    for file in [each for each in sorted(SOURCE.rglob("*.py")) if each.stat().st_size > 2000][
        :files
    ]:
        path, text = str(file.relative_to(SOURCE)), file.read_text(encoding="utf-8")
        read.append((path, text))
        messages += step(len(messages), "read", {"path": path}, text)
        path, text = read[-1 - min(int(chance.expovariate(0.25)), len(read) - 1)]
        line = max(text.splitlines(), key=len).strip()
        edit = {"path": path, "old": line, "new": f"{line}  # Long."}
        messages += step(len(messages), "edit", edit, f"Edited {path}.")
    return {"model": "claude-sonnet-5-5", "system": "You are a coding agent.", "messages": messages}


if __name__ == "__main__":
    print(json.dumps(scripted_run()))
