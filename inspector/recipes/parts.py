"""The steps that recipes are made of: encode, join, label, cut and pad."""

from collections.abc import Iterable
from typing import Literal

from inspector.core.example import Chat, Example, Pieces, Variant
from inspector.core.layout import layout_of
from inspector.core.overlap import shared_prefix
from inspector.core.sequence import IGNORED, Insertion, ReplyTokens, last_added_before, reply_tokens
from inspector.recipes.draft import Draft
from inspector.recipes.recipe import RowDropped
from inspector.templates.lane_tokenizer import LaneTokenizer

DECODER_SUFFIX = "-labels"
"""A decoder's sequence has its encoder's name, and then this."""


def well_formed(example: Example) -> tuple[Variant, ...]:
    if example.problem:
        raise RowDropped(example.problem.cause, str(example.problem))
    return example.variants


def start(tokenizer: LaneTokenizer, variant: Pieces | Chat, template: str | None = None) -> Draft:
    """A sequence with its text laid out and no ids yet."""
    if isinstance(variant, Pieces):
        return Draft(variant.name, layout_of(variant.pieces))
    rendered = tokenizer.locate(variant, template)
    draft = Draft(variant.name, rendered.layout, chat=variant, renderings=rendered.renderings, dropped=rendered.dropped)
    draft.remarks += rendered.approximations
    return draft


def encode_whole(tokenizer: LaneTokenizer, sequence: Draft, *, automatic: bool) -> Draft:
    encode_part(tokenizer, sequence, 0, len(sequence.text), prefix=automatic, suffix=automatic)
    return sequence


def encode_part(
    tokenizer: LaneTokenizer,
    sequence: Draft,
    start: int,
    end: int,
    *,
    prefix: bool = False,
    suffix: bool = False,
) -> range:
    """Encodes text[start:end] alone, with or without each side's automatic tokens. Returns the new positions."""
    first, wrapping = len(sequence), tokenizer.engine.wrapping
    if 0 < start < len(sequence.text) and start not in sequence.joins[-1:]:
        sequence.joins.append(start)
    for token in wrapping.prefix * prefix:
        insert(sequence, token, "automatic", at=start)
    ids, starts, ends = tokenizer.encode(sequence.text[start:end])
    sequence.ids += ids
    sequence.starts += [start + position for position in starts] if start else starts
    sequence.ends += [start + position for position in ends] if start else ends
    if sequence.labels is not None:
        sequence.labels += [IGNORED] * len(ids)
    for token in wrapping.suffix * suffix:
        insert(sequence, token, "automatic", at=end)
    return range(first, len(sequence))


def insert(sequence: Draft, token: int, origin: Insertion, *, at: int | None = None, trained: bool = False) -> int:
    """Adds a last token that stands for no text, at a place in the text or else at its end. Returns its position."""
    at = len(sequence.text) if at is None else at
    sequence.inserted[len(sequence)] = origin
    sequence.ids.append(token)
    sequence.starts.append(at)
    sequence.ends.append(at)
    if sequence.labels is not None:
        sequence.labels.append(token if trained else IGNORED)
    return len(sequence) - 1


def train(sequence: Draft, stretches: Iterable[range]) -> None:
    """Labels these positions with their ids. The first call masks all the others."""
    if sequence.labels is None:
        sequence.labels = [IGNORED] * len(sequence)
    for stretch in stretches:
        sequence.labels[stretch.start : stretch.stop] = sequence.ids[stretch.start : stretch.stop]


def mask(sequence: Draft, positions: Iterable[int]) -> None:
    if sequence.labels is not None:
        for at in positions:
            sequence.labels[at] = IGNORED


def target_replies(tokenizer: LaneTokenizer, sequence: Draft) -> list[ReplyTokens]:
    return [reply_tokens(sequence, tokenizer.engine, reply) for reply in sequence.layout.replies if reply.is_target]


def encoded_length(tokenizer: LaneTokenizer, sequence: Draft, prefix: str) -> int:
    """`len(encode(prefix))`, for a text that mostly opens the sequence's own, which was encoded whole.

    Nothing merges across an added token, so only the text from the last shared one is encoded again.
    """
    anchor = last_added_before(sequence, tokenizer.engine, shared_prefix(prefix, sequence.text))
    if anchor is None:
        return len(tokenizer.encode(prefix, remembers=len(sequence.layout.replies) < 2).ids)
    automatic = sum(at < anchor for at in sequence.inserted)
    return anchor - automatic + len(tokenizer.encode(prefix[sequence.starts[anchor] :]).ids)


def find_runs(ids: list[int], run: list[int]) -> list[int]:
    """Each position at which `run` begins."""
    return [at for at, token in enumerate(ids) if token == run[0] and ids[at : at + len(run)] == run] if run else []


def cut(sequence: Draft, limit: int | None, side: Literal["right", "left"] = "right") -> None:
    if limit is not None and len(sequence) > limit:
        sequence.cut.update(range(limit, len(sequence)) if side == "right" else range(len(sequence) - limit))


def mask_pad_id(tokenizer: LaneTokenizer, sequence: Draft) -> None:
    """As a collator does that cannot tell padding from a real token with the same id."""
    if sequence.labels is None or sequence.masking is None:
        return
    lost = frozenset(at for at, label in enumerate(sequence.labels) if label == tokenizer.engine.pad_id)
    mask(sequence, lost)
    sequence.amend_masking(pad_by_id=True, masked_as_padding=lost)


def cut_inside_wrapping(tokenizer: LaneTokenizer, sequence: Draft, limit: int) -> None:
    """As `truncation=True` does: the text gives way, and automatic tokens at the end stay."""
    stop = len(sequence)
    while sequence.inserted.get(stop - 1) == "automatic" and len(sequence) - stop < len(
        tokenizer.engine.wrapping.suffix
    ):
        stop -= 1
    sequence.cut.update(range(max(stop - (len(sequence) - limit), 0), stop))


def encoded_ids(tokenizer: LaneTokenizer, text: str, *, automatic: bool) -> list[int]:
    wrapping, ids = tokenizer.engine.wrapping, tokenizer.encode(text).ids
    return [*wrapping.prefix, *ids, *wrapping.suffix] if automatic else ids
