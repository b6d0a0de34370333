"""JSON Lines, JSON arrays, and objects printed one after another. A broken row costs only itself."""

import json
import re
from collections.abc import Iterator
from io import StringIO
from itertools import chain
from typing import TextIO

from inspector.dataset.records import LOADER_STOPS, NOT_DECODED, Flaw, Form, Record, Scan, not_json

_BLOCK = 1 << 17
_OVERLAP = 256
_BAD_BYTE = re.compile("[\udc80-\udcff]")
_CONTENT = re.compile(r"[^ \t\r\n\ufeff]")
_FIRST_KEY = re.compile(r'\{\s*("[^"\\\n]{1,100}")')
_SPREAD_OVER_LINES = re.compile(r'[\s\ufeff]*(\[|\{[ \t]*[\r\n]\s*")')
_DECODER = json.JSONDecoder()


def read_json(text: TextIO, reading: Scan) -> Iterator[Record]:
    start = text.read(_BLOCK)
    is_spread = _SPREAD_OVER_LINES.match(start)
    for record in _Scanner(start, text, reading).records() if is_spread else _lines(start, text, reading):
        if not record.text.isascii() and (bad := _BAD_BYTE.search(record.text)):
            evidence = f"The byte {ord(bad[0]) - 0xDC00:02X} is not {reading.encoding or 'UTF-8'} text."
            advice = "If the whole file is in another encoding, name it with --encoding."
            record = record._replace(text=f"{evidence} {LOADER_STOPS} {advice}", problem=NOT_DECODED)
        yield record


def _lines(start: str, rest: TextIO, reading: Scan) -> Iterator[Record]:
    limit, end = reading.limits.example_bytes, 0
    pieces = chain(StringIO(start + rest.readline(limit + 1), newline=""), iter(lambda: rest.readline(limit + 1), ""))
    for number, line in enumerate(pieces, 1):
        at, end = end, end + len(line)
        if len(line) > limit:
            while line and not line.endswith(("\n", "\r")):
                end += len(line := next(pieces, ""))
            yield reading.too_large(number)._replace(form="lines", span=(at, end))
        elif row := line.strip(" \t\r\n\ufeff\x1a"):
            flaw = Flaw.INNER_MARK if at and line.startswith("\ufeff") else None
            yield Record(row, number, form="lines", span=(at, end), flaw=flaw)


class _Scanner:
    """Takes one value at a time off a moving window. Streaming parsers give no line and cannot go on after a fault."""

    def __init__(self, start: str, rest: TextIO, reading: Scan) -> None:
        self._text, self._rest, self._reading = start, rest, reading
        self._at, self._line = 0, 1
        self._passed = 0
        """How much of the file lies before the window."""

    def records(self) -> Iterator[Record]:
        """Each row waits for the next, since what stands after it may be a flaw."""
        in_array, last, waiting = False, "", list[Record]()

        def blame(flaw: Flaw, evidence: str) -> None:
            self._reading.note(f"{evidence} {LOADER_STOPS}")
            waiting[:] = [record._replace(flaw=flaw) for record in waiting]

        while found := self._skip_to(_CONTENT):
            mark = found if found in (",]" if in_array else ",[") else "row"
            if in_array and (last, mark) in ((",", "]"), (",", ","), ("row", "row")):
                blame(Flaw.COMMA, "The array has a missing or a stray comma.")
            elif (last, mark) == ("]", "["):
                blame(Flaw.SECOND_ARRAY, "A second array follows the first.")
            if mark == "row":
                yield from waiting
                start, record = self._passed + self._at, self._value()
                mark = "broken" if record.problem else mark
                form: Form = "array" if in_array else "objects"
                waiting[:] = [record._replace(form=form, span=(start, self._passed + self._at))]
            else:
                in_array = mark == "[" or (in_array and mark == ",")
                self._move(self._at + 1)
            last = mark
        if in_array and last != "broken":
            blame(Flaw.UNCLOSED, "The array is never closed, so the file may be cut off.")
        yield from waiting

    def _value(self) -> Record:
        line = self._line
        while True:
            try:
                _, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                broken = not_json(error, line, f" (line {line + self._text.count(chr(10), self._at, error.pos):,})")
                if error.msg.startswith("Unterminated") or error.pos > len(self._text) - _OVERLAP:
                    if len(self._text) - self._at > self._reading.limits.example_bytes:
                        broken = self._reading.too_large(line)
                    elif self._more():
                        continue
            except (ValueError, RecursionError) as error:
                broken = not_json(error, line)
            else:
                record = Record(self._text[self._at : end], line)
                self._move(end)
                return record
            self._skip_broken_row()
            return broken

    def _skip_broken_row(self) -> None:
        """The next row opens as this one did: at the same indent or, within one line, with the same key."""
        _, newline, indent = self._text[max(self._at - _OVERLAP, 0) : self._at].rpartition("\n")
        key = _FIRST_KEY.match(self._text, self._at)
        if key and (indent.strip() or not (newline or self._line == 1)):
            opening = rf"\{{\s*{re.escape(key[1])}"
        else:
            opening = rf"(?<=\n{indent})\{{" if key and indent else r"(?<=\n)\{" if key else r"\{"
        self._move(self._at + 1)
        self._skip_to(re.compile(opening))

    def _skip_to(self, pattern: re.Pattern[str]) -> str | None:
        while not (found := pattern.search(self._text, self._at)):
            self._move(max(self._at, len(self._text) - _OVERLAP))
            if not self._more():
                self._move(len(self._text))
                return None
        self._move(found.start())
        return found[0]

    def _move(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _more(self) -> bool:
        block = self._rest.read(max(_BLOCK, len(self._text) - self._at))
        kept = max(self._at - _OVERLAP, 0)
        self._text, self._at, self._passed = self._text[kept:] + block, self._at - kept, self._passed + kept
        return bool(block)
