"""Cuts lanes into columns that hold the same characters of the example. A pure function of the sequences."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate, pairwise

from inspector.core.layout import Layout, Segment
from inspector.core.overlap import shared_prefix, shared_suffix
from inspector.core.sequence import TokenSequence

Column = tuple[range, ...]
"""Each lane's tokens, possibly none."""

# A wider column could not wrap, so it is dealt out over several.
WIDEST = 6
# Fewer words in a row may be equal by chance, and matching more than the most would take long.
_FEWEST_WORDS, _MOST_WORDS = 4, 2000
_WORD = re.compile(r" ?\w+|.", re.DOTALL)


def align(sequences: Sequence[TokenSequence]) -> list[Column]:
    """Every token of every lane is in exactly one column, in order."""
    cuts = [_cuts(sequence, sequences[0].layout) for sequence in sequences]
    edges = [(0,) * len(sequences)]
    for place in sorted(set(cuts[0]).intersection(*cuts[1:])):
        # Between a lane's first and last cut at one place stands what only that lane has there.
        for edge in zip(*(lane[place] for lane in cuts), strict=True):
            if edge != edges[-1] and all(map(int.__ge__, edge, edges[-1])):
                edges.append(edge)
    if edges[-1] != (ends := tuple(map(len, sequences))):
        edges.append(ends)
    return [column for first, last in pairwise(edges) for column in _narrow(tuple(map(range, first, last)))]


def _narrow(column: Column) -> Iterator[Column]:
    widest = max(map(len, column))
    if widest <= WIDEST and sum(map(bool, column)) > 1:
        yield column
        return
    step = 1 if sum(map(bool, column)) == 1 else WIDEST // 2
    for start in range(0, widest, step):
        yield tuple(tokens[start : start + step] for tokens in column)


def _cuts(sequence: TokenSequence, reference: Layout) -> dict[int, tuple[int, int]]:
    """By place in the reference's text: the first and the last token boundary that this lane has there."""
    own: dict[int, tuple[int, int]] = {0: (0, 0)}
    starts, ends, last = sequence.starts, sequence.ends, len(sequence) - 1
    for at, end in enumerate(ends):
        is_dummy_prefix = starts[at] == end and at not in sequence.inserted
        if at == last or (starts[at + 1] >= end and not is_dummy_prefix):
            own[end] = (own[end][0] if end in own else at + 1, at + 1)
    if sequence.text == reference.text:
        return own
    moved: dict[int, tuple[int, int]] = {}
    for start, reference_start, length in _equal_stretches(sequence.layout, reference):
        for position in range(start, start + length + 1):
            if position in own:
                place = position - start + reference_start
                moved[place] = (moved.get(place, own[position])[0], own[position][1])
    return moved


def _equal_stretches(layout: Layout, reference: Layout) -> Iterator[tuple[int, int, int]]:
    """The same fields, and what the template text between them has in common at either end."""
    counterparts = {_origin(segment): segment for segment in reversed(reference.segments)}
    done = reference_done = 0
    for segment in layout.segments:
        if (other := counterparts.get(_origin(segment))) is None:
            continue
        offset = max(segment.offset, other.offset)
        start, reference_start = segment.start + offset - segment.offset, other.start + offset - other.offset
        if done <= start <= segment.end and reference_done <= reference_start <= other.end:
            yield from _equal_ends(
                layout.text[done:start], reference.text[reference_done:reference_start], done, reference_done
            )
            length = shared_prefix(layout.text[start : segment.end], reference.text[reference_start : other.end])
            yield start, reference_start, length
            done, reference_done = start + length, reference_start + length
    yield from _equal_ends(layout.text[done:], reference.text[reference_done:], done, reference_done)


def _equal_ends(gap: str, reference_gap: str, start: int, reference_start: int) -> Iterator[tuple[int, int, int]]:
    tail = shared_suffix(gap, reference_gap)
    own, other = gap[: len(gap) - tail], reference_gap[: len(reference_gap) - tail]
    head = shared_prefix(own, other)
    yield start, reference_start, head
    yield from _equal_words(own[head:], other[head:], start + head, reference_start + head)
    yield start + len(gap) - tail, reference_start + len(reference_gap) - tail, tail


def _equal_words(text: str, reference: str, start: int, reference_start: int) -> Iterator[tuple[int, int, int]]:
    """For lanes that do not know where the same field stands in each, as with measured ids."""
    own, other = (_WORD.findall(it)[:_MOST_WORDS] for it in (text, reference))
    places, other_places = ([0, *accumulate(map(len, words))] for words in (own, other))
    for at, other_at, size in SequenceMatcher(None, own, other).get_matching_blocks():
        if sum(word[-1].isalnum() for word in own[at : at + size]) >= _FEWEST_WORDS:
            yield start + places[at], reference_start + other_places[other_at], places[at + size] - places[at]


def _origin(segment: Segment) -> object:
    return segment.field or (segment.turn, segment.role, segment.part)
