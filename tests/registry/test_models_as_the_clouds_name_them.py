"""An id as users write it finds its family, API, window and price, and a cloud its URL."""

from pathlib import Path

import pytest

from callprep.models import resolve_request
from callprep_server.providers import family_of
from callprep_server.registry import ConfigError, load
from callprep_server.service.models import resolve_model
from tests.registry.configs import problems_of, registry_of, with_aliases

BUILT_IN = load(None)
_LINES = Path(__file__).with_name("real_ids.txt").read_text().splitlines()
REAL_IDS = [line.split() for line in _LINES if line and not line.startswith("#")]
CLOUDS = registry_of(
    """
    providers:
      azure: {resourceName: acme, apiVersion: 2025-04-01-preview}
      bedrock: {region: eu-west-1}
      vertex: {project: acme, region: us-east5}
      sovereign: {catalogProvider: bedrock, region: eusc-de-east-1}
      everywhere: {catalogProvider: vertex, project: 1234, region: global}
      europe: {catalogProvider: vertex, project: acme, region: eu}
      proxy: {catalogProvider: vertex, baseUrl: "http://proxy.test"}
      translator: {catalogProvider: vertex, baseUrl: "http://proxy.test", api: openai-chat}
      my:
        languageModels:
          deployed: {model: azure:prod-7, catalogId: claude-sonnet-5-5}
          told: {model: azure:prod-8, family: claude-4.6}
    """
)
AT_VERTEX = "https://us-east5-aiplatform.googleapis.com/{}/projects/acme/locations/us-east5/{}"


def answer(registry, model_id, kind="language"):
    return resolve_model(registry, resolve_request(model_id, kind))


@pytest.mark.parametrize(("model_id", "asked_of", "family", "api", "window"), REAL_IDS)
def test_a_real_id_has_its_family_api_and_window(model_id, asked_of, family, api, window):
    target = BUILT_IN.target(model_id, None if asked_of == "-" else asked_of)
    assert target.max_input_tokens == int(window)
    assert family_of(target.catalog_id).name.startswith(family)
    if asked_of == "-":
        response = answer(BUILT_IN, model_id)
        assert (response.api, response.facts.max_input_tokens) == (api, int(window))
        assert model_id.endswith(response.model_id)


@pytest.mark.parametrize(
    ("model_id", "price"),
    [
        ("bedrock:arn:aws:bedrock:us-east-1:1:inference-profile/us.anthropic.claude-opus-5-6", 4.4),
        ("bedrock:global.anthropic.claude-opus-5-6", 4),
        ("vertex:publishers/google/models/gemini-2.5-pro", 1.25),
        ("openrouter:anthropic/claude-sonnet-4.6:nitro", 3),
        ("azure/gpt-4o", 2.5),
        ("azure:claude-sonnet-5-6", None),
        ("openrouter:anthropic/claude-sonnet-4.6:free", None),
    ],
)
def test_a_price_is_given_only_where_it_is_the_same(model_id, price):
    prices = answer(BUILT_IN, model_id).facts.prices
    assert (prices.input if prices.HasField("input") else None) == price


@pytest.mark.parametrize(
    ("model_id", "api", "base_url"),
    [
        ("azure:any", "openai-responses", "https://acme.openai.azure.com/openai/v1"),
        ("azure:DeepSeek-R1", "openai-chat", "https://acme.openai.azure.com/openai/v1"),
        ("my:deployed", "anthropic", "https://acme.services.ai.azure.com/anthropic/v1"),
        ("my:told", "anthropic", "https://acme.services.ai.azure.com/anthropic/v1"),
        ("bedrock:any", "bedrock-converse", "https://bedrock-runtime.eu-west-1.amazonaws.com"),
        (
            "bedrock:openai.gpt-5.5",
            "openai-responses",
            "https://bedrock-mantle.eu-west-1.api.aws/openai/v1",
        ),
        (
            "sovereign:any",
            "bedrock-converse",
            "https://bedrock-runtime.eusc-de-east-1.amazonaws.eu",
        ),
        ("vertex:gemini-2.5-pro", "gemini", AT_VERTEX.format("v1beta1", "publishers/google")),
        (
            "vertex:claude-opus-5",
            "anthropic",
            AT_VERTEX.format("v1", "publishers/anthropic/models"),
        ),
        ("vertex:meta/llama-maas", "openai-chat", AT_VERTEX.format("v1", "endpoints/openapi")),
        (
            "everywhere:g",
            "gemini",
            "https://aiplatform.googleapis.com/v1beta1/projects/1234/locations/global/publishers/google",
        ),
        (
            "europe:xai/grok-4.7",
            "openai-chat",
            "https://aiplatform.eu.rep.googleapis.com/v1/projects/acme/locations/eu/endpoints/openapi",
        ),
        ("proxy:claude-opus-5", "anthropic", "http://proxy.test"),
        ("translator:claude-opus-5", "openai-chat", "http://proxy.test"),
    ],
)
def test_a_cloud_gives_each_model_its_api_and_url(model_id, api, base_url):
    response = answer(CLOUDS, model_id)
    assert (response.api, response.base_url, response.base_url_configured) == (api, base_url, True)


def test_a_cloud_tells_callers_its_region_project_and_api_version():
    azure, vertex = answer(CLOUDS, "azure:any"), answer(CLOUDS, "vertex:any")
    assert (azure.api_version, azure.region) == ("2025-04-01-preview", "")
    assert (vertex.project, vertex.region) == ("acme", "us-east5")
    assert answer(CLOUDS, "sovereign:any").api_key_env == "AWS_BEARER_TOKEN_BEDROCK"
    assert not answer(CLOUDS, "openai:any").base_url_configured


def test_only_language_models_speak_converse():
    assert answer(CLOUDS, "bedrock:amazon.titan-embed-text-v2:0", "embedding").api == ""


@pytest.mark.parametrize("kind", ["image", "video"])
def test_openrouter_offers_image_and_video_models(kind):
    assert answer(BUILT_IN, "openrouter:google/any", kind).provider == "openrouter"


@pytest.mark.parametrize(
    ("providers", "problem"),
    [
        ({"openai": {"region": "eu"}}, "openai.region is only for bedrock and vertex"),
        ({"bedrock": {"region": "example.test/"}}, "bedrock.region must be a name of letters"),
        ({"vertex": {"project": "${PROJECT}"}}, "vertex.project must be the id or the number"),
    ],
)
def test_a_cloud_key_that_cannot_be_used_is_refused(providers, problem):
    (found,) = problems_of({"providers": providers})
    assert problem in found


def test_a_target_has_the_family_that_the_config_gives_and_its_host():
    assert [CLOUDS.target(each).family for each in ("my:told", "azure:any")] == ["claude-4.6", ""]
    assert [CLOUDS.target(each).host for each in ("my:told", "europe:any")] == ["azure", "vertex"]
    (problem,) = problems_of(with_aliases(a={"model": "azure:x", "family": "cloud"}))
    assert "a.family must be one of claude, " in problem


def test_a_model_reads_only_text_only_where_the_catalog_or_the_config_says_so():
    registry = registry_of({"models": {"azure:x": {"facts": {"inputModalities": ["text"]}}}})
    ids = ("openai:o3-mini", "azure:x", "openai:gpt-4o", "azure:y", "openrouter:openai/o3-mini")
    found = [registry.target(each).input_modalities for each in ids]
    assert found == [{"text"}, {"text"}, None, None, None]


def test_a_tokenizer_is_found_beside_the_config_and_is_part_of_the_revision(tmp_path):
    from tokenizers import Tokenizer, models

    config = tmp_path / "models.yaml"
    config.write_text("models: {'ollama:m': {tokenizer: tokenizer.json}}")
    with pytest.raises(ConfigError, match=r"models\.yaml:1: .*is no use: No such file"):
        load(config)
    revisions = set()
    for unknown in ("a", "b"):
        Tokenizer(models.WordLevel({unknown: 0}, unknown)).save(str(tmp_path / "tokenizer.json"))
        revisions.add(load(config).revision)
    assert load(config).target("ollama:m").tokenizer.count(["any text"]) == [1]
    assert len(revisions) == 2
