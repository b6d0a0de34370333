"""Changes of a generic recipe's options, each with the same change in a script of the user's own."""

from collections.abc import Iterator

from inspector.core.fix import Fix, Goal
from inspector.core.sequence import TokenSequence
from inspector.recipes.advice import IN_A_SCRIPT
from inspector.recipes.common_fixes import option
from inspector.recipes.generic.options import RECIPE_OF_OPTION
from inspector.templates.lane_tokenizer import LaneTokenizer

_REACHED_BY_OFFSETS = {Goal.EXACT_MASK, Goal.TRAINED_END_TOKEN, Goal.ONE_ENCODING}
_APPEND_CODE = "input_ids.append(tokenizer.eos_token_id)\nlabels.append(tokenizer.eos_token_id)"
_SPANS = {True: "each reply's characters, its closer included", False: "[(len(prompt), len(text))]"}
_OFFSETS_CODE = """row = tokenizer(text, add_special_tokens={automatic}, return_offsets_mapping=True)
input_ids = row.input_ids
labels = [  # spans: {spans}
    token if any(start < b and a < end for a, b in spans) else -100
    for token, (start, end) in zip(input_ids, row.offset_mapping)
]"""
_TRAIN_END_TOKEN = "\nlabels[-1] = input_ids[-1]  # the tokenizer's own end token has no characters"
_SEPARATE_CODE = """prompt_ids = tokenizer(prompt, add_special_tokens={automatic}).input_ids
answer_ids = tokenizer(answer, add_special_tokens=False).input_ids
input_ids, labels = prompt_ids + answer_ids, [-100] * len(prompt_ids) + answer_ids"""

ADVICE = {
    **IN_A_SCRIPT,
    Goal.EXACT_MASK: "Encode the whole text once with `return_offsets_mapping=True`, and train the tokens whose "
    "offsets overlap an answer.",
    Goal.ONE_ENCODING: "Render and encode the whole row once, and find its parts by `return_offsets_mapping=True`.",
    Goal.NO_EXTRA_TOKEN: "Pass `add_special_tokens=False` for text that has its start and end tokens already, and for "
    "every part after the first.",
    Goal.START_TOKEN: "Encode plain text with `add_special_tokens=True`, or begin the template with `{{ bos_token }}`.",
    Goal.END_TOKEN: "Append `tokenizer.eos_token_id` to the ids and the labels, or end each reply with it in the "
    "template.",
    Goal.TRAINED_END_TOKEN: "Give the token that ends each answer its own id as its label, and not -100.",
    Goal.PADDING_BY_POSITION: "Pad with DataCollatorForSeq2Seq, which masks by position, or set `tokenizer.pad_token` "
    "to a token other than the end token.",
    Goal.HIGHER_LIMIT: "Raise max_length, or shorten the row.",
    Goal.WHOLE_PROMPT: "Raise max_length, or shorten the prompt's text before you render it.",
    Goal.WHOLE_DOCUMENTS: "Pack whole rows only, and pad the rest of each sequence.",
    Goal.SEPARATE_DOCUMENTS: "Start `position_ids` at 0 for each document and pass no `attention_mask`, as "
    'DataCollatorWithFlattening does, with attn_implementation="flash_attention_2".',
    Goal.KEPT_ROW: "Give every row its prompt and its answer as text or as messages, and filter out the others.",
}


def fixes(goal: Goal, tokenizer: LaneTokenizer, sequence: TokenSequence | None) -> Iterator[Fix]:
    if goal is Goal.NO_EXTRA_TOKEN:
        code = "tokenizer(answer, add_special_tokens=False)"
        yield option("encode the answer without automatic tokens", code, completion_add_special_tokens=False)
        yield option("append no end token", "# Remove: input_ids.append(tokenizer.eos_token_id)", append_eos=False)
        code = "tokenizer(text, add_special_tokens=False)"
        yield option("encode without automatic tokens", code, add_special_tokens=False)
    if goal is Goal.START_TOKEN:
        yield option("turn automatic tokens on", "tokenizer(text, add_special_tokens=True)", add_special_tokens=True)
    if goal is Goal.END_TOKEN:
        yield option("append the end token", _APPEND_CODE, append_eos=True)
    if goal is Goal.PADDING_BY_POSITION:
        code = "collator = DataCollatorForSeq2Seq(tokenizer)  # pads labels by position"
        yield option("mask padding by position, not by id", code, mask_pad_by_id=False)
    if goal is Goal.HIGHER_LIMIT and sequence and tokenizer.lane.options.get("max_target_length"):
        code = f"tokenizer(text_target=answer, truncation=True, max_length={len(sequence)})"
        yield option(f"raise the answer's limit to {len(sequence):,}", code, max_target_length=len(sequence))
    automatic = tokenizer.lane.options.get("add_special_tokens")
    is_chat = sequence is None or sequence.chat is not None
    automatic = not is_chat if automatic is None else automatic
    appended = f"\n{_APPEND_CODE}" if sequence and "appended" in sequence.inserted.values() else ""
    if goal in _REACHED_BY_OFFSETS or (goal is Goal.RENDERING and tokenizer.lane.recipe == "separate"):
        code = _OFFSETS_CODE.format(automatic=automatic, spans=_SPANS[is_chat])
        code += _TRAIN_END_TOKEN if automatic and not is_chat and tokenizer.engine.wrapping.suffix else appended
        yield Fix("encode once and mask by character offsets", code, _recipe_change("offsets"))
    if goal is Goal.CLEAN_SEAM and sequence and sequence.chat is None:
        code = _SEPARATE_CODE.format(automatic=automatic) + appended
        yield Fix("encode the prompt and the answer separately", code, _recipe_change("separate"))


def _recipe_change(name: str) -> dict[str, object]:
    return {"recipe": name, "options": dict.fromkeys(RECIPE_OF_OPTION)}
