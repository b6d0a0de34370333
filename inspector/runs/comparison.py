"""Whether a recipe builds what a run was measured to train, from the rows that the run read."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from heapq import heappush, heappushpop
from itertools import islice
from typing import NamedTuple

from inspector.core.access import Access
from inspector.core.batch import Batch
from inspector.core.case import Lane
from inspector.core.example import Example
from inspector.core.fields import strings
from inspector.core.overlap import shared_prefix
from inspector.core.sequence import IGNORED, TokenSequence
from inspector.dataset.mapping import Unreadable
from inspector.dataset.plan import Plan
from inspector.dataset.planning import planned
from inspector.dataset.records import Record
from inspector.dataset.request import Request
from inspector.dataset.sources import Data
from inspector.pipeline.lanes import built

MOST_ROWS = 100_000
_CANDIDATES, _GLIMPSE = 4, 200
_ROLE_KEYS = ("role", "from", "type")


class IdsAndLabels(NamedTuple):
    """Of one document, without padding. Its first token has no label, since only another document could predict it."""

    ids: tuple[int, ...]
    labels: tuple[int, ...]


@dataclass(frozen=True)
class RowDifference:
    sequence: str
    position: int
    """In the document."""
    measured: IdsAndLabels
    modelled: IdsAndLabels | None
    """None if the recipe drops the row."""


@dataclass(frozen=True)
class Comparison:
    recipe: str
    """With its version."""
    same: int = 0
    differences: tuple[RowDifference, ...] = ()
    not_found: int = 0
    """Documents whose row is not among those that were read."""
    problem: str | None = None
    """Why nothing was compared."""

    @property
    def agrees(self) -> bool | None:
        return False if self.differences else True if self.same else None


def compare(measured: Batch, lane: Lane, data: Data, access: Access) -> Comparison:
    """Trainers shuffle and pack, so each measured document is matched to its row by the text that they share."""
    data, reading, plan = planned(data, Request([lane]), access)
    (modelled,) = plan.planned_lanes
    documents = [part for whole in measured.sequences for _, part in whole.packed or [(0, whole)]]
    records = islice(data.records(reading.anew()), MOST_ROWS)
    rows = _likeliest_rows([document.text for document in documents], _examples(plan, records))
    result = Comparison(modelled.recipe(trains=True).pinned)
    for document, examples in zip(documents, rows, strict=True):
        ours = _tokens(document)
        batches = (built(modelled.tokenizer(access), example) for example in examples)
        theirs = [_tokens(sequence) for batch in batches for sequence in batch.sequences]
        if not examples:
            result = replace(result, not_found=result.not_found + 1)
        elif ours in theirs:
            result = replace(result, same=result.same + 1)
        else:
            nearest = max(theirs, key=lambda other: shared_prefix(ours.ids, other.ids), default=None)
            difference = RowDifference(document.name, _first_difference(ours, nearest), ours, nearest)
            result = replace(result, differences=(*result.differences, difference))
    return result


def _examples(plan: Plan, records: Iterable[Record]) -> Iterator[Example]:
    for record in records:
        with suppress(Unreadable):
            yield plan.example(record)


def _likeliest_rows(texts: Sequence[str], examples: Iterable[Example]) -> list[list[Example]]:
    """A limit may have cut much of a row, and a pair has two sides, so a third of its text will do."""
    best: list[list[tuple[int, int, Example]]] = [[] for _ in texts]
    everything = "".join(texts)
    for number, example in enumerate(examples):
        fields = (text.strip() for path, text in strings(example.row) if path[-1] not in _ROLE_KEYS)
        glimpses = [text[:_GLIMPSE] for text in fields if text]
        if not any(glimpse in everything for glimpse in glimpses):
            continue
        for text, kept in zip(texts, best, strict=True):
            found = [glimpse for glimpse in glimpses if glimpse in text]
            if 3 * len(found) >= len(glimpses) and 3 * (score := sum(map(len, found))) >= sum(map(len, glimpses)):
                (heappushpop if len(kept) == _CANDIDATES else heappush)(kept, (score, -number, example))
    return [[example for *_, example in sorted(kept, reverse=True)] for kept in best]


def _tokens(sequence: TokenSequence) -> IdsAndLabels:
    places = [at for at in sequence.documents[0] if at not in sequence.cut]
    labels = (IGNORED, *map(sequence.label, places[1:]))
    return IdsAndLabels(tuple(sequence.ids[at] for at in places), labels)


def _first_difference(ours: IdsAndLabels, theirs: IdsAndLabels | None) -> int:
    if theirs is None:
        return 0
    return shared_prefix(ours.ids, theirs.ids) if ours.ids != theirs.ids else shared_prefix(ours.labels, theirs.labels)
