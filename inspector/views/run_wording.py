"""The sentences that every view of a run shares."""

from collections import Counter
from collections.abc import Iterator, Sequence

from inspector.core.printable import count, listing, quote
from inspector.core.provenance import DataStep
from inspector.dataset.results import GroupedFinding, Outcome
from inspector.pipeline.results import CheckedFix, LaneResult
from inspector.rules import doubt
from inspector.runs.saved import SavedAudit
from inspector.views import audit_wording, wording
from inspector.views.wording import Verdict

_ONLY_STEPS = "only the masks of the measured steps are known. To measure more, raise --steps"
_NOUNS = {"prompts": "prompt", "choices": "scored text", "inputs": "input", None: "row"}


def extent(audit: SavedAudit) -> str:
    """extent(...) == "400 of 400 rows" """
    if audit.total is None:
        return f"{count(audit.read, _NOUNS[audit.purpose])} of an unknown number"
    return f"{audit.read:,} of {count(audit.total, _NOUNS[audit.purpose])}"


def verdict(first: LaneResult, audit: SavedAudit, outcome: Outcome, findings: Sequence[GroupedFinding]) -> Verdict:
    ignored = Counter(finding.rule for finding in first.ignored) | outcome.lanes[0].left_out("ignored")
    faults = [finding for finding in findings if finding.severity != "note"]
    if not faults:
        is_step_only = not audit.trains and any(sequence.labels for sequence in first.sequences)
        trains = audit.trains or any(sequence.trains for sequence in first.sequences)
        found = wording.faultless(
            extent=f" in {extent(audit)}",
            has_left_out=bool(ignored),
            notes=len(findings),
            doubt=doubt(not_checked(first, outcome).items()) or _ONLY_STEPS * is_step_only,
            more=" Nothing is trained." if audit.purpose else " Only the ids are checked." * (not trains),
        )
        return wording.with_left_out(found, ignored)
    gravest = faults[0]
    badge = count(sum(finding.severity == gravest.severity for finding in faults), gravest.severity)
    sentence = (
        f"in {gravest.rows:,} of {count(audit.read, _NOUNS[audit.purpose])}, {gravest.cause}"
        if gravest.rows
        else gravest.cause
    )
    judged = f" Judged: {extent(audit)}." * bool(audit.read and (audit.partial or not gravest.rows))
    return wording.with_left_out(
        Verdict(gravest.severity, badge, f"{sentence[0].upper()}{sentence[1:]}.{judged}"), ignored
    )


def not_checked(first: LaneResult, outcome: Outcome) -> dict[str, str]:
    return {**outcome.lanes[0].not_checked, **first.not_checked}


def scope(finding: GroupedFinding) -> str:
    return (
        count(finding.rows, "row")
        if finding.rows
        else "the whole run"
        if finding.where and not finding.shown
        else "measured step"
    )


def under_other_lane(lane: LaneResult) -> str:
    return f"The measured steps under {lane.name}: {lane.error or wording.verdict([lane]).sentence}"


def checked_fix(first: LaneResult, found: GroupedFinding) -> CheckedFix | None:
    """Only a server's template can be checked without another run."""
    own = (first.fix_for(it) for it in first.findings if (it.rule, it.kind) == (found.rule, found.kind))
    return next(filter(None, own), None)


def judged(audit: SavedAudit, outcome: Outcome) -> str:
    lane = outcome.lanes[0]
    cut = f", {lane.rows['truncated']:,} of them cut" * bool(lane.rows["truncated"])
    return f"judged {extent(audit)}{cut}: {audit_wording.tokens(lane)}"


def data_step(step: DataStep) -> str:
    """data_step(...) == "map 400 → 380 rows (train, from the cache)" """
    rows = "a stream" if step.rows_out is None else count(step.rows_out, "row")
    rows = f"{step.rows_in:,} → {rows}" if step.rows_in is not None else rows
    details = [step.split] if step.split and step.split != "train" else []
    details += ["from the cache"] * step.is_cached
    return f"{step.kind} {rows}" + f" ({', '.join(details)})" * bool(details)


def as_they_should_be(first: LaneResult, audit: SavedAudit, findings: Sequence[GroupedFinding]) -> Iterator[str]:
    if first.batch is None:
        return
    gradient, attention = first.batch.evidence.gradient, first.batch.evidence.attention
    if gradient and gradient.asked_by and not any(map(any, gradient.disagreements.values())):
        yield f"The gradient arrives exactly where the batch's {listing([*map(quote, gradient.asked_by)])} ask for it."
    if attention and attention.crosses_documents is False:
        yield "The packed documents do not attend to each other."
    if audit.tied == audit.read > 0:
        yield "Every row was matched with the text that your code encoded."


def caveats(first: LaneResult, audit: SavedAudit) -> list[str]:
    return [*dict.fromkeys(filter(None, [audit.partial, *audit.notes, *first.approximations, *audit.approximations]))]
