import pytest

from tests.registry.configs import registry_of
from tests.service.preparing import body_of, prepare, service_of

APIS = ["openai-chat", "openai-responses", "anthropic"]
FACTS = {"facts": {"maxInputTokens": 4096}}
LOCAL = {"local": {"api": APIS, "baseUrl": "http://localhost:8080/v1"}}


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(
    ("name", "config"),
    [
        ("smol", {"models": {"smol": FACTS}}),
        ("smol:135m", {"models": {"smol:135m": FACTS}}),
        ("smol", {"providers": LOCAL, "models": {"local:smol": FACTS}}),
        ("smol", {"providers": LOCAL, "defaultProvider": "local", "models": {"smol": FACTS}}),
    ],
)
def test_its_plain_name_finds_it_on_every_api_and_the_call_goes_where_it_was_going(
    api, name, config
):
    body = body_of(api, model=name)
    prepared = prepare(service_of(config), api, body)
    assert (prepared.body, prepared.response.report.window) == (body, 4096)
    assert [target.base_url for target in prepared.response.targets] == [""]


@pytest.mark.parametrize("api", APIS)
def test_one_provider_can_speak_several_apis(api):
    prepared = prepare(service_of({"providers": LOCAL}), api, body_of(api, model="local:smol"))
    assert (prepared.body["model"], prepared.models) == ("smol", ["local:smol"])


def test_a_default_provider_takes_only_the_names_that_no_vendor_has():
    registry = registry_of({"providers": LOCAL, "defaultProvider": "local"})
    assert registry.target("smol", "openai").id == "local:smol"
    assert registry.target("gpt-4o", "openai").id == "openai:gpt-4o"
