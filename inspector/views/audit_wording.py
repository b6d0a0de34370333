"""The sentences that every view of an audit shares."""

from collections import Counter
from typing import NamedTuple

from inspector.core.finding import SEVERITIES
from inspector.core.printable import count, quote
from inspector.dataset.limit_curve import WHOLE_SHARE, Stop
from inspector.dataset.results import GroupedFinding, LaneAudit, Outcome, Place
from inspector.pipeline.results import LaneResult
from inspector.rules import doubt
from inspector.rules.serving import template_mismatch
from inspector.rules.unused_input import loader_misreads
from inspector.views import wording
from inspector.views.wording import Verdict


class FunnelStep(NamedTuple):
    rows: int
    text: str
    is_loss: bool = False


def ranked(outcome: Outcome) -> list[tuple[int, GroupedFinding]]:
    findings = [(number, finding) for number, lane in enumerate(outcome.lanes) for finding in lane.findings]
    return sorted(findings, key=lambda pair: (SEVERITIES.index(pair[1].severity), not pair[1].is_about_all))


def verdict(outcome: Outcome) -> Verdict:
    ignored = sum((lane.left_out("ignored") for lane in outcome.lanes), Counter[str]())
    accepted = sum(lane.left_out("accepted").total() for lane in outcome.lanes)
    return wording.with_left_out(_verdict(outcome, bool(ignored or accepted)), ignored, accepted)


def notes(outcome: Outcome) -> list[str]:
    unused = f"{count(outcome.unused_entries, 'entry', 'entries')} of the baseline matched no finding."
    stale = outcome.unused_entries and f"{unused} --update-baseline removes such entries."
    return [note for note in (outcome.coverage.partial, *outcome.summary.notes, stale) if note]


def fix_scope(finding: GroupedFinding) -> str:
    """How far a fix was checked."""
    if finding.fix is None or finding.holds_for_all:
        return "It was checked on every row." * bool(finding.fix)
    mends = finding.fix.repairs and not finding.changes_only_lane and finding.severity != "note"
    return "It was checked on this row." + " A repair applies each row's own fix." * mends


def _verdict(outcome: Outcome, has_left_out: bool) -> Verdict:
    findings, first = ranked(outcome), outcome.lanes[0]
    faults = [pair for pair in findings if pair[1].severity != "note"]
    rows = count(first.rows["read"], "row")
    if not first.rows["read"] and not faults:
        return Verdict("note", "stopped", "No row was checked.")
    if not faults:
        return wording.faultless(
            extent=f" in the {rows} checked" if outcome.coverage.partial else f" in {rows}",
            has_left_out=has_left_out,
            notes=len(findings),
            doubt=doubt(entry for lane in outcome.lanes for entry in lane.not_checked.items()),
            more=" Nothing is trained here." * (not any(lane.tally.trains for lane in outcome.lanes)),
        )
    number, gravest = faults[0]
    badge = count(sum(finding.severity == gravest.severity for _, finding in faults), gravest.severity)
    if gravest.is_about_all:
        sentence = gravest.cause
    elif gravest.drop:
        lane = outcome.lanes[number]
        dropped, causes = lane.rows["dropped"], len(lane.drops)
        sentence = f"{dropped:,} of {rows} {'is' if dropped == 1 else 'are'} dropped"
        sentence += f", for {causes} causes. In {gravest.rows:,} of them" * (causes > 1)
        sentence += f": {gravest.drop.cause}"
    elif (
        gravest.rule == template_mismatch.name
        and (server := outcome.lanes[number].lane.model.server)
        and server.sampled_rows
    ):
        sentence = f"in {gravest.rows:,} of the {count(server.sampled_rows, 'row')} compared, {gravest.cause}"
    else:
        sentence = f"in {gravest.rows:,} of {rows}, {gravest.cause}"
    sentence = f"Lane {wording.letter(number)}: {sentence}" if len(outcome.lanes) > 1 else sentence
    return Verdict(gravest.severity, badge, f"{sentence[0].upper()}{sentence[1:]}.")


def subject(outcome: Outcome) -> str:
    return " · ".join(filter(None, [outcome.name, f"format {outcome.format}"]))


def funnel(lane: LaneAudit) -> list[FunnelStep]:
    idle, cut = lane.total("is_idle"), lane.rows["truncated"]
    last = "train" if lane.tally.trains or not lane.rows["kept"] else "encoded"
    return [
        FunnelStep(lane.rows["read"], "read"),
        *(FunnelStep(rows, f"dropped: {cause}", True) for cause, rows in lane.drops.items()),
        *[FunnelStep(idle, "kept, with nothing to train", True)] * bool(idle),
        FunnelStep(
            lane.training_rows, last + f" ({cut:,} of the kept rows {'is' if cut == 1 else 'are'} cut)" * bool(cut)
        ),
    ]


def tokens(lane: LaneAudit) -> str:
    total, trained = lane.tokens, lane.total("trained")
    return count(total, "token") + (
        f", {trained:,} trained ({trained / (total or 1):.0%})" if lane.tally.has_labels else ""
    )


def ids(lane: LaneAudit) -> str:
    if (found := lane.ids) is None:
        return ""
    counts = f"{count(found['documents'], 'document')}, {count(found['separators'], 'separator')}"
    return f"{counts}. The ids begin: {quote(found['sample'], 200)}"


def approximations(outcome: Outcome, lane: LaneAudit) -> list[str]:
    is_misread = any(finding.rule == loader_misreads.name for finding in lane.findings)
    said = [
        "These figures are of the rows as they are written, and not as the trainer's loader gives them."
    ] * is_misread
    if (whole := outcome.estimate(lane)) is None:
        return [*said, *lane.approximations]
    about = {name: f"{round(figure, 2 - len(str(figure))):,}" for name, figure in whole.items()}
    scaled = f"{about['dropped']} dropped and {about['truncated']} cut, with {about['tokens']} tokens"
    scaled += f", {about['trained']} of them trained" * lane.tally.has_labels
    return [f"For all {whole['read']:,} rows, that makes about {scaled}.", *said, *lane.approximations]


def setup(lane: LaneAudit) -> str:
    settings = wording.settings(LaneResult(lane.lane, lane.name))
    return " · ".join(filter(None, [lane.lane.recipe, settings, lane.engine.description if lane.engine else None]))


def at_limit(stop: Stop) -> str:
    return f"{count(stop.cut, 'row')} cut, {stop.dropped:,} dropped, {stop.idle:,} left with nothing to train"


def suggestion(lane: LaneAudit) -> str:
    if lane.curve is None:
        return ""
    longest = f"The longest row has {count(int(lane.column('length').max()), 'token')}."
    fits = f"which fits {WHOLE_SHARE:.0%} of the rows or more"
    return f"Suggested {lane.limit_name}: {lane.curve.suggested:,}, {fits}. {longest}"


def place(outcome: Outcome, found: Place) -> str:
    """place(...) == "row 7 (part-2.jsonl, line 3)" """
    within = [found.file if outcome.has_shards else None, f"line {found.line:,}" if found.line else None]
    return f"row {found.row + 1:,}" + f" ({', '.join(filter(None, within))})" * any(within)


def placed_message(outcome: Outcome, finding: GroupedFinding) -> str:
    return finding.message if finding.is_about_all else f"In {place(outcome, finding.examples[0])}: {finding.message}"


def difference(outcome: Outcome, number: int) -> str:
    first, lane = outcome.lanes[0], outcome.lanes[number]
    name, rows = f"Lane {wording.letter(number)}", lane.total("differs")
    if not rows:
        return f"{name} gives every row the same ids and labels as lane A."
    gap = f" It has {lane.total('tokens'):,} tokens against {first.total('tokens'):,}"
    if first.tally.has_labels or lane.tally.has_labels:
        gap += f", and trains {lane.total('trained'):,} against {first.total('trained'):,}"
    changed = outcome.other_fates(lane)
    fates = f"and gives {f'{changed:,}' if changed else 'none'} of them another fate"
    return f"{name} differs from lane A in {count(rows, 'row')}, {fates}.{gap}."


def unchecked(outcome: Outcome) -> list[tuple[str, str, str]]:
    return wording.unchecked([LaneResult(lane.lane, lane.name, not_checked=lane.not_checked) for lane in outcome.lanes])
