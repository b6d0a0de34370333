"""Gives each row that cannot be read a checksum of its text, which its reader did not keep."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

from inspector.dataset.readers import FileText, opened
from inspector.dataset.records import Record, Scan


def with_checksums(records: Iterable[Record], path: Path, scan: Scan) -> Iterator[Record]:
    """The file is read once more, and only as far as its last such row."""
    text = None
    with ExitStack() as stack:
        for record in records:
            if record.problem and record.span:
                text, checksum = text or FileText(stack.enter_context(opened(path, scan))[1], scan), hashlib.sha256()
                for piece in text.between(*record.span):  # Line ends do not count, since Git and editors change them.
                    checksum.update(piece.encode(errors="surrogatepass").translate(None, b"\r\n"))
                record = record._replace(checksum=checksum.hexdigest())
            yield record
