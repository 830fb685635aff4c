"""Let a handler of protobuf take and give protobuf's JSON form.

An unknown key is refused, since a misspelt budget would otherwise be no budget. A refusal names the
field and never quotes its value, as protobuf's own errors do.
"""

from functools import lru_cache
from typing import Any

import msgspec
from google.protobuf import json_format
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from callprep.v1 import pruning_pb2 as pb
from callprep_server import limits
from callprep_server.codec import jsontext
from callprep_server.errors import Refusal, invalid
from callprep_server.rpc.servicer import CONTRACT, Work
from callprep_server.service import Answer

_SMALL_EDIT_BYTES = 128
_EXPECTED = {
    FieldDescriptor.TYPE_BOOL: "true or false",
    FieldDescriptor.TYPE_BYTES: "a string in base64",
    FieldDescriptor.TYPE_STRING: "a string of valid Unicode",
}


def in_json(method: str, work: Work) -> Work:
    described = CONTRACT.methods_by_name[method]
    response_type = GetMessageClass(described.output_type)

    def translated(request: bytes) -> Answer:
        answer = work(_encode(request, described.input_type))
        response = _as_dict(response_type.FromString(answer.payload))
        return answer._replace(payload=jsontext.encode(response))

    return translated


def _as_dict(response: Any) -> dict[str, Any]:
    """The response as JSON values. Edits are cached, since a run repeats them at each step."""
    if not hasattr(response, "report") or not response.report.edits:
        return json_format.MessageToDict(response)
    edits = [edit.SerializeToString() for edit in response.report.edits]
    response.report.ClearField("edits")
    made = json_format.MessageToDict(response)
    made["report"]["edits"] = [
        (_kept_edit if len(edit) <= _SMALL_EDIT_BYTES else _edit)(edit) for edit in edits
    ]
    return made


def _edit(encoded: bytes) -> msgspec.Raw:
    return msgspec.Raw(jsontext.encode(json_format.MessageToDict(pb.Edit.FromString(encoded))))


_kept_edit = lru_cache(8192)(_edit)


def _encode(text: bytes, kind: Descriptor) -> bytes:
    fields = jsontext.parse(text.removeprefix(jsontext.BOM), "request", jsontext.OBJECT)
    # The history's string is nearly all of a request, and json_format would take ten times as long
    # over it as the handler does.
    is_string = "json" in fields and memoryview(fields["json"])[0] == ord('"')
    history = fields.pop("json") if is_string and "json" in kind.fields_by_name else None
    rest = jsontext.encode(fields)
    jsontext.check_depth(rest, 0)
    most = limits.MAX_ENVELOPE_VALUES
    limits.check("values in a JSON request", jsontext.count_values(rest, most), most)
    try:
        value = jsontext.ANY.decode(rest)
        bulk = {"json": jsontext.ANY.decode(history)} if history else {}
    except msgspec.DecodeError:
        problem = "request: a string holds half of a surrogate pair, which protobuf cannot carry"
        raise Refusal("MALFORMED", problem, field="request") from None
    if (message := _parse(value, kind, **bulk)) is None:
        raise _fault(value, kind, "")
    return message.SerializeToString()


def _parse(value: dict[str, Any], kind: Descriptor, **known: str) -> Message | None:
    try:
        return json_format.ParseDict(value, GetMessageClass(kind)(**known))
    except (json_format.ParseError, ArithmeticError):
        return None


def _fault(value: dict[str, Any], kind: Descriptor, above: str) -> Refusal:
    """The error for an object that does not parse, naming the first field that fails alone."""
    for key, held in value.items():
        field = kind.fields_by_camelcase_name.get(key) or kind.fields_by_name.get(key)
        if field is None:
            known = ", ".join(kind.fields_by_camelcase_name)
            return invalid(above + key, f"is no field of {kind.name}, which has {known}")
        if _parse({key: held}, kind) is not None:
            continue
        path, inner = above + key, field.message_type
        if inner and inner.GetOptions().map_entry:
            return invalid(path, f"must be an object of {_expected(inner.fields[1])} for each key")
        if field.is_repeated:
            if not isinstance(held, list):
                return invalid(path, "must be a list")
            at = next(n for n, item in enumerate(held) if _parse({key: [item]}, kind) is None)
            path, held = f"{path}[{at}]", held[at]
        if inner and isinstance(held, dict):
            return _fault(held, inner, f"{path}.")
        return invalid(path, f"must be {_expected(field)}")
    return invalid(above[:-1] or "request", "sets a field twice, or two that exclude each other")


def _expected(field: FieldDescriptor) -> str:
    if field.enum_type:
        return f"one of {', '.join(value.name for value in field.enum_type.values[1:])}"
    if field.message_type:
        return "an object"
    if field.type == field.TYPE_STRING and field.name.endswith("json"):
        return "a string that holds the JSON, as `JSON.stringify` makes"
    return _EXPECTED.get(field.type, "a number of the field's type and range")
