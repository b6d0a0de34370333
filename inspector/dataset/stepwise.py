"""Takes many examples through the pipeline a step at a time: all are rendered, then encoded, built and judged.

Each step's code and tables then stay in the processor's caches, which saves about a fifth of the time.
"""

from collections.abc import Sequence
from dataclasses import replace

from inspector.core.errors import InspectorError, LoadError
from inspector.core.example import Example
from inspector.core.rendering import RenderError
from inspector.dataset.plan import Plan, PlannedLane
from inspector.pipeline.lanes import built, judged
from inspector.pipeline.results import LaneResult
from inspector.rules import DROPPED_AS, Finding, Row
from inspector.templates.lane_tokenizer import LaneTokenizer

_MOST_RUNAWAYS = 3


def run_rows(
    plan: Plan, planned: PlannedLane, examples: Sequence[Example], *, compares_loaders: bool = False
) -> list[LaneResult]:
    work = [(planned.tokenizer(plan.access), example) for example in examples]
    for tokenizer, _ in work:
        tokenizer.compares_loaders = compares_loaders
    try:
        return judged(_built(work))
    except LoadError as error:
        if len(examples) == 1:
            return [dropped(planned, "the tokenizer fails on it", f"{error} A trainer would stop with an error.")]
    return [run_rows(plan, planned, [example], compares_loaders=compares_loaders)[0] for example in examples]


def run_row(plan: Plan, planned: PlannedLane, example: Example) -> LaneResult:
    return run_rows(plan, planned, [example])[0]


def dropped(planned: PlannedLane, cause: str, message: str) -> LaneResult:
    finding = replace(Finding("error", DROPPED_AS + cause, message), rule="row-dropped")
    return LaneResult(planned.lane, "", findings=(finding,))


def _built(work: Sequence[tuple[LaneTokenizer, Example]]) -> list[Row]:
    rows, runaways = [], 0
    for at, (tokenizer, example) in enumerate(work):
        rows.append(row := built(tokenizer, example))
        if isinstance(row.failure, RenderError) and row.failure.kind == "limit":
            runaways += 1
            stopped = f"The template was stopped: {row.failure}."
            if tokenizer.access.public:
                raise InspectorError(f"{stopped} A public server ends the audit there. Mend the template.")
            if runaways == _MOST_RUNAWAYS:
                raise InspectorError(f"{stopped} That happens row after row, so mend the template first.")
        # The first row shows whether this recipe encodes a chat's whole rendering.
        if not at and any(map(tokenizer.has_encoded_whole, example.chats)):
            _encode_ahead(work[1:])
    return rows


def _encode_ahead(work: Sequence[tuple[LaneTokenizer, Example]]) -> None:
    """Only fills each tokenizer's memory, so no result depends on it."""
    texts = []
    for tokenizer, example in work:
        try:
            texts += [(tokenizer, tokenizer.locate_ahead(chat).layout.text) for chat in example.chats]
        except RenderError as error:
            if error.kind == "limit":
                break
    for tokenizer, text in texts:
        tokenizer.encode(text)
