"""A sequence while a recipe builds it. Nothing outside the recipe sees one."""

from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

from inspector.core.batch import Remark
from inspector.core.example import Chat
from inspector.core.layout import Layout
from inspector.core.rendering import Chunk, ReplyRendering
from inspector.core.sequence import Insertion, Masking, Source, Tokens, TokenSequence
from inspector.core.targets import Target


@dataclass
class Draft(Tokens):
    """Its fields mean what those of `TokenSequence` do."""

    name: str
    layout: Layout
    ids: list[int] = field(default_factory=list)
    starts: list[int] = field(default_factory=list)
    ends: list[int] = field(default_factory=list)
    labels: list[int] | None = None
    masking: Masking | None = None
    inserted: dict[int, Insertion] = field(default_factory=dict)
    cut: set[int] = field(default_factory=set)
    joins: list[int] = field(default_factory=list)
    attention_mask: list[int] | None = None
    token_type_ids: list[int] | None = None
    chat: Chat | None = None
    own_format: str | None = None
    renderings: tuple[ReplyRendering, ...] = ()
    dropped: tuple[Chunk, ...] = ()
    overwritten: range | None = None
    source: Source = "text"
    target: Target | None = None
    remarks: list[Remark] = field(default_factory=list)

    def amend_masking(self, **changes: Any) -> None:
        self.masking = self.masking and self.masking._replace(**changes)

    def finished(self) -> TokenSequence:
        return TokenSequence(
            self.name,
            self.layout,
            tuple(self.ids),
            tuple(self.starts),
            tuple(self.ends),
            _frozen(self.labels),
            self.masking,
            MappingProxyType(dict(self.inserted)),
            frozenset(self.cut),
            tuple(self.joins),
            _frozen(self.attention_mask),
            _frozen(self.token_type_ids),
            chat=self.chat,
            own_format=self.own_format,
            renderings=self.renderings,
            dropped=self.dropped,
            overwritten=self.overwritten,
            source=self.source,
            target=self.target,
        )


def _frozen(values: list[int] | None) -> tuple[int, ...] | None:
    return None if values is None else tuple(values)
