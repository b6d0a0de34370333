"""JSON Lines, JSON arrays, and objects printed one after another."""

import json
import re
from collections.abc import Iterator
from io import StringIO
from itertools import chain
from typing import TextIO

from inspector.core.controls import UNDER_READING, worded
from inspector.core.errors import InspectorError
from inspector.dataset.records import LOADER_STOPS, NOT_DECODED, Flaw, Form, Record, Scan, not_json

_BLOCK = 1 << 17
_LONGEST_WORD = 16
_BAD_BYTE = re.compile("[\udc80-\udcff]")
_CONTENT = re.compile(r"[^ \t\r\n\ufeff]")
_SPREAD_OVER_LINES = re.compile(r'[\s\ufeff]*(\[|\{[ \t]*[\r\n]\s*")')
_DECODER = json.JSONDecoder()


def read_json(text: TextIO, name: str, reading: Scan) -> Iterator[Record]:
    start = text.read(_BLOCK)
    is_spread = _SPREAD_OVER_LINES.match(start)
    for record in _Scanner(start, text, name, reading).records() if is_spread else _lines(start, text, reading):
        if not record.text.isascii() and (bad := _BAD_BYTE.search(record.text)):
            evidence = f"The byte {ord(bad[0]) - 0xDC00:02X} is not {reading.encoding or 'UTF-8'} text."
            place = worded(command="with --encoding", page=UNDER_READING)
            advice = f"If the whole file is in another encoding, name it {place}."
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
    """Has the json module take one value at a time off a moving window, since a file may not fit in memory."""

    def __init__(self, start: str, rest: TextIO, name: str, reading: Scan) -> None:
        self._text, self._rest, self._name, self._reading = start, rest, name, reading
        self._at, self._line = 0, 1
        self._passed = 0
        """How much of the file lies before the window."""

    def records(self) -> Iterator[Record]:
        """Each row waits for the next, since what stands after it may be a flaw."""
        in_array, last, waiting = False, "", list[Record]()

        def blame(flaw: Flaw, evidence: str) -> None:
            self._reading.note(f"{evidence} {LOADER_STOPS}")
            waiting[:] = [record._replace(flaw=flaw) for record in waiting]

        while found := self._next_character():
            mark = found if found in (",]" if in_array else ",[") else "row"
            if in_array and (last, mark) in ((",", "]"), (",", ","), ("row", "row")):
                blame(Flaw.COMMA, "The array has a missing or a stray comma.")
            elif (last, mark) == ("]", "["):
                blame(Flaw.SECOND_ARRAY, "A second array follows the first.")
            if mark == "row":
                yield from waiting
                start, record = self._passed + self._at, self._value()
                form: Form = "array" if in_array else "objects"
                waiting[:] = [record._replace(form=form, span=(start, self._passed + self._at))]
            else:
                in_array = mark == "[" or (in_array and mark == ",")
                self._move(self._at + 1)
            last = mark
        if in_array:
            blame(Flaw.UNCLOSED, "The array is never closed, so the file may be cut off.")
        yield from waiting

    def _value(self) -> Record:
        line = self._line
        while True:
            try:
                _, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                may_go_on = error.msg.startswith("Unterminated") or error.pos > len(self._text) - _LONGEST_WORD
                if may_go_on and self._more():
                    continue
                raise self._broken(error, line + error.doc.count("\n", self._at, error.pos)) from None
            except (ValueError, RecursionError) as error:
                raise self._broken(error, line) from None
            text = self._text[self._at : end]
            self._move(end)
            is_too_large = len(text) > self._reading.limits.example_bytes
            return self._reading.too_large(line) if is_too_large else Record(text, line)

    def _broken(self, error: Exception, line: int) -> InspectorError:
        """Only in JSON Lines is it known where the next row starts."""
        return InspectorError(f"Line {line:,} of {self._name}: {not_json(error, line).text} Mend it, and try again.")

    def _next_character(self) -> str | None:
        while not (found := _CONTENT.search(self._text, self._at)):
            self._move(len(self._text))
            if not self._more():
                return None
        self._move(found.start())
        return found[0]

    def _move(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _more(self) -> bool:
        held, limits = len(self._text) - self._at, self._reading.limits
        if limits.dataset_bytes is not None and held > limits.example_bytes:  # Parsed, it could fill a server's memory.
            raise InspectorError(f"Line {self._line:,} of {self._name}: {self._reading.too_large(None).text}")
        if block := self._rest.read(max(_BLOCK, held)):
            self._text, self._at, self._passed = self._text[self._at :] + block, 0, self._passed + self._at
        return bool(block)
