"""A report as one picture for a bug report. The page and the command both draw this document in a browser."""

from collections.abc import Sequence
from html import escape

from inspector.core.printable import count
from inspector.pipeline.results import LaneResult
from inspector.pipeline.served_lanes import with_served
from inspector.views import wording
from inspector.views.chips import strips_by_name
from inspector.views.excerpts import excerpts, with_gaps
from inspector.views.lanes_html import Board
from inspector.views.report_html import View, cards, prose, standalone

WIDTH, SCALE = 960, 2
_CHIPS = 480
# A fold cannot be opened in a picture, and the gravest finding's code is enough.
_STYLE = "<style>[data-fold=why], .ti-finding ~ .ti-finding details { display: none; }</style>"
_CAPTION = (
    '<p class="ti-footer"><strong>Tokenization Inspector</strong> · Each box is one token, with its id. '
    "To open this report again, drop the saved file on the page, or run <code>inspector show FILE.png</code>.</p>"
)


def picture_html(lanes: Sequence[LaneResult], *, lanes_apart: bool = False, run_verdict: str = "") -> str:
    """`run_verdict` is that of the whole run, if the lanes show a part of one."""
    lanes = with_served(lanes)
    boards = {name: Board(strips) for name, strips in strips_by_name(lanes).items()}
    chosen = excerpts(boards, lanes, _CHIPS // max(len(lanes), 2))
    drawn = []
    for name, shown in chosen.items():
        board = boards[name]
        if len(boards) > 1:
            sizes = (f"{wording.letter(s.number)}: {wording.size(s.sequence, s.lane.limit)}" for s in board.strips)
            drawn.append(f'<p class="ti-sequence"><strong>{escape(name)}</strong><span>{" · ".join(sizes)}</span></p>')
        draw = board.apart if lanes_apart else board.aligned
        drawn += [_remark(part) if isinstance(part, str) else draw(part) for part in with_gaps(board, shown)]
    if len(chosen) < len(boards):
        drawn.append(_remark(f"… {count(len(boards) - len(chosen), 'more sequence')} not shown …"))
    whole = (
        f'<div class="ti-card"><strong>The whole run:</strong> {prose(run_verdict)} Below is a part of the run.</div>'
    )
    return standalone(_STYLE + whole * bool(run_verdict) + cards(lanes, boards, "".join(drawn), View()) + _CAPTION)


def _remark(text: str) -> str:
    return f'<p class="ti-pager"><span>{escape(text)}</span></p>'
