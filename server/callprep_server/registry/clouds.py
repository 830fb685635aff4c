"""Say which API a model speaks at Azure, Bedrock or Vertex, and at which URL.

A cloud serves several makers' models, each through its own API. An `api` or a `baseUrl` in the
config always stands. The URLs are those that the clouds' `@ai-sdk` packages build.
"""

import re
from dataclasses import replace
from urllib.parse import urlsplit

from callprep_server.registry.endpoints import CHAT, RESPONSES, Endpoint

KEYS = {
    "azure": ("resourceName", "apiVersion"),
    "bedrock": ("region",),
    "vertex": ("project", "region"),
}
"""Each cloud, with the config keys that say where it is reached."""

_AWS_DOMAINS = {
    "cn": "amazonaws.com.cn",
    "eusc-de": "amazonaws.eu",
    "eu-isoe": "cloud.adc-e.uk",
    "us-iso": "c2s.ic.gov",
    "us-isob": "sc2s.sgov.gov",
    "us-isof": "csp.hci.ic.gov",
}
_CLOUD_DOMAINS = (
    ".openai.azure.com",
    ".services.ai.azure.com",
    "aiplatform.googleapis.com",
    ".rep.googleapis.com",
)
_MANTLE_OPENAI_PATH = re.compile(r"openai\.gpt-(?!oss)|google\.gemma-4|xai\.")
_MISTRAL = re.compile(r"mistral|codestral|ministral")
_OPEN_MODEL = re.compile(
    rf"{_MISTRAL.pattern}|llama|deepseek|qwen|grok|kimi|glm-|minimax|jamba|\bphi-|gpt-oss|\bmeta/"
)


def serving(endpoint: Endpoint, name: str, kind: str) -> Endpoint:
    """The endpoint as it serves one model. `name` is whatever tells best who makes that model."""
    cloud, name = endpoint.catalog_provider, name.lower()
    if cloud not in KEYS:
        return endpoint
    if not endpoint.api_configured and (api := _api(cloud, name, kind)) is not None:
        endpoint = replace(endpoint, api=api, other_apis=())
    if not endpoint.base_url and (url := _url(endpoint, name)):
        endpoint = replace(endpoint, base_url=url, base_url_configured=True)
    return endpoint


def is_clouds_own(url: str) -> bool:
    """Whether a URL is at a cloud's own host, where one key serves every path."""
    return (urlsplit(url).hostname or "").endswith(_CLOUD_DOMAINS)


def _api(cloud: str, name: str, kind: str) -> str | None:
    """The model's API, where that is not the cloud's usual one."""
    if cloud == "bedrock":
        if kind != "language":
            return ""  # Converse is for language models. Others each have a body of their own.
        return RESPONSES if name.startswith("openai.gpt-5") else None
    if kind != "language":
        return None
    if "claude" in name:
        return "anthropic"
    return CHAT if _OPEN_MODEL.search(name) or name.endswith("-maas") else None


def _url(endpoint: Endpoint, name: str) -> str:
    """The base URL, if the config says enough to build it."""
    cloud, region, resource = endpoint.catalog_provider, endpoint.region, endpoint.resource_name
    if cloud == "azure" and resource:
        if endpoint.api == "anthropic":
            return f"https://{resource}.services.ai.azure.com/anthropic/v1"
        return f"https://{resource}.openai.azure.com/openai/v1"
    if cloud == "bedrock" and region:
        if endpoint.api in (CHAT, RESPONSES):
            path = "openai/v1" if _MANTLE_OPENAI_PATH.match(name) else "v1"
            return f"https://bedrock-mantle.{region}.api.aws/{path}"
        domain = _AWS_DOMAINS.get(region.rsplit("-", 2)[0], "amazonaws.com")
        return f"https://bedrock-runtime.{region}.{domain}"
    if cloud == "vertex" and region and endpoint.project:
        return _vertex_url(endpoint, name)
    return ""


def _vertex_url(endpoint: Endpoint, name: str) -> str:
    region = endpoint.region
    host = f"{region}-aiplatform.googleapis.com"
    if region in ("global", "us", "eu"):
        host = "aiplatform." + ("" if region == "global" else f"{region}.rep.") + "googleapis.com"
    place = f"projects/{endpoint.project}/locations/{region}"
    if endpoint.api == "gemini":
        publisher = "" if name.startswith("endpoints/") else "/publishers/google"
        return f"https://{host}/v1beta1/{place}{publisher}"
    if endpoint.api == "anthropic":
        return f"https://{host}/v1/{place}/publishers/anthropic/models"
    if _MISTRAL.search(name):
        return f"https://{host}/v1/{place}/publishers/mistralai/models"
    return f"https://{host}/v1/{place}/endpoints/openapi"
