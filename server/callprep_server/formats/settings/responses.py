"""Settings in the spelling of OpenAI's Responses API."""

from typing import Any

from callprep_server.formats.settings import gpt
from callprep_server.formats.settings.draft import Api, Draft, Json, same_name, snake_keys
from callprep_server.providers.gpt import Gpt

_OPTIONS = {"textVerbosity": "/text/verbosity", **same_name("maxToolCalls", "truncation")}
_REASONING = {"reasoningMode": "/reasoning/mode", "reasoningContext": "/reasoning/context"}
_MOST_LOGPROBS = 20
# The provider's own tools: what each starts from, and what the answer should then include.
_HOSTED: dict[str, tuple[Json, str]] = {
    "openai.web_search": ({}, "web_search_call.action.sources"),
    "openai.web_search_preview": ({}, "web_search_call.action.sources"),
    "openai.file_search": ({}, ""),
    "openai.code_interpreter": ({"container": {}}, "code_interpreter_call.outputs"),
    "openai.image_generation": ({}, ""),
    "openai.local_shell": ({}, ""),
    "openai.apply_patch": ({}, ""),
}


def _spell(draft: Draft) -> None:
    model = gpt.traits(draft)
    if not model.reasons:
        names = ("reasoning", "reasoningEffort", "reasoningSummary", *_REASONING)
        draft.leave_out("is not taken by a model that does not reason", *names)
    effort = gpt.effort(draft, model.efforts)
    gpt.sampling(draft, model, effort, "/reasoning/effort")
    if effort not in (None, "none") and not _cancels_summary(draft):
        draft.options.setdefault("reasoningSummary", "detailed")
    draft.put("/reasoning/effort", effort)
    draft.move(draft.options, {"reasoningSummary": "/reasoning/summary", **_REASONING, **_OPTIONS})
    draft.move(draft.options, same_name("conversation"), "/previous_response_id")
    draft.move(draft.options, same_name("previousResponseId"), "/conversation")
    draft.put("/context_management", snake_keys(draft.options.pop("contextManagement", None)))
    draft.move(draft.settings, same_name("maxOutputTokens"))
    _output(draft)
    _include(draft, model)
    draft.put("/tools", draft.tools(lambda tool: _tool(draft, tool)) or None)
    draft.put("/tool_choice", _tool_choice(draft), only_with="/tools")
    gpt.common_options(draft)
    # Unlike a message, this field is not stored with the response, so it never piles up.
    texts = [draft.options.pop("instructions", None)]
    if draft.options.pop("systemMessageMode", None) != "remove":
        texts += [each["content"] for each in draft.instructions]
    draft.put("/instructions", "\n\n".join(map(str, filter(None, texts))) or None)


def _cancels_summary(draft: Draft) -> bool:
    return (draft.all_options.get("openai") or {}).get("reasoningSummary", "") is None


def _output(draft: Draft) -> None:
    format = draft.json_format()
    if format and format.get("schema") is not None:
        draft.put("/text/format", {"type": "json_schema", **gpt.json_schema(draft, format)})
    elif format:
        draft.put("/text/format", {"type": "json_object"})
    draft.options.pop("strictJsonSchema", None)


def _include(draft: Draft, model: Gpt) -> None:
    include = list(draft.options.pop("include", ()))
    if logprobs := draft.options.pop("logprobs", None):
        draft.put("/top_logprobs", _MOST_LOGPROBS if logprobs is True else logprobs)
        include.append("message.output_text.logprobs")
    wants_sources = draft.options.pop("includeWebSearchSources", True)
    for tool in () if "tools" in draft.body else draft.settings.get("tools", ()):
        extra = _HOSTED.get(tool.get("id"), ({}, ""))[1]
        if extra and (wants_sources or "web_search" not in extra):
            include.append(extra)
    if model.reasons and draft.options.get("store") is False:
        include.append("reasoning.encrypted_content")
    draft.put("/include", list(dict.fromkeys(include)) or None)


def _tool(draft: Draft, tool: Json) -> Json | None:
    if tool["type"] == "function":
        extras = snake_keys(draft.options_in(tool), "outputSchema")
        return {"type": "function", "strict": False, **gpt.function(tool), **extras}
    if tool["id"] not in _HOSTED:
        return None
    spelled = _HOSTED[tool["id"]][0] | snake_keys(tool["args"])
    if "ranking" in spelled:
        spelled["ranking_options"] = spelled.pop("ranking")
    if isinstance(spelled.get("container"), dict):
        spelled["container"] = {"type": "auto", **spelled["container"]}
    return {"type": tool["id"].removeprefix("openai."), **spelled}


def _tool_choice(draft: Draft) -> Any:
    kind, name = draft.tool_choice("/tools")
    match draft.options.get("allowedTools"):
        case {"toolNames": [*names], **others}:
            del draft.options["allowedTools"]
            tools = [{"type": "function", "name": each} for each in names]
            return {"type": "allowed_tools", "mode": others.get("mode", "auto"), "tools": tools}
    if f"openai.{name}" in _HOSTED:
        return {"type": name}
    return {"type": "function", "name": name} if kind == "tool" else kind or None


API = Api(
    _spell,
    ("openai",),
    model_key=lambda body: "model",
    user_turn=lambda text: {"role": "user", "content": text},
    instructions_in_history=True,
)
