"""Asks a server about a sample of the rows before the audit starts, so that no worker needs to reach it."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile

from inspector.core.case import ServerAnswer
from inspector.core.printable import count
from inspector.dataset.baseline import fingerprint
from inspector.dataset.mapping import Unreadable
from inspector.dataset.plan import Plan, PlannedLane
from inspector.dataset.records import Record
from inspector.dataset.stepwise import run_row

_MOST_ROWS = 200
Sample = Sequence[tuple[Record, int]]
"""Each row, with how often the data has it."""


def with_answers(plan: Plan, records: Iterable[Record], is_stopped: Callable[[], bool]) -> Plan:
    sample = _lowest_fingerprints(takewhile(lambda _: not is_stopped(), records))
    return replace(plan, planned_lanes=tuple(_answered(plan, lane, sample, is_stopped) for lane in plan.planned_lanes))


def _lowest_fingerprints(records: Iterable[Record]) -> Sample:
    """As good as a random sample, and the same in any order of the rows."""
    kept: dict[str, tuple[Record, int]] = {}
    for record in records:
        first, copies = kept.get(key := fingerprint(record), (record, 0))
        kept[key] = first, copies + 1
        if len(kept) > _MOST_ROWS:
            del kept[max(kept)]
    return [kept[key] for key in sorted(kept)]


def _answered(plan: Plan, planned: PlannedLane, sample: Sample, is_stopped: Callable[[], bool]) -> PlannedLane:
    record = planned.lane.model.server
    if record is None or planned.lane.live_server is None:
        return planned
    answers: dict[str, ServerAnswer] = {}
    rows, room = 0, plan.access.limits.lane_bytes // 4
    for row, copies in sample:
        if room < 0 or is_stopped():
            break
        rows += copies
        with suppress(Unreadable):
            told = (run_row(plan, planned, plan.example(row)).lane.model.server or record).answers
            room -= sum(len(answer.model_dump_json()) for answer in told.values())
            answers |= told
    note = f"Served prompts were compared on a sample of {count(rows, 'row')}."
    sampled = record.model_copy(update={"answers": answers, "sampled_rows": rows, "notes": [*record.notes, note]})
    return planned.with_lane(planned.lane.edited({"model": {"server": sampled.model_dump()}}).asking(None))
