"""Two compared runs as HTML, for the page, a notebook, a file and a picture. Every text of a run is escaped here."""

from inspector.core.printable import count
from inspector.pipeline.report_json import run_versions
from inspector.runs.diff import RowDifference, RunDiff
from inspector.runs.saved import SavedFinding
from inspector.views import diff_wording as words
from inspector.views.audit_html import notes_html
from inspector.views.report_html import (
    badge_html,
    fix_html,
    footer_html,
    lines_html,
    plain,
    prose,
    verdict_html,
)
from inspector.views.run_html import example_html, marked_html


def run_diff_html(diff: RunDiff) -> str:
    sides = f'<p class="ti-quiet ti-named-sides">{plain(" · ".join(words.sides(diff)))}</p>'
    found = "".join(map(_finding, diff.findings)) + "".join(map(_difference, diff.differences))
    changes, sentence = words.changes(diff), words.tokenizers(diff)
    rows = "".join(f"<tr>{''.join(f'<td>{prose(cell)}</td>' for cell in row)}</tr>" for row in changes.rows)
    heads = "".join(f"<th>{head}</th>" for head in changes.heads)
    rest = f'<p><strong>{changes.title}</strong></p><table class="ti-sides"><tr>{heads}</tr>{rows}</table>' * bool(rows)
    rest += f"<p>{prose(sentence)}</p>" if sentence else ""
    cards = (verdict_html(words.verdict(diff)) + sides + found, rest + notes_html(*words.caveats(diff)))
    footer = footer_html([(*entry, "") for entry in diff.not_checked.items()], run_versions({}, None))
    return "".join(f'<section class="ti-card ti-run">{card}</section>' for card in cards if card) + footer


def _finding(found: SavedFinding) -> str:
    return (
        f'<article class="ti-finding" data-rule="{plain(found.rule)}"><p class="ti-finding-title">'
        f"{badge_html(found.severity, found.severity)}<strong>{plain(found.rule)}</strong>"
        f'<b class="ti-count">{count(found.rows, "prompt")}</b></p><p>{prose(found.message)}</p>'
        f"{example_html('For example', found.excerpt)}{lines_html(found.where, found.severity)}"
        f"{fix_html(None, is_live=False, advice=found.advice, code=found.suggested_code)}</article>"
    )


def _difference(difference: RowDifference) -> str:
    body = f'<p class="ti-quiet">{words.NO_EXAMPLE}</p>'
    if difference.pair:
        cells = (words.cells(letter, row) for letter, row in zip("AB", difference.pair, strict=True))
        rows = "".join(f"<tr>{''.join(f'<td>{marked_html(cell)}</td>' for cell in row)}</tr>" for row in cells)
        body = f'<table class="ti-sides ti-parting">{rows}</table><p class="ti-quiet">{marked_html(words.LEGEND)}</p>'
    elif difference.alone:
        body = example_html(f"Row {difference.alone[0] + 1:,}", difference.alone[1])
    title = f'<p class="ti-finding-title"><strong>{words.heading(difference)}</strong></p>'
    return f'<article class="ti-finding" data-kind="{difference.kind}">{title}{body}</article>'
