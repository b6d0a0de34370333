"""The settings that the generic recipes share."""

from typing import Annotated, Literal

from pydantic import Field

from inspector.core.case import Settings, TokenText
from inspector.recipes.trainer_rows import StageOrKto


class GenericOptions(Settings):
    add_special_tokens: bool | None = Field(None, description="Automatic tokens. Default: on, but off for a chat")
    append_eos: bool | None = Field(None, description="Default: after an answer that lacks one, but not after a chat")
    truncation_side: Literal["right", "left"] = "right"
    overflow: Literal["truncate", "drop"] = "truncate"
    pad_to_length: Annotated[int, Field(gt=0, le=1_000_000)] | None = None
    mask_pad_by_id: bool | None = Field(None, description="The collator masks every id that equals the pad id")
    mask_source: Literal["offsets", "generation-tags"] = Field("offsets", description="For `offsets`")
    completion_add_special_tokens: bool = Field(False, description="For `separate`")
    response_marker: TokenText | None = Field(None, description="For `marker`")
    instruction_marker: TokenText | None = Field(None, description="For `marker`")
    max_target_length: Annotated[int, Field(gt=0)] | None = Field(
        None, description="For `seq2seq`: the answer's limit. Default: max_length"
    )
    label_all_tokens: bool = Field(False, description="For `word-tags`: a word's later pieces get a tag too")
    label_names: list[str] | None = Field(None, description="The tags or classes, by number. Default: the model's")
    stride: Annotated[int, Field(ge=0)] = Field(128, description="For `answer-span`: the tokens that windows share")
    join_columns: bool | None = Field(None, description="For `whole-texts`: a pair is one input. Default: by the model")
    stage: StageOrKto | None = Field(
        None, description="A reward model's rows have no labels; grpo builds only the prompt"
    )
    loss_shifts_labels: bool = Field(True, description="For given ids: the loss shifts the labels itself")
    reencode: bool = Field(False, description="For given ids: they will be decoded and encoded again")


RECIPE_OF_OPTION = {
    "mask_source": "offsets",
    "completion_add_special_tokens": "separate",
    "max_target_length": "seq2seq",
    "response_marker": "marker",
    "instruction_marker": "marker",
    "label_all_tokens": "word-tags",
    "stride": "answer-span",
    "join_columns": "whole-texts",
}


def without_effect(options: GenericOptions, recipe: str) -> list[str]:
    return [
        f"{option} has no effect here: only the recipe {RECIPE_OF_OPTION[option]} reads it."
        for option in sorted(options.model_fields_set)
        if RECIPE_OF_OPTION.get(option, recipe) != recipe
    ]
