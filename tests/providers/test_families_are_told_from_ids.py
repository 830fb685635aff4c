"""A model id leads to its family, however a host or gateway spells it."""

import pytest

from callprep_server.providers import family_of
from tests.service.preparing import body_of, prepare, service_of


@pytest.mark.parametrize(
    ("model_id", "family"),
    [
        ("claude-3-5-sonnet-20241022", "claude"),
        ("claude-sonnet-4-20250514", "claude"),
        ("us.anthropic.claude-opus-4-6-v1:0", "claude-4.6"),
        ("claude-fable-5", "claude-4.7"),
        ("claude-fable-5-1", "claude-5.5"),
        ("claude-mythos-preview", "claude-4.7"),
        ("claude-mythos-5", "claude-4.7"),
        ("claude-mythos-5-1", "claude-5.5"),
        ("claude-sonnet-45", "claude"),
        ("anthropic.claude-v2:1", "claude"),
        ("anthropic/claude-sonnet-5.5", "claude-5.5"),
        ("claude-opus-latest", "claude-5.5"),
        ("models/gemini-2.0-flash", "gemini-1"),
        ("gemini-2.5-pro", "gemini-2.5"),
        ("gemini-flash-latest", "gemini-3"),
        ("gpt-4-turbo", "gpt-4"),
        ("gpt-4.1", "gpt-4o"),
        ("ft:gpt-4o-mini:acme", "gpt-4o"),
        ("openai/o3-mini", "o-series"),
        ("gpt-6-astra", "gpt-5"),
        ("DeepSeek-R1", "deepseek"),
        ("llama-3.3-70b", "llama"),
        ("house-model", None),
    ],
)
def test_a_family_is_told_from_any_spelling_of_an_id(model_id, family):
    assert getattr(family_of(model_id), "name", None) == family


def test_an_id_means_one_version_to_the_rules_and_to_the_settings():
    def sent(model):
        alias = {"model": f"anthropic:{model}", "settings": {"reasoning": "low"}}
        body = prepare(service_of(agent=alias), "anthropic", body_of("anthropic")).body
        return {**body, "model": None}

    assert sent("claude-sonnet-45") == sent("claude-sonnet-4-5") != sent("claude-sonnet-4-6")
