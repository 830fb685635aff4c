"""One scripted agent for each of the server's APIs, which calls through that API's official SDK."""

import json

import anthropic
import openai

MODEL = "smol"
SYSTEM = "You keep the ledger of a bakery."
SCHEMA = {
    "type": "object",
    "properties": {
        "path": {"type": "string", "description": "The file, from the root of the ledger."},
        "lines": {"type": "array", "items": {"type": "integer"}},
        "mode": {"type": "string", "enum": ["text", "table"]},
    },
    "required": ["path"],
}
TOOLS = [{"name": name, "description": f"{name} a file."} for name in ("read", "grep", "stat")]


class Agent:
    """Holds a history. `ask` sends it, and returns the prompt's tokens by the server's count."""

    def __init__(self, url, http_client, tools=TOOLS):
        self.sdk = openai.OpenAI(
            base_url=f"{url}/v1", api_key="unused", http_client=http_client, max_retries=0
        )
        self.history, self.tools = [], tools

    def say(self, role, text):
        self.history.append({"role": role, "content": text})


class Chat(Agent):
    def step(self, id, input, output):
        function = {"name": "read", "arguments": json.dumps(input, separators=(",", ":"))}
        call = {"id": id, "type": "function", "function": function}
        self.history.append({"role": "assistant", "content": "", "tool_calls": [call]})
        self.history.append({"role": "tool", "tool_call_id": id, "content": output})

    def ask(self):
        tools = [{"type": "function", "function": {**t, "parameters": SCHEMA}} for t in self.tools]
        messages = [{"role": "system", "content": SYSTEM}, *self.history]
        return self.sdk.chat.completions.create(
            model=MODEL, messages=messages, tools=tools or openai.omit, max_tokens=16
        ).usage.prompt_tokens


class Responses(Agent):
    def say(self, role, text):
        kind = "output_text" if role == "assistant" else "input_text"
        content = [{"type": kind, "text": text}]
        self.history.append({"type": "message", "role": role, "content": content})

    def step(self, id, input, output):
        call = {"call_id": id, "name": "read", "arguments": json.dumps(input)}
        self.history.append({"type": "function_call", **call})
        self.history.append({"type": "function_call_output", "call_id": id, "output": output})

    def ask(self):
        tools = [{"type": "function", **tool, "parameters": SCHEMA} for tool in self.tools]
        return self.sdk.responses.create(
            model=MODEL,
            instructions=SYSTEM,
            input=self.history,
            tools=tools or openai.omit,
            max_output_tokens=16,
        ).usage.input_tokens


class Messages(Agent):
    def __init__(self, url, http_client, tools=TOOLS):
        self.sdk = anthropic.Anthropic(
            base_url=url, api_key="unused", http_client=http_client, max_retries=0
        )
        self.history, self.tools = [], tools

    def step(self, id, input, output):
        self.say("assistant", [{"type": "tool_use", "id": id, "name": "read", "input": input}])
        self.say("user", [{"type": "tool_result", "tool_use_id": id, "content": output}])

    def ask(self):
        tools = [{**tool, "input_schema": SCHEMA} for tool in self.tools]
        usage = self.sdk.messages.create(
            model=MODEL,
            system=SYSTEM,
            messages=self.history,
            tools=tools or anthropic.omit,
            max_tokens=16,
        ).usage
        return usage.input_tokens + (usage.cache_read_input_tokens or 0)
