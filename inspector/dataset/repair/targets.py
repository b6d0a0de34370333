"""The files that a repair writes, and the writer that suits the data and the file's name."""

import gzip
import re
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Protocol, cast

from inspector.core.errors import InspectorError
from inspector.core.writing import check_targets, whole_or_absent
from inspector.dataset.readers import SUFFIXES, data_suffix
from inspector.dataset.records import Form, Header, Record
from inspector.dataset.repair import saved_folders
from inspector.dataset.repair.rows import Repaired
from inspector.dataset.repair.text_writers import ArrayWriter, LinesWriter, TableWriter
from inspector.dataset.run import DataAudit
from inspector.dataset.sources import Shard

_LINES, _TABLES, _COLUMNAR = (".jsonl", ".ndjson"), (".csv", ".tsv"), (".parquet", ".arrow", ".feather")
_ENTRY = re.compile(rb'\{"row": \d+, "line": \w+, "file": (null|".*?"), "(fixes|cause)": ')


class Writer(Protocol):
    """Gets each row of each shard once, in order, to `write` or to `remove`."""

    def begin(self, shard: Shard | None, first: Record) -> None: ...

    def holds(self, record: Record, row: Repaired) -> bool:
        """Whether the format has a place for the change."""

    def write(self, record: Record, row: Repaired) -> None: ...

    def remove(self, record: Record) -> Iterable[str]: ...

    def end(self) -> None: ...

    def finish(self) -> None: ...


@dataclass(frozen=True)
class Targets:
    data: Path
    drops_unrepaired: bool = False

    @property
    def log(self) -> Path:
        return self._beside("changes")

    @property
    def listing(self) -> Path:
        return self._beside("rejected" if self.drops_unrepaired else "unrepaired")

    @property
    def paths(self) -> list[Path]:
        return [self.data, self.log, self.listing]

    def check(self, run: DataAudit) -> None:
        """For use before the audit, which may be long."""
        if run.data.token_files:
            raise InspectorError("A file of ids cannot be repaired. Mend the text, and encode it again.")
        if run.request.sample or run.request.accepts_all:
            raise InspectorError("A repair needs every row and its findings. Leave out --sample and --update-baseline.")
        if self._is_folder(run):
            saved_folders.check(self.data, run.data)
        check_targets(*self.paths)
        check_targets(self.log, self.listing, is_ours=_is_side_file)
        folders = {shard.path.parent.resolve() for shard in run.data.shards if run.data.is_folder}
        if self.data.parent.resolve() in folders:
            raise InspectorError(f"{self.data.name} would become a part of the data's folder. Write it elsewhere.")
        own, suffix = _suffixes(next(run.records()).form), self._suffix(run)
        if suffix not in (*own, *_LINES) and (suffix in (".json", *_TABLES, *_COLUMNAR) or own == _COLUMNAR):
            raise InspectorError(f"Cannot write {self.data.name} from this data. Name a {own[0]} or .jsonl file.")

    def remove_stale(self) -> None:
        """An earlier repair's list of rows would pass for this one's. One that was just read stays."""
        stale = self._beside("unrepaired" if self.drops_unrepaired else "rejected")
        with suppress(InspectorError, OSError):
            check_targets(stale, is_ours=_is_side_file)
            stale.unlink()

    def is_lines(self, run: DataAudit) -> bool:
        return self._suffix(run) in _LINES or next(run.records()).form in (None, "lines", "objects")

    def draft(self, run: DataAudit) -> AbstractContextManager[Path]:
        return saved_folders.draft(self.data, run.data) if self._is_folder(run) else whole_or_absent(self.data)

    @contextmanager
    def writer(self, draft: Path, run: DataAudit, *, is_tidy: bool) -> Iterator[Writer]:
        with draft.open("wb") as raw:
            is_packed = self.data.suffix.lower() == ".gz"
            with gzip.GzipFile("", "wb", 6, raw, 0) if is_packed else nullcontext(raw) as file:
                writer = self._writer(cast(IO[bytes], file), run, is_tidy)
                try:
                    yield writer
                finally:
                    writer.finish()

    def _writer(self, file: IO[bytes], run: DataAudit, is_tidy: bool) -> Writer:
        form, suffix, reading = next(run.records()).form, self._suffix(run), run.reading.anew()
        if self.is_lines(run):
            copied: set[Form] = {"lines"} if suffix in _LINES else {"lines", "objects"}
            return LinesWriter(file, reading, run.plan.renaming, copied, is_tidy=is_tidy)
        if isinstance(form, Header):
            is_usual = is_tidy or (suffix == ".csv" and data_suffix(run.data.shards[0].path) == ".tsv")
            separator = "\t" if suffix == ".tsv" else "," if is_usual else form.separator
            return TableWriter(file, reading, separator, is_tidy=is_tidy)
        if form == "array":
            return ArrayWriter(file, reading, is_tidy=is_tidy)
        from inspector.dataset.repair.arrow_writer import ArrowWriter

        return ArrowWriter(file, reading, suffix)

    def _is_folder(self, run: DataAudit) -> bool:
        return data_suffix(self.data) not in SUFFIXES and saved_folders.is_saved(run.data)

    def _suffix(self, run: DataAudit) -> str:
        return ".arrow" if self._is_folder(run) else data_suffix(self.data)

    def _beside(self, kind: str) -> Path:
        name = self.data.name[:-3] if self.data.suffix.lower() == ".gz" else self.data.name
        return self.data.parent / f"{Path(name).stem}.{kind}.jsonl"


def _is_side_file(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(_ENTRY.match(file.readline(8192)))


def _suffixes(form: Form | None) -> tuple[str, ...]:
    return _TABLES if isinstance(form, Header) else _COLUMNAR if form == "columnar" else (".json",)
