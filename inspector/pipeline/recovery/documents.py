"""Takes a packed sequence apart into a sequence for each document, and puts it together again."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from types import MappingProxyType

from inspector.core.layout import Layout, concatenated
from inspector.core.sequence import IGNORED, TokenSequence


def with_extent(sequence: TokenSequence) -> TokenSequence:
    """Says whether all of it is trained. No collator trains the first token, and few train a placeholder."""
    masking = sequence.masking
    if masking is None or not masking.is_causal:
        return sequence
    excused = {*(at for run in sequence.media for at in run), *masking.masked_as_padding}
    real = [at for at in sequence.text_positions[1:] or sequence.text_positions if at not in excused]
    trains_all = bool(real and (labels := sequence.aligned_labels)) and IGNORED not in map(labels.__getitem__, real)
    return replace(sequence, masking=masking._replace(trains_all=trains_all))


def split(sequence: TokenSequence, starts: Sequence[int]) -> dict[int, TokenSequence]:
    """Each document by where it begins. Padding is no document: it goes with the one before it."""
    stretches = pairwise([0, *starts, len(sequence)])
    real = [start for start, stop in stretches if any(at not in sequence.inserted for at in range(start, stop))]
    if len(real) < 2:
        return {0: sequence}
    return {start: _part(sequence, start, stop) for start, stop in pairwise([0, *real[1:], len(sequence)])}


def _part(sequence: TokenSequence, start: int, stop: int) -> TokenSequence:
    first = sequence.starts[start]
    last = sequence.starts[stop] if stop < len(sequence) else len(sequence.text)
    inside = range(start, stop)
    masking = sequence.masking and sequence.masking._replace(
        masked_as_padding=frozenset(at - start for at in inside if at in sequence.masking.masked_as_padding),
    )
    part = TokenSequence(
        sequence.name,
        Layout(sequence.text[first:last]),
        sequence.ids[start:stop],
        tuple(at - first for at in sequence.starts[start:stop]),
        tuple(min(at, last) - first for at in sequence.ends[start:stop]),
        sequence.labels and sequence.labels[start:stop],
        masking,
        MappingProxyType({at - start: sequence.inserted[at] for at in inside if at in sequence.inserted}),
        frozenset(at - start for at in sequence.cut if at in inside),
        attention_mask=sequence.attention_mask and sequence.attention_mask[start:stop],
        parts=tuple(
            part._replace(tokens=range(part.tokens.start - start, part.tokens.stop - start))
            for part in sequence.parts
            if part.tokens[0] in inside and part.tokens[-1] in inside
        ),
        media=tuple(
            range(run.start - start, min(run.stop, stop) - start) for run in sequence.media if run[0] in inside
        ),
    )
    return with_extent(part)


def joined(sequence: TokenSequence, starts: Iterable[int], documents: list[TokenSequence]) -> TokenSequence:
    if len(documents) == 1:
        return documents[0]
    layout = concatenated(document.layout for document in documents)
    return replace(sequence, layout=layout, packed=tuple(zip(starts, documents, strict=True)))
