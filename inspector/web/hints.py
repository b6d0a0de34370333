"""Says when pasted ids seem to come from another tokenizer than the lane's."""

from difflib import SequenceMatcher

from inspector.core.case import BUILTIN
from inspector.pipeline.results import LaneResult

_COMPARED = 300
# Of a tokenizer's own ids, a few differ where separately encoded parts meet.
_MOST_OTHER_SHARE, _FEWEST_OTHER = 0.1, 4


def foreign_ids(lane: LaneResult) -> str | None:
    if lane.engine is None or not lane.sequences:
        return None
    if lane.lane.tokenizer == BUILTIN:
        return "Ids mean something only to the tokenizer that made them, and this is the built-in one. Give yours."
    engine = lane.engine
    ids = [token for token in lane.sequences[0].ids if token != engine.pad_id][:_COMPARED]
    again = engine.codec.encode(engine.codec.decode([token for token in ids if engine.piece(token) is not None])).ids
    other = len(ids) - sum(block.size for block in SequenceMatcher(None, ids, again, False).get_matching_blocks())
    if other < max(_FEWEST_OTHER, _MOST_OTHER_SHARE * len(ids)):
        return None
    return (
        f"These ids may come from another tokenizer: {lane.name} would not write {other} of the {len(ids)} compared. "
        "If the tokens below do not read as your text, give the tokenizer that made them."
    )
