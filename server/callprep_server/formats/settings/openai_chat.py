"""Settings in the spelling of OpenAI's Chat Completions, and of the servers that copy it."""

from typing import Any

from callprep_server.formats.settings import gpt
from callprep_server.formats.settings.defaults import pointer_to
from callprep_server.formats.settings.draft import Api, Draft, Json, same_name, snake
from callprep_server.providers import grok
from callprep_server.providers.gpt import Gpt

_SETTINGS = {"stopSequences": "/stop", "seed": "/seed"}
_PENALTIES = same_name("presencePenalty", "frequencyPenalty")
_OPTIONS = {"textVerbosity": "/verbosity", **same_name("prediction", "logitBias")}


def _spell(draft: Draft) -> None:
    model = gpt.traits(draft)
    rejected = grok.rejected_settings(draft.model)
    rejected += [] if model.takes_stop else ["stopSequences"]
    rejected += ["reasoning"] if model.rejects_effort and not model.reasons else []
    draft.leave_out("is not taken by this model", *rejected)
    tools = draft.tools(_tool)
    effort = _effort(draft, model, bool(draft.body.get("tools", tools)))
    if model.reasons:
        draft.leave_out("is not taken by a model that reasons", *_PENALTIES, "logitBias")
    elif model.searches:
        draft.leave_out("is not taken by a search model", "temperature")
    gpt.sampling(draft, model, effort, "/reasoning_effort")
    draft.put("/reasoning_effort", effort)
    draft.move(draft.settings, _SETTINGS | _PENALTIES)
    draft.move(draft.options, _OPTIONS)
    draft.move(draft.options, same_name("maxCompletionTokens"), "/max_tokens")
    limit, other = "/max_tokens", "/max_completion_tokens"
    if model.reasons:
        limit, other = other, limit
    draft.move(draft.settings, {"maxOutputTokens": limit}, other)
    if (logprobs := draft.options.pop("logprobs", False)) is not False:
        if not model.reasons:
            draft.put("/top_logprobs", 0 if logprobs is True else logprobs, "/logprobs")
        draft.put("/logprobs", True)
    _output(draft)
    draft.put("/tools", tools or None, "/functions")
    kind, name = draft.tool_choice("/tools")
    choice = {"type": "function", "function": {"name": name}} if kind == "tool" else kind
    draft.put("/tool_choice", choice or None, only_with="/tools")
    gpt.common_options(draft)
    role = draft.options.pop("systemMessageMode", "developer" if model.reasons else "system")
    if role != "remove":
        draft.opening = [{"role": role, "content": each["content"]} for each in draft.instructions]
    if draft.host not in ("openai", "azure"):
        # A compatible server has options of its own.
        for key in (draft.all_options.get(draft.provider) or {}).keys() & draft.options.keys():
            draft.put(pointer_to(snake(key)), draft.options.pop(key))


def _effort(draft: Draft, model: Gpt, has_tools: bool) -> Any:
    if has_tools and model.chat_tools_need_no_reasoning and "reasoningEffort" not in draft.options:
        if draft.settings.get("reasoning") != "none":
            draft.leave_out(
                "cannot be combined with tools here; use the Responses API", "reasoning"
            )
        draft.settings.pop("reasoning", None)
        return "none" if "none" in model.efforts else None
    return gpt.effort(draft, [each for each in model.efforts if each != "max"])


def _output(draft: Draft) -> None:
    format = draft.json_format()
    if format and format.get("schema") is not None:
        schema = gpt.json_schema(draft, format)
        draft.put("/response_format", {"type": "json_schema", "json_schema": schema})
    elif format:
        draft.put("/response_format", {"type": "json_object"})
    draft.options.pop("strictJsonSchema", None)


def _tool(tool: Json) -> Json | None:
    is_function = tool["type"] == "function"
    return {"type": "function", "function": gpt.function(tool)} if is_function else None


API = Api(
    _spell,
    ("openai",),
    model_key=lambda body: "model",
    user_turn=lambda text: {"role": "user", "content": text},
    instructions_in_history=True,
)
