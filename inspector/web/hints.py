"""Says when pasted ids seem to come from another tokenizer than the lane's."""

from difflib import SequenceMatcher

from inspector.core.case import BUILTIN
from inspector.pipeline.results import LaneResult
from inspector.views.wording import Verdict

_COMPARED = 300
# Of a tokenizer's own ids, a few differ where separately encoded parts meet.
_MOST_OTHER_SHARE, _FEWEST_OTHER = 0.1, 4
NOT_JUDGED = Verdict("warning", "not judged", "The built-in tokenizer did not make these ids.")


def foreign_ids(lane: LaneResult) -> str | None:
    if lane.engine is None or not lane.sequences:
        return None
    if lane.lane.tokenizer == BUILTIN:
        return "Ids mean something only to the tokenizer that made them, and this is the built-in one. Give yours."
    if not (counts := _unlike_its_own(lane)):
        return None
    return (
        f"These ids may come from another tokenizer: {lane.name} would not write {counts[0]} of the {counts[1]} "
        "compared. If the tokens below do not read as your text, give the tokenizer that made them."
    )


def lacks_tokenizer(lane: LaneResult) -> bool:
    """No model is trained with the built-in one, so its findings on another's ids would all be false alarms."""
    return lane.lane.tokenizer == BUILTIN and _unlike_its_own(lane) is not None


def _unlike_its_own(lane: LaneResult) -> tuple[int, int] | None:
    """How many ids it would not write, and of how many. None if they are few."""
    if (engine := lane.engine) is None or not lane.sequences:
        return None
    sequence = lane.sequences[0]
    media = {sequence.ids[run.start] for run in sequence.media}
    ids = [token for token in sequence.ids if token != engine.pad_id and token not in media][:_COMPARED]
    again = engine.codec.encode(engine.codec.decode([token for token in ids if engine.piece(token) is not None])).ids
    other = len(ids) - sum(block.size for block in SequenceMatcher(None, ids, again, False).get_matching_blocks())
    return None if other < max(_FEWEST_OTHER, _MOST_OTHER_SHARE * len(ids)) else (other, len(ids))
