"""Draws an audit in a terminal."""

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from inspector.core.fields import field_name
from inspector.core.finding import Finding
from inspector.core.printable import count, harmless, shorten
from inspector.dataset.comparison import CostComparison
from inspector.dataset.repair.results import Repair
from inspector.dataset.results import GroupedFinding, LaneAudit, Outcome
from inspector.pipeline.report_json import versions
from inspector.pipeline.tally import MOST_EXAMPLES
from inspector.views import audit_comparison, audit_repair
from inspector.views import audit_wording as words
from inspector.views.terminal import print_finding, print_not_checked, print_verdict, print_versions, prose
from inspector.views.wording import letter

_SHOWN_CHARACTERS, _MOST_GROUPS = 400, 30


def print_audit(outcome: Outcome, console: Console, repair: Repair | None = None) -> None:
    print_verdict(console, words.verdict(outcome))
    console.print(prose(words.subject(outcome), "dim"))
    for note in words.notes(outcome):
        console.print(prose(f"≈ {note}", "yellow"))
    for number, lane in enumerate(outcome.lanes):
        _print_lane(console, outcome, number, lane)
    for number, lane in enumerate(outcome.lanes[1:], 1):
        console.print(prose(f"\n{words.difference(outcome, number)}"))
        if places := outcome.differing(lane, MOST_EXAMPLES):
            _say(console, "Most of all: " + ", ".join(words.place(outcome, place) for place in places), "dim")
    if outcome.comparison and outcome.comparison.is_telling:
        _print_comparison(console, outcome.comparison)
    for number, finding in words.ranked(outcome):
        _print_grouped(console, outcome, number, finding)
    if repair:
        _print_repair(console, outcome, repair)
    console.print()
    print_not_checked(console, words.unchecked(outcome))
    print_versions(console, versions(lane.engine for lane in outcome.lanes))


def _say(console: Console, text: str, style: str = "") -> None:
    console.print(Padding(prose(text, style), (0, 0, 0, 2), expand=False))


def _print_lane(console: Console, outcome: Outcome, number: int, lane: LaneAudit) -> None:
    title = Text.assemble("\n", (f" {letter(number)} ", "reverse"), " ", (harmless(lane.name), "bold"))
    console.print(title + Text(f"  {harmless(words.setup(lane))}", "dim"))
    width = len(f"{lane.rows['read']:,}") + 1
    for rows, text, is_loss in words.funnel(lane):
        _say(console, f"{-rows if is_loss else rows:>{width},}  {text}", "red" if is_loss else "")
    if lane.rows["kept"]:
        _say(console, words.tokens(lane))
    if lane.ids:
        _say(console, words.ids(lane))
    if lane.curve:
        _say(console, words.suggestion(lane), "dim")
    for approximation in words.approximations(outcome, lane):
        _say(console, f"≈ {approximation}", "yellow")


def _print_grouped(console: Console, outcome: Outcome, number: int, finding: GroupedFinding) -> None:
    where = f"{letter(number)}, " * (len(outcome.lanes) > 1) + count(finding.rows, "row")
    places = [words.place(outcome, place) for place in finding.examples]
    message = words.placed_message(outcome, finding)
    print_finding(
        console,
        Finding(finding.severity, finding.cause, message, rule=finding.rule),
        finding.fix,
        where,
        finding.advice,
    )
    if finding.fix:
        _say(console, words.fix_scope(finding), "dim")
    if finding.is_about_all and places and finding.shown:
        _say(console, f"This is {places[0]}: {shorten(finding.shown, _SHOWN_CHARACTERS)}", "dim")
    elif others := places[1:]:
        _say(console, f"Also in {', '.join(others)}{', …' * (finding.rows > len(finding.examples))}", "dim")


def _print_comparison(console: Console, comparison: CostComparison) -> None:
    console.print(Text("\nTokenizers", "bold"))
    if summary := audit_comparison.summary(comparison):
        _say(console, summary)
    grid = Table(box=None, header_style="dim", padding=(0, 0, 0, 2))
    grid.add_column(Text(harmless(comparison.column or "")), overflow="fold")
    for heading in ("Rows", "Lane", *audit_comparison.HEADINGS):
        grid.add_column(heading, justify="right")
    for line in audit_comparison.lines(comparison, _MOST_GROUPS):
        group = ["", ""] if line.lane else [harmless(shorten(line.group, 40)), f"{line.rows:,}"]
        style = "red" if line.loses_text else "green" if line.is_cheapest else ""
        grid.add_row(*map(Text, group), *(Text(cell, style) for cell in (letter(line.lane), *line.figures)))
    console.print(grid)
    _say(console, audit_comparison.LEGEND + audit_comparison.left_out(comparison, _MOST_GROUPS), "dim")


def _print_repair(console: Console, outcome: Outcome, repair: Repair) -> None:
    console.print(Text(f"\nRepair  {audit_repair.headline(repair)}", "bold"))
    width = len(f"{repair.read:,}")
    for step, rows in repair.ranked_fixes():
        _say(console, f"{rows:>{width},}  {step.summary} ({step.rule})", "green")
        for edit in repair.examples[step].edits[:1]:
            before, after = ("".join(side) or "∅" for side in audit_repair.sides(edit))
            place = words.place(outcome, repair.examples[step].place._replace(line=None))
            shown = Text(harmless(f"{place}, {field_name(edit.path)}: {before}  →  {after}"), "dim")
            console.print(Padding(shown, (0, 0, 0, width + 4), expand=False))
    for fault, rows in repair.left.most_common():
        _say(console, f"{rows:>{width},}  {audit_repair.left_over(fault)}", "red")
    for remark in audit_repair.remarks(repair, outcome):
        _say(console, remark, "dim")
