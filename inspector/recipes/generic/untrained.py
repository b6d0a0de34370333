"""Inputs that are only encoded: text pairs and token lists."""

from collections.abc import Callable
from itertools import accumulate
from typing import Literal

from inspector.core.example import Piece, Pieces, TokenList
from inspector.core.layout import layout_of
from inspector.core.printable import listing, quote
from inspector.recipes import parts
from inspector.recipes.draft import Draft
from inspector.templates.lane_tokenizer import LaneTokenizer


def text_pair(tokenizer: LaneTokenizer, variant: Pieces, *, automatic: bool) -> Draft:
    sequence = parts.start(tokenizer, variant)
    segments = sequence.layout.segments
    return wrapped(
        tokenizer, sequence, [s.end for s in segments], automatic, lambda side: _encode(tokenizer, sequence, side)
    )


def cut_as_tokenizer(sequence: Draft, limit: int | None, side: Literal["right", "left"]) -> None:
    """As `truncation=True` does: automatic tokens stay, and of two texts the longer gives way first."""
    if limit is None or len(sequence) <= limit or len(sequence.inserted) > limit:
        parts.cut(sequence, limit, side)
        return
    room, seam = limit - len(sequence.inserted), sequence.layout.segments[0].end
    is_pair, texts = sequence.layout.segments[-1].role == "pair", sequence.text_positions
    first = [at for at in texts if not is_pair or sequence.starts[at] < seam]
    shorter, longer = sorted([first, [*texts[len(first) :]]], key=len)
    share = min(len(shorter), room // 2)
    for positions, kept in ((shorter, share), (longer, room - share)):
        sequence.cut.update(positions[kept:] if side == "right" else positions[: len(positions) - kept])


def token_list(tokenizer: LaneTokenizer, variant: TokenList, *, automatic: bool) -> list[Draft]:
    """The three things that a list of strings can mean to a tokenizer."""
    sides = [variant.tokens] if variant.pair is None else [variant.tokens, variant.pair]
    texts = [(_joined(tokenizer, side),) for side in sides]
    as_words = _reading(tokenizer, "as-words", sides, automatic, looked_up=False)
    as_tokens = _reading(tokenizer, "as-tokens", sides, automatic, looked_up=True)
    if unknown := [quote(word) for side in sides for word in side if tokenizer.engine.token_id(word) is None]:
        fate = "are left out" if tokenizer.engine.unk_id is None else "become the unknown id"
        as_tokens.remarks.append(
            f"Under as-tokens, items that are not in the vocabulary {fate}: {listing(unknown, 5)}."
        )
    return [as_words, as_tokens, _reading(tokenizer, "as-text", [*texts], automatic, looked_up=False)]


def _joined(tokenizer: LaneTokenizer, words: tuple[str, ...]) -> str:
    ids = [token for word in words if (token := tokenizer.engine.token_id(word)) is not None]
    return tokenizer.engine.codec.decode(ids) if len(ids) == len(words) else " ".join(words)


def _reading(
    tokenizer: LaneTokenizer, name: str, sides: list[tuple[str, ...]], automatic: bool, *, looked_up: bool
) -> Draft:
    pieces = [
        Piece(word, role, (key, index) if name != "as-text" else None)
        for side, role, key in zip(sides, ("text", "pair"), ("tokens", "pair"), strict=False)
        for index, word in enumerate(side)
    ]
    sequence = Draft(name, layout_of(pieces), source="words")
    firsts = [*accumulate(map(len, sides), initial=0)]

    def encode_side(side: int) -> None:
        for index in range(firsts[side], firsts[side + 1]):
            (_look_up if looked_up else _encode)(tokenizer, sequence, index)

    return wrapped(tokenizer, sequence, [*accumulate(len("".join(side)) for side in sides)], automatic, encode_side)


def _encode(tokenizer: LaneTokenizer, sequence: Draft, segment: int) -> None:
    parts.encode_part(tokenizer, sequence, *sequence.layout.segments[segment][:2])


def _look_up(tokenizer: LaneTokenizer, sequence: Draft, segment: int) -> None:
    start, end = sequence.layout.segments[segment][:2]
    found = tokenizer.engine.token_id(sequence.text[start:end])
    if (token := tokenizer.engine.unk_id if found is None else found) is not None:
        sequence.ids.append(token)
        sequence.starts.append(start)
        sequence.ends.append(end)


def wrapped(
    tokenizer: LaneTokenizer,
    sequence: Draft,
    side_ends: list[int],
    automatic: bool,
    encode_side: Callable[[int], None],
) -> Draft:
    """Sets one or two sides among the tokenizer's automatic tokens."""
    wrapping, is_pair = tokenizer.engine.wrapping, len(side_ends) == 2
    single: list[int | str] = [*wrapping.prefix, "A", *wrapping.suffix]
    layout = wrapping.pair_layout if is_pair else [(item, 0) for item in single]
    types: list[int] = []
    done = 0
    for item, kind in layout:
        if isinstance(item, str):
            encode_side(side := "AB".index(item))
            done = side_ends[side]
        elif automatic:
            parts.insert(sequence, item, "automatic", at=done)
        types += [kind] * (len(sequence) - len(types))
    sequence.token_type_ids = types if is_pair else None
    return sequence
