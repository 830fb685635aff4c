import json
import stat

import pytest

from callprep_server.replay import logs
from callprep_server.replay.logs.recording import RecordingWriter
from tests.replay import shapes
from tests.replay.shapes import GPT, SONNET


def record(folder, bodies, format="anthropic"):
    recorder = RecordingWriter(folder)
    for n, body in enumerate(bodies):
        recorder.record(json.dumps(body, indent=1).encode(), format, shapes.START + n)
    return b"".join(path.read_bytes() for path in folder.iterdir())


def agent(count, task="Go"):
    """Its system text changes at each call, and its cache marker moves."""
    run = shapes.steps(count, lines=5)
    for n in range(1, count + 1):
        body = shapes.anthropic(run[:n]) | {"model": SONNET, "system": f"It is {n} o'clock."}
        body["messages"][0]["content"] = task
        body["messages"][-1]["content"][0]["cache_control"] = {"type": "ephemeral"}
        yield body


def test_a_recording_has_the_bill_of_its_requests(command, replay, tmp_path):
    calls, recorder = (
        shapes.calls(shapes.steps(), GPT, range(90, 115)),
        RecordingWriter(tmp_path / "calls"),
    )
    for call in calls:
        recorder.record(json.dumps(call.body).encode(), "openai-chat", call.time, usage=call.usage)
    expected = replay(shapes.bodies(calls), budgets="5000") | {"logs": ["callprep recording"]}
    assert command(tmp_path / "calls", "--max-input-tokens", "5000") == expected


def test_the_usage_of_a_call_that_was_cut_is_not_taken_for_its_bodys(command, tmp_path):
    body, usage = json.dumps(next(agent(1))).encode(), {"input_tokens": 9}
    RecordingWriter(tmp_path).record(body, "anthropic", shapes.START, usage=usage, was_cut=True)
    assert command(tmp_path)["billed"] is None


def test_interleaved_and_edited_histories_come_back_as_they_were_sent(tmp_path):
    bodies = [body for pair in zip(agent(40), agent(40, "Other"), strict=True) for body in pair]
    messages = bodies[-1]["messages"]
    for edited in (messages[:9], messages[:1] + messages[21:], messages[:3] + messages[1:3] * 3):
        bodies.append(bodies[-1] | {"messages": edited})
    record(tmp_path, bodies)
    found = sorted(logs.read([str(tmp_path)], lambda part: None), key=lambda call: call.time)
    assert [c.fields | {"messages": [*map(json.loads, c.messages)]} for c in found] == bodies


def test_it_grows_with_a_runs_length_and_not_its_square(tmp_path):
    short, long = (len(record(tmp_path / str(count), agent(count))) for count in (40, 160))
    assert long < 4.3 * short


def test_only_its_owner_can_read_it_and_it_holds_no_key(tmp_path):
    server = {"type": "mcp", "authorization": "secret", "headers": {"x-key": "secret"}}
    body = {"model": GPT, "input": "Go", "api_key": "secret", "tools": [server]}
    written = record(tmp_path / "calls", [body], "openai-responses")
    assert b"Go" in written
    assert b"secret" not in written
    (file,) = (tmp_path / "calls").iterdir()
    assert [stat.S_IMODE(each.stat().st_mode) for each in (file.parent, file)] == [0o700, 0o600]


def test_after_a_failed_write_the_run_goes_on_in_a_new_file(command, tmp_path):
    recorder, bodies = RecordingWriter(tmp_path), [json.dumps(each).encode() for each in agent(3)]
    recorder.record(bodies[0], "anthropic", shapes.START)
    (file,) = tmp_path.iterdir()
    file.unlink()
    file.mkdir()
    with pytest.raises(IsADirectoryError):
        recorder.record(bodies[1], "anthropic", shapes.START)
    recorder.record(bodies[2], "anthropic", shapes.START)
    assert command(tmp_path)["calls"] == 1
