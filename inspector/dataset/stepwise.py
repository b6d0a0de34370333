"""Takes a dataset's rows through the pipeline, where no row may stop the others."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from inspector.core.batch import Batch
from inspector.core.errors import InspectorError, LoadError
from inspector.core.example import Example
from inspector.core.finding import Drop
from inspector.core.printable import count
from inspector.core.rendering import RenderError
from inspector.dataset.loader.findings import misreading
from inspector.dataset.mapping import Unreadable
from inspector.dataset.plan import Plan, PlannedLane
from inspector.dataset.records import Record
from inspector.pipeline.lanes import batches_of, judged
from inspector.pipeline.results import LaneResult
from inspector.rules.lengths import dropped_finding
from inspector.templates.lane_tokenizer import LaneTokenizer


def run_records(
    plan: Plan, planned: PlannedLane, records: Sequence[Record], readings: Sequence[Example | Unreadable]
) -> Iterator[LaneResult]:
    rows = [
        (reading, record) for reading, record in zip(readings, records, strict=True) if isinstance(reading, Example)
    ]
    results = iter(_run(plan, planned, rows))
    for record, reading in zip(records, readings, strict=True):
        own = next(results) if isinstance(reading, Example) else dropped(planned, Drop(reading.cause), str(reading))
        yield _past_quota(planned, record) or own


def run_row(plan: Plan, planned: PlannedLane, example: Example) -> LaneResult:
    return _run(plan, planned, [(example, None)])[0]


def _run(plan: Plan, planned: PlannedLane, rows: Sequence[tuple[Example, Record | None]]) -> list[LaneResult]:
    """Where an example has its record, the trainer's file loader is judged too."""
    tokenizer = planned.tokenizer(plan.access)
    try:
        batches = _built(tokenizer, [example for example, _ in rows])
        for at, (_, record) in enumerate(rows):
            if record and (misread := misreading(plan, planned, record, batches[at])):
                batches[at] = replace(batches[at], remarks=(*batches[at].remarks, misread[1]))
        return judged(tokenizer, batches)
    except LoadError as error:
        if len(rows) == 1:
            message = f"{error} A trainer would stop with an error."
            return [dropped(planned, Drop("the tokenizer fails on it", stops_trainer=True), message)]
    return [_run(plan, planned, [row])[0] for row in rows]


def dropped(planned: PlannedLane, drop: Drop, message: str) -> LaneResult:
    finding = replace(dropped_finding(drop, message), advice="Mend the row in its file, or remove it.")
    return LaneResult(planned.lane, "", findings=(finding,))


def _past_quota(planned: PlannedLane, record: Record) -> LaneResult | None:
    if record.number is None or (quota := planned.quota) is None or record.number < quota.rows:
        return None
    taken = f"{count(quota.rows, 'row')} at random" if quota.is_random else f"the first {count(quota.rows, 'row')}"
    message = f"With {quota.setting}, the trainer takes only {taken}. The model is never trained on the others."
    finding = dropped_finding(Drop(f"{quota.setting} leaves it out"), message)
    advice = f"Remove {quota.setting} to train on every row."
    return LaneResult(planned.lane, "", findings=(replace(finding, severity="warning", advice=advice),))


def _built(tokenizer: LaneTokenizer, examples: Sequence[Example]) -> list[Batch]:
    batches, runaways = [], 0
    for batch in batches_of(tokenizer, examples):
        batches.append(batch)
        if isinstance(batch.failure, RenderError) and batch.failure.kind == "limit":
            runaways += 1
            if runaways == tokenizer.access.policy.runaway_rows:
                raise InspectorError(
                    f"The template was stopped: {batch.failure}. After {count(runaways, 'such row')} the audit "
                    "ends, so mend the template first."
                )
    return batches
