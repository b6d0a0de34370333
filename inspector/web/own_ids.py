"""Ids belong to the tokenizer that made them. In the user's own lanes, no other one judges them."""

from collections.abc import Sequence
from dataclasses import replace

from inspector.core.batch import Batch
from inspector.core.case import BUILTIN
from inspector.pipeline.id_counts import id_counts
from inspector.pipeline.results import LaneResult
from inspector.views.wording import letter

_NOT_ITS_OWN = "The built-in tokenizer did not make these ids. Give the tokenizer that did."


def under_their_maker(lanes: Sequence[LaneResult]) -> list[LaneResult]:
    batches = {at: lane.batch for at, lane in enumerate(lanes) if lane.batch and lane.batch.origin == "given"}
    if not batches:
        return [*lanes]
    best = min(batches, key=lambda at: _misfit(batches[at]))
    reason = f"Set aside: these ids read as those of lane {letter(best)}'s tokenizer."
    others = {at for at, batch in batches.items() if _texts(batch) != _texts(batches[best])}
    return [
        LaneResult(lane.lane, lane.name, set_aside=reason) if at in others else _unless_stand_in(lane)
        for at, lane in enumerate(lanes)
    ]


def _misfit(batch: Batch) -> tuple[int, bool, int]:
    """A few ids may be words in any vocabulary. They seldom hit another's markers."""
    markers = sum(len(batch.engine.marker_positions(sequence.ids)) for sequence in batch.sequences)
    return id_counts(batch).changed, batch.tokenizer.lane.tokenizer == BUILTIN, -markers


def _texts(batch: Batch) -> list[str]:
    return [sequence.text for sequence in batch.sequences]


def _unless_stand_in(result: LaneResult) -> LaneResult:
    """An empty box stands for the built-in tokenizer, and its findings on another's ids would all be false alarms."""
    is_foreign = result.lane.tokenizer == BUILTIN and result.batch and id_counts(result.batch).differing
    return replace(result, error=_NOT_ITS_OWN, findings=(), ignored=(), not_checked={}) if is_foreign else result
