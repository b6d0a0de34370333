"""An audit as HTML, for the page, a notebook and a saved file. Every text that a user gave is escaped here."""

import json
from html import escape
from importlib.resources import files
from pathlib import Path
from typing import Literal

from inspector.core.printable import count, harmless, shorten
from inspector.dataset.limit_curve import LimitCurve, Stop
from inspector.dataset.repair.results import Repair
from inspector.dataset.results import GroupedFinding, LaneAudit, Outcome, Place
from inspector.pipeline.report_json import versions
from inspector.pipeline.tally import MOST_EXAMPLES
from inspector.views import audit_wording as words
from inspector.views.audit_comparison import comparison_html
from inspector.views.audit_repair import repair_html
from inspector.views.plots import chart_html, length_chart, trained_chart
from inspector.views.report_html import (
    badge_html,
    embedded,
    explanation_html,
    fix_html,
    footer_html,
    plain,
    prose,
    standalone,
    verdict_html,
)
from inspector.views.wording import letter

Medium = Literal["page", "file", "notebook"]
"""Only the page can open a row, and a notebook runs no script."""
AUDIT_FILES = Path(__file__).with_name("audit_files")
PLOTLY_SCRIPT = Path(str(files("plotly") / "package_data" / "plotly.min.js"))
_SHOWN_CHARACTERS = 1500


def audit_stylesheet() -> str:
    return (AUDIT_FILES / "audit.css").read_text(encoding="utf-8")


def audit_file(outcome: Outcome, repair: Repair | None = None) -> str:
    return file_with_charts(audit_html(outcome, "file", repair), f"Audit of {outcome.name or 'a dataset'}")


def audit_in_notebook(outcome: Outcome, repair: Repair | None = None) -> str:
    return in_notebook(audit_html(outcome, "notebook", repair))


def file_with_charts(body: str, title: str) -> str:
    """It holds Plotly's script, and so loads nothing."""
    plotly, own = (path.read_text(encoding="utf-8") for path in (PLOTLY_SCRIPT, AUDIT_FILES / "charts.js"))
    scripts = f'<script>{plotly}</script><script type="module">{own}\ndrawCharts(document, Plotly);</script>'
    return standalone(f"<style>{audit_stylesheet()}</style>{body}{scripts}", harmless(title))


def in_notebook(body: str) -> str:
    return embedded(f"<style>{audit_stylesheet()}</style>{body}")


def audit_html(outcome: Outcome, medium: Medium, repair: Repair | None = None) -> str:
    notes = notes_html(*words.notes(outcome))
    funnels = "".join(_funnel(outcome, number, lane) for number, lane in enumerate(outcome.lanes))
    differences = "".join(
        f'<p class="ti-difference">{prose(words.difference(outcome, number))}</p>'
        + _places(outcome, outcome.differing(lane, MOST_EXAMPLES), medium)
        for number, lane in enumerate(outcome.lanes[1:], 1)
    )
    findings = "".join(_finding(outcome, number, finding, medium) for number, finding in words.ranked(outcome))
    costs = outcome.comparison
    comparison = comparison_html(costs, has_chart=medium != "notebook") if costs and costs.is_telling else ""
    footer = footer_html(words.unchecked(outcome), versions(lane.engine for lane in outcome.lanes))
    judged = f'<section class="ti-card">{findings}{footer}</section>'
    lengths = "".join(_lengths(number, lane, medium) for number, lane in enumerate(outcome.lanes))
    return (
        f'<section class="ti-card">{verdict_html(words.verdict(outcome))}'
        f'<p class="ti-quiet">{plain(words.subject(outcome))}</p>{notes}'
        f'<div class="ti-funnels">{funnels}</div>{differences}</section>'
        f"{repair_html(repair, outcome) if repair else ''}"
        # Whoever groups the rows came for the comparison.
        f"{comparison + judged if costs and costs.column else judged + comparison}{lengths}"
    )


def _letter(number: int) -> str:
    return f'<b class="ti-letter">{letter(number)}</b>'


def notes_html(*notes: str) -> str:
    return "".join(f'<p class="ti-quiet ti-audit-note">≈ {prose(note)}</p>' for note in notes)


def _funnel(outcome: Outcome, number: int, lane: LaneAudit) -> str:
    steps, read = [], max(lane.rows["read"], 1)
    left = read
    for at, (rows, text, is_loss) in enumerate(words.funnel(lane)):
        left -= rows * is_loss
        bar = f"margin-left:{left / read * is_loss:.2%};width:{rows / read:.2%}"
        kind = "lost" if is_loss else "left" if at else "read"
        steps.append(
            f'<li class="ti-step-{kind}"><b>{"−" * is_loss}{rows:,}</b> <span>{prose(text)}</span>'
            f'<span class="ti-bar">{f"""<i style="{bar}"></i>""" * bool(rows)}</span></li>'
        )
    total = f'<p class="ti-totals">{words.tokens(lane)}</p>' * bool(lane.rows["kept"])
    total += f"<p>{prose(words.ids(lane))}</p>" * bool(lane.ids)
    return (
        f"<div><p>{_letter(number)} <strong>{plain(lane.name)}</strong> "
        f'<span class="ti-quiet">{plain(words.setup(lane))}</span></p>'
        f'<ol class="ti-funnel">{"".join(steps)}</ol>{total}{notes_html(*words.approximations(outcome, lane))}</div>'
    )


def _places(outcome: Outcome, places: list[Place], medium: Medium) -> str:
    names = [(place.row, plain(words.place(outcome, place))) for place in places]
    if medium != "page":
        return f'<p class="ti-quiet">{", ".join(name for _, name in names)}</p>'
    buttons = [f'<button type="button" class="ti-link" data-row="{row}">{name}</button>' for row, name in names]
    return f'<p class="ti-places ti-quiet">Open in Inspect: {" ".join(buttons)}</p>' * bool(places)


def _finding(outcome: Outcome, number: int, finding: GroupedFinding, medium: Medium) -> str:
    row = "".join(
        f"<details{' open' * finding.is_about_all}><summary>The text of {plain(words.place(outcome, first))}</summary>"
        f"<pre>{plain(shorten(finding.shown, _SHOWN_CHARACTERS))}</pre></details>"
        for first in finding.examples[:1]
    )
    cause = "" if finding.is_about_all else f"<span>{prose(finding.cause)}</span>"
    # A change of the row would mend that row only, so it is applied in Inspect.
    fix = fix_html(finding.fix, is_live=medium == "page" and finding.changes_only_lane, advice=finding.advice)
    fix += f'<p class="ti-quiet">{words.fix_scope(finding)}</p>' * bool(finding.fix)
    index = outcome.lanes[number].findings.index(finding)
    return (
        f'<article class="ti-finding" data-rule="{finding.rule}" data-lane="{number}" data-finding="{index}">'
        f'<p class="ti-finding-title">{badge_html(finding.severity, finding.severity)}{_letter(number)}'
        f'<strong>{finding.rule}</strong>{cause}<b class="ti-count">{count(finding.rows, "row")}</b></p>'
        f"<p>{prose(words.placed_message(outcome, finding))}</p>"
        f"{_places(outcome, [*finding.examples], medium)}{fix}{row * bool(finding.shown)}"
        f"{explanation_html(finding.rule)}</article>"
    )


def charts_html(lane: LaneAudit, medium: Medium) -> str:
    figures = {"Row lengths": length_chart(lane), "Trained share": trained_chart(lane)} if medium != "notebook" else {}
    return "".join(chart_html(name, figure) for name, figure in figures.items() if figure)


def _lengths(number: int, lane: LaneAudit, medium: Medium) -> str:
    charts = charts_html(lane, medium)
    limits = "" if lane.curve is None else f"<p>{words.suggestion(lane)}</p>{_slider(lane, lane.curve, medium)}"
    return (
        f'<section class="ti-card ti-lengths" data-lane="{number}"><p>{_letter(number)} <strong>Lengths</strong></p>'
        f'<div class="ti-charts">{charts}</div>{limits}</section>'
    ) * bool(charts or limits)


def _slider(lane: LaneAudit, curve: LimitCurve, medium: Medium) -> str:
    caveat = notes_html("Worked out from each row's lengths, without encoding again. Audit at that limit to be sure.")

    def at_limit(stop: Stop) -> str:
        longer = f"{count(stop.cut, 'row is', 'rows are')} longer"
        return (
            f"{longer}; lengths cannot tell what this trainer leaves of them"
            if curve.is_unsure
            else words.at_limit(stop)
        )

    if medium == "notebook":
        return f"<p>At that limit: {at_limit(curve.at(curve.suggested))}.</p>{caveat}"
    stops = [[stop.limit, f"{lane.limit_name} {stop.limit:,}: {at_limit(stop)}"] for stop in curve.stops]
    start = curve.stops.index(curve.at(lane.limit or curve.suggested))
    rerun = '<button type="button" data-action="limit">Audit at this limit</button>' * (medium == "page")
    return (
        f'<div class="ti-slider"><input type="range" aria-label="Length limit" min="0" max="{len(stops) - 1}" '
        f'value="{start}" data-stops="{escape(json.dumps(stops))}"><output>{stops[start][1]}</output>'
        f'<button type="button" data-suggested="{curve.stops.index(curve.at(curve.suggested))}">Suggested</button>'
        f"{rerun}</div>{caveat}"
    )
