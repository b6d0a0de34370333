"""Repairs rows, in a worker: applies one checked fix after another until no fault has one."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from inspector import recipes
from inspector.core.case import Case
from inspector.core.errors import InspectorError
from inspector.core.fields import with_values
from inspector.core.finding import Drop, Finding
from inspector.core.fix import Fix, Goal
from inspector.dataset.columns import KNOWN_COLUMNS
from inspector.dataset.judging import left_out
from inspector.dataset.loader.findings import misreading
from inspector.dataset.loader.values import Why
from inspector.dataset.mapping import Row, Unreadable
from inspector.dataset.plan import Plan
from inspector.dataset.records import Flaw, Header, Record
from inspector.dataset.stepwise import dropped, run_row
from inspector.pipeline.fixes import checked_fix
from inspector.pipeline.results import LaneResult
from inspector.rules.unused_input import misread_finding

_MOST_FIXES = 12
# The loader's other faults lie in a whole column or file, so dropping the rows that they hit would mend nothing.
_OF_ONE_ROW = (Flaw.REPEATED_HEADER, Why.MISSING_CELL, Why.MIXED_TYPES, Why.PARSED_TEXT)


class Step(NamedTuple):
    rule: str
    summary: str


class Fault(NamedTuple):
    rule: str
    cause: str
    message: str
    is_rows_own: bool
    """Dropping the row is a fair way to be rid of it."""


class Repaired(NamedTuple):
    faults: tuple[Fault, ...]
    """Of the row as it is written."""
    steps: tuple[Step, ...] = ()
    before: Row | None = None
    after: Row | None = None
    left: tuple[Fault, ...] = ()
    """After the steps."""


@dataclass(frozen=True)
class Scope:
    untried: frozenset[str]
    """Rules whose findings call for a change of the set-up."""
    of_set_up: frozenset[str]
    """Rules that say nothing against a row, even if a change of the row can remove their finding."""
    keeps_table: bool


def repair_chunk(scope: Scope, plan: Plan, records: Sequence[Record]) -> list[Repaired]:
    return [_Repair(scope, plan, record).run() for record in records]


class _State(NamedTuple):
    own: Row
    result: LaneResult
    steps: tuple[Step, ...] = ()


class _Repair:
    def __init__(self, scope: Scope, plan: Plan, record: Record) -> None:
        self._scope, self._plan, self._record = scope, plan, record
        self._planned = plan.planned_lanes[0]

    def run(self) -> Repaired:
        try:
            result = run_row(self._plan, self._planned, self._plan.example(self._record))
        except Unreadable as problem:
            return Repaired(self._faults(dropped(self._planned, Drop(problem.cause), str(problem))))
        start = _State(self._plan.renaming.own_row(self._record), result)
        end = self._mended(start, frozenset(), may_chain=True)
        misread = misreading(self._plan, self._planned, self._record, result.batch)
        of_loader: tuple[Fault, ...] = ()
        if misread and not left_out(self._plan, finding := misread_finding(misread[1]), self._record):
            is_gone = misread[0] is Why.MISSING_CELL and isinstance(self._record.form, Header)
            if misread[0] in _OF_ONE_ROW and not (is_gone and not self._scope.keeps_table):
                of_loader = (Fault(finding.rule, finding.headline, finding.message, True),)
            for fix in [fix for fix in finding.fixes() if isinstance(fix, Fix)]:
                steps = (*end.steps, Step(finding.rule, fix.summary))
                end = _State(with_values(end.own, fix.fields), end.result, steps)
        faults, left = ((*of_loader, *self._faults(state.result)) for state in (start, end))
        return Repaired(faults, end.steps, start.own, end.own, left) if end.own != start.own else Repaired(faults)

    def _counted(self, result: LaneResult) -> list[Finding]:
        return [finding for finding in result.faults if not left_out(self._plan, finding, self._record)]

    def _faults(self, result: LaneResult) -> tuple[Fault, ...]:
        return tuple(
            Fault(f.rule, f.drop.cause if f.drop else f.headline, f.message, f.rule not in self._scope.of_set_up)
            for f in self._counted(result)
        )

    def _mended(self, state: _State, spared: frozenset[str], *, may_chain: bool) -> _State:
        for _ in range(_MOST_FIXES):
            faults = [f for f in self._counted(state.result) if f.rule not in spared | self._scope.untried]
            following = (self._fixed(state, fault, may_chain=may_chain) for fault in faults)
            if (found := next(filter(None, following), None)) is None:
                break
            state = found
        return state

    def _fixed(self, state: _State, finding: Finding, *, may_chain: bool) -> _State | None:
        """The pipeline checks each fix, on the row as it would be read from the repaired file."""
        if (batch := state.result.batch) is None:
            return None
        seen, tried = batch.example.row, list[_State]()

        def rerun(case: Case) -> LaneResult:
            if case.lanes[0].to_dict() != self._planned.lane.to_dict():
                raise InspectorError("A repair changes no setting.")
            # A fix that writes the row in another shape knows nothing of its other columns.
            others = {name: value for name, value in seen.items() if name.strip().lower() not in KNOWN_COLUMNS}
            own = self._plan.renaming.edited(state.own, seen, others | dict(case.example))
            try:
                example = self._plan.example(Record(json.dumps(own), has_cells=self._record.has_cells))
            except Unreadable as problem:
                raise InspectorError(str(problem)) from None
            after = _State(own, run_row(self._plan, self._planned, example))
            # A row that was dropped may show its other faults only once it is kept.
            known = frozenset(fault.rule for fault in state.result.faults)
            tried.append(self._mended(after, known, may_chain=False) if may_chain else after)
            # The set-up's faults are no doing of a fix that lets the row in.
            unrelated = self._plan.ignored | (frozenset() if state.result.sequences else self._scope.untried)
            result = tried[-1].result
            return replace(result, findings=tuple(found for found in result.findings if found.rule not in unrelated))

        def repairing() -> Iterator[Fix | Goal]:
            return (fix for fix in finding.fixes() if not isinstance(fix, Fix) or (fix.repairs and not fix.lane))

        recipe = recipes.choose(self._planned.lane, batch.example, batch.engine)[0]
        fix = checked_fix(state.result, recipe, rerun, replace(finding, fixes=repairing))
        if fix is None or not fix.repairs:
            return None
        return tried[-1]._replace(steps=(*state.steps, Step(finding.rule, fix.summary), *tried[-1].steps))
