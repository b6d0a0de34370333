"""The ways in which a usual script finds what to train."""

from dataclasses import replace
from itertools import pairwise

from inspector.core.errors import InspectorError
from inspector.core.example import Chat, Pieces
from inspector.core.layout import concatenated
from inspector.core.rendering import RenderError, RenderJob
from inspector.core.sequence import Masking
from inspector.recipes import parts, sanitizing
from inspector.recipes.draft import Draft
from inspector.recipes.generic.options import GenericOptions
from inspector.templates.lane_tokenizer import LaneTokenizer


def has_automatic(variant: Pieces | Chat, options: GenericOptions) -> bool:
    return not isinstance(variant, Chat) if options.add_special_tokens is None else options.add_special_tokens


def encoded(tokenizer: LaneTokenizer, variant: Pieces | Chat, options: GenericOptions) -> Draft:
    sequence = parts.start(tokenizer, variant)
    if has_automatic(variant, options):
        return parts.encode_whole(tokenizer, sequence, automatic=True)
    return sanitizing.encode_chat(tokenizer, sequence, has_mask=options.mask_source == "generation-tags")


def by_offsets(tokenizer: LaneTokenizer, variant: Pieces | Chat, options: GenericOptions) -> Draft:
    sequence = encoded(tokenizer, variant, options)
    if isinstance(variant, Chat) and options.mask_source == "generation-tags":
        sequence.masking = Masking("generation-tags")
        parts.train(sequence, [sequence.overlapping(*span) for span in tokenizer.locate(variant).generation_spans])
    else:
        sequence.masking = Masking("offsets")
        parts.train(sequence, [reply.with_closer for reply in parts.target_replies(tokenizer, sequence)])
    return sequence


def by_lengths(tokenizer: LaneTokenizer, variant: Pieces | Chat, options: GenericOptions) -> Draft:
    sequence = encoded(tokenizer, variant, options)
    sequence.masking = Masking("lengths")
    replies = [reply for reply in sequence.layout.replies if reply.is_target]
    if isinstance(variant, Chat):
        jobs = [
            (RenderJob(variant, r.turn, True), RenderJob(variant, r.turn + 1)) for r in replies if r.turn is not None
        ]
        # A chat that opens with a reply has no prompt to render.
        texts = tokenizer.renderer(variant).texts([job for pair in jobs for job in pair if job.stop])
        prefixes = ((next(texts) if prompt.stop else "", next(texts)) for prompt, _ in jobs)
    else:
        prefixes = ((sequence.text[: reply.start], sequence.text[: reply.end]) for reply in replies)
    automatic = len(sequence.inserted)
    lengths = [[automatic + parts.encoded_length(tokenizer, sequence, text) for text in pair] for pair in prefixes]
    if isinstance(variant, Chat) and not automatic and sanitizing.is_on(tokenizer, variant):
        lengths = [
            [len(sanitizing.encoding(tokenizer, job)[1].ids) if job.stop else 0 for job in pair] for pair in jobs
        ]
    parts.train(sequence, [range(start, end) for start, end in lengths])
    return sequence


def by_parts(tokenizer: LaneTokenizer, variant: Pieces | Chat, options: GenericOptions) -> Draft:
    if isinstance(variant, Chat):
        sequence, stretches = _message_by_message(tokenizer, variant)
        if sanitizing.is_on(tokenizer, variant):
            sequence.remarks.append(f"{sanitizing.SETTING} is not applied by the recipe separate.")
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
        wrapped = options.completion_add_special_tokens if is_answer else index == 0 and has_automatic(variant, options)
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
        layouts.append(alone.layout._replace(segments=tuple(segments), replies=tuple(replies)))
        dropped += [chunk if chunk.turn is None else chunk._replace(turn=turn) for chunk in alone.dropped]
        stretches.append((start, start := start + len(alone.layout.text), is_target))
    return Draft(chat.name, concatenated(layouts), chat=chat, dropped=tuple(dropped)), stretches


def by_marker(tokenizer: LaneTokenizer, variant: Pieces | Chat, options: GenericOptions) -> Draft:
    if options.response_marker is None:
        raise InspectorError("The recipe marker needs the option response_marker: the text that precedes each answer.")
    sequence = encoded(tokenizer, variant, options)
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
