"""Two rows side by side, around the place where they part."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Literal, NamedTuple

from inspector.core.engine import Engine
from inspector.core.overlap import shared_prefix, shared_suffix
from inspector.core.sequence import TokenSequence

_BEFORE, _DIFFERING, _AFTER = 6, 12, 3


class AlignedToken(NamedTuple):
    id: int
    state: Literal["trained", "masked", "cut"]
    text: str | None
    """None without a tokenizer."""


class AlignedRow(NamedTuple):
    row: int
    start: int
    """Of the first token that is shown."""
    before: list[AlignedToken]
    differing: list[AlignedToken]
    after: list[AlignedToken]
    has_more: bool


def tokens_of(document: TokenSequence | None, engine: Engine | None) -> list[AlignedToken]:
    def token(at: int) -> AlignedToken:
        assert document
        is_trained = at > document.documents[0].start and document.is_trained(at)
        state: Literal["trained", "masked", "cut"] = (
            "cut" if at in document.cut else "trained" if is_trained else "masked"
        )
        return AlignedToken(document.ids[at], state, engine.text(document.ids[at]) if engine else None)

    return [*map(token, document.documents[0])] if document else []


def aligned(
    numbers: tuple[int, int], a: Sequence[list[AlignedToken]], b: Sequence[list[AlignedToken]]
) -> tuple[AlignedRow, AlignedRow]:
    """Of each row's documents, the first that differ."""
    pairs = [*zip_longest(a, b, fillvalue=list[AlignedToken]())]
    ours, theirs = next((pair for pair in pairs if pair[0] != pair[1]), pairs[0])
    first = shared_prefix(ours, theirs)
    common = shared_suffix(ours[first:], theirs[first:])

    def around(number: int, tokens: list[AlignedToken]) -> AlignedRow:
        start, last = max(first - _BEFORE, 0), len(tokens) - common
        stop = min(last, first + _DIFFERING)
        end = stop + _AFTER * (stop == last)
        return AlignedRow(number, start, tokens[start:first], tokens[first:stop], tokens[stop:end], end < len(tokens))

    return around(numbers[0], ours), around(numbers[1], theirs)
