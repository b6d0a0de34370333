"""The map step: a chunk of records goes through the same pipeline as one example, and comes out as a summary."""

from collections.abc import Iterable, Iterator, Sequence

from inspector.core.example import Example
from inspector.core.fields import strings
from inspector.core.finding import Drop, Finding
from inspector.core.printable import shorten
from inspector.dataset.mapping import Unreadable
from inspector.dataset.plan import Plan
from inspector.dataset.records import Record
from inspector.dataset.stepwise import dropped, run_rows
from inspector.dataset.summary import DROPPED, FATES, Cause, Figures, Group, LaneSummary, Summary, empty_summary
from inspector.dataset.thresholds import is_idle, lowest_useful_limit
from inspector.pipeline.results import LaneResult

_CHUNK_ROWS, _CHUNK_CHARACTERS = 128, 1_000_000
_PREVIEW = 90


def chunks(records: Iterable[Record]) -> Iterator[list[Record]]:
    chunk: list[Record] = []
    size = 0
    for record in records:
        chunk.append(record)
        size += len(record.text)
        if len(chunk) == _CHUNK_ROWS or size > _CHUNK_CHARACTERS:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def judge_chunk(plan: Plan, records: Sequence[Record], *, compares_loaders: bool = False) -> Summary:
    summary, readings = empty_summary(len(plan.planned_lanes)), [_read(plan, record) for record in records]
    examples = [reading for reading in readings if isinstance(reading, Example)]
    by_lane = [run_rows(plan, planned, examples, compares_loaders=compares_loaders) for planned in plan.planned_lanes]
    by_row = zip(*by_lane, strict=True)
    for record, reading in zip(records, readings, strict=True):
        if isinstance(reading, Example):
            results = next(by_row)
        else:
            results = tuple(dropped(planned, Drop(reading.cause), str(reading)) for planned in plan.planned_lanes)
        for lane, result in zip(summary.lanes, results, strict=True):
            _add(lane, record, result, differs=result is not results[0] and _content(result) != _content(results[0]))
        summary.lines.append(record.line or 0)
        summary.files.append(record.file)
        summary.done = record.done
        if plan.keeps_previews:
            summary.previews.append(_preview(reading, record))
    return summary


def _read(plan: Plan, record: Record) -> Example | Unreadable:
    try:
        return plan.example(record)
    except Unreadable as problem:
        return problem


def _add(lane: LaneSummary, record: Record, result: LaneResult, *, differs: bool) -> None:
    causes: dict[Cause, Finding] = {}
    for finding in result.findings:
        causes.setdefault(Cause(finding.rule, finding.headline, finding.drop), finding)
    for cause, finding in causes.items():
        lane.add_group(cause, Group(finding.severity, finding.message, record, [len(lane.causes)]))
    lane.add_row(_figures(result, differs), tuple(causes))
    lane.approximations.update(result.approximations)
    lane.not_checked.update(result.not_checked.items())
    for sequence in result.sequences:
        lane.has_labels |= sequence.labels is not None
        lane.trains |= sequence.masking is not None


def _figures(result: LaneResult, differs: bool) -> Figures:
    built = result.sequences or result.refused
    length = max(map(len, built), default=0)
    if not result.sequences and (result.limit is None or length <= result.limit):
        return Figures(DROPPED, differs=differs)
    return Figures(
        FATES.index(result.fate),
        length,
        lowest_useful_limit(built, result.lane),
        sum(sequence.kept_length for sequence in result.sequences),
        sum(sequence.trained_count for sequence in result.sequences),
        bool(result.sequences) and all(map(is_idle, result.sequences)),
        differs,
    )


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
