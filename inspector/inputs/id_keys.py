"""What trainers call the parts of a batch."""

import re

SIDES = ("chosen", "rejected")
IDS = ("input_ids", "tokens", "token_ids", "input_token_ids", "input_tokens", "model_input", "sequences", "ids")
PROMPT_IDS = ("prompt_ids", "prompt_input_ids", "prompt_token_ids", "prompts", "query_ids", "query_tensors", "queries")
ANSWER_IDS = (
    *("completion_ids", "completion_input_ids", "completion_token_ids", "completions", "answer_ids"),
    *("response_ids", "response_token_ids", "response_tensors", "responses", "output_ids", "output_token_ids"),
)
PROMPT_ATTENTION = ("prompt_mask", "prompt_attention_mask")
ANSWER_ATTENTION = ("completion_attention_mask", "response_attention_mask", "completion_mask")
ATTENTION = ("attention_mask", "attention_masks", "attn_mask")

LABELS = ("labels", "label_ids", "labels_ids", "lm_labels")
SHIFTED_LABELS = ("shift_labels", "shifted_labels")
TARGETS = ("target_ids", "targets", "target_tokens")
"""A hand-written loop may or may not have shifted these."""
MASKS = (
    *("completion_mask", "assistant_masks", "assistant_mask", "assistant_tokens_mask", "tool_mask", "env_mask"),
    *("response_mask", "response_masks", "answer_mask", "train_mask", "target_mask", "label_mask", "labels_mask"),
    *("loss_scale", "loss_weights", "loss_weight"),
)
MASKS_EITHER_WAY = ("loss_mask", "loss_masks", "action_mask")
"""Some trainers lay these over the targets, and some over the positions that predict them."""

POSITIONS = ("position_ids", "input_pos", "positions", "text_position_ids")
LENGTHS = ("seq_lengths", "seq_lens", "packed_seq_lens", "doc_lens")
CUMULATIVE_LENGTHS = ("cu_seqlens_padded", "cu_seqlens", "cu_seq_lens_q", "cu_seqlens_q", "cu_seq_lens")
DOCUMENT_NUMBERS = ("document_ids", "seq_idx", "sequence_id")
SPAN = ("start_positions", "end_positions")

MEDIA = re.compile("pixel|image|video|audio|feature|aspect_ratio|cross_attention|grid|patch|input_values")
_WITHOUT_BEARING = re.compile(
    r"token_type|cu_seq|special_tokens_mask|offset|word_ids|log_?p|logits|advantage|reward|return|values?$|score|entrop|^kl"
    r"|ratio$|length|seqlen|seq_len|num_|^(?:id|idx|index|uid)$|ind(?:ex|ices)$|(?:sample|task|row|group)_ids?$"
    r"|decoder_attention_mask|cache_position|rope_deltas|shape|margin|^target$"
)
PART_LENGTH = re.compile("(?:prompt|source|context|response|answer|completion)_len")
_BEARS_BY_NAME = re.compile("mask|label|_ids$|tokens$|position|span")


def of_side(side: str, names: tuple[str, ...]) -> tuple[str, ...]:
    """of_side("chosen", ("labels",)) == ("chosen_labels", "labels_chosen")"""
    return tuple(spelt for name in names for spelt in (f"{side}_{name}", f"{name}_{side}")) if side else names


PAIR_IDS = of_side("chosen", IDS)
ALL = frozenset(
    (
        *(
            name
            for side in ("", *SIDES)
            for name in of_side(side, (*IDS, *ATTENTION, *LABELS, *SHIFTED_LABELS, *TARGETS, *MASKS, *MASKS_EITHER_WAY))
        ),
        *(*PROMPT_IDS, *ANSWER_IDS, *PROMPT_ATTENTION, *ANSWER_ATTENTION, "decoder_input_ids"),
        *(*POSITIONS, *LENGTHS, *CUMULATIVE_LENGTHS, *DOCUMENT_NUMBERS, *SPAN),
    )
)


def has_no_bearing(key: str) -> bool:
    """On the ids or the mask."""
    key = key.strip().lower()
    is_loss_mask = key.endswith(("mask", "masks")) and not re.search(
        "attention|special_tokens|image|pixel|feature", key
    )
    return key not in ALL and not is_loss_mask and bool(MEDIA.search(key) or _WITHOUT_BEARING.search(key))


def bears_by_name(key: str) -> bool:
    return bool(_BEARS_BY_NAME.search(key.lower()))
