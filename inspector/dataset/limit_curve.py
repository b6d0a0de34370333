"""What other length limits would do, from each row's recorded lengths and without encoding again."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from inspector.core.errors import InspectorError
from inspector.core.example import Example
from inspector.dataset.plan import Plan, PlannedLane
from inspector.dataset.stepwise import run_row
from inspector.pipeline.figures import is_idle, lowest_useful_limit
from inspector.pipeline.results import Fate

Column = NDArray[np.int32]
WHOLE_SHARE = 0.99
_MOST_STOPS = 256
_PROBED_ROWS = 5
_NO_LIMIT = 10**9


class Stop(NamedTuple):
    limit: int
    cut: int
    dropped: int
    idle: int
    """Among the cut rows or the whole ones: kept, with nothing to train."""


@dataclass(frozen=True)
class LimitCurve:
    stops: tuple[Stop, ...]
    suggested: int
    is_unsure: bool = False
    """The recipe does not do what the lengths foretell. Only a stop's `cut` holds then, as the rows that are longer."""

    def at(self, limit: int) -> Stop:
        return next(stop for stop in self.stops if stop.limit == limit)


class Policy(NamedTuple):
    cuts: bool = False
    drops_long: bool = False
    drops_idle: bool = False
    is_unsure: bool = False

    def foretold(self, *, is_long: bool, has_nothing_left: bool) -> tuple[Fate, bool]:
        if (is_long and self.drops_long) or (has_nothing_left and self.drops_idle):
            return "dropped", False
        return "truncated" if is_long and self.cuts else "kept", has_nothing_left


class _Probe(NamedTuple):
    example: Example
    length: int
    needs: int


def probe_policy(plan: Plan, planned: PlannedLane, examples: Sequence[Example]) -> Policy:
    """Asks the recipe itself what it does with a row that is too long, and with one that has nothing left to train.
    Then it holds that answer to the first rows and the longest, at each limit where their fate should turn."""

    @cache
    def outcome(number: int, limit: int) -> tuple[Fate, bool]:
        result = run_row(plan, planned.edited({"max_length": limit}), probes[number].example)
        return result.fate, bool(result.sequences) and all(map(is_idle, result.sequences))

    def probed(rows: Iterable[Example], most: int) -> Iterator[_Probe]:
        unlimited = ((e, run_row(plan, planned.edited({"max_length": _NO_LIMIT}), e).sequences) for e in rows)
        for example, sequences in islice(filter(lambda pair: pair[1], unlimited), most):
            yield _Probe(example, max(map(len, sequences)), lowest_useful_limit(sequences, planned.lane))

    policy = Policy()
    with suppress(InspectorError):
        longest = sorted(examples, key=lambda example: len(str(example.row)), reverse=True)
        probes = [*probed(examples, _PROBED_ROWS), *probed(longest, 1)]
        for number, (_, length, needs) in enumerate(probes):
            if max(needs, 2) < length:
                over = outcome(number, length - 1)[0]
                policy = Policy(over == "truncated", over == "dropped")
                if needs > 2:
                    policy = policy._replace(drops_idle=policy.cuts and outcome(number, needs - 1)[0] == "dropped")
                    break
        for number, (_, length, needs) in enumerate(probes) if any(policy) else ():
            for limit in (at for at in (length, length - 1, needs, needs - 1) if 2 <= at <= length):
                if outcome(number, limit) != policy.foretold(is_long=length > limit, has_nothing_left=needs > limit):
                    return Policy(cuts=True, is_unsure=True)
    return policy


def round_limit(length: int) -> int:
    unit = 64 if length > 256 else 8
    return -(-length // unit) * unit


def limit_curve(
    lengths: Column, needs: Column, policy: Policy, current: int | None, advised: int | None = None
) -> LimitCurve | None:
    """None where no limit changes anything. If a fix has `advised` one, no other is suggested."""
    depends = lengths > 0
    if not depends.any() or not any(policy):
        return None
    always_dropped, lengths, needs = int((~depends).sum()), lengths[depends], needs[depends]
    usual = int(np.quantile(lengths, WHOLE_SHARE, method="higher"))
    suggested, longest = advised or round_limit(usual), int(lengths.max())
    step = 2 ** (min(longest, 2 * suggested) // _MOST_STOPS).bit_length()
    even = range(max(step, 2), min(longest, 2 * suggested) + step, step)
    doubling = (2**power for power in range(4, longest.bit_length() + 1))
    limits = np.array(sorted({*even, *doubling, suggested, longest, current or longest}))

    def above(values: Column) -> list[int]:
        return [*map(int, len(values) - np.searchsorted(np.sort(values), limits, side="right"))]

    stops = []
    counts = zip(above(lengths), above(needs), above(np.minimum(lengths, needs)), strict=True)
    for limit, (long, idle, both) in zip(map(int, limits), counts, strict=True):
        if policy.drops_long:
            stops.append(Stop(limit, 0, always_dropped + long, idle - both))
        elif policy.drops_idle:
            stops.append(Stop(limit, long - both, always_dropped + idle, 0))
        else:
            stops.append(Stop(limit, long, always_dropped, idle))
    return LimitCurve(tuple(stops), suggested, policy.is_unsure)
