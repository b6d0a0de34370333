"""Repairs rows, in a worker: applies one certain fix after another, and finds a suggestion for what is left."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from inspector import recipes
from inspector.core.fields import FieldPath, with_values
from inspector.core.finding import Drop, Finding
from inspector.core.fix import Fix
from inspector.core.row_fixes import in_standard_shape
from inspector.dataset.judging import left_out
from inspector.dataset.loader.findings import misreading
from inspector.dataset.loader.values import Change, Why
from inspector.dataset.mapping import Row, Unreadable
from inspector.dataset.plan import Plan
from inspector.dataset.records import Flaw, Header, Record
from inspector.dataset.repair.edits import Edit, edits
from inspector.dataset.repair.own_rows import own_text, with_change
from inspector.dataset.repair.shapes import reshaped
from inspector.dataset.stepwise import dropped, run_row
from inspector.pipeline.fixes import candidates
from inspector.pipeline.harm import does_harm
from inspector.pipeline.results import LaneResult
from inspector.rules.unused_input import misread_finding

_MOST_FIXES = 12
_NO_LIMIT = 10**9
_NOT_ALL = "its repair needs other columns, which some rows cannot get: mend those rows, or leave them out"


class AppliedFix(NamedTuple):
    rule: str
    summary: str


class Suggestion(NamedTuple):
    summary: str
    edits: list[Edit]


class Fault(NamedTuple):
    rule: str
    cause: str
    message: str
    is_rows_own: bool
    """Dropping the row is a fair way to be rid of it."""
    suggestion: Suggestion | None = None


class Repaired(NamedTuple):
    faults: Sequence[Fault] = ()
    """Of the row before its fixes."""
    left: Sequence[Fault] = ()
    fixes: tuple[AppliedFix, ...] = ()
    edits: Sequence[Edit] = ()
    text: str = ""
    """The edited row, as JSON."""


class Reshape(NamedTuple):
    rule: str
    fields: frozenset[FieldPath]


@dataclass(frozen=True)
class Scope:
    untried: frozenset[str]
    """Rules whose findings a change of the set-up is known to remove."""
    of_set_up: frozenset[str]
    """Rules that say nothing against a row, even if a change of the row can remove their finding."""
    keeps_table: bool
    followed: Reshape | None = None
    """One that other rows have had, so that a row with no finding for it has to follow."""
    fixed_fields: frozenset[FieldPath] = frozenset()
    """Those whose shape cannot change in all rows, and so changes in none."""


def repair_chunk(scope: Scope, plan: Plan, records: Sequence[Record]) -> list[Repaired]:
    return [_RowRepair(scope, plan, record).run() for record in records]


class _Version(NamedTuple):
    text: str
    result: LaneResult
    uncut: LaneResult
    """With no length limit, which hides faults and has nothing to say against a fix."""
    fixes: tuple[AppliedFix, ...] = ()


class _RowRepair:
    def __init__(self, scope: Scope, plan: Plan, record: Record) -> None:
        self._scope, self._plan, self._record = scope, plan, record
        self._planned = plan.planned_lanes[0]

    def run(self) -> Repaired:
        try:
            first = last = self._judged(own_text(self._record, self._plan.renaming))
        except Unreadable as problem:
            result = dropped(self._planned, Drop(problem.cause), str(problem))
            return Repaired(left=[*map(self._fault, self._counted(result))])
        while len(last.fixes) < _MOST_FIXES and (following := self._mended(last)):
            last = following
        last = self._following(last)
        left = [self._with_suggestion(last, finding) for finding in self._counted(last.result)]
        faults = [*map(self._fault, self._counted(first.result))] if last.fixes else [*left]
        misread = misreading(self._plan, self._planned, self._record, first.result.batch)
        if misread and not left_out(self._plan, finding := misread_finding(misread[1]), self._record):
            for fix in misread[1].fixes:
                if (fixed := self._applied(last, finding.rule, fix)) and not self._is_held(last, fixed):
                    last = fixed
            if self._is_rows_own(misread[0]):
                faults.insert(0, self._fault(finding))
                path = misread[0].path if isinstance(misread[0], Change) else ()
                if not path or not any(edit.path == path[: len(edit.path)] for edit in _edits(first, last)):
                    left.insert(0, faults[0])
        if not last.fixes or self._is_held(first, last):
            return Repaired(left=faults)
        return Repaired(faults, left, last.fixes, _edits(first, last), last.text)

    def _judged(self, text: str, fixes: tuple[AppliedFix, ...] = ()) -> _Version:
        """As it will be read from the repaired file."""
        example = self._plan.example(Record(text, has_cells=self._record.has_cells))
        result = uncut = run_row(self._plan, self._planned, example)
        if result.fate == "truncated" or result.refused:
            uncut = run_row(self._plan, self._planned.edited({"max_length": _NO_LIMIT}), example)
        return _Version(text, result, uncut, fixes)

    def _counted(self, result: LaneResult) -> list[Finding]:
        return [finding for finding in result.faults if not left_out(self._plan, finding, self._record)]

    def _mended(self, version: _Version) -> _Version | None:
        cures = (cure for found in self._counted(version.uncut) for cure in self._cures(version, found, certain=True))
        return next((cure for cure in cures if not self._is_held(version, cure)), None)

    def _following(self, version: _Version) -> _Version:
        if (followed := self._scope.followed) and version.uncut.batch:
            for fix in in_standard_shape(version.uncut.batch.example):
                fixed = fix.repairs and self._applied(version, followed.rule, fix)
                if fixed and (fields := reshaped(_edits(version, fixed))) and fields <= followed.fields:
                    return fixed
        return version

    def _cures(self, version: _Version, finding: Finding, *, certain: bool) -> Iterator[_Version]:
        """A template may stop on two things in one row, so a fix that is not enough gets a second."""
        halfway = []
        for fixed in self._attempts(version, finding, certain=certain):
            yield from [fixed] * _is_cured(version, fixed, finding)
            halfway += [(fixed, found) for found in fixed.uncut.faults if found.rule == finding.rule and certain]
        for fixed, found in halfway:
            yield from (two for two in self._attempts(fixed, found, certain=True) if _is_cured(version, two, finding))

    def _attempts(self, version: _Version, finding: Finding, *, certain: bool) -> Iterator[_Version]:
        if (batch := version.uncut.batch) is None or finding.rule in self._scope.untried:
            return
        recipe = recipes.recipe_for(self._planned.lane, batch.example, batch.engine)
        for fix in candidates(batch, recipe, finding):
            if fix.repairs == certain and not fix.lane and (fixed := self._applied(version, finding.rule, fix)):
                yield fixed

    def _applied(self, version: _Version, rule: str, fix: Fix) -> _Version | None:
        assert version.uncut.batch
        seen: Row = {**version.uncut.batch.example.row}
        text = with_change(version.text, self._plan.renaming, seen, with_values(seen, fix.fields))
        with suppress(Unreadable):
            if text and text != version.text:
                return self._judged(text, (*version.fixes, AppliedFix(rule, fix.summary)))
        return None

    def _is_held(self, version: _Version, fixed: _Version) -> bool:
        return not self._scope.fixed_fields.isdisjoint(reshaped(_edits(version, fixed)))

    def _fault(self, finding: Finding) -> Fault:
        cause = finding.drop.cause if finding.drop else finding.headline
        return Fault(finding.rule, cause, finding.message, finding.rule not in self._scope.of_set_up)

    def _with_suggestion(self, version: _Version, finding: Finding) -> Fault:
        fault = self._fault(finding)
        for found in (found for found in version.uncut.faults if found.rule == finding.rule):
            held = next(self._cures(version, found, certain=True), None) if self._scope.fixed_fields else None
            if cure := held or next(self._cures(version, found, certain=False), None):
                suggestion = Suggestion(cure.fixes[-1].summary, _edits(version, cure))
                return fault._replace(cause=_NOT_ALL if held else fault.cause, suggestion=suggestion)
        return fault

    def _is_rows_own(self, why: Flaw | Change) -> bool:
        """The loader's other faults lie in a whole column or file, so dropping the rows would mend nothing."""
        if isinstance(why, Flaw):
            return why is Flaw.REPEATED_HEADER
        if why.why is Why.MISSING_CELL:
            return self._scope.keeps_table or not isinstance(self._record.form, Header)
        return why.why is Why.MIXED_TYPES and not isinstance(why.written, str)


def _edits(before: _Version, after: _Version) -> list[Edit]:
    return [*edits(json.loads(before.text), json.loads(after.text))]


def _is_cured(version: _Version, fixed: _Version, finding: Finding) -> bool:
    before, after = version.uncut, fixed.uncut
    stays = any((found.rule, found.kind) == (finding.rule, finding.kind) for found in after.findings)
    if stays or finding.rule in after.not_checked or not after.sequences or does_harm(before, after):
        return False
    # Letting a row in, or giving it another shape, only brings its other faults to light.
    if not before.sequences or reshaped(_edits(version, fixed)):
        return True
    return {fault.rule for fault in after.faults} <= {fault.rule for fault in before.faults}
