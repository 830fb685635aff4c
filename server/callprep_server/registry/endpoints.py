"""The kinds of model, and the providers that need no config. A new one is a new row.

A built-in provider offers the kinds that its `@ai-sdk` package does.
"""

from dataclasses import dataclass

MODEL_KINDS = (
    "language",
    "embedding",
    "image",
    "transcription",
    "speech",
    "reranking",
    "video",
    "evaluation",
    "extraction",
)
UPLOAD_KINDS = ("files", "skills")
KINDS = MODEL_KINDS + UPLOAD_KINDS
SYNONYMS = {"decision": "evaluation"}

_OPENAI = "language embedding image transcription speech"
DIALECT_KINDS = {
    "openai-chat": _OPENAI.split(),
    "openai-responses": _OPENAI.split(),
    "anthropic": ["language"],
    "gemini": ["language", "embedding"],
    "bedrock-converse": ["language"],
}
"""Each dialect, with what an endpoint of one's own offers unless it says otherwise."""


@dataclass(frozen=True, slots=True)
class Endpoint:
    """A provider that takes calls."""

    name: str
    api: str
    base_url: str
    api_key_env: str
    kinds: frozenset[str]
    catalog_provider: str = ""  # The built-in provider under which the catalog has its models.
    vendor_ids: bool = False  # Whether it takes only ids of the form `vendor/model`.
    other_apis: tuple[str, ...] = ()  # Further dialects that it takes under the same URL.
    api_configured: bool = False
    base_url_configured: bool = False
    region: str = ""
    project: str = ""
    resource_name: str = ""
    api_version: str = ""

    @property
    def apis(self) -> tuple[str, ...]:
        """Every dialect that it takes."""
        return (self.api, *self.other_apis)


CHAT = "openai-chat"
RESPONSES = "openai-responses"
_JUDGING = "evaluation extraction"
_GATEWAYS = ("gateway", "openrouter")
_OTHER_APIS = {
    **dict.fromkeys(("openai", "azure", "xai"), (CHAT,)),
    **dict.fromkeys(("groq", "deepseek", "fireworks"), (RESPONSES,)),
    **dict.fromkeys((*_GATEWAYS, "ollama"), (RESPONSES, "anthropic")),
    "perplexity": (CHAT,),
}
# fmt: off
_ROWS = (
    ("openai", RESPONSES, "https://api.openai.com/v1", "OPENAI_API_KEY",
     f"{_OPENAI} {_JUDGING} files skills"),
    ("anthropic", "anthropic", "https://api.anthropic.com/v1", "ANTHROPIC_API_KEY",
     f"language {_JUDGING} files skills"),
    ("google", "gemini", "https://generativelanguage.googleapis.com/v1beta",
     "GOOGLE_GENERATIVE_AI_API_KEY", f"{_OPENAI} video {_JUDGING} files"),
    ("gateway", CHAT, "https://ai-gateway.vercel.sh/v1", "AI_GATEWAY_API_KEY",
     " ".join(MODEL_KINDS)),
    ("azure", RESPONSES, "", "AZURE_API_KEY", _OPENAI),
    ("bedrock", "bedrock-converse", "", "AWS_BEARER_TOKEN_BEDROCK",
     "language embedding image reranking"),
    ("vertex", "gemini", "", "GOOGLE_VERTEX_API_KEY", f"{_OPENAI} video"),
    ("xai", RESPONSES, "https://api.x.ai/v1", "XAI_API_KEY",
     "language image transcription speech video files"),
    ("mistral", CHAT, "https://api.mistral.ai/v1", "MISTRAL_API_KEY",
     "language embedding transcription speech"),
    ("deepseek", CHAT, "https://api.deepseek.com", "DEEPSEEK_API_KEY", "language files"),
    ("moonshotai", CHAT, "https://api.moonshot.ai/v1", "MOONSHOT_API_KEY", "language"),
    ("groq", CHAT, "https://api.groq.com/openai/v1", "GROQ_API_KEY", "language transcription"),
    ("cerebras", CHAT, "https://api.cerebras.ai/v1", "CEREBRAS_API_KEY", "language"),
    ("togetherai", CHAT, "https://api.together.xyz/v1", "TOGETHER_API_KEY",
     "language embedding image reranking"),
    ("fireworks", CHAT, "https://api.fireworks.ai/inference/v1", "FIREWORKS_API_KEY",
     "language embedding image"),
    ("deepinfra", CHAT, "https://api.deepinfra.com/v1/openai", "DEEPINFRA_API_KEY",
     "language embedding image"),
    ("openrouter", CHAT, "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY",
     "language embedding image video"),
    ("ollama", CHAT, "http://localhost:11434/v1", "", "language embedding"),
    ("perplexity", "", "https://api.perplexity.ai", "PERPLEXITY_API_KEY",
     "language embedding evaluation"),
    ("cohere", "", "https://api.cohere.com/v2", "COHERE_API_KEY", "language embedding reranking"),
    ("voyage", "", "https://api.voyageai.com/v1", "VOYAGE_API_KEY", "embedding reranking"),
    ("elevenlabs", "", "https://api.elevenlabs.io", "ELEVENLABS_API_KEY", "transcription speech"),
    ("deepgram", "", "https://api.deepgram.com", "DEEPGRAM_API_KEY", "transcription speech"),
)
# fmt: on
BUILT_IN = {
    name: Endpoint(
        name,
        api,
        url,
        variable,
        frozenset(kinds.split()),
        name,
        name in _GATEWAYS,
        _OTHER_APIS.get(name, ()),
    )
    for name, api, url, variable, kinds in _ROWS
}
