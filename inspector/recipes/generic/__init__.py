"""The recipes that belong to no trainer. They differ only in how they find what to train."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

from inspector.core.errors import InspectorError
from inspector.core.example import Chat, Example, Pieces, Variant
from inspector.core.fields import field_name
from inspector.core.fix import Goal
from inspector.core.printable import listing, quote
from inspector.core.row_fixes import standard_roles
from inspector.core.sequence import Masking
from inspector.recipes import parts, sanitizing
from inspector.recipes.common_fixes import higher_limit
from inspector.recipes.draft import Draft
from inspector.recipes.generic.encoder_decoder import source_and_target
from inspector.recipes.generic.fixes import ADVICE, fixes
from inspector.recipes.generic.labelling import by_lengths, by_marker, by_offsets, by_parts, encoded, has_automatic
from inspector.recipes.generic.options import GenericOptions, without_effect
from inspector.recipes.generic.stages import check_stage, decided_by, prompt_of
from inspector.recipes.generic.untrained import cut_as_tokenizer, text_pair
from inspector.recipes.prompts import prompt_alone
from inspector.recipes.recipe import Prepared, Recipe, RowDropped
from inspector.templates.lane_tokenizer import LaneTokenizer
from inspector.templates.marks import REASONING_KEYS

Labeller = Callable[[LaneTokenizer, Pieces | Chat, GenericOptions], Draft]
_EMPTY = "Drop the row, or give it an answer."
_NO_REPLY = "Give the replies the role `assistant`. For prompts with no answer, set the option stage to grpo."
Cutter = Callable[[Draft, int | None, Literal["right", "left"]], None]


def _prepare(name: str, example: Example, tokenizer: LaneTokenizer, options: GenericOptions) -> Prepared:
    remarks = without_effect(options, name)
    if options.append_eos and tokenizer.engine.eos_id is None:
        remarks.append("append_eos has no effect: this tokenizer has no eos_token. Set that override.")
    if options.stage is None and decided_by(example.row, {}):
        remarks.append(
            "The row is labelled as good or bad, so it is taken for KTO, which trains away from bad answers."
        )
    return Prepared(tokenizer, remarks)


def _build(label: Labeller | None, example: Example, tokenizer: LaneTokenizer, options: GenericOptions) -> list[Draft]:
    if options.stage == "grpo":
        return [_prompt(example, tokenizer, options)]
    sequences = []
    variants = [variant for variant in _well_formed(example) if isinstance(variant, Pieces | Chat)]
    check_stage(example, options.stage)
    for variant in variants:
        if isinstance(variant, Pieces) and example.shape == "text" and len(variant.pieces) == 2:
            sequence = text_pair(tokenizer, variant, automatic=has_automatic(variant, options))
        elif label is None or example.shape == "text":
            sequence = encoded(tokenizer, variant, options)
        else:
            _admit(variant)
            sequence = label(tokenizer, variant, options)
        if label and example.shape == "text":
            parts.train(sequence, [range(len(sequence))])
            sequence.masking = Masking("offsets", trains_all=True)
        _finish(tokenizer, sequence, options)
        sequence.remarks += _bare_seam(example, variant)
        sequences.append(sequence)
    is_only_encoded = example.shape == "text" and label is None and not options.append_eos
    _fit(tokenizer, sequences, options, cut_as_tokenizer if is_only_encoded else parts.cut)
    return sequences


def _well_formed(example: Example) -> Sequence[Variant]:
    try:
        return parts.well_formed(example)
    except RowDropped as dropped:
        if example.row.get("prompt") and example.shape != "preference":
            dropped.advice = f"{ADVICE[Goal.KEPT_ROW]} For prompts with no answer, set the option stage to grpo."
        raise


def _prompt(example: Example, tokenizer: LaneTokenizer, options: GenericOptions) -> Draft:
    variant = prompt_of(example, tokenizer.access.limits)
    sequence = prompt_alone(tokenizer, variant)
    if has_automatic(variant, options):
        parts.encode_whole(tokenizer, sequence, automatic=True)
    else:
        sanitizing.encode_chat(tokenizer, sequence, is_prompt=True)
    _fit(tokenizer, [sequence], options, parts.cut)
    return sequence


def _build_apart(example: Example, tokenizer: LaneTokenizer, options: GenericOptions) -> list[Draft]:
    if example.shape == "text" or example.chats or options.stage == "grpo":
        return _build(by_offsets, example, tokenizer, options)
    sequences = []
    variants = [variant for variant in _well_formed(example) if isinstance(variant, Pieces)]
    check_stage(example, options.stage)
    for variant in variants:
        _admit(variant)
        source, target = source_and_target(tokenizer, variant, options)
        _finish(tokenizer, target, options.model_copy(update={"append_eos": bool(options.append_eos)}))
        _fit(tokenizer, [source], options, cut_as_tokenizer)
        _fit(tokenizer, [target], options, cut_as_tokenizer, options.max_target_length)
        sequences += [source, target]
    return sequences


def _bare_seam(example: Example, variant: Pieces | Chat) -> list[str]:
    if not isinstance(variant, Pieces) or not any(key.strip().lower() == "instruction" for key in example.row):
        return []
    seam = variant.text_of("prompt")[-1:] + variant.text_of("answer")[:1]
    joined = (
        "The instruction and its answer are joined with nothing between them. Trainers set them into a prompt format "
        "first: choose your trainer's recipe, or give the row as `messages`."
    )
    return [joined] * (len(seam) == 2 and seam == seam.strip())


def _admit(variant: Pieces | Chat) -> None:
    if isinstance(variant, Pieces):
        if not variant.text_of("answer"):
            raise RowDropped("the answer is empty", "The answer is empty, so there is nothing to train.", advice=_EMPTY)
        return
    replies = [message for message in variant.messages[variant.first_target :] if message.role == "assistant"]
    if not replies:
        roles = listing([quote(role) for role in dict.fromkeys(message.role for message in variant.messages)])
        found = f"Its roles are {roles}" if roles else "It has no messages"
        message = f"The chat has no `assistant` turn to train. {found}. To only encode it, use the recipe plain."
        raise RowDropped("no assistant turn", message, fixes=standard_roles(variant), advice=_NO_REPLY)
    for reply in replies:
        if not any(map(reply.fields.get, ("content", "tool_calls", *REASONING_KEYS))):
            where = f" `{field_name(reply.content_field)}`" if reply.content_field else ""
            raise RowDropped(
                "the answer is empty", f"The reply{where} is empty, so there is nothing to train.", advice=_EMPTY
            )


def _finish(tokenizer: LaneTokenizer, sequence: Draft, options: GenericOptions) -> None:
    eos = tokenizer.engine.eos_id
    is_answer = sequence.masking is not None and sequence.chat is None and bool(sequence.layout.replies)
    if eos is not None and (
        options.append_eos or (options.append_eos is None and is_answer and _last_token(tokenizer, sequence) != eos)
    ):
        # A collator that cannot find its response marker blanks the whole row.
        is_blanked = (
            options.response_marker and sequence.masking and sequence.masking.missing_marker == options.response_marker
        )
        parts.insert(sequence, eos, "appended", trained=not is_blanked)
    if sequence.masking is None:
        return
    sequence.amend_masking(pad_by_id=options.mask_pad_by_id)
    if options.mask_pad_by_id:
        parts.mask_pad_id(tokenizer, sequence)
    if options.stage in ("reward", "rm"):
        sequence.labels, sequence.masking = None, Masking("none")


def _last_token(tokenizer: LaneTokenizer, sequence: Draft) -> int | None:
    """Whitespace aside: a rendered turn ends in its closer and a newline."""
    return next((token for token in reversed(sequence.ids) if tokenizer.engine.text(token).strip()), None)


def _fit(
    tokenizer: LaneTokenizer, sequences: list[Draft], options: GenericOptions, cut: Cutter, own_limit: int | None = None
) -> None:
    limit, longest = own_limit or tokenizer.lane.max_length, max(map(len, sequences))
    if limit is not None and longest > limit and options.overflow == "drop":
        message = f"The row has {longest:,} tokens, the limit is {limit:,}, and longer rows are dropped."
        raised = higher_limit(sequences, "max_length = {}")
        raise RowDropped(
            "over the length limit", message, fixes=[raised], sequences=sequences, advice=ADVICE[Goal.HIGHER_LIMIT]
        )
    if (options.pad_to_length or 0) * len(sequences) > (most := tokenizer.access.limits.padded_tokens):
        raise InspectorError(f"pad_to_length would give this example more than the limit of {most:,} tokens. Lower it.")
    for sequence in sequences:
        cut(sequence, limit, options.truncation_side)
        if options.pad_to_length is not None:
            _pad(tokenizer, sequence, options.pad_to_length)
        if sequence.token_type_ids is not None:
            sequence.token_type_ids += [0] * (len(sequence) - len(sequence.token_type_ids))


def _pad(tokenizer: LaneTokenizer, sequence: Draft, length: int) -> None:
    if tokenizer.engine.pad_id is None:
        raise InspectorError(
            "pad_to_length needs a pad token, and this tokenizer has none. Set the override pad_token."
        )
    missing = max(length - sequence.kept_length, 0)
    sequence.attention_mask = [1] * len(sequence) + [0] * missing
    for _ in range(missing):
        parts.insert(sequence, tokenizer.engine.pad_id, "padding")


RECIPES = [
    Recipe(
        name,
        summary,
        GenericOptions,
        build,
        prepare=partial(_prepare, name),
        fixes=fixes,
        advice=ADVICE,
        decided_by=decided_by,
    )
    for name, build, summary in [
        ("plain", partial(_build, None), "Encode only; nothing is trained"),
        ("offsets", partial(_build, by_offsets), "Encode once; train the tokens that overlap an answer"),
        ("joint", partial(_build, by_lengths), "Encode once; mask as many ids as the prompt has alone"),
        ("separate", partial(_build, by_parts), "Encode each part alone and join the ids"),
        ("marker", partial(_build, by_marker), "Train what follows a marker's ids"),
        ("seq2seq", partial(_build_apart), "For an encoder-decoder: the prompt and the answer are two sequences"),
    ]
]
