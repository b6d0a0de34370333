"""Changes of Axolotl's settings that might fix a finding, and what to change where none can be checked."""

from collections.abc import Iterator

from inspector.core.fix import Fix, Goal
from inspector.core.sequence import TokenSequence, reply_tokens
from inspector.recipes.advice import IN_A_SCRIPT
from inspector.recipes.common_fixes import option, without_automatic
from inspector.templates.lane_tokenizer import LaneTokenizer

_HIGHER = "Raise sequence_len (512 by default)."
ADVICE = {
    **dict.fromkeys((Goal.HIGHER_LIMIT, Goal.WHOLE_PROMPT), _HIGHER),
    Goal.CLEAN_SEAM: IN_A_SCRIPT[Goal.CLEAN_SEAM],
    Goal.EXACT_MASK: "Set `roles_to_train: [assistant]` in the dataset and `train_on_inputs: false`, and map the "
    "data's own role names with `roles`.",
    Goal.ONE_ENCODING: "Give the rows as messages with `type: chat_template`, which encodes each in one piece.",
    Goal.NO_EXTRA_TOKEN: "Take start and end tokens out of the rows. For DPO, also take `{{ bos_token }}` out of the "
    "template and give it as chat_template_jinja: the tokenizer adds its own.",
    Goal.START_TOKEN: "Begin the template with `{{ bos_token }}` and give it as chat_template_jinja. With "
    "`type: input_output`, write the start token into the first segment.",
    Goal.END_TOKEN: "Use a chat_template that ends each reply with an end token. With `type: input_output`, write it "
    "into the last trained segment.",
    Goal.TRAINED_END_TOKEN: "List the token that ends a turn under eot_tokens at the top level, and set "
    "`train_on_eot: turn` in the dataset.",
    Goal.PADDING_BY_POSITION: "Set `special_tokens.pad_token` to a token other than the end token.",
    Goal.SERVED_FORMAT: "Use `type: chat_template` with `chat_template: tokenizer_default`, and set "
    "`special_tokens.eos_token` to the token that ends a reply.",
    Goal.RENDERING: "Map the data's role names with `roles`, set `drop_system_message: true` if the template takes no "
    "system turn, or give another template as chat_template_jinja.",
    Goal.HISTORY_AS_GENERATED: "Give each reply a row of its own, and keep the earlier ones untrained with "
    "message_field_training.",
    Goal.WHOLE_DOCUMENTS: "Use a dataset under `datasets`, not pretraining_dataset: sample_packing keeps rows whole.",
    Goal.SEPARATE_DOCUMENTS: "Set `attn_implementation: flash_attention_2`, or `sample_packing: false`.",
    Goal.EMBEDDING_ROWS: "List the new tokens under `tokens` or `special_tokens`: Axolotl then resizes the embeddings.",
    Goal.TRAINED_EMBEDDINGS: "Set `lora_modules_to_save: [embed_tokens, lm_head]`, or start from the instruction-tuned "
    "model.",
    Goal.KEPT_ROW: "Tell the dataset where the chat is with field_messages, message_property_mappings and `roles`, and "
    "choose the `type` that fits the columns.",
}


def fixes(goal: Goal, tokenizer: LaneTokenizer, sequence: TokenSequence | None) -> Iterator[Fix]:
    if goal is Goal.TRAINED_END_TOKEN and sequence:
        yield option("train each turn's end token", "train_on_eos: turn", train_on_eos=None, train_on_eot=None)
        closers = (reply_tokens(sequence, tokenizer.engine, reply).closer for reply in sequence.layout.replies)
        if texts := [*dict.fromkeys(tokenizer.engine.text(sequence.ids[at]) for at in closers if at is not None)]:
            code = "eot_tokens:" + "".join(f"\n  - {text!r}" for text in texts)
            yield option("name the token that ends a turn", code, eot_tokens=[*texts])
    if goal is Goal.NO_EXTRA_TOKEN:
        yield without_automatic("add_bos_token")
    if goal in (Goal.SERVED_FORMAT, Goal.RENDERING, Goal.END_TOKEN) and tokenizer.lane.options.get("chat_template"):
        yield option("use the tokenizer's own template", "chat_template: tokenizer_default", chat_template=None)
