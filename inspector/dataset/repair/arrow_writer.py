"""Writes Parquet and Arrow with the source's own schema. Columns that no fix touches never become Python values."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain, repeat
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from inspector.core.errors import InspectorError
from inspector.dataset.readers import opened
from inspector.dataset.readers.arrow_rows import batches, plain_rows
from inspector.dataset.records import Record, Scan
from inspector.dataset.repair.edits import edited, edits
from inspector.dataset.repair.json_text import as_cell, respelt
from inspector.dataset.repair.rows import Repaired
from inspector.dataset.sources import Shard

_GROUP_ROWS, _GROUP_BYTES = 4096, 32 << 20


class ArrowWriter:
    def __init__(self, file: IO[bytes], reading: Scan, suffix: str) -> None:
        self._file, self._reading, self._suffix = file, reading, suffix
        self._rows: Iterator[Any] = iter(())
        self._current: Any = None
        self._writer: Any = None
        self._schema: Any = None
        self._waiting: list[Any] = []
        self._waiting_bytes = 0

    def begin(self, shard: Shard | None, first: Record) -> None:
        if shard is None or first.form != "columnar":
            raise InspectorError(f"{first.file} is not of the first file's format. Repair them to a .jsonl file.")
        self._rows = self._rows_of(shard)
        self._current = next(self._rows)

    def holds(self, record: Record, row: Repaired) -> bool:
        return _changed(self._current, row) is not None

    def write(self, record: Record, row: Repaired) -> None:
        self._waiting.append(_changed(self._take(), row) if row.text else self._take())
        self._waiting_bytes += self._waiting[-1].nbytes
        if len(self._waiting) >= _GROUP_ROWS or self._waiting_bytes >= _GROUP_BYTES:
            self._flush()

    def remove(self, record: Record) -> Iterable[str]:
        self._take()
        return [record.text]

    def end(self) -> None:
        self._flush()

    def finish(self) -> None:
        if self._writer is not None:
            self._writer.close()

    def _rows_of(self, shard: Shard) -> Iterator[Any]:
        with opened(shard.path, self._reading) as (_, plain):
            is_stream = not plain.peek(6).startswith((b"PAR1", b"ARROW1"))
            for batch, _ in batches(plain, shard.path, self._reading):
                if self._writer is None:
                    ipc = pa.ipc.new_stream if is_stream and self._suffix == ".arrow" else pa.ipc.new_file
                    self._schema = batch.schema
                    self._writer = (pq.ParquetWriter if self._suffix == ".parquet" else ipc)(self._file, batch.schema)
                if not batch.schema.equals(self._schema):
                    raise InspectorError(f"{shard.name} has other columns than the first file. Repair them to .jsonl.")
                yield from (batch.slice(at, 1) for at in range(len(batch)))

    def _take(self) -> Any:
        row, self._current = self._current, next(self._rows, None)
        return row

    def _flush(self) -> None:
        if self._waiting:
            self._writer.write_table(pa.Table.from_batches(self._waiting, self._schema).combine_chunks())
        self._waiting, self._waiting_bytes = [], 0


def _changed(batch: Any, row: Repaired) -> Any:
    """None unless each value reads back as it is. Arrow would drop a key that its type lacks, without a word."""
    own = json.loads(row.text)
    for name in {str(edit.path[0]) for edit in row.edits}:
        if name not in own or (at := batch.schema.get_field_index(name)) < 0:
            return None
        field, (old,) = batch.schema.field(at), plain_rows(batch.select([at]))
        is_in_text = isinstance(old[name], str) and not isinstance(field.type, pa.JsonType)
        changes = (edit for edit in row.edits if edit.path[0] == name)
        new = {name: as_cell(old[name], own[name])} if is_in_text else edited(old, changes)
        try:
            stored = _stored(new[name], field.type, batch[at][0].as_py())
            batch = batch.set_column(at, field, pa.array([stored], _storage(field.type)).cast(field.type))
        except (pa.ArrowException, ValueError, TypeError, OverflowError):
            return None
        if any(edits(plain_rows(batch.select([at])), [new])):
            return None
    return batch


def _storage(kind: Any) -> Any:
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_storage(field.type)) for field in kind])
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.list_(_storage(kind.value_type))
    return getattr(kind, "storage_type", kind)


def _stored(value: Any, kind: Any, old: Any) -> Any:
    if isinstance(kind, pa.JsonType):
        return None if value is None else respelt(old or "null", value)
    if isinstance(value, dict) and pa.types.is_struct(kind):
        return {field.name: _stored(value.get(field.name), field.type, old and old[field.name]) for field in kind}
    if isinstance(value, list) and hasattr(kind, "value_type"):
        pairs = zip(value, chain(old or (), repeat(None)), strict=False)
        return [_stored(item, kind.value_type, before) for item, before in pairs]
    return value
