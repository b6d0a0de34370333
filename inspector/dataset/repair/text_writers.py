"""Writers of JSON and CSV. Each reads its source again beside the rows, and copies what does not change."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from typing import IO

from inspector.core.errors import InspectorError
from inspector.dataset.mapping import Row, Unreadable
from inspector.dataset.readers import encoding_of, opened
from inspector.dataset.records import Header, Record, Scan
from inspector.dataset.sources import Shard

_PIECE, _GAP = 1 << 20, 256
_LINE_ENDS = ("\n", "\r")
_AROUND_A_LINE = " \t\r\n\ufeff\x1a"
_SPREAD = re.compile(r"\{[ \t]*(\r?\n)([ \t]*).*\n([ \t]*)\}", re.DOTALL)
_COMPACT = re.compile(r'\{"[^"]*":\S')


class Source:
    """A file's text, from front to back."""

    def __init__(self, shard: Shard, reading: Scan) -> None:
        self._stack = ExitStack()
        _, plain = self._stack.enter_context(opened(shard.path, reading))
        self.encoding = encoding_of(plain, reading)
        self._text, self._at = io.TextIOWrapper(plain, self.encoding, "surrogateescape", newline=""), 0

    def until(self, end: int | None) -> Iterator[str]:
        while piece := self._text.read(_PIECE if end is None else min(_PIECE, max(end - self._at, 0))):
            self._at += len(piece)
            yield piece

    def skip(self, end: int | None) -> str:
        """Gives the last few characters."""
        last = ""
        for piece in self.until(end):
            last = (last + piece)[-_GAP:]
        return last

    def close(self) -> None:
        self._stack.close()


class TextWriter:
    def __init__(self, file: IO[bytes], reading: Scan, *, is_tidy: bool) -> None:
        """`is_tidy` gives up the source's encoding, separator and title for what a trainer's loader reads."""
        self._file, self._reading, self._is_tidy = file, reading, is_tidy
        self._out: io.TextIOWrapper | None = None
        self._source: Source | None = None
        self._last = ""

    def begin(self, shard: Shard | None, first: Record) -> None:
        self._source = Source(shard, self._reading) if shard and first.span else None
        if self._out is None:
            encoding = self._source.encoding if self._source and not self._is_tidy else "utf-8"
            self._out = io.TextIOWrapper(self._file, encoding, "surrogateescape", newline="")

    def end(self) -> None:
        if self._source:
            self._source.close()

    def finish(self) -> None:
        if self._out:
            self._out.detach()

    def remove(self, record: Record) -> Iterable[str]:
        """Gives the row as it was written."""
        self._before(record)
        return self._until(record, 1) if self._source else [record.text]

    def _before(self, record: Record) -> None:
        """Deals with what stands between the last row and this one."""
        raise NotImplementedError

    def _until(self, record: Record, side: int) -> Iterator[str]:
        return self._source.until(record.span[side]) if self._source and record.span else iter(())

    def _write(self, pieces: Iterable[str]) -> None:
        for piece in filter(None, pieces):
            assert self._out
            self._out.write(piece)
            self._last = piece[-1]

    def _end_line(self) -> None:
        self._write(["\n"] * (self._last not in ("", *_LINE_ENDS)))

    def _can_write(self, text: str) -> bool:
        encoding = self._out.encoding if self._out else "utf-8"
        return text.encode(encoding, "ignore").decode(encoding) == text

    def _as_json(self, row: Row, like: str) -> str:
        """With the spacing and the escapes that the old text has."""
        spread, is_compact = _SPREAD.fullmatch(like), bool(_COMPACT.match(like))

        def dumped(*, escaped: bool) -> str:
            if spread:
                text = json.dumps(row, ensure_ascii=escaped, indent=spread[2].removeprefix(spread[3]))
                return text.replace("\n", spread[1] + spread[3])
            return json.dumps(row, ensure_ascii=escaped, separators=(",", ":") if is_compact else None)

        text = dumped(escaped=like.isascii() and "\\u" in like)
        return text if self._can_write(text) else dumped(escaped=True)


class LinesWriter(TextWriter):
    """JSON Lines, from any source. With `copies_objects`, objects that are spread over lines stay so."""

    def __init__(
        self,
        file: IO[bytes],
        reading: Scan,
        own_row: Callable[[Record], Row],
        *,
        is_tidy: bool,
        copies_objects: bool,
    ) -> None:
        super().__init__(file, reading, is_tidy=is_tidy)
        self._own_row, self._copied = own_row, ("lines", "objects") if copies_objects else ("lines",)
        self._copies = False

    def begin(self, shard: Shard | None, first: Record) -> None:
        self._copies = first.form in self._copied
        self._is_tidy |= not self._copies
        super().begin(shard, first)
        self._end_line()

    def end(self) -> None:
        if self._source and self._copies and not self._is_tidy:
            self._write(self._source.until(None))
        super().end()

    def keep(self, record: Record) -> None:
        self._before(record)
        if self._copies:
            self._write(self._unmarked(self._until(record, 1)))
            return
        try:
            self._write([self._as_json(self._own_row(record), ""), "\n"])
        except Unreadable:
            self._write(as_json_text(self._until(record, 1) if self._source else [record.text]))
            self._write(["\n"])

    def change(self, record: Record, before: Row, after: Row) -> bool:
        self._before(record)
        line = "".join(self._unmarked(self._until(record, 1))) if self._copies else "{}\n"
        opening, old, closing = line.partition(line.strip(_AROUND_A_LINE))
        self._write([opening, self._as_json(after, old), closing])
        return True

    def _before(self, record: Record) -> None:
        is_kept = self._copies and (not self._is_tidy or record.form == "objects")
        for piece in self._until(record, 0):
            self._write([piece] * is_kept)

    def _unmarked(self, pieces: Iterator[str]) -> Iterator[str]:
        yield next(pieces, "").removeprefix("\ufeff" * self._is_tidy)
        yield from pieces


class ArrayWriter(TextWriter):
    """Writes its own brackets and commas, with the source's line breaks and indents."""

    _gap, _indent, _closing, _has_rows = "", "", "]\n", False

    def begin(self, shard: Shard | None, first: Record) -> None:
        if first.form != "array":
            raise InspectorError(
                f"{first.file} is not a JSON array, as the first file is. Repair them to a .jsonl file."
            )
        is_first = self._out is None
        super().begin(shard, first)
        self._before(first)
        if is_first:
            self._indent = self._gap.rpartition("[")[2]
            self._write(["["])

    def end(self) -> None:
        rest = self._source.skip(None) if self._source else ""
        self._closing = rest if rest.strip() == "]" else "\n]\n"
        super().end()

    def finish(self) -> None:
        self._write([self._closing])
        super().finish()

    def keep(self, record: Record) -> None:
        self._separate(record)
        self._write(self._row_text(record))

    def change(self, record: Record, before: Row, after: Row) -> bool:
        self._separate(record)
        self._write([self._as_json(after, "".join(self._row_text(record)))])
        return True

    def remove(self, record: Record) -> Iterable[str]:
        self._before(record)
        return self._row_text(record)

    def _before(self, record: Record) -> None:
        self._gap = self._source.skip(record.span[0]) if self._source and record.span else ""

    def _separate(self, record: Record) -> None:
        self._before(record)
        comma = self._gap if self._gap.strip() == "," else f",{self._indent or ' '}"
        self._write([comma if self._has_rows else self._indent])
        self._has_rows = True

    def _row_text(self, record: Record) -> Iterator[str]:
        """A row that could not be parsed reaches to the next one, past its comma or the array's bracket."""
        held = ""
        for piece in self._until(record, 1):
            yield (held + piece)[:-_GAP]
            held = (held + piece)[-_GAP:]
        yield re.sub(r"\s*[,\]]\s*\Z", "", held) if record.problem else held


class TableWriter(TextWriter):
    _header: Header

    def __init__(self, file: IO[bytes], reading: Scan, separator: str, *, is_tidy: bool) -> None:
        super().__init__(file, reading, is_tidy=is_tidy)
        self._separator = separator

    def begin(self, shard: Shard | None, first: Record) -> None:
        is_first = self._out is None
        if not isinstance(first.form, Header) or not (is_first or first.form.names == self._header.names):
            raise InspectorError(f"{first.file} has other columns than the first file. Repair them to a .jsonl file.")
        self._header = header = first.form
        self._is_tidy |= header.separator != self._separator
        super().begin(shard, first)
        self._end_line()
        assert self._source
        if is_first and not self._is_tidy:
            self._write(self._source.until(header.span[1]))
            return
        ending = self._source.skip(header.span[1])
        self._write([self._line(header.names, ending)] * is_first)

    def end(self) -> None:
        if self._source and not self._is_tidy:
            self._write(self._source.until(None))
        super().end()

    def keep(self, record: Record) -> None:
        self._before(record)
        if record.problem or not self._is_tidy:
            self._write(self._until(record, 1))
        else:
            text = "".join(self._until(record, 1))
            self._write([self._line(self._cells(text), text)])

    def change(self, record: Record, before: Row, after: Row) -> bool:
        """False if the table has no column for a value, or its encoding no character."""
        changed = {name: after.get(name) for name in before | after if after.get(name) != before.get(name)}
        written = {name: _cell(value) for name, value in changed.items()}
        if not (written.keys() <= {*self._header.names} and all(map(self._can_write, written.values()))):
            return False
        self._before(record)
        text = "".join(self._until(record, 1))
        cells = [written.get(name, cell) for name, cell in zip(self._header.names, self._cells(text), strict=True)]
        self._write([self._line(cells, text)])
        return True

    def _before(self, record: Record) -> None:
        for piece in self._until(record, 0):
            self._write([piece] * (not self._is_tidy))

    def _cells(self, text: str) -> list[str]:
        cells, width = next(csv.reader([text], delimiter=self._header.separator)), len(self._header.names)
        return [*cells, *[""] * width][:width]

    def _line(self, cells: Iterable[str], like: str) -> str:
        # The module quotes a cell for a line break only if the line's own end holds it.
        csv.writer(line := io.StringIO(), delimiter=self._separator, lineterminator="\r\n").writerow(cells)
        return line.getvalue()[:-2] + ("\r\n" if like.endswith("\r\n") else "\n")


def _cell(value: object) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def as_json_text(pieces: Iterable[str]) -> Iterator[str]:
    """One JSON string, however long."""
    yield '"'
    yield from (json.dumps(piece)[1:-1] for piece in pieces)
    yield '"'
