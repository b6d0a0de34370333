"""Draws a check and a diff in a terminal."""

from rich.console import Console
from rich.padding import Padding
from rich.table import Table as Grid
from rich.text import Text

from inspector.core.printable import harmless, visible
from inspector.pipeline.report_json import versions
from inspector.tokenizer.check import TokenizerCheck
from inspector.tokenizer.diff import TokenizerDiff
from inspector.tokenizer.embedding_rows import suspects
from inspector.tokenizer.summary import Overview
from inspector.views import tokenizer_weights as weights
from inspector.views import tokenizer_wording as words
from inspector.views.terminal import print_finding, print_not_checked, print_verdict, print_versions, prose

_MOST_ROWS, _MOST_UNTRAINED = 30, 10
# As `git diff --word-diff` marks them, for a reader without colours.
_MARKS = {"same": ("", "", "dim"), "removed": ("[-", "-]", "bold red"), "inserted": ("{+", "+}", "bold green")}


def print_check(check: TokenizerCheck, console: Console) -> None:
    summary = check.summary
    print_verdict(console, words.check_verdict(check))
    console.print()
    _print_source(console, summary)
    _print_rows(console, (), [*summary.facts.items()])
    if summary.engine.added:
        print_table(console, words.added_tokens(summary, _MOST_ROWS))
    _print_embeddings(console, summary)
    for observation in check.observations:
        place = harmless(words.probe_names(observation))
        print_finding(console, observation.finding, observation.fix, place, observation.advice)
    console.print()
    print_not_checked(console, [(*entry, "") for entry in check.not_checked])
    print_versions(console, versions([summary.engine]))


def print_diff(diff: TokenizerDiff, console: Console) -> None:
    print_verdict(console, words.diff_verdict(diff))
    console.print()
    for label, side in zip(("Before  ", "After   "), diff.sides, strict=True):
        _print_source(console, side, label)
    for table in words.diff_tables(diff, _MOST_ROWS):
        print_table(console, table)
    for name, stretches in diff.templates:
        title = "Template" if name == "default" else f"Template {harmless(name)}"
        console.print(Text.assemble("\n", (title, "bold"), ("   [-removed-]  {+inserted+}  · space  ↵ newline", "dim")))
        text = Text(overflow="fold")
        for kind, stretch in words.condensed(stretches):
            opening, closing, style = _MARKS[kind]
            text.append(opening + visible(stretch) + closing, style)
        console.print(Padding(text, (0, 0, 0, 2), expand=False))
    if diff.probes.changed:
        print_table(console, words.probe_table(diff))
    console.print()
    print_versions(console, versions(side.engine for side in diff.sides))


def _print_source(console: Console, summary: Overview, label: str = "") -> None:
    console.print(Text.assemble((label, "dim"), (harmless(summary.name), "bold")))
    for approximation in summary.engine.approximations:
        console.print(Padding(prose(f"≈ {approximation}", "yellow"), (0, 0, 0, 2), expand=False))


def _print_embeddings(console: Console, summary: Overview) -> None:
    engine = summary.engine
    for table in engine.weights.tables if engine.weights else ():
        found = suspects(engine, table, summary.template)
        console.print(Text(f"\n{weights.title(table)}", "bold"))
        lines = [weights.sentence(table, found), *weights.text_plot(table, found)]
        console.print(Padding(Text("\n".join(lines)), (0, 0, 0, 2), expand=False))
        if found:
            print_table(console, weights.untrained_tokens(engine, found, _MOST_UNTRAINED))


def print_table(console: Console, table: words.Listing) -> None:
    console.print(Text(f"\n{table.title}", "bold"))
    _print_rows(console, table.heads, table.rows)
    if table.left_out:
        console.print(Text(f"  … and {table.left_out:,} more; --json lists them all", "dim"))


def _print_rows(console: Console, heads: tuple[str, ...], rows: list[tuple[str, ...]]) -> None:
    grid = Grid(box=None, show_header=bool(heads), header_style="dim", padding=(0, 0, 0, 2))
    for head in heads or [""] * len(rows[0]):
        grid.add_column(head, overflow="fold")
    for row in rows:
        grid.add_row(*map(prose, row))
    console.print(grid)
