"""Tokens per character by writing system, as a Plotly figure with one series a lane."""

from collections.abc import Mapping
from html import escape

from plotly.graph_objects import Bar, Figure

from inspector.engines import Engine
from inspector.tokenizer.scripts import costs
from inspector.views.plots import LANE_COLOURS


def script_chart(engines: Mapping[str, Engine]) -> Figure:
    figure = Figure()
    for name, engine in engines.items():
        found = costs(engine)
        figure.add_trace(
            Bar(
                # Plotly reads some HTML in its labels.
                name=escape(name, quote=False),
                x=[cost.script for cost in found],
                y=[round(cost.per_character, 3) for cost in found],
                marker_pattern_shape=["/" if cost.unknown else "" for cost in found],
                customdata=[[cost.tokens, cost.characters, cost.unknown] for cost in found],
                hovertemplate="%{customdata[0]} tokens for %{customdata[1]} characters, %{customdata[2]} unknown",
            )
        )
    figure.update_layout(
        template="none",
        colorway=LANE_COLOURS,
        height=340,
        showlegend=True,
        legend={"orientation": "h", "y": 1.02, "yanchor": "bottom"},
        margin={"l": 50, "r": 10, "t": 10, "b": 10},
        paper_bgcolor="rgba(0,0,0,0)",
        plot_bgcolor="rgba(0,0,0,0)",
        xaxis={"automargin": True, "fixedrange": True},
        yaxis={"title": "tokens per character", "gridcolor": "rgba(128,128,128,0.25)", "fixedrange": True},
    )
    return figure
