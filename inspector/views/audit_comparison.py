"""The table that compares tokenizers, as text for every view and as HTML."""

from html import escape
from typing import NamedTuple

from inspector.core.printable import count, harmless, listing, quote
from inspector.dataset.comparison import CostComparison, Costs
from inspector.dataset.text_cost import MOST_LOST, TextCost
from inspector.views.report_html import prose
from inspector.views.wording import letter

HEADINGS = ("Tokens per character", "Tokens per word", "Lost", "In bytes")
LEGEND = (
    "Of the rows' own text, with no template and no limit. Lost is the share of the characters that become an unknown "
    "token or none. In bytes is the share that is spelt byte by byte. A script without spaces has no figure per word."
)
ALL_ROWS = "all rows"
_MOST_LISTED, _MOST_PLOTTED = 100, 24


class Line(NamedTuple):
    group: str
    rows: int
    lane: int
    figures: tuple[str, ...]
    is_cheapest: bool
    loses_text: bool


def lines(comparison: CostComparison, most_groups: int) -> list[Line]:
    shown = [(ALL_ROWS, comparison.totals), *[*comparison.groups.items()][:most_groups]]
    return [
        Line(group, cost.rows, at, _figures(cost), at in _cheapest(costs), cost.lost_share > MOST_LOST)
        for group, costs in shown
        for at, cost in enumerate(costs)
    ]


def left_out(comparison: CostComparison, most_groups: int) -> str:
    more = len(comparison.groups) - most_groups
    return f" The JSON also has the {count(more, 'group')} with fewer rows." * (more > 0)


def summary(comparison: CostComparison) -> str:
    totals, said = comparison.totals, []
    if cheapest := _cheapest(totals):
        among = " among those that keep the text" * any(cost.lost_share > MOST_LOST for cost in totals)
        who = listing([*map(letter, cheapest)])
        subject = f"Lanes {who} need" if len(cheapest) > 1 else f"Lane {who} needs"
        said.append(f"{subject} the fewest tokens{among}: {totals[cheapest[0]].per_character:.3f} per character.")
    elif len(totals) > 1 and len({cost.tokens for cost in totals}) == 1:
        said.append("Every lane needs the same number of tokens for the rows' own text.")
    for at, total in enumerate(totals):
        shares = {group: costs[at].lost_share for group, costs in comparison.groups.items()}
        worst = max(shares, key=shares.__getitem__, default=None)
        if max([total.lost_share, *shares.values()]) > MOST_LOST:
            where = f" ({_share(shares[worst])} in {quote(worst)})" if worst and len(shares) > 1 else ""
            said.append(
                f"Lane {letter(at)} loses {_share(total.lost_share)} of the text{where}, "
                "which makes it look cheaper than it is."
            )
    return " ".join(said)


def comparison_html(comparison: CostComparison, *, has_chart: bool) -> str:
    from inspector.views.plots import chart_html, comparison_chart

    width = len(comparison.names)
    heads = (harmless(comparison.column or "Data"), "Rows", "Lane", *HEADINGS)
    rows = "".join(
        f'<tr class="{"ti-first" * (not line.lane)}{" ti-cheapest" * line.is_cheapest}{" ti-loses" * line.loses_text}">'
        + (
            f'<th scope="row" rowspan="{width}"><bdi>{escape(harmless(line.group))}</bdi></th>'
            f'<td rowspan="{width}">{line.rows:,}</td>'
        )
        * (not line.lane)
        + f'<td class="ti-lane"><b class="ti-letter">{letter(line.lane)}</b> '
        f"<span>{escape(harmless(comparison.names[line.lane]))}</span></td>"
        + "".join(f'<td class="ti-figure-{at}">{escape(figure)}</td>' for at, figure in enumerate(line.figures))
        + "</tr>"
        for line in lines(comparison, _MOST_LISTED)
    )
    chart = chart_html("Tokens per character", comparison_chart(comparison, _MOST_PLOTTED)) if has_chart else ""
    return (
        f'<section class="ti-card ti-comparison"><p><strong>Tokenizers</strong></p><p>{prose(summary(comparison))}</p>'
        f'{chart}<div class="ti-costs" tabindex="0"><table><thead><tr>'
        f"{''.join(f'<th>{escape(head)}</th>' for head in heads)}</tr></thead><tbody>{rows}</tbody></table></div>"
        f'<p class="ti-quiet">{LEGEND}{left_out(comparison, _MOST_LISTED)}</p></section>'
    )


def _cheapest(costs: Costs) -> list[int]:
    """Among the lanes that keep the text. None stands out if all are equal."""
    kept = {at: cost.tokens for at, cost in enumerate(costs) if cost.lost_share <= MOST_LOST}
    best = [at for at, tokens in kept.items() if tokens == min(kept.values())]
    return best if len(best) < len(costs) else []


def _figures(cost: TextCost) -> tuple[str, ...]:
    per_word = "–" if cost.per_word is None else f"{cost.per_word:.2f}"
    return f"{cost.per_character:.3f}", per_word, _share(cost.lost_share), _share(cost.byte_share)


def _share(share: float) -> str:
    return "0%" if not share else "<0.1%" if share < 0.001 else f"{share:.1%}"
