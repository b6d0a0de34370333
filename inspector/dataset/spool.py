"""Rows from Python as records. An audit reads its data more than once, and an iterator gives each row only once."""

import pickle
import weakref
from collections.abc import Iterable, Iterator
from operator import length_hint
from tempfile import SpooledTemporaryFile
from typing import Any

from inspector.dataset.records import Record, record_of

_IN_MEMORY = 8 << 20


def record_of_any(row: Any) -> Record:
    return record_of({"text": row} if isinstance(row, str) else row)


class Spooled:
    """Keeps what it has read in a temporary file."""

    def __init__(self, rows: Iterable[Any]) -> None:
        self._rows, self._size = iter(rows), 0
        self._file = SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def __iter__(self) -> Iterator[Record]:
        at = 0
        while True:
            self._file.seek(at)
            if at < self._size:
                record: Record = pickle.load(self._file)
            else:
                try:
                    record = record_of_any(next(self._rows))
                except StopIteration:
                    return
                pickle.dump(record, self._file)
                self._size = self._file.tell()
            at = self._file.tell()
            yield record


class SizedSpooled(Spooled):
    def __init__(self, rows: Any) -> None:
        super().__init__(rows)
        self._length = length_hint(rows)

    def __len__(self) -> int:
        return self._length
