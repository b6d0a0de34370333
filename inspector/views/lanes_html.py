"""The lanes as HTML: chips in columns that wrap together, or each lane on its own."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from html import escape

from inspector.core.printable import shorten, stand_in, visible
from inspector.views import wording
from inspector.views.alignment import WIDEST, Column, align
from inspector.views.chips import Chip, Strip

WINDOW = 2000
"""Tokens per lane on one page. More than this makes typing lag."""
_SHORTEST_PARAGRAPH, _LONG_PARAGRAPH, _LONGEST_PARAGRAPH = 8, 80, 200
_LONGEST_CHIP = 40
_DRAWN_AT_ONCE = 40


class Board:
    """The lanes' sequences of one name, aligned and cut into pages."""

    def __init__(self, strips: list[Strip], window: int = WINDOW) -> None:
        self.strips = strips
        self.columns = _folded(align([strip.sequence for strip in strips]), strips)
        self._roles = [[*map(escape, strip.sequence.roles())] for strip in strips]
        self.page_starts, held = [0], 0
        for index, column in enumerate(self.columns):
            if held >= window:
                self.page_starts.append(index)
                held = 0
            held += min(max(map(len, column)), WIDEST)

    def page(self, number: int) -> range:
        edges = [*self.page_starts, len(self.columns)]
        return range(edges[number], edges[number + 1])

    def column_of(self, lane: int, position: int) -> int:
        row = [strip.number for strip in self.strips].index(lane)
        return min(bisect_right(self.columns, position, key=lambda column: column[row].stop), len(self.columns) - 1)

    def page_of(self, lane: int, position: int) -> int:
        return max(bisect_right(self.page_starts, self.column_of(lane, position)) - 1, 0)

    def aligned(self, shown: range, *, defers: bool = False) -> str:
        """With `defers`, later paragraphs are comments for the page's script to open."""
        letters = "".join(f"<b>{wording.letter(strip.number)}</b>" for strip in self.strips)
        paragraphs = []
        for paragraph in self._paragraphs(shown):
            body = "".join(map(self._column, paragraph))
            # The letters repeat beside every line that the paragraph might wrap to; the rest is clipped.
            gutter = f"<div>{letters}</div>" * (len(paragraph) // 2 + 1)
            body = f'<div class="ti-gutter" aria-hidden="true">{gutter}</div>{body}'
            # No text can end the comment, since its > is escaped.
            body = f"<!--{body}-->" if defers and paragraph.start - shown.start >= _DRAWN_AT_ONCE else body
            paragraphs.append(f'<div class="ti-para" style="--columns:{len(paragraph)}">{body}</div>')
        classes = "ti-aligned" + " ti-has-words" * bool(self.strips[0].words)
        return f'<div class="{classes}" style="--lanes:{len(self.strips)}">{"".join(paragraphs)}</div>'

    def apart(self, shown: range) -> str:
        lanes = []
        for row, strip in enumerate(self.strips):
            chips = "".join(self._chips(row, index, line_breaks=True) for index in shown)
            title = f'<b class="ti-letter">{wording.letter(strip.number)}</b> {escape(strip.lane.name)}'
            lanes.append(f'<div><div class="ti-apart-title">{title}</div><div class="ti-flow">{chips}</div></div>')
        return f'<div class="ti-apart">{"".join(lanes)}</div>'

    def _paragraphs(self, shown: range) -> Iterator[range]:
        """They end at line breaks and with documents, and are short enough to skip those out of sight."""
        start, first = shown.start, self.strips[0]
        for index in shown:
            tokens, length = self.columns[index][0], index + 1 - start
            ending = first.spelt[tokens[-1]][-1:] if tokens else ""
            is_break = length >= _SHORTEST_PARAGRAPH and ending == "\n"
            is_break |= bool(tokens) and tokens.stop in first.documents
            if is_break or (length >= _LONG_PARAGRAPH and ending in (".", "。")) or length >= _LONGEST_PARAGRAPH:
                yield range(start, start := index + 1)
        if start < shown.stop:
            yield range(start, shown.stop)

    def _column(self, index: int) -> str:
        rows = "</div><div>".join([self._chips(row, index) for row in range(len(self.strips))])
        words, column = self.strips[0].words, self.columns[index]
        heading = " ".join(token_html(words[at].text) for at in column[0] if at in words) if words else ""
        heading = f'<p class="ti-word"><bdi>{heading}</bdi></p>' * bool(words)
        return f'<div class="ti-col{" ti-differs" * self.differs(column)}">{heading}<div>{rows}</div></div>'

    def differs(self, column: Column) -> bool:
        cells = [*zip(self.strips, column, strict=True)]
        texts = {
            strip.spelt[tokens.start : tokens.stop]
            for strip, tokens in cells
            # A served prompt has no reply to differ in.
            if not (strip.lane.served and tokens.start == len(strip.sequence) != strip.first_difference)
        }
        if len(texts) > 1 or not self._all_train:
            return len(texts) > 1
        return len({tuple(map(strip.state, tokens)) for strip, tokens in cells if not strip.lane.served}) > 1

    @cached_property
    def _all_train(self) -> bool:
        return all(strip.sequence.marks_trained or strip.lane.served for strip in self.strips)

    def _chips(self, row: int, index: int, *, line_breaks: bool = False) -> str:
        strip, tokens = self.strips[row], self.columns[index][row]
        sequence, chips = strip.sequence, []
        for at in tokens:
            if at in strip.folded:
                continue
            chip = strip.chip(at)
            opening, closing = _chip_html(chip, at == strip.first_difference)
            token_type = f" · {sequence.token_type_ids[at]}" if sequence.token_type_ids else ""
            # Spans count back from the column's end, which is the same place in every lane.
            end = sequence.ends[tokens[-1]]
            chips.append(
                f'{opening}{token_type}" data-at="{strip.number} {at} {index} {sequence.starts[at] - end} '
                f'{sequence.ends[at] - end}" title="#{at} · id {chip.token} · {self._roles[row][at]}{closing}'
            )
            if line_breaks and chip.text.endswith("\n"):
                chips.append('<span class="ti-break"></span>')
        return "".join(chips)


@lru_cache(maxsize=20_000)
def _chip_html(chip: Chip, is_first_difference: bool) -> tuple[str, str]:
    """The markup before and after a chip's place. Unlike the place, it outlasts a keystroke."""
    token, text, kind, state, label, seam, severity, repeats, document, is_padding, caption = chip
    start = f'<span class="ti-document-start" title="Document {document}">{document}</span>' if document else ""
    classes = f"ti-chip ti-{state}" + f" ti-{kind}" * (kind != "text")
    classes += f" ti-has-{severity}" * bool(severity and not seam) + " ti-first-difference" * is_first_difference
    body = token_html(text)
    if seam:
        classes += " ti-crosses"
        body = f'{token_html(text[:seam])}<u class="ti-inner-seam"></u>{token_html(text[seam:])}'
    elif seam == 0:
        classes += " ti-seam"
    body += f" ×{repeats:,}" * (repeats > 1) + " <i>padding</i>" * is_padding
    body += f' <b class="ti-caption">{escape(visible(shorten(caption, _LONGEST_CHIP)))}</b>' if caption else ""
    number = f"{token}" if label is None else f"{token}→{label}"
    title_end = f" · {state}" * (state != "plain")
    return f'{start}<span class="{classes}" data-id="{number}', f'{title_end}"><bdi>{body}</bdi></span>'


def _folded(columns: list[Column], strips: list[Strip]) -> list[Column]:
    """A column that only continues a run of placeholders, padding or a word joins the one before it."""
    later_pieces = {at for word in strips[0].words.values() for at in word.tokens[1:WIDEST]}
    if not later_pieces and not any(strip.folded for strip in strips):
        return columns
    joined: list[Column] = []
    for column in columns:
        is_folded = all(at in strip.folded for strip, tokens in zip(strips, column, strict=True) for at in tokens)
        if is_folded or column[0].start in later_pieces:
            column = tuple(range(before.start, own.stop) for before, own in zip(joined.pop(), column, strict=True))
        joined.append(column)
    return joined


def token_html(text: str) -> str:
    """Escaped, with stand-ins set apart from characters that really look like them."""
    letters = shorten(text, _LONGEST_CHIP)
    html = "".join(f"<i>{drawn}</i>" if (drawn := stand_in(letter)) else escape(letter) for letter in letters)
    return html.replace("</i><i>", "") or "<i>∅</i>"


def legend(boards: Sequence[Board], html: str) -> str:
    """Of what `html` draws."""
    entries = [
        ("ti-trained", "abc", "trained"),
        ("ti-masked", "abc", "masked"),
        ("ti-cut", "abc", "cut off"),
        ("ti-special", "&lt;s&gt;", "special"),
        ("ti-added", "abc", "added"),
        ("ti-byte", "<i>‹E4›</i>", "byte"),
        ("ti-unknown", "unk", "unknown"),
        ("ti-seam", "", "input/output seam"),
        ("ti-crosses", "abc", "crosses the seam"),
        ("ti-has-error", "abc", "error"),
        ("ti-has-warning", "abc", "warning"),
        ("ti-first-difference", "abc", "first difference from training"),
        ("ti-differs", "", "lanes differ"),
    ]
    items = [
        f'<span><span class="ti-chip ti-key {name}"><bdi>{sample}</bdi></span> {meaning}</span>'
        for name, sample, meaning in entries
        if f" {name}" in html
    ]
    if "ti-document-start" in html:
        items.append('<span><span class="ti-document-start">1</span> a packed document begins</span>')
    if any(strip.sequence.token_type_ids for board in boards for strip in board.strips):
        items.append("<span>under a token: id · token type</span>")
    if "→" in html and any(
        strip.chip(at).label for board in boards for strip in board.strips for at in range(len(strip.sequence))
    ):
        items.append("<span>a→b: holds id a, trained to be b</span>")
    return f'<div class="ti-legend">{"".join(items)}</div>'
