"""Cuts a table's text into rows, in bounded memory. A row that is broken or too large costs only itself."""

import csv
from collections.abc import Iterator
from enum import Enum, auto
from tempfile import SpooledTemporaryFile
from typing import NamedTuple

_SLICE = 1 << 16
_IN_QUOTES = '"'
_LINE_ENDS = ("\n", "\r")


class Broken(Enum):
    QUOTES = auto()
    SIZE = auto()


class TableRow(NamedTuple):
    cells: list[str] | Broken
    line: int
    span: tuple[int, int]


class _TooLarge(Exception):
    pass


class Splitter:
    def __init__(self, pieces: Iterator[str], separator: str, limit: int, line: int, at: int) -> None:
        """`pieces` are lines, but one that is longer than `limit` comes in parts. The first is `line`, from `at`."""
        self._sources, self._separator, self._limit = [pieces], separator, limit
        self._line, self._at = line, at
        self._taken: list[str] = []
        self._size = 0
        self._unclosed_until = 0
        """A quote that is open at the end of a line before this place is known never to close properly."""

    def rows(self) -> Iterator[TableRow]:
        while True:
            try:
                for cells in csv.reader(self._feed(), delimiter=self._separator, strict=True):
                    is_blank = len(cells) < 2 and not self._taken[0].strip(" \t\r\n")
                    row = self._row(cells, len(self._taken), self._size)
                    if not is_blank:
                        yield row
                return
            except (csv.Error, _TooLarge):
                yield self._broken_row()

    def _feed(self) -> Iterator[str]:
        while piece := self._next():
            self._taken.append(piece)
            self._size += len(piece)
            if self._size > self._limit:
                raise _TooLarge
            if len(self._taken) > 1 and self._at + self._size <= self._unclosed_until:
                raise csv.Error
            yield piece

    def _next(self) -> str:
        while not (piece := next(self._sources[-1], "")) and len(self._sources) > 1:
            self._sources.pop()
        return piece

    def _row(self, cells: list[str] | Broken, lines: int, size: int) -> TableRow:
        row = TableRow(cells, self._line, (self._at, self._at + size))
        self._line, self._at = self._line + lines, self._at + size
        self._taken, self._size = [], 0
        return row

    def _broken_row(self) -> TableRow:
        """Follows the row to its end without keeping it. If it has none, its open quote has swallowed other rows."""
        self._sources.append(iter(self._taken))
        state, size = self._through_line("", None)
        if state != _IN_QUOTES or self._at + size < self._unclosed_until:
            return self._row(Broken.SIZE if state == "" else Broken.QUOTES, 1, size)
        later = SpooledTemporaryFile(self._limit, "w+", encoding="utf-8", errors="surrogatepass", newline="")  # noqa: SIM115
        lines, whole, more = 1, size, 0
        while state == _IN_QUOTES:
            state, more = self._through_line(state, later)
            lines, whole = lines + 1, whole + more
        if state == "":
            later.close()
            return self._row(Broken.SIZE, lines, whole)
        self._unclosed_until = self._at + whole - more
        self._sources.append(self._again(later))
        return self._row(Broken.QUOTES, 1, size)

    def _through_line(self, state: str | None, copy: "SpooledTemporaryFile[str] | None") -> tuple[str | None, int]:
        """The state after the next line, with "" for a row that has ended, and the line's size."""
        size = 0
        while piece := self._next():
            size += len(piece)
            if copy:
                copy.write(piece)
            for at in range(0, len(piece), _SLICE):
                state = None if state is None else self._after(state, piece[at : at + _SLICE])
            if piece.endswith(_LINE_ENDS):
                return (state if state in (None, _IN_QUOTES) else ""), size
        return (None if state in (None, _IN_QUOTES) else ""), size

    def _after(self, state: str, text: str) -> str | None:
        """A state is the shortest text that leaves the parser where it is; None is a misplaced quote."""
        if '"' not in text and state != '""':
            return state if state == _IN_QUOTES else "" if text.endswith(self._separator) else "x"
        try:
            if self._is_open(state + text):
                return _IN_QUOTES
            if text.endswith('"'):
                return '""' if self._is_open(f'{state}{text}"') else "x"
        except csv.Error:
            return None
        return "" if text.endswith(self._separator) else "x"

    def _is_open(self, text: str) -> bool:
        reader = csv.reader([text, '"'], delimiter=self._separator, strict=True)
        next(reader)
        return reader.line_num == 2

    def _again(self, spool: "SpooledTemporaryFile[str]") -> Iterator[str]:
        with spool:
            spool.seek(0)
            yield from iter(lambda: spool.readline(self._limit + 1), "")
