"""Tells when given ids seem to come from another tokenizer than the lane's."""

from dataclasses import replace
from difflib import SequenceMatcher

from inspector.core.case import BUILTIN, Lane
from inspector.pipeline.results import LaneResult

_COMPARED = 300
# Of a tokenizer's own ids, a few differ where separately encoded parts meet.
_MOST_OTHER_SHARE, _FEWEST_OTHER = 0.1, 4
_NOT_ITS_OWN = "The built-in tokenizer did not make these ids. Give the tokenizer that did."


def unless_foreign(result: LaneResult, asked: Lane) -> LaneResult:
    """No model is trained with the built-in one, so its findings on another's ids would all be false alarms."""
    if asked.names_tokenizer or _unlike_its_own(result) is None:
        return result
    return replace(result, error=_NOT_ITS_OWN, findings=(), ignored=(), not_checked={})


def foreign_ids_hint(lane: LaneResult) -> str | None:
    if lane.batch is None or lane.batch.example.given is None or not lane.sequences:
        return None
    if lane.lane.tokenizer == BUILTIN:
        return "Ids mean something only to the tokenizer that made them, and this is the built-in one. Give yours."
    # What a model wrote itself need not be cut as its tokenizer would cut it.
    if any(sequence.generated_from is not None for sequence in lane.sequences) or not (counts := _unlike_its_own(lane)):
        return None
    return (
        f"These ids may come from another tokenizer: {lane.name} would not write {counts[0]} of the {counts[1]} "
        "compared. If the tokens below do not read as your text, give the tokenizer that made them."
    )


def _unlike_its_own(lane: LaneResult) -> tuple[int, int] | None:
    """How many given ids it would not write, and of how many. None if they are few."""
    if lane.batch is None or lane.batch.example.given is None or not lane.sequences:
        return None
    engine, sequence = lane.batch.engine, lane.sequences[0]
    media = {sequence.ids[run.start] for run in sequence.media}
    ids = [token for token in sequence.ids if token != engine.pad_id and token not in media][:_COMPARED]
    again = engine.codec.encode(engine.codec.decode([token for token in ids if engine.piece(token) is not None])).ids
    steps = SequenceMatcher(None, ids, again, False).get_opcodes()
    changed = (token for how, start, end, *_ in steps if how != "equal" for token in ids[start:end])
    # Text that is spelt in bytes still reads as its text, and another's ids seldom fall among so few.
    other = sum(engine.kind(token) != "byte" for token in changed)
    return None if other < max(_FEWEST_OTHER, _MOST_OTHER_SHARE * len(ids)) else (other, len(ids))
