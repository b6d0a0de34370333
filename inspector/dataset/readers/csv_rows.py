"""CSV and TSV. Every cell stays the text that it is."""

import csv
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import TextIO

from inspector.core.errors import InspectorError
from inspector.core.printable import count, listing, quote
from inspector.dataset.columns import KNOWN_COLUMNS
from inspector.dataset.readers.csv_split import Broken, Splitter, TableRow
from inspector.dataset.records import Flaw, Header, Record, Scan, record_of

_SEPARATORS = ",;\t|"
_HEADER_WITHIN, _HEADER_CHARACTERS = 20, 1 << 20
_KEPT = "Such lines count as rows, because the trainer's loader keeps them."
_SKIPPED = "Such lines were skipped, but a trainer's loader would keep them as rows."
_QUOTING = 'A cell that opens with " must close with it, and a quote inside it is written twice.'


def read_csv(text: TextIO, name: str, usual_separator: str, reading: Scan) -> Iterator[Record]:
    limit = reading.limits.example_bytes
    csv.field_size_limit(max(csv.field_size_limit(), limit))
    pieces = iter(lambda: text.readline(limit + 1), "")
    if not (top := [*_top(pieces, limit)]):
        return
    header, line = _header(top, name, usual_separator, reading)
    splitter = Splitter(chain(top[line:], pieces), header.separator, limit, line + 1, header.span[1])
    noted = set()
    for row in splitter.rows():
        if oddity := _oddity(row, header):
            if oddity not in noted:
                noted.add(oddity)
                reading.note(f"Line {row.line:,} of {name} {oddity}. {_KEPT if reading.has_loader else _SKIPPED}")
            if not reading.has_loader:
                continue
        yield _record(row, header, reading)._replace(span=row.span, form=header)


def _top(pieces: Iterator[str], limit: int) -> Iterator[str]:
    for piece in islice(pieces, _HEADER_WITHIN):
        yield piece
        if len(piece) > min(limit, _HEADER_CHARACTERS):
            return


def _oddity(row: TableRow, header: Header) -> str | None:
    if isinstance(row.cells, Broken):
        return None
    if not any(row.cells):
        return "has only empty cells"
    return "repeats the header" if header.is_repeated_by(row.cells) else None


def _record(row: TableRow, header: Header, reading: Scan) -> Record:
    cells, line, _ = row
    if isinstance(cells, Broken):
        return reading.too_large(line) if cells is Broken.SIZE else Record(_QUOTING, line, "its quotes do not match")
    if any(cells[len(header.names) :]):
        sizes = f"The row has {count(len(cells), 'cell')} and the header has {len(header.names)}."
        advice = f"Put quotes around a cell that holds {quote(header.separator)}."
        return Record(f"{sizes} {advice}", line, "it has extra cells")
    flaw = Flaw.REPEATED_HEADER if header.is_repeated_by(cells) else None
    flaw = header.flaw or (Flaw.EXTRA_SEPARATOR if len(cells) > len(header.names) else flaw)
    return record_of(header.row(cells), line, has_cells=True)._replace(flaw=flaw)


def _header(top: list[str], name: str, usual: str, reading: Scan) -> tuple[Header, int]:
    """With its line."""
    lines = [line for line in top if len(line) <= min(reading.limits.example_bytes, _HEADER_CHARACTERS)]
    if not lines:
        raise InspectorError(f"The first line of {name} is too long to be a header. A table starts with its columns.")
    lines[0] = lines[0].removeprefix("\ufeff")
    spellings = {column.strip().lower(): column for column in (*KNOWN_COLUMNS, *reading.named_columns)}
    at, separator, written = _likeliest(lines, usual, spellings)
    names = [spellings.get(cell.strip().lower(), cell.strip()) for cell in written]
    for column in {*names} & {*spellings.values()}:
        if names.count(column) > 1:
            raise InspectorError(f"The header of {name} has {quote(column)} twice. Rename one of the two columns.")
    if any(line.strip(f"{separator} \r\n") for line in lines[:at]):
        reading.note("What stands above the header was skipped. A trainer's loader would take it for the header.")
    if changed := [quote(old) for old, new in zip(written, names, strict=True) if old != new and new in spellings]:
        reading.note(f"Letter case and spaces in the header were ignored ({listing(changed)}). A trainer minds them.")
    start = sum(map(len, top[:at]))
    flaw = Flaw.SEPARATOR if separator != usual else Flaw.TITLE if "".join(lines[:at]).strip() else None
    return Header(tuple(names), tuple(written), separator, (start, start + len(top[at])), flaw), at + 1


def _likeliest(top: list[str], usual: str, spellings: dict[str, str]) -> tuple[int, str, list[str]]:
    """The line and separator that give the most known names; without any, the first line that has most cells."""

    def readings() -> Iterator[tuple[int, str, list[str]]]:
        for at, line in enumerate(top):
            for separator in dict.fromkeys(usual + _SEPARATORS):
                with suppress(csv.Error):
                    yield at, separator, next(csv.reader([line], delimiter=separator), [])

    def merit(reading: tuple[int, str, list[str]]) -> tuple[int, int, int]:
        at, _, cells = reading
        names = {cell.strip().lower() for cell in cells} - {""}
        known = len(names & spellings.keys())
        return (known, -at, len(names)) if known else (0, -at if len(names) > 1 else -len(top), bool(names))

    return max(readings(), key=merit, default=(0, usual, []))
