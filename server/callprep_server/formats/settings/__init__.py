"""An alias's settings and instructions in each API's own spelling, one module an API.

They come out as the AI SDK's provider for that API sends them. The result is a list of defaults, so
nothing that a body says is ever changed. A setting is either spelled or named as left out.
"""

from callprep_server.formats.settings import (
    anthropic,
    bedrock_converse,
    gemini,
    openai_chat,
    openai_responses,
)
from callprep_server.formats.settings.worksheet import Api

APIS: dict[str, Api] = {
    "openai-chat": openai_chat.API,
    "openai-responses": openai_responses.API,
    "anthropic": anthropic.API,
    "gemini": gemini.API,
    "bedrock-converse": bedrock_converse.API,
}
