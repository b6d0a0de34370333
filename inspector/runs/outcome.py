"""A run's saved tally as the result of an audit, which the audit's JSON and charts take."""

from array import array
from base64 import b64decode
from collections import Counter
from collections.abc import Collection

from inspector.core.fix import Goal
from inspector.core.printable import count
from inspector.dataset.results import Coverage, GroupedFinding, LaneAudit, Outcome, Place, column_of
from inspector.dataset.summary import empty_summary
from inspector.pipeline.results import LaneResult
from inspector.pipeline.tally import Cause, Group, Tally
from inspector.rules import RULES, Judgement
from inspector.runs.saved import SavedAudit, SavedFinding


def outcome_of(audit: SavedAudit, first: LaneResult, ignored: Collection[str]) -> Outcome:
    """`first` is the result of the measured steps."""
    tally = Tally[None](array("i", b64decode(audit.figures)), [()] * audit.read)
    tally.has_labels, tally.trains = audit.has_labels, audit.trains
    tally.approximations = Counter(dict.fromkeys(audit.approximations, 1))
    tally.not_checked = Counter(audit.not_checked.items())
    for found in (found for found in audit.findings if found.rule in ignored):
        group = Group[None](found.severity, found.cause, found.message, None, {}, max(found.rows, 1))
        tally.groups[Cause(found.rule, found.kind, left_out="ignored")] = group
    longest = int(column_of(tally, "length").max(initial=0))
    findings = tuple(grouped_finding(found, audit, longest) for found in audit.findings if found.rule not in ignored)
    whole = Judgement([], {}, [])
    lane = LaneAudit(
        first.lane, first.name, first.engine, tally, audit.limit, audit.limit_name, findings, whole, ignored
    )
    summary = empty_summary(0)
    summary.notes |= dict.fromkeys(audit.notes)
    return Outcome(None, "measured", (lane,), summary, Coverage(range(audit.read), audit.partial))


def grouped_finding(found: SavedFinding, audit: SavedAudit, longest: int) -> GroupedFinding:
    is_about_limit = RULES[found.rule].goal in (Goal.HIGHER_LIMIT, Goal.WHOLE_PROMPT) and longest > (audit.limit or 0)
    advice = found.advice and found.advice + f" The longest row has {count(longest, 'token')}." * is_about_limit
    places = tuple(Place(audit.rows[digest].number, None, None) for digest in found.examples)
    said = found.rule, found.severity, found.kind, found.cause, found.message
    return GroupedFinding(
        *said, found.rows, places, found.excerpt, advice=advice, where=tuple(found.where), code=found.suggested_code
    )
