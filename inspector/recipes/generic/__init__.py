"""The recipes that belong to no trainer. They differ only in how they find what to train."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Literal

from inspector.core.errors import InspectorError
from inspector.core.example import SHAREGPT_ROLES as SHAREGPT_ROLES
from inspector.core.example import Chat, Example, Pieces
from inspector.core.fields import field_name
from inspector.core.fix import Fix as Fix
from inspector.core.fix import Goal as Goal
from inspector.core.layout import concatenated
from inspector.core.printable import listing, quote
from inspector.core.rendering import Job, RenderError
from inspector.core.row_fixes import standard_roles
from inspector.core.sequence import Masking
from inspector.core.sequence import TokenSequence as TokenSequence
from inspector.recipes import parts
from inspector.recipes.common_fixes import higher_limit
from inspector.recipes.draft import Draft
from inspector.recipes.generic.fixes import fixes
from inspector.recipes.generic.options import RECIPE_OF_OPTION, GenericOptions
from inspector.recipes.generic.untrained import cut_as_tokenizer, text_pair
from inspector.recipes.recipe import Prepared, Recipe, RowDropped
from inspector.templates.lane_tokenizer import LaneTokenizer
from inspector.templates.marks import REASONING_KEYS

Labeller = Callable[[LaneTokenizer, Pieces | Chat, GenericOptions], Draft]
Cutter = Callable[[Draft, int | None, Literal["right", "left"]], None]


def _prepare(name: str, example: Example, tokenizer: LaneTokenizer, options: GenericOptions) -> Prepared:
    remarks = [
        f"{option} has no effect here: only the recipe {RECIPE_OF_OPTION[option]} reads it."
        for option in sorted(options.model_fields_set)
        if RECIPE_OF_OPTION.get(option, name) != name
    ]
    if options.append_eos and tokenizer.engine.eos_id is None:
        remarks.append("append_eos has no effect: this tokenizer has no eos_token. Set that override.")
    return Prepared(tokenizer, remarks)


def _build(label: Labeller | None, example: Example, tokenizer: LaneTokenizer, options: GenericOptions) -> list[Draft]:
    sequences = []
    for variant in parts.well_formed(example):
        if not isinstance(variant, Pieces | Chat):
            continue
        if isinstance(variant, Pieces) and example.shape == "text" and len(variant.pieces) == 2:
            sequence = text_pair(tokenizer, variant, automatic=_automatic(variant, options))
        elif label is None or example.shape == "text":
            sequence = _encoded(tokenizer, variant, options)
        else:
            _admit(variant)
            sequence = label(tokenizer, variant, options)
        if label and example.shape == "text":
            parts.train(sequence, [range(len(sequence))])
            sequence.masking = Masking("offsets", trains_all=True)
        _finish(tokenizer, sequence, options)
        sequences.append(sequence)
    is_only_encoded = example.shape == "text" and label is None and not options.append_eos
    _fit(tokenizer, sequences, options, cut_as_tokenizer if is_only_encoded else parts.cut)
    return sequences


def _admit(variant: Pieces | Chat) -> None:
    if isinstance(variant, Pieces):
        if not variant.text_of("answer"):
            raise RowDropped("the answer is empty", "The answer is empty, so there is nothing to train.")
        return
    replies = [message for message in variant.messages[variant.first_target :] if message.role == "assistant"]
    if not replies:
        roles = listing([quote(role) for role in dict.fromkeys(message.role for message in variant.messages)])
        found = f"Its roles are {roles}" if roles else "It has no messages"
        message = f"The chat has no `assistant` turn to train. {found}. To only encode it, use the recipe plain."
        raise RowDropped("no assistant turn", message, fixes=standard_roles(variant))
    for reply in replies:
        if not any(map(reply.fields.get, ("content", "tool_calls", *REASONING_KEYS))):
            where = f" `{field_name(reply.content_field)}`" if reply.content_field else ""
            raise RowDropped("the answer is empty", f"The reply{where} is empty, so there is nothing to train.")


def _automatic(variant: Pieces | Chat, options: GenericOptions) -> bool:
    return not isinstance(variant, Chat) if options.add_special_tokens is None else options.add_special_tokens


def _encoded(tokenizer: LaneTokenizer, variant: Pieces | Chat, options: GenericOptions) -> Draft:
    return parts.encode_whole(tokenizer, parts.start(tokenizer, variant), automatic=_automatic(variant, options))


def _by_offsets(tokenizer: LaneTokenizer, variant: Pieces | Chat, options: GenericOptions) -> Draft:
    sequence = _encoded(tokenizer, variant, options)
    if isinstance(variant, Chat) and options.mask_source == "generation-tags":
        sequence.masking = Masking("generation-tags")
        parts.train(sequence, [sequence.overlapping(*span) for span in tokenizer.locate(variant).generation_spans])
    else:
        sequence.masking = Masking("offsets")
        parts.train(sequence, [reply.with_closer for reply in parts.target_replies(tokenizer, sequence)])
    return sequence


def _by_lengths(tokenizer: LaneTokenizer, variant: Pieces | Chat, options: GenericOptions) -> Draft:
    sequence = _encoded(tokenizer, variant, options)
    sequence.masking = Masking("lengths")
    replies = [reply for reply in sequence.layout.replies if reply.is_target]
    if isinstance(variant, Chat):
        renderer = tokenizer.renderer(variant)
        jobs = [(Job(variant, r.turn, True), Job(variant, r.turn + 1)) for r in replies if r.turn is not None]
        renderer.prepare(job for pair in jobs for job in pair)
        # A chat that opens with a reply has no prompt to render.
        prefixes = [(renderer.text(prompt) if prompt.stop else "", renderer.text(through)) for prompt, through in jobs]
    else:
        prefixes = [(sequence.text[: reply.start], sequence.text[: reply.end]) for reply in replies]
    automatic = len(sequence.inserted)
    lengths = [[automatic + parts.encoded_length(tokenizer, sequence, text) for text in pair] for pair in prefixes]
    parts.train(sequence, [range(start, end) for start, end in lengths])
    return sequence


def _by_parts(tokenizer: LaneTokenizer, variant: Pieces | Chat, options: GenericOptions) -> Draft:
    if isinstance(variant, Chat):
        sequence, stretches = _message_by_message(tokenizer, variant)
    else:
        sequence = parts.start(tokenizer, variant)
        edges = [
            0,
            *(edge for reply in sequence.layout.replies for edge in (reply.start, reply.end)),
            len(sequence.text),
        ]
        stretches = [(start, end, bool(at % 2)) for at, (start, end) in enumerate(pairwise(edges))]
    sequence.masking = Masking("parts", per_turn=isinstance(variant, Chat))
    trained = []
    for index, (start, end, is_answer) in enumerate(stretches):
        wrapped = options.completion_add_special_tokens if is_answer else index == 0 and _automatic(variant, options)
        positions = parts.encode_part(tokenizer, sequence, start, end, prefix=wrapped, suffix=wrapped)
        trained += [positions] * is_answer
    parts.train(sequence, trained)
    return sequence


def _message_by_message(tokenizer: LaneTokenizer, chat: Chat) -> tuple[Draft, list[tuple[int, int, bool]]]:
    layouts, dropped, stretches, start = [], [], [], 0
    for turn, message in enumerate(chat.messages):
        try:
            alone = tokenizer.locate(
                replace(chat, messages=(message,), tools=None if turn else chat.tools, first_target=0)
            )
        except RenderError as error:
            if error.kind not in ("rejected", "crashed"):
                raise
            reason = f"{str(error).rstrip('.')} (the recipe separate gives it message {turn + 1} alone)"
            raise RenderError(reason, error.kind) from error
        is_target = message.role == "assistant" and turn >= chat.first_target
        segments = [s if s.turn is None else s._replace(turn=turn) for s in alone.layout.segments]
        replies = [reply._replace(turn=turn, is_target=is_target) for reply in alone.layout.replies]
        layouts.append(replace(alone.layout, segments=tuple(segments), replies=tuple(replies)))
        dropped += [chunk if chunk.turn is None else chunk._replace(turn=turn) for chunk in alone.dropped]
        stretches.append((start, start := start + len(alone.layout.text), is_target))
    return Draft(chat.name, concatenated(layouts), chat=chat, dropped=tuple(dropped)), stretches


def _by_marker(tokenizer: LaneTokenizer, variant: Pieces | Chat, options: GenericOptions) -> Draft:
    if options.response_marker is None:
        raise InspectorError("The recipe marker needs the option response_marker: the text that precedes each answer.")
    sequence = _encoded(tokenizer, variant, options)
    sequence.masking = Masking("marker")
    response = tokenizer.encode(options.response_marker).ids
    opened = [at + len(response) for at in parts.find_runs(sequence.ids, response)]
    closed: list[int] = []
    if options.instruction_marker is None:
        opened = opened[-1:]
        if sequence.chat:
            sequence.layout = sequence.layout.with_targets(reply.turn for reply in sequence.layout.replies[-1:])
    elif not (closed := parts.find_runs(sequence.ids, tokenizer.encode(options.instruction_marker).ids)):
        sequence.amend_masking(missing_marker=options.instruction_marker)
    if not opened:
        sequence.amend_masking(missing_marker=options.response_marker)
    parts.train(sequence, [range(start, next((at for at in closed if at >= start), len(sequence))) for start in opened])
    return sequence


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


def _fit(tokenizer: LaneTokenizer, sequences: list[Draft], options: GenericOptions, cut: Cutter) -> None:
    limit, longest = tokenizer.lane.max_length, max(map(len, sequences))
    if limit is not None and longest > limit and options.overflow == "drop":
        message = f"The row has {longest:,} tokens, the limit is {limit:,}, and longer rows are dropped."
        raised = higher_limit(sequences, "max_length = {}")
        raise RowDropped("over the length limit", message, fixes=[raised], sequences=sequences)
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
    Recipe(name, summary, GenericOptions, partial(_build, label), prepare=partial(_prepare, name), fixes=fixes)
    for name, label, summary in [
        ("plain", None, "Encode only; nothing is trained"),
        ("offsets", _by_offsets, "Encode once; train the tokens that overlap an answer"),
        ("joint", _by_lengths, "Encode once; mask as many ids as the prompt has alone"),
        ("separate", _by_parts, "Encode each part alone and join the ids"),
        ("marker", _by_marker, "Train what follows a marker's ids"),
    ]
]
