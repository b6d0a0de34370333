"""Rows past the number that a lane's trainer takes from a dataset."""

from dataclasses import replace

from inspector.core.finding import Drop
from inspector.core.printable import count
from inspector.dataset.plan import PlannedLane
from inspector.dataset.records import Record
from inspector.pipeline.results import LaneResult
from inspector.rules.lengths import dropped_finding


def past_quota(planned: PlannedLane, record: Record) -> LaneResult | None:
    if record.number is None or (quota := planned.quota) is None or record.number < quota.rows:
        return None
    taken = f"{count(quota.rows, 'row')} at random" if quota.is_random else f"the first {count(quota.rows, 'row')}"
    message = f"With {quota.setting}, the trainer takes only {taken}. The model is never trained on the others."
    finding = dropped_finding(Drop(f"{quota.setting} leaves it out"), message)
    advice = f"Remove {quota.setting} to train on every row."
    return LaneResult(planned.lane, "", findings=(replace(finding, severity="warning", advice=advice),))
