"""What to change under TRL where no fix can be checked, in the names of `SFTConfig` and its kin."""

from collections.abc import Iterator

from inspector.core.example import Example
from inspector.core.fix import Fix, Goal
from inspector.core.row_fixes import in_standard_shape
from inspector.recipes.advice import IN_A_SCRIPT
from inspector.templates.lane_tokenizer import LaneTokenizer

CURRENT = {
    **IN_A_SCRIPT,
    Goal.EXACT_MASK: "Give the rows as `prompt` and `completion`, or as `messages` with assistant_only_loss=True and a "
    "template whose `{% generation %}` blocks hold just the replies. Pass no data_collator of your own.",
    Goal.ONE_ENCODING: "Give TRL the text or the messages, and no `input_ids`: it then encodes each row in one piece.",
    Goal.NO_EXTRA_TOKEN: "Give chats as `messages`, not as text that you have rendered: TRL adds the tokenizer's start "
    "token and an end token to plain text.",
    Goal.START_TOKEN: "Begin the template with `{{ bos_token }}` and give that file as chat_template_path. TRL adds no "
    "start token to a chat.",
    Goal.END_TOKEN: "End each reply with an end token in the template, and give that file as chat_template_path. TRL "
    "appends eos_token only to plain text.",
    Goal.TRAINED_END_TOKEN: "Move each reply's end token inside the template's `{% generation %}` block, and give that "
    "file as chat_template_path.",
    Goal.PADDING_BY_POSITION: "Pass no data_collator: TRL's own masks padding by position.",
    Goal.SERVED_FORMAT: "Give the template that you will serve with as chat_template_path, and the token that ends its "
    "replies as eos_token.",
    Goal.RENDERING: "Give the messages in the order and the roles that the template asks for, or give another template "
    "as chat_template_path.",
    Goal.HISTORY_AS_GENERATED: "Give each reply a row of its own, with the turns before it in `prompt` and the reply "
    "in `completion`.",
    Goal.HIGHER_LIMIT: "Raise max_length (1,024 by default), or set it to None for no limit.",
    Goal.WHOLE_PROMPT: 'Raise max_length, or leave truncation_mode at "keep_start".',
    Goal.WHOLE_DOCUMENTS: 'Set packing_strategy="bfd", which never carries a row over, or packing=False.',
    Goal.SEPARATE_DOCUMENTS: 'Use packing_strategy="bfd" with attn_implementation="flash_attention_2", or set '
    "packing=False and padding_free=False.",
    Goal.TRAINED_EMBEDDINGS: "Set lora_modules_to_save (modules_to_save in a LoraConfig) to embed_tokens and lm_head, "
    "or start from the instruction-tuned model.",
    Goal.KEPT_ROW: "Give each row as `messages`, as `prompt` and `completion`, as `text`, or for a pair as `prompt`, "
    "`chosen` and `rejected`. Use text or messages throughout, and filter out rows with a null.",
}
COUNTS_PROMPT = {
    **CURRENT,
    Goal.CLEAN_SEAM: f"{IN_A_SCRIPT[Goal.CLEAN_SEAM]} From 1.14.2, TRL also trains a token that spans the two.",
}
OLD = {
    **COUNTS_PROMPT,
    Goal.EXACT_MASK: "Give the rows as `prompt` and `completion`, with packing and use_liger_kernel off. With "
    "DataCollatorForCompletionOnlyLM, give response_template as ids taken from an encoded row.",
    Goal.PADDING_BY_POSITION: "Set `tokenizer.pad_token` to a token other than the end token: "
    "DataCollatorForCompletionOnlyLM masks every id that equals it.",
    Goal.HIGHER_LIMIT: "Raise max_length (max_seq_length in older releases), and for DPO max_completion_length.",
    Goal.WHOLE_PROMPT: "Raise max_prompt_length (512 by default) and max_length.",
    Goal.WHOLE_DOCUMENTS: 'Set packing_strategy="ffd" (from 0.19), which never carries a row over, or packing=False.',
    Goal.SEPARATE_DOCUMENTS: 'Set packing=False and padding_free=False, or use packing_strategy="ffd" (from 0.19) with '
    'attn_implementation="flash_attention_2".',
}


def for_column(column: str, example: Example, tokenizer: LaneTokenizer) -> tuple[str, Iterator[Fix]]:
    if column.lower() != "tools":
        return f"TRL has no setting for `{column}`: put its text into the row's messages.", in_standard_shape(example)
    where = (
        "Pass the tools to the trainer" if tokenizer.lane.options.get("stage") == "grpo" else "Give the row as messages"
    )
    return f"{where}. TRL reads a column `tools` beside messages only, and in old releases for SFT only.", iter(())
