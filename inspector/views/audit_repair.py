"""What a repair did: its sentences, and its changes as before and after."""

import json
from html import escape
from typing import Any

from inspector.core.overlap import shared_prefix, shared_suffix
from inspector.core.printable import count, listing, shorten, visible
from inspector.dataset.repair.results import Edit, Repair
from inspector.dataset.results import Outcome
from inspector.views import audit_wording as words
from inspector.views.report_html import prose

_WORD, _CONTEXT, _MOST_CHANGED = 9, 30, 160
MOST_EDITS = 3


def headline(repair: Repair) -> str:
    said = f"{count(repair.changed, 'row')} of {repair.read:,} repaired"
    if repair.rejected_file:
        return f"{said}, {repair.rejected:,} rejected and {repair.written:,} written."
    stay = (
        f"{repair.unrepaired:,} that could not be repaired {'stays' if repair.unrepaired == 1 else 'stay'} in the file."
    )
    return f"{said}. {stay if repair.unrepaired else ''}".strip()


def remarks(repair: Repair, outcome: Outcome) -> list[str]:
    said = ["The repairs were checked in lane A."] * (len(outcome.lanes) > 1)
    said += ["The file is written in UTF-8, and laid out as the trainer's loader expects."] * repair.is_tidied
    if repair.of_set_up:
        said.append(f"No row was changed or rejected for {listing(repair.of_set_up)}: change the set-up for that.")
    return said


def sides(edit: Edit) -> list[tuple[str, str, str]]:
    """Before and after, each as the shared opening, what differs, and the shared ending."""
    is_text = all(isinstance(value, str | None) for value in edit[1:])
    before, after = ("" if value is None else value if is_text else _as_json(value) for value in edit[1:])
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
        f"{''.join(map(_edit_html, repair.examples[step].edits[:MOST_EDITS]))}</article>"
        for step, rows in repair.ranked_steps()
    )
    left = "".join(
        f'<p class="ti-finding-title"><strong>{fault.rule}</strong><span>{prose(fault.cause)}</span>'
        f'<b class="ti-count">{count(rows, "row")}</b></p>'
        for fault, rows in repair.left.most_common()
    )
    title = "Rejected" if repair.rejected_file else "Not repaired"
    notes = "".join(f'<p class="ti-quiet">{prose(remark)}</p>' for remark in remarks(repair, outcome))
    return (
        f'<section class="ti-card ti-repair"><p class="ti-verdict">{headline(repair)}</p>{notes}{fixes}'
        + f'<article class="ti-finding"><p class="ti-quiet">{title}</p>{left}</article>' * bool(left)
        + "</section>"
    )


def _edit_html(edit: Edit) -> str:
    lines = "".join(
        f"<dt>{label}</dt><dd><code>{escape(opening)}{f'<{tag}>{escape(changed)}</{tag}>' * bool(changed)}"
        f"{escape(ending)}{'∅' * (not opening + changed + ending)}</code></dd>"
        for label, tag, (opening, changed, ending) in zip(("before", "after"), ("del", "ins"), sides(edit), strict=True)
    )
    return f'<p class="ti-quiet"><code>{escape(visible(edit.field))}</code></p><dl class="ti-edit">{lines}</dl>'
