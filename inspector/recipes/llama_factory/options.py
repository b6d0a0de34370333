"""LLaMA-Factory's settings that bear on ids and labels, under its own names."""

from typing import Annotated, Literal

from pydantic import Field, JsonValue

from inspector.core.case import Settings
from inspector.recipes.trainer_rows import NotModelled

TRAINER = "LLaMA-Factory"
DEFAULT_CUTOFF = 2048
PAIR_STAGES = ("dpo", "reward", "rm")


class LlamaFactoryOptions(Settings):
    template: str | None = Field(None, description="The name of its chat format, such as qwen. Default: guessed")
    stage: Literal["sft", "dpo", "reward", "rm", "kto", "pt"] | None = Field(
        None, description="Default: dpo for a preference row, else sft"
    )
    train_on_prompt: bool = Field(False, description="Train the prompts too")
    mask_history: bool = Field(False, description="Train only the last reply")
    enable_thinking: Literal[True, False, "auto"] | None = Field(
        True, description="false removes reasoning, and does not train the empty block. auto (null) keeps reasoning"
    )
    preserve_thinking: bool = Field(False, description="Keep the reasoning of earlier turns")
    default_system: str | None = Field(None, description="Replaces the format's default system prompt")
    tool_format: str | None = Field(None, description="Replaces the format's way of writing tools and calls")
    resize_vocab: bool = Field(False, description="New tokens get embedding rows")
    packing: bool = Field(False, description="Not modelled: the row is shown before packing")
    dataset_info: str | dict[str, JsonValue] | None = Field(
        None, description="The path of dataset_info.json, its content, or one entry of it"
    )
    dataset: str | None = Field(None, description="The entry of dataset_info, by name or by file_name")
    formatting: Literal["alpaca", "sharegpt", "openai"] | None = Field(
        None, description="With no dataset_info. Default: by the row's columns"
    )
    max_samples: Annotated[int, Field(gt=0)] | None = Field(None, description="Only this many first rows are trained")
    not_modelled: NotModelled = Field([])

    @property
    def trains_empty_thought(self) -> bool:
        return self.enable_thinking is True

    @property
    def removes_thoughts(self) -> bool:
        return self.enable_thinking is False
