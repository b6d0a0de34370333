"""Takes a dataset's rows through the pipeline, where no row may stop the others."""

from collections.abc import Sequence
from dataclasses import replace

from inspector.core.batch import Batch
from inspector.core.errors import InspectorError, LoadError
from inspector.core.example import Example
from inspector.core.finding import Drop
from inspector.core.printable import count
from inspector.core.rendering import RenderError
from inspector.dataset.loader.findings import misreading
from inspector.dataset.plan import Plan, PlannedLane
from inspector.dataset.records import Record
from inspector.pipeline.lanes import batches_of, judged
from inspector.pipeline.results import LaneResult
from inspector.rules.lengths import dropped_finding
from inspector.templates.lane_tokenizer import LaneTokenizer


def run_rows(
    plan: Plan, planned: PlannedLane, examples: Sequence[Example], records: Sequence[Record] = ()
) -> list[LaneResult]:
    """With each example's record, the trainer's file loader is judged too."""
    if not examples:
        return []
    first = planned.tokenizer(plan.access)
    try:
        batches = _built(first, examples)
        for at, record in enumerate(records):
            if misread := misreading(plan, planned, record, batches[at]):
                batches[at] = replace(batches[at], remarks=(*batches[at].remarks, misread[1]))
        return judged(first, batches)
    except LoadError as error:
        if len(examples) == 1:
            message = f"{error} A trainer would stop with an error."
            return [dropped(planned, Drop("the tokenizer fails on it", stops_trainer=True), message)]
    return [run_rows(plan, planned, [example], records[at : at + 1])[0] for at, example in enumerate(examples)]


def run_row(plan: Plan, planned: PlannedLane, example: Example) -> LaneResult:
    return run_rows(plan, planned, [example])[0]


def dropped(planned: PlannedLane, drop: Drop, message: str) -> LaneResult:
    finding = replace(dropped_finding(drop, message), advice="Mend the row in its file, or remove it.")
    return LaneResult(planned.lane, "", findings=(finding,))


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
