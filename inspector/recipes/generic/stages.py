"""Whether a row fits the stage that the lane names, and what of it is the prompt."""

from dataclasses import replace

from inspector.core.access import Limits
from inspector.core.example import Chat, Example, Pieces
from inspector.inputs.rows import read_example
from inspector.recipes import parts
from inspector.recipes.common_fixes import option
from inspector.recipes.recipe import Options, Row, RowDropped
from inspector.recipes.trainer_rows import label_of


def check_stage(example: Example, stage: str | None) -> None:
    is_pair = example.shape == "preference"
    is_scored = stage in ("reward", "rm") and any(key in example.row for key in ("label", "score", "reward"))
    if stage in (None, "grpo") or is_scored or is_pair == (stage not in ("sft", "kto")):
        return
    holds, other = ("a chosen and a rejected answer", "dpo") if is_pair else ("no `chosen` and `rejected`", "sft")
    needs = "one answer" if is_pair else "a pair"
    raise RowDropped(
        f"{'a pair' if is_pair else 'no pair'} in the stage {stage}",
        f"The stage {stage} trains on {needs}, and the row has {holds}.",
        fixes=[option(f"use the stage {other}", f"--option stage={other}", stage=other)],
        advice=f"Set the option stage to {other}, or give rows that hold {needs}.",
    )


def decided_by(first_row: Row, options: Options) -> Options:
    is_answered = not {"chosen", "text", "input_ids"} & first_row.keys()
    return {"stage": "kto"} if is_answered and label_of(first_row) else {}


def prompt_of(example: Example, limits: Limits) -> Pieces | Chat:
    """An answer in the row is for the reward, and never reaches the model."""
    if example.shape in ("prompt", "chat", "choices") and not example.row.keys() & {
        "messages",
        "conversations",
        "segments",
    }:
        example = read_example({**example.row, "completion": ""}, limits, any_keys=True)
    variant = parts.well_formed(example)[0]
    if isinstance(variant, Pieces):
        return Pieces("main", tuple(piece for piece in variant.pieces if piece.role != "answer"))
    if not isinstance(variant, Chat):
        raise RowDropped("no prompt", "The row has no prompt.")
    is_answered = bool(variant.messages) and variant.messages[-1].role == "assistant"
    return replace(variant, name="main", messages=variant.messages[: len(variant.messages) - is_answered])
