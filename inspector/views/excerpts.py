"""Chooses what a view of fixed size shows of a long example: the tokens around each finding."""

from collections.abc import Iterator, Mapping, Sequence

from inspector.core.printable import listing
from inspector.pipeline.results import LaneResult
from inspector.views import wording
from inspector.views.lanes_html import Board

_MOST_PLACES = 8


def excerpts(boards: Mapping[str, Board], lanes: Sequence[LaneResult], budget: int) -> dict[str, list[range]]:
    """By sequence name, stretches of columns in order. They hold about `budget` columns in all."""
    if len(boards) <= _MOST_PLACES and sum(len(board.columns) for board in boards.values()) <= budget:
        return {name: [range(len(board.columns))] for name, board in boards.items()}
    places = [*dict.fromkeys(_places(boards, lanes))][:_MOST_PLACES]
    reach = max(budget // (2 * len(places)), 2)
    chosen: dict[str, list[range]] = {name: [] for name in boards if name in dict(places)}
    for name, column in sorted(places):
        shown = chosen[name]
        start, stop = max(column - reach, 0), min(column + reach + 1, len(boards[name].columns))
        shown.append(range(shown.pop().start if shown and start <= shown[-1].stop else start, stop))
    return chosen


def with_gaps(board: Board, shown: Sequence[range]) -> Iterator[range | str]:
    """The stretches, and between them a phrase for what is left out."""
    done, total = 0, len(board.columns)
    for stretch in (*shown, range(total, total)):
        if stretch.start > done:
            hidden = board.columns[stretch.start - 1][0].stop - board.columns[done][0].start
            first, start = board.strips[0], board.columns[done][0].start
            begun = [str(number) for at, number in first.documents.items() if start <= at < start + hidden]
            documents = f", with the start of document{'s' * (len(begun) > 1)} {listing(begun, 6)}" * bool(begun)
            yield f"… {hidden:,} of lane {wording.letter(first.number)}'s tokens not shown{documents} …"
        if stretch:
            yield stretch
        done = stretch.stop


def around_gravest(boards: Mapping[str, Board], lanes: Sequence[LaneResult], reach: int) -> dict[str, list[range]]:
    """Empty if the gravest finding is about no tokens."""
    for number, finding in wording.ranked(lanes)[:1]:
        if finding.tokens and finding.sequence is not None and (board := boards.get(finding.sequence)):
            column = board.column_of(number, finding.tokens.start)
            return {finding.sequence: [range(len(board.columns))[max(column - reach, 0) : column + reach + 1]]}
    return {}


def _places(boards: Mapping[str, Board], lanes: Sequence[LaneResult]) -> Iterator[tuple[str, int]]:
    """Where the findings begin, gravest first; then where two documents meet, and both ends of each sequence."""
    for number, finding in wording.ranked(lanes):
        if finding.tokens and finding.sequence is not None and finding.sequence in boards:
            yield finding.sequence, boards[finding.sequence].column_of(number, finding.tokens.start)
    for name, board in boards.items():
        first = board.strips[0]
        yield from ((name, board.column_of(first.number, at)) for at in [*first.documents][1:3])
        yield name, 0
        yield name, max(len(board.columns) - 1, 0)
