"""An audit as the JSON of the contract."""

from typing import Any

from inspector.core.case import SCHEMA
from inspector.dataset.repair.results import Repair
from inspector.dataset.results import GroupedFinding, LaneAudit, Outcome
from inspector.pipeline.report_json import left_out_json, lines_json, not_checked_json, versions
from inspector.pipeline.tally import MOST_EXAMPLES


def audit_json(outcome: Outcome, repair: Repair | None = None) -> dict[str, Any]:
    first, *others = outcome.lanes
    coverage = outcome.coverage
    return {
        "schema": SCHEMA,
        "data": outcome.name,
        "format": outcome.format,
        "complete": coverage.partial is None,
        "sampled_from": coverage.sampled_from,
        "notes": [*filter(None, [coverage.partial]), *outcome.summary.notes],
        **_lane_json(outcome, first),
        "others": [{**_lane_json(outcome, lane), "differs": _difference_json(outcome, lane)} for lane in others],
        "comparison": outcome.comparison and outcome.comparison.to_dict(),
        "repair": repair and repair.to_dict(),
        "versions": versions(lane.engine for lane in outcome.lanes),
    }


def _lane_json(outcome: Outcome, lane: LaneAudit) -> dict[str, Any]:
    return {
        "name": lane.name,
        "lane": lane.lane.to_dict(),
        "rows": dict(lane.rows),
        "tokens": {"total": lane.tokens, "trained": lane.total("trained")},
        "ids": lane.ids,
        "estimate": outcome.estimate(lane),
        "funnel": {
            "dropped": [{"cause": cause, "rows": rows} for cause, rows in lane.drops.items()],
            "nothing_to_train": lane.total("is_idle"),
            "train": lane.training_rows if lane.tally.trains else 0,
        },
        "limit": {
            "max_length": lane.limit,
            "longest": int(lane.column("length").max(initial=0)),
            "suggested": lane.curve and lane.curve.suggested,
        },
        "findings": [*map(_finding_json, lane.findings)],
        "approximations": list(lane.approximations),
        "not_checked": not_checked_json(lane.not_checked),
        "ignored": left_out_json(lane.left_out("ignored")),
        "accepted": left_out_json(lane.left_out("accepted")),
    }


def _finding_json(finding: GroupedFinding) -> dict[str, Any]:
    fix, checked_on = finding.fix, "all rows" if finding.holds_for_all else "first example"
    return {
        "rule": finding.rule,
        "severity": finding.severity,
        "cause": finding.cause,
        "message": finding.message,
        "rows": finding.rows,
        "examples": [place._asdict() for place in finding.examples],
        "fix": fix and {"summary": fix.summary, "code": fix.code, "case": fix.case.to_dict(), "checked_on": checked_on},
        "advice": None if fix else finding.advice,
        **lines_json(finding.where, finding.code),
    }


def _difference_json(outcome: Outcome, lane: LaneAudit) -> dict[str, Any]:
    examples = [place._asdict() for place in outcome.differing(lane, MOST_EXAMPLES)]
    return {"rows": lane.total("differs"), "fate": outcome.other_fates(lane), "examples": examples}
