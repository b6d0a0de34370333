"""What a recipe builds: ids and labels as parallel arrays, tied to a layout."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeVar

from inspector.core.engine import Engine
from inspector.core.example import Chat
from inspector.core.layout import Layout, Reply
from inspector.core.rendering import Chunk, ReplyRendering

IGNORED = -100
Origin = Literal["automatic", "appended", "padding"]
"""Why a token that stands for no text is there: `add_special_tokens`, the recipe's own doing, or padding."""
GUESSED_FORMAT = "guessed"
"""The `own_format` that a trainer cuts out of the Jinja template."""
T = TypeVar("T")


@dataclass
class Masking:
    """What the recipe meant to train and how, so that rules can tell a fault from a choice."""

    method: Literal["offsets", "lengths", "parts", "marker", "generation-tags", "given", "none"]
    """`lengths` counts a prefix's ids; `parts` encodes pieces apart; `none` is a reward model's: no labels."""
    trains_all: bool = False
    other_roles: frozenset[str] = frozenset()
    """Roles that are trained on purpose, besides the replies."""
    missing_marker: str | None = None
    pad_by_id: bool | None = False
    """Whether the collator masks every id that equals the pad id; None if the collator is unknown."""
    masked_as_padding: frozenset[int] = frozenset()
    """Positions that lost their label that way."""
    per_turn: bool = False
    """Each message went through the Jinja template alone."""
    label_shift: int = 0
    """1 where each label names the next position's id."""
    is_causal: bool = True
    """False for given labels that are no next-token targets: a decoder's own, a masked model's, or tags."""


@dataclass
class TokenSequence:
    """The arrays hold the row before any cut; `cut` names the positions that the trainer does not get."""

    name: str
    layout: Layout
    ids: list[int] = field(default_factory=list)
    starts: list[int] = field(default_factory=list)
    ends: list[int] = field(default_factory=list)
    labels: list[int] | None = None
    masking: Masking | None = None
    """None where nothing is trained: the text is only encoded."""
    inserted: dict[int, Origin] = field(default_factory=dict)
    cut: set[int] = field(default_factory=set)
    joins: list[int] = field(default_factory=list)
    """Where in the text two separately encoded parts meet, in order."""
    attention_mask: list[int] | None = None
    token_type_ids: list[int] | None = None
    chat: Chat | None = None
    own_format: str | None = None
    """The name of the trainer's own chat format, if that wrote the text and not a Jinja template."""
    turns: tuple[ReplyRendering, ...] = ()
    dropped: tuple[Chunk, ...] = ()
    """The chat's text that never reached this sequence."""
    overwritten: range | None = None
    """Where the ids of the prompt alone took the place of others, so that the ids are no encoding of the text."""

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def text(self) -> str:
        return self.layout.text

    @property
    def text_positions(self) -> Sequence[int]:
        """Of the tokens that stand for text."""
        everywhere = range(len(self.ids))
        return [at for at in everywhere if at not in self.inserted] if self.inserted else everywhere

    def kept(self, values: list[T]) -> list[T]:
        """One of the arrays as the trainer gets it."""
        return [value for at, value in enumerate(values) if at not in self.cut] if self.cut else values

    @property
    def kept_length(self) -> int:
        return len(self.ids) - len(self.cut)

    @property
    def trained_count(self) -> int:
        labels = self.kept(self.labels or [])
        return len(labels) - labels.count(IGNORED)

    def label(self, position: int) -> int:
        """What the model learns to predict at this position, whatever the cut."""
        at = position - (self.masking.label_shift if self.masking else 0)
        return IGNORED if self.labels is None or at < 0 else self.labels[at]

    def is_trained(self, position: int) -> bool:
        return self.label(position) != IGNORED

    def overlapping(self, start: int, end: int) -> range:
        """The tokens of text[start:end]. A dummy prefix, whose span is empty, goes with the character after it."""
        if start >= end:
            return range(at := self._first_at(start), at)
        first, stop = self._first_at(start), bisect_left(self.starts, end)
        return range(first, max(first, stop))

    def roles(self) -> list[str]:
        """Each token's role: that of the last segment it overlaps, else `template`, or why it was inserted."""
        roles = ["template"] * len(self)
        for segment in self.layout.segments:
            tokens = self.overlapping(segment.start, segment.end)
            roles[tokens.start : tokens.stop] = [segment.role] * len(tokens)
        for at, origin in self.inserted.items():
            roles[at] = origin
        return roles

    def _first_at(self, position: int) -> int:
        at = bisect_right(self.ends, position)
        while at and self.starts[at - 1] == position and at - 1 not in self.inserted:
            at -= 1
        return at


class ReplyTokens(NamedTuple):
    reply: Reply
    tokens: range
    closer: int | None
    """The position of the token that ends the reply."""

    @property
    def with_closer(self) -> range:
        return range(self.tokens.start, max(self.tokens.stop, 0 if self.closer is None else self.closer + 1))


def reply_tokens(sequence: TokenSequence, engine: Engine, reply: Reply) -> ReplyTokens:
    ids = sequence.ids
    tokens = sequence.overlapping(reply.start, reply.end)
    if not tokens:
        # An empty reply stands before the end token that follows it, not after.
        at = tokens.start
        while at and sequence.starts[at - 1] >= reply.start and ids[at - 1] not in engine.wrapping.prefix[:at]:
            at -= 1
        tokens = range(at, at)

    # Where a template closes only tool calls, their end token is taken for a part of them.
    if tokens and ids[tokens[-1]] == engine.eos_id and not sequence.layout.segment_at(sequence.starts[tokens[-1]]):
        return ReplyTokens(reply, tokens, tokens[-1])

    def first_with_text(positions: range) -> int | None:
        return next((at for at in positions if engine.text(ids[at]).strip()), None)

    after = first_with_text(range(tokens.stop, len(ids)))
    if after is not None and sequence.inserted.get(after) != "padding":
        # LLaMA-Factory's `efficient_eos` teaches the end token at a position that holds another id.
        taught = next((at for at in range(tokens.stop, after) if sequence.label(at) in engine.marker_ids), after)
        if ids[taught] in engine.marker_ids or sequence.label(taught) in engine.marker_ids:
            return ReplyTokens(reply, tokens, taught)
    last = first_with_text(tokens[::-1])
    ends_itself = last is not None and ids[last] in engine.special_ids and ids[last] in engine.marker_ids
    return ReplyTokens(reply, tokens, last if ends_itself else None)
