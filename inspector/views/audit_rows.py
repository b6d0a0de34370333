"""One page of an audit's table of rows, filtered and sorted."""

from collections.abc import Collection
from html import escape
from typing import TYPE_CHECKING, Literal

from inspector.core.case import Settings
from inspector.core.printable import count, harmless
from inspector.dataset.results import Outcome
from inspector.views.report_html import prose

if TYPE_CHECKING:
    import pandas as pd

_PAGE_ROWS = 25
_LANE_COLUMNS = ("fate", "cause", "rules", "length", "tokens", "trained")
_HEADINGS = {
    **{"row": "Row", "fate": "Fate", "cause": "Gravest finding"},
    **{"length": "Length", "tokens": "Kept", "trained": "Trained", "text": "Text"},
}


class RowsQuery(Settings):
    lane: int = 0
    only: str = ""
    """A fate, a rule, or `differs`."""
    search: str = ""
    sort: Literal["row", "fate", "cause", "length", "tokens", "trained", "text"] = "row"
    descending: bool = False
    page: int = 0


def rows_html(table: "pd.DataFrame", query: RowsQuery, outcome: Outcome, found: Collection[int]) -> str:
    """`found` are the rows whose text holds the search. The table has only their first words."""
    rows = _selected(table, query, len(outcome.lanes), found)
    last = max(len(rows) - 1, 0) // _PAGE_ROWS
    page = max(min(query.page, last), 0)
    order: dict[str, str] = {query.sort: f' aria-sort="{"descending" if query.descending else "ascending"}"'}
    headings = "".join(
        f'<th{order.get(name, "")}><button type="button" data-sort="{name}">{title}</button></th>'
        for name, title in _HEADINGS.items()
    )
    lines = "".join(
        f'<tr><td><button type="button" class="ti-link" data-row="{row["row"]}">{row["row"] + 1:,}</button></td>'
        f'<td class="ti-fate-{row["fate"]}">{row["fate"]}</td><td>{prose(row["cause"])}</td>'
        f"<td>{format(row['length'], ',') if row['length'] else '–'}</td><td>{row['tokens']:,}</td>"
        f"<td>{row['trained']:,}</td><td><bdi>{escape(harmless(row['text']))}</bdi></td></tr>"
        for row in rows.iloc[page * _PAGE_ROWS : (page + 1) * _PAGE_ROWS].to_dict("records")
    )
    buttons = "".join(
        f'<button type="button" data-page="{to}"{" disabled" * (not 0 <= to <= last)}>{text}</button>'
        for text, to in (("‹ Earlier", page - 1), ("Later ›", page + 1))
    )
    where = count(len(rows), "row") + f", page {page + 1:,} of {last + 1:,}" * bool(last)
    return (
        f'<div class="ti-rows"><table><thead><tr>{headings}</tr></thead><tbody>{lines}</tbody></table></div>'
        f'<p class="ti-pager">{buttons * bool(last)}<span>{where}</span></p>'
    )


def _selected(table: "pd.DataFrame", query: RowsQuery, lanes: int, found: Collection[int]) -> "pd.DataFrame":
    suffix = f"_{chr(ord('a') + query.lane)}" if 0 < query.lane < lanes else ""
    rows = table.assign(**{name: table[name + suffix] for name in _LANE_COLUMNS})
    if query.only == "differs":
        rows = rows[rows.filter(like=f"differs{suffix}").any(axis="columns")]
    elif query.only:
        rows = rows[
            (rows["fate"] == query.only) | (" " + rows["rules"] + " ").str.contains(f" {query.only} ", regex=False)
        ]
    if query.search:
        shown = (rows["text"].astype("string") + "\n" + rows["cause"]).str
        rows = rows[rows["row"].isin(found) | shown.contains(query.search, case=False, regex=False)]
    return rows.sort_values(query.sort, ascending=not query.descending, kind="stable")
