"""Finds a chat's fields in its rendering without searching for their text.

Each field is wrapped in a pair of marks and the chat is rendered again. Marks are digits, so they survive escaping and
changes of case, and they stand inside a field's outer whitespace, so a template trims as it would without them.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from inspector.core.engine import any_of
from inspector.core.example import Chat, Message
from inspector.core.fields import FieldPath, strings, with_values
from inspector.core.layout import Segment
from inspector.core.overlap import shared_prefix, shared_suffix
from inspector.core.rendering import Chunk

_NONCE = "90817263"
MARK = re.compile(rf"{_NONCE}(\d{{7}})([01])4")
_TAG = re.compile(r"</?[\w|｜▁:.-]{1,40}>|\[/?[A-Z_]{2,30}\]")
REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")
_UNPRINTED_KEYS = ("id", "type")


class Hit(NamedTuple):
    """A chunk's place in the rendering. It is not whole if the template cut one of its ends off."""

    chunk: int
    start: int
    end: int
    is_whole: bool = True


def mark(chunk: int, *, closes: bool) -> str:
    return f"{_NONCE}{chunk:07}{int(closes)}4"


class MarkedChat:
    def __init__(self, chat: Chat, template: str, *, only_content: bool = False) -> None:
        self._original = chat
        # A template may split content at a tag, such as </think>, and keep one side only.
        tags = tags_in(template)
        fields = (field for field in _fields(chat) if field[2] == "content" or not only_content)
        self.chunks = [Chunk(*field, start, end) for field in fields for start, end in _stretches(field[3], tags)]
        self.chat = self._marked(lambda text: text)
        has_outer_space = any(chunk.value != chunk.value.strip() for chunk in self.chunks)
        self.stripped = self._marked(str.strip) if has_outer_space else None
        """The marked chat without outer whitespace. Its rendering tells a field's spaces from the template's own."""

    def _marked(self, finish: Callable[[str], str]) -> Chat:
        values: dict[tuple[int | None, FieldPath], list[str]] = {}
        done = 0
        for index, chunk in enumerate(self.chunks):
            parts = values.setdefault((chunk.turn, chunk.path), [])
            before = chunk.value[done if parts else 0 : chunk.start]
            parts[-1:] = [before, mark(index, closes=False), chunk.text, mark(index, closes=True), ""]
            done = chunk.end
            if self.chunks[index + 1 : index + 2] == [] or self.chunks[index + 1][:2] != chunk[:2]:
                parts[-1] = chunk.value[done:]
        edits: dict[int | None, dict[FieldPath, str]] = {}
        for (turn, path), parts in values.items():
            edits.setdefault(turn, {})[path] = finish("".join(parts))
        messages = [
            Message(with_values(message.fields, edits[turn])) if turn in edits else message
            for turn, message in enumerate(self._original.messages)
        ]
        tools = with_values(self._original.tools, edits[None]) if None in edits else self._original.tools
        return replace(self._original, messages=tuple(messages), tools=tools)

    def hits(self, marked_text: str, text: str) -> list[Hit]:
        """Where each chunk stands in `text`, the rendering without marks. A chunk may stand twice, or nowhere."""
        unmarked, places = _without_marks(marked_text)
        move = (lambda position, closes: position) if unmarked == text else _mapping(unmarked, text)
        places = [(chunk, closes, move(at, closes)) for chunk, closes, at in places if chunk < len(self.chunks)]
        hits: list[Hit] = []
        for index, (chunk, closes, at) in enumerate(places):
            floor, wanted = hits[-1].end if hits else 0, self.chunks[chunk].text
            at = max(at, floor)
            following = places[index + 1] if index + 1 < len(places) else (None, False, len(text))
            if not closes and following[:2] == (chunk, True):
                hits.append(Hit(chunk, at, max(at, following[2])))
            elif not closes:
                hits.append(Hit(chunk, at, at + shared_prefix(wanted, text[at : following[2]]), is_whole=False))
            elif not index or places[index - 1][:2] != (chunk, False):
                hits.append(Hit(chunk, at - shared_suffix(wanted, text[floor:at]), at, is_whole=False))
        return hits

    def segments(self, hits: list[Hit], text: str, stripped_text: str | None) -> list[Segment]:
        """Widens each hit over the tags and whitespace of its field that the template kept."""
        own_text = _template_text_around(stripped_text) if stripped_text is not None else {}
        segments: list[Segment] = []
        for index, (number, start, end, is_whole) in enumerate(hits):
            chunk = self.chunks[number]
            floor = segments[-1].end if segments else 0
            ceiling = hits[index + 1].start if index + 1 < len(hits) else len(text)
            lead, trail = self._edges(number)
            left = (
                _kept(lead[::-1], text[floor:start][::-1], own_text.get((number, False), "")[::-1]) if is_whole else 0
            )
            right = _kept(trail, text[end:ceiling], own_text.get((number, True), "")) if is_whole else 0
            if chunk.turn is None:
                role, field = "tools", None
            else:
                message = self._original.messages[chunk.turn]
                role, field = message.role, message.row_field(chunk.path)
            segment = Segment(start - left, end + right, role, chunk.turn, field, chunk.start - left, chunk.part)
            continues = index and hits[index - 1].chunk == number - 1 and self.chunks[number - 1][:2] == chunk[:2]
            if (
                continues
                and text[hits[index - 1].end : start] == chunk.value[self.chunks[number - 1].end : chunk.start]
            ):
                segment = segments.pop()._replace(end=segment.end)
            segments.append(segment)
        return segments

    def _edges(self, number: int) -> tuple[str, str]:
        """The field's text before its first chunk and after its last."""
        chunk = self.chunks[number]
        is_first = number == 0 or self.chunks[number - 1][:2] != chunk[:2]
        is_last = number + 1 == len(self.chunks) or self.chunks[number + 1][:2] != chunk[:2]
        return chunk.value[: chunk.start] * is_first, chunk.value[chunk.end :] * is_last


def _kept(edge: str, rendered: str, without_space: str) -> int:
    """How much of a field's trailing `edge` opens the `rendered` text after it."""
    tags = edge.rstrip()
    if not edge or not rendered.startswith(tags):
        return 0
    own = without_space[len(tags) :]
    fits_with, fits_without = (shared_prefix(rendered[len(kept) :], own) for kept in (edge, tags))
    return len(edge) if rendered.startswith(edge) and fits_with >= fits_without else len(tags)


def _fields(chat: Chat) -> Iterator[tuple[int | None, FieldPath, str, str]]:
    for turn, message in enumerate(chat.messages):
        fields = message.fields
        reasoning_keys = [key for key in REASONING_KEYS if isinstance(fields.get(key), str)]
        for key in reasoning_keys:
            if fields[key] == fields[reasoning_keys[0]] and fields[key].strip():
                yield turn, (key,), "reasoning", fields[key]
        has_calls = bool(fields.get("tool_calls"))
        for path, value in _content(fields.get("content")):
            # An empty reply needs a place, but marks would switch on a template's `if content`.
            if value.strip() or (message.role == "assistant" and not has_calls and path == ("content",)):
                yield turn, path, "content", value
        for path, value in strings(fields["tool_calls"], ("tool_calls",)) if has_calls else ():
            if value.strip() and ("arguments" in path or path[-1] not in _UNPRINTED_KEYS):
                yield turn, path, "tool_calls", value
    for path, value in strings(chat.tools):
        if value.strip() and path[1:] in (
            ("name",),
            ("description",),
            ("function", "name"),
            ("function", "description"),
        ):
            yield None, path, "tools", value


def _content(content: Any) -> Iterator[tuple[FieldPath, str]]:
    for path, value in strings(content, ("content",)):
        if len(path) < 3 or (len(path) == 3 and path[-1] in ("text", "value", "thinking")):
            yield path, value


def _stretches(value: str, tags: re.Pattern[str]) -> list[tuple[int, int]]:
    edges = [0, *(edge for tag in tags.finditer(value) for edge in tag.span()), len(value)]
    stretches = []
    for start, end in zip(edges[::2], edges[1::2], strict=True):
        if core := value[start:end].strip():
            first = value.index(core[0], start)
            stretches.append((first, first + len(core)))
    return stretches or [(len(value.rstrip()), len(value.rstrip()))]


@lru_cache(maxsize=64)
def tags_in(template: str) -> re.Pattern[str]:
    return any_of(set(_TAG.findall(template)))


def _without_marks(marked_text: str) -> tuple[str, list[tuple[int, bool, int]]]:
    parts = MARK.split(marked_text)
    places, position = [], 0
    for before, chunk, closes in zip(parts[::3], parts[1::3], parts[2::3], strict=False):
        position += len(before)
        places.append((int(chunk), closes == "1", position))
    return "".join(parts[::3]), places


def _template_text_around(marked_text: str) -> dict[tuple[int, bool], str]:
    """The text before each opening mark and after each closing one."""
    parts = MARK.split(marked_text)
    return {
        (int(parts[at]), parts[at + 1] == "1"): parts[at + 2] if parts[at + 1] == "1" else parts[at - 1]
        for at in range(1, len(parts), 3)
    }


def _mapping(source: str, target: str) -> Callable[[int, bool], int]:
    """Carries positions over where marks changed a template's course, such as a test of a tool's name."""
    from rapidfuzz.distance import Levenshtein

    blocks = [block for block in Levenshtein.opcodes(source, target, score_hint=64) if block.src_end > block.src_start]
    starts = [block.src_start for block in blocks]

    def move(position: int, closes: bool) -> int:
        if not blocks:
            return 0
        block = blocks[max((bisect_left if closes else bisect_right)(starts, position) - 1, 0)]
        return min(block.dest_start + position - block.src_start, block.dest_end)

    return move
