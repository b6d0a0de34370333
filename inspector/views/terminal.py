"""Draws a report in a terminal. States differ by more than colour, so a pipe or a log loses nothing."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence

from rich.console import Console
from rich.text import Text

from inspector.core.finding import Finding
from inspector.core.printable import CODE_SPAN, count, harmless, shorten, visible
from inspector.pipeline.report_json import made_with
from inspector.pipeline.results import CheckedFix, LaneResult
from inspector.pipeline.served_lanes import with_served
from inspector.serving.modelfile import is_modelfile
from inspector.views import wording
from inspector.views.chips import Chip, Strip, strips_by_name

TONES = {
    "error": "bold red",
    "warning": "bold yellow",
    "note": "bold blue",
    "unsure": "bold magenta",
    "ok": "bold green",
}
_STATES = {"trained": ("bold green", "^"), "masked": ("dim", " "), "cut": ("dim strike", "x"), "plain": ("", " ")}
_SHOWN_TOKENS, _CONTEXT = 400, 30
_MEASURED_ROWS, _LONGEST_WORD = 8, 30


def print_report(lanes: Sequence[LaneResult], console: Console) -> None:
    lanes = with_served(lanes)
    print_verdict(console, wording.verdict(lanes))
    strips = [strip for group in strips_by_name(lanes).values() for strip in group]
    for number, lane in enumerate(lanes):
        console.print()
        _print_lane(console, number, lane, [strip for strip in strips if strip.number == number])
    if strips:
        differs = "   ≠ first difference from training" * any(strip.first_difference is not None for strip in strips)
        console.print(Text(f"\n^^^ trained   xxx cut   ‖ seam   · space   ↵ newline   ‹E4› byte{differs}", "dim"))
    for number, finding in wording.ranked(lanes):
        lane = lanes[number]
        place = [wording.letter(number)] * (len(lanes) > 1) + [finding.sequence or ""] * (len(lane.sequences) > 1)
        print_finding(console, finding, lane.fix_for(finding), " ".join(place).strip(), lane.advice_for(finding))
    console.print()
    print_not_checked(console, wording.unchecked(lanes))
    print_versions(console, made_with(lanes))


def print_verdict(console: Console, verdict: wording.Verdict) -> None:
    console.print(Text.assemble((f"{verdict.badge}  ", TONES[verdict.tone]), prose(verdict.sentence, "bold")))


def print_finding(
    console: Console, finding: Finding, fix: CheckedFix | None = None, place: str = "", advice: str | None = None
) -> None:
    title = Text.assemble("\n", (finding.severity, TONES[finding.severity]), "  ", (finding.rule, "bold"))
    console.print(title + Text(f"  ({place})" if place else "", "dim"))
    print_indented(console, prose(finding.message))
    if fix:
        print_indented(console, prose(f"Checked fix: {fix.summary}.", "green"))
        print_code(console, fix.code)
    elif advice:
        print_indented(console, prose(f"Advice (not checked): {advice}", "yellow"))


def print_code(console: Console, code: str) -> None:
    """In a Modelfile every space and line break counts, so a copy of it must get none that are ours."""
    if is_modelfile(code):
        console.print(Text(f"\n{harmless(code).rstrip()}", "dim"), soft_wrap=True)
    elif code:
        print_indented(console, Text(harmless(code), "dim"), 4)


def print_not_checked(console: Console, entries: Iterable[tuple[str, str, str]]) -> None:
    for rule, reason, lanes in entries:
        console.print(prose(f"Not checked{f' in {lanes}' if lanes else ''}: {rule} ({reason})", "dim"))


def print_versions(console: Console, libraries: Mapping[str, str]) -> None:
    console.print(Text(" · ".join(harmless(f"{name} {version}") for name, version in libraries.items()), "dim"))


def prose(message: str, style: str = "") -> Text:
    """Quoted evidence keeps its backticks, for a reader without colours."""
    text = Text(harmless(message), style)
    for span in CODE_SPAN.finditer(text.plain):
        text.stylize("cyan", *span.span(2))
    return text


def print_indented(console: Console, text: Text, depth: int = 2) -> None:
    """Rich's `Padding` would fill each line with spaces, which a copy of the output keeps."""
    for line in text.wrap(console, console.width - depth):
        line.rstrip()
        console.print(Text(" " * depth) + line)


def _print_lane(console: Console, number: int, lane: LaneResult, strips: list[Strip]) -> None:
    title = Text.assemble((f" {wording.letter(number)} ", "reverse"), " ", (harmless(lane.name), "bold"))
    if lane.error or lane.engine is None:
        console.print(title)
        print_indented(console, prose(lane.error or "", "red"))
        return
    facts = [wording.source(lane), wording.outcome(lane), wording.encoder(lane), wording.settings(lane)]
    console.print(title + Text(harmless("  " + " · ".join(filter(None, facts))), "dim"))
    for approximation in lane.approximations:
        print_indented(console, prose(f"≈ {approximation}", "yellow"))
    # A run of many steps has hundreds of rows, and the findings are below them.
    named = {finding.sequence for finding in lane.findings}
    most = _MEASURED_ROWS if lane.batch and lane.batch.origin == "measured" else len(strips)
    shown = [strip for at, strip in enumerate(strips) if at < most or strip.sequence.name in named]
    for strip in shown:
        if len(strips) > 1:
            console.print(prose(f"  {strip.sequence.name}: {wording.size(strip.sequence, lane.limit)}", "bold"))
        _print_strip(console, strip)
    if left_out := len(strips) - len(shown):
        console.print(Text(f"  … and {count(left_out, 'more sequence')}, which -o and --json show", "italic"))


def _print_strip(console: Console, strip: Strip) -> None:
    cells: list[list[Text]] = []
    headings: dict[int, tuple[Text, int]] = {}
    done = 0
    drawn = [at for at in range(len(strip.sequence)) if at not in strip.folded]
    for index in _shown(strip, drawn):
        if index > done:
            cells.append([Text(f"… {count(drawn[index] - drawn[done], 'token')} …", "italic"), Text(), Text()])
        cells += [[Text("≠", "bold red"), Text(), Text()]] * (drawn[index] == strip.first_difference)
        cells += _cells(strip.chip(drawn[index]))
        if word := strip.words.get(drawn[index]):
            headings[len(cells) - 1] = Text(visible(shorten(word.text, _LONGEST_WORD)), "italic"), len(word.tokens)
        done = index + 1
    cells += [[Text("≠", "bold red"), Text(), Text()]] * (strip.first_difference == len(strip.sequence))
    _print_cells(console, cells, headings)
    if types := strip.sequence.token_type_ids:
        print_indented(console, Text("token types: " + " ".join(map(str, types[:_SHOWN_TOKENS])), "dim"))


def _print_cells(console: Console, cells: list[list[Text]], headings: Mapping[int, tuple[Text, int]]) -> None:
    """A heading stands over so many cells, which stay on one line where they fit."""
    widths = [max(part.cell_len for part in cell) + 1 for cell in cells]
    above, *rows = (Text("  ") for _ in range(4))
    for at, cell in enumerate(cells):
        heading, span = headings.get(at, (Text(), 1))
        if rows[0].cell_len + sum(widths[at : at + span]) > console.width and rows[0].cell_len > 2:
            _flush(console, [above, *rows])
            above, *rows = (Text("  ") for _ in range(4))
        if heading:
            above.append(" " * max(rows[0].cell_len - above.cell_len, above.cell_len > 2)).append_text(heading)
        for row, part in zip(rows, cell, strict=True):
            row.append_text(part).append(" " * (widths[at] - part.cell_len))
    _flush(console, [above, *rows])


def _flush(console: Console, rows: list[Text]) -> None:
    for row in rows:
        row.rstrip()
        if row:
            console.print(row)


def _shown(strip: Strip, drawn: list[int]) -> Iterable[int]:
    """All of a short row; of a long one, its ends and the tokens around each finding."""
    length = len(drawn)
    if length <= _SHOWN_TOKENS:
        return range(length)
    own = [f.tokens.start for f in strip.lane.findings if f.tokens and f.sequence == strip.sequence.name]
    own += [] if strip.first_difference is None else [strip.first_difference]
    found = [bisect_left(drawn, at) for at in own]
    centres = [0, _CONTEXT, *found, length - _CONTEXT, length]
    return sorted({at for centre in centres for at in range(max(centre - _CONTEXT, 0), min(centre + _CONTEXT, length))})


def _cells(chip: Chip) -> list[list[Text]]:
    style, mark = _STATES[chip.state]
    style += {"special": " reverse", "added": " reverse", "unknown": " magenta", "byte": " italic"}.get(chip.kind, "")
    style += " underline" * bool(chip.severity)
    text = Text((visible(chip.text) or "∅") + f"×{chip.repeats:,}" * (chip.repeats > 1), style)
    text.append(" padding" * chip.is_padding, "italic")
    if chip.seam:
        halves = (visible(chip.text[: chip.seam]), visible(chip.text[chip.seam :]))
        text = Text.assemble((halves[0], style), ("‖", "bold red"), (halves[1], style))
    number = Text(str(chip.token) if chip.label is None else f"{chip.token}→{chip.label}", "dim")
    marks = Text(mark * max(text.cell_len, number.cell_len), _STATES[chip.state][0].replace("strike", ""))
    marks = Text(f"^{visible(shorten(chip.caption, _LONGEST_WORD))}", marks.style) if chip.caption else marks
    boundary = [Text(f"┃document {chip.document}┃", "bold magenta"), Text(), Text()]
    return (
        [boundary] * bool(chip.document)
        + [[Text("‖", "bold blue"), Text(), Text()]] * (chip.seam == 0)
        + [[text, number, marks]]
    )
