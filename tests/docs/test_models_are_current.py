"""No example names a model that is deprecated, or is due to be.

Any date in the catalog counts, past or future, so the outcome changes with the catalog and never
with the clock. Clouds give every model an end date at its launch, so only its maker's counts.
"""

import re

import pytest
from anthropic.resources.messages import DEPRECATED_MODELS

from callprep import Client
from tests.docs.test_docs import PAGES, name, text
from tests.support.data import ROOT

# Its models are part of each measurement's method.
MEASUREMENTS = ROOT / "docs/reference/fitting.md"
FILES = sorted({*PAGES, *ROOT.glob("examples/*.*")} - {MEASUREMENTS})


@pytest.fixture(scope="module")
def deprecated():
    with Client.embedded() as client:
        return {*DEPRECATED_MODELS} | {
            model.model_id
            for maker in ("openai", "anthropic", "google", "cohere")
            for model in client.list_models(provider=maker)
            if model.facts.deprecation_date
        }


def named_in(text, models):
    """Also within a cloud's id, such as `us.anthropic.claude-sonnet-4-5-20250929-v1:0`."""
    pattern = "|".join(map(re.escape, models))
    return re.findall(rf"(?<![\w-])({pattern})(?:-v\d)?(?![\w-]|\.\w)", text)


def test_a_deprecated_model_is_told_from_a_current_one(deprecated):
    sample = "openai:gpt-5-mini, gpt-5.5, us.anthropic.claude-sonnet-4-5-20250929-v1:0"
    assert named_in(sample, deprecated) == ["gpt-5-mini", "claude-sonnet-4-5-20250929"]


@pytest.mark.parametrize("file", FILES, ids=name)
def test_no_example_names_a_deprecated_model(file, deprecated):
    assert not named_in(text(file), deprecated)
