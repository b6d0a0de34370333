"""Streams the data to its repaired copy. Only the rows in which the audit found a fault are judged again."""

import json
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial
from itertools import compress, groupby
from tempfile import TemporaryFile
from typing import IO, Any

from inspector.core.errors import InspectorError
from inspector.core.fields import FieldPath
from inspector.core.writing import whole_or_absent
from inspector.dataset.columns import KNOWN_COLUMNS
from inspector.dataset.mapping import Unreadable
from inspector.dataset.records import Flaw, Header, Record
from inspector.dataset.repair.json_text import on_one_line
from inspector.dataset.repair.own_rows import own_text
from inspector.dataset.repair.results import ChangedRow, Repair
from inspector.dataset.repair.rows import Fault, Repaired, Reshape, Scope, Suggestion, repair_chunk
from inspector.dataset.repair.shapes import left_uneven, reshaped
from inspector.dataset.repair.targets import Targets, Writer
from inspector.dataset.repair.text_writers import as_json_text
from inspector.dataset.request import OnProgress, Progress
from inspector.dataset.results import LaneAudit, Outcome, Place
from inspector.dataset.run import DataAudit
from inspector.dataset.workers import mapped
from inspector.rules import RULES
from inspector.rules.datasets import dataset_empty
from inspector.rules.unused_input import loader_misreads

_MANY_ROWS = 10
_NO_PLACE = "its repair does not fit this file's columns or encoding: repair to a .jsonl file"
_CHANGED = "The data changed while it was read, so nothing was written. Repair a copy that stays as it is."


class Stopped(InspectorError):
    pass


class _Uneven(Exception):
    def __init__(self, reshape: Reshape, fields: frozenset[FieldPath]) -> None:
        self.reshape, self.fields = reshape, fields


def repair(
    run: DataAudit, outcome: Outcome, targets: Targets, on_progress: OnProgress = lambda progress: None
) -> Repair:
    """Under the first lane. Raises `Stopped`, with nothing written, once `run.stop` is set."""
    targets.check(run)
    if outcome.coverage.partial:
        raise InspectorError(f"A repair needs an audit of every row. {outcome.coverage.partial}")
    lane = outcome.lanes[0]
    scope = _scope(lane, keeps_table=not targets.is_lines(run))
    is_misread = any(finding.rule == loader_misreads.name for finding in lane.findings)
    is_tidy = is_misread and any(map(_is_untidy, run.records()))
    while True:
        result = Repair(targets.data, targets.log, targets.listing, targets.drops_unrepaired, is_tidy)
        try:
            _write(run, outcome, targets, scope, result, on_progress)
        except _Uneven as uneven:
            if scope.followed or scope.fixed_fields:
                scope = replace(scope, followed=None, fixed_fields=scope.fixed_fields | uneven.fields)
            else:
                scope = replace(scope, followed=uneven.reshape)
        else:
            targets.remove_stale()
            untouched = scope.of_set_up - {rule for rule, *_ in (*result.fixes, *result.left)} - {dataset_empty.name}
            result.of_set_up = sorted({f.rule for f in lane.findings if f.severity != "note"} & untouched)
            return result


def _write(
    run: DataAudit, outcome: Outcome, targets: Targets, scope: Scope, result: Repair, on_progress: OnProgress
) -> None:
    tally = outcome.lanes[0].tally
    faults = {
        cause
        for cause, group in tally.groups.items()
        if group.severity != "note" and not cause.left_out and cause.rule not in scope.untried
    }
    is_lines = targets.is_lines(run)
    is_faulty = [bool(scope.followed) or not faults.isdisjoint(causes) for causes in tally.causes]
    plan = replace(run.plan.bare(), planned_lanes=run.plan.planned_lanes[:1])
    work = mapped(
        plan, partial(repair_chunk, scope), compress(run.records(), is_faulty), run.request.jobs, run.request.ray
    )
    with ExitStack() as stack:
        # The data is the last to take its place, so that it is never there without its log.
        data = stack.enter_context(targets.draft(run))
        drafts = [stack.enter_context(whole_or_absent(path)) for path in (targets.log, targets.listing)]
        log, listing = (stack.enter_context(path.open("w", encoding="utf-8", newline="")) for path in drafts)
        writer = stack.enter_context(targets.writer(data, run, is_tidy=result.is_tidied))
        output = stack.enter_context(closing(_Output(run, writer, result, log, listing)))
        repaired = (row for part in stack.enter_context(closing(work)) for row in _unless_stopped(run, part or ()))
        shards, started = {shard.name: shard for shard in run.data.shards}, time.monotonic()
        for name, records in groupby(run.records(), lambda record: record.file):
            for at, record in enumerate(_unless_stopped(run, records)):
                if result.read == len(outcome.summary) or (record.line or 0) != outcome.summary.lines[result.read]:
                    raise InspectorError(_CHANGED)
                if not at:
                    writer.begin(shards.get(name or ""), record)
                output.add(record, next(repaired) if is_faulty[result.read] else Repaired())
                result.has_base64 |= is_lines and bool(record.lossless) and not isinstance(record.form, Header)
                if not result.read % 256:
                    on_progress(Progress(result.read, record.done, time.monotonic() - started, "Repairing"))
            writer.end()
        if result.read != len(outcome.summary):
            raise InspectorError(_CHANGED)
        output.check_even()


def _scope(lane: LaneAudit, *, keeps_table: bool) -> Scope:
    faults = [finding for finding in lane.findings if finding.severity != "note"]
    by_row = {f.rule for f in faults if f.fix and not f.changes_only_lane} | {loader_misreads.name}
    # What every row has is no fault of any one of them.
    everywhere = {f.rule for f in faults if not f.drop and f.rows == lane.rows["kept"] >= _MANY_ROWS}
    of_set_up = {name for name, rule in RULES.items() if rule.of_set_up} | (everywhere - by_row)
    untried = {f.rule for f in faults if f.changes_only_lane} & (of_set_up - by_row)
    return Scope(frozenset(untried), frozenset(of_set_up | {dataset_empty.name}), keeps_table)


def _is_untidy(record: Record) -> bool:
    names = zip(record.form.names, record.form.written, strict=True) if isinstance(record.form, Header) else ()
    is_respelt = any(name != written and name in KNOWN_COLUMNS for name, written in names)
    return is_respelt or record.flaw not in (None, Flaw.REPEATED_HEADER)


def _unless_stopped(run: DataAudit, items: Iterable[Any]) -> Iterator[Any]:
    for item in items:
        if run.stop.is_set():
            raise Stopped("The repair was stopped, and no file was written.")
        yield item


class _Output:
    def __init__(self, run: DataAudit, writer: Writer, result: Repair, log: IO[str], listing: IO[str]) -> None:
        self._run, self._writer, self._result, self._log, self._listing = run, writer, result, log, listing
        self._reshape: Reshape | None = None
        self._fates = TemporaryFile("w+", encoding="ascii")  # noqa: SIM115
        """A line of JSON for each row: its new text, or else whether it was written."""

    def close(self) -> None:
        self._fates.close()

    def add(self, record: Record, row: Repaired) -> None:
        place = Place(self._result.read, record.line, record.file)
        self._result.read += 1
        if row.fixes and not self._rejects(row.left) and not self._writer.holds(record, row):
            suggestion = Suggestion(row.fixes[0].summary, [*row.edits])
            own = [fault for fault in row.faults if fault.is_rows_own]
            fault = Fault(row.fixes[0].rule, _NO_PLACE, own[0].message if own else "", bool(own), suggestion)
            row = Repaired(left=(fault, *row.left))
        left = sorted((f for f in row.left if f.is_rows_own or f.suggestion), key=lambda fault: not fault.is_rows_own)
        if is_rejected := self._rejects(left):
            self._list(record, place, left, self._writer.remove(record))
        else:
            self._writer.write(record, row)
        if row.fixes and not is_rejected:
            self._log_change(place, row)
            self._result.repaired += not left
        if left:
            self._result.add_fault(left[0], is_rejected=is_rejected)
        if left and not self._result.drops_unrepaired:
            self._list(record, place, left, None)
        self._fates.write(json.dumps(not is_rejected and (row.text or True)) + "\n")

    def check_even(self) -> None:
        if self._reshape and (fields := left_uneven(self._reshape.fields, self._versions())):
            raise _Uneven(self._reshape, fields)

    def _versions(self) -> Iterator[tuple[Any, Any]]:
        self._fates.seek(0)
        for record, fate in zip(self._run.records(), map(json.loads, self._fates), strict=False):
            before = {}
            with suppress(Unreadable):
                before = self._run.plan.renaming.own_row(record)
            yield before, json.loads(fate) if isinstance(fate, str) else before if fate else None

    def _rejects(self, left: Iterable[Fault]) -> bool:
        return self._result.drops_unrepaired and any(fault.is_rows_own for fault in left)

    def _log_change(self, place: Place, row: Repaired) -> None:
        if fields := reshaped(row.edits):
            rule, earlier = self._reshape or (row.fixes[0].rule, frozenset())
            self._reshape = Reshape(rule, earlier | fields)
        self._result.add_change(row.fixes, ChangedRow(place, [*row.edits]))
        fixes, changes = [fix._asdict() for fix in row.fixes], [edit.to_dict() for edit in row.edits]
        self._log.write(_encodable(_json({**place._asdict(), "fixes": fixes, "changes": changes})) + "\n")

    def _list(self, record: Record, place: Place, left: list[Fault], removed: Iterable[str] | None) -> None:
        """A row that is removed is kept here, whole."""
        entry = _json({**place._asdict(), "cause": left[0].cause, "findings": [*map(_as_finding, left)]})
        self._listing.write(_encodable(entry.removesuffix("}")))
        if removed is not None:
            try:
                self._listing.write(f', "data": {_encodable(on_one_line(own_text(record, self._run.plan.renaming)))}')
            except Unreadable:
                self._listing.write(', "text": ')
                self._listing.writelines(as_json_text(removed))
        self._listing.write("}\n")


def _as_finding(fault: Fault) -> dict[str, Any]:
    summary, changes = fault.suggestion or (None, [])
    suggestion = summary and {"summary": summary, "changes": [edit.to_dict() for edit in changes]}
    return {"rule": fault.rule, "cause": fault.cause, "message": fault.message, "suggestion": suggestion}


def _json(entry: dict[str, Any]) -> str:
    return json.dumps(entry, ensure_ascii=False)


def _encodable(text: str) -> str:
    """Half a surrogate pair becomes JSON's escape for it."""
    return text.encode(errors="backslashreplace").decode()
