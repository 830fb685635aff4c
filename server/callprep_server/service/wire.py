"""Views of the contract's messages in which bulky fields are plain bytes.

On the wire a nested message, a string and bytes are alike. So messages that nobody edits are passed
on as the bytes that they came in, and are parsed only where they have not been seen before.
"""

from contextlib import suppress
from typing import Any, TypeVar

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError, Message

from callprep.v1 import prepare_pb2
from callprep.v1 import pruning_pb2 as pb
from callprep_server import limits
from callprep_server.errors import Refusal

_M = TypeVar("_M", bound=Message)
_HEAD_BYTES = 4 * 1024 * 1024
_Field = descriptor_pb2.FieldDescriptorProto


def _view(message: type[Message], *opaque: str) -> Any:
    """The message's class, with its nested messages and the fields `opaque` as bytes."""
    name = f"{message.DESCRIPTOR.name}View"
    file = descriptor_pb2.FileDescriptorProto(name=f"{name}.proto", syntax="proto3")
    view = file.message_type.add()
    message.DESCRIPTOR.CopyToProto(view)
    view.name = name
    for field in view.field:
        if field.type == _Field.TYPE_MESSAGE and field.label != _Field.LABEL_REPEATED:
            # Make the field optional, so that an empty message differs from an absent one.
            field.proto3_optional, field.oneof_index = True, len(view.oneof_decl)
            view.oneof_decl.add(name=f"_{field.name}")
        if field.type == _Field.TYPE_MESSAGE or field.name in opaque:
            field.type = _Field.TYPE_BYTES
        elif field.type == _Field.TYPE_ENUM:
            field.type = _Field.TYPE_INT32
        field.ClearField("type_name")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


PruneMessagesRequest = _view(pb.PruneMessagesRequest)
PruneMessagesResponse = _view(pb.PruneMessagesResponse)
PruneJsonRequest = _view(pb.PruneJsonRequest, "json")
PruneJsonResponse = _view(pb.PruneJsonResponse, "json", "patch")
PruneStreamRequest = _view(pb.PruneStreamRequest, "messages_json")
PruneStreamResponse = _view(pb.PruneStreamResponse)
PrepareCallRequest = _view(prepare_pb2.PrepareCallRequest, "json")
PrepareCallResponse = _view(prepare_pb2.PrepareCallResponse, "json", "patch")
PrepareStreamResponse = _view(prepare_pb2.PrepareStreamResponse)
StreamStart = _view(pb.StreamStart, "request_json")
Changes = _view(pb.Changes)
Rewrite = _view(pb.Rewrite, "patch")
Report = _view(pb.Report)


def parse(message: type[_M], encoded: bytes, field: str = "request") -> _M:
    """Parse a caller's bytes."""
    limits.check("bytes in a request", len(encoded), limits.MAX_REQUEST_BYTES)
    try:
        return message.FromString(encoded)
    except DecodeError:
        name = message.DESCRIPTOR.name.removesuffix("View")
        problem = f"{field}: is not a {name} in protobuf's encoding"
        raise Refusal("MALFORMED", problem, field=field) from None


def check_head(
    message: type[pb.PruneMessagesRequest | pb.PruneStreamRequest], encoded: bytes
) -> None:
    """Refuse a flood of tiny messages or parts from the start of a large typed request."""
    if len(encoded) > _HEAD_BYTES:
        head = message()
        # The head ends in mid-message, but parsing keeps what came before the error.
        with suppress(DecodeError):
            head.MergeFromString(encoded[:_HEAD_BYTES])
        limits.check("messages in the first 4 MiB", len(head.messages), limits.MAX_MESSAGES)
        parts = sum(len(message.parts.parts) for message in head.messages)
        limits.check("parts in the first 4 MiB", parts, limits.MAX_PARTS)
