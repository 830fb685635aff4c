"""A `ModelMessage` proto in the AI SDK's JSON and back, so that edits are written only for JSON.

The protos mirror the SDK. A field is its key in camelCase, a field that ends in `_json` holds JSON
text, and the field that is set of a `kind` is the SDK's `type`. No edit looks into a file, so a
number stands for each while its message is JSON.
"""

from typing import Any

from msgspec import Raw

from callprep.v1 import messages_pb2 as pb
from callprep_server.codec import jsontext
from callprep_server.codec.format import Texts


class AsJson:
    """The messages of a history, each written as JSON when it is asked for."""

    def __init__(self, texts: Texts) -> None:
        self._texts = texts
        self._files: list[pb.FileData] = []

    def __getitem__(self, index: int) -> bytes:
        return self.json_of(self._texts[index])

    def json_of(self, text: bytes) -> bytes:
        """The JSON of an encoded message."""
        message = pb.ModelMessage.FromString(text)
        parts = [self._value_of(part) for part in message.parts.parts]
        role = pb.Role.Name(message.role).removeprefix("ROLE_").lower()
        content = message.text if message.HasField("text") else parts
        message.ClearField("role")
        message.ClearField("content")
        return jsontext.encode({"role": role, "content": content, **self._value_of(message)})

    def proto_of(self, json: bytes) -> bytes:
        """The encoded message for JSON that came from here, and has been edited."""
        fields = jsontext.OBJECT.decode(json)
        role = jsontext.text_of(fields.pop("role"))
        message = pb.ModelMessage(role=pb.Role.Value(f"ROLE_{role.upper()}"))
        if memoryview(content := fields.pop("content"))[0] == ord('"'):
            message.text = jsontext.text_of(content)
        else:
            self._fill_list(message.parts, "parts", content)
        self._fill(message, fields)
        return message.SerializeToString(deterministic=True)

    def _value_of(self, proto: Any) -> dict[str, Any]:
        value: dict[str, Any] = {}
        for field, item in proto.ListFields():
            if field.containing_oneof and field.containing_oneof.name == "kind":
                value["type"] = field.name.replace("_", "-")
                if field.name == "content":
                    value["value"] = [self._value_of(each) for each in item.items]
                elif field.message_type:
                    value |= self._value_of(item)
                else:
                    value["value"] = _slice(item) if field.name.endswith("json") else item
            elif field.name.endswith("_json"):
                value[_key(field)] = _slice(item)
            elif isinstance(item, pb.FileData):
                value[_key(field)] = len(self._files)
                self._files.append(item)
            else:
                value[_key(field)] = self._value_of(item) if field.message_type else item
        return value

    def _fill(self, proto: Any, value: dict[str, Raw]) -> None:
        proto.SetInParent()
        if "kind" in proto.DESCRIPTOR.oneofs_by_name:
            name = jsontext.text_of(value.pop("type")).replace("-", "_")
            options = {key: value.pop(key) for key in value.keys() & {"providerOptions"}}
            if name == "content":
                self._fill_list(proto.content, "items", value["value"])
            elif proto.DESCRIPTOR.fields_by_name[name].message_type:
                self._fill(getattr(proto, name), value)
            else:
                read = _json_text if name.endswith("json") else jsontext.text_of
                setattr(proto, name, read(value["value"]))
            value = options
        for field in proto.DESCRIPTOR.fields:
            if (item := value.get(_key(field))) is None:
                continue
            if field.name.endswith("_json"):
                setattr(proto, field.name, _json_text(item))
            elif field.message_type is pb.FileData.DESCRIPTOR:
                getattr(proto, field.name).CopyFrom(self._files[jsontext.value(item)])
            elif field.message_type:
                self._fill(getattr(proto, field.name), jsontext.OBJECT.decode(item))
            else:
                setattr(proto, field.name, jsontext.value(item))

    def _fill_list(self, proto: Any, field: str, items: Raw) -> None:
        proto.SetInParent()
        for item in jsontext.LIST.decode(items):
            self._fill(getattr(proto, field).add(), jsontext.OBJECT.decode(item))


def _key(field: Any) -> str:
    return str(field.camelcase_name).removesuffix("Json")


def _slice(text: str) -> Raw:
    return jsontext.parse(text.encode(), "", jsontext.SLICE)


def _json_text(value: Raw) -> str:
    return jsontext.unmask(bytes(value)).decode()
