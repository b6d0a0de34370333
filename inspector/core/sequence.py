"""Ids and labels as parallel arrays, tied to a layout."""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from itertools import compress
from operator import eq
from types import MappingProxyType
from typing import Literal, NamedTuple, TypeVar

from inspector.core.engine import Engine
from inspector.core.example import Chat
from inspector.core.layout import Layout, Reply
from inspector.core.measurement import SourceText
from inspector.core.rendering import Chunk, Departure, ReplyRendering
from inspector.core.targets import Target

IGNORED = -100
Insertion = Literal["automatic", "appended", "padding"]
"""Why a token that stands for no text is there: `add_special_tokens`, the recipe's own doing, or padding."""
Source = Literal["text", "words"]
"""What was handed to the tokenizer: text, or a list of strings, each of which is a segment."""
GUESSED_FORMAT = "guessed"
"""The `own_format` that a trainer cuts out of the Jinja template."""
_CLOSING_TAGS = 12
T = TypeVar("T")


class Masking(NamedTuple):
    """What was meant to be trained and how, so that rules can tell a fault from a choice."""

    method: Literal["offsets", "lengths", "parts", "marker", "generation-tags", "spans", "given", "none"]
    """`lengths` counts a prefix's ids; `parts` encodes pieces apart; `spans` are the row's own; `none`: no labels."""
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
    """False for given labels that are no next-token targets: a masked model's, or tags."""


class Recovery(NamedTuple):
    """What reading the turns off a document's ids showed."""

    why_no_roles: str | None = None
    departures: tuple[Departure, ...] | None = None
    """Where the text between messages is not the template's. None if the two cannot be compared."""
    starts_inside: bool = False
    """It begins in the middle of a chat."""
    ends_inside: bool = False
    """It ends in the middle of a turn, or with no reply to its last one."""
    is_cut: bool = False
    """It ends inside a turn, where the batch shows a length limit to be the cause."""
    header_ids: tuple[int, ...] = ()
    """Of the header before its last reply."""


class EncodedPart(NamedTuple):
    """The tokens that one call of a run's tokenizer gave, with those that were cut off."""

    tokens: range
    source: SourceText


class Tokens:
    """What can be read off a sequence, finished or still being built.

    The arrays hold the row before any cut; `cut` names the positions that the model does not get.
    """

    layout: Layout
    ids: Sequence[int]
    starts: Sequence[int]
    ends: Sequence[int]
    labels: Sequence[int] | None
    masking: Masking | None
    """None where nothing is trained: the text is only encoded."""
    inserted: Mapping[int, Insertion]
    cut: Set[int]
    target: Target | None
    """What is trained, where that is no next token. There are then no labels and no masking."""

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

    def kept(self, values: Sequence[T]) -> list[T]:
        """One of the arrays as the trainer gets it."""
        return [value for at, value in enumerate(values) if at not in self.cut] if self.cut else [*values]

    @property
    def kept_length(self) -> int:
        return len(self.ids) - len(self.cut)

    @property
    def trains(self) -> bool:
        return self.masking is not None or self.target is not None

    @property
    def trained_count(self) -> int:
        if self.target:
            return sum(at not in self.cut for at in self.target.trained or ())
        labels = self.kept(self.labels or ())
        return len(labels) - labels.count(IGNORED)

    @property
    def aligned_labels(self) -> Sequence[int]:
        """Each target at its own position, however the labels were given."""
        labels = self.labels or ()
        return (IGNORED, *labels[:-1]) if self.masking and self.masking.label_shift else labels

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


@dataclass(frozen=True, eq=False)
class TokenSequence(Tokens):
    name: str
    layout: Layout
    ids: tuple[int, ...]
    starts: tuple[int, ...]
    ends: tuple[int, ...]
    labels: tuple[int, ...] | None = None
    masking: Masking | None = None
    inserted: Mapping[int, Insertion] = field(default_factory=lambda: MappingProxyType({}))
    cut: frozenset[int] = frozenset()
    joins: tuple[int, ...] = ()
    """Where in the text two separately encoded parts meet, in order."""
    attention_mask: tuple[int, ...] | None = None
    token_type_ids: tuple[int, ...] | None = None
    position_ids: tuple[int, ...] | None = None
    decoder_input_ids: tuple[int, ...] | None = None
    """What a decoder reads while it is trained towards these ids."""
    chat: Chat | None = None
    own_format: str | None = None
    """The name of the trainer's own chat format, if that wrote the text and not a Jinja template."""
    renderings: tuple[ReplyRendering, ...] = ()
    dropped: tuple[Chunk, ...] = ()
    """The chat's text that never reached this sequence."""
    overwritten: range | None = None
    """Where the ids of the prompt alone took the place of others, so that the ids are no encoding of the text."""
    media: tuple[range, ...] = ()
    """Runs of one image or audio placeholder."""
    recovery: Recovery | None = None
    """Only where the turns were read off the text, and are not those that it was written from."""
    source: Source | None = None
    """If known, the text is what was encoded and the arrays hold all of it. Otherwise it is what the ids spell."""
    parts: tuple[EncodedPart, ...] = ()
    generated_from: int | None = None
    """Where the tokens start that the model wrote itself."""
    packed: tuple[tuple[int, "TokenSequence"], ...] = ()
    """If it holds several documents: where each begins, and that stretch as a sequence of its own."""
    target: Target | None = None

    @property
    def marks_trained(self) -> bool:
        """Some of its tokens are trained, or could be, and others not."""
        return self.labels is not None or (self.target is not None and self.target.trained is not None)

    @property
    def is_cut(self) -> bool:
        """By a limit. Without a source, `cut` can name only a last target that the model never reads."""
        return bool(self.cut) and self.source is not None

    @property
    def documents(self) -> list[range]:
        """Without padding."""
        if self.packed:
            return [range(at + own.start, at + own.stop) for at, part in self.packed for own in part.documents]
        start, stop = 0, len(self)
        while start < stop and self.inserted.get(stop - 1) == "padding":
            stop -= 1
        while start < stop and self.inserted.get(start) == "padding":
            start += 1
        return [range(start, stop)]


def labels_naming(ids: Sequence[int], labels: Sequence[int]) -> int:
    """How many labels equal the id at their place."""
    same = [*compress(labels, map(eq, ids, labels))]
    return len(same) - same.count(IGNORED)


class ReplyTokens(NamedTuple):
    reply: Reply
    tokens: range
    closer: int | None
    """The position of the token that ends the reply."""

    @property
    def with_closer(self) -> range:
        return range(self.tokens.start, max(self.tokens.stop, 0 if self.closer is None else self.closer + 1))


def reply_tokens(sequence: Tokens, engine: Engine, reply: Reply) -> ReplyTokens:
    ids = sequence.ids
    tokens = sequence.overlapping(reply.start, reply.end)
    if not tokens:
        # An empty reply stands before the end token that follows it, not after.
        at = tokens.start
        while at and sequence.starts[at - 1] >= reply.start and ids[at - 1] not in engine.wrapping.prefix[:at]:
            at -= 1
        tokens = range(at, at)

    if reply.is_open:
        return ReplyTokens(reply, tokens, None)
    # Where a template closes only tool calls, their end token is taken for a part of them.
    if tokens and ids[tokens[-1]] == engine.eos_id and not sequence.layout.segment_at(sequence.starts[tokens[-1]]):
        return ReplyTokens(reply, tokens, tokens[-1])

    def first_with_text(positions: range) -> int | None:
        return next((at for at in positions if engine.text(ids[at]).strip()), None)

    after = first_with_text(range(tokens.stop, len(ids)))
    if after is not None and sequence.inserted.get(after) != "padding":
        # A trainer may teach the end token at a position that holds another id.
        taught = next((at for at in range(tokens.stop, after) if sequence.label(at) in engine.marker_ids), after)
        if ids[taught] in engine.marker_ids or sequence.label(taught) in engine.marker_ids:
            return ReplyTokens(reply, tokens, _end_of_closing_tags(sequence, engine, taught))
    last = first_with_text(tokens[::-1])
    ends_itself = last is not None and ids[last] in engine.special_ids and ids[last] in engine.marker_ids
    return ReplyTokens(reply, tokens, last if ends_itself else None)


def _end_of_closing_tags(sequence: Tokens, engine: Engine, first: int) -> int:
    """Some templates close a reply with tags spelt as a marker and a word, and only then with the end token."""
    ids = sequence.ids
    if ids[first] == engine.eos_id or ids[first] not in ids[first + 1 : first + _CLOSING_TAGS]:
        return first
    for at in range(first + 1, min(first + _CLOSING_TAGS, len(ids))):
        if ids[at] == engine.eos_id and not engine.marker_ids.issuperset(ids[first:at]):
            return at
        if not engine.text(ids[at]).strip() or sequence.layout.segment_at(sequence.starts[at]):
            break
    return first


def last_added_before(sequence: Tokens, engine: Engine, position: int) -> int | None:
    """The last added token that the text has before `position`, and that matches whatever stands beside it."""
    added = engine.added
    for at in range(sequence.overlapping(position, position).start - 1, -1, -1):
        flags = added.get(sequence.ids[at])
        is_firm = flags and flags.special and not (flags.single_word or flags.normalized)
        if (
            flags
            and is_firm
            and at not in sequence.inserted
            and sequence.text.startswith(flags.content, sequence.starts[at])
        ):
            return at
    return None
