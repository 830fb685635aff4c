"""A format makes only the edits that it knows, so a new kind is never lost or taken for another."""

import pytest

from callprep.v1 import pruning_pb2 as pb
from callprep_server.codec.format import UnknownEdit
from callprep_server.pruning.edits import Edit, PartEdit
from callprep_server.pruning.engine import Engine
from tests.support.channels import formats
from tests.support.histories.sketch import draw
from tests.support.pruner import prune


class Translate(PartEdit, frozen=True):
    action = pb.ACTION_SHORTEN


class Merge(Edit, frozen=True):
    action = pb.ACTION_MOVE_RESULTS_FIRST


@formats()
@pytest.mark.parametrize("kind", [Translate, Merge])
@pytest.mark.parametrize("index", [0, 1, 2], ids=["user", "call", "result"])
def test_an_edit_that_no_format_knows_stops_the_call(route, typed, kind, index, monkeypatch):
    def run(engine):
        part = engine.outline.messages[index].parts[:1] if kind is Translate else []
        engine.outcome.edits[index] = [kind(pb.CAUSE_ORDER, *part)]
        return [index]

    monkeypatch.setattr(Engine, "run", run)
    with pytest.raises(UnknownEdit, match=kind.__name__):
        prune(route, draw(route, "user:go | call:1 | result:1"), typed=typed)
