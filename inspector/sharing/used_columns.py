"""Takes out of a row the columns that its report does not use, since they may hold anything, such as a key.

A trainer's settings can name any column, and rules look at unread ones. So no list of names decides: a column goes if
the report is the same without it.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from inspector.api.report import Report, run
from inspector.core.access import Access
from inspector.core.budget import budget_under, new_budget
from inspector.core.case import Case, Lane
from inspector.core.errors import InspectorError
from inspector.dataset.columns import MAPPED_COLUMNS
from inspector.pipeline.lanes import admit
from inspector.pipeline.report_json import lane_json
from inspector.pipeline.results import LaneResult

_LEFT_OUT = "(left out)"
"""For the value of a column that the report only names."""
_MOST_TRIALS = 64


def with_used_columns(report: Report, access: Access) -> Report:
    lanes = tuple(map(_to_try_in, report.lanes))
    whole = least = _TrialRow(Case(report.example.row, lanes), access)
    segments = (part for lane in report.lanes for sequence in lane.sequences for part in sequence.layout.segments)
    shown = {segment.field[0] for segment in segments if segment.field}
    # A malformed row shows nothing, and whoever opens it needs the rest of the example to mend it.
    shown |= MAPPED_COLUMNS if report.example.problem else set()
    groups = [[name for name, value in report.example.row.items() if name not in shown and value != ""]]
    for _ in range(_MOST_TRIALS):
        if not any(groups):
            return replace(report, example=least.example)
        group = groups.pop()
        rows = _without(least.case.example, group), {**least.case.example, **dict.fromkeys(group, _LEFT_OUT)}
        if same := next((trial for row in rows if (trial := whole.same_with(row))), None):
            least = same
        elif half := len(group) // 2:
            groups += [group[:half], group[half:]]
    raise InspectorError("Too many columns bear on this report to tell which may be left out. Remove those not needed.")


def _to_try_in(result: LaneResult) -> Lane:
    """A lane that did not load here may load for whoever opens the case, and then needs its columns."""
    lane = result.lane
    return Lane(recipe=lane.recipe, options=lane.options) if result.error else lane.asking(None)


def _without(row: Mapping[str, Any], names: list[str]) -> dict[str, Any]:
    gone = {*names}
    return {name: value for name, value in row.items() if name not in gone}


class _TrialRow:
    """Each part is made only if those before it were the same, since each costs more."""

    def __init__(self, case: Case, access: Access) -> None:
        self.case, self._access = case, access
        self.example = example = admit(case, access)[0]
        self._read = example.shape, repr(example.variants), example.problem and example.problem.cause

    def same_with(self, row: Mapping[str, Any]) -> "_TrialRow | None":
        try:
            other = _TrialRow(self.case._replace(example=row), self._access)
        except InspectorError:
            return None
        is_same = other._read == self._read and other._shown == self._shown and other._fixes == self._fixes
        return other if is_same else None

    @cached_property
    def _results(self) -> tuple[LaneResult, ...]:
        with new_budget(self._access.limits, is_further_pass=True):
            return run(self.case, self._access).lanes

    @cached_property
    def _shown(self) -> list[dict[str, Any]]:
        return [lane_json(replace(result, fix_for=lambda finding: None)) for result in self._results]

    @cached_property
    def _fixes(self) -> list[tuple[str, str] | None]:
        with new_budget(self._access.limits, is_further_pass=True):
            fixes = [result.fix_for(finding) for result in self._results for finding in result.findings]
            # A fix that went unchecked for want of budget would make a column seem to matter.
            if budget := budget_under(self._access.limits):
                budget.spend()
        return [(fix.summary, fix.code) if fix else None for fix in fixes]
