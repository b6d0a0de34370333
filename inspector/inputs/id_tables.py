"""A batch's keys as tables of whole numbers, with a record of which were read."""

from collections.abc import Iterator
from math import isfinite
from typing import Any

from inspector.core.example import MalformedRow
from inspector.core.fields import kind_of
from inspector.core.printable import count
from inspector.inputs import id_keys
from inspector.inputs.columns import Columns

Table = list[tuple[int, ...]]
# Names that a dataset would not use for anything else.
_OWN_NAMES = {name for name in id_keys.ALL if "_" in name}


def depth(value: Any) -> int:
    """depth([[1, 2]]) == 2"""
    return 1 + depth(value[0] if value else None) if isinstance(value, list) else 0


def holds_numbers(value: Any) -> bool:
    while isinstance(value, list) and value and isinstance(value[0], list):
        value = value[0]
    return isinstance(value, list) and bool(value) and isinstance(value[0], int | float)


class IdTables:
    def __init__(self, columns: Columns) -> None:
        self.columns = columns
        self._read: set[str] = set()

    def name(self, *names: str) -> str | None:
        """The first that has a value, which then counts as read."""
        name = self.columns.first(*names)
        self._read.update([self.columns.spelling(name)] if name else [])
        return name

    def of_numbers(self, *names: str) -> str | None:
        """For names that a dataset may use for text too, such as `prompts`."""
        return self.name(*(name for name in names if holds_numbers(self.columns[name])))

    def table(self, name: str, like: Table | None = None, value: Any = None) -> Table:
        """`value` stands in for the key's own."""
        rows = self._rows(name, self.columns[name] if value is None else value)
        for row in rows:
            if strays := [item for item in row if not _is_whole(item)]:
                found = repr(strays[0]) if isinstance(strays[0], float) else kind_of(strays[0])
                raise MalformedRow(
                    f"`{name}` is not a list of ids", f"`{name}` must list whole numbers, but holds {found}."
                )
        table = [tuple(map(int, row)) for row in rows]
        if like is not None:
            check_lengths(name, table, like)
        return table

    def flags(self, name: str) -> Table:
        """A weight counts as trained unless it is zero."""
        rows = self._rows(name, self.columns[name])
        return self.table(
            name, value=[[bool(v) if isinstance(v, float) and isfinite(v) else v for v in row] for row in rows]
        )

    def unread(self, like: Table, *, has_labels: bool) -> Iterator[str]:
        """Lists of numbers that nothing read, and whose name or size suggests that they bear on the tokens."""
        sizes = {len(row) - shift for row in like for shift in (0, 1)}
        for key, value in self.columns.items():
            is_nested = isinstance(value, dict) and not id_keys.ALL.isdisjoint(value)
            is_garbled = key.lower() in _OWN_NAMES and key not in self._read and value and not holds_numbers(value)
            if (
                is_nested
                or is_garbled
                or (not has_labels and value is not None and id_keys.PART_LENGTH.match(key.lower()))
            ):
                yield key
            if key in self._read or not holds_numbers(value) or id_keys.has_no_bearing(key):
                continue
            rows = value if depth(value) > 1 else [value]
            is_per_token = any(isinstance(row, list) and len(row) in sizes for row in rows)
            if id_keys.bears_by_name(key) or is_per_token:
                yield key

    def _rows(self, name: str, value: Any) -> list[list[Any]]:
        rows: list[Any] = value if depth(value) > 1 else [value]
        if strays := [row for row in rows if not isinstance(row, list)]:
            raise MalformedRow(
                f"`{name}` is not a list of ids", f"`{name}` is {kind_of(strays[0])}, not a list of ids."
            )
        return rows


def check_lengths(name: str, table: Table, like: Table) -> None:
    if (lengths := [*map(len, table)]) != (wanted := [*map(len, like)]):
        sizes = f"has {sum(lengths):,} values for {sum(wanted):,} ids"
        raise MalformedRow(f"`{name}` has another length", f"`{name}` {sizes}. Each id needs exactly one.")


def check_rows(name: str, table: Table, like: Table) -> None:
    if len(table) != len(like):
        sizes = f"`{name}` has {count(len(table), 'row')} and the ids have {len(like):,}."
        raise MalformedRow(f"`{name}` has another length", sizes)


def _is_whole(item: object) -> bool:
    return isinstance(item, int) or (isinstance(item, float) and item.is_integer())
