"""Load configs from text, and ask them questions as a client does."""

import json
from pathlib import Path
from textwrap import dedent

import pytest

from callprep.models import ResolvedModel, resolve_request
from callprep_server.errors import Refusal
from callprep_server.registry import ConfigError, load
from callprep_server.service.models import resolve_model

EXAMPLE = Path(__file__).parents[2] / "examples" / "models.yaml"
FIRST_RELEASE = Path(__file__).parent / "config" / "first_release.yaml"


def registry_of(config):
    """The registry of a config given as YAML text, as bytes or as a dict."""
    if isinstance(config, dict):
        config = json.dumps(config, indent=1)
    source = dedent(config).lstrip("\n").encode() if isinstance(config, str) else config
    return load(Path("models.yaml"), lambda path, limit: source)


def problems_of(config):
    with pytest.raises(ConfigError) as caught:
        registry_of(config)
    return caught.value.problems


def with_aliases(table="languageModels", /, **aliases):
    """A config whose one provider, `my`, has these aliases."""
    return {"providers": {"my": {table: aliases}}}


def resolve(registry, *args, **keywords):
    return ResolvedModel.from_proto(resolve_model(registry, resolve_request(*args, **keywords)))


def refusal_of(call, *args, **keywords):
    with pytest.raises(Refusal) as caught:
        call(*args, **keywords)
    return caught.value
