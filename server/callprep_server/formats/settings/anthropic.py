"""Settings in the spelling of Anthropic's Messages API."""

from typing import Any

from callprep_server.codec.jsontext import dig, objects, string
from callprep_server.formats.settings import claude, schemas
from callprep_server.formats.settings.worksheet import (
    Api,
    Json,
    Worksheet,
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


def drop_stale_thinking(sheet: Worksheet) -> None:
    """Ask the API to drop thinking whose prefix has changed, unless the call says otherwise."""
    spelled: Json = next((each.value for each in sheet.defaults if each.pointer == "/thinking"), {})
    thinking = sheet.body.get("thinking", spelled)
    if type(thinking) is not dict or "block_binding" in thinking:
        return
    if thinking.get("type") in (None, "adaptive", "enabled"):
        # The type is required, and every model that binds its thinking defaults to adaptive.
        if "type" not in thinking:
            sheet.put("/thinking/type", "adaptive")
        sheet.put("/thinking/block_binding", {"prefix_mismatch_behavior": "drop_block"})
        sheet.add_header_value(_BETA, _BINDING_BETA)


def _spell(sheet: Worksheet) -> None:
    model = Claude.of(sheet.model)
    thinking, effort = _thinking(sheet, model)
    in_force = sheet.body.get("thinking", thinking)
    _sampling(sheet, model, in_force)
    most = model.output_tokens
    limit = sheet.settings.pop("maxOutputTokens", most or _UNKNOWN_OUTPUT_TOKENS)
    if type(budget := dig(in_force, "budget_tokens")) is int:
        limit += budget  # The API's limit covers thinking too.
    sheet.put("/max_tokens", min(limit, most or limit))
    sheet.put("/thinking", thinking or None)
    sheet.put("/output_config/effort", effort)
    sheet.put("/output_config/format", claude.output_format(sheet, model), "/output_format")
    sheet.move(sheet.settings, same_name("stopSequences"))
    _tools(sheet, model, in_force)
    _options(sheet, thinking)
    blocks = [
        present({"type": "text", "text": each["content"], **_marker(sheet.options_in(each))})
        for each in sheet.instructions
    ]
    sheet.put("/system", blocks or None)


def _thinking(sheet: Worksheet, model: Claude) -> tuple[Json, Any]:
    thinking = snake_keys(sheet.options.pop("thinking", {}))
    effort = sheet.options.pop("effort", None)
    if model.version > (0, 0) and not model.thinks:
        sheet.leave_out("is not taken by a model that does not think", "reasoning")
    reasoning = sheet.settings.pop("reasoning", None)
    if reasoning and effort is None:
        portable, effort = claude.from_reasoning(model, reasoning)
        if portable["type"] == "adaptive":
            portable = {} if reasoning == "none" else {**portable, "display": "summarized"}
        thinking = thinking or portable
        if dig(sheet.body.get("thinking", thinking), "type") == "disabled":
            effort = None
    wants_none = thinking.get("type") == "disabled"
    thinking, effort = claude.accepted(sheet, model, thinking, effort)
    if "thinking" in sheet.body or (wants_none and thinking["type"] == "adaptive"):
        return {}, effort
    samples = claude.rules_out_thinking(*map(sheet.said, ("/temperature", "/top_p", "/top_k")))
    forces = thinking.get("type") == "enabled" and sheet.said("/tool_choice/type") in (
        "any",
        "tool",
    )
    return claude.beside_body(sheet, thinking, sheet.said("/max_tokens"), samples or forces), effort


def _sampling(sheet: Worksheet, model: Claude, thinking: Any) -> None:
    claude.limit_sampling(sheet, model, thinking)
    sheet.clamp_temperature()
    conflicts = sheet.unsaid("/thinking")
    if model.version > (0, 0):  # Claude takes only one of these two.
        if "temperature" in sheet.settings and sheet.said("/top_p") is None:
            sheet.leave_out("cannot be combined with temperature", "topP")
        sheet.move(sheet.settings, same_name("temperature"), "/top_p", *conflicts)
        sheet.move(sheet.settings, same_name("topP"), "/temperature", *conflicts)
    sheet.move(sheet.settings, same_name(*claude.SAMPLING), *conflicts)


def _tools(sheet: Worksheet, model: Claude, thinking: Any) -> None:
    tools = sheet.tools(lambda tool: _tool(sheet, model, tool))
    asked, name = sheet.tool_choice("/tools")
    kind = claude.unforced(sheet, model, thinking, asked)
    if asked == "tool" != kind:
        tools = [each for each in tools if each["name"] == name]
    sheet.put("/tools", tools or None)
    one_at_a_time = sheet.options.pop("disableParallelToolUse", None)
    if kind or one_at_a_time:
        sheet.put("/tool_choice", claude.tool_choice(kind, name, one_at_a_time), only_with="/tools")


def _tool(sheet: Worksheet, model: Claude, tool: Json) -> Json | None:
    if tool["type"] == "provider":
        kind = tool["id"].removeprefix("anthropic.")
        if kind not in _HOSTED:
            return None
        name, beta = _HOSTED[kind]
        _add_betas(sheet, [beta])
        return {"type": kind, "name": name, **snake_keys(tool["args"])}
    options, schema = sheet.options_in(tool), tool["inputSchema"]
    strict = tool.get("strict") if model.takes_schemas else None
    examples = [each["input"] for each in tool.get("inputExamples") or ()]
    if model.takes_schemas:
        _add_betas(sheet, ["structured-outputs-2025-11-13"])
    if examples or "allowedCallers" in options:
        _add_betas(sheet, ["advanced-tool-use-2025-11-20"])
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


def _options(sheet: Worksheet, thinking: Json) -> None:
    options = sheet.options
    betas = [
        *options.pop("anthropicBeta", ()),
        *_BETAS_OF_DISPLAY.get(string(thinking.get("display")), ()),
    ]
    chosen = "mcp-client-" in f"{betas}{sheet.headers}"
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
        sheet.put("/container", container)
    sheet.put("/container", dig(options.pop("container", None), "id"))
    _add_betas(sheet, betas)
    sheet.move(options, _OPTIONS)
    for name, pointer in _NESTED_OPTIONS.items():
        sheet.put(pointer, snake_keys(options.pop(name, None), "classifierContext") or None)


def _skill(skill: Json) -> Json:
    own = dig(skill, "providerReference", "anthropic")
    fields = {"type": skill.get("type"), "version": skill.get("version")}
    return present({**fields, "skill_id": own or skill.get("skillId")})


def _marker(options: Json) -> Json:
    return {"cache_control": options.get("cacheControl") or options.get("cache_control")}


def _add_betas(sheet: Worksheet, betas: list[str]) -> None:
    for beta in filter(None, betas):
        sheet.add_header_value(_BETA, beta)


API = Api(
    _spell,
    ("anthropic",),
    # Vertex and Bedrock have the model in the URL, and the API's version in the body.
    model_key=lambda body: "" if "anthropic_version" in body and "model" not in body else "model",
    user_turn=lambda text: {"role": "user", "content": text},
)
