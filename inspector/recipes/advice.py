"""Advice that holds wherever a script has the `transformers` tokenizer and model in hand."""

from inspector.core.fix import Goal

IN_A_SCRIPT = {
    Goal.CLEAN_SEAM: "Move any space at the end of the prompt to the start of the answer, or end the prompt in a line "
    "break or a special token.",
    Goal.SERVED_FORMAT: "Set `tokenizer.chat_template` to the template that you will serve with, and save the "
    "tokenizer with the model.",
    Goal.RENDERING: "Give the messages in the order and the roles that the template asks for, or set "
    "`tokenizer.chat_template` to one that takes them.",
    Goal.HISTORY_AS_GENERATED: "Give each reply a row of its own, with the turns before it as the prompt.",
    Goal.EMBEDDING_ROWS: "Call `model.resize_token_embeddings(len(tokenizer))` after you add tokens.",
    Goal.TRAINED_EMBEDDINGS: 'Add `modules_to_save=["embed_tokens", "lm_head"]` to the LoraConfig, or start from the '
    "instruction-tuned model.",
}
