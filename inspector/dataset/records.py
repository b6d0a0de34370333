"""A row as a reader hands it over, and what readers need to know."""

import json
from base64 import b64encode
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum, auto
from itertools import count
from pathlib import PurePath
from typing import Any, Literal, NamedTuple
from uuid import UUID

from inspector.core.access import Limits
from inspector.core.errors import InspectorError
from inspector.inputs.rows import as_json

NOT_DECODED = "it is not in the file's encoding"
TOO_LARGE = "it is too large to inspect"
LOADER_STOPS = "A trainer's loader would stop with an error here."


class Header(NamedTuple):
    names: tuple[str, ...]
    """With the usual spelling, where a name is a known one."""
    written: tuple[str, ...]
    separator: str
    span: tuple[int, int]
    flaw: "Flaw | None"

    def row(self, cells: Sequence[str]) -> dict[str, str | None]:
        row = dict.fromkeys(self.names) | dict(zip(self.names, cells, strict=False))
        return {name: cell for name, cell in row.items() if name}

    def whole_row(self, cells: Sequence[str]) -> dict[str, str | None]:
        """With unnamed and repeated columns too, under the names that pandas gives them."""
        row: dict[str, str | None] = {}
        for at, name in enumerate(self.names):
            free = (f"{name or f'Unnamed: {at}'}{f'.{n}' * bool(n)}" for n in count())
            key = next(key for key in free if key not in row and (key == name or key not in self.names))
            row[key] = cells[at] if at < len(cells) else None
        return row

    def is_repeated_by(self, cells: Sequence[str | None]) -> bool:
        """As in files that were joined. In a table of one column, the column's name is a value like any other."""
        if len(self.written) < 2 or not cells:
            return False
        return ((cells[0] or "").removeprefix("\ufeff"), *cells[1:]) == self.written


Form = Header | Literal["lines", "array", "objects", "columnar"]
"""How a file holds its rows. `objects` are JSON objects that are spread over lines, with no array around them."""


class Flaw(Enum):
    """Of a file, at a row that the inspector reads all the same. A trainer's loader does not."""

    ENCODING = auto()
    INNER_MARK = auto()
    COMMA = auto()
    UNCLOSED = auto()
    SECOND_ARRAY = auto()
    SEPARATOR = auto()
    TITLE = auto()
    EXTRA_SEPARATOR = auto()
    REPEATED_HEADER = auto()
    BARE_QUOTE = auto()


class Record(NamedTuple):
    text: str
    """The row as JSON, parsed by whoever judges it. With a `problem`, the evidence."""
    line: int | None = None
    problem: str | None = None
    """Why the row cannot be read, in words that hold for every such row."""
    has_cells: bool = False
    """It comes from a table, whose cells may hold lists as text."""
    file: str | None = None
    done: float | None = None
    """The share of the data that has been read."""
    form: Form | None = None
    span: tuple[int, int] | None = None
    """Where a text file has the row, in characters. That of a line includes its end."""
    flaw: Flaw | None = None
    number: int | None = None
    """From 0. Only where a trainer takes no more than a number of rows."""
    lossless: str | None = None
    """The row as JSON, where `text` leaves out a column or only prints a value. Empty if JSON cannot hold it."""
    checksum: str | None = None
    """Of the file's text, for a row with a `problem`."""


@dataclass
class Scan:
    limits: Limits
    encoding: str | None = None
    named_columns: frozenset[str] = frozenset()
    """Those that the user's mapping or a trainer's settings name."""
    has_loader: bool = False
    """A lane's trainer reads the file by itself, so that what it takes for a row is one."""
    notes: dict[str, None] = field(default_factory=dict)
    unpacked: int = 0

    def anew(self) -> "Scan":
        """For another pass over the data. The notes are shared."""
        return replace(self, unpacked=0)

    def note(self, text: str) -> None:
        self.notes[text] = None

    def spend(self, size: int) -> None:
        self.unpacked += size
        self.allow(self.unpacked)

    def allow(self, size: int) -> None:
        limit = self.limits.dataset_bytes
        if limit is not None and size > limit:
            raise InspectorError(
                f"The data is larger than this server's limit of {limit / 1e6:g} MB, packed or unpacked. "
                "Upload a part of it, or run the inspector on your own machine."
            )

    def too_large(self, line: int | None) -> Record:
        message = f"The row is larger than the inspector's limit of {self.limits.example_bytes / 1e6:g} MB."
        return Record(f"{message} A trainer may well keep it.", line, TOO_LARGE)


def record_of(row: Any, line: int | None = None, *, has_cells: bool = False) -> Record:
    try:
        with suppress(TypeError):
            return Record(json.dumps(row, ensure_ascii=False), line, has_cells=has_cells)
        text, lossless = as_json(row), ""
        with suppress(TypeError):
            lossless = json.dumps(row, ensure_ascii=False, default=_plain)
    except (ValueError, RecursionError) as error:
        return Record(f"The row cannot be written as JSON: {error}.", line, "it is not plain data")
    return Record(text, line, has_cells=has_cells, lossless=None if lossless == text else lossless)


def _plain(value: Any) -> Any:
    if isinstance(value, bytes | bytearray):
        return b64encode(value).decode()
    if isinstance(value, date | time | timedelta | Decimal | UUID | PurePath):
        return str(value)
    return value.tolist() if hasattr(value, "tolist") else {**value}


def not_json(error: Exception, line: int | None, place: str = "") -> Record:
    reason = (
        error.msg.removesuffix(" at").removesuffix(" starting")
        if isinstance(error, json.JSONDecodeError)
        else str(error)
    )
    return Record(f"The row is not valid JSON: {reason}{place}. {LOADER_STOPS}", line, "it is not valid JSON")
