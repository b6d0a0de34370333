"""Parquet and Arrow, a batch at a time."""

import json
from collections.abc import Iterator
from contextlib import suppress
from io import BufferedReader
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from inspector.core.errors import InspectorError
from inspector.dataset.records import Record, Scan, record_of

_BATCH_ROWS = 256
_BUFFER_BYTES = 1 << 20


def read_columnar(data: BufferedReader, path: Path, reading: Scan, *, is_packed: bool) -> Iterator[Record]:
    is_parquet = data.peek(4).startswith(b"PAR1")
    if reading.limits.dataset_bytes is not None and (is_packed or not is_parquet):
        raise InspectorError(
            f"This server cannot tell how large {path.name} is unpacked. Upload plain Parquet, JSON Lines or CSV."
        )
    try:
        done = 0.0
        for batch, through in batches(data, path, reading):
            reading.spend(batch.nbytes)
            for start in range(0, len(batch), _BATCH_ROWS):
                share = min(done + (through - done) * min((start + _BATCH_ROWS) / len(batch), 1), 1)
                for row in plain_rows(batch.slice(start, _BATCH_ROWS)):
                    yield record_of(row, has_cells=True)._replace(done=share, form="columnar")
            done = through
    except (pa.ArrowException, ValueError, OverflowError) as error:
        kind = "Parquet" if is_parquet else "Arrow"
        raise InspectorError(
            f"{path.name} is not a complete {kind} file ({error}). Copy or export it again."
        ) from error


def batches(data: BufferedReader, path: Path, reading: Scan) -> Iterator[tuple[Any, float]]:
    """Each with the share of the file that is read by its end."""
    return _parquet(data, reading) if data.peek(4).startswith(b"PAR1") else _arrow(data, path.stat().st_size)


def plain_rows(batch: Any) -> list[dict[str, Any]]:
    """`datasets` stores objects whose keys vary, such as messages with tool calls, as JSON text of a marked type."""
    rows, kind = batch.to_pylist(), pa.struct(batch.schema)
    return [_decoded(row, kind) for row in rows] if "arrow.json" in str(kind) else [*rows]


def _decoded(value: Any, kind: Any) -> Any:
    if isinstance(value, dict) and pa.types.is_struct(kind):
        return {field.name: _decoded(value[field.name], field.type) for field in kind}
    if isinstance(value, list) and hasattr(kind, "value_type"):
        return [_decoded(item, kind.value_type) for item in value]
    if isinstance(value, str) and isinstance(kind, pa.JsonType):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def _parquet(data: BufferedReader, reading: Scan) -> Iterator[tuple[Any, float]]:
    file = pq.ParquetFile(data, buffer_size=_BUFFER_BYTES, pre_buffer=False)
    is_bounded = reading.limits.dataset_bytes is not None
    if is_bounded:
        groups = [file.metadata.row_group(at) for at in range(file.num_row_groups)]
        columns = [group.column(at) for group in groups for at in range(group.num_columns)]
        reading.allow(sum(max(column.total_uncompressed_size, column.num_values) for column in columns))
    rows = 0
    # A value is stored once however many rows repeat it, so a stranger's file is unpacked row by row.
    for batch in file.iter_batches(1 if is_bounded else _BATCH_ROWS, use_threads=False):
        rows += len(batch)
        yield batch, rows / file.metadata.num_rows


def _arrow(data: BufferedReader, size: int) -> Iterator[tuple[Any, float]]:
    if data.peek(6).startswith(b"ARROW1"):
        file = pa.ipc.open_file(data)
        for at in range(file.num_record_batches):
            yield file.get_batch(at), (at + 1) / file.num_record_batches
    else:
        for batch in pa.ipc.open_stream(data):
            yield batch, data.tell() / size
