"""The files that a repair writes, and the writer that suits the data and the file's name."""

import gzip
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Protocol, cast

from inspector.core.errors import InspectorError
from inspector.core.writing import check_targets
from inspector.dataset.mapping import Row
from inspector.dataset.readers import data_suffix
from inspector.dataset.records import Form, Header, Record
from inspector.dataset.repair.text_writers import ArrayWriter, LinesWriter, TableWriter
from inspector.dataset.run import DataAudit
from inspector.dataset.sources import Shard

_LINES, _TABLES, _COLUMNAR = (".jsonl", ".ndjson"), (".csv", ".tsv"), (".parquet", ".arrow", ".feather")


class Writer(Protocol):
    """Gets each row of each shard once, in order, as one of `keep`, `change` and `remove`."""

    def begin(self, shard: Shard | None, first: Record) -> None: ...

    def keep(self, record: Record) -> None: ...

    def change(self, record: Record, before: Row, after: Row) -> bool:
        """False, with nothing done, if the format has no place for the change."""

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
    def rejected(self) -> Path | None:
        return self._beside("rejected") if self.drops_unrepaired else None

    @property
    def paths(self) -> list[Path]:
        return [*filter(None, [self.data, self.log, self.rejected])]

    def check(self, run: DataAudit) -> None:
        """For use before the audit, which may be long."""
        if run.request.sample or run.request.accepts_all:
            raise InspectorError("A repair needs every row and its findings. Leave out --sample and --update-baseline.")
        check_targets(*self.paths)
        folders = {shard.path.parent.resolve() for shard in run.data.shards if run.data.is_folder}
        if self.data.parent.resolve() in folders:
            raise InspectorError(f"{self.data.name} would become a part of the data's folder. Write it elsewhere.")
        own, suffix = _suffixes(next(run.records()).form), data_suffix(self.data)
        if suffix not in (*own, *_LINES) and (suffix in (".json", *_TABLES, *_COLUMNAR) or own == _COLUMNAR):
            raise InspectorError(
                f"--repair writes the data's own format, {own[0]}, or .jsonl, and not {suffix or 'this'}."
            )

    def keeps_table(self, run: DataAudit) -> bool:
        return isinstance(next(run.records()).form, Header) and data_suffix(self.data) not in _LINES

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
        form, suffix, reading = next(run.records()).form, data_suffix(self.data), run.reading.anew()
        if suffix in _LINES or form in (None, "lines", "objects"):
            own_row = run.plan.renaming.own_row
            return LinesWriter(file, reading, own_row, is_tidy=is_tidy, copies_objects=suffix not in _LINES)
        if isinstance(form, Header):
            is_usual = is_tidy or (suffix == ".csv" and data_suffix(run.data.shards[0].path) == ".tsv")
            separator = "\t" if suffix == ".tsv" else "," if is_usual else form.separator
            return TableWriter(file, reading, separator, is_tidy=is_tidy)
        if form == "array":
            return ArrayWriter(file, reading, is_tidy=is_tidy)
        from inspector.dataset.repair.arrow_writer import ArrowWriter

        return ArrowWriter(file, reading, suffix)

    def _beside(self, kind: str) -> Path:
        name = self.data.name[:-3] if self.data.suffix.lower() == ".gz" else self.data.name
        return self.data.parent / f"{Path(name).stem}.{kind}.jsonl"


def _suffixes(form: Form | None) -> tuple[str, ...]:
    return _TABLES if isinstance(form, Header) else _COLUMNAR if form == "columnar" else (".json",)
