"""How TRL reads a row: as a chat or as plain text, with ShareGPT's keys renamed but not its roles."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import cast

from inspector.core.example import Chat, Example, Message, Piece, Pieces
from inspector.core.fields import field_name, kind_of
from inspector.core.rendering import RenderJob
from inspector.core.row_fixes import in_standard_shape
from inspector.recipes import parts, sanitizing
from inspector.recipes.draft import Draft
from inspector.recipes.recipe import Limit, Row, RowDropped
from inspector.recipes.trainer_rows import crash, its_keys, json_at, text_at
from inspector.recipes.trl.options import OldTrlOptions, TrlOptions
from inspector.recipes.trl.swaps import Swap, swap_for
from inspector.templates.lane_tokenizer import LaneTokenizer

DEFAULT_MAX_LENGTH = 1024
_SHAREGPT_KEYS = {"from": "role", "value": "content"}


def usual_stage(row: Row) -> str:
    if row.get("chosen") is not None or row.get("rejected") is not None:
        return "dpo"
    return "kto" if isinstance(row.get("label"), bool) and "completion" in row else "sft"


def is_conversational(row: Row) -> bool:
    return is_sharegpt(row) or any(_opens_with(row, key, "role") for key in ("messages", "prompt", "chosen"))


def is_sharegpt(row: Row) -> bool:
    return _opens_with(row, "conversations", "from") and "value" in row["conversations"][0]


def _opens_with(row: Row, column: str, key: str) -> bool:
    value = row.get(column)
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict) and key in value[0]


@dataclass(frozen=True)
class TrlRun:
    """One row on its way through one release."""

    example: Example
    tokenizer: LaneTokenizer
    options: TrlOptions
    release: tuple[int, ...]

    @property
    def row(self) -> Row:
        return self.example.row

    @property
    def limit(self) -> int:
        is_of_prompt = self.stage == "grpo" and isinstance(self.options, OldTrlOptions)
        usual = cast(OldTrlOptions, self.options).max_prompt_length if is_of_prompt else DEFAULT_MAX_LENGTH
        return self.tokenizer.lane.max_length or usual

    @property
    def limit_setting(self) -> Limit:
        if self.stage == "grpo":
            return Limit(self.limit if self.is_old else None, "max_prompt_length", "GRPOConfig(max_prompt_length={})")
        config = {"sft": "SFTConfig", "dpo": "DPOConfig", "kto": "KTOConfig"}.get(self.stage, "RewardConfig")
        return Limit(self.limit, "max_length", f"{config}(max_length={{}})")

    @property
    def has_own_collator(self) -> bool:
        return isinstance(self.options, OldTrlOptions) and bool(self.options.response_template)

    @property
    def is_old(self) -> bool:
        return self.release < (1,)

    @property
    def is_newest(self) -> bool:
        return self.release >= (1, 20)

    @cached_property
    def stage(self) -> str:
        return self.options.stage or usual_stage(self.row)

    @cached_property
    def swap(self) -> Swap | None:
        """Of named templates, the default one decides, also for a row with tools."""
        is_swapped = self.is_newest and self.options.assistant_only_loss and self.stage == "sft"
        return swap_for(self.tokenizer.template() or "") if is_swapped else None

    @property
    def template(self) -> str | None:
        """None where TRL renders with the tokenizer's."""
        return self.swap.template(self.tokenizer.template() or "") if self.swap else None

    @property
    def compares_ids(self) -> bool:
        """Whether the answer starts where the ids part, and not after as many ids as the prompt has alone."""
        return self.release >= (1, 14, 2)

    def crash(self, cause: str, evidence: str) -> RowDropped:
        return crash("TRL", cause, evidence, in_standard_shape(self.example))

    def require(self, *columns: str) -> None:
        for column in columns:
            if self.row.get(column) is None:
                evidence = f"`{column}` is missing or null. {its_keys(self.row)}"
                advice = f"Give every row a `{column}`, or filter out those that have none."
                advice += " For prompts with no answer, set the option stage to grpo." * (column == "completion")
                raise crash("TRL", f"no `{column}`", evidence, in_standard_shape(self.example), advice)

    def piece(self, column: str, role: str) -> Piece:
        self.require(column)
        if isinstance(self.row[column], list | dict):
            evidence = f"`{column}` is {kind_of(self.row[column])}, but the row counts as plain text."
            raise self.crash("text and messages are mixed", evidence)
        return text_at("TRL", self.row[column], (column,), role)

    def messages(self, column: str) -> list[Message]:
        self.require(column)
        items = self.row[column]
        if not isinstance(items, list):
            evidence = f"`{column}` is {kind_of(items)}, but the row counts as a chat, which needs a list of messages."
            raise self.crash("text and messages are mixed", evidence)
        messages = []
        for index, item in enumerate(items):
            path = (column, index)
            if not isinstance(item, dict):
                raise self.crash(
                    "a message is not an object", f"`{field_name(path)}` is {kind_of(item)}, not a message."
                )
            if column == "conversations":
                renamed = {_SHAREGPT_KEYS.get(key, str(key)): value for key, value in item.items()}
                messages.append(Message(renamed, None, (*path, "value")))
            else:
                messages.append(Message(item, path, (*path, "content")))
        return messages

    def chat(self, name: str, messages: Sequence[Message], first_target: int = 0) -> Chat:
        tools, arguments = self.row.get("tools"), self.row.get("chat_template_kwargs") or {}
        tools = tools if self.is_old else json_at("TRL", tools, ("tools",))
        tools = (tools or None) if self.is_newest else tools
        if tools is not None and not (isinstance(tools, list) and all(isinstance(tool, dict) for tool in tools)):
            raise self.crash("`tools` is not a list of objects", f"`tools` is {kind_of(tools)}, not a list of objects.")
        if not isinstance(arguments, dict):
            raise self.crash(
                "`chat_template_kwargs` is not an object", f"`chat_template_kwargs` is {kind_of(arguments)}."
            )
        return Chat(name, tuple(messages), tools, arguments, first_target, keeps_nulls=self.is_old)

    def ended(self, name: str, pieces: Sequence[Piece]) -> Pieces:
        """With the end token's text after the last piece, unless that ends in it already."""
        eos = self.tokenizer.engine.special.get("eos_token")
        if eos is None:
            raise crash("TRL", "no end token", "The tokenizer has no eos_token to append.")
        return Pieces(name, (*pieces, *[Piece(eos, "template")] * (not pieces[-1].text.endswith(eos))))

    def encoded(self, variant: Pieces | Chat) -> Draft:
        sequence = parts.start(self.tokenizer, variant, self.template)
        if isinstance(variant, Pieces) or self.is_old:
            return parts.encode_whole(self.tokenizer, sequence, automatic=isinstance(variant, Pieces))
        has_mask = self.stage == "sft" and self.options.assistant_only_loss
        return sanitizing.encode_chat(self.tokenizer, sequence, has_mask=has_mask)

    def prompt(self, variant: Pieces | Chat) -> tuple[str, list[int]]:
        """The prompt alone, as text and as ids."""
        if isinstance(variant, Pieces):
            text = variant.text_of("prompt")
        elif not self.is_old and sanitizing.is_on(self.tokenizer, variant):
            text, encoded = sanitizing.encoding(self.tokenizer, RenderJob(variant, variant.first_target, True))
            return text, encoded.ids
        else:
            text = self.tokenizer.render(RenderJob(variant, variant.first_target, not self.is_old), self.template)
        return text, parts.encoded_ids(self.tokenizer, text, automatic=isinstance(variant, Pieces))
