"""The loader gives each column one type, which it takes from the start of the first file."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum
from functools import cached_property
from itertools import islice
from typing import Any

from inspector.dataset.records import Form, Header, Record

TABLE_ROWS, JSON_BYTES = 10_000, 10 << 20
MISSING_CELLS = frozenset(
    {"", "None", "NA", "N/A", "n/a", "NULL", "null", "NaN", "nan", "-NaN", "-nan", "<NA>"}
    | {"#N/A", "#N/A N/A", "#NA", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"}
)
_WHOLE = re.compile(r"\s*[-+]?\d{1,18}\s*", re.ASCII)
_FRACTION = re.compile(r"\s*[-+]?(\d{1,18}(\.\d*)?|\.\d+)(e[-+]?\d\d?)?\s*|[-+]?inf(inity)?", re.ASCII | re.IGNORECASE)
_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d(:\d\d){0,2}(Z|[-+]\d\d(:?\d\d)?)?)?", re.ASCII)
_MOST_FIELDS = 10_000


class Kind(Enum):
    TEXT = "text"
    DATE = "a date"
    WHOLE = "a whole number"
    FRACTION = "a number"
    TRUTH = "true or false"
    LIST = "a list"
    OBJECT = "an object"

    @property
    def family(self) -> "Kind":
        """Kinds of one family share a column."""
        return Kind.TEXT if self is Kind.DATE else Kind.FRACTION if self is Kind.WHOLE else self


_KINDS = {bool: Kind.TRUTH, int: Kind.WHOLE, float: Kind.FRACTION, list: Kind.LIST, dict: Kind.OBJECT}


def kind_in_json(value: Any) -> Kind | None:
    if not isinstance(value, str):
        return _KINDS.get(type(value))
    if _DATE.fullmatch(value):
        with suppress(ValueError):
            datetime.fromisoformat(value)
            return Kind.DATE
    return Kind.TEXT


def kind_in_table(cell: str | None) -> Kind | None:
    if cell is None or cell in MISSING_CELLS:
        return None
    if cell.lower() in ("true", "false"):
        return Kind.TRUTH
    return Kind.WHOLE if _WHOLE.fullmatch(cell) else Kind.FRACTION if _FRACTION.fullmatch(cell) else Kind.TEXT


@dataclass
class Column:
    """What was met in one column, or in one field within it, such as every message's `content`."""

    kinds: Counter[Kind] = field(default_factory=Counter)
    fields: dict[str, "Column"] = field(default_factory=dict)
    items: "Column | None" = None
    keys_vary: bool = False
    first_line: int | None = None

    def add(self, value: Any, line: int | None) -> None:
        if (kind := kind_in_json(value)) is None:
            return
        if kind is Kind.LIST:
            self.items = self.items or Column(first_line=line)
            for item in value:
                self.items.add(item, line)
        elif kind is Kind.OBJECT:
            self.keys_vary |= not value or (kind in self.kinds and value.keys() != self.fields.keys())
            for key, inner in value.items():
                if key in self.fields or not self.is_full:
                    (self.fields.get(key) or self.fields.setdefault(key, Column(first_line=line))).add(inner, line)
        self.kinds[kind] += 1

    @property
    def is_full(self) -> bool:
        return len(self.fields) >= _MOST_FIELDS

    @cached_property
    def families(self) -> list[Kind]:
        """Commonest first."""
        counts = {kind: sum(n for met, n in self.kinds.items() if met.family is kind) for kind in Kind}
        return sorted(filter(counts.__getitem__, counts), key=lambda kind: -counts[kind])


@dataclass
class ColumnTypes:
    form: Form
    rows: Column = field(default_factory=Column)
    has_plain_lines: bool = True
    """No line is blank and no row is spread over lines. Otherwise the loader cannot mend a column of mixed types."""


def column_types(records: Iterator[Record]) -> ColumnTypes | None:
    """Of the first file's records. None for a format that has types of its own."""
    first = next(records, None)
    if first is None or first.form is None or first.form == "columnar":
        return None
    types = ColumnTypes(first.form, has_plain_lines=first.form != "objects")
    for number, record in enumerate(_first_block(first, records), 1):
        types.has_plain_lines &= first.form != "lines" or record.line == number
        with suppress(ValueError, RecursionError):
            if not record.problem and isinstance(row := json.loads(record.text), dict):
                _add_cells(types.rows, row) if isinstance(first.form, Header) else types.rows.add(row, record.line)
    return types


def _add_cells(rows: Column, row: dict[str, str | None]) -> None:
    for name, cell in row.items():
        column = rows.fields.get(name) or rows.fields.setdefault(name, Column())
        if kind := kind_in_table(cell):
            column.kinds[kind] += 1


def _first_block(first: Record, rest: Iterable[Record]) -> Iterator[Record]:
    yield first
    size = len(first.text)
    for record in islice(rest, TABLE_ROWS - 1) if isinstance(first.form, Header) else rest:
        if size > JSON_BYTES and first.form in ("lines", "objects"):
            return
        size += len(record.text.encode(errors="replace")) + 1
        yield record
