"""The one way from a case to its results: load, build, judge, and prove fixes."""

from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from typing import TypeVar

from inspector import recipes
from inspector.core.access import Access
from inspector.core.case import Case, Lane
from inspector.core.errors import InspectorError, LoadError
from inspector.core.example import Example
from inspector.core.fields import with_values
from inspector.core.fix import Fix
from inspector.core.rendering import RenderError
from inspector.inputs.rows import read_example
from inspector.pipeline.results import CheckedFix, LaneResult
from inspector.rules import Finding, Row, judge
from inspector.templates.lane_tokenizer import LaneTokenizer

T = TypeVar("T")

# Some fixes make a further change necessary: a new token needs an embedding row, and then a place in the stop list.
_FOLLOW_UPS = {"id-out-of-range", "untrained-token", "stop-token-mismatch"}
_MOST_STEPS = 4


def admit(case: Case, access: Access) -> tuple[Example, tuple[Lane, ...]]:
    """Applies the limits to a case. No lanes means the built-in engine."""
    if len(case.lanes) > access.limits.lanes:
        raise InspectorError(f"There are {len(case.lanes)} lanes and the limit is {access.limits.lanes}. Remove some.")
    any_keys = any(recipes.names_columns(lane.options) for lane in case.lanes)
    return read_example(case.example, access.limits, any_keys=any_keys), case.lanes or (Lane(),)


def for_each_lane(work: Callable[[T], LaneResult], lanes: Sequence[T], access: Access) -> list[LaneResult]:
    """A public server runs them together, so that four looping templates take no longer to refuse than one."""
    if not access.public:
        return [*map(work, lanes)]
    with ThreadPoolExecutor(access.limits.lanes) as threads:
        return [*threads.map(work, lanes)]


def run_lane(example: Example, lane: Lane, access: Access, ignored: Collection[str] = ()) -> LaneResult:
    """A tokenizer that cannot load fails only its own lane; a wrong recipe or option raises `InspectorError`."""
    recipes.choose(lane, example)
    try:
        tokenizer = LaneTokenizer(lane, access)
    except InspectorError as error:
        return LaneResult(lane, lane.name or lane.tokenizer, error=str(error))
    try:
        return run_on(tokenizer, example, ignored)
    except LoadError as error:
        return LaneResult(lane, lane.name or lane.tokenizer, error=str(error))


def run_on(tokenizer: LaneTokenizer, example: Example, ignored: Collection[str] = ()) -> LaneResult:
    row = built(tokenizer, example)
    (result,) = judged([row], ignored)
    resolved = {
        "recipe": row.recipe.pinned,
        "tokenizer": tokenizer.source.pinned if tokenizer.source else tokenizer.lane.tokenizer,
    }
    fix_for = cache(lambda finding: _proved_fix(row, result, finding, ignored))
    return replace(result, lane=tokenizer.lane.model_copy(update=resolved), fix_for=fix_for)


def built(tokenizer: LaneTokenizer, example: Example) -> Row:
    recipe, options = recipes.choose(tokenizer.lane, example)
    try:
        return Row(example, tokenizer, recipe, options, recipes.build(recipe, options, example, tokenizer))
    except (recipes.RowDropped, RenderError) as failure:
        return Row(example, tokenizer, recipe, options, [], failure)


def judged(rows: Sequence[Row], ignored: Collection[str] = ()) -> list[LaneResult]:
    """Results that offer no fixes."""
    return [_result(row, *verdict) for row, verdict in zip(rows, judge(rows, ignored), strict=True)]


def _result(row: Row, findings: list[Finding], not_checked: dict[str, str]) -> LaneResult:
    tokenizer, lane = row.tokenizer, row.tokenizer.lane
    return LaneResult(
        lane,
        lane.name or (tokenizer.source.name if tokenizer.source else lane.tokenizer),
        tokenizer.engine,
        approximations=(*tokenizer.engine.approximations, *tokenizer.notes),
        limit=row.limit,
        sequences=tuple(row.sequences),
        refused=row.failure.sequences if isinstance(row.failure, recipes.RowDropped) else (),
        findings=tuple(findings),
        not_checked=not_checked,
    )


def _proved_fix(row: Row, before: LaneResult, finding: Finding, ignored: Collection[str]) -> CheckedFix | None:
    access, known = row.tokenizer.access, {(fault.rule, fault.severity) for fault in before.faults}
    for candidate in _candidates(row, finding):
        try:
            fix = _applied(Case(row.example.row, (row.tokenizer.lane,)), candidate)
            for _ in range(_MOST_STEPS):
                after = run_lane(admit(fix.case, access)[0], fix.case.lanes[0], access, ignored)
                remains = finding.rule in {*after.not_checked, *(found.rule for found in after.findings)}
                if remains or not after.sequences:
                    break
                new = [f for f in after.faults if not {(f.rule, f.severity), (f.rule, "error")} & known]
                if not new:
                    return replace(fix, pinned_lane=after.lane)
                step = next((step for fault in new if fault.rule in _FOLLOW_UPS for step in fault.fixes()), None)
                if step is None:
                    break
                fix = CheckedFix(
                    f"{fix.summary}, then {step.summary}", f"{fix.code}\n{step.code}", _applied(fix.case, step).case
                )
        except InspectorError:
            continue  # The candidate does not suit this recipe or tokenizer.
    return None


def _candidates(row: Row, finding: Finding) -> Iterator[Fix]:
    yield from finding.fixes()
    if finding.severity == "note":
        return
    sequence = next((sequence for sequence in row.sequences if sequence.name == finding.sequence), None)
    yield from row.recipe.fixes(finding.rule, row.tokenizer, sequence)


def _applied(case: Case, candidate: Fix) -> CheckedFix:
    example = with_values(case.example, candidate.fields) if candidate.fields else case.example
    return CheckedFix(candidate.summary, candidate.code, Case(example, (case.lanes[0].edited(candidate.lane),)))
