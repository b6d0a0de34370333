"""The one way from a case to its results: load a lane, build its batch, and judge it."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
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
from inspector.core.finding import SEVERITIES
from inspector.core.rendering import RenderError
from inspector.engines.sources import ABSENT_PREFIX, last_part
from inspector.pipeline.carried import check_tokenizer, with_misread
from inspector.pipeline.costs import within_budget
from inspector.pipeline.figures import figures_of
from inspector.pipeline.fixes import advice_for, checked_fix
from inspector.pipeline.results import LaneResult
from inspector.pipeline.tally import Tally
from inspector.recipes.building import modelled_batch
from inspector.rules import Judgement, judge, judge_totals
from inspector.templates.lane_tokenizer import LaneTokenizer

T = TypeVar("T")
_CHUNK_ROWS = 128
NEEDS_TOKENIZER = (
    "Ids mean nothing without the tokenizer that made them. Name it: with -t on the command line, or as a lane in "
    "Python. The inspector's own is called builtin."
)


def admit(case: Case, access: Access) -> tuple[Example, tuple[Lane, ...]]:
    """Applies the limits to a case. No lanes means the built-in engine."""
    if len(case.lanes) > access.limits.lanes:
        raise InspectorError(f"There are {len(case.lanes)} lanes and the limit is {access.limits.lanes}. Remove some.")
    any_keys = any(recipes.names_columns(lane.options) for lane in case.lanes)
    return recipes.read_row(case.example, access.limits, any_keys=any_keys), case.lanes or (Lane(),)


def for_each_lane(work: Callable[[T], LaneResult], lanes: Sequence[T], access: Access) -> list[LaneResult]:
    if not access.policy.runs_lanes_together or len(lanes) == 1:
        return [*map(work, lanes)]
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(access.limits.lanes) as threads:
        # The context holds the budget that they share.
        return [done.result() for done in [threads.submit(copy_context().run, work, lane) for lane in lanes]]


def run_lane(example: Example, lane: Lane, access: Access, ignored: Collection[str] = ()) -> LaneResult:
    """A tokenizer that cannot load fails only its own lane; a wrong recipe or option raises `InspectorError`."""
    lane = lane.model_copy(update={"options": recipes.with_nulls_spelt(lane.options)})
    recipes.choose(lane, example)
    if example.shape == "ids" and not lane.names_tokenizer:
        return LaneResult(lane, lane.name or lane.tokenizer, error=NEEDS_TOKENIZER)
    if lane.drawn and lane.tokenizer.startswith(ABSENT_PREFIX):
        from inspector.pipeline.drawn import drawn_result

        if drawn := drawn_result(example, lane, lane.name or last_part(lane.tokenizer), access):
            return drawn
    try:
        tokenizer = LaneTokenizer(lane, access)
        check_tokenizer(lane, access)
    except InspectorError as error:
        return LaneResult(lane, lane.name or lane.tokenizer, error=str(error))
    try:
        return run_on(tokenizer, example, ignored)
    except LoadError as error:
        return LaneResult(lane, lane.name or lane.tokenizer, error=str(error))


def run_on(tokenizer: LaneTokenizer, example: Example, ignored: Collection[str] = ()) -> LaneResult:
    lane, access = tokenizer.lane, tokenizer.access
    (result,) = judged(tokenizer, [with_misread(built(tokenizer, example), lane.misread)], ignored)
    result = _as_whole_stream(result, ignored)
    recipe = recipes.recipe_for(lane, example, tokenizer.engine)

    def rerun(case: Case) -> LaneResult:
        with new_budget(access.limits, is_further_pass=True):
            return run_lane(admit(case, access)[0], case.lanes[0], access, ignored)

    resolved = {"recipe": recipe.pinned, "tokenizer": tokenizer.source.pinned if tokenizer.source else lane.tokenizer}
    return replace(
        result,
        lane=result.lane.model_copy(update={**resolved, "checksum": None, "drawn": None}),
        fix_for=cache(partial(checked_fix, result, recipe, rerun)),
        advice_for=partial(advice_for, recipe),
    )


def _as_whole_stream(result: LaneResult, ignored: Collection[str]) -> LaneResult:
    """One example is a stream of one, so the rules about a tally judge it too."""
    tally = Tally[None]()
    tally.add(None, result, figures_of(result), (*result.findings, *result.ignored))
    whole = judge_totals(replace(tally.totals(), is_dataset=False), ignored)
    findings = [*whole.findings, *(finding for finding in result.findings if not whole.explains(finding.rule))]
    return replace(
        result,
        findings=tuple(sorted(findings, key=lambda finding: SEVERITIES.index(finding.severity))),
        not_checked={**result.not_checked, **whole.not_checked},
        ignored=(*whole.ignored, *result.ignored),
    )


def in_chunks(items: Iterable[T], size_of: Callable[[T], int], most: int) -> Iterator[list[T]]:
    """Rows are judged many at a time. A chunk ends early once its size passes `most`."""
    chunk: list[T] = []
    size = 0
    for item in items:
        chunk.append(item)
        size += size_of(item)
        if len(chunk) == _CHUNK_ROWS or size > most:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def batches_of(tokenizer: LaneTokenizer, examples: Sequence[Example]) -> Iterator[Batch]:
    """Many examples go a step at a time: all are rendered, then encoded, then built.

    Each step's code and tables then stay in the processor's caches, which saves about a fifth of the time.
    """
    work = [(tokenizer.for_another_example() if at else tokenizer, example) for at, example in enumerate(examples)]
    for at, (own, example) in enumerate(work):
        yield built(own, example)
        # The first row shows whether this recipe encodes a chat's whole rendering.
        if not at and work[1:] and any(map(own.has_encoded_whole, example.chats)):
            own.encode_ahead(_renderings(work[1:]))


def _renderings(work: Sequence[tuple[LaneTokenizer, Example]]) -> list[str]:
    texts = []
    for tokenizer, example in work:
        try:
            texts += [tokenizer.locate(chat).layout.text for chat in example.chats]
        except RenderError as error:
            if error.kind == "limit":
                break
    return texts


def built(tokenizer: LaneTokenizer, example: Example) -> Batch:
    build = modelled_batch
    if example.shape == "ids":
        from inspector.pipeline.given_ids import given_batch as build
    recipe = recipes.recipe_for(tokenizer.lane, example, tokenizer.engine)
    options = tokenizer.once(recipe.options, lambda: recipes.options_of(recipe, tokenizer.lane))
    return within_budget(tokenizer, example, lambda: build(recipe, options, example, tokenizer))


def judged(tokenizer: LaneTokenizer, batches: Sequence[Batch], ignored: Collection[str] = ()) -> list[LaneResult]:
    """Results that offer no fixes, for batches of one lane."""
    lane = tokenizer.lane
    lanes: Sequence[Lane] = [lane] * len(batches)
    if lane.model.is_served and batches:
        from inspector.pipeline.serving import with_serving

        batches, lanes = zip(*(with_serving(batch, built) for batch in batches), strict=True)
    return [*map(partial(_result, lane_name(tokenizer)), lanes, batches, judge(batches, ignored))]


def lane_name(tokenizer: LaneTokenizer) -> str:
    return tokenizer.lane.name or (tokenizer.source.name if tokenizer.source else tokenizer.lane.tokenizer)


def _result(name: str, lane: Lane, batch: Batch, judgement: Judgement) -> LaneResult:
    findings, not_checked, ignored = judgement
    return LaneResult(lane, name, batch, findings=tuple(findings), not_checked=not_checked, ignored=tuple(ignored))
