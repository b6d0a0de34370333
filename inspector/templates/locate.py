"""Renders a chat and works out where each reply starts and ends."""

import re
from collections import Counter
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from inspector.core.example import Chat, Message
from inspector.core.layout import Layout, Reply, Segment
from inspector.core.markers import MARKER_SHAPE
from inspector.core.overlap import shared_prefix
from inspector.core.printable import listing
from inspector.core.rendering import Chunk, RenderError, RenderJob, ReplyRendering, whole
from inspector.templates.marks import MARK, Hit, MarkedChat, mark
from inspector.templates.renderer import Renderer
from inspector.templates.skeleton import is_plain, plain_segments

# Examining a reply renders all that precedes it. Past this many, replies set in the same template text share a result.
EXAMINED_REPLIES = 12
_PROBE_MARK = mark(9_999_999, closes=False)


class RenderedChat(NamedTuple):
    chat: Chat
    layout: Layout
    renderings: tuple[ReplyRendering, ...]
    dropped: tuple[Chunk, ...]
    """Text that the rendering lacks, other than what an earlier reply had while it was the last."""
    generation_spans: tuple[tuple[int, int], ...]
    approximations: tuple[str, ...]


def locate(renderer: Renderer, chat: Chat, markers: re.Pattern[str]) -> RenderedChat:
    """`markers` matches the tokenizer's added tokens. Raises `RenderError` if the chat itself does not render."""
    return _Locator(renderer, chat, markers).run()


class _Locator:
    def __init__(self, renderer: Renderer, chat: Chat, markers: re.Pattern[str]) -> None:
        self._renderer, self._chat, self._markers = renderer, chat, markers
        self._assistant_turns = [turn for turn, message in enumerate(chat.messages) if message.role == "assistant"]
        self._approximations: list[str] = []
        self._probes: dict[int, list[RenderJob]] = {}
        is_usual = is_plain(chat, renderer.source)
        few_turns = self._assistant_turns if len(self._assistant_turns) <= EXAMINED_REPLIES else []
        renderer.prepare([whole(chat), *([] if is_usual else self._marked_jobs()), *self._prefix_jobs(few_turns)])
        self._text, self._generation_spans = renderer.render(whole(chat))
        segments = plain_segments(renderer, chat, self._text) if is_usual else None
        self._segments, self._absent = self._find_segments() if segments is None else (segments, [])
        if not self._text.strip() or (self._absent and not self._segments):
            self._refuse_if_broken()
        self._own: dict[int | None, list[int]] = {}
        for index, segment in enumerate(self._segments):
            self._own.setdefault(segment.turn, []).append(index)

    def run(self) -> RenderedChat:
        examined = self._turns_to_examine()
        if len(self._assistant_turns) > EXAMINED_REPLIES:
            self._renderer.prepare(self._prefix_jobs(examined))
        prefixes = {turn: self._prefixes(turn) for turn in examined}
        unusual = [turn for turn in examined if self._needs_probes(prefixes[turn])]
        if unusual:
            self._renderer.prepare(job for turn in unusual for job in self._probe_jobs(turn))
        found = {turn: self._examine(prefixes[turn], needs_probes=turn in unusual) for turn in examined}
        models = (
            {self._setting(turn): turn for turn in reversed(examined)}
            if len(found) < len(self._assistant_turns)
            else {}
        )
        replies = []
        for turn in self._assistant_turns:
            reply = found[turn][0] if turn in found else self._like(turn, found[models[self._setting(turn)]][0])
            if reply:
                replies.append(reply if turn >= self._chat.first_target else reply._replace(is_target=False))
        return RenderedChat(
            self._chat,
            Layout(self._text, tuple(self._segments), tuple(replies)),
            tuple(turn for _, turn in found.values()),
            tuple(self._marked.chunks[number] for number in self._absent if not self._was_there_once(number, examined)),
            self._generation_spans,
            tuple(self._approximations),
        )

    def _refuse_if_broken(self) -> None:
        """A template that writes some of a question has only passed over this row's text, which another rule tells."""
        probes = (Chat("probe", (Message({"role": "user", "content": text}),)) for text in ("Why?", "Name one."))
        if len({self._renderer.attempt(whole(probe)) for probe in probes}) > 1 and self._text.strip():
            return
        names = self._renderer.undefined_names(self._chat)
        reason = f"it reads {listing([*map(repr, names)])}, which nothing defines" if names else "its text has none"
        roles = listing([*dict.fromkeys(repr(message.role) for message in self._chat.messages)])
        raise RenderError(f"{reason}. The row's roles are {roles}", "empty")

    @cached_property
    def _marked(self) -> MarkedChat:
        return MarkedChat(self._chat, self._renderer.source)

    def _marked_jobs(self) -> list[RenderJob]:
        return [whole(version) for version in (self._marked.chat, self._marked.stripped) if version]

    def _find_segments(self) -> tuple[list[Segment], list[int]]:
        marked_text = self._renderer.attempt(whole(self._marked.chat))
        if marked_text is None:
            # A template may insist on the form of a tool's name or arguments.
            self._marked = MarkedChat(self._chat, self._renderer.source, only_content=True)
            marked_text = self._renderer.attempt(whole(self._marked.chat))
        if marked_text is None:
            self._approximations.append("The template refuses marked text, so tokens are not tied to their messages.")
            return [], []
        marked = self._marked
        hits = self._without_echoes(marked.hits(marked_text, self._text))
        stripped_text = self._renderer.attempt(whole(marked.stripped)) if marked.stripped else None
        segments = marked.segments(hits, self._text, stripped_text)
        # One reasoning text may be given under several keys, of which a template reads one.
        present = {_identity(marked.chunks[hit.chunk]) for hit in hits if hit.is_whole}
        absent = [n for n, chunk in enumerate(marked.chunks) if chunk.text and _identity(chunk) not in present]
        return segments, absent

    def _without_echoes(self, hits: list[Hit]) -> list[Hit]:
        """A tool's result may repeat the name in the call. A reply owns only what it holds while it is last."""
        chunks, chat = self._marked.chunks, self._marked.chat
        if all(chunk.part != "tool_calls" for chunk in chunks):
            return hits
        repeated = [n for n, times in Counter(hit.chunk for hit in hits).items() if times > 1]
        jobs = {n: RenderJob(chat, (chunks[n].turn or 0) + 1) for n in repeated if chunks[n].part == "tool_calls"}
        self._renderer.prepare(jobs.values())
        own = {n: (self._renderer.attempt(job) or "").count(mark(n, closes=False)) or 1 for n, job in jobs.items()}
        seen: Counter[int] = Counter()
        kept = []
        for hit in hits:
            seen[hit.chunk] += 1
            if seen[hit.chunk] <= own.get(hit.chunk, len(hits)):
                kept.append(hit)
        return kept

    def _turns_to_examine(self) -> list[int]:
        turns = self._assistant_turns
        if len(turns) <= EXAMINED_REPLIES:
            return turns
        seen: Counter[object] = Counter()
        examined = []
        for turn in turns:
            seen[setting := self._setting(turn)] += 1
            if seen[setting] <= 2 or turn in turns[-2:]:
                examined.append(turn)
        if len(examined) < len(turns):
            self._approximations.append(
                f"Generation prompts were rendered for {len(examined)} of the {len(turns):,} replies. "
                "The others stand in the same template text as one of those, and take its bounds."
            )
        return examined

    def _setting(self, turn: int) -> object:
        if turn not in self._own:
            return turn
        before, start, end, after = self._bounds(turn)
        return self._text[before:start], self._text[end:after], self._is_plain(turn)

    def _like(self, turn: int, model: Reply | None) -> Reply | None:
        if model is None or model.turn is None:
            return None
        (_, start, end, _), (_, model_start, model_end, _) = self._bounds(turn), self._bounds(model.turn)
        seam = None if model.seam is None or model.seam > model_start else model.seam + start - model_start
        return Reply(model.start + start - model_start, model.end + end - model_end, turn, seam)

    def _bounds(self, turn: int) -> tuple[int, int, int, int]:
        """Where the text before the turn's own ends, where its own starts and ends, and where the next starts."""
        own, segments = self._own[turn], self._segments
        first = last = own[0]
        while last + 1 < len(segments) and segments[last + 1].turn == turn:
            last += 1
        before = segments[first - 1].end if first else 0
        after = segments[last + 1].start if last + 1 < len(segments) else len(self._text)
        return before, segments[first].start, segments[last].end, after

    def _is_plain(self, turn: int) -> bool:
        return not self._chat.messages[turn].fields.get("tool_calls")

    def _prefix_jobs(self, turns: list[int]) -> list[RenderJob]:
        return [job for turn in turns for job in (RenderJob(self._chat, turn, True), RenderJob(self._chat, turn + 1))]

    def _prefixes(self, turn: int) -> ReplyRendering:
        attempt = self._renderer.attempt
        return ReplyRendering(
            turn, attempt(RenderJob(self._chat, turn, True)), attempt(RenderJob(self._chat, turn + 1))
        )

    def _needs_probes(self, prefixes: ReplyRendering) -> bool:
        """The usual turn needs none: its generation prompt leads straight into its content."""
        turn, prompt, through, _ = prefixes
        if turn not in self._own:
            return False
        _, start, end, _ = self._bounds(turn)
        if prompt is None or through is None or not self._text.startswith(prompt):
            return True
        return (
            bool(self._text[len(prompt) : start].strip())
            or not self._is_plain(turn)
            or not through.startswith(self._text[:end])
        )

    def _probe_jobs(self, turn: int) -> list[RenderJob]:
        """With marks: the prompt, the history alone, the chat through the turn, and a plain reply instead."""
        if turn not in self._probes:
            chat = self._marked.chat
            plain = replace(
                chat, messages=(*chat.messages[:turn], Message({"role": "assistant", "content": _PROBE_MARK}))
            )
            self._probes[turn] = [
                RenderJob(chat, turn, True),
                RenderJob(chat, turn),
                RenderJob(chat, turn + 1),
                whole(plain),
            ]
        return self._probes[turn]

    def _examine(self, examined: ReplyRendering, *, needs_probes: bool) -> tuple[Reply | None, ReplyRendering]:
        turn, prompt, through, _ = examined
        if turn not in self._own:
            return self._without_own_text(examined), examined
        before, start, end, after = self._bounds(turn)
        if not needs_probes and prompt is not None and through is not None:
            end += self._trailer(through[end:], self._text[end:after])
            return Reply(min(len(prompt), start), end, turn, len(prompt)), examined

        marked_prompt, history, marked_through, plain = map(self._renderer.attempt, self._probe_jobs(turn))
        gap = self._text[before:start]
        plain_head, _, plain_tail = (plain or "").partition(_PROBE_MARK)
        plain_gap = _after_marks(plain_head) if plain else gap
        opening = None if marked_prompt is None else _after_marks(marked_prompt)
        if prompt is not None and self._text.startswith(prompt) and len(prompt) >= before:
            opening = prompt[before:]
        if opening is not None and marked_prompt == history and plain_gap.startswith(opening):
            examined = examined._replace(
                missing_header=plain_gap[len(opening) :] * bool(plain_gap[len(opening) :].strip())
            )
        if opening is not None and not examined.missing_header and self._text.startswith(opening, before):
            seam: int | None = before + len(opening)
            start = min(start, before + len(opening))
        else:
            seam, start = None, before + _header_length(gap, plain_gap)
        tail = _after_marks(marked_through) if marked_through else self._text[end:after]
        if self._is_plain(turn):
            end += self._trailer(tail, self._text[end:after])
        else:
            calls = tail[: self._calls_length(tail, plain_tail if plain else None)]
            end += _length_within(self._text[end:after], calls)
        return Reply(start, end, turn, seam), examined

    def _without_own_text(self, turn: ReplyRendering) -> Reply | None:
        """A turn whose text is not to be found can still be placed between its two renderings."""
        if turn.prompt is None or turn.through is None or not self._text.startswith(turn.prompt):
            return None
        start = len(turn.prompt)
        written = self._text[start : shared_prefix(turn.through, self._text)]
        return Reply(start, start + self._calls_length(written, None), turn.number, start) if written else None

    def _trailer(self, tail: str, following: str) -> int:
        """The length of plain template text between a reply's content and its closer, such as `</answer>`."""
        closer = self._markers.search(tail)
        trailer = tail[: closer.start()].rstrip() if closer else ""
        return (
            len(trailer) if following.startswith(tail[: closer.end() if closer else 0]) and _is_trailer(trailer) else 0
        )

    def _calls_length(self, tail: str, plain_tail: str | None) -> int:
        """How much of the text after a turn's last value still belongs to its tool calls."""
        if plain_tail is not None:
            starts = [0, *(marker.start() for marker in self._markers.finditer(plain_tail))]
            for ending in (plain_tail[start:] for start in starts):
                if tail.endswith(ending):
                    return len(tail[: len(tail) - len(ending)].rstrip())
        markers = [*self._markers.finditer(tail)] or [*MARKER_SHAPE.finditer(tail)]
        return markers[-1].start() if markers and not tail[markers[-1].end() :].strip() else len(tail.rstrip())

    def _was_there_once(self, number: int, examined: list[int]) -> bool:
        turn = self._marked.chunks[number].turn
        if turn not in self._assistant_turns or turn == len(self._chat.messages) - 1:
            return False
        if turn not in examined:
            return True
        through = self._renderer.attempt(RenderJob(self._marked.chat, turn + 1)) or ""
        return mark(number, closes=False) in through and mark(number, closes=True) in through


def _length_within(following: str, calls: str) -> int:
    """How far the end of a turn's tool calls reaches in the whole chat, which may have more in them, such as an id."""
    agreed = shared_prefix(calls, following)
    rest = following.find(calls[agreed:], agreed)
    return agreed if rest < 0 else rest + len(calls) - agreed


def _identity(chunk: Chunk) -> object:
    return (chunk.turn, chunk.start) if chunk.part == "reasoning" else chunk


def _after_marks(marked_text: str) -> str:
    return MARK.split(marked_text)[-1]


def _is_trailer(text: str) -> bool:
    """A split marker is no part of a reply, and neither is the next turn's heading on a line of its own."""
    return not MARKER_SHAPE.search(text) and (text.endswith(">") or "\n" not in text)


def _header_length(gap: str, plain_gap: str) -> int:
    """A plain reply's header is all of `plain_gap`. Another reply shares it, or shares it up to a whole word or tag."""
    if gap.startswith(plain_gap):
        return len(plain_gap)
    common = gap[: shared_prefix(gap, plain_gap)]
    return max((edge.end() for edge in re.finditer(r"[\s>\]:]", common)), default=0)
