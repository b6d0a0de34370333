"""The limit below which a row has nothing left to train, read off its uncut labels."""

from collections.abc import Sequence
from itertools import count

from inspector.core.case import Lane
from inspector.core.sequence import IGNORED, TokenSequence
from inspector.dataset.summary import NEVER
from inspector.recipes.llama_factory.stages import shared_budget


def is_idle(sequence: TokenSequence) -> bool:
    """Nothing predicts the first token, so its label teaches nothing."""
    if sequence.labels is None:
        return False
    labels = sequence.kept(sequence.labels)
    return labels.count(IGNORED) + (labels[:1] != [IGNORED]) >= len(labels)


def lowest_useful_limit(sequences: Sequence[TokenSequence], lane: Lane) -> int:
    keeps_end = lane.options.get("truncation_side") == "left" or lane.options.get("truncation_mode") == "keep_end"
    return min(_lowest(sequence, keeps_end, bool(lane.options.get("mask_history"))) for sequence in sequences)


def _lowest(sequence: TokenSequence, keeps_end: bool, only_last_turn: bool) -> int:
    labels, length = sequence.labels, len(sequence)
    if labels is None:
        return 0
    order = range(length - 1, 0, -1) if keeps_end else range(1, length)
    first = next((at for at in order if labels[at] != IGNORED), None)
    if first is None:
        return NEVER
    if not sequence.own_format:
        return length - first + 1 if keeps_end else first + 1
    # LLaMA-Factory shares the limit between an exchange's prompt and its reply.
    target = next((at for at in range(first, length) if labels[at] == IGNORED), length) - first
    earlier = sequence.layout.replies[-2:-1] if only_last_turn else ()
    source = first - sum(sequence.overlapping(reply.start, reply.end).stop for reply in earlier)
    return next(limit for limit in count(2) if shared_budget(source, target, limit)[1])
