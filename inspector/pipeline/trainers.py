"""One row under every trainer: who agrees with whom, and what each one trains, in words."""

from dataclasses import dataclass, replace

from inspector import recipes
from inspector.core.access import Access
from inspector.core.case import Case, Lane
from inspector.core.errors import InspectorError
from inspector.core.example import Example
from inspector.core.fields import with_values
from inspector.core.rendering import RenderError
from inspector.inputs.rows import read_example
from inspector.pipeline.trained_words import in_words
from inspector.recipes.llama_factory.matching import matching_formats
from inspector.templates.lane_tokenizer import LaneTokenizer

TRAINERS = {
    "trl": "TRL",
    "trl@1.14.1": "TRL 1.14.1",
    "trl@0.19.1": "TRL 0.19.1",
    "llama-factory": "LLaMA-Factory",
    "axolotl": "Axolotl",
    "unsloth": "Unsloth",
    "alpaca": "Stanford Alpaca",
    "collie": "CoLLiE",
    "collie@1.0.7": "CoLLiE 1.0.7",
}


@dataclass(frozen=True)
class Group:
    """Trainers that build the same ids and labels, or that turn the row down for the same reason."""

    trainers: tuple[str, ...]
    words: str
    case: Case
    """The row under the first of them."""
    is_kept: bool
    outcome: object
    notes: tuple[str, ...] = ()
    """What it took to get the row into a trainer that reads other columns, and what is approximated."""


def compare_trainers(example: Example, lane: Lane, access: Access) -> list[Group]:
    """Each trainer gets the lane's tokenizer, template and limit. The lane's own trainer also keeps its options."""
    if example.shape in ("ids", "tokens"):
        raise InspectorError("Ready ids and token lists pass through no trainer. Give a dataset row to compare them.")
    groups: dict[object, Group] = {}
    for recipe, title in TRAINERS.items():
        found = _under(example, *_lane_for(lane, recipe, title, access), access)
        if known := groups.get(found.outcome):
            notes = tuple(dict.fromkeys(known.notes + found.notes))
            found = replace(known, trainers=known.trainers + found.trainers, notes=notes)
        groups[found.outcome] = found
    return sorted(groups.values(), key=lambda group: not group.is_kept)


def verdict(groups: list[Group]) -> str:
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


def _lane_for(lane: Lane, recipe: str, title: str, access: Access) -> tuple[Lane, str]:
    wanted = recipes.find(recipe)
    is_own = lane.recipe is not None and recipes.find(lane.recipe).name == wanted.name
    names = wanted.options.model_fields
    options = {key: value for key, value in lane.options.items() if key in names and is_own}
    if "stage" in names and lane.options.get("stage") in ("reward", "rm"):
        options["stage"] = "reward"
    if wanted.name == "llama-factory":
        tokenizer = LaneTokenizer(lane, access)
        if "template" not in options and (best := next(matching_formats(tokenizer, tokenizer.template()), None)):
            options["template"] = best[0]
        title += f" ({options['template']})" if "template" in options else ""
    return lane.model_copy(update={"recipe": recipe, "options": options, "name": None}), title


def _under(example: Example, lane: Lane, title: str, access: Access) -> Group:
    try:
        return _kept(example, lane, title, access)
    except recipes.RowDropped as refusal:
        # A trainer that only reads other columns is still worth comparing, once the row is in its shape.
        for candidate in refusal.fixes:
            changed = candidate.lane.get("options", {})
            if candidate.fields.keys() == {()} or "field_messages" in changed or changed.get("stage") == "pt":
                try:
                    reshaped = read_example(with_values(example.row, candidate.fields), access.limits)
                    return _kept(reshaped, lane.edited(candidate.lane), title, access, candidate.summary)
                except (recipes.RowDropped, RenderError, InspectorError):
                    continue
        words = str(refusal)
    except RenderError as error:
        if error.kind == "limit":  # Each further trainer would wait for it again.
            raise InspectorError(f"The template was stopped: {error}. Mend it, then compare.") from error
        words = f"The row cannot be rendered with this tokenizer: {str(error).rstrip('.')}."
    except InspectorError as error:
        words = str(error)
    return Group((title,), words, Case(example.row, (lane,)), False, words)


def _kept(example: Example, lane: Lane, title: str, access: Access, change: str | None = None) -> Group:
    tokenizer = LaneTokenizer(lane, access)
    recipe, options = recipes.choose(lane, example)
    sequences = recipes.build(recipe, options, example, tokenizer)
    outcome = tuple((*s.kept(s.ids), None, *s.kept(s.labels or [])) for s in sequences)
    trainer = TRAINERS[recipe.name]
    notes = [f"For {trainer}, first {change}."] * bool(change) + [f"≈ {note}" for note in tokenizer.notes]
    return Group(
        (title,), in_words(sequences, tokenizer.engine), Case(example.row, (lane,)), True, outcome, tuple(notes)
    )
