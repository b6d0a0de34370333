"""What a repair did: its sentences, and its changes as before and after."""

import json
from html import escape
from typing import Any

from inspector.core.fields import field_name
from inspector.core.overlap import shared_prefix, shared_suffix
from inspector.core.printable import count, listing, shorten, visible
from inspector.dataset.repair.edits import ABSENT, Edit
from inspector.dataset.repair.results import Repair, Unrepaired
from inspector.dataset.results import Outcome
from inspector.views import audit_wording as words
from inspector.views.report_html import prose

_WORD, _CONTEXT, _MOST_CHANGED = 9, 30, 160
_MOST_EDITS = 3


def headline(repair: Repair) -> str:
    said = f"{count(repair.repaired, 'row')} of {repair.read:,} repaired"
    if repair.drops_unrepaired:
        return f"{said}, {repair.rejected:,} rejected and {repair.written:,} written."
    stay = f"{repair.unrepaired:,} with a fault {'stays' if repair.unrepaired == 1 else 'stay'} in the file."
    return f"{said}. {stay if repair.unrepaired else ''}".strip()


def left_over(fault: Unrepaired) -> str:
    suggestion = f" Suggestion: {fault.suggestion}." if fault.suggestion else ""
    return f"{'Rejected' if fault.is_rejected else 'Not repaired'}: {fault.cause} ({fault.rule}).{suggestion}"


def remarks(repair: Repair, outcome: Outcome) -> list[str]:
    said = ["The repairs were checked in lane A."] * (len(outcome.lanes) > 1)
    if repair.rejected if repair.drops_unrepaired else repair.unrepaired:
        said.append(f"{repair.listing.name} lists these rows, each with its cause and any suggested change.")
    said += ["The file is written in UTF-8, and laid out as the trainer's loader expects."] * repair.is_tidied
    said += ["JSON has no bytes, so they are written in Base64. Parquet keeps them."] * repair.has_base64
    if repair.of_set_up:
        said.append(f"No row was changed or rejected for {listing(repair.of_set_up)}: change your settings for that.")
    return said


def sides(edit: Edit) -> list[tuple[str, str, str]]:
    """Before and after, each as the shared opening, what differs, and the shared ending."""
    is_text = all(isinstance(value, str) or value is ABSENT for value in edit[1:])
    before, after = ("" if value is ABSENT else value if is_text else _as_json(value) for value in edit[1:])
    head = shared_prefix(before, after)
    tail = shared_suffix(before[head:], after[head:])
    if max(len(before), len(after)) <= _WORD:
        head = tail = 0
    opening = "…" * (head > _CONTEXT) + before[max(head - _CONTEXT, 0) : head]
    ending = shorten(before[len(before) - tail :], _CONTEXT)
    changed = [shorten(text[head : len(text) - tail], _MOST_CHANGED) for text in (before, after)]
    return [(visible(opening), visible(text), visible(ending)) for text in changed]


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def repair_html(repair: Repair, outcome: Outcome) -> str:
    fixes = "".join(
        f'<article class="ti-finding"><p class="ti-finding-title"><strong>{step.rule}</strong>'
        f'<span>{prose(step.summary)}</span><b class="ti-count">{count(rows, "row")}</b></p>'
        f'<p class="ti-quiet">As in {prose(words.place(outcome, repair.examples[step].place))}:</p>'
        f"{''.join(map(_edit_html, repair.examples[step].edits[:_MOST_EDITS]))}</article>"
        for step, rows in repair.ranked_fixes()
    )
    left = "".join(
        f'<p class="ti-finding-title"><span>{prose(left_over(fault))}</span>'
        f'<b class="ti-count">{count(rows, "row")}</b></p>'
        for fault, rows in repair.left.most_common()
    )
    notes = "".join(f'<p class="ti-quiet">{prose(remark)}</p>' for remark in remarks(repair, outcome))
    return (
        f'<section class="ti-card ti-repair"><p class="ti-verdict">{headline(repair)}</p>{fixes}'
        + f'<article class="ti-finding">{left}</article>' * bool(left)
        + f"{notes}</section>"
    )


def _edit_html(edit: Edit) -> str:
    lines = "".join(
        f"<dt>{label}</dt><dd><code>{escape(opening)}{f'<{tag}>{escape(changed)}</{tag}>' * bool(changed)}"
        f"{escape(ending)}{'∅' * (not opening + changed + ending)}</code></dd>"
        for label, tag, (opening, changed, ending) in zip(("before", "after"), ("del", "ins"), sides(edit), strict=True)
    )
    return (
        f'<p class="ti-quiet"><code>{escape(visible(field_name(edit.path)))}</code></p><dl class="ti-edit">{lines}</dl>'
    )
