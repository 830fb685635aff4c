"""Give bytes by how they differ from earlier ones, and put them together again."""

from collections.abc import Callable

from callprep.v1.prepare_pb2 import Splice


def _longest(same: Callable[[int, int], bool], most: int) -> int:
    """The length that two texts share, where `same(a, b)` compares them from a to b in place."""
    known = 0
    while known < most:
        middle = (known + most + 1) // 2
        known, most = (middle, most) if same(known, middle) else (known, middle - 1)
    return known


def difference(old: bytes, new: bytes) -> Splice:
    view, size, most = memoryview(old), len(old), min(len(old), len(new))
    head = _longest(lambda a, b: new.startswith(view[a:b], a), most)
    tail = _longest(
        lambda a, b: new.endswith(view[size - b : size - a], 0, len(new) - a), most - head
    )
    return Splice(head=head, middle=new[head : len(new) - tail], tail=tail)


def spliced(old: bytes, splice: Splice) -> bytes:
    view = memoryview(old)
    return b"".join((view[: splice.head], splice.middle, view[len(old) - splice.tail :]))
