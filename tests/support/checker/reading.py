"""Read a body of any format as messages of pieces. Nothing here comes from the engine."""

from dataclasses import dataclass, field

MARKERS = ("cache_control", "cacheControl", "cachePoint")
OPTION_HOLDERS = ("providerOptions", "anthropic", "openai", "bedrock")


@dataclass(eq=False)
class Piece:
    kind: str  # text, reasoning, media, call, result, request, response, compaction or other
    value: object
    id: str | None = None  # A call's or result's call id; an approval's own id.
    name: str | None = None
    hosted: bool = False
    self_contained: bool = False  # A hosted call that holds its own result.
    may_wait: bool = False  # A call that the conversation may move past unanswered.
    keeps_open: bool = False  # A result after which more may come for its call.
    parent: str | None = None  # The call that made this call, or that a request is about.
    approval: str | None = None  # The request that let a hosted call run.
    loads_tools: bool = False
    item_id: str | None = None
    signed: bool = False
    markers: int = 0
    message: "Message" = field(default=None, repr=False)

    @property
    def blank(self):
        return self.kind == "text" and not self.value["text"].strip() and not self.signed

    def is_client(self, kind):
        return self.kind == kind and not self.hosted


@dataclass(eq=False)
class Message:
    role: str  # system, user, assistant, or tool for any message of nothing but answers
    shell: dict  # The message without its pieces.
    pieces: list
    index: int = 0
    raw: dict = field(default=None, repr=False)

    @property
    def blank(self):
        return all(piece.blank for piece in self.pieces)

    @property
    def calls(self):
        return [piece for piece in self.pieces if piece.is_client("call")]


def read(route, body):
    listed = body.get(route.key, [])
    if isinstance(listed, str):
        listed = [{"role": "user", "content": listed}]
    messages = [_READERS[route.format](raw) for raw in listed]
    for index, (message, raw) in enumerate(zip(messages, listed, strict=True)):
        message.index, message.raw = index, raw
        for piece in message.pieces:
            piece.message = message
            piece.markers += count_markers(piece.value)
        if message.pieces:
            message.pieces[-1].markers += count_markers(message.shell)
        if message.role == "user" and {piece.kind for piece in message.pieces} == {"result"}:
            message.role = "tool"
    return messages


def pieces_of(messages):
    return [piece for message in messages for piece in message.pieces]


def count_markers(value):
    if isinstance(value, list):
        return sum(map(count_markers, value))
    if isinstance(value, dict):
        return sum(bool(v) if k in MARKERS else count_markers(v) for k, v in value.items())
    return 0


def nested(value):
    """The value and every value within it, in order."""
    yield value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from nested(item)


def without(value, *keys):
    return {key: item for key, item in value.items() if key not in keys}


def blocks(content, type="text"):
    return [{"type": type, "text": content}] if isinstance(content, str) else content or []


def _holds(items, test):
    return isinstance(items, list) and any(isinstance(i, dict) and test(i) for i in items)


def _role(raw):
    return {"developer": "system", "model": "assistant"}.get(raw["role"], raw["role"])


def _openai_block(block):
    if block["type"] in ("text", "input_text", "output_text"):
        return Piece("text", block)
    if block["type"] == "thinking":
        return Piece("reasoning", block)
    media = ("image_url", "file", "input_audio", "input_image", "input_file")
    return Piece("media" if block["type"] in media else "other", block)


def _chat(raw):
    if raw["role"] == "tool":
        return Message("tool", {}, [Piece("result", raw, raw["tool_call_id"])])
    thoughts = ("reasoning_content", "reasoning", "reasoning_details")
    pieces = [Piece("reasoning", {key: raw[key]}) for key in thoughts if raw.get(key) is not None]
    pieces += map(_openai_block, blocks(raw.get("content")))
    for call in raw.get("tool_calls") or []:
        name = call[call["type"]]["name"]
        pieces.append(Piece("call", call, call["id"], name, signed="extra_content" in call))
    return Message(_role(raw), without(raw, "content", "tool_calls", *thoughts), pieces)


def _responses(raw):
    kind = raw.get("type", "message")
    if kind == "message":
        pieces = [_openai_block(block) for block in blocks(raw["content"], "input_text")]
        for piece in pieces:
            piece.item_id = raw.get("id")
        return Message(_role(raw), without(raw, "content"), pieces)
    piece = Piece("other", raw, raw.get("call_id"), raw.get("name"), item_id=raw.get("id"))
    piece.parent = (raw.get("caller") or {}).get("caller_id")
    piece.hosted = raw.get("execution") == "server" or kind.startswith("program")
    piece.loads_tools = kind in ("additional_tools", "tool_search_output", "mcp_list_tools")
    role = "assistant"
    if kind in ("reasoning", "compaction"):
        piece.kind = kind
    elif kind.endswith("_output"):
        piece.kind, piece.item_id = "result", piece.item_id if piece.hosted else None
        piece.id = raw.get("call_id", raw.get("id") if kind.startswith("local_shell") else None)
        role = "assistant" if piece.hosted else "tool"
    elif kind.endswith("_call") or kind == "program":
        piece.kind, piece.may_wait = "call", raw.get("async", False)
        piece.self_contained = "call_id" not in raw
        piece.hosted |= piece.self_contained
        piece.id = raw.get("call_id", raw.get("id"))
        piece.approval = raw.get("approval_request_id")
    elif kind == "mcp_approval_request":
        piece.kind, piece.id = "request", raw["id"]
    elif kind == "mcp_approval_response":
        piece.kind, piece.id, role = "response", raw["approval_request_id"], "tool"
    elif kind == "additional_tools":
        role = "system"
    return Message("other" if kind == "compaction" else role, {}, [piece])


def _anthropic_block(block):
    kind = block["type"]
    piece = Piece("other", block, parent=(block.get("caller") or {}).get("tool_id"))
    if kind.endswith("tool_use"):
        piece.kind, piece.id, piece.name = "call", block["id"], block["name"]
        piece.hosted = kind != "tool_use"
    elif kind.endswith("tool_result"):
        piece.kind, piece.id, piece.hosted = "result", block["tool_use_id"], kind != "tool_result"
        piece.keeps_open = block.get("status") == "running"
    elif kind.endswith("thinking"):
        piece.kind, piece.signed = "reasoning", bool(block.get("signature") or block.get("data"))
    elif kind in ("image", "document"):
        piece.kind = "media"
    elif kind in ("text", "compaction"):
        piece.kind = kind
    piece.loads_tools = kind in ("tool_addition", "tool_search_tool_result") or _holds(
        block.get("content"), lambda item: item.get("type") == "tool_reference"
    )
    return piece


def _anthropic(raw):
    pieces = [_anthropic_block(block) for block in blocks(raw.get("content"))]
    return Message(raw["role"], without(raw, "content"), pieces)


def _gemini_part(part):
    keys = {key.replace("_", "").lower(): value for key, value in part.items()}
    piece = Piece("other", part, signed="thoughtsignature" in keys)
    for key, kind, hosted in [
        ("functioncall", "call", False),
        ("functionresponse", "result", False),
        ("toolcall", "call", True),
        ("toolresponse", "result", True),
        ("executablecode", "call", True),
        ("codeexecutionresult", "result", True),
    ]:
        if key in keys:
            piece.kind, piece.hosted = kind, hosted
            piece.id, piece.name = keys[key].get("id"), keys[key].get("name")
            piece.keeps_open = keys[key].get("willContinue", keys[key].get("will_continue", False))
    if keys.get("thought"):
        piece.kind = "reasoning"
    elif "text" in keys:
        piece.kind = "text"
    elif keys.keys() & {"inlinedata", "filedata"}:
        piece.kind = "media"
    return piece


def _gemini(raw):
    role = "assistant" if raw.get("role") == "model" else "user"
    return Message(role, without(raw, "parts"), [_gemini_part(part) for part in raw["parts"]])


_SDK_KINDS = {
    "text": "text",
    "reasoning": "reasoning",
    "reasoning-file": "reasoning",
    "image": "media",
    "file": "media",
    "tool-call": "call",
    "tool-result": "result",
    "tool-approval-request": "request",
    "tool-approval-response": "response",
}


def _sdk_options(value):
    return {
        k: v for options in value.get("providerOptions", {}).values() for k, v in options.items()
    }


def _sdk_part(part, role):
    options = _sdk_options(part)
    piece = Piece(_SDK_KINDS.get(part["type"], "other"), part, name=part.get("toolName"))
    piece.id = part.get("approvalId", part.get("toolCallId"))
    piece.item_id, piece.signed = options.get("itemId"), "thoughtSignature" in options
    piece.parent = options.get("caller", {}).get("toolId")
    piece.may_wait = options.get("async", False)
    if piece.kind == "call":
        piece.hosted = part.get("providerExecuted", False)
    elif piece.kind == "request":
        piece.parent = part["toolCallId"]
    elif piece.kind == "result":
        piece.hosted = role == "assistant"
        piece.keeps_open = options.get("status") == "running"
        piece.loads_tools = piece.name == "tool_search" or _holds(
            part["output"].get("value"),
            lambda item: (
                item.get("type") == "tool_reference"
                or _sdk_options(item).get("type") == "tool-reference"
            ),
        )
    elif options.get("type") == "compaction" or part.get("kind") == "openai.compaction":
        piece.kind, piece.item_id = "compaction", None
    return piece


def _sdk(raw):
    pieces = [_sdk_part(part, raw["role"]) for part in blocks(raw["content"])]
    return Message(raw["role"], without(raw, "content"), pieces)


def _converse_block(block, role):
    piece = Piece("other", block, loads_tools=bool(block.keys() & {"toolAddition", "toolRemoval"}))
    if tool := block.get("toolUse") or block.get("toolResult"):
        piece.kind = "call" if "toolUse" in block else "result"
        piece.id, piece.name = tool["toolUseId"], tool.get("name")
        answered_by_host = piece.kind == "result" and role == "assistant"
        piece.hosted = answered_by_host or tool.get("type") == "server_tool_use"
    elif thought := block.get("reasoningContent"):
        piece.kind = "reasoning"
        piece.signed = "redactedContent" in thought or bool(
            thought["reasoningText"].get("signature")
        )
    elif "text" in block:
        piece.kind = "text"
    elif block.keys() & {"image", "document", "video", "audio"}:
        piece.kind = "media"
    return piece


def _converse(raw):
    """A `cachePoint` block is read as a marker on the block before it, or else the first."""
    pieces, marked = [], []
    for block in raw["content"]:
        if "cachePoint" in block:
            marked.append(max(len(pieces) - 1, 0))
        else:
            pieces.append(_converse_block(block, raw["role"]))
    for index, piece in enumerate(pieces):
        piece.markers = marked.count(index)
    return Message(raw["role"], without(raw, "content"), pieces)


_READERS = {
    "bedrock-converse": _converse,
    "ai-sdk": _sdk,
    "openai-chat": _chat,
    "openai-responses": _responses,
    "anthropic": _anthropic,
    "gemini": _gemini,
}


def bare(value):
    """The value without cache markers and item ids."""
    if isinstance(value, list):
        return [bare(item) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {key: bare(item) for key, item in without(value, *MARKERS, "itemId").items()}
    return {key: item for key, item in kept.items() if item or key not in OPTION_HOLDERS}
