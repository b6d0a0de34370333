"""Checks a fix to a setting on every row: one that suits a finding's first row may leave others, or harm them."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import compress

from inspector.core.case import Lane
from inspector.core.errors import InspectorError
from inspector.core.printable import count, listing
from inspector.dataset.plan import PlannedLane
from inspector.dataset.records import Record
from inspector.dataset.results import GroupedFinding, column_of
from inspector.pipeline.tally import Cause, Tally

Trial = Callable[[Sequence[PlannedLane], Sequence[bool] | None], list[Tally[Record]] | None]
"""Judges the rows, or the chosen ones, in other lanes. None if the run was stopped."""
_MOST_TRIALS = 8


def raises_only_limit(own: Lane, other: Lane, limit: int | None) -> bool:
    is_higher = limit is not None and (other.max_length or 0) > limit
    return is_higher and own.edited({"max_length": other.max_length}).to_dict() == other.to_dict()


def on_all_rows(
    findings: Sequence[GroupedFinding], planned: PlannedLane, before: Tally[Record], limit: int | None, trial: Trial
) -> list[GroupedFinding]:
    """A fix stays only if it holds. Otherwise the advice says how far it gets."""
    lanes = {_key(f): f.fix.case.lanes[0] for f in findings if f.fix and f.changes_only_lane and f.severity != "note"}
    lanes = dict([*lanes.items()][:_MOST_TRIALS])
    results: dict[str, tuple[Tally[Record], Sequence[bool] | None]] = {}
    for is_limit in (True, False):
        tried = {key: lane for key, lane in lanes.items() if raises_only_limit(planned.lane, lane, limit) == is_limit}
        # A higher limit changes nothing for a row that fits the old one.
        only = (column_of(before, "length") > (limit or 0)).tolist() if is_limit and tried else None
        try:
            summaries = trial([*map(planned.with_lane, tried.values())], only) if tried else None
        except InspectorError:
            summaries = None
        results |= {key: (summary, only) for key, summary in zip(tried, summaries or (), strict=False)}
    return [
        _judged(f, before, results.get(_key(f))) if f.changes_only_lane and f.severity != "note" else f
        for f in findings
    ]


def _key(finding: GroupedFinding) -> str:
    return json.dumps(finding.fix and finding.fix.case.lanes[0].to_dict(), sort_keys=True)


def _judged(
    finding: GroupedFinding, before: Tally[Record], result: tuple[Tally[Record], Sequence[bool] | None] | None
) -> GroupedFinding:
    assert finding.fix
    change = f"If you {finding.fix.summary},"
    if result is None:
        return replace(finding, fix=None, advice=f"{change} the first such row is mended. The others were not tried.")
    after, only = result
    own, cured, harmed = (finding.rule, finding.kind, finding.drop), 0, Counter[str]()
    pairs = zip(before.causes if only is None else compress(before.causes, only), after.causes, strict=True)
    for (old, new), rows in Counter(pairs).items():
        had, has = {*_faults(old, before)}, {*_faults(new, after)}
        is_hit = any(cause[:3] == own and not cause.left_out for cause in old)
        remains = any(c[:3] == own or (finding.drop and c.drop) for c in has)
        cured += rows * (is_hit and not remains)
        known = {cause.rule for cause in had}
        harmed.update(dict.fromkeys({cause.rule for cause in has if not cause.left_out} - known, rows))
    if cured == finding.rows and not harmed:
        return replace(finding, holds_for_all=True)
    said = f"{change} {cured:,} of these {count(finding.rows, 'row')} {'is' if cured == 1 else 'are'} mended"
    if harmed:
        said += ", but " + listing([f"{count(n, 'row gets', 'rows get')} {rule}" for rule, n in sorted(harmed.items())])
    return replace(finding, fix=None, advice=f"{said}. {finding.advice or ''}".strip())


def _faults(causes: Sequence[Cause], lane: Tally[Record]) -> Iterator[Cause]:
    return (cause for cause in causes if lane.groups[cause].severity != "note")
