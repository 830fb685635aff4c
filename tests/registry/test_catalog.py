import gzip
import json
import subprocess
import sys
from zipfile import ZipFile

import pytest

from callprep.models import KIND_NAMES, list_request
from callprep.v1 import models_pb2 as pb
from callprep_server.registry import ConfigError, load
from callprep_server.registry.endpoints import BUILT_IN
from callprep_server.service.models import list_models
from tests.registry.configs import EXAMPLE, refusal_of, registry_of, resolve, with_aliases

TEAM = load(EXAMPLE)
NEW_ROW = {"litellm_provider": "openai", "mode": "chat", "max_input_tokens": 7}


def listed(registry, *args, **filters):
    request = list_request(*args, **filters)
    while True:
        page = list_models(registry, request)
        yield from page.models
        if not page.next_page_token:
            return
        request.page_token = page.next_page_token


def test_a_known_model_has_limits_modalities_capabilities_prices_and_date():
    facts = resolve(TEAM, "my-openai:gpt-5-mini").facts
    assert (facts.max_input_tokens, facts.max_output_tokens) == (272_000, 128_000)
    assert (facts.input_modalities, facts.output_modalities) == (["text", "image", "pdf"], ["text"])
    assert {"tools", "reasoning"} < set(facts.capabilities)
    assert facts.prices == pb.Prices(input=0.25, output=2, cache_read=0.025)
    assert facts.deprecation_date == "2026-12-11"


@pytest.mark.parametrize(
    "model_id",
    [
        "openai:gpt-5-mini-2099-01-01",
        "openai:gpt-5-min",
        "openai:claude-sonnet-5-5",
        "openai:text-embedding-3-small",
        "local:gpt-5",
        "gateway:nobody/gpt-5",
    ],
)
def test_a_model_that_the_catalog_lacks_resolves_with_no_facts(model_id):
    assert resolve(TEAM, model_id).facts == pb.ModelFacts()


def test_facts_override_from_the_outer_alias_in():
    config = with_aliases(
        outer={"model": "my:inner", "facts": {"maxInputTokens": 1, "deprecationDate": None}},
        inner={
            "model": "azure:d",
            "tokenRatio": 2,
            "facts": {"maxInputTokens": 2, "prices": {"input": 0}},
        },
    )
    config["models"] = {
        "azure:d": {"catalogId": "gpt-5-mini", "tokenRatio": 3, "facts": {"maxOutputTokens": 3}}
    }
    registry = registry_of(config)
    facts = resolve(registry, "my:outer").facts
    assert (facts.max_input_tokens, facts.max_output_tokens, facts.deprecation_date) == (1, 3, "")
    assert facts.prices == pb.Prices(input=0, output=2, cache_read=0.025)
    assert [registry.target(each).token_ratio for each in ("my:outer", "azure:d", "azure:e")] == [
        2,
        3,
        None,
    ]


def test_an_own_endpoint_can_borrow_a_providers_rows():
    proxy = {"api": "anthropic", "baseUrl": "http://proxy.test", "catalogProvider": "anthropic"}
    registry = registry_of({"providers": {"proxy": proxy}})
    assert resolve(registry, "proxy:claude-sonnet-4-5").max_input_tokens == 200_000


@pytest.mark.parametrize(
    ("model_id", "bare_provider", "catalog_id"),
    [
        ("gpt-4o-2024-05-13", "openai", "gpt-4o-2024-05-13"),
        ("ft:gpt-4o-2024-08-06:acme::a1", "openai", "ft:gpt-4o-2024-08-06"),
        ("claude-sonnet-4-6-20260217", "anthropic", "claude-sonnet-4-6"),
        ("models/gemini-2.5-flash", "google", "gemini/gemini-2.5-flash"),
        ("gemini-2.5-flash-image", "google", "gemini/gemini-2.5-flash-image"),
        ("anthropic/claude-sonnet-5.5", "openai", "claude-sonnet-5-5"),
        ("anthropic/claude-sonnet-5.5", None, "claude-sonnet-5-5"),
        ("openrouter:openai/gpt-5.4", None, "gpt-5.4"),
        ("claude-opus-5-5", "openai", "claude-opus-5-5"),
        ("bedrock:eu.anthropic.claude-opus-4-8", None, "eu.anthropic.claude-opus-4-8"),
        ("vertex:gemini-3.8-flash", None, "gemini-3.8-flash"),
        ("team:eu", "openai", "gpt-6-luna"),
        ("llama3:8b", "openai", "ollama/llama3:8b"),
        ("our-own:8b", "openai", ""),
    ],
)
def test_a_target_finds_limits_as_bodies_and_gateways_spell_ids(
    model_id, bare_provider, catalog_id
):
    target = TEAM.target(model_id, bare_provider)
    assert target.catalog_id.removeprefix("vertex_ai/") == catalog_id
    assert (target.max_input_tokens is None) == (not catalog_id)


@pytest.mark.parametrize("model_id", ["", "opnai:gpt-5", "a\nb", "x" * 2000])
def test_a_miss_is_an_error_unless_the_id_came_from_a_body(model_id):
    target = TEAM.target(model_id, "openai")
    assert target is None or (target.model_id, target.catalog_id) == (model_id, "")
    assert refusal_of(TEAM.target, model_id).reason in ("NO_SUCH_PROVIDER", "INVALID_FIELD")


def test_a_body_keeps_its_limits_when_the_config_closes_its_provider():
    registry = registry_of({"providers": {"openai": {"languageModels": {"a": "openai:m"}}}})
    assert registry.target("gpt-5", "openai").max_input_tokens == 272_000


def test_a_newer_catalog_adds_and_replaces_rows(tmp_path):
    config = tmp_path / "models.yaml"
    config.write_text("catalog: newer.json")
    table = {
        "sample_spec": {"max_input_tokens": "words"},
        "gpt-9": NEW_ROW,
        "gpt-5": NEW_ROW,
        "x": {},
    }
    (tmp_path / "newer.json").write_text(json.dumps(table), encoding="utf-8-sig")
    registry = load(config)
    limits = [
        resolve(registry, f"openai:{name}").max_input_tokens
        for name in ("gpt-9", "gpt-5", "gpt-4o")
    ]
    assert limits == [7, 7, 128_000]


@pytest.mark.parametrize("content", [None, "", "[]", "{}", '{"m": {"max_input_tokens": "many"}}'])
def test_a_catalog_that_cannot_be_used_is_refused(tmp_path, content):
    config = tmp_path / "models.yaml"
    config.write_text("providers:\ncatalog: newer.json")
    if content is not None:
        (tmp_path / "newer.json").write_text(content)
    with pytest.raises(ConfigError, match=r'models\.yaml:2: catalog names "newer\.json"'):
        load(config)


def test_the_snapshot_is_rebuilt_from_a_wheel_with_its_licence(tmp_path):
    wheel = tmp_path / "litellm-9.0-py3-none-any.whl"
    table = {"gpt-9": NEW_ROW | {"source": "unused"}, "finder": {"mode": "search"}}
    with ZipFile(wheel, "w") as archive:
        archive.writestr("litellm/model_prices_and_context_window_backup.json", json.dumps(table))
        archive.writestr("litellm-9.0.dist-info/licenses/LICENSE", "The licence")
    script = EXAMPLE.parents[1] / "scripts" / "build_catalog.py"
    corrections = tmp_path / "corrections.toml"
    corrections.write_text(
        """correction = [
          {source = "Wrong", rows = ["gpt-9"], set = {max_input_tokens = 8}},
          {source = "Missing", like = {gpt-10 = "gpt-9"}},
          {source = "Mended since", like = {gpt-9 = "gpt-10"}},
        ]"""
    )
    words = [sys.executable, script, wheel, "--into", tmp_path, "--corrections", corrections]
    said = subprocess.check_output(words, text=True)
    assert said.splitlines()[:-1] == ["No longer needed: Mended since"]
    assert json.loads(gzip.decompress((tmp_path / "catalog.json.gz").read_bytes())) == {
        name: NEW_ROW | {"max_input_tokens": 8} for name in ("gpt-9", "gpt-10")
    }
    assert (tmp_path / "NOTICE").read_text().endswith("The licence")


def test_every_listed_id_resolves_to_what_is_listed():
    models = list(listed(TEAM, page_size=1000))
    assert {model.provider for model in models} == {*BUILT_IN, "local"}
    for model in models:
        answer = resolve(TEAM, model.id, KIND_NAMES[model.kind])
        assert (answer.provider, answer.model_id, answer.facts) == (
            model.provider,
            model.model_id,
            model.facts,
        )


def test_pages_hold_each_model_once_with_aliases_first():
    whole = list_models(TEAM, list_request(kind="embedding", page_size=1000))
    assert list(listed(TEAM, kind="embedding", page_size=7)) == list(whole.models)
    assert whole.total_size == len({model.id for model in whole.models}) > 20
    assert [model.id for model in whole.models if model.alias] == ["my-openai:small", "team:search"]
    assert whole.models[1].alias


def test_filters_combine():
    models = listed(TEAM, "team", "language", "vision")
    assert [model.id[5:] for model in models] == [
        "chat",
        "classify",
        "coder",
        "eu",
        "fast",
        "research",
    ]


def test_a_page_token_outlives_a_reload():
    before = registry_of(with_aliases(b="openai:m", c="openai:m", d="openai:m"))
    after = registry_of(with_aliases(a="openai:m", b="openai:m", d="openai:m"))
    token = list_models(before, list_request("my", page_size=2)).next_page_token
    assert [model.id for model in listed(after, "my", page_token=token)] == ["my:d"]


def test_models_that_the_config_hides_are_not_listed():
    registry = registry_of({"providers": {"openai": {"languageModels": {"gpt-5": "openai:gpt-5"}}}})
    assert [model.id for model in listed(registry, "openai")] == ["openai:gpt-5"]


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"provider": "opnai"}, "NO_SUCH_PROVIDER"),
        ({"capability": "visoin"}, "INVALID_FIELD"),
        ({"kind": 99}, "INVALID_FIELD"),
        ({"page_token": "é"}, "INVALID_FIELD"),
        ({"page_token": "e30="}, "INVALID_FIELD"),
    ],
)
def test_a_mistyped_filter_is_an_error_and_not_an_empty_list(fields, reason):
    assert refusal_of(list_models, TEAM, pb.ListModelsRequest(**fields)).reason == reason
