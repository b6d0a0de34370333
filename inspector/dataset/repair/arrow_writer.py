"""Writes Parquet and Arrow with the source's own schema. Columns that no fix touches never become Python values."""

import json
from collections.abc import Iterable, Iterator
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from inspector.core.errors import InspectorError
from inspector.dataset.mapping import Row
from inspector.dataset.readers import opened
from inspector.dataset.readers.arrow_rows import batches, plain_rows
from inspector.dataset.records import Record, Scan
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

    def keep(self, record: Record) -> None:
        self._add(self._take())

    def change(self, record: Record, before: Row, after: Row) -> bool:
        """False if the schema has no place for a value."""
        row = self._current
        for name in [name for name in before | after if after.get(name) != before.get(name)]:
            at = row.schema.get_field_index(name)
            if at < 0 or (column := _column(after.get(name), row.schema.field(at))) is None:
                return False
            row = row.set_column(at, row.schema.field(at), column)
        self._take()
        self._add(row)
        return True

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

    def _add(self, row: Any) -> None:
        self._waiting.append(row)
        self._waiting_bytes += row.nbytes
        if len(self._waiting) >= _GROUP_ROWS or self._waiting_bytes >= _GROUP_BYTES:
            self._flush()

    def _flush(self) -> None:
        if self._waiting:
            self._writer.write_table(pa.Table.from_batches(self._waiting, self._schema).combine_chunks())
        self._waiting, self._waiting_bytes = [], 0


def _column(value: Any, field: Any) -> Any:
    """None unless the value reads back as it is. Arrow would drop a key that its type lacks, without a word."""
    is_in_text = isinstance(value, list | dict) and field.type in (pa.string(), pa.large_string())
    value = json.dumps(value, ensure_ascii=False) if is_in_text else value
    try:
        column = pa.array([_stored(value, field.type)], _storage(field.type)).cast(field.type)
    except (pa.ArrowException, ValueError, TypeError, OverflowError):
        return None
    (back,) = plain_rows(pa.record_batch([column], [field.name]))
    return column if _without_nulls(back[field.name]) == _without_nulls(value) else None


def _storage(kind: Any) -> Any:
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_storage(field.type)) for field in kind])
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.list_(_storage(kind.value_type))
    return getattr(kind, "storage_type", kind)


def _stored(value: Any, kind: Any) -> Any:
    if isinstance(kind, pa.JsonType):
        return None if value is None else json.dumps(value, ensure_ascii=False)
    if isinstance(value, dict) and pa.types.is_struct(kind):
        return {field.name: _stored(value.get(field.name), field.type) for field in kind}
    if isinstance(value, list) and hasattr(kind, "value_type"):
        return [_stored(item, kind.value_type) for item in value]
    return value


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(inner) for key, inner in value.items() if inner is not None}
    return [*map(_without_nulls, value)] if isinstance(value, list) else value
