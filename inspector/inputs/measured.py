"""A measured batch: ids and labels under their usual names, and under `measured` what else the probe found."""

from typing import Any

from pydantic import Field

from inspector.core.case import Settings, validate_known
from inspector.core.errors import InspectorError
from inspector.core.example import GivenIds, GivenRow, MalformedRow
from inspector.core.measurement import Measurement
from inspector.core.targets import GivenTarget
from inspector.inputs.columns import Columns

_Rows = list[list[int] | None]


class _Batch(Settings):
    measured: Measurement
    input_ids: list[list[int]]
    labels: _Rows = Field(default_factory=list)
    attention_mask: _Rows = Field(default_factory=list)
    position_ids: _Rows = Field(default_factory=list)
    decoder_input_ids: _Rows = Field(default_factory=list)
    targets: list[GivenTarget | None] = Field(default_factory=list)


def is_measured(columns: Columns) -> bool:
    """A dataset may have a column of that name."""
    return isinstance(found := columns["measured"], dict) and "rows" in found and "input_ids" in columns


def read_measured(columns: Columns) -> list[GivenIds]:
    try:
        batch = validate_known(_Batch, dict(columns.items()), "measured batch's field")
    except InspectorError as error:
        raise MalformedRow("a damaged measurement", str(error)) from None
    measured, count = batch.measured, len(batch.input_ids)
    tables = (batch.labels, batch.attention_mask, batch.position_ids, batch.decoder_input_ids)
    if (
        not count
        or any(len(table) not in (0, count) for table in (*tables, batch.targets))
        or len(measured.rows) != count
    ):
        raise _damaged()
    rows = []
    for at, (ids, own) in enumerate(zip(batch.input_ids, measured.rows, strict=True)):
        labels, attention, positions, decoder = (tuple(row) if t and (row := t[at]) else None for t in tables)
        starts = own.document_starts
        places = [*(starts or ()), *own.unasked, *own.unreached, own.generated_from or 0]
        is_uneven = any(len(row) != len(ids) for row in (attention, positions, not decoder and labels) if row)
        if not ids or is_uneven or max(places) >= len(decoder or ids) or sorted({*(starts or ())}) != (starts or []):
            raise _damaged()
        marks = None if starts is None else tuple(starts)
        target = batch.targets[at] if batch.targets else None
        rows.append(GivenRow(own.name, tuple(ids), labels, attention, positions, marks, decoder, target))
    names = {row.name for row in rows}
    if len(names) != count or not names.issuperset(name for pair in measured.pairs for name in pair):
        raise _damaged()
    return [GivenIds(tuple(rows), tuple((first, second) for first, second in measured.pairs), measured=measured)]


def measured_row(given: GivenIds) -> dict[str, Any]:
    """For a case, which is how a measurement travels in a link or a picture."""
    assert given.measured
    rows = given.rows
    tables: dict[str, list[tuple[int, ...] | None]] = {
        "input_ids": [row.ids for row in rows],
        "labels": [row.labels for row in rows],
        "attention_mask": [row.attention_mask for row in rows],
        "position_ids": [row.position_ids for row in rows],
        "decoder_input_ids": [row.decoder_ids for row in rows],
    }
    kept: dict[str, Any] = {
        name: [[*row] if row else None for row in table] for name, table in tables.items() if any(table)
    }
    targets = [row.target and row.target.model_dump(exclude_defaults=True) for row in rows]
    kept |= {"targets": targets} if any(row.target for row in rows) else {}
    return {**kept, "measured": given.measured.model_dump(mode="json", exclude_defaults=True)}


def _damaged() -> MalformedRow:
    message = "The ids do not fit what `measured` says of them. To judge edited ids, take `measured` out."
    return MalformedRow("a damaged measurement", message)
