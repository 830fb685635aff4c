"""The recipe for smolagents fits a long run of either agent to the alias's budget.

It stands apart from the other recipes because these agents have a protocol of their own: they bring
a system prompt, send outputs as user messages, and stop only at a call of `final_answer`.
"""

import json

import pytest

from tests.docs.test_recipes import code, point_at
from tests.mock import chaos, provider
from tests.mock.apis import TEXT, Chat
from tests.support.serving import serving

pytestmark = pytest.mark.peers


def read(page: int) -> str:
    """Read a page of the book.

    Args:
        page: Its number. smolagents refuses a tool whose arguments are not described.
    """
    return provider.read(page)


class CallsTools(Chat):
    def answer(self, model, page):
        answer = super().answer(model, page or 1)
        if not page:
            (call,) = answer["choices"][0]["message"]["tool_calls"]
            call["function"] = {"name": "final_answer", "arguments": json.dumps({"answer": TEXT})}
        return answer


class WritesCode(Chat):
    def answer(self, model, page):
        answer = super().answer(model, 0)
        line = f"print(read(page={page}))" if page else f"final_answer({TEXT!r})"
        answer["choices"][0]["message"]["content"] = f"<code>\n{line}\n</code>"
        return answer


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    path = tmp_path_factory.mktemp("smolagents") / "models.yaml"
    path.write_text(chaos.config())
    with serving("--config", path) as server:
        yield server


@pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize(
    ("agent", "api"), [("ToolCallingAgent", CallsTools()), ("CodeAgent", WritesCode())]
)
def test_a_long_run_fits_and_keeps_its_task(agent, api, streamed, served, monkeypatch):
    recipe = code("smolagents").replace("127.0.0.1:50051", served.address)
    recipe = recipe.replace("ToolCallingAgent", agent)
    recipe = recipe.replace("], model)", f"], model, max_steps=60, stream_outputs={streamed})")
    names = {"read": read}
    monkeypatch.setattr(provider, "APIS", [api])
    with provider.Provider(max_bytes=25_000) as mock:
        point_at(mock.url, "dummy", monkeypatch)
        exec(recipe, names)

    assert names["answer"] == TEXT
    assert [(seen.status, seen.streamed) for seen in mock.seen] == [(200, streamed)] * 51
    for seen in mock.seen[1:]:
        assert b"Read the book." in seen.raw
        assert seen.raw.count(f"page {seen.step} row of data".encode()) == 100
        assert "stop" not in seen.body
