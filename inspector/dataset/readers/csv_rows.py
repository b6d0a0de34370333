"""CSV and TSV. Every cell stays the text that it is."""

import csv
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import TextIO

from inspector.core.errors import InspectorError
from inspector.core.printable import count, listing, quote
from inspector.dataset.columns import KNOWN_COLUMNS, MAPPED_COLUMNS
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
    noted, at = set(), header.span[1]
    for cells, lines, size, is_bare in _rows(chain(top[line:], pieces), header, limit):
        first, span = line + 1, (at, at + size)
        line, at = line + lines, at + size
        if cells == []:
            continue
        if cells and (oddity := _oddity(cells, header)):
            if oddity not in noted:
                noted.add(oddity)
                reading.note(f"Line {first:,} of {name} {oddity}. {_KEPT if reading.has_loader else _SKIPPED}")
            if not reading.has_loader:
                continue
        if size > limit:
            record = reading.too_large(first)
        else:
            record = _record(cells, first, header) if cells else Record(_QUOTING, first, "its quotes do not match")
        if is_bare:
            record = record._replace(flaw=Flaw.BARE_QUOTE)
        if record.problem and lines > 1:
            record = record._replace(text=f"{record.text} By its quotes, the row goes on for {lines:,} lines.")
        yield record._replace(span=span, form=header)


def _rows(pieces: Iterator[str], header: Header, limit: int) -> Iterator[tuple[list[str] | None, int, int, bool]]:
    """Each row's cells, lines and characters, and whether its quotes are text, as where cells were joined by tabs.

    A blank line has no cells, and a broken or oversized row None.
    """
    taken, again = list[str](), deque[str]()
    lines = size = quotes = 0

    def within_limit() -> Iterator[str]:
        nonlocal lines, size, quotes
        while piece := again.popleft() if again else next(pieces, ""):
            is_line = len(piece) <= limit or piece.endswith(("\n", "\r"))
            lines, size, quotes = lines + is_line, size + len(piece), quotes + piece.count('"')
            if size <= limit:
                taken.append(piece)
                yield piece
            elif is_line and not quotes % 2:  # A row that is too large to parse ends where its quotes are even.
                return

    while True:
        is_first_reading, is_bare = not again, False
        try:
            cells = next(csv.reader(within_limit(), delimiter=header.separator, strict=True), None)
        except csv.Error:
            cells = None
            if size <= limit and is_first_reading:  # A quote that is left open has taken in other rows.
                again.extend(taken[1:])
                lines, size = 1, len(taken[0])
            if header.separator == "\t" and lines == len(taken[:1]) and taken[0].count("\t") == len(header.names) - 1:
                cells, is_bare = taken[0].rstrip("\r\n").split("\t"), True
        if not size:
            return
        yield [] if cells and len(cells) < 2 and not taken[0].strip(" \t\r\n") else cells, lines, size, is_bare
        lines = size = quotes = 0
        taken.clear()


def _top(pieces: Iterator[str], limit: int) -> Iterator[str]:
    for piece in islice(pieces, _HEADER_WITHIN):
        yield piece
        if len(piece) > min(limit, _HEADER_CHARACTERS):
            return


def _oddity(cells: list[str], header: Header) -> str | None:
    if not any(cells):
        return "has only empty cells"
    return "repeats the header" if header.is_repeated_by(cells) else None


def _record(cells: list[str], line: int, header: Header) -> Record:
    if any(cells[len(header.names) :]):
        sizes = f"The row has {count(len(cells), 'cell')} and the header has {len(header.names)}."
        advice = f"Put quotes around a cell that holds {quote(header.separator)}."
        return Record(f"{sizes} {advice}", line, "it has extra cells")
    flaw = Flaw.REPEATED_HEADER if header.is_repeated_by(cells) else None
    flaw = header.flaw or (Flaw.EXTRA_SEPARATOR if len(cells) > len(header.names) else flaw)
    row = header.row(cells)
    lossless = record_of(header.whole_row(cells)).text if len(row) < len(header.names) else None
    return record_of(row, line, has_cells=True)._replace(flaw=flaw, lossless=lossless)


def _header(top: list[str], name: str, usual: str, reading: Scan) -> tuple[Header, int]:
    """With its line."""
    lines = [line for line in top if len(line) <= min(reading.limits.example_bytes, _HEADER_CHARACTERS)]
    if not lines:
        raise InspectorError(f"The first line of {name} is too long to be a header. A table starts with its columns.")
    lines[0] = lines[0].removeprefix("\ufeff")
    spellings = {column.strip().lower(): column for column in (*KNOWN_COLUMNS, *reading.named_columns)}
    at, separator, written = _likeliest(lines, usual, spellings.keys() | MAPPED_COLUMNS)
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


def _likeliest(top: list[str], usual: str, known_names: set[str]) -> tuple[int, str, list[str]]:
    """The line and separator that give the most known names; without any, the first line that has most cells."""

    def readings() -> Iterator[tuple[int, str, list[str]]]:
        for at, line in enumerate(top):
            for separator in dict.fromkeys(usual + _SEPARATORS):
                with suppress(csv.Error):
                    yield at, separator, next(csv.reader([line], delimiter=separator), [])

    def merit(reading: tuple[int, str, list[str]]) -> tuple[int, int, int]:
        at, _, cells = reading
        names = {cell.strip().lower() for cell in cells} - {""}
        known = len(names & known_names)
        return (known, -at, len(names)) if known else (0, -at if len(names) > 1 else -len(top), bool(names))

    return max(readings(), key=merit, default=(0, usual, []))
