"""A report as HTML, for the page, a notebook and a saved file. Every text that a user gave is escaped here."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from html import escape
from importlib.resources import files

from inspector.core.finding import Finding, Severity
from inspector.core.printable import CODE_SPAN, harmless
from inspector.pipeline.lines import Pointer, pointers
from inspector.pipeline.report_json import made_with
from inspector.pipeline.results import CheckedFix, LaneResult
from inspector.pipeline.served_lanes import with_served
from inspector.rules import RULES
from inspector.serving.modelfile import is_modelfile
from inspector.views import wording
from inspector.views.chips import strips_by_name
from inspector.views.explanations import sections
from inspector.views.lanes_html import WINDOW, Board, legend

_SMALLEST_WINDOW = 100
_BOARDS_IN_SIGHT = 2
_BOARDS_ON_PAGE = 12
_ALL_SEQUENCES = ""
_TO_FINDINGS = '<p><button type="button" class="ti-link" data-action="findings">Go to the findings ↓</button></p>'


@dataclass(frozen=True)
class View:
    is_live: bool = False
    """On the page: it has buttons, and fixes arrive later."""
    lanes_apart: bool = False
    pages: Mapping[str, int] = field(default_factory=dict)
    """By sequence name. Without an entry, the page that has the gravest finding. Under "": the page of a long batch."""


def report_html(lanes: Sequence[LaneResult], view: View) -> str:
    lanes = with_served(lanes)
    groups = strips_by_name(lanes)
    names, pager = _page_of_sequences([*groups], lanes, view)
    boards = {name: Board(groups[name], max(WINDOW // len(names), _SMALLEST_WINDOW)) for name in names}
    drawn = "".join(_board(name, board, lanes, view, is_titled=len(groups) > 1) for name, board in boards.items())
    findings = "".join(finding_html(lanes, number, finding, boards, view) for number, finding in wording.ranked(lanes))
    jump = _TO_FINDINGS if view.is_live and findings and len(boards) > _BOARDS_IN_SIGHT else ""
    return (
        f'<section class="ti-card">{verdict_html(wording.verdict(lanes))}'
        f"{jump}{pager}{drawn}{legend([*boards.values()], drawn)}{sources_html(lanes)}</section>"
        f'<section class="ti-card">{findings}{footer_html(wording.unchecked(lanes), made_with(lanes))}</section>'
    )


def standalone(body: str, title: str = "Tokenization Inspector") -> str:
    """One file that loads nothing and runs nothing."""
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{stylesheet()}</style></head>"
        f'<body class="ti ti-document"><main class="ti-report ti-ids">{body}</main></body></html>'
    )


def embedded(body: str) -> str:
    return f'<style>{stylesheet()}</style><div class="ti ti-report ti-ids">{body}</div>'


@cache
def stylesheet() -> str:
    return files(__package__).joinpath("report.css").read_text(encoding="utf-8")


def plain(text: str) -> str:
    return escape(harmless(text))


def prose(message: str) -> str:
    parts = CODE_SPAN.split(harmless(message))
    codes = [f"<code><bdi>{escape(code)}</bdi></code>" for code in parts[2::3]]
    return "".join(escape(text) + code for text, code in zip(parts[::3], [*codes, ""], strict=True))


def badge_html(tone: str, text: str) -> str:
    return f'<span class="ti-badge ti-tone-{tone}">{escape(text)}</span>'


def verdict_html(verdict: wording.Verdict) -> str:
    return f'<p class="ti-verdict">{badge_html(verdict.tone, verdict.badge)} <span>{prose(verdict.sentence)}</span></p>'


def lines_html(lines: Iterable[Pointer], severity: Severity) -> str:
    """Of the user's own code. A note asks for no change there."""
    return "".join(
        f'<p class="ti-line"><strong>{plain(f"{file}:{line}")}</strong> <span class="ti-quiet">{plain(what)}</span></p>'
        + _code(code)
        for file, line, code, what in lines
        if severity != "note"
    )


def _code(code: str | None) -> str:
    return f"<pre>{plain(code)}</pre>" if code else ""


def _code_to_keep(code: str | None) -> str:
    """The page adds Copy and Download. What is drawn has stand-ins for unseen characters, so they take `data-code`."""
    if not code:
        return ""
    name = "Modelfile" if "\nFROM " in f"\n{code}" and is_modelfile(code) else "fix.txt"
    return f'<div class="ti-code" data-file="{name}" data-code="{escape(json.dumps(code))}">{_code(code)}</div>'


def fix_html(fix: CheckedFix | None, *, is_live: bool, advice: str | None = None, code: str | None = None) -> str:
    """`code` goes with the advice."""
    if fix is None:
        said = f'<p class="ti-advice"><strong>Advice</strong> (not checked): {prose(advice or "")}</p>'
        return (said + _code_to_keep(code)) * bool(advice)
    button = '<button type="button" class="ti-primary" data-action="apply">Apply</button>' * is_live
    return (
        f'<div class="ti-fix"><span>✓ Checked fix: {prose(fix.summary)}.</span>{button}</div>'
        f'<details data-fold="code"{" open" * (not is_live)}><summary>In your own code</summary>'
        f"{_code_to_keep(fix.code)}{_template_to_keep(fix)}</details>"
    )


def _template_to_keep(fix: CheckedFix) -> str:
    template = fix.case.lanes[0].template
    if template is None or "chat_template" not in fix.code:
        return ""
    return f'<div class="ti-code" data-file="chat_template.jinja" data-code="{escape(json.dumps(template))}"></div>'


def explanation_html(rule: str) -> str:
    if rule not in RULES:
        return ""
    body = "".join(f"<dt>{title}</dt><dd>{prose(part)}</dd>" for title, part in sections(RULES[rule]).items())
    return f'<details data-fold="why"><summary>About this rule</summary><dl>{body}</dl></details>'


def _letter(number: int) -> str:
    return f'<b class="ti-letter">{wording.letter(number)}</b>'


def _page_of_sequences(names: list[str], lanes: Sequence[LaneResult], view: View) -> tuple[list[str], str]:
    """A run of many steps has hundreds, and drawing them all would stall the page. Also the pager, if there is one."""
    if not view.is_live or len(names) <= _BOARDS_ON_PAGE:
        return names, ""
    last = (len(names) - 1) // _BOARDS_ON_PAGE
    page = max(min(view.pages.get(_ALL_SEQUENCES, 0), last), 0)
    own = range(len(names))[page * _BOARDS_ON_PAGE :][:_BOARDS_ON_PAGE]
    found = {finding.sequence for lane in lanes for finding in lane.findings}
    shown = [name for at, name in enumerate(names) if at in own or name in found]
    more = ", and those that a finding names" * (len(shown) > len(own))
    where = f"Sequences {own.start + 1:,}–{own.stop:,} of {len(names):,}{more}. Every rule saw them all."
    return shown, f'<div class="ti-board" data-sequence="{_ALL_SEQUENCES}">{_pager(page, last, where, view)}</div>'


def _pager(page: int, last: int, where: str, view: View) -> str:
    steps = (("‹ Earlier", page - 1), ("Later ›", page + 1)) if view.is_live else ()
    buttons = "".join(
        f'<button type="button" data-action="page" data-page="{to}"'
        f"{' disabled' * (not 0 <= to <= last)}>{text}</button>"
        for text, to in steps
    )
    return f'<p class="ti-pager">{buttons}<span>{where}</span></p>'


def _board(name: str, board: Board, lanes: Sequence[LaneResult], view: View, *, is_titled: bool) -> str:
    located = [(number, f.tokens.start) for number, f in wording.ranked(lanes) if f.sequence == name and f.tokens]
    last = len(board.page_starts) - 1
    page = max(min(view.pages.get(name, board.page_of(*located[0]) if located else 0), last), 0)
    shown = board.page(page)
    title = pager = ""
    if is_titled:
        sizes = "".join(
            f"<span>{_letter(s.number)} {prose(wording.size(s.sequence, s.lane.limit))}</span>" for s in board.strips
        )
        title = f'<p class="ti-sequence"><strong>{escape(name)}</strong>{sizes}</p>'
    if last:
        first, total = board.strips[0], len(board.strips[0].sequence)
        span = f"{board.columns[shown.start][0].start:,}–{board.columns[shown.stop - 1][0].stop:,}"
        where = f"Tokens {span} of {total:,} in lane {wording.letter(first.number)}. Every rule saw the whole row."
        pager = _pager(page, last, where, view)
    body = board.apart(shown) if view.lanes_apart else board.aligned(shown, defers=view.is_live)
    body = body if board.columns else '<p class="ti-quiet">No tokens.</p>'
    scroll = ' tabindex="0" role="group" aria-label="Tokens"' * view.is_live
    tokens = f'<div class="ti-tokens"{scroll}>{body}</div>'
    return f'<div class="ti-board" data-sequence="{escape(name)}">{title}{pager}{tokens}</div>'


def sources_html(lanes: Sequence[LaneResult]) -> str:
    rows = []
    for number, lane in enumerate(lanes):
        facts, notes = (
            ["loading…"],
            [f'<div class="ti-approximate">≈ {prose(note)}</div>' for note in lane.approximations],
        )
        if lane.error:
            facts, notes = [], [f'<div class="ti-failure">{prose(lane.error)}</div>']
        elif lane.set_aside:
            facts = [lane.set_aside]
        elif lane.engine:
            commit = lane.lane.tokenizer.rpartition("@")[2] if "@" in lane.lane.tokenizer else ""
            facts = [wording.source(lane), wording.outcome(lane), wording.settings(lane), wording.encoder(lane)]
            facts.append(f"commit {commit[:7]}" * (len(commit) == 40))
        detail = plain(" · ".join(filter(None, facts)))
        rows.append(
            f"<li>{_letter(number)}<div><strong>{plain(lane.name)}</strong> {detail}{''.join(notes)}</div></li>"
        )
    return f'<ul class="ti-sources">{"".join(rows)}</ul>'


def finding_html(
    lanes: Sequence[LaneResult], number: int, finding: Finding, boards: Mapping[str, Board], view: View
) -> str:
    lane = lanes[number]
    place = f'data-lane="{number}" data-finding="{lane.findings.index(finding)}" data-rule="{finding.rule}"'
    where = f'<span class="ti-quiet">{escape(finding.sequence)}</span>' if finding.sequence and len(boards) > 1 else ""
    if finding.tokens and finding.sequence is not None and finding.sequence in boards:
        first, stop = finding.tokens.start, finding.tokens.stop
        page = boards[finding.sequence].page_of(number, first)
        place += f' data-sequence="{escape(finding.sequence)}" data-tokens="{first} {stop}" data-page="{page}"'
        label = f"token {first:,}" if stop == first + 1 else f"tokens {first:,}–{stop - 1:,}"
        link = f'<button type="button" class="ti-link" data-action="locate">{label}</button>'
        where += link if view.is_live else f'<span class="ti-quiet">{label}</span>'
    fix = "" if view.is_live else fix_html(lane.fix_for(finding), is_live=False, advice=lane.advice_for(finding))
    lines = pointers(lane.batch, finding) if lane.batch and lane.batch.origin == "measured" else ()
    return (
        f'<article class="ti-finding" {place}>'
        f'<p class="ti-finding-title">{badge_html(finding.severity, finding.severity)}'
        f"{_letter(number)}<strong>{finding.rule}</strong>{where}</p><p>{prose(finding.message)}</p>"
        f'{lines_html(lines, finding.severity)}<div class="ti-remedy">{fix}</div>'
        f"{explanation_html(finding.rule)}</article>"
    )


def footer_html(unchecked: Iterable[tuple[str, str, str]], versions: Mapping[str, str]) -> str:
    skipped = "; ".join(f"{rule}{f' in {where}' if where else ''} ({reason})" for rule, reason, where in unchecked)
    libraries = " · ".join(f"{name} {version}" for name, version in versions.items())
    not_checked = f"<p>Not checked: {prose(skipped)}.</p>" if skipped else ""
    return f'<div class="ti-footer">{not_checked}<p>{plain(libraries)}</p></div>'
