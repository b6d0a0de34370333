"""A file → records. Its first bytes say what it is, because names such as `.json` often mislead."""

import codecs
import gzip
import io
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, cast

from inspector.core.controls import UNDER_READING, worded
from inspector.core.errors import InspectorError
from inspector.dataset.readers.csv_rows import read_csv
from inspector.dataset.readers.json_rows import read_json
from inspector.dataset.records import Flaw, Record, Scan

SUFFIXES = (".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".parquet", ".arrow", ".feather")
_COLUMNAR = (b"PAR1", b"ARROW1", b"\xff\xff\xff\xff")
_OTHER_ARCHIVES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"BZh9")
_GLANCE, _PIECE = 4096, 1 << 16


def data_suffix(path: Path) -> str:
    """data_suffix(Path("a.JSONL.gz")) == ".jsonl" """
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_file(path: Path, reading: Scan) -> Iterator[Record]:
    with opened(path, reading) as (raw, plain):
        size = path.stat().st_size
        if plain.peek(8).startswith(_COLUMNAR):
            from inspector.dataset.readers.arrow_rows import read_columnar

            yield from read_columnar(plain, path, reading, is_packed=plain is not raw)
            return
        encoding = _encoding_of(plain, reading)
        is_utf8 = codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")
        for record in _read_text(io.BufferedReader(_Metered(plain, reading)), encoding, path, reading):
            is_foreign = not is_utf8 and record.text.encode(encoding, "ignore") != record.text.encode(errors="ignore")
            yield record._replace(
                done=raw.tell() / size if size else None, flaw=Flaw.ENCODING if is_foreign else record.flaw
            )


@contextmanager
def opened(path: Path, reading: Scan) -> Iterator[tuple[io.BufferedReader, io.BufferedReader]]:
    """The file, and its content, which is the same unless it is gzipped."""
    try:
        with path.open("rb") as raw:
            yield raw, cast(io.BufferedReader, gzip.open(raw)) if raw.peek(2).startswith(b"\x1f\x8b") else raw  # noqa: SIM115
    except UnicodeError as error:
        raise wrong_encoding(path.name, reading) from error
    except (OSError, EOFError, zlib.error) as error:
        raise InspectorError(f"Cannot read {path.name}: {getattr(error, 'strerror', None) or error}.") from error


class FileText:
    """A text file once more, for the spans of its records. It moves only forward."""

    def __init__(self, content: io.BufferedReader, reading: Scan) -> None:
        self.encoding, self._at = _encoding_of(content, reading), 0
        self._text = io.TextIOWrapper(content, self.encoding, "surrogateescape", newline="")

    def between(self, start: int, end: int) -> Iterator[str]:
        while self._at < end:
            is_wanted = self._at >= start
            if not (piece := self._text.read(min(_PIECE, (end if is_wanted else start) - self._at))):
                return
            self._at += len(piece)
            if is_wanted:
                yield piece


def _encoding_of(data: io.BufferedReader, reading: Scan) -> str:
    return reading.encoding or json.detect_encoding(data.peek(_GLANCE)[:_GLANCE])


def wrong_encoding(name: str, reading: Scan) -> InspectorError:
    way = worded(command=", as in --encoding cp1252 or --encoding gb18030", page=f" {UNDER_READING}, such as cp1252")
    return InspectorError(
        f"{name} is not {reading.encoding or 'UTF-8'} text. Name its encoding{way}, or save it as UTF-8."
    )


def _read_text(data: io.BufferedReader, encoding: str, path: Path, reading: Scan) -> Iterator[Record]:
    start = data.peek(_GLANCE)[:_GLANCE]
    if start.startswith(_OTHER_ARCHIVES):
        raise InspectorError(f"{path.name} is a workbook or an archive. Save it as CSV, or unpack it. gzip is read.")
    if start.startswith(b"version https://git-lfs"):
        raise InspectorError(f"{path.name} is a Git LFS pointer, not the data. Fetch it with `git lfs pull`.")
    suffix = data_suffix(path)
    opens_as_json = start.decode(encoding, "ignore").lstrip("\ufeff \t\r\n").startswith(("{", "["))
    if suffix in (".json", ".jsonl", ".ndjson") or (opens_as_json and suffix not in (".csv", ".tsv")):
        return read_json(io.TextIOWrapper(data, encoding, "surrogateescape", newline=""), path.name, reading)
    return read_csv(io.TextIOWrapper(data, encoding, newline=""), path.name, "\t" if suffix == ".tsv" else ",", reading)


class _Metered(io.RawIOBase):
    def __init__(self, inner: IO[bytes], reading: Scan) -> None:
        self._inner, self._reading = inner, reading

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._inner.read(len(buffer))
        self._reading.spend(len(data))
        buffer[: len(data)] = data
        return len(data)
