"""Reads a chat's turns off ids, by the headers that its template writes, and compares what lies between them."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from inspector.core.engine import Engine
from inspector.core.markers import MARKER_SHAPE
from inspector.core.rendering import Departure
from inspector.core.sequence import TokenSequence
from inspector.templates.chat_format import END, START, ChatFormat

_BLANKS = re.compile(r"\s*")


class Turn(NamedTuple):
    """Places in the text that the ids spell."""

    role: str
    header: str
    opens: int
    start: int
    end: int
    """Of its content. The closer, if it has one, follows."""
    is_closed: bool
    stop: int
    """Where the next header stands, or the text ends."""


def read_turns(sequence: TokenSequence, engine: Engine, chat_format: ChatFormat, start: int, stop: int) -> list[Turn]:
    """Of text[start:stop]."""
    found = chat_format.header_pattern.finditer(sequence.text, start, stop)
    headers = [header for header in found if not _is_quoted(sequence, engine, header)]
    stops = [*(header.start() for header in headers[1:]), stop]
    return [_turn(sequence, engine, chat_format, *pair) for pair in zip(headers, stops, strict=False)]


def _is_quoted(sequence: TokenSequence, engine: Engine, header: re.Match[str]) -> bool:
    """A header in plain words, in the middle of a reply that is trained while the opening is not."""
    if sequence.masking is None or sequence.masking.trains_all or is_marked(engine, header[0]):
        return False
    tokens = sequence.overlapping(*header.span())
    around = range(max(tokens.start - 2, 0), min(tokens.stop + 1, len(sequence)))
    return all(sequence.is_trained(at) and sequence.ids[at] not in engine.marker_ids for at in around)


def is_marked(engine: Engine, header: str) -> bool:
    return bool(engine.marker_pattern.search(header) or MARKER_SHAPE.search(header))


def _turn(sequence: TokenSequence, engine: Engine, chat_format: ChatFormat, header: re.Match[str], stop: int) -> Turn:
    text, role = sequence.text, chat_format.headers[header[0]]
    usual = max((_blank_after(gap, header[0]) for gap in _gaps_to(chat_format, role)), key=len, default="\n\n")
    start = header.end()
    start += next(size for size in range(len(usual), -1, -1) if text.startswith(usual[:size], start, stop))
    tokens = sequence.overlapping(start, stop)
    closer = next((at for at in tokens if sequence.ids[at] in chat_format.closer_ids), None)
    if closer is None:
        closer = _own_closer(sequence, engine, tokens)
    end = stop if closer is None else max(sequence.starts[closer], start)
    content = text[start:end].rstrip()
    written = (chat_format.header_pattern.split(gap)[0] for gap in _gaps_from(chat_format, role))
    spelt = next((ending for gap in written if (ending := gap.strip()) and content.endswith(ending)), "")
    content = content.removesuffix(spelt).rstrip()
    return Turn(role, header[0], header.start(), start, start + len(content), closer is not None or bool(spelt), stop)


def _own_closer(sequence: TokenSequence, engine: Engine, tokens: range) -> int | None:
    """The first of the control tokens that end a turn, where the template's closer is not among them."""
    closer = None
    for at in reversed(tokens):
        token = sequence.ids[at]
        if token in engine.marker_ids and (token in engine.special_ids or token in (engine.stop_ids or ())):
            closer = closer if token == engine.bos_id != engine.eos_id else at
        elif engine.text(token).strip():
            break
    return closer


def _gaps_to(chat_format: ChatFormat, role: str) -> list[str]:
    return [gap for (_, after), gaps in chat_format.gaps.items() if after == role for gap in gaps]


def _gaps_from(chat_format: ChatFormat, role: str) -> list[str]:
    return [gap for (before, _), gaps in chat_format.gaps.items() if before == role for gap in gaps]


def _blank_after(gap: str, header: str) -> str:
    blanks = _BLANKS.match(gap.rpartition(header)[2]) if header in gap else None
    return blanks[0] if blanks else ""


def before_unexplained(text: str, turns: Sequence[Turn], engine: Engine, chat_format: ChatFormat) -> Turn | None:
    """The first turn after whose closer come words that stand under none of the template's headers."""
    known = [*chat_format.headers, *(gap for gaps in chat_format.gaps.values() for gap in gaps)]
    for turn in turns:
        words = engine.marker_pattern.sub("", text[turn.end : turn.stop]).strip()
        if words and not any(words in engine.marker_pattern.sub("", own) for own in known):
            return turn
    return None


def written_after_header(text: str, turn: Turn, chat_format: ChatFormat) -> int:
    """Where the template's own text ends that follows a header, such as an empty reasoning block."""
    after = turn.opens + len(turn.header)
    rests = (gap.rpartition(turn.header)[2] for gap in _gaps_to(chat_format, turn.role) if turn.header in gap)
    fitting = (after + len(rest) for rest in rests if text.startswith(rest, after, turn.end))
    return max([turn.start, *fitting])


def departures(
    text: str, turns: Sequence[Turn], engine: Engine, chat_format: ChatFormat, *, is_whole: bool
) -> Iterator[Departure]:
    """`is_whole` says that the first turn is the chat's first."""
    first, last = turns[0], turns[-1]
    known = "".join(gap for gaps in chat_format.gaps.values() for gap in gaps)
    if is_whole and first.role == "user" and chat_format.default_system is not None:
        expected = chat_format.gaps[START, "user"][0]
        yield Departure(
            first.opens, text[first.opens : first.end], expected[max(expected.find(first.header[0]), 0) :], True
        )
    for before, turn in pairwise(turns):
        gaps = [gap for gap in chat_format.gaps.get((before.role, turn.role), ()) if turn.header in gap]
        found = text[before.end : turn.start]
        # A closer that is missing or doubled is another rule's matter.
        is_other = before.role == "assistant" and (not before.is_closed or _doubles_closer(found, engine))
        # A list of tools may follow the system text, in markers of its own.
        is_other |= before.role == "system" and any(m not in known for m in engine.marker_pattern.findall(found))
        if gaps and not is_other and not any(_fits(text, turn, gap, engine) for gap in gaps):
            lead, _, rest = gaps[0].rpartition(turn.header)
            yield Departure(before.end, found, lead + turn.header + _blank_after(gaps[0], turn.header) * bool(rest))
    if last.role == "assistant" and last.is_closed and chat_format.closer_ids:
        closer = engine.marker_pattern.search(text, last.end, last.stop)
        if closer and closer[0] not in known and closer[0] not in chat_format.other_markers:
            yield Departure(closer.start(), closer[0], chat_format.gaps["assistant", END][0].strip())


def _fits(text: str, turn: Turn, gap: str, engine: Engine) -> bool:
    """What precedes a closer may be the message's own, and a space before a message belongs to its first word."""
    lead, blank = gap.rpartition(turn.header)[0], _blank_after(gap, turn.header).rstrip(" ")
    lead = lead[closer.start() :] if (closer := engine.marker_pattern.search(lead)) else ""
    is_cut_off = turn.end == turn.start and not turn.is_closed
    follows = text.startswith(blank, turn.opens + len(turn.header)) or is_cut_off
    return text.endswith(lead, 0, turn.opens) and follows


def _doubles_closer(gap: str, engine: Engine) -> bool:
    markers = engine.marker_pattern.findall(gap)
    return len(markers) > 1 and markers[0] == markers[1]
