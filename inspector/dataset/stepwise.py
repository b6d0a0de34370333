"""Takes many examples through the pipeline a step at a time: all are rendered, then encoded, built and judged.

Each step's code and tables then stay in the processor's caches, which saves about a fifth of the time.
"""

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
from inspector.pipeline.lanes import built, judged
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
        batches = _built([(first.for_another_example(), example) for example in examples])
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


def _built(work: Sequence[tuple[LaneTokenizer, Example]]) -> list[Batch]:
    batches, runaways = [], 0
    for at, (tokenizer, example) in enumerate(work):
        batches.append(batch := built(tokenizer, example))
        if isinstance(batch.failure, RenderError) and batch.failure.kind == "limit":
            runaways += 1
            if runaways == tokenizer.access.policy.runaway_rows:
                raise InspectorError(
                    f"The template was stopped: {batch.failure}. After {count(runaways, 'such row')} the audit "
                    "ends, so mend the template first."
                )
        # The first row shows whether this recipe encodes a chat's whole rendering.
        if not at and any(map(tokenizer.has_encoded_whole, example.chats)):
            tokenizer.encode_ahead(_renderings(work[1:]))
    return batches


def _renderings(work: Sequence[tuple[LaneTokenizer, Example]]) -> list[str]:
    texts = []
    for tokenizer, example in work:
        try:
            texts += [tokenizer.locate(chat).layout.text for chat in example.chats]
        except RenderError as error:
            if error.kind == "limit":
                break
    return texts
