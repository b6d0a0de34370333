"""Tries a finding's fixes, and keeps the first that removes it and does no harm."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import cast

from inspector.core.batch import Batch
from inspector.core.case import Case
from inspector.core.errors import InspectorError
from inspector.core.fields import with_values
from inspector.core.finding import Finding
from inspector.core.fix import Fix, Goal
from inspector.pipeline.harm import does_harm
from inspector.pipeline.results import CheckedFix, LaneResult
from inspector.recipes import Recipe
from inspector.rules import RULES
from inspector.templates.lane_tokenizer import LaneTokenizer

Rerun = Callable[[Case], LaneResult]
_MOST_STEPS = 4


def checked_fix(before: LaneResult, recipe: Recipe, rerun: Rerun, finding: Finding) -> CheckedFix | None:
    if before.batch is None:
        return None
    case = Case(before.batch.example.row, (before.lane,))
    for fix in candidates(before.batch, recipe, finding):
        # A run is not measured again, so only a change to the Modelfile can be checked against it.
        if before.batch.origin == "measured" and "serving_template" not in fix.lane.get("model", {}):
            continue
        with suppress(InspectorError):  # The fix does not suit this recipe or tokenizer.
            if checked := _checked(_applied(case, fix), before, finding, rerun):
                return checked
    return None


def candidates(batch: Batch, recipe: Recipe, finding: Finding) -> Iterator[Fix]:
    """The finding's own fixes, and the recipe's towards the rule's goal."""
    goal = RULES[finding.rule].goal if finding.severity != "note" else None
    sequence = next((sequence for sequence in batch.sequences if sequence.name == finding.sequence), None)
    tried = set()
    for item in (*finding.fixes(), goal):
        if isinstance(item, Fix):
            yield item
        elif item is not None and item not in tried and batch.origin == "modelled":
            tried.add(item)
            yield from recipe.fixes(item, cast(LaneTokenizer, batch.tokenizer), sequence)


def advice_for(recipe: Recipe | None, finding: Finding) -> str | None:
    """What to change, for where no fix could be checked."""
    if finding.severity == "note":
        return None
    rule = RULES[finding.rule]
    return finding.advice or (recipe and recipe.advice.get(cast(Goal, rule.goal))) or rule.explanation.fix


def _checked(fix: CheckedFix, before: LaneResult, finding: Finding, rerun: Rerun) -> CheckedFix | None:
    known = {(fault.rule, fault.kind, fault.severity) for fault in before.faults}
    for _ in range(_MOST_STEPS):
        after = rerun(fix.case)
        if finding.rule in {*after.not_checked, *(found.rule for found in after.findings)} or not after.sequences:
            return None
        new = [
            fault
            for fault in after.faults
            if not {(fault.rule, fault.kind, it) for it in (fault.severity, "error")} & known
        ]
        if not new:
            return None if does_harm(before, after) else fix._replace(pinned_lane=after.lane)
        steps = (step for fault in new if RULES[fault.rule].is_follow_up for step in fault.fixes())
        if (step := next((step for step in steps if isinstance(step, Fix)), None)) is None:
            return None
        summary, code = f"{fix.summary}, then {step.summary}", f"{fix.code}\n{step.code}"
        fix = fix._replace(summary=summary, code=code, case=_applied(fix.case, step).case)
    return None


def _applied(case: Case, fix: Fix) -> CheckedFix:
    example = with_values(case.example, fix.fields) if fix.fields else case.example
    return CheckedFix(fix.summary, fix.code, Case(example, (case.lanes[0].edited(fix.lane),)), repairs=fix.repairs)
