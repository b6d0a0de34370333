"""What the trainers' recipes share: they read the row's own columns, and say why the trainer would refuse it."""

import json
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal

from pydantic import Field

from inspector.core.example import Example, Piece, Unencodable
from inspector.core.fields import FieldPath, field_name, kind_of
from inspector.core.fix import Fix
from inspector.core.printable import listing, quote
from inspector.recipes.recipe import Row, RowDropped

Stage = Literal["sft", "dpo", "reward", "rm", "grpo"]
StageOrKto = Literal[Stage, "kto"]
NotModelled = Annotated[list[str], Field(description="Keys of the trainer's config that the lane says it leaves out")]
SIDES = ("chosen", "rejected")


def row_of(example: Example) -> Row:
    """Half a surrogate pair stops every tokenizer. Of any other flaw, the trainer is the judge."""
    if isinstance(example.problem, Unencodable):
        raise RowDropped(example.problem.cause, str(example.problem))
    return example.row


def label_of(row: Row) -> tuple[str, bool] | None:
    """The column that says whether the answer is a good one, as KTO's data has, and what it says."""
    for column, value in row.items():
        if column.lower() in ("label", "kto_tag") and str(value).lower() in ("true", "false"):
            return column, str(value).lower() == "true"
    return None


def crash(trainer: str, cause: str, evidence: str, fixes: Iterable[Fix] = (), advice: str | None = None) -> RowDropped:
    message = f"{evidence} {trainer} would stop with an error."
    return RowDropped(cause, message, fixes=fixes, stops_trainer=True, advice=advice)


def text_at(trainer: str, value: object, path: FieldPath, role: str) -> Piece:
    if not isinstance(value, str):
        raise crash(trainer, f"`{path[0]}` is not text", f"`{field_name(path)}` is {kind_of(value)}, not text.")
    return Piece(value, role, path)


def json_at(trainer: str, value: Any, path: FieldPath) -> Any:
    """A value that may be given as JSON text."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError) as error:
        evidence = f"`{field_name(path)}` is not valid JSON: {error}."
        raise crash(trainer, f"`{path[0]}` holds invalid JSON", evidence) from error


def its_keys(row: Row) -> str:
    return f"The row has {listing([quote(key) for key, value in row.items() if value is not None]) or 'no value'}."


def text_column(options: Mapping[str, Any]) -> dict[str, str]:
    return {str(own): "text"} if (own := options.get("dataset_text_field")) else {}
