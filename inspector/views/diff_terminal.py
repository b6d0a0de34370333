"""Draws two compared runs in a terminal."""

from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from inspector.core.finding import Finding
from inspector.core.printable import count, harmless
from inspector.runs.diff import RowDifference, RunDiff
from inspector.views import diff_wording as words
from inspector.views.run_terminal import marked, print_lines
from inspector.views.terminal import print_finding, print_indented, print_not_checked, print_verdict, prose
from inspector.views.tokenizer_terminal import print_table


def print_run_diff(diff: RunDiff, console: Console) -> None:
    print_verdict(console, words.verdict(diff))
    for side in words.sides(diff):
        print_indented(console, Text(harmless(side), "dim"))
    for found in diff.findings:
        finding = Finding(found.severity, found.cause, found.message, rule=found.rule)
        print_finding(console, finding, place=count(found.rows, "prompt"))
        print_indented(console, marked(found.excerpt))
        print_lines(console, found.where)
        print_indented(console, prose(f"Advice (not checked): {found.advice}", "yellow"))
    for difference in diff.differences:
        _print_difference(console, difference)
    if (changes := words.changes(diff)).rows:
        print_table(console, changes)
    console.print()
    for sentence in filter(None, [words.tokenizers(diff)]):
        console.print(prose(sentence))
    for caveat in words.caveats(diff):
        console.print(prose(f"≈ {caveat}", "yellow"))
    print_not_checked(console, [(*entry, "") for entry in diff.not_checked.items()])


def _print_difference(console: Console, difference: RowDifference) -> None:
    console.print(
        Text(f"\n{words.heading(difference)}", "bold") + Text(f"  {words.LEGEND}" * bool(difference.pair), "dim")
    )
    if difference.pair:
        grid = Grid(box=None, show_header=False, padding=(0, 0, 0, 2))
        for style in ("dim", "", "bold reverse", ""):
            grid.add_column(style=style, overflow="fold")
        for letter, row in zip("AB", difference.pair, strict=True):
            grid.add_row(*map(marked, words.cells(letter, row)))
        console.print(grid)
    elif difference.alone:
        print_indented(console, Text(f"Row {difference.alone[0] + 1:,}  ", "dim") + marked(difference.alone[1]))
    else:
        print_indented(console, Text(words.NO_EXAMPLE, "dim"))
