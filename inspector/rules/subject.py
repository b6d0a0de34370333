"""What rules look at, with the facts that several of them need worked out once."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from inspector.core.case import Settings
from inspector.core.example import Example
from inspector.core.layout import Segment
from inspector.core.printable import count, quote
from inspector.core.rendering import RenderError
from inspector.core.sequence import IGNORED, Masking, ReplyTokens, TokenSequence, reply_tokens
from inspector.engines import Engine
from inspector.recipes import Recipe, RowDropped
from inspector.templates.lane_tokenizer import LaneTokenizer

REPLY_ROLES = ("answer", "assistant")


@dataclass(frozen=True)
class Row:
    example: Example
    tokenizer: LaneTokenizer
    recipe: Recipe
    options: Settings
    sequences: list[TokenSequence]
    failure: RowDropped | RenderError | None = None

    @property
    def subjects(self) -> list["Subject"]:
        """Made anew each time: a row that kept them would be freed only by the garbage collector."""
        return [Subject(self, sequence) for sequence in self.sequences]

    @property
    def limit(self) -> int | None:
        return self.tokenizer.lane.max_length or self.recipe.default_max_length


@dataclass(frozen=True)
class Subject:
    """One sequence of a row."""

    row: Row
    sequence: TokenSequence

    @property
    def tokenizer(self) -> LaneTokenizer:
        return self.row.tokenizer

    @property
    def engine(self) -> Engine:
        return self.row.tokenizer.engine

    @property
    def masking(self) -> Masking:
        return self.sequence.masking or Masking("none")

    @property
    def was_encoded_here(self) -> bool:
        """False for ready ids and token lists, whose text is not what was encoded."""
        return self.row.example.shape not in ("ids", "tokens")

    @property
    def uses_shipped_template(self) -> bool:
        chat = self.sequence.chat
        return (
            bool(chat)
            and not self.sequence.own_format
            and self.tokenizer.template(chat) == self.tokenizer.shipped_template(chat)
        )

    @cached_property
    def replies(self) -> list[ReplyTokens]:
        return [reply_tokens(self.sequence, self.engine, reply) for reply in self.sequence.layout.replies]

    @cached_property
    def targets(self) -> list[ReplyTokens]:
        return [reply for reply in self.replies if reply.reply.is_target]

    @cached_property
    def trained_replies(self) -> list[ReplyTokens]:
        """Targets of which the model learns something, before any cut."""
        if self.sequence.labels is None:
            return self.targets
        return [
            reply for reply in self.targets if any(map(self.sequence.is_trained, reply.tokens or reply.with_closer))
        ]

    @cached_property
    def added_positions(self) -> list[int]:
        """Where the text matched an added or special token."""
        markers, inserted = self.engine.marker_ids, self.sequence.inserted
        return [at for at, token in enumerate(self.sequence.ids) if token in markers and at not in inserted]

    def segment_at(self, character: int) -> Segment | None:
        return self.sequence.layout.segment_at(character)

    def closer_id(self, closer: int) -> int:
        label = self.sequence.label(closer)
        return self.sequence.ids[closer] if label == IGNORED else label

    def is_blank(self, position: int) -> bool:
        return not self.engine.text(self.sequence.ids[position]).strip()

    def token(self, position: int) -> str:
        """For a message: `·negative` (8357)."""
        return named(self.engine, self.sequence.ids[position])

    def excerpt(self, positions: Iterable[int]) -> str:
        return quote(self.engine.spelling([self.sequence.ids[at] for at in islice(positions, 61)]))


def named(engine: Engine, token: int) -> str:
    return f"{quote(engine.text(token))} ({token})"


def spelt(engine: Engine, ids: list[int], limit: int = 6) -> str:
    """Several tokens, each with its id."""
    rest = f" and {count(len(ids) - limit, 'more token')}" if len(ids) > limit else ""
    return " ".join(named(engine, token) for token in ids[:limit]) + rest if ids else "nothing"


def one(position: int) -> range:
    return range(position, position + 1)


def others(number: int, noun: str, plural: str | None = None) -> str:
    """A closing sentence for a fault that `number` places have, of which the message showed the first."""
    return (
        f" The same holds for {count(number - 1, f'more {noun}', plural and f'more {plural}')}." if number > 1 else ""
    )


def place(segment: Segment | None) -> str:
    if segment is None:
        return "the template's text"
    if segment.turn is None:
        return (
            "the tool list"
            if segment.role == "tools"
            else "the text"
            if segment.role == "pair"
            else f"the {segment.role}"
        )
    return f"message {segment.turn + 1} ({quote(segment.role, 20)})"
