"""How far two texts, or two lists of ids, agree."""

from collections.abc import Sequence

_LOOK_AHEAD = 12


def shared_prefix(one: Sequence[object], other: Sequence[object]) -> int:
    """The length of the common opening, by halving, since slices compare far faster than items."""
    if type(one) is not type(other):
        one, other = tuple(one), tuple(other)
    low, high = 0, min(len(one), len(other))
    if one[:high] == other[:high]:
        return high
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if one[low:middle] == other[low:middle] else (low, middle)
    return low


def shared_suffix(one: Sequence[object], other: Sequence[object]) -> int:
    return shared_prefix(one[::-1], other[::-1])


def first_difference(one: Sequence[int], other: Sequence[int]) -> tuple[int, list[int], list[int]]:
    """Where two different lists first part, and what each has until they agree again.

    first_difference([1, 2, 3, 9], [1, 5, 9]) == (1, [2, 3], [5])
    """
    at = shared_prefix(one, other)
    ours, theirs = one[at : at + _LOOK_AHEAD], other[at : at + _LOOK_AHEAD]
    # A bare insertion shows with the item after it, so that neither side is empty.
    meetings = ((i, j) for i in range(len(ours)) for j in range(len(theirs)) if i and j and ours[i] == theirs[j])
    stop, other_stop = min(meetings, key=sum, default=(len(ours), len(theirs)))
    return at, [*ours[:stop]], [*theirs[:other_stop]]
