"""A sequence's text and what each stretch of it means. Seams, roles, alignment and rules use only this."""

from bisect import bisect_right
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import NamedTuple

from inspector.core.example import Piece
from inspector.core.fields import FieldPath


class Segment(NamedTuple):
    """Text that came from the example. Whatever no segment covers is template text."""

    start: int
    end: int
    role: str
    turn: int | None = None
    field: FieldPath | None = None
    offset: int = 0
    """Where in the field it begins."""
    part: str = "content"
    """Of a message: `content`, `reasoning` or `tool_calls`; `tools` for the row's tool list."""


class Reply(NamedTuple):
    """An answer or an assistant turn, without its closer."""

    start: int
    end: int
    turn: int | None = None
    seam: int | None = None
    """Where the prompt would end at inference; None if that prompt is no prefix of this text."""
    is_target: bool = True
    """False for a reply that is context only, such as an earlier turn under a last-turn loss."""
    is_open: bool = False
    """It is known to have no closer, although a marker may follow: the next turn's header."""


class Layout(NamedTuple):
    text: str
    segments: tuple[Segment, ...] = ()
    """In order, and none overlaps another."""
    replies: tuple[Reply, ...] = ()

    def segment_at(self, character: int) -> Segment | None:
        """None for template text."""
        index = bisect_right(self.segments, character, key=attrgetter("end"))
        return self.segments[index] if index < len(self.segments) and self.segments[index].start <= character else None

    def with_targets(self, turns: Iterable[int | None]) -> "Layout":
        wanted = set(turns)
        return self._replace(replies=tuple(reply._replace(is_target=reply.turn in wanted) for reply in self.replies))

    def sliced(self, start: int, end: int) -> "Layout":
        """Of text[start:end], with the segments and replies that lie wholly inside."""
        segments = tuple(s for s in self.segments if start <= s.start and s.end <= end)
        replies = tuple(r for r in self.replies if start <= r.start and r.end <= end)
        return Layout(self.text[start:end], segments, replies).moved(lambda at: max(at - start, 0))

    def moved(self, place: Callable[[int], int]) -> "Layout":
        """With `place` applied to every position. The text stays."""
        segments = (s._replace(start=place(s.start), end=place(s.end)) for s in self.segments)
        replies = (
            r._replace(start=place(r.start), end=place(r.end), seam=None if r.seam is None else place(r.seam))
            for r in self.replies
        )
        return Layout(self.text, tuple(segments), tuple(replies))


def layout_of(pieces: Iterable[Piece]) -> Layout:
    """Joins the pieces. Each answer is a reply, whose seam is where it starts."""
    texts, segments, replies, start = [], [], [], 0
    for piece in pieces:
        end = start + len(piece.text)
        if piece.role != "template":
            segments.append(Segment(start, end, piece.role, None, piece.field, piece.offset))
        if piece.role == "answer":
            replies.append(Reply(start, end, seam=start))
        texts.append(piece.text)
        start = end
    return Layout("".join(texts), tuple(segments), tuple(replies))


def concatenated(layouts: Iterable[Layout]) -> Layout:
    texts, shift = [], 0
    segments: list[Segment] = []
    replies: list[Reply] = []
    for layout in layouts:
        moved = layout.moved(shift.__add__)
        segments += moved.segments
        replies += moved.replies
        texts.append(layout.text)
        shift += len(layout.text)
    return Layout("".join(texts), tuple(segments), tuple(replies))
