"""Start a server, call a mock model through an adapter, prune, resolve an alias, replay a run."""

import json
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from openai import OpenAI
from scripted_run import scripted_run

from callprep import Client, ResolvedModel
from callprep_server.cli.explain import explain

EXAMPLES = Path(__file__).parent


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


class MockModel(BaseHTTPRequestHandler):
    """Answers a call of the Responses API with a description of that call."""

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        history = body.pop("input")
        text = f"{json.dumps(body)} and {len(json.dumps(history)):,} bytes of history"
        message = {"type": "message", "content": [{"type": "output_text", "text": text}]}
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"output": [message]}).encode())

    def log_message(self, *_: object) -> None:
        pass


def show_adapter(client: Client, alias: str) -> None:
    history = [{"role": "user", "content": "Find the bug."}]
    for n in range(40):
        call = {"type": "function_call", "call_id": f"c{n}", "name": "read", "arguments": "{}"}
        output = "".join(f"file {n}, line {line}: all is well\n" for line in range(400))
        history += [call, {"type": "function_call_output", "call_id": f"c{n}", "output": output}]

    print("== One line: OpenAI(http_client=client.http_client()), against a local mock\n")
    with HTTPServer(("127.0.0.1", 0), MockModel) as mock:
        threading.Thread(target=mock.serve_forever, daemon=True).start()
        place = {"base_url": f"http://127.0.0.1:{mock.server_port}/v1", "api_key": "none"}
        for label, sdk in (
            ("Without it", OpenAI(**place)),
            ("With it", OpenAI(**place, http_client=client.http_client())),
        ):
            answer = sdk.responses.create(model=alias, input=history)
            print(f"{label + ', the model got':<27}{answer.output_text}")
        mock.shutdown()


def show_pruning(client: Client) -> None:
    messages = json.loads((EXAMPLES / "conversation.json").read_bytes())
    result = client.prune_messages(
        messages,
        reasoning="before-last-message",
        tool_calls="before-last-2-messages",
        model="anthropic:claude-sonnet-4-6",
        explain=True,
    )
    print("\n== Pruning old reasoning and tool calls from examples/conversation.json, for Claude\n")
    print(explain(result.report))
    print("What is left")
    for message in result.messages:
        content = message["content"]
        if not isinstance(content, str):
            content = " ".join(
                part["text"] if part["type"] == "text" else f"[{part['type']}]" for part in content
            )
        print(f"  {message['role']:<10}{content}")


def show_resolving(alias: str, model: ResolvedModel) -> None:
    print(f"\n== Resolving {alias} in examples/models.yaml\n")
    print("Path      " + " → ".join(step.id for step in model.path))
    print(f"Model     {model.model_id} at {model.base_url}, with the key in ${model.api_key_env}")
    print(f"Settings  {json.dumps(model.settings)}")
    print(f"Takes     {model.max_input_tokens:,} tokens")


def show_replay() -> None:
    print("\n== python examples/scripted_run.py | callprep replay -\n", flush=True)
    replay = [sys.executable, "-m", "callprep_server", "replay", "-"]
    subprocess.run(replay, input=json.dumps(scripted_run()), text=True, check=True)


def main() -> None:
    address = free_address()
    serve = [sys.executable, "-m", "callprep_server", "serve", "--listen", address]
    flags = ["--config", str(EXAMPLES / "models.yaml"), "--log-level=error", "--drain-delay=0"]
    with subprocess.Popen([*serve, *flags]) as server:
        try:
            # The client keeps trying while the server starts.
            with Client(address, retry_for=30) as client:
                model = client.resolve_model("my-openai:agent")
                show_adapter(client, "my-openai:agent")
                show_pruning(client)
                show_resolving("my-openai:agent", model)
        finally:
            server.terminate()
    show_replay()


if __name__ == "__main__":
    main()
