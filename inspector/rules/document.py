"""One document of a batch, with the facts that several rules need worked out once."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Final

from inspector.core.batch import Batch
from inspector.core.engine import Engine
from inspector.core.finding import Finding
from inspector.core.layout import Segment
from inspector.core.overlap import shared_prefix
from inspector.core.printable import count, quote
from inspector.core.sequence import IGNORED, Masking, Recovery, ReplyTokens, TokenSequence, reply_tokens

REPLY_ROLES = ("answer", "assistant")
_NO_MASKING, _NO_RECOVERY = Masking("none"), Recovery()


def documents_of(batch: Batch) -> list["Document"]:
    parts = (part for sequence in batch.sequences for part in sequence.packed or [(0, sequence)])
    return [Document(batch, part, start, number) for number, (start, part) in enumerate(parts)]


class Document:
    """A whole sequence, or one stretch of a packed one."""

    def __init__(self, batch: Batch, sequence: TokenSequence, start: int = 0, number: int = 0) -> None:
        """`sequence` is the document alone, so that its positions count from 0."""
        self.batch: Final = batch
        self.sequence: Final = sequence
        self.start: Final = start
        self.number: Final = number
        self.example: Final = batch.example
        self.tokenizer: Final = batch.tokenizer
        self.engine: Final = batch.tokenizer.engine
        self.masking: Final = sequence.masking or _NO_MASKING
        self.recovery: Final = sequence.recovery or _NO_RECOVERY
        self.has_source: Final = sequence.source is not None
        """It is known what was encoded, so also which tokens were cut off, and which are padding."""
        self.has_source_text: Final = sequence.source == "text"
        self.has_source_words: Final = sequence.source == "words"
        self.has_own_turns: Final = self.has_source and sequence.recovery is None
        """Its chat and segments are those that its text was written from, and were not read off it."""
        self.has_given_labels: Final = self.masking.method == "given"
        """How the labels were made is not known, so they can be anything."""

    @property
    def whole(self) -> TokenSequence:
        """The sequence that it is a part of."""
        packed = (own for own in self.batch.sequences if own.packed and own.name == self.sequence.name)
        return next(packed, self.sequence)

    def placed(self, finding: Finding, rule: str = "") -> Finding:
        """With its tokens counted in the whole sequence."""
        tokens = finding.tokens
        moved = range(tokens.start + self.start, tokens.stop + self.start) if tokens is not None else None
        return replace(finding, rule=rule, sequence=self.sequence.name, tokens=moved, documents=(self.number,))

    @property
    def is_fragment(self) -> bool:
        """The rest of one turn that began in another sequence."""
        return self.recovery.starts_inside and self.sequence.chat is None

    @property
    def is_prompt(self) -> bool:
        """It holds no answer: the model writes that itself, or its decoder gets it."""
        is_unanswered = self.sequence.masking == _NO_MASKING and not self.targets and self.example.shape != "text"
        return is_unanswered or self.batch.task == "prompt"

    @property
    def is_asked(self) -> bool:
        """The model gets it at inference: to write on from, or to score the choice that ends it."""
        task = self.batch.task
        return self.sequence.masking is None and (task == "prompt" or (task == "choice" and bool(self.replies)))

    @cached_property
    def labels(self) -> Sequence[int]:
        return self.sequence.aligned_labels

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
        return [at for at in self.engine.marker_positions(self.sequence.ids) if at not in self.sequence.inserted]

    @cached_property
    def added_in_content(self) -> list[int]:
        """Those of `added_positions` that may stand in the row's own text. The rest are the template's."""
        starts, ends, segments = self.sequence.starts, self.sequence.ends, self.sequence.layout.segments
        segment_ends = [segment.end for segment in segments]
        return [
            at
            for at in self.added_positions
            if (index := bisect_right(segment_ends, starts[at])) < len(segments)
            and (segments[index].start < ends[at] or segments[index].start <= starts[at])
        ]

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


def spelt(engine: Engine, ids: Sequence[int], limit: int = 6) -> str:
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


def first_parting(document: Document, ours: Sequence[int], theirs: Sequence[int]) -> tuple[int, str, str] | None:
    """The first position at which two encodings differ, and what each has from there on."""
    if [*ours] == [*theirs]:
        return None
    at = shared_prefix(ours, theirs)
    texts = [document.engine.spelling(ids[at : at + 12]) for ids in (ours, theirs)]
    if texts[0][:12] == texts[1][:12]:
        return at, spelt(document.engine, ours[at : at + 3]), spelt(document.engine, theirs[at : at + 3])
    first, second = (
        f"{quote(text, 48)} (from id {ids[at]})" if text else "nothing"
        for text, ids in zip(texts, (ours, theirs), strict=True)
    )
    return at, first, second
