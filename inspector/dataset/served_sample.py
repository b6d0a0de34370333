"""Asks a server about a sample of the rows before the audit starts, so that no worker needs to reach it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from inspector.core.case import ServerAnswer
from inspector.core.printable import count
from inspector.dataset.mapping import Unreadable
from inspector.dataset.plan import Plan, PlannedLane
from inspector.dataset.records import Record
from inspector.dataset.stepwise import run_row


def with_answers(plan: Plan, sample: Sequence[Record], is_stopped: Callable[[], bool]) -> Plan:
    return replace(plan, planned_lanes=tuple(_answered(plan, lane, sample, is_stopped) for lane in plan.planned_lanes))


def _answered(
    plan: Plan, planned: PlannedLane, sample: Sequence[Record], is_stopped: Callable[[], bool]
) -> PlannedLane:
    record = planned.lane.model.server
    if record is None or planned.lane.live_server is None:
        return planned
    answers: dict[str, ServerAnswer] = {}
    rows, room = 0, plan.access.limits.lane_bytes // 4
    for row in sample:
        if room < 0 or is_stopped():
            break
        rows += 1
        with suppress(Unreadable):
            told = (run_row(plan, planned, plan.example(row)).lane.model.server or record).answers
            room -= sum(len(answer.model_dump_json()) for answer in told.values())
            answers |= told
    note = f"Served prompts were compared on the audit's first {count(rows, 'row')}. --sample draws rows at random."
    sampled = record.model_copy(update={"answers": answers, "sampled_rows": rows, "notes": [*record.notes, note]})
    return planned.with_lane(planned.lane.edited({"model": {"server": sampled.model_dump()}}).asking(None))
