"""Writers of JSON and CSV. Each reads its source again beside the rows, and copies what does not change."""

import io
import json
import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import IO

from inspector.core.errors import InspectorError
from inspector.dataset.columns import KNOWN_COLUMNS
from inspector.dataset.mapping import Renaming, Unreadable
from inspector.dataset.readers import encoding_of, opened
from inspector.dataset.records import Header, Record, Scan
from inspector.dataset.repair.edits import ABSENT
from inspector.dataset.repair.json_text import as_cell, on_one_line
from inspector.dataset.repair.own_rows import own_text
from inspector.dataset.repair.rows import Repaired
from inspector.dataset.sources import Shard

_PIECE, _GAP = 1 << 20, 256
_LINE_ENDS = ("\n", "\r")
_NOT_ASCII = re.compile(r"[^\0-\x7f]")


class _SourceText:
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
        self._source: _SourceText | None = None
        self._last = ""

    def begin(self, shard: Shard | None, first: Record) -> None:
        self._source = _SourceText(shard, self._reading) if shard and first.span else None
        if self._out is None:
            encoding = self._source.encoding if self._source and not self._is_tidy else "utf-8"
            self._out = io.TextIOWrapper(self._file, encoding, "surrogateescape", newline="")

    def end(self) -> None:
        if self._source:
            self._source.close()

    def finish(self) -> None:
        if self._out:
            self._out.detach()

    def holds(self, record: Record, row: Repaired) -> bool:
        return True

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

    def _escaped(self, text: str) -> str:
        """JSON, for the file's encoding."""
        return _NOT_ASCII.sub(lambda found: found[0] if self._can_write(found[0]) else json.dumps(found[0])[1:-1], text)


class LinesWriter(TextWriter):
    """JSON Lines, from any source. With `copies_objects`, objects that are spread over lines stay so."""

    def __init__(
        self, file: IO[bytes], reading: Scan, renaming: Renaming, *, is_tidy: bool, copies_objects: bool
    ) -> None:
        super().__init__(file, reading, is_tidy=is_tidy)
        self._renaming, self._copied = renaming, ("lines", "objects") if copies_objects else ("lines",)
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
            self._write([self._escaped(on_one_line(own_text(record, self._renaming))), "\n"])
        except Unreadable:
            self._write(as_json_text(self._until(record, 1) if self._source else [record.text]))
            self._write(["\n"])

    def change(self, record: Record, row: Repaired) -> None:
        self._before(record)
        if self._copies:
            opening, _, closing = "".join(self._unmarked(self._until(record, 1))).partition(record.text)
            self._write([opening, self._escaped(row.text), closing])
        else:
            self._write([self._escaped(on_one_line(row.text)), "\n"])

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
            opening, _, self._indent = self._gap.rpartition("[")
            self._write([opening * opening.isspace(), "["])

    def end(self) -> None:
        rest = self._source.skip(None) if self._source else ""
        self._closing = rest if rest.strip() == "]" else "\n]\n"
        super().end()

    def finish(self) -> None:
        self._write([self._closing])
        super().finish()

    def keep(self, record: Record) -> None:
        self._separate(record)
        self._write(self._until(record, 1))

    def change(self, record: Record, row: Repaired) -> None:
        self._separate(record)
        self._write([self._escaped(row.text)])
        deque(self._until(record, 1), 0)

    def _before(self, record: Record) -> None:
        self._gap = self._source.skip(record.span[0]) if self._source and record.span else ""

    def _separate(self, record: Record) -> None:
        self._before(record)
        comma = self._gap if self._gap.strip() == "," else f",{self._indent or ' '}"
        self._write([comma if self._has_rows else self._indent])
        self._has_rows = True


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
        self._source.skip(header.span[0])
        cells, end = self._cells("".join(self._source.until(header.span[1])).removeprefix("\ufeff"))
        names = zip(header.names, header.written, cells, strict=False)
        usual = [name if name != written and name in KNOWN_COLUMNS else cell for name, written, cell in names]
        self._write([self._separator.join(usual), end] * is_first)

    def end(self) -> None:
        if self._source and not self._is_tidy:
            self._write(self._source.until(None))
        super().end()

    def keep(self, record: Record) -> None:
        if self._is_tidy:
            self._rewrite(record, {})
        else:
            self._before(record)
            self._write(self._until(record, 1))

    def holds(self, record: Record, row: Repaired) -> bool:
        """A table has its columns, and its encoding may lack a character."""
        keeps_columns = not any(len(path) == 1 and ABSENT in values for path, *values in row.edits)
        return keeps_columns and all(map(self._can_write, _changed_cells(record, row).values()))

    def change(self, record: Record, row: Repaired) -> None:
        self._rewrite(record, _changed_cells(record, row))

    def _rewrite(self, record: Record, changed: dict[str, str]) -> None:
        self._before(record)
        (cells, end), names = self._cells("".join(self._until(record, 1))), self._header.names
        for name, text in changed.items():
            at = names.index(name)
            cells += [""] * (at + 1 - len(cells))
            cells[at] = self._quoted(text, always=cells[at].startswith('"'))
        self._write([self._separator.join(cells[: len(names)] if self._is_tidy and not record.problem else cells), end])

    def _before(self, record: Record) -> None:
        for piece in self._until(record, 0):
            self._write([piece] * (not self._is_tidy))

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
    old, new = json.loads(record.text), json.loads(row.text)
    return {str(edit.path[0]): as_cell(old[edit.path[0]], new[edit.path[0]]) for edit in row.edits}


def as_json_text(pieces: Iterable[str]) -> Iterator[str]:
    """One JSON string, however long."""
    yield '"'
    yield from (json.dumps(piece)[1:-1] for piece in pieces)
    yield '"'
