"""What is counted of one row: its fate, its lengths, and the limit below which it has nothing left to train."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from inspector import recipes
from inspector.core.batch import Batch
from inspector.core.case import Lane
from inspector.core.sequence import IGNORED, TokenSequence
from inspector.pipeline.results import Fate, LaneResult

FATES: tuple[Fate, ...] = ("kept", "truncated", "dropped")
KEPT, TRUNCATED, DROPPED = range(3)
_NEVER = 2**31 - 1


class Figures(NamedTuple):
    """Of one row in one lane."""

    fate: int
    length: int = 0
    """Of its longest sequence before any cut; 0 if it is dropped whatever the limit."""
    needs: int = 0
    """The lowest limit that leaves something to train."""
    tokens: int = 0
    trained: int = 0
    is_idle: int = 0
    """It is kept, and nothing in it is trained."""
    differs: int = 0
    """From the first lane, in its ids or labels."""


def figures_of(result: LaneResult, *, differs: bool = False) -> Figures:
    """All of the result is one row."""
    built = result.sequences or result.refused
    length = max(map(len, built), default=0)
    if not result.sequences and (result.limit is None or length <= result.limit):
        return Figures(DROPPED, differs=differs)
    return Figures(
        FATES.index(result.fate),
        length,
        lowest_useful_limit(built, result.lane),
        sum(sequence.kept_length for sequence in result.sequences),
        sum(sequence.trained_count for sequence in result.sequences),
        bool(result.sequences) and all(map(is_idle, result.sequences)),
        differs,
    )


def rows_within(batch: Batch) -> Iterator[tuple[dict[int, TokenSequence], Figures]]:
    """The rows that were collated or packed into a batch, each with its documents by their number in it.

    Linked sequences, such as the sides of a pair, make one row. Padding is no part of a row.
    """
    leaders = batch.leaders
    documents = (
        ((leaders.get(sequence.name, sequence.name), at), part)
        for sequence in batch.sequences
        for at, (_, part) in enumerate(sequence.packed or [(0, sequence)])
    )
    rows: dict[tuple[str, int], dict[int, TokenSequence]] = {}
    for number, (key, document) in enumerate(documents):
        rows.setdefault(key, {})[number] = document
    for row in rows.values():
        parts = [*row.values()]
        is_cut = any(part.is_cut for part in parts) or (
            not batch.facts.splits_documents and any(part.recovery and part.recovery.is_cut for part in parts)
        )
        figures = Figures(
            TRUNCATED if is_cut else KEPT,
            length=max(len(part.documents[0]) for part in parts),
            tokens=sum(len(part.documents[0]) - len(part.cut) for part in parts),
            trained=sum(part.trained_count for part in parts),
            is_idle=all(map(is_idle, parts)),
        )
        yield row, figures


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
            return _NEVER
        return length - first + 1 if keeps_end else lowest_limit(sequence, first, lane.options)

    return min(map(lowest, sequences))
