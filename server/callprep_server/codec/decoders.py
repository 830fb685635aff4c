"""Read a message by its known fields, and find the others only where it has any."""

from collections.abc import Iterator
from functools import cache, reduce
from operator import or_
from types import UnionType
from typing import Any, Generic, TypeVar, get_args, get_origin

from msgspec import Struct, defstruct
from msgspec.json import Decoder
from msgspec.structs import fields

from callprep_server.codec import jsontext
from callprep_server.codec.editor import Path

_T = TypeVar("_T", bound=Struct)


class Decoders(Generic[_T]):
    """Two decoders for one struct. The strict one fails on a field that it does not know."""

    def __init__(self, struct: type[_T]) -> None:
        self.lenient = jsontext.decoder(struct)
        self.strict: Decoder[_T] = jsontext.decoder(_strict(struct))
        self.keys = _known(struct).keys()
        self._struct = struct

    def unknown_fields(self, value: Any) -> list[tuple[Path, dict[str, Any]]]:
        """The path of each object with unknown fields that hold something, and those fields."""
        return list(_unknown(self._struct, value, ()))


def _is_struct(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, Struct)


def _strict(annotation: Any) -> Any:
    if _is_struct(annotation):
        own = [(each.name, _strict(each.type), each.default) for each in fields(annotation)]
        names = {each.name: each.encode_name for each in fields(annotation)}
        return defstruct(
            annotation.__name__, own, rename=names, forbid_unknown_fields=True, gc=False
        )
    inner = [_strict(each) for each in get_args(annotation)]
    if get_origin(annotation) is UnionType:
        return reduce(or_, inner)
    return get_origin(annotation)[tuple(inner)] if inner else annotation


@cache
def _known(struct: type[Struct]) -> dict[str, type[Struct] | None]:
    """Each field's key, with the struct that it or its items have, if any."""
    return {each.encode_name: _struct_in(each.type) for each in fields(struct)}


def _struct_in(annotation: Any) -> type[Struct] | None:
    if _is_struct(annotation):
        return annotation  # type: ignore[no-any-return]
    return next(filter(None, map(_struct_in, get_args(annotation))), None)


def _unknown(struct: type[Struct], value: Any, path: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    if type(value) is list:
        for index, item in enumerate(value):
            yield from _unknown(struct, item, (*path, index))
    elif type(value) is dict:
        known = _known(struct)
        if unknown := {key: item for key, item in value.items() if item and key not in known}:
            yield path, unknown
        for key, item in value.items():
            if inner := known.get(key):
                yield from _unknown(inner, item, (*path, key))
