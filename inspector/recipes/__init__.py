"""Example → ids and labels. This is the one place outside their folders that names the trainers."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from inspector.core.access import Limits
from inspector.core.case import Lane, Settings, validate
from inspector.core.engine import Engine
from inspector.core.errors import InspectorError, unknown_name
from inspector.core.example import Example
from inspector.inputs.rows import UnknownShape, read_example
from inspector.recipes import generic, tasks
from inspector.recipes.recipe import Recipe, RowDropped

if TYPE_CHECKING:
    from inspector.recipes.unmodelled import Trainer

__all__ = ["TOKENIZER_OPTIONS", "Recipe", "RowDropped"]

_OWN = [*generic.RECIPES, *tasks.RECIPES]
_NULLS = {"enable_thinking": "auto"}
"""How a lane spells a null that, to LLaMA-Factory, is not the same as leaving the option out."""


def every() -> list[Recipe]:
    """Of a trainer's versions, the newest comes first. A lane that names no trainer does not wait for their import."""
    from inspector.recipes import alpaca, axolotl, collie, llama_factory, trl, unsloth

    trainers = (trl, llama_factory, axolotl, unsloth, alpaca, collie)
    return [*_OWN, *(recipe for trainer in trainers for recipe in trainer.RECIPES)]


def not_modelled() -> list["Trainer"]:
    from inspector.recipes import unmodelled, unsloth

    return [*unmodelled.TRAINERS, unsloth.COMMAND_LINE]


def newest() -> list[Recipe]:
    """Each trainer once."""
    return [recipe for recipe in every() if recipe.trainer and recipe is find(recipe.name)]


def reader_of_dataset_info() -> Recipe:
    return next(recipe for recipe in every() if recipe.dataset_info)


def read_row(
    row: Mapping[str, Any], limits: Limits, *, any_keys: bool = False, what: str = "The example", is_json: bool = False
) -> Example:
    """As `read_example`, and the columns of each task are known too."""
    try:
        return read_example(row, limits, any_keys=any_keys, what=what, is_json=is_json)
    except UnknownShape:
        if tasks.recipe_for(row) is None:
            raise
    return read_example(row, limits, any_keys=True, what=what, is_json=is_json)


def of_task(example: Example, engine: Engine | None = None) -> Recipe | None:
    """For a row that is for another task than predicting tokens."""
    may_be = example.shape in ("text", "tokens") or (
        example.shape == "prompt" and (example.problem or len(example.row) > 2)
    )
    return tasks.recipe_for(example.row, engine) if may_be else None


def usual(*, trains: bool, engine: Engine | None = None) -> str:
    """The recipe of a lane that names none."""
    return "plain" if not trains else "seq2seq" if engine and engine.is_encoder_decoder else "offsets"


def choose(lane: Lane, example: Example, engine: Engine | None = None) -> tuple[Recipe, Settings]:
    """The lane's recipe and its validated options. All generic recipes have the same options."""
    recipe = recipe_for(lane, example, engine)
    return recipe, options_of(recipe, lane)


def options_of(recipe: Recipe, lane: Lane) -> Settings:
    return validate(recipe.options, lane.options, f"{recipe.name} option")


def recipe_for(lane: Lane, example: Example, engine: Engine | None = None) -> Recipe:
    trains, is_built = example.shape not in ("text", "tokens"), example.shape != "ids"
    return (not lane.recipe and of_task(example, engine)) or find(
        lane.recipe or usual(trains=trains, engine=engine if is_built else None)
    )


def names_columns(options: Iterable[str]) -> bool:
    """Whether a lane's options tell a trainer which columns to read."""
    return any(key in ("dataset_info", "dataset_text_field") or key.startswith("field_") for key in options)


TOKENIZER_OPTIONS = (
    *("eos_token", "eot_tokens", "template", "chat_template", "tokenizer_type"),
    *("instruction_part", "response_part", "response_template", "instruction_template"),
)
"""Those that name a model's tokens or its chat format."""


def without_data_options(lane: Lane) -> Lane:
    """For rows that are not the user's: the lane, less the options that say what its own dataset looks like."""
    data_options = {"stage", "type", "dataset", "formatting", "conversational", "roles", "message_property_mappings"}
    data_options |= {"misplaced", "max_samples", "completion_only_loss"}
    names = [key for key in lane.options if key in data_options or names_columns([key])]
    return lane.edited({"options": dict.fromkeys(names)})


def with_nulls_spelt(options: Mapping[str, Any]) -> dict[str, Any]:
    """A null unsets an option, except where a trainer gives it a meaning of its own."""
    return {key: _NULLS.get(key) if value is None else value for key, value in options.items()}


@lru_cache(maxsize=64)
def find(typed: str) -> Recipe:
    name, _, version = typed.strip().lower().replace("_", "-").partition("@")
    versions = [it for it in _OWN if it.name == name] or [it for it in every() if it.name == name]
    if not versions:
        raise InspectorError(unknown_name("recipe", name, dict.fromkeys(recipe.name for recipe in every())))
    for recipe in versions:
        if version.removeprefix("v") in ("", recipe.version):
            return recipe
    known = ", ".join(recipe.pinned for recipe in versions)
    raise InspectorError(f"The inspector does not model {name}@{version}. It models {known}.")
