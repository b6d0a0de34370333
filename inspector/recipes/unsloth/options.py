"""Unsloth's settings that bear on ids and labels, under its own names."""

from pydantic import Field

from inspector.core.case import Settings, TokenText

DEFAULT_MAX_LENGTH = 2048
TRAINER = "Unsloth"


class UnslothOptions(Settings):
    instruction_part: TokenText | None = Field(None, description="What opens a user turn. Default: from the template")
    response_part: TokenText | None = Field(None, description="What opens a reply. Default: from the template")
    last_response_only: bool = Field(False, description="Train only the last reply")
    mask_out_tokens: list[TokenText] = Field([], description="Texts whose tokens are never trained")
    dataset_text_field: TokenText = Field("text", description="The column that holds formatted text")
