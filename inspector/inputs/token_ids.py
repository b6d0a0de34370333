"""Ids that a trainer has already built: one row, a pair, a set of choices or a collated batch."""

from typing import Any

from inspector.core.example import MalformedRow, ReadyIds
from inspector.core.fields import kind_of
from inspector.core.printable import count
from inspector.core.sequence import IGNORED
from inspector.inputs.columns import Columns

PAIR_COLUMNS = ("chosen_input_ids", "chosen_ids")


def read_ready_ids(columns: Columns) -> list[ReadyIds]:
    if not columns.first("input_ids") and (chosen := columns.first(*PAIR_COLUMNS)):
        sides = [(side, chosen.replace("chosen", side)) for side in ("chosen", "rejected")]
        return [row for side, name in sides for row in _rows(columns, name, f"{side}_", side)]
    return _rows(columns, columns.first("input_ids", "tokens") or "input_ids", "", "main")


def _rows(columns: Columns, ids_name: str, prefix: str, name: str) -> list[ReadyIds]:
    ids = _table(columns, ids_name, like=None) or [[]]
    labels_name = columns.first(f"{prefix}labels", f"{prefix}label_ids")
    has_class_label = labels_name is not None and _is_one_per_row(columns[labels_name], columns[ids_name])
    labels = None if has_class_label else _table(columns, labels_name, like=None)
    if labels and len(labels) != len(ids):
        sizes = f"`{labels_name}` has {count(len(labels), 'row')} and `{ids_name}` has {len(ids):,}."
        raise MalformedRow(f"`{labels_name}` has another length", sizes)
    attention = _table(columns, columns.first(f"{prefix}attention_mask"), like=ids)
    if labels is None:
        for mask_name in ("completion_mask", "assistant_masks"):
            if mask := _table(columns, columns.first(mask_name), like=ids):
                labels = [
                    [token if trained else IGNORED for token, trained in zip(row, flags, strict=True)]
                    for row, flags in zip(labels or ids, mask, strict=True)
                ]
    if not all(ids):
        raise MalformedRow("no ids", f"`{ids_name}` holds no ids.")
    stem = "choice" if "target" in columns else "row" if name == "main" else name
    return [
        ReadyIds(
            name if len(ids) == 1 else f"{stem}-{at}",
            row,
            labels[at] if labels else None,
            attention[at] if attention else None,
            has_class_label,
        )
        for at, row in enumerate(ids)
    ]


def _is_one_per_row(labels: Any, ids: Any) -> bool:
    if isinstance(labels, list) and ids and all(isinstance(row, list) for row in ids):
        return len(labels) == len(ids) and all(isinstance(label, int | float) for label in labels)
    return isinstance(labels, int | float)


def _table(columns: Columns, name: str | None, like: list[list[int]] | None) -> list[list[int]] | None:
    if name is None:
        return None
    value: Any = columns[name]
    is_batch = isinstance(value, list) and bool(value) and all(isinstance(row, list) for row in value)
    table: list[Any] = value if is_batch else [value]
    for row in table:
        if not isinstance(row, list):
            raise MalformedRow(f"`{name}` is no list of ids", f"`{name}` is {kind_of(row)}, not a list of ids.")
        if strays := [item for item in row if type(item) not in (int, bool)]:
            found = repr(strays[0]) if isinstance(strays[0], float) else kind_of(strays[0])
            raise MalformedRow(f"`{name}` is no list of ids", f"`{name}` must list whole numbers, but holds {found}.")
    if like is not None and (lengths := [*map(len, table)]) != (wanted := [*map(len, like)]):
        sizes = f"has {sum(lengths):,} values for {sum(wanted):,} ids"
        raise MalformedRow(f"`{name}` has another length", f"`{name}` {sizes}. Each id needs exactly one.")
    return [[*map(int, row)] for row in table]
