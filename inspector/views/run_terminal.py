"""Draws a run in a terminal: the verdict, the findings with their lines of code, and then how it was measured."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.text import Text

from inspector.core.finding import Finding
from inspector.core.printable import harmless
from inspector.dataset.results import GroupedFinding, Outcome
from inspector.pipeline.lines import Pointer
from inspector.pipeline.results import LaneResult
from inspector.runs.marked_text import LEGEND
from inspector.runs.saved import SavedAudit
from inspector.views import run_wording, wording
from inspector.views.terminal import (
    print_code,
    print_finding,
    print_indented,
    print_not_checked,
    print_verdict,
    prose,
)


def print_run(
    lanes: Sequence[LaneResult],
    audit: SavedAudit,
    outcome: Outcome,
    findings: Sequence[GroupedFinding],
    console: Console,
) -> None:
    first = lanes[0]
    verdict = run_wording.verdict(first, audit, outcome, findings)
    print_verdict(console, verdict)
    for finding in findings:
        _print_found(console, first, finding)
    for number, lane in enumerate(lanes[1:], 1):
        console.print(prose(f"\n{run_wording.under_other_lane(lane)}"))
        for own in lane.findings:
            print_finding(console, own, place=wording.letter(number), advice=lane.advice_for(own))
    if verdict.tone == "ok" and audit.sample:
        console.print(Text("\nOne row", "bold") + Text(f"  {LEGEND}" * (not audit.purpose), "dim"))
        print_indented(console, marked(audit.sample))
    _print_data(console, audit, outcome)
    for good in run_wording.as_they_should_be(first, audit, findings):
        print_indented(console, prose(f"✓ {good}", "green"))
    for caveat in run_wording.caveats(first, audit):
        print_indented(console, prose(f"≈ {caveat}", "yellow"))
    console.print()
    if audit.held_back:
        console.print(prose(audit.held_back, "dim"))
    print_not_checked(console, [(*entry, "") for entry in run_wording.not_checked(first, outcome).items()])


def _print_found(console: Console, first: LaneResult, found: GroupedFinding) -> None:
    print_finding(
        console, Finding(found.severity, found.cause, found.message, rule=found.rule), place=run_wording.scope(found)
    )
    if found.shown:
        place = f"Row {found.examples[0].row + 1:,}: " if found.examples else ""
        print_indented(console, Text(place, "dim") + marked(found.shown))
    print_lines(console, found.where if found.severity != "note" else ())
    if fix := run_wording.checked_fix(first, found):
        print_indented(console, prose(f"Checked fix: {fix.summary}.", "green"))
        print_code(console, fix.code)
    elif found.advice:
        print_indented(console, prose(f"Advice (not checked): {found.advice}", "yellow"))
        print_code(console, found.code or "")


def print_lines(console: Console, lines: Iterable[Pointer]) -> None:
    for file, line, code, what in lines:
        print_indented(console, Text(harmless(f"{file}:{line}"), "bold") + Text(harmless(f" {what}".rstrip()), "dim"))
        print_code(console, code)


def marked(text: str) -> Text:
    drawn = Text(harmless(text))
    drawn.highlight_regex("⟦.*?⟧", "green")
    drawn.highlight_regex("✂.*?✂", "dim strike")
    return drawn


def _print_data(console: Console, audit: SavedAudit, outcome: Outcome) -> None:
    console.print(Text("\nThe data", "bold"))
    steps = [harmless(run_wording.data_step(step)) for step in audit.steps]
    for text, step in zip(steps, audit.steps, strict=True):
        place = harmless(f"  {step.where.file}:{step.where.line}") if step.where else ""
        print_indented(
            console, Text(text.ljust(max(map(len, steps))), "red" * (step.rows_out == 0)) + Text(place, "dim")
        )
    if audit.read:
        print_indented(console, Text(run_wording.judged(audit, outcome)))
