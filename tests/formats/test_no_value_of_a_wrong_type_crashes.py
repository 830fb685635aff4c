"""Each field of the recorded requests, given a value of each other type, is taken or refused."""

import contextlib
import json

from callprep.options import FORMATS, prune_options
from callprep.v1.prepare_pb2 import PrepareCallRequest
from callprep_server.errors import Refusal
from tests.support.data import accepted_requests
from tests.support.pruner import service

VALUES = (5, "x", [], [5], [[]], {}, {"type": []}, None, True)
FREE_FORM = ("properties", "$defs", "args", "input_schema", "parameters", "response")


def places(holder, shape=()):
    """Each value's holder and key, with what is alike for all values in such a place."""
    is_object = type(holder) is dict
    for key in holder if is_object else range(len(holder)):
        inner = (*shape, str(holder.get("type")), key) if is_object else (*shape, "[]")
        yield holder, key, inner
        if type(holder[key]) in (dict, list) and key not in FREE_FORM:
            yield from places(holder[key], inner)


def test_the_answer_is_never_an_internal_error():
    seen = set()
    for row in accepted_requests():
        if len(text := json.dumps(row["request"])) > 30_000:
            continue
        body, options = json.loads(text), prune_options(model=row["model"], max_input_tokens=99_999)
        for holder, key, shape in list(places(body, (row["format"],))):
            original = holder[key]
            for holder[key] in () if shape in seen else VALUES:
                request = PrepareCallRequest(
                    json=json.dumps(body), format=FORMATS[row["format"]], options=options
                )
                with contextlib.suppress(Refusal):
                    service().prepare_call(request.SerializeToString())
            holder[key] = original
            seen.add(shape)
    assert len(seen) > 500
