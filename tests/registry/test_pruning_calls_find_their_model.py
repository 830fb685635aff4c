"""A pruning call is for the model that `ResolveModel` gives, and a mistyped alias is an error."""

import pytest

from callprep.v1.pruning_pb2 import PruneOptions
from callprep_server.formats.ai_sdk import AiSdk
from callprep_server.formats.openai_chat import OpenAiChat
from callprep_server.service.target import target_of
from tests.registry.configs import refusal_of, registry_of

REGISTRY = registry_of(
    """
    defaultProvider: team
    providers:
      team:
        languageModels:
          fast: {split: [{model: openai:gpt-4o, weight: 1}, {model: openai:gpt-5, weight: 1}]}
          v2: openai:gpt-4.1
          gpt-4o: openai:gpt-5
      open: {languageModels: {fast: openai:gpt-4o}, fallbackProvider: openai}
    """
)


def in_body(model_id, **options):
    return target_of(REGISTRY, PruneOptions(**options), OpenAiChat, model_id)


def in_options(model_id, format=OpenAiChat, **options):
    return target_of(REGISTRY, PruneOptions(model=model_id, **options), format, model_id)


@pytest.mark.parametrize("find", [in_body, in_options])
def test_a_routing_key_gives_the_resolved_model_and_its_window(find):
    keys = list(map(str, range(20)))
    found = [find("team:fast", routing_key=key) for key in keys]
    resolved = [REGISTRY.resolve("team:fast", key=key)[0].deployment.id for key in keys]
    assert [each.id for each in found] == resolved
    assert {each.max_input_tokens for each in found} == {128_000, 272_000}
    assert {each.alias for each in found} == {"team:fast"}


@pytest.mark.parametrize("find", [in_body, in_options])
@pytest.mark.parametrize(
    ("model_id", "reason", "offer"),
    [
        ("team:fsat", "NO_SUCH_MODEL", "team:fast"),
        ("team:v3", "NO_SUCH_MODEL", '"v3"'),
        ("taem:fast", "NO_SUCH_PROVIDER", '"team"'),
    ],
)
def test_a_mistyped_alias_is_refused(find, model_id, reason, offer):
    refusal = refusal_of(find, model_id)
    assert refusal.reason == reason
    assert offer in str(refusal)


@pytest.mark.parametrize("find", [in_body, in_options])
@pytest.mark.parametrize(
    "model_id",
    [
        "ours",
        "qwen3:32b",
        "mistral:7b",
        "us.amazon.nova-pro-v1:0",
        "a/b:nitro",
        "ft:gpt-4o:acme::1",
    ],
)
def test_an_id_that_a_provider_could_take_is_left_as_it_is(find, model_id):
    assert (find(model_id).model_id, find(model_id).alias) == (model_id, "")


def test_a_provider_with_a_fallback_takes_any_name():
    assert in_body("open:other").id == "openai:other"


def test_a_bodys_bare_name_is_the_default_providers_alias_unless_it_is_a_known_model():
    assert [in_body(name).id for name in ("v2", "gpt-4o")] == ["openai:gpt-4.1", "openai:gpt-4o"]


def test_messages_with_no_body_must_name_a_provider():
    assert refusal_of(in_options, "llama3.1:8b", AiSdk).reason == "NO_SUCH_PROVIDER"
