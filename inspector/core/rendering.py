"""What is asked of a chat template, and what its renderings show."""

from typing import NamedTuple

from inspector.core.example import Chat
from inspector.core.fields import FieldPath


class RenderError(Exception):
    def __init__(self, reason: str, kind: str) -> None:
        super().__init__(reason)
        self.kind = kind
        """`absent`, `syntax`, `rejected` (the template called `raise_exception`), `crashed`, `empty` or `limit`."""


class RenderJob(NamedTuple):
    chat: Chat
    stop: int
    """How many of the messages to render."""
    add_generation_prompt: bool = False


def whole(chat: Chat, *, add_generation_prompt: bool = False) -> RenderJob:
    return RenderJob(chat, len(chat.messages), add_generation_prompt)


class ReplyRendering(NamedTuple):
    """An examined assistant turn. A rendering is None where the template refuses that part of the chat."""

    number: int
    prompt: str | None
    """The messages before it, with the generation prompt."""
    through: str | None
    """The messages up to and including it."""
    missing_header: str = ""
    """Text that stands before the reply, and that the generation prompt should have added."""


class Chunk(NamedTuple):
    """A stretch of one field that gets its own pair of marks."""

    turn: int | None
    """None for the row's tools."""
    path: FieldPath
    part: str
    value: str
    """The whole field."""
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.value[self.start : self.end]


class Departure(NamedTuple):
    """A place where ids have other text between two messages than the template writes."""

    start: int
    found: str
    expected: str
    is_opening: bool = False
    """The chat lacks the system turn that the template adds, as its later half would."""
