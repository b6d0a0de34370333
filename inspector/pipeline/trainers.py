"""One row under every trainer: who agrees with whom, and what each one trains, in words."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from inspector import recipes
from inspector.core.access import Access
from inspector.core.batch import Batch, Dropped
from inspector.core.case import Case, Lane
from inspector.core.errors import InspectorError
from inspector.core.example import Example
from inspector.core.fields import with_values
from inspector.inputs.rows import read_example
from inspector.pipeline.lanes import built
from inspector.pipeline.trained_words import in_words
from inspector.recipes import Recipe
from inspector.templates.lane_tokenizer import LaneTokenizer


@dataclass(frozen=True)
class Consensus:
    """Trainers that build the same ids and labels, or that turn the row down for the same reason."""

    trainers: tuple[str, ...]
    words: str
    case: Case
    """The row under the first of them."""
    is_kept: bool
    outcome: object
    notes: tuple[str, ...] = ()
    """What it took to get the row into a trainer that reads other columns, and what is approximated."""


def compare_trainers(example: Example, lane: Lane, access: Access) -> list[Consensus]:
    """Each trainer gets the lane's tokenizer, template and limit. The lane's own trainer also keeps its options."""
    if example.shape in ("ids", "tokens"):
        raise InspectorError("Given ids and token lists pass through no trainer. Give a dataset row to compare them.")
    if example.problem and recipes.of_task(example):
        raise InspectorError("These trainers train next tokens, and this row is for another task.")
    groups: dict[object, Consensus] = {}
    for recipe in recipes.every():
        if not (recipe.trainer and recipe.is_whole):
            continue
        found = _under(example, *_lane_for(lane, recipe, access), access)
        if known := groups.get(found.outcome):
            notes = tuple(dict.fromkeys(known.notes + found.notes))
            found = replace(known, trainers=known.trainers + found.trainers, notes=notes)
        groups[found.outcome] = found
    return sorted(groups.values(), key=lambda group: not group.is_kept)


def verdict(groups: list[Consensus]) -> str:
    kept = [group for group in groups if group.is_kept]
    if not kept:
        return "No trainer keeps this row."
    number = sum(len(group.trainers) for group in kept)
    if len(kept) == 1:
        return (
            "Only one trainer keeps this row."
            if number == 1
            else f"The {number} trainer releases that keep this row agree."
        )
    return f"{number} trainer releases keep this row, and build it in {len(kept)} different ways."


def _lane_for(lane: Lane, recipe: Recipe, access: Access) -> tuple[Lane, str]:
    is_own = lane.recipe is not None and recipes.find(lane.recipe).name == recipe.name
    is_newest, names = recipe is recipes.find(recipe.name), recipe.options.model_fields
    options = {key: value for key, value in lane.options.items() if key in names and is_own}
    if "stage" in names and str(lane.options.get("stage")).lower() in ("reward", "rm"):
        options["stage"] = "reward"
    usual = recipe.usual_options(LaneTokenizer(lane, access))
    options = {**usual, **options}
    title = f"{recipe.trainer} {recipe.version}"
    title += "".join(f" ({options[key]})" for key in usual)
    changes = {"recipe": recipe.name if is_newest else recipe.pinned, "options": options, "name": None}
    return lane.model_copy(update=changes), title


def _under(example: Example, lane: Lane, title: str, access: Access) -> Consensus:
    try:
        batch = built(LaneTokenizer(lane, access), example)
    except InspectorError as error:
        return Consensus((title,), str(error), Case(example.row, (lane,)), False, str(error))
    failure = batch.failure
    if failure is None:
        return _kept(batch, title)
    if isinstance(failure, Dropped):
        reshaped = next(_in_the_trainers_shape(example, lane, failure, access), None)
        if reshaped:
            return _kept(reshaped[0], title, f"For {recipes.find(lane.recipe or '').trainer}, first {reshaped[1]}.")
        words = failure.message
    elif failure.kind == "limit":  # Each further trainer would wait for it again.
        raise InspectorError(f"The template was stopped: {failure}. Mend it, then compare.")
    else:
        words = f"The row cannot be rendered with this tokenizer: {str(failure).rstrip('.')}."
    return Consensus((title,), words, Case(example.row, (lane,)), False, words)


def _in_the_trainers_shape(
    example: Example, lane: Lane, failure: Dropped, access: Access
) -> Iterator[tuple[Batch, str]]:
    """A trainer that only reads other columns is still worth comparing."""
    for fix in failure.fixes:
        changed = fix.lane.get("options", {})
        if fix.fields.keys() == {()} or "field_messages" in changed or changed.get("stage") == "pt":
            with suppress(InspectorError):
                reshaped = read_example(with_values(example.row, fix.fields), access.limits)
                if (batch := built(LaneTokenizer(lane.edited(fix.lane), access), reshaped)).failure is None:
                    yield batch, fix.summary


def _kept(batch: Batch, title: str, change: str | None = None) -> Consensus:
    outcome = tuple((*s.kept(s.ids), None, *s.kept(s.labels or ())) for s in batch.sequences)
    notes = [*filter(None, [change]), *(f"≈ {remark}" for remark in batch.remarks if isinstance(remark, str))]
    case = Case(batch.example.row, (batch.tokenizer.lane,))
    return Consensus((title,), in_words(batch.sequences, batch.engine), case, True, outcome, tuple(notes))
