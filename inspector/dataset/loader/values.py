"""The values of a row that the loader changes, or stops on. One whose fate is uncertain is left out."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from enum import Enum, auto
from typing import Any, NamedTuple

from inspector.core.fields import FieldPath
from inspector.dataset.loader.column_types import Column, ColumnTypes, Kind, kind_in_json, kind_in_table
from inspector.dataset.records import Header


class Why(Enum):
    MISSING_CELL = auto()
    TYPED_CELL = auto()
    LIST_CELL = auto()
    HEADER_SPELLING = auto()
    ABSENT_KEY = auto()
    DATE = auto()
    FRACTION = auto()
    PARSED_TEXT = auto()
    # The loader stops on these.
    MIXED_TYPES = auto()
    LATE_TYPE = auto()
    LATE_KEY = auto()


STOPS = (Why.MIXED_TYPES, Why.LATE_TYPE, Why.LATE_KEY)
TIMESTAMP = 0
"""Stands for any timestamp in a row. What matters to a trainer is that it is no text."""


class Change(NamedTuple):
    why: Why
    path: FieldPath
    written: Any = None
    loaded: Any = None


def changes(row: Mapping[str, Any], types: ColumnTypes, *, keeps_mixed_types: bool) -> list[Change]:
    """`keeps_mixed_types` is true of `datasets` 5, which stores such a column as JSON, and not of 4.0."""
    if isinstance(types.form, Header):
        return [*_of_cells(row, types.rows)]
    # 4.0 hands an array to pandas, which leaves dates as text.
    walk = _Walk(keeps_mixed_types and types.has_plain_lines, keeps_mixed_types or types.form != "array")
    return [*walk.of_object(row, types.rows, ())]


def _of_cells(row: Mapping[str, str | None], rows: Column) -> Iterator[Change]:
    for name, cell in row.items():
        kind, column = kind_in_table(cell), rows.fields.get(name)
        if column is None:
            yield Change(Why.LATE_KEY, (name,), cell)
        elif cell is None or kind is None:
            yield from [Change(Why.MISSING_CELL, (name,), cell)] * (cell is not None)
        elif len(column.families) > 1 or Kind.TEXT in column.kinds:
            continue
        elif kind is Kind.TEXT:
            yield Change(Why.LATE_TYPE, (name,), cell)
        else:
            number = int if kind is Kind.WHOLE and Kind.FRACTION not in column.kinds else float
            yield Change(Why.TYPED_CELL, (name,), cell, cell.lower() == "true" if kind is Kind.TRUTH else number(cell))


class _Walk(NamedTuple):
    stores_json: bool
    reads_dates: bool

    def of_object(self, value: Mapping[str, Any], column: Column, path: FieldPath) -> Iterator[Change]:
        for key, inner in value.items():
            if key in column.fields:
                yield from self.of_value(inner, column.fields[key], (*path, key))
            elif not column.is_full:
                yield Change(Why.LATE_KEY, (*path, key), inner)
        if not column.is_full and value.keys() != column.fields.keys():
            yield from (Change(Why.ABSENT_KEY, (*path, key)) for key in column.fields if key not in value)

    def of_value(self, value: Any, column: Column, path: FieldPath) -> Iterator[Change]:
        if (kind := kind_in_json(value)) is None:
            return
        families = column.families
        if self.stores_json and (len(families) > 1 or column.keys_vary):
            with suppress(ValueError, RecursionError):
                if isinstance(value, str):
                    yield Change(Why.PARSED_TEXT, path, value, json.loads(value))
        elif kind.family not in families:
            if not _is_cast(value, kind, column):
                yield Change(Why.LATE_TYPE, path, value)
        elif kind.family is not families[0]:
            yield Change(Why.MIXED_TYPES, path, value)
        elif kind is Kind.OBJECT:
            yield from self.of_object(value, column, path)
        elif kind is Kind.LIST and column.items:
            for at, item in enumerate(value):
                yield from self.of_value(item, column.items, (*path, at))
        elif kind.family is Kind.TEXT and self.reads_dates and Kind.TEXT not in column.kinds:
            yield Change(Why.DATE, path, value, TIMESTAMP) if kind is Kind.DATE else Change(Why.LATE_TYPE, path, value)
        elif kind is Kind.WHOLE and Kind.FRACTION in column.kinds and abs(value) < 2**53:
            yield Change(Why.FRACTION, path, value, float(value))
        elif kind is Kind.FRACTION and kind not in column.kinds and not value.is_integer():
            yield Change(Why.LATE_TYPE, path, value)


def _is_cast(value: Any, kind: Kind, column: Column) -> bool:
    """Whether a later value of another family may be turned into the column's type."""
    if not column.kinds or kind is Kind.LIST or {Kind.LIST, Kind.OBJECT} & column.kinds.keys():
        return False
    if Kind.TEXT in column.families:
        return True
    return kind is not Kind.OBJECT and (kind.family is not Kind.TEXT or kind_in_table(value) is not Kind.TEXT)
