"""Put a destination's model into a body, and leave all else byte for byte as it came."""

from msgspec import Raw, ValidationError

from callprep.v1.prepare_pb2 import Destination
from callprep_server.codec import jsontext
from callprep_server.errors import Refusal
from callprep_server.formats.settings import defaults
from callprep_server.formats.settings.defaults import Slices


def fields_of(body: bytes) -> Slices:
    """A body's fields, or none if it is no JSON object. The provider then says what is wrong."""
    try:
        return jsontext.parse(body.removeprefix(jsontext.BOM), "json", jsontext.OBJECT)
    except (Refusal, ValidationError):
        return {}


def name_in(fields: Slices) -> str:
    """The `model` among these fields, or else an empty string."""
    name = fields.get("model")
    return jsontext.value(name) if name and memoryview(name)[0] == ord('"') else ""


def encoded(fields: Slices) -> bytes:
    return jsontext.unmask(jsontext.encode(fields))


def changes(fields: Slices, destination: Destination) -> dict[str, str]:
    """Those of the destination's overrides that these fields do not have yet."""
    overrides = sorted(destination.overrides.items())
    return {key: value for key, value in overrides if bytes(fields.get(key, b"")) != value.encode()}


def overridden(fields: Slices, changed: dict[str, str]) -> Slices:
    merged = fields | {key: Raw(value.encode()) for key, value in changed.items()}
    return {key: value for key, value in merged.items() if len(value)}


def for_host(body: bytes, fields: Slices, destination: Destination) -> bytes:
    """Apply the destination's overrides to a body with these `fields`.

    Hosts spell a body differently: Vertex, for one, has the model in the URL.
    """
    changed = changes(fields, destination)
    return encoded(overridden(fields_of(body), changed)) if changed else body


def resolved(body: bytes, fields: Slices, destination: Destination) -> bytes:
    """The body of a request whose model is only resolved."""
    wanted = [
        defaults.Default(each.pointer, Raw(each.value_json.encode()))
        for each in destination.defaults
    ]
    result = overridden(fields, changes(fields, destination)) | defaults.apply(fields, wanted)
    if "model" not in destination.overrides and destination.provider:
        # Gemini has the model in the URL, and again in each request of a batch.
        own = Raw(jsontext.encode(f"models/{destination.id.partition(':')[2]}"))
        if requests := listed(fields):
            result["requests"] = Raw(jsontext.encode([each | {"model": own} for each in requests]))
    return encoded(result) if fields and result != fields else body


def listed(fields: Slices) -> list[Slices]:
    """The requests of a batch, or none if there is no such list."""
    try:
        requests = jsontext.decode(fields.get("requests", b"[]"), jsontext.LIST)
        return [jsontext.decode(each, jsontext.OBJECT) for each in requests]
    except ValidationError:
        return []
