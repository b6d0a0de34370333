"""The map step: a chunk of records goes through the same pipeline as one example, and comes out as a summary."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial

from inspector.core.budget import TooManyTokens, new_budget
from inspector.core.errors import LoadError
from inspector.core.example import Example
from inspector.core.fields import strings
from inspector.core.finding import Finding
from inspector.core.printable import shorten
from inspector.dataset.baseline import row_fault
from inspector.dataset.columns import format_of
from inspector.dataset.mapping import Unreadable, value_in
from inspector.dataset.plan import Plan
from inspector.dataset.records import TOO_LARGE, Record
from inspector.dataset.stepwise import run_records
from inspector.dataset.summary import DataSummary, FormatCount, empty_summary
from inspector.dataset.text_cost import group_name, own_texts, text_cost
from inspector.pipeline.figures import figures_of
from inspector.pipeline.lanes import in_chunks
from inspector.pipeline.results import LaneResult
from inspector.pipeline.tally import LeftOut

_CHUNK_CHARACTERS = 1_000_000
_PREVIEW = 90


def chunks(records: Iterable[Record]) -> Iterator[list[Record]]:
    return in_chunks(records, lambda record: len(record.text), _CHUNK_CHARACTERS)


def judge_chunk(plan: Plan, records: Sequence[Record]) -> DataSummary:
    """A chunk's results are all held at once, so one that passes a limit of tokens is judged in halves."""
    try:
        with new_budget(plan.access.limits):
            return _judged(plan, records)
    except TooManyTokens as refusal:
        if len(records) == 1:
            message = f"{refusal} A trainer may well keep the row."
            return _judged(plan, [records[0]._replace(text=message, problem=TOO_LARGE)])
    summary = judge_chunk(plan, records[: len(records) // 2])
    summary.merge(judge_chunk(plan, records[len(records) // 2 :]))
    return summary


def _judged(plan: Plan, records: Sequence[Record]) -> DataSummary:
    summary, readings = empty_summary(len(plan.planned_lanes)), [_read(plan, record) for record in records]
    by_lane = (run_records(plan, planned, records, readings) for planned in plan.planned_lanes)
    for record, reading, results in zip(records, readings, zip(*by_lane, strict=True), strict=True):
        for lane, result in zip(summary.lanes, results, strict=True):
            differs = result is not results[0] and _content(result) != _content(results[0])
            figures = figures_of(result, differs=differs)
            causes = lane.add(record, result, figures, result.findings, partial(left_out, plan, record=record))
            summary.entries.update(row_fault(own.rule, record) for own in causes if own.left_out == "accepted")
        if isinstance(reading, Example):
            summary.add_format(format_of(reading), FormatCount(1, record))
            if plan.compares_text and (texts := own_texts(reading)):
                _add_costs(plan, summary, record, texts)
        summary.lines.append(record.line or 0)
        summary.files.append(record.file)
        summary.done = record.done
        if plan.id_column:
            summary.ids.append(value_in(record, plan.id_column))
        if plan.keeps_previews:
            summary.previews.append(_preview(reading, record))
    return summary


def left_out(plan: Plan, finding: Finding, record: Record) -> LeftOut:
    if finding.rule in plan.ignored:
        return "ignored"
    if finding.severity == "note" or plan.baseline is None:
        return None
    return "accepted" if plan.accepts_all or plan.baseline.accepts(row_fault(finding.rule, record)) else None


def _add_costs(plan: Plan, summary: DataSummary, record: Record, texts: list[str]) -> None:
    with suppress(LoadError):  # A row counts in every lane or in none.
        costs = [text_cost(texts, planned.tokenizer(plan.access).engine) for planned in plan.planned_lanes]
        summary.add_costs(group_name(plan.group_by and value_in(record, plan.group_by)), costs)


def _read(plan: Plan, record: Record) -> Example | Unreadable:
    try:
        return plan.example(record)
    except Unreadable as problem:
        return problem


def _content(result: LaneResult) -> list[tuple[list[int], list[int]]]:
    return [(sequence.kept(sequence.ids), sequence.kept(sequence.labels or [])) for sequence in result.sequences]


def _preview(example: Example | Unreadable, record: Record) -> str:
    """The row's first words, without the system text that most rows share."""
    if isinstance(example, Unreadable):
        return "" if record.problem else shorten(record.text, _PREVIEW)
    texts, role = [], None
    for path, text in strings(example.row):
        if path[-1] in ("role", "from"):
            role = text
        elif role != "system" and path[0] not in ("system", "tools", "id") and path[-1] != "type" and text:
            texts.append(text[:_PREVIEW])
            if len(texts) == 3:
                break
    return shorten(" | ".join(texts), _PREVIEW).encode(errors="replace").decode()
