"""Finds the messages of a plain chat from what its template writes around any chat with the same roles.

That spares each row of a dataset its own marked rendering. A row is only taken to fit if its whole rendering is that
text with the messages in between, to the letter.
"""

import threading
from collections.abc import Hashable

from cachetools import LRUCache

from inspector.core.example import Chat, Message
from inspector.core.layout import Segment
from inspector.core.rendering import whole
from inspector.templates.marks import MARK, mark, tags_in
from inspector.templates.renderer import Renderer

_MOST_CHARACTERS = 20_000
_GAPS = LRUCache[Hashable, tuple[str, ...]](256)
_LOCK = threading.Lock()


def is_plain(chat: Chat, template: str) -> bool:
    """Each message is one text, with nothing in it at which a template might trim or split it."""
    tags = tags_in(template)
    for message in chat.messages:
        text = message.fields.get("content")
        if len(message.fields) != 2 or "role" not in message.fields or not isinstance(text, str):
            return False
        if not text or text != text.strip() or tags.search(text):
            return False
    return not (chat.tools or chat.template_args)


def plain_segments(renderer: Renderer, chat: Chat, text: str) -> list[Segment] | None:
    """Of a plain chat whose rendering is `text`. None if it does not fit."""
    roles = tuple(message.role for message in chat.messages)
    if not (gaps := _gaps(renderer, roles)):
        return None
    segments, expected, end = [], list[str](), 0
    for turn, (message, role, gap) in enumerate(zip(chat.messages, roles, gaps, strict=False)):
        content, start = message.fields["content"], end + len(gap)
        end = start + len(content)
        segments.append(Segment(start, end, role, turn, message.content_field))
        expected += gap, content
    return segments if "".join([*expected, gaps[-1]]) == text else None


def _gaps(renderer: Renderer, roles: tuple[str, ...]) -> tuple[str, ...]:
    """The text before, between and after the messages. Nothing unless each is written once, and in order."""
    key = renderer.checksum, hash(roles)
    with _LOCK:
        if (known := _GAPS.get(key)) is not None:
            return known
    marks = [mark(turn, closes=False) for turn in range(len(roles))]
    messages = (Message({"role": role, "content": text}) for role, text in zip(roles, marks, strict=True))
    text = renderer.attempt(whole(Chat("probe", tuple(messages))))
    # A template that ran out of time may render when the machine is less busy.
    if text is None:
        return ()
    gaps = tuple(MARK.split(text)[::3])
    fits = len(text) <= _MOST_CHARACTERS and [found[0] for found in MARK.finditer(text)] == marks
    with _LOCK:
        return _GAPS.setdefault(key, gaps if fits else ())
