"""Whether a fix that removes its finding spoils what the row teaches."""

from collections.abc import Iterator

from inspector.core.batch import Batch
from inspector.core.layout import Segment
from inspector.core.sequence import TokenSequence, reply_tokens
from inspector.pipeline.results import LaneResult
from inspector.rules.document import REPLY_ROLES


def does_harm(before: LaneResult, after: LaneResult) -> bool:
    if before.batch is None or after.batch is None:
        return True
    if _stops_early(after.batch) and not _stops_early(before.batch):
        return True
    if not any(sequence.labels for sequence in before.sequences):
        return False
    had, has = ([pair for sequence in result.sequences for pair in _trained(sequence)] for result in (before, after))
    replies_before, replies_after = (
        [text for segment, text in pairs if segment.role in REPLY_ROLES] for pairs in (had, has)
    )
    trains_prompt_anew = len(has) > len(replies_after) and len(had) == len(replies_before)
    if before.batch.origin != "modelled":
        return not has
    if before.batch.example.row != after.batch.example.row:  # The fix says how the text changes.
        return (trains_prompt_anew and bool(had)) or (bool(replies_before) and not has)
    taught = "".join(text for _, text in has)
    return trains_prompt_anew or any(text.strip() not in taught for text in replies_before)


def _trained(sequence: TokenSequence) -> Iterator[tuple[Segment, str]]:
    """Each stretch of the row's text of which a whole token is trained."""
    for segment in sequence.layout.segments:
        tokens = sequence.overlapping(segment.start, segment.end)
        own = (at for at in tokens if segment.role in REPLY_ROLES or sequence.ends[at] <= segment.end)
        if any(sequence.is_trained(at) and at not in sequence.cut for at in own):
            yield segment, sequence.text[segment.start : segment.end]


def _stops_early(batch: Batch) -> bool:
    """Whether generation would stop at a token inside a reply, with more of that reply to come."""
    stop_ids = set(batch.facts.stop_ids or ())
    for sequence in batch.sequences:
        for reply in (reply for reply in sequence.layout.replies if reply.is_target):
            tokens = reply_tokens(sequence, batch.engine, reply).tokens
            words = [
                at
                for at in tokens
                if sequence.ids[at] not in batch.engine.marker_ids and batch.engine.text(sequence.ids[at]).strip()
            ]
            if words and not stop_ids.isdisjoint(sequence.ids[tokens.start : words[-1]]):
                return True
    return False
