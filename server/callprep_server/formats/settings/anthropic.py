"""Settings in the spelling of Anthropic's Messages API."""

from typing import Any

from callprep_server.formats.jsontext import dig, objects, string
from callprep_server.formats.settings import claude, schemas
from callprep_server.formats.settings.draft import (
    Api,
    Draft,
    Json,
    present,
    same_name,
    snake,
    snake_keys,
)
from callprep_server.providers.claude import Claude

_BETA = "anthropic-beta"
_BINDING_BETA = "thinking-binding-controls-2026-08-01"
_UNKNOWN_OUTPUT_TOKENS = 4096
_OPTIONS = same_name("speed", "serviceTier", "inferenceGeo", "cacheControl", "fallbacks")
# Options whose own keys are in snake case too.
_NESTED_OPTIONS = {
    "taskBudget": "/output_config/task_budget",
    **same_name("metadata", "mcpServers", "safeguards", "compaction", "contextManagement"),
}
_BETA_OF_OPTION = {
    "mcpServers": "mcp-client-2025-04-04",
    "safeguards": "dangerous-tool-use-2026-09-03",
    "compaction": "compact-2026-09-04",
    "contextManagement": "context-management-2025-06-27",
    "taskBudget": "task-budgets-2026-03-13",
}
_BETAS_OF_DISPLAY = {
    "updates": ["thinking-display-updates-2026-08-18"],
    "titles": ["thinking-display-titles-2026-12-01", "thinking-token-count-2026-05-13"],
}
# The provider's own tools, by type: the name that each must have, and its beta.
_HOSTED = {
    "bash_20250124": ("bash", "computer-use-2025-01-24"),
    "code_execution_20250522": ("code_execution", "code-execution-2025-05-22"),
    "code_execution_20250825": ("code_execution", "code-execution-2025-08-25"),
    "code_execution_20260120": ("code_execution", ""),
    "computer_20250124": ("computer", "computer-use-2025-01-24"),
    "computer_20251124": ("computer", "computer-use-2025-11-24"),
    "memory_20250818": ("memory", "context-management-2025-06-27"),
    "text_editor_20250728": ("str_replace_based_edit_tool", ""),
    "web_fetch_20250910": ("web_fetch", "web-fetch-2025-09-10"),
    "web_fetch_20260209": ("web_fetch", "code-execution-web-tools-2026-02-09"),
    "web_fetch_20260318": ("web_fetch", ""),
    "web_search_20250305": ("web_search", ""),
    "web_search_20260209": ("web_search", "code-execution-web-tools-2026-02-09"),
    "web_search_20260318": ("web_search", ""),
    "advisor_20260301": ("advisor", "advisor-tool-2026-03-01"),
}


def drop_stale_thinking(draft: Draft) -> None:
    """Ask the API to drop thinking whose prefix has changed, unless the call says otherwise."""
    spelled: Json = next((each.value for each in draft.defaults if each.pointer == "/thinking"), {})
    thinking = draft.body.get("thinking", spelled)
    if type(thinking) is not dict or "block_binding" in thinking:
        return
    if thinking.get("type") in (None, "adaptive", "enabled"):
        if "type" not in thinking:  # It is required, and this is the default of all that bind.
            draft.put("/thinking/type", "adaptive")
        draft.put("/thinking/block_binding", {"prefix_mismatch_behavior": "drop_block"})
        draft.add_header_value(_BETA, _BINDING_BETA)


def _spell(draft: Draft) -> None:
    model = Claude.of(draft.model)
    thinking, effort = _thinking(draft, model)
    in_force = draft.body.get("thinking", thinking)
    _sampling(draft, model, in_force)
    most = model.output_tokens
    limit = draft.settings.pop("maxOutputTokens", most or _UNKNOWN_OUTPUT_TOKENS)
    if type(budget := dig(in_force, "budget_tokens")) is int:
        limit += budget  # The API's limit covers thinking too.
    draft.put("/max_tokens", min(limit, most or limit))
    draft.put("/thinking", thinking or None)
    draft.put("/output_config/effort", effort)
    draft.put("/output_config/format", claude.output_format(draft, model), "/output_format")
    draft.move(draft.settings, same_name("stopSequences"))
    _tools(draft, model, in_force)
    _options(draft, thinking)
    blocks = [
        present({"type": "text", "text": each["content"], **_marker(draft.options_in(each))})
        for each in draft.instructions
    ]
    draft.put("/system", blocks or None)


def _thinking(draft: Draft, model: Claude) -> tuple[Json, Any]:
    thinking = snake_keys(draft.options.pop("thinking", {}))
    effort = draft.options.pop("effort", None)
    if model.version > (0, 0) and not model.thinks:
        draft.leave_out("is not taken by a model that does not think", "reasoning")
    reasoning = draft.settings.pop("reasoning", None)
    if reasoning and effort is None:
        portable, effort = claude.from_reasoning(model, reasoning)
        if portable["type"] == "adaptive":
            portable = {} if reasoning == "none" else {**portable, "display": "summarized"}
        thinking = thinking or portable
        if dig(draft.body.get("thinking", thinking), "type") == "disabled":
            effort = None
    wants_none = thinking.get("type") == "disabled"
    thinking, effort = claude.accepted(draft, model, thinking, effort)
    if "thinking" in draft.body or (wants_none and thinking["type"] == "adaptive"):
        return {}, effort
    samples = claude.rules_out_thinking(*map(draft.said, ("/temperature", "/top_p", "/top_k")))
    forces = thinking.get("type") == "enabled" and draft.said("/tool_choice/type") in (
        "any",
        "tool",
    )
    return claude.beside_body(draft, thinking, draft.said("/max_tokens"), samples or forces), effort


def _sampling(draft: Draft, model: Claude, thinking: Any) -> None:
    claude.limit_sampling(draft, model, thinking)
    draft.clamp_temperature()
    conflicts = draft.unsaid("/thinking")
    if model.version > (0, 0):  # Claude takes only one of these two.
        if "temperature" in draft.settings and draft.said("/top_p") is None:
            draft.leave_out("cannot be combined with temperature", "topP")
        draft.move(draft.settings, same_name("temperature"), "/top_p", *conflicts)
        draft.move(draft.settings, same_name("topP"), "/temperature", *conflicts)
    draft.move(draft.settings, same_name(*claude.SAMPLING), *conflicts)


def _tools(draft: Draft, model: Claude, thinking: Any) -> None:
    tools = draft.tools(lambda tool: _tool(draft, model, tool))
    asked, name = draft.tool_choice("/tools")
    kind = claude.unforced(draft, model, thinking, asked)
    if asked == "tool" != kind:
        tools = [each for each in tools if each["name"] == name]
    draft.put("/tools", tools or None)
    one_at_a_time = draft.options.pop("disableParallelToolUse", None)
    if kind or one_at_a_time:
        draft.put("/tool_choice", claude.tool_choice(kind, name, one_at_a_time), only_with="/tools")


def _tool(draft: Draft, model: Claude, tool: Json) -> Json | None:
    if tool["type"] == "provider":
        kind = tool["id"].removeprefix("anthropic.")
        if kind not in _HOSTED:
            return None
        name, beta = _HOSTED[kind]
        _add_betas(draft, [beta])
        return {"type": kind, "name": name, **snake_keys(tool["args"])}
    options, schema = draft.options_in(tool), tool["inputSchema"]
    strict = tool.get("strict") if model.takes_schemas else None
    examples = [each["input"] for each in tool.get("inputExamples") or ()]
    if model.takes_schemas:
        _add_betas(draft, ["structured-outputs-2025-11-13"])
    if examples or "allowedCallers" in options:
        _add_betas(draft, ["advanced-tool-use-2025-11-20"])
    spelled = {
        "name": tool["name"],
        "description": tool.get("description"),
        "input_schema": schemas.for_claude(schema)
        if strict and model.checks_strict_schemas
        else schema,
        "strict": strict,
        "input_examples": examples or None,
    }
    return present(spelled) | {snake(key): value for key, value in options.items()}


def _options(draft: Draft, thinking: Json) -> None:
    options = draft.options
    betas = [
        *options.pop("anthropicBeta", ()),
        *_BETAS_OF_DISPLAY.get(string(thinking.get("display")), ()),
    ]
    chosen = "mcp-client-" in f"{betas}{draft.headers}"
    betas += [
        beta
        for name, beta in _BETA_OF_OPTION.items()
        if options.get(name) and not (chosen and name == "mcpServers")
    ]
    edits = objects(dig(options, "contextManagement", "edits"))
    if any(edit.get("type") == "compact_20260112" for edit in edits):
        betas.append("compact-2026-01-12")
    if options.get("speed") == "fast":
        betas.append("fast-mode-2026-02-01")
    if fallbacks := options.get("fallbacks"):
        betas.append(f"server-side-fallback-2026-{'07' if fallbacks == 'default' else '06'}-01")
    if "block_binding" in thinking:
        betas.append(_BINDING_BETA)
    if skills := objects(dig(options, "container", "skills")):
        betas += ["code-execution-2025-08-25", "skills-2025-10-02", "files-api-2025-04-14"]
        container = {**options.pop("container"), "skills": list(map(_skill, skills))}
        draft.put("/container", container)
    draft.put("/container", dig(options.pop("container", None), "id"))
    _add_betas(draft, betas)
    draft.move(options, _OPTIONS)
    for name, pointer in _NESTED_OPTIONS.items():
        draft.put(pointer, snake_keys(options.pop(name, None), "classifierContext") or None)


def _skill(skill: Json) -> Json:
    own = dig(skill, "providerReference", "anthropic")
    fields = {"type": skill.get("type"), "version": skill.get("version")}
    return present({**fields, "skill_id": own or skill.get("skillId")})


def _marker(options: Json) -> Json:
    return {"cache_control": options.get("cacheControl") or options.get("cache_control")}


def _add_betas(draft: Draft, betas: list[str]) -> None:
    for beta in filter(None, betas):
        draft.add_header_value(_BETA, beta)


API = Api(
    _spell,
    ("anthropic",),
    # Vertex and Bedrock have the model in the URL, and the API's version in the body.
    model_key=lambda body: "" if "anthropic_version" in body and "model" not in body else "model",
    user_turn=lambda text: {"role": "user", "content": text},
)
