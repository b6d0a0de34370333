"""Streams the data to its repaired copy. Only the rows in which the audit found a fault are judged again."""

import json
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cache, partial
from itertools import compress, groupby
from typing import IO, Any

from inspector.core.errors import InspectorError
from inspector.core.writing import whole_or_absent
from inspector.dataset.mapping import Unreadable
from inspector.dataset.records import Record
from inspector.dataset.repair.results import Change, Repair, Unrepaired, edits
from inspector.dataset.repair.rows import Fault, Repaired, Scope, repair_chunk
from inspector.dataset.repair.targets import Targets, Writer
from inspector.dataset.repair.text_writers import as_json_text
from inspector.dataset.request import OnProgress, Progress
from inspector.dataset.results import LaneAudit, Outcome, Place
from inspector.dataset.run import DataAudit
from inspector.dataset.workers import mapped
from inspector.pipeline.tally import Cause
from inspector.rules import RULES
from inspector.rules.datasets import dataset_empty
from inspector.rules.unused_input import loader_misreads

_MANY_ROWS = 10
_NO_PLACE = "its repair does not fit this file's columns or encoding: repair to a .jsonl file"
_CHANGED = "The data changed while it was read, so nothing was written. Repair a copy that stays as it is."


class Stopped(InspectorError):
    pass


def repair(
    run: DataAudit, outcome: Outcome, targets: Targets, on_progress: OnProgress = lambda progress: None
) -> Repair:
    """Under the first lane. Raises `Stopped`, with nothing written, once `run.stop` is set."""
    targets.check(run)
    if outcome.coverage.partial:
        raise InspectorError(f"A repair needs an audit of every row. {outcome.coverage.partial}")
    lane = outcome.lanes[0]
    scope, rules = _scope(lane, targets.keeps_table(run)), {finding.rule for finding in lane.findings}
    is_tidy = loader_misreads.name in rules
    result = Repair(targets.data, targets.log, targets.rejected, is_tidy)
    result.of_set_up = sorted({f.rule for f in lane.findings if f.severity != "note"} & scope.untried)

    @cache
    def is_faulty(causes: tuple[Cause, ...]) -> bool:
        counted = [cause for cause in causes if not cause.left_out and cause.rule not in scope.untried]
        return any(lane.tally.groups[cause].severity != "note" for cause in counted)

    plan = replace(run.plan.bare(), planned_lanes=run.plan.planned_lanes[:1])
    faulty = compress(run.records(), map(is_faulty, lane.tally.causes))
    with ExitStack() as stack:
        # The data is the last to take its place, so that it is never there without its log.
        data, *others = [stack.enter_context(whole_or_absent(path)) for path in targets.paths]
        log, *rejected = [stack.enter_context(path.open("w", encoding="utf-8", newline="")) for path in others]
        writer = stack.enter_context(targets.writer(data, run, is_tidy=is_tidy))
        parts = stack.enter_context(
            closing(mapped(plan, partial(repair_chunk, scope), faulty, run.request.jobs, run.request.ray))
        )
        repaired = (row for part in parts for row in _unless_stopped(run, part or ()))
        output, started = _Output(run, writer, result, log, next(iter(rejected), None)), time.monotonic()
        shards = {shard.name: shard for shard in run.data.shards}
        for name, records in groupby(run.records(), lambda record: record.file):
            for at, record in enumerate(_unless_stopped(run, records)):
                if result.read == len(outcome.summary) or (record.line or 0) != outcome.summary.lines[result.read]:
                    raise InspectorError(_CHANGED)
                if not at:
                    writer.begin(shards.get(name or ""), record)
                output.add(record, next(repaired) if is_faulty(lane.tally.causes[result.read]) else Repaired(()))
                if not result.read % 256:
                    on_progress(Progress(result.read, record.done, time.monotonic() - started, "Repairing"))
            writer.end()
        if result.read != len(outcome.summary):
            raise InspectorError(_CHANGED)
    return result


def _scope(lane: LaneAudit, keeps_table: bool) -> Scope:
    faults = [finding for finding in lane.findings if finding.severity != "note"]
    # What every row has is no fault of any one of them.
    everywhere = {f.rule for f in faults if not f.drop and f.rows == lane.rows["kept"] >= _MANY_ROWS}
    by_row = {f.rule for f in faults if f.fix and f.fix.repairs and not f.changes_only_lane}
    of_set_up = frozenset(name for name, rule in RULES.items() if rule.of_set_up)
    untried = (of_set_up | everywhere) - by_row - {loader_misreads.name} | {dataset_empty.name}
    return Scope(frozenset(untried), of_set_up | untried, keeps_table)


def _unless_stopped(run: DataAudit, items: Iterable[Any]) -> Iterator[Any]:
    for item in items:
        if run.stop.is_set():
            raise Stopped("The repair was stopped, and no file was written.")
        yield item


class _Output:
    def __init__(self, run: DataAudit, writer: Writer, result: Repair, log: IO[str], rejected: IO[str] | None) -> None:
        self._run, self._writer, self._result, self._log, self._rejected = run, writer, result, log, rejected

    def add(self, record: Record, row: Repaired) -> None:
        place = Place(self._result.read, record.line, record.file)
        self._result.read += 1
        left = [fault for fault in (row.left if row.steps else row.faults) if fault.is_rows_own]
        if row.before is not None and row.after is not None and not (left and self._rejected):
            if self._writer.change(record, row.before, row.after):
                self._count(left)
                self._record_change(Change(place, [*edits(row.before, row.after)]), row)
                return
            left = [fault._replace(cause=_NO_PLACE) for fault in row.faults if fault.is_rows_own]
            left = left or [Fault(row.steps[0].rule, _NO_PLACE, "", is_rows_own=False)]
        self._count(left)
        if self._rejected and any(fault.is_rows_own for fault in left):
            self._reject(self._rejected, record, place, left)
        else:
            self._writer.keep(record)

    def _count(self, left: list[Fault]) -> None:
        self._result.unrepaired += bool(left)
        self._result.left.update(Unrepaired(fault.rule, fault.cause) for fault in left[:1])

    def _record_change(self, change: Change, row: Repaired) -> None:
        self._result.add(row.steps, change)
        fixes, changed = [step._asdict() for step in row.steps], [edit._asdict() for edit in change.edits]
        self._log.write(_line({**change.place._asdict(), "fixes": fixes, "changes": changed}) + "\n")

    def _reject(self, file: IO[str], record: Record, place: Place, left: list[Fault]) -> None:
        self._result.rejected += 1
        findings = [{"rule": fault.rule, "cause": fault.cause, "message": fault.message} for fault in left]
        entry, text = {**place._asdict(), "cause": left[0].cause, "findings": findings}, self._writer.remove(record)
        try:
            entry["data"] = self._run.plan.renaming.own_row(record)
        except Unreadable:
            file.writelines([_line(entry).removesuffix("}"), ', "text": '])
            file.writelines(as_json_text(text))
            file.write("}\n")
        else:
            file.write(_line(entry) + "\n")
            for _ in text:  # The writer moves on as the text is read.
                pass


def _line(entry: dict[str, Any]) -> str:
    return json.dumps(entry, ensure_ascii=False).encode(errors="backslashreplace").decode()
