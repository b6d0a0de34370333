"""An audit's Plotly charts. Rows are counted into bars here, so a chart's size does not grow with the data."""

import json
from html import escape
from typing import Any

import numpy as np
import plotly.graph_objects as go

from inspector.core.printable import harmless, shorten
from inspector.dataset.comparison import CostComparison
from inspector.dataset.results import LaneAudit
from inspector.dataset.text_cost import MOST_LOST
from inspector.views.wording import letter

_BARS = 40
# Okabe and Ito's colours, which stay apart for colour-blind readers.
LANE_COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#888888"]
_WITHIN, _OVER, _TRAINED = "#4d7fe8", "#e6960f", "#2f9e58"


def length_chart(lane: LaneAudit) -> dict[str, Any] | None:
    lengths = lane.column("length")
    lengths = lengths[lengths > 0]
    if not len(lengths):
        return None
    # A few giants would squeeze all other rows into the first bar.
    top = min(int(lengths.max()), max(2 * int(np.quantile(lengths, 0.99, method="lower")), 2 * (lane.limit or 0)))
    width = -(-top // _BARS)
    bars = (np.minimum(lengths, top) - 1) // width
    size = int(bars.max()) + 1
    names = [f"{at * width + 1:,}–{(at + 1) * width:,}" for at in range(size)]
    axis = "tokens in the row, before any cut"
    if lengths.max() > top:
        names[-1], axis = f"{(size - 1) * width + 1:,} or more", f"{axis} (the last bar has all longer rows)"
    is_over = lengths > (lane.limit or lengths.max())
    figure = _figure(axis)
    figure.update_layout(hovermode="x")  # A click above a low bar then finds it too.
    for name, colour, rows in (("within the limit", _WITHIN, ~is_over), ("over the limit", _OVER, is_over)):
        _add_bars(figure, np.bincount(bars[rows], minlength=size).tolist(), width, names, f"tokens, {name}", colour)
    if lane.limit and lane.limit <= 4 * top:
        label = {
            "text": f"{_label(lane.limit_name, 48)} {lane.limit:,}",
            "textposition": "end",
            "textangle": 0,
            "yanchor": "bottom",
            # Centred on a line near an edge, half of it would be cut off.
            "xanchor": "right" if 2 * lane.limit > top else "left",
        }
        line = {"color": _OVER, "width": 2}
        figure.add_shape(type="line", x0=lane.limit, x1=lane.limit, y0=0, y1=1, yref="paper", line=line, label=label)
    return dict(figure.to_plotly_json())


def trained_chart(lane: LaneAudit) -> dict[str, Any] | None:
    kept = lane.column("tokens") > 0
    if not lane.tally.has_labels or not kept.any():
        return None
    bars = np.minimum(20 * lane.column("trained")[kept].astype(np.int64) // lane.column("tokens")[kept], 19)
    figure = _figure("share of the row's tokens that is trained, in %")
    names = [f"{5 * at}–{5 * at + 5}%" for at in range(20)]
    _add_bars(figure, np.bincount(bars, minlength=20).tolist(), 5, names, "trained", _TRAINED)
    return dict(figure.to_plotly_json())


def comparison_chart(comparison: CostComparison, most_groups: int) -> dict[str, Any]:
    """A hatched bar is too low, because its lane loses text."""
    groups = dict([*comparison.groups.items()][:most_groups]) or {"all rows": comparison.totals}
    figure = _figure(_label(comparison.column or ""))
    for at, name in enumerate(comparison.names):
        costs = [costs[at] for costs in groups.values()]
        figure.add_bar(
            name=f"{letter(at)} {_label(name, 48)}",
            x=[*range(len(groups))],
            y=[round(cost.per_character, 3) for cost in costs],
            marker_color=LANE_COLOURS[at % len(LANE_COLOURS)],
            marker_pattern_shape=["/" if cost.lost_share > MOST_LOST else "" for cost in costs],
            text=[f"{cost.lost_share:.0%} lost" if cost.lost_share > MOST_LOST else "" for cost in costs],
            textposition="outside",
            cliponaxis=False,
            customdata=[[cost.lost_share, cost.byte_share] for cost in costs],
            hovertemplate="%{y} tokens per character, %{customdata[0]:.1%} lost, %{customdata[1]:.1%} in bytes",
        )
    figure.update_layout(
        barmode="group",
        height=300,
        showlegend=True,
        legend={"orientation": "h", "y": 1.06, "yanchor": "bottom"},
        xaxis={"tickvals": [*range(len(groups))], "ticktext": [*map(_label, groups)], "automargin": True},
        yaxis={"title": {"text": "tokens per character"}},
    )
    figure.update_xaxes(range=[-1, 1] if len(groups) == 1 else None, rangemode="normal", zeroline=False, showgrid=False)
    return dict(figure.to_plotly_json())


def chart_html(name: str, figure: dict[str, Any]) -> str:
    return f'<div class="ti-chart" role="img" aria-label="{name}" data-figure="{escape(json.dumps(figure))}"></div>'


def _label(text: str, limit: int = 24) -> str:
    """Plotly reads some HTML in its labels."""
    return escape(harmless(shorten(text, limit)), quote=False)


def _add_bars(figure: Any, rows: list[int], width: int, names: list[str], unit: str, colour: str) -> None:
    centres = [(at + 0.5) * width for at in range(len(rows))]
    hover = f"%{{y:,}} rows: %{{customdata}} {unit}<extra></extra>"
    figure.add_bar(x=centres, y=rows, width=width * 0.9, customdata=names, hovertemplate=hover, marker_color=colour)
    is_low = max(max(bars.y) for bars in figure.data) < 6
    figure.update_yaxes(dtick=1 if is_low else None)  # There are no half rows.


def _figure(axis: str) -> Any:
    return go.Figure(
        layout={
            "template": {},
            "height": 230,
            "margin": {"l": 52, "r": 44, "t": 22, "b": 44},
            "barmode": "stack",
            "showlegend": False,
            "paper_bgcolor": "rgba(0,0,0,0)",
            "plot_bgcolor": "rgba(0,0,0,0)",
            "xaxis": {"title": {"text": axis}, "rangemode": "tozero", "fixedrange": True},
            "yaxis": {"title": {"text": "rows"}, "gridcolor": "rgba(128,128,128,0.2)", "fixedrange": True},
        }
    )
