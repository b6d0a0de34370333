"""Changes of the markers, or of the row, that might fix a finding under Unsloth."""

from collections.abc import Iterator

from inspector.core.example import Example
from inspector.core.fix import Fix, Goal
from inspector.core.row_fixes import in_standard_shape, without_opening_blanks
from inspector.core.sequence import TokenSequence
from inspector.recipes.advice import IN_A_SCRIPT
from inspector.recipes.common_fixes import option
from inspector.recipes.unsloth.detection import template_markers
from inspector.templates.lane_tokenizer import LaneTokenizer

_MARKERS = (
    "Give train_on_responses_only the instruction_part and response_part that stand before each user turn and each "
    "reply, exactly as the rendered text has them."
)
_HIGHER = "Raise max_seq_length in from_pretrained, and max_length in SFTConfig."
ADVICE = {
    **IN_A_SCRIPT,
    **dict.fromkeys((Goal.EXACT_MASK, Goal.TRAINED_END_TOKEN), _MARKERS),
    **dict.fromkeys((Goal.HIGHER_LIMIT, Goal.WHOLE_PROMPT), _HIGHER),
    **dict.fromkeys((Goal.WHOLE_DOCUMENTS, Goal.SEPARATE_DOCUMENTS), "Set packing=False in SFTConfig."),
    Goal.CLEAN_SEAM: "Strip the whitespace that opens a reply, and end response_part where the template's header ends.",
    Goal.NO_EXTRA_TOKEN: "Let the formatting function add no start or end token that the template writes already.",
    Goal.START_TOKEN: "Begin the formatted text with `tokenizer.bos_token`.",
    Goal.END_TOKEN: "End each formatted text with `tokenizer.eos_token`. Unsloth appends none.",
    Goal.PADDING_BY_POSITION: "Set `tokenizer.pad_token` to a token other than the end token.",
    Goal.SERVED_FORMAT: "Format the rows with the tokenizer that get_chat_template returns, and save that tokenizer "
    "with the model.",
    Goal.EMBEDDING_ROWS: "Add tokens with `add_new_tokens(model, tokenizer, new_tokens)`, before get_peft_model.",
    Goal.TRAINED_EMBEDDINGS: 'Add "embed_tokens" and "lm_head" to target_modules in get_peft_model, or start from the '
    "instruction-tuned model.",
    Goal.KEPT_ROW: "Give every row as `messages` (standardize_data_formats converts ShareGPT), or as formatted `text`.",
}


def column_advice(column: str, example: Example, tokenizer: LaneTokenizer) -> tuple[str, Iterator[Fix]]:
    how = "Pass it to apply_chat_template" if column.lower() == "tools" else "Put its text into the messages"
    return f"{how} when you format the row.", in_standard_shape(example)


def other_markers(tokenizer: LaneTokenizer, response: str | None, is_newest: bool) -> Iterator[Fix]:
    def using(summary: str, instruction: object, response: str) -> Fix:
        code = f"train_on_responses_only(trainer, instruction_part={instruction!r}, response_part={response!r})"
        return option(summary, code, instruction_part=instruction, response_part=response)

    if found := template_markers(tokenizer, is_newest):
        yield using("use the template's own markers", found.instruction, found.response)
    instruction = tokenizer.lane.options.get("instruction_part")
    if instruction and response and response.strip() and response != response.rstrip():
        yield using("end the response marker before its whitespace", instruction, response.rstrip())


def fixes(is_newest: bool, goal: Goal, tokenizer: LaneTokenizer, sequence: TokenSequence | None) -> Iterator[Fix]:
    if goal in (Goal.EXACT_MASK, Goal.TRAINED_END_TOKEN, Goal.CLEAN_SEAM):
        yield from other_markers(tokenizer, str(tokenizer.lane.options.get("response_part") or ""), is_newest)
    if sequence and sequence.chat and goal in (Goal.EXACT_MASK, Goal.CLEAN_SEAM):
        yield from without_opening_blanks(sequence.chat)
    if sequence and goal is Goal.END_TOKEN:
        ended = sequence.text + tokenizer.engine.special.get("eos_token", "")
        if edits := {s.field: ended for s in sequence.layout.segments if s.field and s.role == "text"}:
            yield Fix("append the end token to the text", "text += tokenizer.eos_token", fields=edits)
