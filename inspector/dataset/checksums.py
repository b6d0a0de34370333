"""Gives each row that cannot be read a checksum of its text, which its reader did not keep."""

import hashlib
import io
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TextIO

from inspector.dataset.readers import encoding_of, opened
from inspector.dataset.records import Record, Scan

_BLOCK = 1 << 16


def with_checksums(records: Iterable[Record], path: Path, scan: Scan) -> Iterator[Record]:
    """The file is read once more, and only as far as its last such row."""
    text, at = None, 0
    with ExitStack() as stack:
        for record in records:
            if record.problem and record.span:
                if text is None:
                    _, data = stack.enter_context(opened(path, scan))
                    text = io.TextIOWrapper(data, encoding_of(data, scan), "surrogateescape", newline="")
                start, end = record.span
                _read(text, start - at)
                record, at = record._replace(checksum=_read(text, end - start)), end
            yield record


def _read(text: TextIO, size: int) -> str:
    """Returns the checksum. Line ends do not count, since Git and editors change them."""
    checksum = hashlib.sha256()
    for done in range(0, size, _BLOCK):
        checksum.update(text.read(min(size - done, _BLOCK)).encode(errors="surrogatepass").translate(None, b"\r\n"))
    return checksum.hexdigest()
