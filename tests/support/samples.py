"""Sample values of the SDKs' own types, so that a new release brings its new blocks to the tests.

A type gives one sample for each member of each union within it. Free text is `TEXT`.
"""

import collections.abc
import enum
import re
import types
import typing

import pydantic
import typing_extensions

from tests.support.histories.writing import PNG

TEXT = "rye"
# These tie a block to others or to a feature of the request, which a sample does not have.
_LEFT_OUT = {"cache_control", "caller", "approval_request_id", "will_continue", "is_error"}
_PREFERRED = ("completed", "image/png")
_NO_TEXT = re.compile(r"(^|_)ids?$|[a-z]Id$")


def samples(kind, name="", depth=0):
    """The samples of a `TypedDict`, a pydantic model or any type that those are made of."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is typing.Literal:
        return [next((value for value in arguments if value in _PREFERRED), arguments[0])]
    if origin in (typing.Union, types.UnionType):
        return [value for member in arguments for value in samples(member, name, depth)]
    if origin in (list, collections.abc.Iterable, collections.abc.Sequence) or "Sequence" in str(
        origin
    ):
        return [[value] for value in samples(arguments[0], name, depth)]
    if origin is dict or kind in (object, typing.Any):
        return [{"note": TEXT}]
    if origin:  # Required, NotRequired or Annotated
        return samples(arguments[0], name, depth)
    if typing_extensions.is_typeddict(kind):
        return _records(typing_extensions.get_type_hints(kind), depth)
    if isinstance(kind, type) and issubclass(kind, pydantic.BaseModel):
        return _records({key: field.annotation for key, field in kind.model_fields.items()}, depth)
    if isinstance(kind, type) and issubclass(kind, enum.Enum):
        return [list(kind)[-1].value]
    return {str: [_text(name)], bytes: [PNG], int: [1], float: [1.0], bool: [False]}.get(kind, [])


def shape_samples(shape, name=""):
    """The same for a shape of botocore's."""
    if shape.type_name == "list":
        return [[value] for value in shape_samples(shape.member, name)]
    if shape.type_name == "map" or getattr(shape, "is_document_type", False):
        return [{"note": TEXT}]
    if shape.type_name == "structure":
        fields = {key: shape_samples(member, key) for key, member in shape.members.items()}
        if shape.is_tagged_union:
            return [{key: value} for key, values in fields.items() for value in values]
        return _vary(fields)
    if shape.type_name == "string":
        return [shape.enum[0] if shape.enum else _text(name)]
    return [{"blob": PNG, "boolean": False}.get(shape.type_name, 1)]


def _text(name):
    return "id1" if _NO_TEXT.search(name) else TEXT


def _records(hints, depth):
    if depth > 4:
        return []
    kept = {key: hint for key, hint in hints.items() if key not in _LEFT_OUT}
    return _vary({key: samples(hint, key, depth + 1) for key, hint in kept.items()})


def _vary(fields):
    """One record with each field's first value, and one more for each of its other values."""
    first = {key: values[0] for key, values in fields.items() if values}
    return [first, *({**first, key: value} for key in first for value in fields[key][1:])]


def lengthened(value, longer, path=""):
    """Each copy of the value that has `longer` in the place of one `TEXT`, with that place."""
    if value == TEXT:
        yield path, longer
    elif isinstance(value, dict):
        kind = f"({value['type']})" if isinstance(value.get("type"), str) else ""
        for key, item in value.items():
            for place, changed in lengthened(item, longer, f"{path}{kind}.{key}"):
                yield place, {**value, key: changed}
    elif isinstance(value, list):
        for index, item in enumerate(value):
            for place, changed in lengthened(item, longer, path):
                yield place, [*value[:index], changed, *value[index + 1 :]]
