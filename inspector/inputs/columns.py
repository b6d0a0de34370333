"""Looks up a row's columns whatever their letter case, and remembers how the row spells them."""

import ast
import json
import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from inspector.core.example import MalformedRow, Piece
from inspector.core.fields import FieldPath, field_name, kind_of


class Columns:
    def __init__(self, row: Mapping[str, Any]) -> None:
        self._row = row
        self._spelling = {key.strip().lower(): key for key in row} | {key: key for key in row}

    def __contains__(self, name: str) -> bool:
        return name in self._spelling

    def __getitem__(self, name: str) -> Any:
        return self._row.get(self._spelling.get(name, name))

    def structured(self, name: str) -> Any:
        """For a column that holds a list or an object, which a table keeps as text."""
        return structure(value) if isinstance(value := self[name], str) else value

    def first(self, *names: str) -> str | None:
        """The first of `names` that has a value. Columnar files fill a row's absent columns with null."""
        for name in names:
            if name in self._spelling and self[name] is not None:
                return name
        return None

    def items(self) -> Iterable[tuple[str, Any]]:
        return self._row.items()

    def spelling(self, name: str) -> str:
        return self._spelling.get(name, name)

    def path(self, name: str) -> FieldPath:
        return (self.spelling(name),)

    def piece(self, name: str, role: str) -> Piece:
        return text_piece(self[name], role, self.path(name))


def text_piece(value: object, role: str, path: FieldPath) -> Piece:
    if not isinstance(value, str):
        raise MalformedRow(f"`{path[0]}` is not text", f"`{field_name(path)}` is {kind_of(value)}, not text.")
    return Piece(value, role, path)


def structure(cell: str) -> Any:
    """JSON, or Python's own spelling of a list, which is what pandas writes."""
    if cell.lstrip().startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            return json.loads(cell)
        with (
            suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError),
            warnings.catch_warnings(action="ignore"),
        ):
            value = ast.literal_eval(cell.strip())
            # A printed array, ['a' 'b'], would pass for ['ab'].
            if repr(value).replace(" ", "") == cell.strip().replace(" ", ""):
                return json.loads(json.dumps(value))
    return cell
