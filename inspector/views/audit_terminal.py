"""Draws an audit in a terminal."""

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from inspector.core.finding import Finding
from inspector.core.printable import count, harmless, shorten
from inspector.dataset.results import GroupedFinding, LaneAudit, Outcome
from inspector.dataset.summary import MOST_EXAMPLES
from inspector.pipeline.report_json import versions
from inspector.rules.lengths import dataset_empty
from inspector.views import audit_wording as words
from inspector.views.terminal import TONES, print_finding, print_not_checked, print_versions, prose
from inspector.views.wording import letter

_SHOWN_CHARACTERS = 400


def print_audit(outcome: Outcome, console: Console) -> None:
    tone, badge, sentence = words.verdict(outcome)
    console.print(Text.assemble((f"{badge}  ", TONES[tone]), prose(sentence, "bold")))
    console.print(prose(words.subject(outcome), "dim"))
    for note in filter(None, [outcome.coverage.partial, *outcome.summary.notes]):
        console.print(prose(f"≈ {note}", "yellow"))
    for number, lane in enumerate(outcome.lanes):
        _print_lane(console, outcome, number, lane)
    for number, lane in enumerate(outcome.lanes[1:], 1):
        console.print(prose(f"\n{words.difference(outcome, number)}"))
        if places := outcome.differing(lane, MOST_EXAMPLES):
            _say(console, "Most of all: " + ", ".join(words.place(outcome, place) for place in places), "dim")
    for number, finding in words.ranked(outcome):
        _print_grouped(console, outcome, number, finding)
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
    if lane.curve:
        _say(console, words.suggestion(lane), "dim")
    for approximation in words.approximations(outcome, lane):
        _say(console, f"≈ {approximation}", "yellow")


def _print_grouped(console: Console, outcome: Outcome, number: int, finding: GroupedFinding) -> None:
    where = f"{letter(number)}, " * (len(outcome.lanes) > 1) + count(finding.rows, "row")
    first, *others = [words.place(outcome, place) for place in finding.examples]
    is_about_all = finding.rule == dataset_empty.name
    message = finding.message if is_about_all else f"In {first}: {finding.message}"
    print_finding(
        console,
        Finding(finding.severity, finding.cause, message, rule=finding.rule),
        finding.fix,
        where,
        finding.advice,
    )
    if is_about_all:
        _say(console, f"This is {first}: {shorten(finding.shown, _SHOWN_CHARACTERS)}", "dim")
    elif others:
        _say(console, f"Also in {', '.join(others)}{', …' * (finding.rows > len(finding.examples))}", "dim")
