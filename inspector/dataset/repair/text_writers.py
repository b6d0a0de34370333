"""Writers of JSON and CSV. Each reads its source again beside the rows, and copies what does not change."""

import io
import json
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain
from typing import IO

from inspector.core.errors import InspectorError
from inspector.dataset.columns import KNOWN_COLUMNS
from inspector.dataset.mapping import Renaming, Unreadable
from inspector.dataset.readers import FileText, opened
from inspector.dataset.records import Flaw, Form, Header, Record, Scan
from inspector.dataset.repair.edits import ABSENT
from inspector.dataset.repair.json_text import as_cell, on_one_line
from inspector.dataset.repair.own_rows import own_text
from inspector.dataset.repair.rows import Repaired
from inspector.dataset.sources import Shard

_NOT_ASCII = re.compile(r"[^\0-\x7f]")


class TextWriter:
    def __init__(self, file: IO[bytes], reading: Scan, *, is_tidy: bool) -> None:
        """`is_tidy` gives up the source's encoding, separator and title for what a trainer's loader reads."""
        self._reading, self._is_tidy, self._stack = reading, is_tidy, ExitStack()
        self._out = io.TextIOWrapper(file, "utf-8", "surrogateescape", newline="")
        self._source: FileText | None = None
        self._last, self._at = "", 0

    def begin(self, shard: Shard | None, first: Record) -> None:
        self._source, self._at = None, 0
        if shard and first.span:
            self._source = FileText(self._stack.enter_context(opened(shard.path, self._reading))[1], self._reading)
        if self._source and not self._last and not self._is_tidy:
            self._out.reconfigure(encoding=self._source.encoding, errors="surrogateescape")

    def holds(self, record: Record, row: Repaired) -> bool:
        return True

    def remove(self, record: Record) -> Iterable[str]:
        """Gives the row as it was written."""
        self._between_rows(self._gap(record))
        return self._text(record)

    def end(self) -> None:
        self._between_rows(self._gap(None))
        self._stack.close()

    def finish(self) -> None:
        self._stack.close()
        self._out.detach()

    def _between_rows(self, gap: Iterable[str]) -> None:
        self._write(() if self._is_tidy else gap)

    def _gap(self, record: Record | None) -> Iterable[str]:
        """What stands between the last row and this one, or else the file's end."""
        last, (start, self._at) = self._at, (record and record.span) or (sys.maxsize, 0)
        return self._source.between(last, start) if self._source else ()

    def _text(self, record: Record) -> Iterator[str]:
        return self._source.between(*record.span) if self._source and record.span else iter([record.text])

    def _write(self, pieces: Iterable[str]) -> None:
        for piece in filter(None, pieces):
            self._out.write(piece)
            self._last = piece[-1]

    def _end_line(self) -> None:
        self._write(["\n"] * (self._last not in ("", "\n", "\r")))

    def _can_write(self, text: str) -> bool:
        return text.encode(self._out.encoding, "ignore").decode(self._out.encoding) == text

    def _escaped(self, text: str) -> str:
        """JSON, for the file's encoding."""
        if self._can_write(text):
            return text
        return _NOT_ASCII.sub(lambda found: found[0] if self._can_write(found[0]) else json.dumps(found[0])[1:-1], text)


class LinesWriter(TextWriter):
    """JSON Lines, from any source. Rows of a `copied` form stay as they are written."""

    def __init__(self, file: IO[bytes], reading: Scan, names: Renaming, copied: set[Form], *, is_tidy: bool) -> None:
        super().__init__(file, reading, is_tidy=is_tidy)
        self._names, self._copied = names, copied

    def begin(self, shard: Shard | None, first: Record) -> None:
        self._is_tidy |= first.form not in self._copied
        super().begin(shard, first)
        self._end_line()

    def write(self, record: Record, row: Repaired) -> None:
        self._between_rows(self._gap(record))
        pieces = self._text(record)
        if record.form in self._copied:
            pieces = chain([next(pieces).removeprefix("\ufeff" * self._is_tidy)], pieces)
            self._write(["".join(pieces).replace(record.text, self._escaped(row.text))] if row.text else pieces)
        else:
            try:
                self._write([self._escaped(on_one_line(row.text or own_text(record, self._names)))])
            except Unreadable:
                self._write(as_json_text(pieces))
        if self._is_tidy:
            self._end_line()


class ArrayWriter(TextWriter):
    """Writes its own brackets and commas, with the source's line breaks and indents."""

    _opening, _closing = "", "]\n"

    def begin(self, shard: Shard | None, first: Record) -> None:
        if first.form != "array":
            raise InspectorError(f"{first.file} is no JSON array, as the first file is. Repair them to a .jsonl file.")
        super().begin(shard, first)

    def write(self, record: Record, row: Repaired) -> None:
        self._between_rows([gap := "".join(self._gap(record))])
        comma = gap if gap.strip() == "," else "," + (self._opening.partition("[")[2] or " ")
        self._write([comma if self._last else self._opening])
        self._write([self._escaped(row.text)] if row.text else self._text(record))

    def finish(self) -> None:
        self._write(["[" * (not self._last), self._closing])
        super().finish()

    def _between_rows(self, gap: Iterable[str]) -> None:
        text = "".join(gap)
        self._opening = self._opening or (text if text.strip() == "[" else "[")
        self._closing = text if text.strip() == "]" else "\n]\n"


class TableWriter(TextWriter):
    _header: Header

    def __init__(self, file: IO[bytes], reading: Scan, separator: str, *, is_tidy: bool) -> None:
        super().__init__(file, reading, is_tidy=is_tidy)
        self._separator = separator

    def begin(self, shard: Shard | None, first: Record) -> None:
        is_first = not self._last
        if not isinstance(first.form, Header) or not (is_first or first.form.names == self._header.names):
            raise InspectorError(f"{first.file} has other columns than the first file. Repair them to a .jsonl file.")
        self._header = header = first.form
        self._is_tidy |= header.separator != self._separator
        super().begin(shard, first)
        self._end_line()
        title = self._gap(line := first._replace(span=header.span))
        if is_first and not self._is_tidy:
            self._write(chain(title, self._text(line)))
        elif is_first:
            cells, end = self._cells("".join(self._text(line)).removeprefix("\ufeff"))
            names = zip(header.names, header.written, cells, strict=False)
            usual = [name if name != written and name in KNOWN_COLUMNS else cell for name, written, cell in names]
            self._write([self._separator.join(usual), end])

    def holds(self, record: Record, row: Repaired) -> bool:
        """A table has its columns, and its encoding may lack a character."""
        keeps_columns = not any(len(path) == 1 and ABSENT in values for path, *values in row.edits)
        return keeps_columns and all(map(self._can_write, _changed_cells(record, row).values()))

    def write(self, record: Record, row: Repaired) -> None:
        self._between_rows(self._gap(record))
        if not row.text and not self._is_tidy:
            self._write(self._text(record))
            return
        line = "".join(self._text(record))
        (cells, end), names = self._cells(line), self._header.names
        if record.flaw is Flaw.BARE_QUOTE:
            cells = [*map(self._quoted, line.removesuffix(end).split("\t"))]
        for name, text in _changed_cells(record, row).items():
            at = names.index(name)
            cells += [""] * (at + 1 - len(cells))
            cells[at] = self._quoted(text, always=cells[at].startswith('"'))
        self._write([self._separator.join(cells[: len(names)] if self._is_tidy and not record.problem else cells), end])

    def _cells(self, text: str) -> tuple[list[str], str]:
        """Each with its quotes, which the csv module does not tell; and the line's end."""
        line, separator = text.removesuffix("\n").removesuffix("\r"), re.escape(self._header.separator)
        found = re.findall(rf'("(?:[^"]++|"")*+"|[^{separator}]*){separator}', line + self._header.separator)
        is_moved = self._separator != self._header.separator
        cells = [self._quoted(cell) if is_moved and not cell.startswith('"') else cell for cell in found]
        return cells, text[len(line) :]

    def _quoted(self, text: str, *, always: bool = False) -> str:
        is_needed = any(character in text for character in f'"{self._separator}\r\n')
        return '"' + text.replace('"', '""') + '"' if always or is_needed else text


def _changed_cells(record: Record, row: Repaired) -> dict[str, str]:
    names = {str(edit.path[0]) for edit in row.edits}
    return {name: as_cell(json.loads(record.text)[name], json.loads(row.text)[name]) for name in names}


def as_json_text(pieces: Iterable[str]) -> Iterator[str]:
    """One JSON string, however long."""
    yield '"'
    yield from (json.dumps(piece)[1:-1] for piece in pieces)
    yield '"'
