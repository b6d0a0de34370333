"""The one way from a case to its results: load a lane, build its batch, and judge it."""

from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import replace
from functools import cache, partial
from typing import TypeVar

from inspector import recipes
from inspector.core.access import Access
from inspector.core.batch import Batch
from inspector.core.budget import new_budget
from inspector.core.case import Case, Lane
from inspector.core.errors import InspectorError, LoadError
from inspector.core.example import Example
from inspector.inputs.rows import read_example
from inspector.pipeline.costs import within_budget
from inspector.pipeline.fixes import advice_for, checked_fix
from inspector.pipeline.given_ids import given_batch
from inspector.pipeline.results import LaneResult
from inspector.pipeline.serving import with_serving
from inspector.recipes.building import modelled_batch
from inspector.rules import Judgement, judge
from inspector.serving.prompter import is_served
from inspector.templates.lane_tokenizer import LaneTokenizer

T = TypeVar("T")


def admit(case: Case, access: Access) -> tuple[Example, tuple[Lane, ...]]:
    """Applies the limits to a case. No lanes means the built-in engine."""
    if len(case.lanes) > access.limits.lanes:
        raise InspectorError(f"There are {len(case.lanes)} lanes and the limit is {access.limits.lanes}. Remove some.")
    any_keys = any(recipes.names_columns(lane.options) for lane in case.lanes)
    return read_example(case.example, access.limits, any_keys=any_keys), case.lanes or (Lane(),)


def for_each_lane(work: Callable[[T], LaneResult], lanes: Sequence[T], access: Access) -> list[LaneResult]:
    if not access.policy.runs_lanes_together:
        return [*map(work, lanes)]
    with ThreadPoolExecutor(access.limits.lanes) as threads:
        # The context holds the budget that they share.
        return [done.result() for done in [threads.submit(copy_context().run, work, lane) for lane in lanes]]


def run_lane(example: Example, lane: Lane, access: Access, ignored: Collection[str] = ()) -> LaneResult:
    """A tokenizer that cannot load fails only its own lane; a wrong recipe or option raises `InspectorError`."""
    lane = lane.model_copy(update={"options": recipes.with_nulls_spelt(lane.options)})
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
    lane, access = tokenizer.lane, tokenizer.access
    (result,) = judged(tokenizer, [built(tokenizer, example)], ignored)
    recipe = recipes.choose(lane, example, tokenizer.engine)[0]

    def rerun(case: Case) -> LaneResult:
        with new_budget(access.limits):
            return run_lane(admit(case, access)[0], case.lanes[0], access, ignored)

    resolved = {"recipe": recipe.pinned, "tokenizer": tokenizer.source.pinned if tokenizer.source else lane.tokenizer}
    return replace(
        result,
        lane=result.lane.model_copy(update=resolved),
        fix_for=cache(partial(checked_fix, result, recipe, rerun)),
        advice_for=partial(advice_for, recipe),
    )


def built(tokenizer: LaneTokenizer, example: Example) -> Batch:
    build = given_batch if example.shape == "ids" else modelled_batch
    chosen = recipes.choose(tokenizer.lane, example, tokenizer.engine)
    return within_budget(tokenizer, example, lambda: build(*chosen, example, tokenizer))


def judged(tokenizer: LaneTokenizer, batches: Sequence[Batch], ignored: Collection[str] = ()) -> list[LaneResult]:
    """Results that offer no fixes, for batches of one lane."""
    lane = tokenizer.lane
    name = lane.name or (tokenizer.source.name if tokenizer.source else lane.tokenizer)
    lanes: Sequence[Lane] = [lane] * len(batches)
    if is_served(lane) and batches:
        batches, lanes = zip(*(with_serving(batch, built) for batch in batches), strict=True)
    return [*map(partial(_result, name), lanes, batches, judge(batches, ignored))]


def _result(name: str, lane: Lane, batch: Batch, judgement: Judgement) -> LaneResult:
    findings, not_checked, ignored = judgement
    return LaneResult(lane, name, batch, findings=tuple(findings), not_checked=not_checked, ignored=tuple(ignored))
