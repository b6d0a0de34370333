"""CSV and TSV. Every cell stays the text that it is."""

import csv
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import TextIO

from inspector.core.errors import InspectorError
from inspector.core.printable import count, listing, quote
from inspector.dataset.columns import KNOWN_COLUMNS
from inspector.dataset.records import Reading, Record, record_of

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 20


def read_csv(text: TextIO, name: str, usual_separator: str, reading: Reading) -> Iterator[Record]:
    limit = reading.limits.example_bytes
    csv.field_size_limit(max(csv.field_size_limit(), limit))
    lines = iter(text)
    top = [line.removeprefix("\ufeff") if not at else line for at, line in enumerate(islice(lines, _HEADER_WITHIN))]
    if not top:
        return
    spellings = {column.strip().lower(): column for column in (*KNOWN_COLUMNS, *reading.named_columns)}
    at, separator, written = _header(top, usual_separator, spellings)
    header = [spellings.get(cell.strip().lower(), cell.strip()) for cell in written]
    for column in {*header} & {*spellings.values()}:
        if header.count(column) > 1:
            raise InspectorError(f"The header of {name} has {quote(column)} twice. Rename one of the two columns.")
    if any(line.strip(f"{separator} \r\n") for line in top[:at]):
        reading.note("What stands above the header was skipped. A trainer's loader would take it for the header.")
    if changed := [quote(old) for old, new in zip(written, header, strict=True) if old != new and new in spellings]:
        reading.note(f"Letter case and spaces in the header were ignored ({listing(changed)}). A trainer minds them.")
    for line, cells in _rows(deque(top[at + 1 :]), lines, at + 2, separator):
        if isinstance(cells, csv.Error):
            advice = 'A cell that opens with " must close with it, and a quote inside it is written twice.'
            is_large = "field limit" in str(cells)
            yield reading.too_large(line) if is_large else Record(advice, line, "its quotes do not match")
        elif any(cells[len(header) :]):
            sizes = f"The row has {count(len(cells), 'cell')} and the header has {len(header)}."
            yield Record(f"{sizes} Put quotes around a cell that holds {quote(separator)}.", line, "it has extra cells")
        elif any(map(str.strip, cells)) and cells != written:
            row = dict.fromkeys(header) | dict(zip(header, cells, strict=False))
            yield record_of({column: cell for column, cell in row.items() if column}, line, has_cells=True)


def _header(top: list[str], usual: str, spellings: dict[str, str]) -> tuple[int, str, list[str]]:
    """The line and separator that give the most known names; without any, the first line that has most cells."""
    readings = []
    for at, line in enumerate(top):
        for separator in dict.fromkeys(usual + _SEPARATORS):
            with suppress(csv.Error):
                readings.append((at, separator, next(csv.reader([line], delimiter=separator), [])))

    def merit(reading: tuple[int, str, list[str]]) -> tuple[int, int, int]:
        at, _, cells = reading
        names = {cell.strip().lower() for cell in cells} - {""}
        known = len(names & spellings.keys())
        return (known, -at, len(names)) if known else (0, -at if len(names) > 1 else -len(top), bool(names))

    return max(readings, key=merit, default=(0, usual, []))


def _rows(
    waiting: deque[str], rest: Iterator[str], line: int, separator: str
) -> Iterator[tuple[int, list[str] | csv.Error]]:
    taken: list[str] = []

    def feed() -> Iterator[str]:
        while text := waiting.popleft() if waiting else next(rest, ""):
            taken.append(text)
            yield text

    while True:
        try:
            for cells in csv.reader(feed(), delimiter=separator, strict=True):
                yield line, cells
                line += len(taken)
                taken.clear()
            return
        except csv.Error as error:
            yield line, error
            # An open quote has swallowed the rows after it.
            waiting.extendleft(reversed(taken[1:]))
            line += 1
            taken.clear()
