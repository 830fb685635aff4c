"""Each recipe runs as it is written, and keeps a long tool loop going through every failure."""

import ast
import functools
import importlib.util
import os
import re
from pathlib import Path

import pytest

from tests.docs import loops
from tests.mock.chaos import Chaos
from tests.mock.provider import Provider, read
from tests.support.data import ROOT
from tests.support.serving import serving

PAGE = (ROOT / "docs" / "recipes" / "python.md").read_text(encoding="utf-8")
SDKS = {
    loops.openai_chat: "OpenAI",
    loops.openai_responses: "OpenAI",
    loops.anthropic: "Anthropic",
    loops.google: "Google",
}
PEERS = {
    loops.boto3: "boto3",
    loops.langchain: "LangChain with OpenAI",
    loops.langchain_anthropic: "LangChain with Anthropic",
    loops.langchain_google: "LangChain with Google",
    loops.pydantic_ai: "pydantic-ai",
    loops.openai_agents: "OpenAI Agents SDK",
    loops.strands: "Strands Agents",
}
RECIPES = SDKS | PEERS
KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GOOGLE_API_KEY", "AWS_ACCESS_KEY_ID")
_SDK_VARIABLE = "(OPENAI|ANTHROPIC|GOOGLE|GEMINI|AWS)_"
OFFLINE = {
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_SECRET_ACCESS_KEY": "dummy",
    "HF_HUB_OFFLINE": "1",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "no_proxy": "127.0.0.1",
}

each_recipe = pytest.mark.parametrize(
    "loop",
    [pytest.param(loop, marks=[pytest.mark.peers] * (loop in PEERS)) for loop in RECIPES],
    ids=lambda loop: loop.__name__,
)


def code(heading):
    return re.search(rf"^## {heading}\n.*?```python\n(.*?)```", PAGE, re.S | re.M)[1]


def point_at(url, key, patch):
    """Have every SDK that is made from now on call `url` with `key`, and nothing else."""
    for name in [name for name in os.environ if re.match(_SDK_VARIABLE, name)]:
        patch.delenv(name)
    urls = dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), f"{url}/v1")
    urls |= dict.fromkeys(("ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL", "AWS_ENDPOINT_URL"), url)
    for name, value in (OFFLINE | urls | dict.fromkeys(KEYS, key)).items():
        patch.setenv(name, value)
    if spec := importlib.util.find_spec("litellm"):
        tokenizers = Path(spec.origin).parent / "litellm_core_utils" / "tokenizers"
        patch.setenv("TIKTOKEN_CACHE_DIR", str(tokenizers))
        patch.setattr("boto3.DEFAULT_SESSION", None)  # It keeps the first key that it finds.


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    path = tmp_path_factory.mktemp("recipes") / "models.yaml"
    path.write_text(re.search(r"```yaml\n(.*?)```", PAGE, re.S)[1])
    with serving("--config", path) as server:
        yield server


@each_recipe
def test_a_recipe_runs_as_it_is_written(loop, served, monkeypatch):
    with Provider(steps=1) as provider:
        point_at(provider.url, f"key-{loop.__name__}", monkeypatch)
        exec(code(RECIPES[loop]).replace("127.0.0.1:50051", served.address), {"read": read})
    assert {seen.status for seen in provider.seen} == {200}
    assert provider.seen[0].model in re.findall(
        r"(?:openai|anthropic|google|bedrock):([\w.-]+)", PAGE
    )


def key_of(loop, streamed):
    return f"key-{loop.__name__}-{streamed}"


@functools.cache
def played(with_peers):
    """One schedule for many loops, since most of its time is spent waiting."""

    def play(loop, streamed):
        names = {"read": read, "key": key_of(loop, streamed)}
        point_at(chaos.url, names["key"], patch)
        recipe = ast.parse(code(RECIPES[loop]).replace("127.0.0.1:50051", chaos.address))
        recipe.body.pop()  # The loop takes the place of its one call.
        exec(compile(recipe, "python.md", "exec"), names)
        assert loop(streamed, **names) == "Done"

    with Chaos() as chaos, pytest.MonkeyPatch.context() as patch:
        errors = chaos.play(
            {
                key_of(loop, streamed): functools.partial(play, loop, streamed)
                for loop in (PEERS if with_peers else SDKS)
                for streamed in (False, True)
            }
        )
    return chaos, errors


@pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])
@each_recipe
def test_no_call_of_a_long_loop_fails_or_waits_whatever_happens(loop, streamed):
    chaos, errors = played(loop in PEERS)
    key = key_of(loop, streamed)
    if errors[key]:
        raise errors[key]
    chaos.check(key)
    assert {seen.streamed for seen in chaos.provider.seen if seen.key == key} == {streamed}
