"""What one document leaves open and the rest of its batch shows: whether a limit or packing cut it."""

from collections import Counter
from collections.abc import Set
from dataclasses import replace
from typing import Any

from inspector.core.sequence import Recovery, TokenSequence

Rows = list[list[TokenSequence]]
"""Each sequence's documents."""
_FEWEST_AT_LIMIT = 4


def piled_length(rows_by_length: Counter[int]) -> int | None:
    """The longest length, if far more rows end there than just before it."""
    longest = max(rows_by_length, default=0)
    nearly = sum(rows_by_length[longest - less] for less in range(1, 5))
    return longest if rows_by_length[longest] >= max(_FEWEST_AT_LIMIT, 2 * nearly + 1) else None


def splits_documents(rows: Rows, closer_ids: Set[int]) -> bool:
    """Whether some row ends in mid-chat after whole chats, or where another begins so."""
    chats = [document.chat for row in rows for document in row if document.chat and document.chat.messages]
    if not chats:
        return False
    unended = [row for row in rows if _recovery(row[-1]).ends_inside and not _is_padded(row[-1])]
    if any(not _recovery(document).ends_inside for row in unended for document in row[:-1]):
        return True
    has_ends = len(rows) > 1 and bool(unended)
    if any(_starts_inside(row[0], closer_ids) for row in rows):
        return has_ends or any(len(row) > 1 for row in rows)
    # A chat may well open with a reply or no system turn. That tells only where the others do not.
    openings = {chat.messages[0].role for chat in chats}
    return has_ends and len(openings) > 1 and any(_starts_at_later_turn(row[0]) for row in rows)


def with_cuts(rows: Rows, closer_ids: Set[int], limit: int | None, *, splits: bool) -> Rows:
    lengths = [sum(document.kept_length for document in row) for row in rows]
    recoveries = (_recovery(document) for row in rows for document in row if document.chat)
    some_chat_ends = any(not (recovery.starts_inside or recovery.ends_inside) for recovery in recoveries)
    # Among rows that do end, those that all stop short at the longest one's length were cut there.
    unclosed = [length for row, length in zip(rows, lengths, strict=True) if _stops_short(row[-1])]
    if 1 < unclosed.count(max(lengths)) == len(unclosed) < len(rows):
        limit = limit or max(lengths)
    marked = []
    for row, length in zip(rows, lengths, strict=True):
        is_at_limit = splits or length == limit or (some_chat_ends and length == max(lengths))
        *earlier, last = row
        is_open = _recovery(last).ends_inside or (
            last.chat is None and (splits or (length == limit and _is_unclosed(last)))
        )
        first, *later = *earlier, _amended(last, is_cut=is_open and is_at_limit and not _is_padded(last))
        if splits and (first.chat is None or _starts_inside(first, closer_ids) or _starts_at_later_turn(first)):
            departures = _recovery(first).departures
            departures = departures and tuple(departure for departure in departures if not departure.is_opening)
            first = _amended(first, starts_inside=True, departures=departures)
        marked.append([first, *later])
    return marked


def _stops_short(document: TokenSequence) -> bool:
    return document.chat is None and _is_unclosed(document) and not _is_padded(document)


def _is_unclosed(document: TokenSequence) -> bool:
    """Of a prompt and its answer: it ends in the answer's own text, or before it."""
    masking, replies = document.masking, document.layout.replies
    if masking is None or masking.trains_all or not masking.is_causal:
        return False
    return not replies or replies[-1].end == len(document.text.rstrip())


def _starts_inside(document: TokenSequence, closer_ids: Set[int]) -> bool:
    has_only_a_turns_end = document.chat is None and not closer_ids.isdisjoint(document.ids)
    return has_only_a_turns_end or _recovery(document).starts_inside


def _starts_at_later_turn(document: TokenSequence) -> bool:
    first_roles = [message.role for message in document.chat.messages[:1]] if document.chat else []
    return first_roles == ["assistant"] or any(found.is_opening for found in _recovery(document).departures or ())


def _is_padded(document: TokenSequence) -> bool:
    return len(document) - 1 in document.inserted


def _recovery(document: TokenSequence) -> Recovery:
    return document.recovery or Recovery()


def _amended(document: TokenSequence, **changes: Any) -> TokenSequence:
    return replace(document, recovery=_recovery(document)._replace(**changes))
