"""Start a server, prune a conversation and resolve an alias through it, show both, and stop."""

import json
import socket
import subprocess
import sys
from pathlib import Path

from callprep import Client
from callprep_server.cli.explain import explain

EXAMPLES = Path(__file__).parent


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


def show_pruning(client: Client) -> None:
    messages = json.loads((EXAMPLES / "conversation.json").read_bytes())
    result = client.prune_messages(
        messages,
        reasoning="before-last-message",
        tool_calls="before-last-2-messages",
        model="anthropic:claude-sonnet-4-5",
        explain=True,
    )
    print("== Pruning old reasoning and tool calls from examples/conversation.json, for Claude\n")
    print(explain(result.report))
    print("What is left")
    for message in result.messages:
        content = message["content"]
        if not isinstance(content, str):
            content = " ".join(
                part["text"] if part["type"] == "text" else f"[{part['type']}]" for part in content
            )
        print(f"  {message['role']:<10}{content}")


def show_resolving(client: Client, alias: str) -> None:
    model = client.resolve_model(alias)
    print(f"\n== Resolving {alias} in examples/models.yaml\n")
    print("Path      " + " → ".join(step.id for step in model.path))
    print(f"Model     {model.model_id} at {model.base_url}, with the key in ${model.api_key_env}")
    print(f"Settings  {json.dumps(model.settings)}")
    print(f"Takes     {model.max_input_tokens:,} tokens")


def main() -> None:
    address = free_address()
    serve = [sys.executable, "-m", "callprep_server", "serve", "--listen", address]
    flags = ["--config", str(EXAMPLES / "models.yaml"), "--log-level=error", "--drain-delay=0"]
    with subprocess.Popen([*serve, *flags]) as server:
        try:
            # The client keeps trying while the server starts.
            with Client(address, retry_for=30) as client:
                show_pruning(client)
                show_resolving(client, "my-openai:agent")
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
