"""The limit below which a row has nothing left to train, read off its uncut labels."""

from collections.abc import Sequence

from inspector import recipes
from inspector.core.case import Lane
from inspector.core.sequence import IGNORED, TokenSequence
from inspector.dataset.summary import NEVER


def is_idle(sequence: TokenSequence) -> bool:
    """Nothing predicts the first token, so its label teaches nothing."""
    if sequence.labels is None:
        return False
    labels = sequence.kept(sequence.labels)
    return all(label == IGNORED for label in labels[:0:-1])


def lowest_useful_limit(sequences: Sequence[TokenSequence], lane: Lane) -> int:
    keeps_end = lane.options.get("truncation_side") == "left" or lane.options.get("truncation_mode") == "keep_end"
    lowest_limit = recipes.find(lane.recipe or recipes.usual(trains=True)).lowest_limit

    def lowest(sequence: TokenSequence) -> int:
        labels, length = sequence.labels, len(sequence)
        if labels is None:
            return 0
        order = range(length - 1, 0, -1) if keeps_end else range(1, length)
        first = next((at for at in order if labels[at] != IGNORED), None)
        if first is None:
            return NEVER
        return length - first + 1 if keeps_end else lowest_limit(sequence, first, lane.options)

    return min(map(lowest, sequences))
