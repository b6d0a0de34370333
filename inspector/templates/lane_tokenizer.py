"""A lane's engine and templates while one example goes through it. It remembers answers, and never changes."""

import time
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar

from inspector.core.access import Access
from inspector.core.budget import budget_under, weight
from inspector.core.case import Lane, Overrides
from inspector.core.engine import Spelt
from inspector.core.example import Chat
from inspector.core.rendering import RenderError, RenderJob
from inspector.engines import Encoded, Engine, Source, derive, load, other_reading
from inspector.engines.agreement import Agreement, ids_under
from inspector.templates import RenderedChat, Renderer, locate

T = TypeVar("T")


class LaneTokenizer:
    def __init__(
        self,
        lane: Lane,
        access: Access,
        loaded: tuple[Engine, Source | None] | None = None,
        changes: tuple[Overrides, ...] = (),
        other: tuple[Engine | None] | None = None,
        agreement: Agreement = Agreement.UNKNOWN,
    ) -> None:
        """For a caller with many examples: `loaded` and `other` are what `load` and `other_reading` gave the lane,
        and `agreement` is how those two engines compare."""
        self.lane, self.access, self._changes, self._other = lane, access, changes, other
        self.engine, self.source = loaded or load(lane, access)
        self._agreement = agreement
        self._clock = time.time()
        self._encoded: dict[str, Encoded] = {}
        self._shared: dict[Hashable, Any] = {}
        self._renderers: dict[str, Renderer] = {}
        self._located: dict[tuple[Chat, str], RenderedChat] = {}

    @property
    def is_as_published(self) -> bool:
        return getattr(self.source, "repo", None) is not None and self.engine.loader == "auto"

    def for_another_example(self) -> "LaneTokenizer":
        """The two share their encodings, since each row has some of the same template text. Renderings stay apart."""
        other = LaneTokenizer(self.lane, self.access, (self.engine, self.source), self._changes, self._other)
        other._agreement, other._encoded, other._clock = self._agreement, self._encoded, self._clock
        other._shared = self._shared
        return other

    def once(self, key: Hashable, work: Callable[[], T]) -> T:
        if key not in self._shared:
            self._shared[key] = work()
        found: T = self._shared[key]
        return found

    def changed(self, overrides: Overrides) -> "LaneTokenizer":
        """As a trainer has it that edits the tokenizer before it starts."""
        loaded = derive(self.engine, overrides), self.source
        return LaneTokenizer(self.lane, self.access, loaded, (*self._changes, overrides), self._other)

    def other_reading(self) -> Engine | None:
        other = self._other[0] if self._other else other_reading(self.lane, self.access)
        for overrides in self._changes:
            other = other and derive(other, overrides)
        return other

    def other_ids(self, text: str) -> list[int]:
        other, own = self.other_reading(), self.encode(text)
        assert other
        if budget := budget_under(self.access.limits):
            budget.spend(encoded=weight(text, len(own.ids)))
        return ids_under(other, self._agreement, text, own)

    def default_start_id(self) -> int | None:
        engine, overrides = self.engine, self.lane.overrides
        # Given add_eos_token alone, transformers rebuilds some post-processors without their start token.
        if overrides.add_bos_token is False or (overrides.add_eos_token is not None and not engine.wrapping.prefix):
            unset = dict.fromkeys(("add_bos_token", "add_eos_token"))
            engine = load(self.lane.edited({"overrides": unset}), self.access)[0]
        return next(iter(engine.wrapping.prefix), None)

    def encode(self, text: str, *, remembers: bool = True) -> Encoded:
        """Without automatic tokens. The result is shared: do not change it."""
        if known := self._encoded.get(text):
            return known
        if budget := budget_under(self.access.limits):
            budget.check_text(self.engine.codec, text)
        encoded = self.engine.codec.encode(text)
        if budget:
            budget.spend(encoded=weight(text, len(encoded.ids)))
        if remembers:
            self._encoded[text] = encoded
        return encoded

    def has_spelt(self, text: str, ids: Sequence[int]) -> bool:
        return isinstance(known := self._encoded.get(text), Spelt) and known.ids == [*ids]

    def encode_ahead(self, texts: Iterable[str]) -> None:
        """Only fills the memory, so no result depends on it."""
        wanted = [text for text in texts if text not in self._encoded]
        encode_all = getattr(self.engine.codec, "encode_all", None)
        if encode_all and not self.access.limits.tokens:
            self._encoded.update(zip(wanted, encode_all(wanted), strict=True))
        for text in wanted:
            self.encode(text)

    def shipped_template(self, chat: Chat | None = None) -> str | None:
        """As transformers chooses among named templates."""
        templates = self.engine.templates
        return templates.get("tool_use" if chat and chat.tools and "tool_use" in templates else "default")

    def template(self, chat: Chat | None = None) -> str | None:
        return self.shipped_template(chat) if self.lane.template is None else self.lane.template

    def renderer(self, chat: Chat | None = None, template: str | None = None) -> Renderer:
        """Of `template`, or else of the lane's own."""
        source = self.template(chat) if template is None else template
        if source is None:
            names = ", ".join(self.engine.templates)
            reason = f"none of its templates ({names}) is the default" if names else "it has no chat template"
            raise RenderError(reason, "absent")
        if source not in self._renderers:
            arguments = self.lane.template_args
            self._renderers[source] = Renderer(source, self.engine.special, arguments, self.access, self._clock)
        return self._renderers[source]

    def render(self, job: RenderJob, template: str | None = None) -> str:
        return self.renderer(job.chat, template).text(job)

    def attempt(self, job: RenderJob, template: str | None = None) -> str | None:
        return self.renderer(job.chat, template).attempt(job)

    def locate(self, chat: Chat, template: str | None = None) -> RenderedChat:
        """Renders the chat and finds its messages and replies."""
        renderer = self.renderer(chat, template)
        key = (chat, renderer.source)
        if key not in self._located:
            self._located[key] = locate(renderer, chat, self.engine.marker_pattern)
        return self._located[key]

    def has_encoded_whole(self, chat: Chat) -> bool:
        """With the lane's own template."""
        rendered = self._located.get((chat, self.template(chat) or ""))
        return rendered is not None and rendered.layout.text in self._encoded
