"""A record → the row that the lanes see, with the user's columns and roles under their usual names."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from inspector.core.errors import InspectorError, unknown_name
from inspector.core.fields import kind_of
from inspector.core.printable import listing, quote
from inspector.dataset.columns import LIST_COLUMNS, MAPPED_COLUMNS, TEXT_OR_CHAT_COLUMNS
from inspector.dataset.records import LOADER_STOPS, Record, not_json
from inspector.inputs.columns import structure

Row = dict[str, Any]
Roles = Mapping[str, str | Sequence[str]]
"""By its usual name, each role as the data spells it, in one way or in several."""
_MESSAGE_KEYS = ("role", "content", "from", "value")
_ROLE_KEYS = ("role", "from")
_USUAL_ROLES = ("system", "user", "assistant", "tool", "human", "gpt", "function_call", "observation")
_PRINTED_ARRAY = re.compile(r"\[\{'(role|content|from|value)': .*(\}\n \{|array\()")


class Unreadable(Exception):
    def __init__(self, cause: str, message: str) -> None:
        super().__init__(message)
        self.cause = cause


@dataclass(frozen=True)
class Renaming:
    """Each mapping leads from the data's own name to the usual one."""

    columns: Mapping[str, str] = field(default_factory=dict)
    message_keys: Mapping[str, str] = field(default_factory=dict)
    roles: Mapping[str, str] = field(default_factory=dict)
    copies: Mapping[str, str] = field(default_factory=dict)
    """Columns that a trainer's settings name. It reads the original; the copy tells the inspector the row's shape."""

    def row(self, record: Record) -> Row:
        """Raises `Unreadable`."""
        row = _renamed(_parsed(record), self.columns) if self.columns else _parsed(record)
        if record.has_cells:
            row = {name: _cell(self.copies.get(name, name), value, row) for name, value in row.items()}
        if self.message_keys or self.roles:
            row = {name: value if name == "tools" else self._messages(value) for name, value in row.items()}
        return {usual: row[own] for own, usual in self.copies.items() if own in row} | row if self.copies else row

    def own_row(self, record: Record) -> Row:
        """Under the data's own names, with the lists in its cells read. Raises `Unreadable`."""
        row = _parsed(record)
        if not record.has_cells:
            return row
        usual = {**self.copies, **self.columns}
        return {name: _cell(usual.get(name, name), value, _renamed(row, usual)) for name, value in row.items()}

    def _messages(self, value: Any) -> Any:
        return [*map(self._message, value)] if isinstance(value, list) else self._message(value)

    def _message(self, item: Any) -> Any:
        if not isinstance(item, dict):
            return item
        return {
            key: self.roles.get(value, value) if key in _ROLE_KEYS and isinstance(value, str) else value
            for key, value in _renamed(item, self.message_keys).items()
        }


def renaming_for(head: Sequence[Record], columns: Mapping[str, str], roles: Roles) -> Renaming:
    """Both take USUAL=OWN. A pair that is typed the other way round is plain from the first rows, and works too."""
    present = dict.fromkeys(name for row in readable_rows(head, Renaming()) for name in row)
    spelling = {name.strip().lower(): name for name in present} | {name: name for name in present}
    own_columns, message_keys = {}, {}
    for usual, own in columns.items():
        is_swapped = own.lower() not in spelling and own not in spelling and usual.lower() in spelling
        if own.lower() in (*MAPPED_COLUMNS, *_MESSAGE_KEYS) and (
            is_swapped or usual.lower() not in (*MAPPED_COLUMNS, *_MESSAGE_KEYS)
        ):
            usual, own = own, usual
        if usual.lower() in _MESSAGE_KEYS:
            message_keys[own] = usual.lower()
        elif usual.lower() not in MAPPED_COLUMNS:
            raise InspectorError(unknown_name("column to map to", usual, sorted(MAPPED_COLUMNS)))
        elif found := spelling.get(own) or spelling.get(own.strip().lower()):
            own_columns[found] = usual.lower()
        else:
            raise InspectorError(f"The data has no column {quote(own)}. It has {listing([*map(quote, present)])}.")
    rows = readable_rows(head, Renaming(own_columns, message_keys)) if roles else ()
    met = {str(item.get(key)) for row in rows for item in _objects(row) for key in _ROLE_KEYS}
    typed = [(own, usual) for usual, owns in roles.items() for own in ([owns] if isinstance(owns, str) else owns)]
    pairs = [sorted(pair, key=lambda role: (role not in met, role in _USUAL_ROLES)) for pair in typed]
    return Renaming(own_columns, message_keys, {pair[0]: pair[1] for pair in pairs})


def readable_rows(records: Sequence[Record], renaming: Renaming) -> Iterator[Row]:
    for record in records:
        with suppress(Unreadable):
            yield renaming.row(record)


def value_in(record: Record, column: str) -> Any:
    """`meta.source` reaches into an object, unless a column has that very name."""
    value: Any = next(readable_rows([record], Renaming()), {})
    for key in [column] if column in value else column.split(".", 1):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _parsed(record: Record) -> Row:
    if record.problem:
        raise Unreadable(record.problem, record.text)
    try:
        row = json.loads(record.text)
    except (ValueError, RecursionError) as error:
        column = getattr(error, "colno", None)
        rest = record.text[column - 1 :][:20] if column else ""
        broken = not_json(error, record.line, f" at {quote(rest)} (column {column:,})" if rest else "")
        raise Unreadable(str(broken.problem), broken.text) from None
    if not isinstance(row, dict):
        raise Unreadable(
            "it is not an object", f"The row is {kind_of(row)}, not an object with columns. {LOADER_STOPS}"
        )
    return row


def _renamed(row: Row, names: Mapping[str, str]) -> Row:
    replaced = {usual for own, usual in names.items() if own in row}
    return {names.get(key, key): value for key, value in row.items() if key in names or key not in replaced}


def _objects(row: Row) -> Iterator[Row]:
    for value in row.values():
        yield from (item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict))


def _cell(column: str, cell: Any, row: Row) -> Any:
    """Only a column that cannot mean text, or a cell that holds messages, is more than its text."""
    if not isinstance(cell, str):
        return cell
    if column in ("label", "kto_tag"):
        return {"true": True, "false": False}.get(cell.lower(), cell)
    if column in LIST_COLUMNS or (column == "output" and "target" in row):
        value = structure(cell) if cell.strip() else None
        if column in LIST_COLUMNS and cell.lstrip().startswith("[") and isinstance(value, str):
            raise _broken_list(column)
        return value
    if column in TEXT_OR_CHAT_COLUMNS:
        value = structure(cell)
        first = value[0] if isinstance(value, list) and value else value
        if isinstance(first, dict) and (first.keys() >= {"role", "content"} or first.keys() >= {"from", "value"}):
            return value
        if _PRINTED_ARRAY.match(cell):
            raise _broken_list(column)
    return cell


def _broken_list(column: str) -> Unreadable:
    return Unreadable(
        "a cell holds a list that cannot be read",
        f"The list in {quote(column)} is not JSON. `to_csv` prints an array without its commas, and may shorten it. "
        "Save the data as JSON Lines or Parquet.",
    )
