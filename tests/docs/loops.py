"""A tool loop for each recipe, over the names that its code leaves. Each gives the last answer."""

import asyncio
import json

from tests.mock.chaos import INSTRUCTIONS
from tests.mock.provider import read

TASK = "Read the book."
SCHEMA = {"type": "object", "properties": {"page": {"type": "integer"}}, "required": ["page"]}
CHAT_TOOLS = [{"type": "function", "function": {"name": "read", "parameters": SCHEMA}}]


def _chat(ask):
    history = [{"role": "user", "content": TASK}]
    while (message := ask(history).choices[0].message).tool_calls:
        (call,) = message.tool_calls
        output = read(**json.loads(call.function.arguments))
        history += [
            message.model_dump(exclude_none=True),
            {"role": "tool", "tool_call_id": call.id, "content": output},
        ]
    return message.content


def openai_chat(streamed, sdk, **_):
    def ask(history):
        body = {"model": "team:gpt", "messages": history, "tools": CHAT_TOOLS}
        if not streamed:
            return sdk.chat.completions.create(**body)
        with sdk.chat.completions.stream(**body) as stream:
            return stream.get_final_completion()

    return _chat(ask)


def openai_responses(streamed, sdk, **_):
    history = [{"role": "user", "content": TASK}]
    tools = [{"type": "function", "name": "read", "parameters": SCHEMA}]
    while True:
        answer = sdk.responses.create(model="team:gpt", input=history, tools=tools, stream=streamed)
        answer = list(answer)[-1].response if streamed else answer
        if (call := answer.output[0]).type != "function_call":
            return answer.output_text
        output = read(**json.loads(call.arguments))
        history += [
            call,
            {"type": "function_call_output", "call_id": call.call_id, "output": output},
        ]


def anthropic(streamed, sdk, model="team:claude", **_):
    history = [{"role": "user", "content": TASK}]
    tools = [{"name": "read", "input_schema": SCHEMA}]
    body = {"model": model, "max_tokens": 4000, "messages": history, "tools": tools}
    while True:
        if streamed:
            with sdk.messages.stream(**body) as stream:
                (block,) = stream.get_final_message().content
        else:
            (block,) = sdk.messages.create(**body).content
        if block.type == "text":
            return block.text
        result = {"type": "tool_result", "tool_use_id": block.id, "content": read(**block.input)}
        history += [
            {"role": "assistant", "content": [block]},
            {"role": "user", "content": [result]},
        ]


def google(streamed, sdk, **_):
    config = {"tools": [read], "automatic_function_calling": {"maximum_remote_calls": 60}}
    call = {"model": "team:gemini", "contents": TASK, "config": config}
    if streamed:
        return list(sdk.models.generate_content_stream(**call))[-1].text
    return sdk.models.generate_content(**call).text


def _converse_block(events):
    fields = {name: value for event in events for name, value in event.items()}
    delta = fields["contentBlockDelta"]["delta"]
    if "text" in delta:
        return delta
    call = fields["contentBlockStart"]["start"]["toolUse"]
    return {"toolUse": call | {"input": json.loads(delta["toolUse"]["input"])}}


def boto3(streamed, sdk, **_):
    history = [{"role": "user", "content": [{"text": TASK}]}]
    tools = {"tools": [{"toolSpec": {"name": "read", "inputSchema": {"json": SCHEMA}}}]}
    body = {"modelId": "team:bedrock", "messages": history, "toolConfig": tools}
    while True:
        if streamed:
            block = _converse_block(sdk.converse_stream(**body)["stream"])
        else:
            (block,) = sdk.converse(**body)["output"]["message"]["content"]
        if not (call := block.get("toolUse")):
            return block["text"]
        result = {"toolUseId": call["toolUseId"], "content": [{"text": read(**call["input"])}]}
        history.append({"role": "assistant", "content": [block]})
        history.append({"role": "user", "content": [{"toolResult": result}]})


def langchain(streamed, agent, **_):
    start = {"messages": TASK}, {"recursion_limit": 200}
    if streamed:
        return "".join(m.text for m, _ in agent.stream(*start, stream_mode="messages"))[-4:]
    return agent.invoke(*start)["messages"][-1].text


def langchain_anthropic(streamed, **names):
    return langchain(streamed, **names)


def langchain_google(streamed, **names):
    return langchain(streamed, **names)


def pydantic_ai(streamed, agent, **_):
    from pydantic_ai import UsageLimits

    async def main(**limits):
        if not streamed:
            return (await agent.run(TASK, **limits)).output
        async with agent.run_stream(TASK, **limits) as run:
            return await run.get_output()

    return asyncio.run(main(usage_limits=UsageLimits(request_limit=60)))


def openai_agents(streamed, agent, Runner, **_):
    async def main():
        if not streamed:
            return (await Runner.run(agent, TASK, max_turns=60)).final_output
        run = Runner.run_streamed(agent, TASK, max_turns=60)
        async for _ in run.stream_events():
            pass
        return run.final_output

    return asyncio.run(main())


def strands(streamed, agent, model, **_):
    model.update_config(streaming=streamed)
    agent.system_prompt = INSTRUCTIONS  # Even an empty one, its default, outranks the alias's.
    return str(agent(TASK)).strip()
