"""The endpoint's API, the model's family and its host each bring their own rules."""

import pytest

from callprep_server.service import Service
from tests.registry.configs import registry_of
from tests.support.checker.rules import problems
from tests.support.histories.foreign import made_on
from tests.support.histories.sketch import draw
from tests.support.pruner import prune
from tests.support.routes import Route

CONFIG = """
providers:
  local: {api: openai-chat, baseUrl: "http://127.0.0.1:1/v1"}
models:
  local:house: {family: qwen}
"""


def profile(route):
    registry = registry_of(CONFIG)
    return prune(route, draw(route, "user:go"), through=Service(lambda: registry)).report.profile


def test_the_endpoint_decides_the_api():
    assert profile(Route("ai-sdk", "openai:gpt-4o", "openai")) == "openai-responses/gpt-4o"
    assert profile(Route("ai-sdk", "local:gpt-4o", "openai")) == "openai-chat/gpt-4o"


def test_a_config_can_name_the_family():
    assert profile(Route("ai-sdk", "local:house", "qwen")) == "openai-chat/qwen"


@pytest.mark.parametrize(
    "route",
    [
        Route("openai-chat", "mistral-large-latest", "mistral", provider="mistral"),
        Route("openai-chat", "kimi-k2.5", "kimi", provider="moonshotai"),
        Route("openai-chat", "deepseek-reasoner", "deepseek", provider="deepseek"),
    ],
    ids=str,
)
def test_a_bare_id_gets_the_rules_of_its_makers_api(route):
    bodies = [made_on(source, route, seed) for source in ("claude", "gemini") for seed in range(5)]
    assert any(problems(route, body) for body in bodies)
    for body in bodies:
        assert prune(route, body, model=None).body == prune(route, body).body


@pytest.mark.parametrize(
    ("model", "runs_template"),
    [("Mistral-Nemo-Instruct-2407", True), ("mistral-large-latest", False)],
)
def test_mistrals_published_weights_get_the_rules_of_their_chat_template(model, runs_template):
    route, registry = Route("openai-chat", f"local:{model}", "mistral"), registry_of(CONFIG)
    sent = prune(route, draw(route, "user:a | user:b"), through=Service(lambda: registry)).body
    assert len(sent["messages"]) == (1 if runs_template else 2)
