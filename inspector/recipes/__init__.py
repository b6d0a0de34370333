"""Example → ids and labels."""

from collections.abc import Iterable

from inspector.core.case import Lane, Settings, validate
from inspector.core.errors import InspectorError, unknown_name
from inspector.core.example import Example, ReadyIds, TokenList
from inspector.core.sequence import TokenSequence
from inspector.recipes import alpaca, axolotl, collie, generic, llama_factory, parts, trl, unsloth
from inspector.recipes.generic.options import GenericOptions
from inspector.recipes.generic.untrained import token_list
from inspector.recipes.given import ready_ids
from inspector.recipes.recipe import Recipe, RowDropped
from inspector.templates.lane_tokenizer import LaneTokenizer

__all__ = ["RECIPES", "Recipe", "RowDropped", "build", "choose", "find", "names_columns", "without_data_options"]

# Of a trainer's versions, the newest comes first.
RECIPES = [
    *generic.RECIPES,
    *trl.RECIPES,
    *llama_factory.RECIPES,
    *axolotl.RECIPES,
    *unsloth.RECIPES,
    *alpaca.RECIPES,
    *collie.RECIPES,
]


def choose(lane: Lane, example: Example) -> tuple[Recipe, Settings]:
    """The lane's recipe and its validated options."""
    recipe = find(lane.recipe or ("plain" if example.shape in ("text", "tokens") else "offsets"))
    return recipe, validate(recipe.options, lane.options, f"{recipe.name} option")


def names_columns(options: Iterable[str]) -> bool:
    """Whether a lane's options tell a trainer which columns to read."""
    return any(key in ("dataset_info", "dataset_text_field") or key.startswith("field_") for key in options)


def without_data_options(lane: Lane) -> Lane:
    """For rows that are not the user's: the lane, less the options that say what its own dataset looks like."""
    data_options = ("stage", "type", "dataset", "formatting", "conversational", "roles", "message_property_mappings")
    names = [key for key in lane.options if key in data_options or names_columns([key])]
    return lane.edited({"options": dict.fromkeys(names)})


def find(typed: str) -> Recipe:
    name, _, version = typed.strip().lower().replace("_", "-").partition("@")
    versions = [recipe for recipe in RECIPES if recipe.name == name]
    if not versions:
        raise InspectorError(unknown_name("recipe", name, dict.fromkeys(recipe.name for recipe in RECIPES)))
    for recipe in versions:
        if version.removeprefix("v") in ("", recipe.version):
            return recipe
    known = ", ".join(recipe.pinned for recipe in versions)
    raise InspectorError(f"The inspector does not model {name}@{version}. It models {known}.")


def build(recipe: Recipe, options: Settings, example: Example, tokenizer: LaneTokenizer) -> list[TokenSequence]:
    """Raises `RowDropped` or `RenderError` for a row that does not get through."""
    if example.shape not in ("ids", "tokens"):
        if example.has_media:
            tokenizer.note(
                "Images, video and audio are not modelled: a processor turns each placeholder into many tokens."
            )
        if tokenizer.engine.is_encoder_decoder and example.shape != "text":
            tokenizer.note("This encoder-decoder takes prompt and answer as two sequences. Recipes join them into one.")
        for key in getattr(options, "not_modelled", ()):
            tokenizer.note(f"The config's {key} can change the ids, and is not modelled.")
        return recipe.build(example, tokenizer, options)
    is_generic = isinstance(options, GenericOptions)
    if not is_generic or (example.shape == "ids" and tokenizer.lane.max_length):
        what = "Ready ids" if example.shape == "ids" else "Token lists"
        tokenizer.note(f"{what} pass through no recipe and are not cut.")
    variants = parts.well_formed(example)
    if isinstance(variants[0], TokenList):
        return token_list(tokenizer, variants[0], automatic=getattr(options, "add_special_tokens", None) is not False)
    return ready_ids(tokenizer, [variant for variant in variants if isinstance(variant, ReadyIds)])
