"""The norms of a table's rows as a plot, and its untrained tokens in words."""

import math
from collections.abc import Iterator, Sequence
from html import escape
from statistics import median

from inspector.core.printable import count, harmless, listing, quote, shorten, visible
from inspector.core.weights import Table
from inspector.engines import Engine
from inspector.rules.weights import CAUSES
from inspector.tokenizer.embedding_rows import Suspect, histogram
from inspector.views import tokenizer_wording as words

_BLOCKS = " ▁▂▃▄▅▆▇█"
_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 640, 232, 48, 628, 10, 212
_COLUMNS, _MOST_LABELS = 145, 4


def title(table: Table) -> str:
    return f"{' and '.join(table.roles).capitalize()} embeddings"


def sentence(table: Table, found: Sequence[Suspect]) -> str:
    markers = sum(one.is_marker for one in found)
    kinds = f"{count(markers, 'marker')} and {count(len(found) - markers, 'ordinary piece')}"
    verdict = (
        f"Untrained: {kinds}. They matter only where the template or the data use them."
        if found
        else "No token looks untrained."
    )
    size = f"{len(table.norms):,} rows of {table.width:,}, median norm {median(table.norms):.3g}"
    return f"{harmless(table.name)}: {size}. {verdict}"


def untrained_tokens(engine: Engine, found: Sequence[Suspect], limit: int) -> words.Listing:
    def row(one: Suspect) -> tuple[str, ...]:
        kind = "marker of the template" if one.is_in_template else "marker" if one.is_marker else "ordinary"
        return str(one.id), quote(engine.text(one.id)), kind, f"{one.norm:.3g}", CAUSES[one.cause]

    heads = ("Id", "Token", "Kind", "Norm", "Its row is")
    return words.Listing("Untrained tokens", heads, [*map(row, found[:limit])], max(len(found) - limit, 0))


def text_plot(table: Table, found: Sequence[Suspect]) -> list[str]:
    """How many rows have each norm, on a log scale, above a line that marks where the untrained ones lie."""
    top, counts = histogram(table)
    bars = "".join(_BLOCKS[math.ceil(8 * math.log1p(rows) / math.log1p(max(counts)))] for rows in counts)
    marked = {min(int(one.norm / top * len(counts)), len(counts) - 1) for one in found}
    marks = "".join("^" if bar in marked else " " for bar in range(len(counts)))
    return [f"norm 0 |{bars}| {top:.3g}", *([f"        {marks.rstrip()} untrained"] if found else [])]


def svg_plot(engine: Engine, table: Table, found: Sequence[Suspect]) -> str:
    """Norm by id. Rows are drawn in groups, so that the size does not grow with the vocabulary."""
    size, top = len(table.norms), 1.25 * max(table.norms) or 1.0

    def x(token: float) -> int:
        return round(_LEFT + (_RIGHT - _LEFT) * token / size)

    def y(norm: float) -> int:
        return round(_BOTTOM - (_BOTTOM - _TOP) * norm / top)

    def band(share: float, opacity: float) -> str:
        edges = [(x(start), x(stop), y(low), y(high)) for start, stop, low, high in _ranges(table.norms, share)]
        path = "".join(f"M{left} {low + 1}H{right}V{high}H{left}z" for left, right, low, high in edges)
        return f'<path d="{path}" fill="var(--accent)" opacity="{opacity}"/>'

    def text(at_x: int, at_y: int, anchor: str, content: str, style: str = 'fill="var(--quiet)"') -> str:
        return f'<text x="{at_x}" y="{at_y}" text-anchor="{anchor}" {style}>{escape(content)}</text>'

    parts = [
        band(0, 0.2),
        band(0.1, 0.45),
        f'<path d="M{_LEFT} {_TOP}V{_BOTTOM}H{_RIGHT}" fill="none" stroke="var(--quiet)"/>',
    ]
    parts += [text(_LEFT - 6, y(norm) + 4, "end", f"{norm:.3g}") for norm in (0, median(table.norms), max(table.norms))]
    parts += [text(_LEFT, _BOTTOM + 15, "start", "0"), text(_RIGHT, _BOTTOM + 15, "end", f"{size - 1:,}")]
    parts += [text(x(size / 2), _BOTTOM + 15, "middle", "token id"), text(_LEFT - 6, _TOP + 8, "end", "norm")]
    for at_x, at_y, is_marker in dict.fromkeys((x(one.id), y(one.norm), one.is_marker) for one in reversed(found)):
        parts.append(f'<circle cx="{at_x}" cy="{at_y}" r="3" fill="var(--{"red" if is_marker else "orange"})"/>')
    for line, one in enumerate(found[:_MOST_LABELS]):
        is_left = one.id < size / 2
        at_x, at_y = x(one.id) + (16 + 10 * line) * (1 if is_left else -1), _TOP + 12 + 14 * line
        parts.append(
            f'<path d="M{x(one.id)} {y(one.norm)}L{at_x} {at_y - 4}" stroke="var(--quiet)" stroke-width="0.5"/>'
        )
        label = shorten(visible(engine.text(one.id)), 30)
        halo = 'fill="var(--ink)" stroke="var(--card)" stroke-width="3" paint-order="stroke" font-family="var(--mono)"'
        parts.append(text(at_x, at_y, "start" if is_left else "end", label, halo))
    key = "Light blue spans the norms of all rows, and dark blue the middle 80%."
    if found:
        causes = listing([*dict.fromkeys(CAUSES[one.cause] for one in found)], 3)
        key += f" Dots are untrained tokens, red for a marker and orange for ordinary text. Their rows are {causes}."
    return (
        f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" class="ti-norms" role="img" '
        f'aria-label="The norm of each row of the {title(table).lower()}, by token id">{"".join(parts)}</svg>'
        f'<p class="ti-quiet">{key}</p>'
    )


def _ranges(norms: Sequence[float], share: float) -> Iterator[tuple[int, int, float, float]]:
    """For each group of ids, its lowest and highest norm, leaving out `share` of the rows at each end."""
    step = -(-len(norms) // _COLUMNS)
    for start in range(0, len(norms), step):
        group = sorted(norms[start : start + step])
        skipped = int(share * len(group))
        yield start, start + len(group), group[skipped], group[-1 - skipped]
