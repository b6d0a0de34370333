"""Axolotl's settings that bear on ids and labels. Those of a dataset and the top-level ones stand side by side."""

from typing import Annotated, Literal

from pydantic import Field, JsonValue

from inspector.core.case import Settings, TokenText
from inspector.recipes.trainer_rows import NotModelled, Stage

TRAINER = "Axolotl"
DEFAULT_SEQUENCE_LEN = 512
# Axolotl reads most keys at one level only, and passes over them at the other without a word.
TOP_LEVEL = {"sequence_len", "train_on_inputs", "eot_tokens", "sample_packing", "excess_length_strategy"}
TOP_LEVEL |= {"min_sample_len", "chat_template_kwargs", "default_system_message", "tokenizer_type"}
Closers = Literal["turn", "all", "last", "none"]


class AxolotlOptions(Settings):
    type: Literal["chat_template", "alpaca", "input_output"] | None = Field(
        None, description="Default: by the row's columns"
    )
    stage: Stage | None = Field(None, description="Default: dpo for a preference row, else sft")
    roles_to_train: list[str] = Field(["assistant"], description="Whose turns are trained")
    train_on_eos: Closers = Field("turn", description="Which turns' end tokens are trained")
    train_on_eot: Closers | None = Field(None, description="The same for eot_tokens. Default: as train_on_eos")
    eot_tokens: list[TokenText] | None = Field(None, description="Tokens that end a turn. Default: the end token")
    train_on_inputs: bool = Field(False, description="Train every turn")
    excess_length_strategy: Literal["drop", "truncate", "raise"] = Field("drop", description="For a long row")
    min_sample_len: Annotated[int, Field(gt=0)] = Field(2, description="Shorter rows are dropped")
    sample_packing: bool = Field(False, description="Not modelled, except that it drops rows with no label")
    field_messages: TokenText = Field("messages", description="The column of the conversation")
    field_system: TokenText = Field("system", description="Axolotl accepts it, and still reads `system`")
    field_tools: TokenText = Field("tools", description="Axolotl accepts it, and still reads `tools`")
    field_chosen: TokenText = Field("chosen", description="The column of the preferred answer")
    field_rejected: TokenText = Field("rejected", description="The column of the other answer")
    message_property_mappings: dict[str, str] = Field({}, description='Such as {"role": "from", "content": "value"}')
    roles: dict[str, list[str]] | None = Field(None, description="For each role, its names in the data")
    message_field_training: str | None = Field(None, description="A message's key that turns its training on or off")
    message_field_training_detail: str | None = Field(None, description="A message's key that lists trained spans")
    drop_system_message: bool = Field(False, description="Remove a first system message")
    split_thinking: bool = Field(False, description="Not modelled")
    default_system_message: str | None = Field(None, description="Axolotl accepts it, and it has no effect")
    tokenizer_type: str | None = Field(None, description="The class that loads the tokenizer")
    chat_template: str | None = Field(None, description="The name of one of Axolotl's own templates")
    misplaced: dict[str, JsonValue] = Field({}, description="Keys that the config has where they are ignored")
    not_modelled: NotModelled = Field([])
