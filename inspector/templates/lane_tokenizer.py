"""A lane's engine and templates while one example goes through it. Recipes and rules share what it has computed."""

import time

from inspector.core.access import Access
from inspector.core.case import Lane, Overrides
from inspector.core.example import Chat
from inspector.core.rendering import RenderError
from inspector.engines import Encoded, Engine, Source, derive, load
from inspector.templates import RenderedChat, Renderer, locate


class LaneTokenizer:
    def __init__(self, lane: Lane, access: Access, loaded: tuple[Engine, Source | None] | None = None) -> None:
        """`loaded` is what `engines.load` gave for this lane, for a caller with many examples."""
        self.lane, self.access = lane, access
        self.engine, self.source = loaded or load(lane, access)
        self.trainer_overrides: list[Overrides] = []
        self.resizes_embeddings = False
        """Set by a trainer that gives every token of the tokenizer an embedding row."""
        self.notes: list[str] = []
        self.compares_loaders = True
        """It costs a second encoding, so an audit turns it off outside a sample."""
        self._clock = time.time()
        self._encoded: dict[str, Encoded] = {}
        self._renderers: dict[str, Renderer] = {}
        self._located: dict[tuple[Chat, str], RenderedChat] = {}

    def note(self, approximation: str) -> None:
        """Says on the lane that something is approximated or left out."""
        if approximation not in self.notes:
            self.notes.append(approximation)

    def change_tokenizer(self, overrides: Overrides) -> None:
        """For a trainer that edits the tokenizer before it starts."""
        self.engine = derive(self.engine, overrides)
        self.trainer_overrides.append(overrides)
        for memory in (self._encoded, self._renderers, self._located):
            memory.clear()

    def encode(self, text: str) -> Encoded:
        """Without automatic tokens. The result is shared: do not change it."""
        if text not in self._encoded:
            self._encoded[text] = self.engine.codec.encode(text)
        return self._encoded[text]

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
            self._renderers[source] = Renderer(source, self.engine.special, arguments, self.access.limits, self._clock)
        return self._renderers[source]

    def locate(self, chat: Chat, template: str | None = None) -> RenderedChat:
        """Renders the chat and finds its messages and replies."""
        rendered = self.locate_ahead(chat, template)
        for approximation in rendered.approximations:
            self.note(approximation)
        return rendered

    def locate_ahead(self, chat: Chat, template: str | None = None) -> RenderedChat:
        """Leaves no note, since the recipe may never ask for it."""
        renderer = self.renderer(chat, template)
        key = (chat, renderer.source)
        if key not in self._located:
            self._located[key] = locate(renderer, chat, self.engine.marker_pattern)
        return self._located[key]

    def has_encoded_whole(self, chat: Chat) -> bool:
        """With the lane's own template and tokenizer."""
        rendered = self._located.get((chat, self.template(chat) or ""))
        return rendered is not None and rendered.layout.text in self._encoded and not self.trainer_overrides
