"""What differs between two versions of a row, field by field."""

import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from inspector.core.fields import FieldPath, field_name, with_values

ABSENT: Any = ...
"""Stands for the value of a key that a row does not have."""


class Edit(NamedTuple):
    path: FieldPath
    before: Any
    after: Any

    def to_dict(self) -> dict[str, Any]:
        before, after = (None if value is ABSENT else value for value in (self.before, self.after))
        return {"field": field_name(self.path), "before": before, "after": after}


def is_same(one: Any, other: Any) -> bool:
    """Unlike `==`, it takes NaN for itself, and true for no number."""
    return json.dumps(one, default=repr) == json.dumps(other, default=repr)


def edits(before: Any, after: Any, path: FieldPath = ()) -> Iterator[Edit]:
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            yield from edits(before.get(key, ABSENT), after.get(key, ABSENT), (*path, key))
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        for at, pair in enumerate(zip(before, after, strict=True)):
            yield from edits(*pair, (*path, at))
    elif not is_same(before, after):
        yield Edit(path, before, after)


def edited(row: Any, changes: Iterable[Edit]) -> Any:
    return _without_absent(with_values(row, {edit.path: edit.after for edit in changes}))


def _without_absent(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_absent(inner) for key, inner in value.items() if inner is not ABSENT}
    return [*map(_without_absent, value)] if isinstance(value, list) else value
