"""A run as HTML, for the page, a notebook and a saved file. Every text of the run is escaped here."""

import re
from collections.abc import Mapping, Sequence

from inspector.dataset.results import GroupedFinding, Outcome
from inspector.pipeline.results import LaneResult
from inspector.runs.marked_text import LEGEND
from inspector.runs.saved import SavedAudit
from inspector.views import run_wording as words
from inspector.views.audit_html import Medium, charts_html, notes_html
from inspector.views.report_html import (
    View,
    badge_html,
    explanation_html,
    fix_html,
    footer_html,
    lines_html,
    plain,
    prose,
    report_html,
    verdict_html,
)

_MARKED = re.compile("(⟦[^⟦⟧]*⟧)|✂[^✂]*✂")


def run_html(
    lanes: Sequence[LaneResult],
    audit: SavedAudit,
    outcome: Outcome,
    findings: Sequence[GroupedFinding],
    versions: Mapping[str, str],
    medium: Medium,
) -> str:
    first = lanes[0]
    verdict = words.verdict(first, audit, outcome, findings)
    others = "".join(f"<p>{prose(words.under_other_lane(lane))}</p>" for lane in lanes[1:])
    sample = example_html("One row", audit.sample) * (verdict.tone == "ok")
    found = "".join(_finding(first, finding, medium) for finding in findings)
    good = "".join(f'<p class="ti-good">✓ {prose(it)}</p>' for it in words.as_they_should_be(first, audit, findings))
    held_back = f'<p class="ti-quiet">{prose(audit.held_back)}</p>' if audit.held_back else ""
    footer = footer_html([(*entry, "") for entry in words.not_checked(first, outcome).items()], versions)
    charts = charts_html(outcome.lanes[0], medium)
    cards = [
        f"{verdict_html(verdict)}{others}{sample}{found}{_steps(lanes, medium)}",
        f"{_data_way(audit, outcome)}{good}{notes_html(*words.caveats(first, audit))}{held_back}",
        charts and f'<p><strong>Lengths</strong></p><div class="ti-charts">{charts}</div>',
    ]
    return "".join(f'<section class="ti-card ti-run">{card}</section>' for card in cards if card) + footer


def marked_html(text: str) -> str:
    return _MARKED.sub(lambda it: f'<span class="ti-text-{"trained" if it[1] else "cut"}">{it[0]}</span>', plain(text))


def example_html(title: str, text: str) -> str:
    legend = f" <span>{marked_html(LEGEND)}</span>" * bool(_MARKED.search(text))
    return f'<p class="ti-quiet ti-example-title">{title}{legend}</p><pre>{marked_html(text)}</pre>' * bool(text)


def _finding(first: LaneResult, found: GroupedFinding, medium: Medium) -> str:
    example = example_html(f"Row {found.examples[0].row + 1:,}" if found.examples else "For example", found.shown)
    rows = " ".join(
        f'<button type="button" class="ti-link" data-row="{place.row}">row {place.row + 1:,}</button>'
        for place in sorted(found.examples)
    )
    places = f'<p class="ti-places ti-quiet">Inspect the tokens of {rows}</p>' * bool(rows and medium == "page")
    fix = fix_html(words.checked_fix(first, found), is_live=False, advice=found.advice, code=found.code)
    return (
        f'<article class="ti-finding" data-rule="{plain(found.rule)}">'
        f'<p class="ti-finding-title">{badge_html(found.severity, found.severity)}<strong>{plain(found.rule)}</strong>'
        f'<b class="ti-count">{words.scope(found)}</b></p><p>{prose(found.message)}</p>{example}{places}'
        f"{lines_html(found.where, found.severity)}{fix}{explanation_html(found.rule)}</article>"
    )


def _steps(lanes: Sequence[LaneResult], medium: Medium) -> str:
    if lanes[0].batch is None:
        return ""
    if medium == "page":
        return '<p><button type="button" data-row="steps">Inspect the measured steps</button></p>'
    tokens = f'<div class="ti-report ti-ids">{report_html(lanes, View())}</div>'
    return f"<details><summary>The measured steps, token by token</summary>{tokens}</details>"


def _data_way(audit: SavedAudit, outcome: Outcome) -> str:
    steps = [
        f'<li><span class="{"ti-failure" * (step.rows_out == 0)}">{plain(words.data_step(step))}</span> '
        f'<span class="ti-quiet">{plain(f"{step.where.file}:{step.where.line}") if step.where else ""}</span></li>'
        for step in audit.steps
    ]
    judged = f"<li>{words.judged(audit, outcome)}</li>" if audit.read else ""
    return f'<p><strong>The data</strong></p><ol class="ti-data-way">{"".join(steps)}{judged}</ol>'
