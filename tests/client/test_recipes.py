"""The code of docs/recipes.md drives each official SDK through a tool loop against a local mock."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml

from tests.support.data import ROOT
from tests.support.serving import serving

PAGE = (ROOT / "docs" / "recipes.md").read_text(encoding="utf-8")
STEPS = 8
OUTPUT = "row of data " * 500
SCHEMA = {"type": "object", "properties": {"page": {"type": "integer"}}}


def block(heading, language="python"):
    return re.search(rf"^## {heading}\n.*?```{language}\n(.*?)```", PAGE, re.S | re.M)[1]


def answer(path, n):
    """A step with reasoning, where the API has it, and one call."""
    if path == "/v1/chat/completions":
        call = {"id": f"c{n}", "type": "function", "function": {"name": "read", "arguments": "{}"}}
        message = {"role": "assistant", "content": None, "tool_calls": [call]}
        return {"choices": [{"index": 0, "finish_reason": "tool_calls", "message": message}]}
    if path == "/v1/responses":
        call = {"id": f"fc_{n}", "call_id": f"c{n}", "name": "read", "arguments": "{}"}
        thought = {"id": f"rs_{n}", "summary": [], "encrypted_content": "e30="}
        return {"output": [{"type": "reasoning", **thought}, {"type": "function_call", **call}]}
    if path == "/v1/messages":
        thought = {"type": "thinking", "thinking": f"Step {n}", "signature": f"s{n}"}
        call = {"type": "tool_use", "id": f"c{n}", "name": "read", "input": {"page": n}}
        return {"type": "message", "role": "assistant", "content": [thought, call]}
    assert path == "/v1beta/models/gemini-3.8-flash:generateContent"
    call = {"functionCall": {"name": "read", "args": {"page": n}}, "thoughtSignature": "-_-_"}
    return {"candidates": [{"content": {"role": "model", "parts": [call]}}]}


class Provider(BaseHTTPRequestHandler):
    def do_POST(self):
        bodies = self.server.bodies
        bodies.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        self.server.headers = str(self.headers)
        payload = json.dumps(answer(self.path, len(bodies))).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(payload)))
        self.end_headers()
        self.wfile.write(payload)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def mock():
    with ThreadingHTTPServer(("127.0.0.1", 0), Provider) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def served(mock, tmp_path_factory):
    """The page's config, with the three providers' endpoints moved to the mock."""
    config = yaml.safe_load(block("Set-up", "yaml"))
    for name, api, version in [
        ("openai", "openai-responses", "v1"),
        ("anthropic", "anthropic", "v1"),
        ("google", "gemini", "v1beta"),
    ]:
        url = f"http://127.0.0.1:{mock.server_port}/{version}"
        config["providers"][name] = {"api": api, "baseUrl": url, "apiKeyEnv": "MOCK_API_KEY"}
    path = tmp_path_factory.mktemp("recipes") / "models.yaml"
    path.write_text(yaml.safe_dump(config))
    with serving("--config", path) as server:
        yield server.address


@pytest.fixture
def drive(mock, served, monkeypatch):
    """Run a recipe for some steps, and give the last body that the provider got."""
    monkeypatch.setenv("MOCK_API_KEY", "mock-key")
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def drive(heading, history, tools, result):
        mock.bodies = []
        names = {}
        exec(block("Set-up").replace("127.0.0.1:50051", served) + block(heading), names)
        with names["prep"] as prep:
            for alias in prep.list_models(provider="team"):
                assert prep.resolve_model(alias.id).base_url.startswith("http://127.0.0.1:")
            for n in range(1, STEPS + 1):
                names["ask"](history, tools)
                history.append(result(f"c{n}"))
        assert "mock-key" in mock.headers
        assert len(mock.bodies) == STEPS
        assert 1 <= json.dumps(mock.bodies[-1]).count(OUTPUT) < STEPS - 1
        return mock.bodies[-1]

    return drive


def test_the_openai_chat_recipe_sends_a_fitted_request_with_the_aliass_settings(drive):
    body = drive(
        "OpenAI Chat Completions",
        [{"role": "user", "content": "Go"}],
        [{"type": "function", "function": {"name": "read", "parameters": SCHEMA}}],
        lambda call: {"role": "tool", "tool_call_id": call, "content": OUTPUT},
    )
    assert (body["model"], body["max_completion_tokens"]) == ("gpt-6-luna", 2000)
    assert body["reasoning_effort"] == "low"
    calls = [call["id"] for m in body["messages"] for call in m.get("tool_calls", [])]
    assert calls == [m["tool_call_id"] for m in body["messages"] if m["role"] == "tool"] != []


def test_the_openai_responses_recipe_sends_a_fitted_request_with_the_aliass_settings(drive):
    body = drive(
        "OpenAI Responses",
        [{"role": "user", "content": "Go"}],
        [{"type": "function", "name": "read", "parameters": SCHEMA}],
        lambda call: {"type": "function_call_output", "call_id": call, "output": OUTPUT},
    )
    assert (body["max_output_tokens"], body["reasoning"]) == (2000, {"effort": "low"})
    kinds = [item["type"] for item in body["input"][1:]]
    assert kinds == ["reasoning", "function_call", "function_call_output"] * (STEPS - 1)


def test_the_anthropic_recipe_sends_only_the_thinking_of_the_step_in_progress(drive):
    body = drive(
        "Anthropic",
        [{"role": "user", "content": "Go"}],
        [{"name": "read", "input_schema": SCHEMA}],
        lambda call: {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": call, "content": OUTPUT}],
        },
    )
    assert body["thinking"] == {"type": "enabled", "budget_tokens": 2000}
    blocks = [block for message in body["messages"][1:] for block in message["content"]]
    assert [b["signature"] for b in blocks if b["type"] == "thinking"] == [f"s{STEPS - 1}"]


def test_the_gemini_recipe_sends_a_fitted_request_with_its_signatures(drive):
    from google.genai import types

    output = types.Part.from_function_response(name="read", response={"result": OUTPUT})
    body = drive(
        "Gemini",
        ["Go"],
        [types.Tool(function_declarations=[{"name": "read", "parameters": SCHEMA}])],
        lambda _: types.UserContent(output),
    )
    assert body["generationConfig"] == {"maxOutputTokens": 2000, "temperature": 1}
    assert body["contents"][0] == {"role": "user", "parts": [{"text": "Go"}]}
    assert {turn["parts"][0]["thoughtSignature"] for turn in body["contents"][1::2]} == {"-_-_"}
