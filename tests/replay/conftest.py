import json

import pytest

from callprep_server.cli import main


@pytest.fixture
def command(capsys):
    """Run `callprep replay` with these words, and give its JSON or else its text."""

    def command(*words, as_json=True):
        status = main(["replay", *map(str, words), *["--json"] * as_json])
        out, errors = capsys.readouterr()
        assert status == 0, errors
        return json.loads(out) if as_json else out

    return command


@pytest.fixture
def log(tmp_path):
    """Write records as JSON Lines, and give the path."""

    def log(records, name="log.jsonl"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(json.dumps(each) + "\n" for each in records))
        return path

    return log


@pytest.fixture
def replay(command, log):
    def replay(records, *words, budgets="900k", as_json=True):
        flags = ["--max-input-tokens", budgets] if budgets else []
        return command(log(records), *flags, *words, as_json=as_json)

    return replay
