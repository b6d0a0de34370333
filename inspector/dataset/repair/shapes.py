"""A repair may add a column, remove one or change a field's type only if all rows end up alike."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from inspector.core.fields import FieldPath, kind_of
from inspector.dataset.repair.edits import ABSENT, Edit

_EACH_ITEM = 0


def reshaped(changes: Iterable[Edit]) -> frozenset[FieldPath]:
    """The fields whose shape the edits change. One path stands for all items of a list."""
    return frozenset(
        tuple(_EACH_ITEM if isinstance(key, int) else key for key in path)
        for path, *values in changes
        if (len(path) == 1 if ABSENT in values else None not in values and len({*map(kind_of, values)}) > 1)
    )


def left_uneven(fields: Iterable[FieldPath], rows: Iterable[tuple[Any, Any]]) -> frozenset[FieldPath]:
    """`rows` are as read and as written: None for one that is rejected, and an empty one where it cannot be read."""
    had, has = defaultdict[FieldPath, set[str]](set), defaultdict[FieldPath, set[str]](set)
    for before, after in rows:
        for path in fields:
            had[path].update(_kinds(before, path))
            has[path].update(_kinds(after, path))
    # A field that had several types is none the worse if some rows stay as they are.
    return frozenset(
        path for path, kinds in has.items() if len(kinds) > 1 and ("absent" in kinds or not kinds <= had[path])
    )


def _kinds(value: Any, path: FieldPath, *, is_row: bool = True) -> Iterator[str]:
    if value is None:
        return
    if not path:
        yield "absent" if value is ABSENT else kind_of(value)
    elif isinstance(value, dict):
        yield from _kinds(value.get(path[0], ABSENT if is_row else None), path[1:], is_row=False)
    elif isinstance(value, list) and path[0] == _EACH_ITEM:
        for item in value:
            yield from _kinds(item, path[1:], is_row=False)
