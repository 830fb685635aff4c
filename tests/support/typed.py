"""AI SDK messages as dicts, to and from `ModelMessage` protos.

`from_proto(to_proto(m)) == m` for every message in the SDK's schema. Keys outside the schema are
dropped, since the protos have no place for them.
"""

import json
import re

from callprep.v1 import messages_pb2 as pb

_URL = re.compile(r"[a-z][a-z0-9+.-]*:", re.IGNORECASE)
_PLAIN_ITEMS = {  # Output item type, less `file-` or `image-`: its key, and the `FileData` source.
    "data": ("data", "base64"),
    "url": ("url", "url"),
    "id": ("fileId", "file_id"),
    "reference": ("providerReference", "reference"),
}


def to_proto(message):
    proto = pb.ModelMessage(role=f"ROLE_{message['role'].upper()}")
    _fill(proto, message, skip=("role", "text", "parts"))
    if isinstance(message["content"], str):
        proto.text = message["content"]
    else:
        proto.parts.SetInParent()
        for part in message["content"]:
            _fill_piece(proto.parts.parts.add(), part)
    return proto


def from_proto(proto):
    content = proto.text if proto.HasField("text") else [_piece(p) for p in proto.parts.parts]
    role = pb.Role.Name(proto.role).removeprefix("ROLE_").lower()
    return {"role": role, "content": content, **_read(proto, skip=("role", "text", "parts"))}


def _key(field):
    return field.camelcase_name.removesuffix("Json")


def _fill(proto, value, skip=()):
    proto.SetInParent()
    for field in proto.DESCRIPTOR.fields:
        if field.name in skip or _key(field) not in value:
            continue
        item = value[_key(field)]
        if field.name.endswith("_json"):
            setattr(proto, field.name, _dump(item))
        elif field.name == "output":
            _fill_output(proto.output, item)
        elif field.message_type:
            _fill_file(getattr(proto, field.name), item)
        else:
            setattr(proto, field.name, item)


def _read(proto, skip=()):
    value = {}
    for field in proto.DESCRIPTOR.fields:
        if field.name in skip or (field.has_presence and not proto.HasField(field.name)):
            continue
        item = getattr(proto, field.name)
        if field.name.endswith("_json"):
            if item:
                value[_key(field)] = json.loads(item)
        elif field.name == "output":
            value["output"] = _output(item)
        else:
            value[_key(field)] = _file(item) if field.message_type else item
    return value


def _dump(value):
    """Compact JSON, as `JSON.stringify` writes it: only lone surrogates are escaped."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="backslashreplace").decode()


def _fill_options(proto, value):
    if "providerOptions" in value:
        proto.provider_options_json = _dump(value["providerOptions"])


def _options(proto):
    text = proto.provider_options_json
    return {"providerOptions": json.loads(text)} if text else {}


def _fill_piece(proto, piece):
    _fill(getattr(proto, piece["type"].replace("-", "_")), piece)
    _fill_options(proto, piece)


def _piece(proto):
    kind = proto.WhichOneof("kind")
    return {"type": kind.replace("_", "-"), **_read(getattr(proto, kind)), **_options(proto)}


def _fill_file(proto, data):
    if isinstance(data, dict) and data.get("type") in ("data", "url", "reference", "text"):
        proto.tagged = True
        if data["type"] in ("url", "text"):
            setattr(proto, data["type"], data[data["type"]])
            return
        data = data[data["type"]]
    if isinstance(data, dict):
        proto.reference.CopyFrom(pb.ProviderReference(ids=data))
    elif isinstance(data, bytes):
        proto.data = data
    else:
        setattr(proto, "url" if _URL.match(data) and not proto.tagged else "base64", data)


def _file(proto):
    source = proto.WhichOneof("source")
    data = getattr(proto, source)
    data = dict(data.ids) if isinstance(data, pb.ProviderReference) else data
    tag = "data" if source == "base64" else source
    return {"type": tag, tag: data} if proto.tagged else data


def _fill_output(proto, output):
    kind = output["type"].replace("-", "_")
    if kind == "execution_denied":
        _fill(proto.execution_denied, output)
    elif kind == "content":
        proto.content.SetInParent()
        for item in output["value"]:
            _fill_item(proto.content.items.add(), item)
    else:
        setattr(proto, kind, _dump(output["value"]) if "json" in kind else output["value"])
    _fill_options(proto, output)


def _output(proto):
    kind = proto.WhichOneof("kind")
    value = getattr(proto, kind)
    if kind == "execution_denied":
        rest = _read(value)
    elif kind == "content":
        rest = {"value": [_item(item) for item in value.items]}
    else:
        rest = {"value": json.loads(value) if "json" in kind else value}
    return {"type": kind.replace("_", "-"), **rest, **_options(proto)}


def _fill_item(proto, item):
    if "-" not in item["type"]:
        _fill_piece(proto, item)
        return
    kind, *_, form = item["type"].split("-")
    key, source = _PLAIN_ITEMS[form]
    data = item[key]
    if isinstance(data, dict):
        data, source = pb.ProviderReference(ids=data), "file_ids" if form == "id" else source
    part = getattr(proto, kind)
    _fill(part, item, skip=("data", "image"))
    (part.data if kind == "file" else part.image).CopyFrom(pb.FileData(**{source: data}))
    _fill_options(proto, item)


def _item(proto):
    item = _piece(proto)
    kind = item["type"]
    if kind == "custom":
        del item["kind"]
    if kind not in ("file", "image"):
        return item
    data = proto.file.data if kind == "file" else proto.image.image
    if data.tagged:
        return item
    source = data.WhichOneof("source").replace("file_ids", "file_id")
    form, key = next((f, key) for f, (key, held) in _PLAIN_ITEMS.items() if held == source)
    item = {"type": kind, key: item.pop("data" if kind == "file" else "image"), **item}
    if item.get("mediaType") == "":
        del item["mediaType"]
    stored = kind == "image" and form in ("id", "reference")
    return {**item, "type": f"image-file-{form}" if stored else f"{kind}-{form}"}
