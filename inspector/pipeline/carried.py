"""Checksums that tie what a lane carries to the tokenizer, or the row, that it was made with."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from inspector.core.access import Access
from inspector.core.batch import Batch, Misread
from inspector.core.case import FileMisread, Lane
from inspector.core.engine import Engine
from inspector.core.errors import LoadError
from inspector.engines import load
from inspector.engines.memory import per_engine

_PROBE = "  The ﬁrst Café's 2024 naïve_tests:\tx += 1;\r\n\n早上好 👩‍👧 "


def checksum(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def tokenizer_checksum(lane: Lane, access: Access) -> str:
    """Of what its files say, whatever they are called and whatever the lane changes."""
    return _engine_checksum(load(lane.edited({"overrides": None}), access)[0])


@per_engine
def _engine_checksum(engine: Engine) -> str:
    pieces = [*map(engine.piece, range(max([engine.codec.size - 1, *engine.added]) + 1))]
    ends = [engine.bos_id, engine.eos_id, engine.pad_id, engine.wrapping.prefix, engine.wrapping.suffix]
    return checksum([pieces, ends, engine.templates.get("default"), engine.codec.encode(_PROBE).ids])


def check_tokenizer(lane: Lane, access: Access) -> None:
    if lane.checksum and lane.checksum != tokenizer_checksum(lane, access):
        raise LoadError(
            "This is not the tokenizer that the case was made with: its tokens, its end token or its chat template "
            "differ. Give all the files of that one, or try the example in a lane of your own."
        )


def as_carried(misread: Misread, row: Mapping[str, Any]) -> FileMisread:
    said = {name: getattr(misread, name) for name in ("kind", "headline", "message", "advice")}
    return FileMisread(row=checksum(row), **said)


def with_misread(batch: Batch, carried: FileMisread | None) -> Batch:
    """An edited row is no longer the file's."""
    if carried is None or carried.row != checksum(batch.example.row):
        return batch
    return replace(batch, remarks=(*batch.remarks, Misread(**carried.model_dump(exclude={"row"}))))
