"""Tasks other than predicting tokens. Each module gives its rows' shape, its recipe and what is drawn of it."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from inspector.core.batch import Task
from inspector.core.case import Settings
from inspector.core.engine import Engine
from inspector.core.example import Example, GivenRow, MalformedRow, Unencodable
from inspector.core.fix import Goal
from inspector.core.sequence import TokenSequence
from inspector.core.targets import GivenTarget, Target
from inspector.inputs.columns import Columns
from inspector.recipes.draft import Draft
from inspector.recipes.generic.fixes import ADVICE
from inspector.recipes.generic.options import GenericOptions, without_effect
from inspector.recipes.recipe import Prepared, Recipe, RowDropped
from inspector.recipes.tasks import choices, spans, tags, texts
from inspector.recipes.tasks.task import RowTask, names_of
from inspector.templates.lane_tokenizer import LaneTokenizer

# The first that fits a row takes it.
TASKS = [tags.TASK, spans.TASK, choices.TASK, texts.TASK]
COLUMNS = frozenset(name for task in TASKS for name in task.columns)
LABEL_COLUMNS = tags.TAG_COLUMNS
"""Those whose numbers a dataset may give names, the likeliest first."""
_ADVICE = {
    **ADVICE,
    Goal.KEPT_ROW: "Mend the row, or filter it out.",
    Goal.HIGHER_LIMIT: "Raise the limit as far as the model allows, or split the text.",
}


def _build(task: RowTask, example: Example, tokenizer: LaneTokenizer, options: GenericOptions) -> list[Draft]:
    limit = tokenizer.lane.max_length or task.own_limit(tokenizer.engine).tokens
    try:
        if isinstance(example.problem, Unencodable):
            raise example.problem
        return task.build(Columns(example.row), tokenizer, options, limit)
    except MalformedRow as problem:
        raise RowDropped(problem.cause, str(problem), stops_trainer=True) from None


def _prepare(name: str, _: Example, tokenizer: LaneTokenizer, options: GenericOptions) -> Prepared:
    return Prepared(tokenizer, without_effect(options, name))


RECIPES = [
    Recipe(
        task.recipe,
        task.summary,
        GenericOptions,
        partial(_build, task),
        prepare=partial(_prepare, task.recipe),
        advice=_ADVICE,
        task=task.task,
        own_limit=task.own_limit,
        splits_rows=task.splits_rows,
    )
    for task in TASKS
]


def recipe_for(row: Mapping[str, Any], engine: Engine | None = None) -> Recipe | None:
    columns = Columns(row)
    return next((recipe for task, recipe in zip(TASKS, RECIPES, strict=True) if task.fits(columns, engine)), None)


def with_labels_as_tags(rows: Sequence[GivenRow], engine: Engine, recipe: Recipe) -> Sequence[GivenRow]:
    if any(row.target for row in rows) or not (recipe.task == "tags" or tags.are_tags(engine, rows)):
        return rows
    return [row._replace(labels=None, target=GivenTarget(tags=[*(row.labels or ())])) for row in rows]


def task_of(given: GivenTarget) -> Task:
    if given.tags is not None:
        return "tags"
    return "span" if given.span else "score" if given.is_right is None else "choice"


def target_of(
    sequence: TokenSequence, given: GivenTarget, places: Sequence[int], tokenizer: LaneTokenizer, options: Settings
) -> Target:
    """`places` are where the given ids stand in the sequence, which also has the tokens that were cut off."""
    names = partial(names_of, tokenizer.engine, options)
    if given.tags is not None:
        return tags.of_ids(sequence, given.tags, places, tokenizer, names("tags"))
    if given.span:
        return spans.of_ids(sequence, given.span, places, tokenizer.engine, given.answers)
    return (
        texts.of_ids(given.label, names("class")) if given.is_right is None else choices.of_ids(is_right=given.is_right)
    )
