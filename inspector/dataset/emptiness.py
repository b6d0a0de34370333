"""`dataset-empty`: which other setting would keep the rows."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain

from inspector import recipes
from inspector.core.case import Case
from inspector.core.errors import InspectorError
from inspector.core.example import Example
from inspector.core.fix import Fix
from inspector.core.printable import count, listing
from inspector.dataset.mapping import Unreadable
from inspector.dataset.plan import Plan, PlannedLane
from inspector.dataset.records import Record
from inspector.dataset.results import Coverage, GroupedFinding, column_of
from inspector.dataset.stepwise import run_row
from inspector.dataset.trials import Trial
from inspector.pipeline.figures import DROPPED
from inspector.pipeline.results import CheckedFix
from inspector.pipeline.tally import Tally


def with_rescue(
    empty: GroupedFinding, commonest: GroupedFinding, plan: Plan, planned: PlannedLane, coverage: Coverage, trial: Trial
) -> GroupedFinding:
    """`commonest` is the leading cause of a drop, whose rows serve as the examples, and whose fix is tried first."""
    recipe, rows = recipes.find(planned.lane.recipe or ""), empty.rows
    message, fix = empty.message, None
    with suppress(Unreadable):
        example = plan.example(Record(commonest.shown))
        own = [
            Fix(it.summary, it.code, it.case.lanes[0].to_dict())
            for it in [commonest.fix]
            if it and commonest.holds_for_all
        ]
        candidates = () if coverage.was_interrupted else chain(own, _candidates(plan, planned, example))
        for candidate, other, tried in _rescues(plan, planned, example, candidates, trial):
            kept = int((column_of(tried, "fate") != DROPPED).sum())
            amount = f"all {count(rows, 'row')}" if kept == rows else f"{kept:,} of {count(rows, 'row')}"
            is_release = other.lane.recipe != planned.lane.recipe
            name = recipes.find(other.lane.recipe or "").pinned
            is_current = name == recipes.find(recipe.name).pinned
            actor = f"The current version, {name}," if is_current else name
            message += f" {actor} keeps {amount}." if is_release else f" If you {candidate.summary}, it keeps {amount}."
            faults = {cause.rule for cause, it in tried.groups.items() if it.severity != "note" and not cause.left_out}
            if faults:
                message += f" The audit then finds {listing(sorted(faults))}."
            else:
                fix = CheckedFix(candidate.summary, candidate.code, Case(example.row, (other.lane,)))
            break
    empty = replace(empty, examples=commonest.examples, shown=commonest.shown, advice=commonest.advice)
    return replace(empty, message=message, fix=fix, holds_for_all=fix is not None)


def _rescues(
    plan: Plan, planned: PlannedLane, example: Example, candidates: Iterable[Fix], trial: Trial
) -> Iterator[tuple[Fix, PlannedLane, Tally[Record]]]:
    """Each change of the lane that keeps the example, with what it makes of all the rows."""
    for candidate in candidates:
        with suppress(InspectorError):
            other = planned.edited(candidate.lane)
            if run_row(plan, other, example).sequences:
                yield from ((candidate, other, tried) for tried in trial([other], None) or ())


def _candidates(plan: Plan, planned: PlannedLane, example: Example) -> Iterator[Fix]:
    for finding in run_row(plan, planned, example).findings:
        yield from (
            candidate
            for candidate in finding.fixes()
            if isinstance(candidate, Fix) and candidate.lane and not candidate.fields
        )
    own = recipes.find(planned.lane.recipe or "")
    for recipe in recipes.every():
        if recipe.name == own.name and recipe is not own:
            yield Fix(f"use {recipe.pinned}", f"# Install {recipe.name} {recipe.version}", {"recipe": recipe.pinned})
    for stage in ("dpo", "reward") if example.shape == "preference" else ("sft",):
        yield Fix(f"use the stage {stage}", f"stage: {stage}", {"options": {"stage": stage}})
