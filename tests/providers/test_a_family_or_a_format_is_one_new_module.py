"""The steps that CONTRIBUTING.md gives are all that it takes."""

import json

import pytest

from callprep.v1 import pruning_pb2 as pb
from callprep_server import providers
from callprep_server.codec import detection
from callprep_server.formats.openai_chat import OpenAiChat
from callprep_server.service import Service
from tests.registry.configs import registry_of
from tests.support.calls import CHAT, send, user
from tests.support.pruner import new_service

FAMILY = """
import re

from callprep_server.providers.family import Family
from callprep_server.tokens.costs import UNKNOWN_MODEL

NAME = re.compile("heron")


def family(model_id):
    return Family("heron", "heron-api", UNKNOWN_MODEL, lambda route: {"alternates_roles": True})
"""


@pytest.fixture
def heron(tmp_path, monkeypatch):
    (tmp_path / "heron.py").write_text(FAMILY)
    monkeypatch.setattr(providers, "__path__", [*providers.__path__, str(tmp_path)])
    providers._modules.cache_clear()
    yield
    providers._modules.cache_clear()


def test_a_new_familys_rules_hold_and_a_config_can_name_it(heron):
    registry = registry_of({"models": {"house": {"family": "heron"}}})
    for format, model in [(CHAT, "heron-2"), (CHAT, "house"), ("ai-sdk", "acme/heron-2")]:
        answer = send(
            [user("a"), user("b")], format, through=Service(lambda: registry), model=model
        )
        assert json.loads(answer.json) == [user("a\n\nb")]


def test_a_new_format_needs_no_row_of_rules(monkeypatch):
    class Heron(OpenAiChat):
        name = api = "heron-api"

    detection.json_formats()
    monkeypatch.setattr(detection, "json_format", lambda number: Heron)
    body = json.dumps({"model": "house", "messages": [user("a")]})
    request = pb.PruneJsonRequest(json=body, format=pb.FORMAT_OPENAI_CHAT).SerializeToString()
    answer = pb.PruneJsonResponse.FromString(new_service().prune_json(request).payload)
    assert (answer.report.profile, json.loads(answer.json)) == ("heron-api", json.loads(body))
