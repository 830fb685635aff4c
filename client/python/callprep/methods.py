"""The service's RPCs by name, read from the contract. It needs no gRPC."""

import functools

from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from callprep.v1 import service_pb2

_SERVICE = service_pb2.DESCRIPTOR.services_by_name["CallprepService"]

PATHS: dict[str, str] = {
    method.name: f"/{_SERVICE.full_name}/{method.name}" for method in _SERVICE.methods
}
STREAM = "PruneStream"


@functools.cache
def response_type(rpc: str) -> type[Message]:
    """The class of what `rpc` answers with."""
    return GetMessageClass(_SERVICE.methods_by_name[rpc].output_type)
