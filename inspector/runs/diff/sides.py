"""One of the two things that are compared: a saved run, or a dataset of ids."""

import os
from array import array
from base64 import b64decode
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from inspector.core.access import Access
from inspector.core.batch import Batch
from inspector.core.budget import new_budget
from inspector.core.case import BUILTIN, Lane
from inspector.core.errors import InspectorError
from inspector.core.files import parse_json
from inspector.core.sequence import TokenSequence
from inspector.dataset.mapping import Renaming, Unreadable
from inspector.dataset.plan import Plan
from inspector.dataset.records import Record, Scan
from inspector.dataset.sources import Data, open_data
from inspector.dataset.workers import mapped
from inspector.engines.formats import find_vocabulary
from inspector.inputs.rows import read_example
from inspector.pipeline.figures import TRUNCATED, Figures, rows_within
from inspector.pipeline.lanes import built
from inspector.runs.measuring import Wanted, opened_run
from inspector.runs.prints import RowPrint, print_of, read_prints
from inspector.runs.saved import SavedFinding
from inspector.templates.lane_tokenizer import LaneTokenizer


class SideRow(NamedTuple):
    print: RowPrint
    tokens: int
    is_cut: bool


class WholeRow(NamedTuple):
    number: int
    batch: Batch
    documents: list[TokenSequence]


@dataclass(frozen=True)
class Side:
    name: str
    tokenizer: LaneTokenizer
    rows: Sequence[SideRow]
    held: Collection[int]
    """The positions of the rows that can be shown."""
    whole: Callable[[Collection[int]], dict[int, WholeRow]]
    settings: Mapping[str, str]
    has_own_tokenizer: bool = True
    partial: str | None = None
    """Why there are other rows."""
    purpose: str | None = None
    """Only where nothing is trained."""
    faults: Sequence[SavedFinding] = ()
    fields: Collection[str] = field(default=())
    """The batch's tables, or the dataset's columns."""


def run_side(path: Path, wanted: Wanted, source: str | None = None) -> Side:
    """`source` is what a lane calls this file, such as an upload's name."""
    judged = opened_run(path, wanted, source)
    audit, first, access = judged.audit, judged.lanes[0], wanted.access
    if audit is None or first.batch is None:
        raise InspectorError(f"The rows of {path.name} cannot be read. {first.error or 'Measure the run again.'}")
    tokenizer, prints = LaneTokenizer(first.lane, access), read_prints(audit.prints)

    def whole(positions: Collection[int]) -> dict[int, WholeRow]:
        rows: dict[int, WholeRow] = {}
        for at in positions:
            kept = audit.rows[prints[at].digest]
            with new_budget(access.limits):
                batch = built(tokenizer, read_example(parse_json(kept.example, "A row of the run"), access.limits))
            if documents := next(_rows(batch), None):
                rows[at] = WholeRow(kept.number, batch, documents)
        return rows

    figures = array("i", b64decode(audit.figures))
    width = len(Figures._fields)
    rows = [_side_row(own, Figures(*figures[at * width : (at + 1) * width])) for at, own in enumerate(prints)]
    measured = judged.example.given and judged.example.given.measured
    assert measured
    stop_ids = first.batch.facts.stop_ids if audit.purpose == "prompts" else None
    settings = {"model": first.name, "trainer": measured.trainer, **measured.libraries}
    settings |= {
        "length limit": (audit.limit and f"{audit.limit:,}") or None,
        "stop ids": (stop_ids and str([*stop_ids])) or None,
    }
    return Side(
        path.name,
        tokenizer,
        rows,
        {at for at, own in enumerate(prints) if own.digest in audit.rows},
        whole,
        {name: value for name, value in settings.items() if value},
        partial=audit.partial,
        purpose=audit.purpose,
        faults=[found for found in audit.findings if found.severity != "note"],
        fields=audit.fields,
    )


def tokenized_data(given: object, access: Access) -> Data | None:
    """None for anything but a dataset whose first row has ids."""
    if isinstance(given, str):
        if not os.path.exists(given):  # noqa: PTH110 (it never raises)
            return None
        with suppress(InspectorError):
            find_vocabulary(Path(given), "")
            return None
    with suppress(InspectorError, Unreadable):
        data = open_data(given, access).training_split()[0]
        for record in islice(_records(data, access), 1):
            return data if Plan((), Renaming(), access).example(record).shape == "ids" else None
    return None


def data_side(data: Data, lane: Lane | None, access: Access) -> Side:
    """Without a lane, the ids are compared as numbers."""
    tokenizer = LaneTokenizer(lane or Lane(tokenizer=BUILTIN), access)
    plan = Plan.of_one_lane(tokenizer)
    name, rows = data.name or "the rows", list[SideRow]()
    places: list[tuple[int, int]] = []
    by_record = (own for chunk in mapped(plan, _side_rows, _records(data, access), None, None) for own in chunk or ())
    for number, own in enumerate(by_record):
        if isinstance(own, str):
            raise InspectorError(
                f"Row {number + 1:,} of {name} has no ids to compare. {own} `inspector audit` lists such rows."
            )
        rows += own
        places += [(number, at) for at in range(len(own))]

    if not rows:
        raise InspectorError(f"{name} has no rows to compare.")

    def whole(positions: Collection[int]) -> dict[int, WholeRow]:
        numbers = {places[at][0] for at in positions}
        records = enumerate(islice(_records(data, access), max(numbers, default=-1) + 1))
        batches = {number: built(tokenizer, plan.example(record)) for number, record in records if number in numbers}
        found = ((at, *places[at]) for at in positions)
        return {at: WholeRow(number, batches[number], [*_rows(batches[number])][part]) for at, number, part in found}

    columns = [*plan.renaming.row(next(_records(data, access)))]
    return Side(name, tokenizer, rows, range(len(rows)), whole, {}, has_own_tokenizer=lane is not None, fields=columns)


def _records(data: Data, access: Access) -> Iterator[Record]:
    return data.records(Scan(access.limits))


def _side_rows(plan: Plan, records: Sequence[Record]) -> list[list[SideRow] | str]:
    """A record's documents, or why it has none."""
    tokenizer = plan.planned_lanes[0].tokenizer(plan.access)

    def of_record(record: Record) -> list[SideRow] | str:
        try:
            example = plan.example(record)
        except Unreadable as error:
            return str(error)
        if example.given is None or not (batch := built(tokenizer, example)).sequences:
            return str(example.problem or "It holds text, or its labels have another length.")
        return [_side_row(print_of([*own.values()], batch.engine), figures) for own, figures in rows_within(batch)]

    return [*map(of_record, records)]


def _rows(batch: Batch) -> Iterator[list[TokenSequence]]:
    return ([*documents.values()] for documents, _ in rows_within(batch))


def _side_row(own: RowPrint, figures: Figures) -> SideRow:
    return SideRow(own, figures.tokens, figures.fate == TRUNCATED)
