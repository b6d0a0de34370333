"""Pairs the rows of two sides, whatever their order, and says how each pair differs."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple

from inspector.runs.diff.sides import SideRow

Change = Literal["mask", "cut", "ids", "field", "text"]
_SURE_KEYS = ("digest", "ids", "text")
_PART_KEYS = ("ending", "longest_line", "opening")


class Matched(NamedTuple):
    """By the rows' positions."""

    same: int
    different: dict[Change, list[tuple[int, int]]]
    only_a: list[int]
    only_b: list[int]


def matched(a: Sequence[SideRow], b: Sequence[SideRow], *, are_whole: bool) -> Matched:
    """A part of a text tells a row only if no other has it, which cannot be known where rows are missing."""
    left_a, left_b = (dict.fromkeys(range(len(side))) for side in (a, b))
    limits = _limit(a), _limit(b)
    same, different = 0, defaultdict[Change, list[tuple[int, int]]](list)
    for key in _SURE_KEYS + _PART_KEYS * are_whole:
        keys_a, keys_b = ([getattr(row.print, key) for row in side] for side in (a, b))
        counts = Counter(keys_a) | Counter(keys_b)
        waiting = defaultdict[str, list[int]](list)
        for at in reversed(left_b):
            waiting[keys_b[at]].append(at)
        for at in [*left_a]:
            if (partners := waiting.get(keys_a[at])) and (key in _SURE_KEYS or counts[keys_a[at]] == 1):
                del left_a[at], left_b[other := partners.pop()]
                if key == "digest":
                    same += 1
                else:
                    different[_change(a[at], b[other], limits)].append((at, other))
    return Matched(same, dict(sorted(different.items(), key=lambda it: -len(it[1]))), [*left_a], [*left_b])


def _limit(rows: Sequence[SideRow]) -> int | None:
    """The greatest length, if more rows have it than have any of the lengths just below."""
    lengths = Counter(row.tokens for row in rows)
    longest = max(lengths, default=0)
    return longest if lengths[longest] > max(1, *(lengths[longest - less] for less in range(1, 5))) else None


def _change(a: SideRow, b: SideRow, limits: tuple[int | None, int | None]) -> Change:
    if a.print.ids == b.print.ids:
        return "mask"
    (shorter, limit), longer = ((a, limits[0]), b) if a.tokens < b.tokens else ((b, limits[1]), a)
    # Ids that came without their text do not show what a limit took.
    is_at_limit = (shorter.is_cut or shorter.tokens == limit) and shorter.tokens < longer.tokens
    if a.print.text == b.print.text:
        return "cut" if is_at_limit else "ids"
    if is_at_limit and a.print.ending != b.print.ending:
        return "cut"
    return "field" if b.print.characters < a.print.characters else "text"
