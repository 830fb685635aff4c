"""Edit JSON and record the edits, so that the result and its RFC 6902 patch cannot differ."""

from operator import itemgetter
from typing import Any

from msgspec import DecodeError, Raw

from callprep_server.codec import jsontext
from callprep_server.errors import invalid

Path = tuple[str | int, ...]
_PLACE = itemgetter(0, 1)


class Editor:
    """Edits one JSON value, which is parsed lazily, and can add values before and after it.

    Paths lead into that one value.
    """

    def __init__(self, text: jsontext.Text) -> None:
        self._values: list[Any] = [Raw(text)]
        self._operations: list[tuple[str, Path, Any]] = []
        self._later: list[tuple[Path, bool, Any]] = []

    def __len__(self) -> int:
        return len(self._values)

    def get(self, path: Path) -> Any:
        """What is at `path`, opened one level deep; None if nothing is."""
        holder: Any = self._values[0]
        if type(holder) is Raw:
            holder = self._values[0] = _open(holder)
        for key in path:
            if type(holder) is dict:
                found = holder.get(key)
            elif type(holder) is list and type(key) is int and key < len(holder):
                found = holder[key]
            else:
                return None
            if type(found) is Raw:
                found = holder[key] = _open(found)
            holder = found
        return holder

    def put(self, path: Path, value: Any) -> None:
        """Set what is at `path`, making the objects on the way there."""
        holder: Any = self.get(path[:-1]) if path else None
        while path and type(holder) is not dict and type(path[-1]) is str:
            path, value = path[:-1], {path[-1]: value}
            holder = self.get(path[:-1]) if path else None
        full = (0, *path)
        holder = holder if path else self._values
        if type(holder) is list and full[-1] == len(holder):
            self.insert(path[:-1], len(holder), value)
            return
        exists = type(holder) is list or full[-1] in holder
        holder[full[-1]] = self._record("replace" if exists else "add", full, value)

    def insert(self, path: Path, index: int, value: Any) -> None:
        """Insert into the list at `path`."""
        self.get(path).insert(index, self._record("add", (0, *path, index), value))

    def remove(self, path: Path) -> None:
        """Remove what is at `path`, if anything is."""
        holder = self.get(path[:-1])
        if type(holder) is list or (type(holder) is dict and path[-1] in holder):
            del holder[path[-1]]  # type: ignore[arg-type]
            self._operations.append(("remove", (0, *path), None))

    def remove_with_holders(self, path: Path) -> None:
        """Remove a field, and each object on the way to it that then holds nothing."""
        holder = self.get(path[:-1])
        if (
            type(holder) is dict
            and list(holder) == [path[-1]]
            and path[1:]
            and type(path[-2]) is str
        ):
            self.remove_with_holders(path[:-1])
        else:
            self.remove(path)

    def remove_later(self, path: Path) -> None:
        """Remove an element of a list at `settle`, so that paths hold until then."""
        self._later.append((path, False, None))

    def insert_later(self, path: Path, value: Any) -> None:
        """At `settle`, insert a value behind the element that is at `path` now."""
        self._later.append((path, True, value))

    def settle(self) -> None:
        """Make the changes that were put off, from the end."""
        self._later.sort(key=_PLACE)
        while self._later:
            path, inserts, value = self._later.pop()
            if inserts:
                self.insert(path[:-1], int(path[-1]) + 1, value)
            else:
                self.remove(path)

    def move(self, path: Path, source: int, target: int) -> None:
        """Move an element of the list at `path`."""
        holder = self.get(path)
        holder.insert(target, holder.pop(source))
        self._operations.append(("move", (0, *path, target), (0, *path, source)))

    def append(self, value: Any) -> None:
        """Add a value after the edited one."""
        self._values.append(self._record("add", (len(self._values),), value))

    def prepend(self, value: Any) -> None:
        """Add a value before the edited one. Only `finish` may follow."""
        self._values.insert(0, self._record("add", (0,), value))

    def discard(self) -> None:
        """Remove the edited value. Only `append` and `prepend` may follow."""
        del self._values[0]
        self._operations.append(("remove", (0,), None))

    def finish(self) -> None:
        """Encode the values, and so let go of the request that they were slices of."""
        self._values = list(map(jsontext.encode, self._values))

    def texts(self) -> list[bytes]:
        """The values that the list holds, once it is finished."""
        return self._values

    def patch(self, prefix: str, index: int) -> bytes:
        """The operations, comma-separated, for a value at `index` of the list at `prefix`."""
        patch = []
        for name, path, argument in self._operations:
            if name == "move":
                argument = b',"from":"%s"' % _pointer(prefix, index, argument)
            else:
                argument = b"" if argument is None else b',"value":%s' % argument
            where = _pointer(prefix, index, path)
            patch.append(b'{"op":"%s","path":"%s"%s}' % (name.encode(), where, argument))
        return b",".join(patch)

    def _record(self, name: str, path: Path, value: Any) -> Raw:
        text = Raw(jsontext.encode(value))
        self._operations.append((name, path, text))
        return text


def _pointer(prefix: str, index: int, path: Any) -> bytes:
    pointer = ("%s/%d" + "/%s" * (len(path) - 1)) % (
        prefix,
        index + path[0],
        *map(_escaped, path[1:]),
    )
    return jsontext.encode(pointer)[1:-1]


def _escaped(key: str | int) -> str | int:
    return key.replace("~", "~0").replace("/", "~1") if isinstance(key, str) else key


def _open(text: Raw) -> Any:
    """An object or an array as a container of slices; anything else as it is, but null as None."""
    first = memoryview(text)[0]
    if first == ord("{"):
        try:
            return jsontext.OBJECT.decode(text)
        except DecodeError:
            raise invalid("json", "a message to edit has a key with a lone surrogate") from None
    if first == ord("["):
        return jsontext.LIST.decode(text)
    return None if first == ord("n") else text
