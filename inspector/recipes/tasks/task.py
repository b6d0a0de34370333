"""What a task's module gives, and the steps that several share."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from inspector.core.batch import Task
from inspector.core.case import Settings
from inspector.core.engine import Engine
from inspector.core.example import MalformedRow, Piece, Pieces
from inspector.core.fields import kind_of
from inspector.inputs.columns import Columns
from inspector.recipes import parts
from inspector.recipes.draft import Draft
from inspector.recipes.generic.options import GenericOptions
from inspector.recipes.generic.untrained import cut_as_tokenizer, text_pair
from inspector.recipes.recipe import Limit
from inspector.templates.lane_tokenizer import LaneTokenizer

TRUNCATION_LINE = "tokenizer(..., truncation=True, max_length={})"


class RowTask(NamedTuple):
    task: Task
    recipe: str
    summary: str
    columns: Sequence[str]
    """The names that it reads."""
    fits: Callable[[Columns, Engine | None], object]
    build: Callable[[Columns, LaneTokenizer, GenericOptions, int | None], list[Draft]]
    """Takes the length limit last. Raises `MalformedRow` or `RowDropped`."""
    sample_title: str
    sample: Mapping[str, Any]
    sample_lane: Mapping[str, Any]
    own_limit: Callable[[Engine], Limit] = lambda engine: Limit(engine.max_positions, "max_length", TRUNCATION_LINE)
    """Where the lane sets none."""
    splits_rows: bool = False
    """A long row becomes several sequences, and is not cut."""


def encoded(
    tokenizer: LaneTokenizer, name: str, sides: Sequence[Piece], options: GenericOptions, limit: int | None
) -> Draft:
    """As `tokenizer(*sides, truncation=True, max_length=limit)` gives one text or two."""
    automatic = options.add_special_tokens is not False
    if len(sides) == 2:
        sequence = text_pair(tokenizer, Pieces(name, tuple(sides)), automatic=automatic)
    else:
        sequence = parts.start(tokenizer, Pieces(name, tuple(sides)))
        parts.encode_whole(tokenizer, sequence, automatic=automatic)
    cut_as_tokenizer(sequence, limit, options.truncation_side)
    return sequence


def whole_number(value: object, name: str) -> int:
    """A table's cell is text, and a column with gaps holds 3.0."""
    if isinstance(value, str) and value.strip().removeprefix("-").removesuffix(".0").isdecimal() and len(value) < 20:
        return int(value.strip().removesuffix(".0"))
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        return int(value)
    raise MalformedRow(f"`{name}` is not a whole number", f"`{name}` must be a whole number, not {kind_of(value)}.")


def names_of(engine: Engine, options: Settings, head: str) -> Sequence[str]:
    """Of the tags or classes, by number. Those of a model's other kind of head say nothing of them."""
    return getattr(options, "label_names", None) or (engine.label_names if engine.head in (head, None) else ())
