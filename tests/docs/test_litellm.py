"""LiteLLM's real proxy, set up by the recipe, has every route fitted."""

import re
import socket
import subprocess
from types import SimpleNamespace

import pytest

from tests.docs.test_recipes import OFFLINE, PAGE
from tests.mock.provider import Provider
from tests.proxy.rig import ask, config, proxying
from tests.support.data import ROOT
from tests.support.serving import eventually

pytestmark = pytest.mark.litellm
VENV = ROOT / ".tools" / "litellm"
KEY, PORT = "sk-dummy-key-of-litellm", 4000
TURNS = [f"Turn {number}: " + "a row of data " * 100 for number in range(61)]
CHAT = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(TURNS)]
CONTENTS = [
    {"role": ("user", "model")[at % 2], "parts": [{"text": text}]} for at, text in enumerate(TURNS)
]
BODIES = {
    "/v1/chat/completions": {"messages": CHAT},
    "/v1/responses": {"input": CHAT},
    "/v1/messages": {"messages": CHAT, "max_tokens": 100},
}


class Google(Provider):
    def answer(self, seen):
        """LiteLLM repeats the URL's model in a `generateContent` body, which the mock refuses."""
        seen.raw = re.sub(rb'"model": ?"gemini-3.8-flash", ?', b"", seen.raw)
        return super().answer(seen)


@pytest.fixture(scope="module")
def provider(tmp_path_factory):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run `make test-litellm`"
    home = tmp_path_factory.mktemp("litellm")
    (home / "litellm.yaml").write_text(re.findall(r"```yaml\n(.*?)```", PAGE, re.S)[-1])
    keys = dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"), "dummy")
    env = OFFLINE | keys | {"HOME": str(home), "LITELLM_MASTER_KEY": KEY}
    words = [VENV / "bin/litellm", "--config", "litellm.yaml", "--host=127.0.0.1", f"--port={PORT}"]

    def is_up():
        assert litellm.poll() is None, "LiteLLM did not start"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", PORT)) == 0

    with Google(steps=0, max_bytes=30_000) as mock:
        flags = ["--config", config(home, mock.url), "--listen", "127.0.0.1:8787"]
        with (
            proxying(*flags, "--max-input-tokens", 5000),
            subprocess.Popen(words, env=env, cwd=home) as litellm,
        ):
            try:
                eventually(is_up, 180)
                yield mock
            finally:
                litellm.kill()


def check(provider, path, body):
    del provider.seen[:]
    headers = {"content-type": "application/json", "authorization": f"Bearer {KEY}"}
    headers |= {"x-api-key": KEY, "x-goog-api-key": KEY}
    answer = ask(SimpleNamespace(address=f"127.0.0.1:{PORT}"), path, body, headers)
    assert (answer.status, b"Done" in answer.body) == (200, True), answer.body[:500]
    (seen,) = provider.seen
    assert b"Turn 0:" in seen.raw
    assert b"Turn 60:" in seen.raw


@pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("model", ["gpt", "claude", "gemini"])
@pytest.mark.parametrize("path", [*BODIES, "generateContent"])
def test_each_route_is_fitted_for_each_provider(provider, path, model, streamed):
    if path in BODIES:
        check(provider, path, BODIES[path] | {"model": model, "stream": streamed})
    else:
        action = "streamGenerateContent?alt=sse" if streamed else path
        check(provider, f"/v1beta/models/{model}:{action}", {"contents": CONTENTS})


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/openai/v1/chat/completions", {"model": "gpt-6-luna", "messages": CHAT}),
        ("/anthropic/v1/messages", {"model": "claude-sonnet-5-5", **BODIES["/v1/messages"]}),
        ("/gemini/v1beta/models/gemini-3.8-flash:generateContent", {"contents": CONTENTS}),
    ],
    ids=["openai", "anthropic", "gemini"],
)
def test_each_pass_through_route_is_fitted(provider, path, body):
    check(provider, path, body)
