"""The docs' Python examples run, and their links lead somewhere."""

import re
import subprocess
import sys

import pytest

from tests.support.data import ROOT
from tests.support.serving import serving

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("client/*/README.md")])
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
# Their examples call a provider, so `test_paths.py` and `test_recipes.py` run them against a mock.
CALL_PROVIDERS = [ROOT / "docs/applications.md", ROOT / "docs/recipes/python.md"]
LINK = re.compile(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)")


def text(page):
    return page.read_text(encoding="utf-8")


def name(page):
    return str(page.relative_to(ROOT))


@pytest.fixture(scope="module")
def example_server():
    with serving("--config", str(ROOT / "examples" / "models.yaml")) as server:
        yield server


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if EXAMPLE.search(text(page)) and page not in CALL_PROVIDERS],
    ids=name,
)
def test_the_examples_of_a_page_run(page, example_server):
    code = "\n".join(EXAMPLE.findall(text(page))).replace("127.0.0.1:50051", example_server.address)
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_the_links_of_a_page_lead_somewhere(page):
    for path, anchor in LINK.findall(text(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", text(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
