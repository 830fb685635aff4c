# ruff: noqa: E501 - Messages and configs read best unbroken.
import json
import random
import re
import subprocess
import sys

import jsonschema
import pytest
import yaml

from callprep.options import Options
from callprep_server.registry import ConfigError, load
from callprep_server.registry.config.references import MAX_FALLBACKS
from callprep_server.registry.config.schema import PRUNE
from callprep_server.registry.config.shapes import snake_case
from tests.registry.configs import EXAMPLE, problems_of, registry_of, resolve, with_aliases

ROOT = EXAMPLE.parents[1]
TEXT = EXAMPLE.read_text()
DATA = yaml.safe_load(TEXT)
SNAKE = re.sub(
    r"\b(?!reasoningEffort)[a-z]+([A-Z][a-z]+)+(?=:)", lambda key: snake_case(key[0]), TEXT
)
SCHEMA = json.loads((ROOT / "docs" / "config.schema.json").read_text())


@pytest.mark.parametrize(
    "source",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("\n", "\r\n").encode(),
        f"---\n{TEXT}\n---\n".encode(),
        SNAKE.encode(),
        TEXT.replace("baseUrl", "baseURL").replace("openai-chat", "OpenAI-Chat").encode(),
        TEXT.replace("150000", "150_000").replace("fitWindow: true", "fitWindow: yes").encode(),
        f"{TEXT}settings:\nmiddleware: ~\n".replace(
            "    files:", "    imageModels:\n    files:"
        ).encode(),
        json.dumps(DATA, indent="\t").encode("utf-8-sig"),
        json.dumps(DATA, separators=(",", ":")).encode(),
    ],
    ids=range(10),
)
def test_a_file_means_the_same_however_it_is_saved(source):
    assert registry_of(source).revision == load(EXAMPLE).revision


def test_names_and_ids_stay_the_text_that_was_typed():
    names = ["no", "4.10", "2024-08-06", "null", "010", "1e3", "on", "1:30"]
    lines = "".join(f"      {name}: {name if name != 'null' else repr(name)}\n" for name in names)
    registry = registry_of(
        f"defaultProvider: ollama\nproviders:\n  my:\n    languageModels:\n{lines}".replace(
            "1:30\n", "ollama:1:30\n"
        )
    )
    assert [resolve(registry, f"my:{name}").model_id for name in names] == names


def test_provider_options_and_headers_stay_as_typed():
    registry = registry_of("""
        settings:
          headers: {anthropic-version: 2023-06-01, x-level: 1.10}
          stop_sequences: [no, 007]
          provider_options:
            my_host: {top_k: 1, topK: 1.0, 4.10: no, day: 2024-08-06, a: 1e-3, b: null, c: "1", d: False}
    """)
    options = {
        "top_k": 1,
        "topK": 1.0,
        "4.10": "no",
        "day": "2024-08-06",
        "a": 0.001,
        "b": None,
        "c": "1",
        "d": False,
    }
    assert json.dumps(resolve(registry, "openai:m").settings) == json.dumps(
        {
            "stopSequences": ["no", "007"],
            "headers": {"anthropic-version": "2023-06-01", "x-level": "1.10"},
            "providerOptions": {"my_host": options},
        }
    )


def test_json_escapes_are_read_as_json_reads_them():
    text = "😀 \\ud83d\\ude00 \\😀 /"
    assert (
        resolve(registry_of({"instructions": text}), "openai:m").instructions[0]["content"] == text
    )


def test_a_blank_setting_is_absent_and_only_null_cancels():
    registry = registry_of("""
        settings:
          headers:
          seed: null
        providers: {my: {languageModels: {x: {model: "openai:m", settings: {headers: {a: b}, seed: 1}}}}}
    """)
    assert resolve(registry, "my:x").settings == {"headers": {"a": "b"}, "seed": None}


def test_every_problem_is_listed_once_with_its_line():
    assert problems_of("""
        defaultProvider: my
        providers:
          my:
            language_models:
              fast: opnai:gpt-5-mini
              via-fast: my:fast
              a: my:b
              b: a
              small: openai:text-embedding-3-small
              hot:
                model: openai:m
                temperature: 1
                settings: {topP: high}
              hot: openai:m
              blank:
              via-blank: my:blank
              old: {model: "openai:m", prune: {toolCalls: before-last-two-messages}}
            fallback_provider: other
          other: {fallbackProvider: my}
          "a:b": {api: openai-chat}
        seperator: "/"
    """) == [
        f"models.yaml:{text}"
        for text in (
            '5: my.languageModels.fast points to "opnai:gpt-5-mini", but there is no provider "opnai". Did you mean "openai"?',
            '7: my.languageModels.a is part of a cycle: "my:a" -> "my:b" -> "my:a"',
            '9: my.languageModels.small points to "openai:text-embedding-3-small", but "text-embedding-3-small" is a model of the kind embedding, not language.',
            "12: my.language_models.hot.temperature is not a known key here. It belongs under settings",
            "13: my.language_models.hot.settings.topP must be a number",
            '14: duplicate key "hot", first on line 10',
            '15: my.language_models.blank needs "model" or "split"',
            "17: my.language_models.old.prune.toolCalls is wrong: 'before-last-two-messages' is not all, before-last-message or before-last-N-messages with N in digits",
            '19: other.fallbackProvider closes a cycle: "my" -> "other" -> "my"',
            '20: a:b holds the separator ":", so no id can name it',
            '20: a:b is an endpoint, so it needs "baseUrl"',
            '21: seperator is not a known key. Did you mean "separator"?',
        )
    ]


@pytest.mark.parametrize(
    ("config", "problem"),
    [
        ("", ":1: the file is empty"),
        ("# providers:\n", ":1: the file is empty"),
        ("- a", "is not a mapping"),
        ("providers:\n\tmy: {}", ":2: not valid YAML.*Line 2 has a tab"),
        ("separator:\xa0x\n\nproviders:", "Line 1 has a no-break space"),
        ("```yaml\nproviders:\n```", "Markdown fence"),
        (b"\n\nx-a: caf\xe9\n", ":3: not plain text in UTF-8"),
        ("providers:\n---\nsettings: {}", "second YAML document"),
        ("separator: !env X", "tag"),
        ("x-a: &a [*a]", "no anchor"),
        ("x-a: " + "[" * 100_000, "nest(ed|ing)"),
        ("x-a:\n" + "- " * 100_000, "nested more than"),
        ("settings: {providerOptions: {openai: {store:false}}}", "space after its colon"),
        ("separator: ''", "separator must have 1 to"),
        ("defaultProvider: nobody", 'no provider "nobody"'),
        ("settings: {seed: '1'}", "without quotes"),
        ("settings: {topP: 1, top_p: 1}", 'repeats the key "topP"'),
        ("settings: {headers: {X-A: a, x-a: b}}", 'repeats the header "X-A"'),
        ("middleware: [extractReasoning]", 'needs "tagName"'),
        ("middleware: [{type: logging}]", "must have a type among"),
        ("models: {'openai:': {}}", "must name a provider and a model"),
        ("models: {'openai:m': {catalogId: gpt-6-astar}}", 'Did you mean "gpt-6-astra"'),
        ("providers: {my: {files: openai}}\nmodels: {'my:x': {}}", "on the alias"),
        ("providers: {my: {api: anthropic, baseUrl: 'localhost:80'}}", "http or https URL"),
        ("providers: {my: {fallbackProvider: my}}", "cycle"),
        ("providers: {my: {fallbackProvider: nobody, languageModels: {a: 'my:b'}}}", "no provider"),
        ("providers: {a: {files: b}, b: {fallbackProvider: a}}", "cycle"),
        ("providers: {a: {languageModels: {x: 'b:x'}}, b: {fallbackProvider: a}}", "cycle"),
        ("providers: {my: {skills: google}}", '"google" takes no skills'),
        ("providers: {my: {languageModels: {a: fast}}}", "vendor/model"),
        ("providers: {my: {imageModels: {a: 'anthropic:x'}}}", "offers no image models"),
        (
            "providers: {my: {evaluationModels: {a: 'openai:m'}, decisionModels: {a: 'openai:m'}}}",
            "too",
        ),
        (TEXT.replace("model: my-openai:gpt-6-astra", "model: my-openai:small"), "kind embedding"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_fault_gets_one_message_that_names_it(config, problem):
    (only,) = problems_of(config)
    assert re.search(problem, only)


def test_a_missing_file_is_a_config_error(tmp_path):
    with pytest.raises(ConfigError, match=r"gone\.yaml: cannot be read: No such file"):
        load(tmp_path / "gone.yaml")


def test_control_characters_in_a_file_do_not_reach_the_terminal():
    problems = problems_of({"providers": {"a\x1b[2J\n": {"b\x07": 1, "fallbackProvider": "c"}}})
    assert len(problems) == 3
    assert all(problem.isprintable() for problem in problems)


def test_warnings_name_deprecated_models_and_what_has_no_effect():
    registry = registry_of("""
        instructions: Be brief.
        providers:
          google:
          my: {languageModels: {old: "openai:gpt-5-mini",
               own: {model: "openai:m", instructions: Unused}}}
    """)
    assert [warning.partition(" warning: ")[::2] for warning in registry.warnings] == [
        ("models.yaml:3:", "google offers no model, and hides the built-in provider"),
        (
            "models.yaml:4:",
            'my.languageModels.old leads to "openai:gpt-5-mini", deprecated from 2026-12-11. Its successor is "gpt-6.1-terra"',
        ),
        (
            "models.yaml:5:",
            "my.languageModels.own.instructions are never used, since the registry-wide instructions come first",
        ),
    ]


@pytest.mark.parametrize("level", ["[{0}, {0}, {0}, {0}]", "{{<<: [{0}, {0}, {0}, {0}]}}"])
def test_anchors_that_multiply_are_refused_unexpanded(level):
    lines = [f"x-{n + 1}: &a{n + 1} " + level.format(f"*a{n}") for n in range(40)]
    (problem,) = problems_of("\n".join(["x-0: &a0 {a: b}", *lines]))
    assert "counting each use of an anchor" in problem


def test_a_chain_of_any_length_resolves_and_a_long_cycle_is_one_short_problem():
    chain = {
        f"a{n}": {"model": f"my:a{n + 1}", "settings": {"headers": {f"h{n}": "v"}}}
        for n in range(2000)
    }
    model = resolve(registry_of(with_aliases(**chain, a2000="openai:m")), "my:a0")
    assert (model.model_id, len(model.path), len(model.settings["headers"])) == ("m", 2002, 2000)
    (problem,) = problems_of(with_aliases(**chain, a2000="my:a0"))
    assert "1,993 more" in problem


def test_fallbacks_have_a_limit():
    def chain(length):
        onward = [*(f"p{n}" for n in range(1, length)), "openai"]
        return {"providers": {f"p{n}": {"fallbackProvider": each} for n, each in enumerate(onward)}}

    assert resolve(registry_of(chain(MAX_FALLBACKS)), "p0:m").provider == "openai"
    (problem,) = problems_of(chain(MAX_FALLBACKS + 1))
    assert f"more than {MAX_FALLBACKS} fallbacks" in problem


def count_calls(work):
    """Work done, as a figure that does not depend on the clock."""
    calls = []
    sys.setprofile(lambda frame, event, argument: calls.append(None))
    try:
        work()
    finally:
        sys.setprofile(None)
    return len(calls)


@pytest.mark.parametrize("target", ["openai:m{}", "my:a{}", "my:gone{}"])
def test_ten_times_the_aliases_is_ten_times_the_work_to_load(target):
    def work(count):
        config = with_aliases(
            **{f"a{n + 1}": target.format(n) for n in range(count)}, a0="openai:m"
        )
        return count_calls(lambda: (problems_of if "gone" in target else registry_of)(config))

    work(1)  # Reads the catalog.
    assert work(2000) < 10.5 * work(200)


def test_resolving_is_the_same_work_among_10_000_aliases_as_among_10():
    def work(count):
        registry = registry_of(with_aliases(**{f"a{n}": "openai:gpt-6-luna" for n in range(count)}))
        resolve(registry, "my:a1")
        return count_calls(lambda: resolve(registry, "my:a9"))

    assert work(10_000) == work(10)


def test_a_damaged_config_either_works_or_is_refused():
    def places(value):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            if isinstance(value[key], dict | list):
                yield from places(value[key])

    junk = [
        None,
        "",
        "x",
        "my-openai",
        "team:chat",
        0,
        -1,
        1e99,
        True,
        [],
        [None],
        [[]],
        {},
        {"a": None},
    ]
    generator = random.Random(0)
    refused = 0
    for _ in range(400):
        config = json.loads(json.dumps(DATA))
        for holder, key in generator.sample(list(places(config)), 2):
            holder[key] = generator.choice(junk)
        try:
            registry = registry_of(config)
        except ConfigError:
            refused += 1
            continue
        for alias in registry.branches:
            assert resolve(registry, alias.id, alias.kind).provider
    assert 200 < refused < 400


def test_an_alias_can_set_every_option_that_is_a_policy():
    assert set(map(snake_case, PRUNE.keys)) == set(Options.__annotations__) - {
        "model",
        "explain",
        "routing_key",
    }


def test_the_schema_and_the_reference_are_up_to_date():
    subprocess.run(
        [sys.executable, ROOT / "scripts" / "config_reference.py", "--check"], check=True
    )


@pytest.mark.parametrize(
    "text", [TEXT, SNAKE, "providers: {my: }\nsettings: {seed: null}"], ids=range(3)
)
def test_the_schema_accepts_what_the_loader_does(text):
    assert registry_of(text).revision
    jsonschema.validate(yaml.safe_load(text), SCHEMA)


@pytest.mark.parametrize(
    "config",
    [
        {"provider": {}},
        {"settings": {"top_k": 0.5}},
        with_aliases(a={}),
        {"middleware": ["extractReasoning"]},
    ],
)
def test_the_schema_refuses_what_the_loader_does(config):
    assert problems_of(config)
    assert not jsonschema.Draft202012Validator(SCHEMA).is_valid(config)
