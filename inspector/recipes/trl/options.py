"""TRL's settings that bear on ids and labels, under the names of `SFTConfig`, `DPOConfig` and `RewardConfig`."""

from typing import Annotated, Literal

from pydantic import Field

from inspector.core.case import Settings, TokenText
from inspector.core.fix import Fix
from inspector.recipes.trainer_rows import NotModelled, StageOrKto


class TrlOptions(Settings):
    stage: StageOrKto | None = Field(None, description="Default: dpo for a pair, kto for a `label`, else sft")
    completion_only_loss: bool | None = Field(None, description="Default: on for `prompt` and `completion`")
    assistant_only_loss: bool = Field(False, description="Train only the template's generation blocks")
    truncation_mode: Literal["keep_start", "keep_end"] | None = Field(None, description="Which end of a long row stays")
    dataset_text_field: TokenText = Field("text", description="The column that holds plain text")
    eos_token: TokenText | None = Field(None, description="Replaces the tokenizer's end token")
    packing: bool = Field(False, description="Not modelled: the row is shown before packing")
    packing_strategy: str = Field("bfd", description="`bfd` cuts a long row; the others carry it over")
    use_liger_kernel: bool = Field(False, description="In 0.19.1 it discards the masks")
    conversational: bool | None = Field(None, description="Whether the dataset's first row is a chat")
    not_modelled: NotModelled = Field([])


class OldTrlOptions(TrlOptions):
    response_template: TokenText | None = Field(None, description="For `DataCollatorForCompletionOnlyLM`")
    instruction_template: TokenText | None = Field(None, description="For `DataCollatorForCompletionOnlyLM`")
    max_prompt_length: Annotated[int, Field(gt=0)] = Field(512, description="DPO and GRPO keep this much of its end")
    max_completion_length: Annotated[int, Field(gt=0)] | None = Field(None, description="DPO's limit for an answer")


UPDATE = Fix(
    "update TRL",
    'pip install "trl>=1.20"',
    {"recipe": "trl", "options": dict.fromkeys(OldTrlOptions.__annotations__)},
)
