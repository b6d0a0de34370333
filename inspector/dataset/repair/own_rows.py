"""A row as its file has it, where the lanes see it with other names."""

import json
import re
from collections.abc import Iterator
from typing import Any

from inspector.core.errors import InspectorError
from inspector.core.fields import FieldPath, strings
from inspector.dataset.mapping import Renaming, Row
from inspector.dataset.records import Record
from inspector.dataset.repair.edits import edited, edits
from inspector.dataset.repair.json_text import respelt

_FRACTION = re.compile(r"\d+\.\d+")


def own_text(record: Record, renaming: Renaming) -> str:
    """As JSON, with the lists in its cells read. Raises `Unreadable`."""
    if record.lossless == "":
        raise InspectorError(
            "A row holds an object that JSON has no form for, such as an image, so nothing was written. "
            "Save the data as Parquet, and repair that file."
        )
    record = record._replace(text=record.lossless or record.text)
    row = renaming.own_row(record)
    return respelt(record.text, row) if record.has_cells else record.text


def with_change(text: str, renaming: Renaming, seen: Row, fixed: Row) -> str | None:
    """With the change from `seen` to `fixed`. None if it would lose the row's own names, or a number's digits."""
    own, changes = json.loads(text), [*edits(seen, fixed)]
    has_new_messages = any(len(edit.path) == 1 and isinstance(edit.after, list | dict) for edit in changes)
    if has_new_messages and (renaming.message_keys or renaming.roles):
        return None
    changes = [edit._replace(path=(*_own_path(edit.path, own, renaming),)) for edit in changes]
    changed = respelt(text, edited(own, changes))
    # 3.10 is 3.1 once it is parsed, and may name another version.
    kept = _fractions(changed)
    return None if {*map(float, _fractions(text) - kept)} & {*map(float, kept)} else changed


def _own_path(path: FieldPath, value: Any, renaming: Renaming) -> Iterator[str | int]:
    columns = {own: usual for own, usual in renaming.copies.items() if usual not in value} | {**renaming.columns}
    for depth, key in enumerate(path):
        if isinstance(value, dict):
            names = columns if not depth else renaming.message_keys if depth <= 2 else {}
            key = next((own for own, usual in names.items() if usual == key and own in value), key)
        yield key
        value = value.get(key) if isinstance(value, dict) else value[key]


def _fractions(text: str) -> set[str]:
    return {found for _, value in strings(json.loads(text, parse_float=str)) for found in _FRACTION.findall(value)}
