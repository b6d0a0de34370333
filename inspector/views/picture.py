"""A report as one picture for a bug report. The page and the command both draw this document in a browser."""

from collections.abc import Mapping, Sequence
from html import escape

from inspector.core.printable import count, listing
from inspector.pipeline.report_json import made_with
from inspector.pipeline.results import LaneResult
from inspector.pipeline.served_lanes import with_served
from inspector.views import wording
from inspector.views.audit_html import audit_stylesheet
from inspector.views.chips import strips_by_name
from inspector.views.excerpts import around_gravest, excerpts, with_gaps
from inspector.views.lanes_html import Board, legend
from inspector.views.report_html import View, finding_html, footer_html, prose, sources_html, standalone, verdict_html
from inspector.views.tokenizer_html import tokenizer_stylesheet

WIDTH, SCALE = 960, 2
_CHIPS, _FIRST_CHIPS, _MOST_FINDINGS = 240, 80, 6
# A fold cannot be opened in a picture, and the gravest finding's code is enough.
_STYLE = "<style>[data-fold=why], .ti-finding ~ .ti-finding details { display: none; }</style>"
_UNSCROLLED = ".ti .ti-table, .ti .ti-costs, .ti .ti-tokenizer-report pre { max-height: none; }"
_CAPTION = (
    '<p class="ti-footer"><strong>Tokenization Inspector</strong> · Each box is one token, with its id. '
    "To open this report again, drop the saved file on the page, or run <code>inspector show FILE.png</code>.</p>"
)


def picture_html(lanes: Sequence[LaneResult], *, lanes_apart: bool = False, run_verdict: str = "") -> str:
    """The gravest finding and its tokens come first. `run_verdict` is that of the run whose part the lanes show."""
    lanes = with_served(lanes)
    boards = {name: Board(strips) for name, strips in strips_by_name(lanes).items()}
    chosen = excerpts(boards, lanes, _CHIPS // max(len(lanes), 2))
    is_short = len(boards) <= 2 and sum(len(it.columns) for it in boards.values()) * len(lanes) <= _FIRST_CHIPS
    lead = chosen if is_short else around_gravest(boards, lanes, _FIRST_CHIPS // (4 * len(lanes)))
    first, rest = _tokens(boards, lead, lanes_apart), "" if is_short else _tokens(boards, chosen, lanes_apart)
    if len(chosen) < len(boards):
        rest += _remark(f"… {count(len(boards) - len(chosen), 'more sequence')} not shown …")
    ranked = wording.ranked(lanes)
    found = [finding_html(lanes, number, finding, boards, View()) for number, finding in ranked[:_MOST_FINDINGS]]
    if unshown := sorted({finding.rule for _, finding in ranked[_MOST_FINDINGS:]}):
        found.append(_remark(f"… {count(len(ranked) - _MOST_FINDINGS, 'more finding')}: {listing(unshown)} …"))
    key = legend([*boards.values()], first + rest)
    cards = (
        f"<strong>The whole run:</strong> {prose(run_verdict)} Below is a part of the run." * bool(run_verdict),
        verdict_html(wording.verdict(lanes)) + first + key * bool(first),
        "".join(found),
        rest + key * (not first) + sources_html(lanes) + footer_html(wording.unchecked(lanes), made_with(lanes)),
    )
    return standalone(
        _STYLE + "".join(f'<section class="ti-card">{card}</section>' for card in cards if card) + _CAPTION
    )


def sheet_html(body: str, title: str) -> str:
    """Of a result that holds no case. It is also the picture's document."""
    return standalone(f"<style>{audit_stylesheet()}{tokenizer_stylesheet()}{_UNSCROLLED}</style>{body}", title)


def _tokens(boards: Mapping[str, Board], chosen: Mapping[str, Sequence[range]], lanes_apart: bool) -> str:
    drawn = []
    for name, shown in chosen.items():
        board = boards[name]
        if len(boards) > 1 or board.strips[0].documents:
            sizes = (f"{wording.letter(s.number)}: {wording.size(s.sequence, s.lane.limit)}" for s in board.strips)
            drawn.append(
                f'<p class="ti-sequence"><strong>{escape(name)}</strong><span>{prose(" · ".join(sizes))}</span></p>'
            )
        draw = board.apart if lanes_apart else board.aligned
        drawn += [_remark(part) if isinstance(part, str) else draw(part) for part in with_gaps(board, shown)]
    return "".join(drawn)


def _remark(text: str) -> str:
    return f'<p class="ti-pager"><span>{escape(text)}</span></p>'
