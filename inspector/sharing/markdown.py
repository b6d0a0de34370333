"""A report as Markdown for a GitHub issue. A user's text is in a code span, a fenced block, or escaped."""

import re
from collections.abc import Iterator, Sequence

from inspector.api.report import Report
from inspector.core.access import Access
from inspector.core.printable import CODE_SPAN, count, harmless, quote
from inspector.pipeline.results import LaneResult
from inspector.pipeline.served_lanes import with_served
from inspector.sharing.portable import absent_name, case_text, shareable
from inspector.sharing.reproduction import NotReproducible, reproduction
from inspector.views import wording
from inspector.views.chips import Strip, strips_by_name
from inspector.views.excerpts import excerpts, with_gaps
from inspector.views.lanes_html import Board

_ROWS = 40
# GitHub would link an address, an issue's number or an emoji's name, and notify whoever has that user name.
_ACTIVE = re.compile(
    r"(?P<word>(?<!\S)(?=\S*?(?:@\w|#\d|://|www\.|:\w+:))\S+)|[\\`*\[\]<>&|~$]|(?<![^\W_])_|_(?![^\W_])"
)


def markdown(report: Report, access: Access) -> str:
    shared = shareable(report, access)
    lanes = with_served(shared.lanes)
    boards = {name: Board(strips) for name, strips in strips_by_name(lanes).items()}
    chosen = excerpts(boards, lanes, _ROWS)
    blocks = [
        headline(wording.verdict(lanes)),
        _table(["Lane", "Tokenizer", "Recipe", "Result"], [_lane_row(*entry) for entry in enumerate(lanes)]),
        *(_tokens(name if len(boards) > 1 else "", boards[name], shown) for name, shown in chosen.items()),
        f"{count(len(boards) - len(chosen), 'more sequence')} not shown." * (len(chosen) < len(boards)),
        "`·` is a space and `↵` a newline. Each token is followed by its id. ≠ marks where lanes differ, ⚠ a fault.",
        "\n".join(_findings(lanes, is_titled=len(boards) > 1)),
        *_code(report, shared, [*chosen], access),
        " · ".join(f"{name} {version}" for name, version in report.versions.items()),
        "<details><summary>The case: save it as case.json and run <code>inspector show case.json</code></summary>",
        fenced(case_text(shared), "json"),
        "</details>",
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def headline(verdict: wording.Verdict) -> str:
    return f"**{verdict.badge}:** {_prose(verdict.sentence)}"


def _lane_row(number: int, result: LaneResult) -> list[str]:
    if result.engine is None:
        return [wording.letter(number), _span(result.name), "", _prose(result.error or "")]
    settings = wording.settings(result)
    return [
        wording.letter(number),
        ", ".join(filter(None, (_span(result.name), _prose(wording.encoder(result))))),
        ", ".join(map(_span, filter(None, (wording.source(result), settings)))),
        wording.outcome(result),
    ]


def _tokens(name: str, board: Board, shown: Sequence[range]) -> str:
    rows = []
    for part in with_gaps(board, shown):
        if isinstance(part, str):
            rows.append(["", part, *[""] * (len(board.strips) - 1)])
            continue
        for column in board.columns[part.start : part.stop]:
            cells = (
                "; ".join(_chip(strip, at) for at in tokens if at not in strip.folded)
                for strip, tokens in zip(board.strips, column, strict=True)
            )
            rows.append([f"{column[0].start:,}" * bool(column[0]) + " ≠" * board.differs(column), *cells])
    return _table([name or "#", *(wording.letter(strip.number) for strip in board.strips)], rows)


def _chip(strip: Strip, position: int) -> str:
    chip = strip.chip(position)
    state = {"plain": "", "trained": " **trained**", "masked": " masked", "cut": " cut off"}[chip.state]
    label = "" if chip.label is None else f" as {chip.label}"
    marks = " (crosses the seam)" * bool(chip.seam) + " ⚠" * bool(chip.severity)
    run = f" ×{chip.repeats:,}" * (chip.repeats > 1) + " padding" * chip.is_padding
    opening = f"Document {chip.document} begins: " * bool(chip.document)
    return f"{opening}{quote(chip.text)} {chip.token}{run}{state}{label}{marks}"


def _findings(lanes: Sequence[LaneResult], *, is_titled: bool) -> Iterator[str]:
    for number, finding in wording.ranked(lanes):
        where = f"lane {wording.letter(number)}" + f", {finding.sequence}" * bool(is_titled and finding.sequence)
        yield f"- **{finding.severity}** `{finding.rule}` ({where}): {_prose(finding.message)}"
        if fix := lanes[number].fix_for(finding):
            yield f"  - Checked fix: {_prose(fix.summary)}."
        elif advice := lanes[number].advice_for(finding):
            yield f"  - Advice (not checked): {_prose(advice)}"
    for number, result in enumerate(lanes):
        yield from (f"- ≈ Lane {wording.letter(number)}: {_prose(note)}" for note in result.approximations)
    for rule, reason, where in wording.unchecked(lanes):
        yield f"- Not checked: `{rule}`{f' in {where}' * bool(where)} ({_prose(reason)})"


def _code(report: Report, shared: Report, names: list[str], access: Access) -> Iterator[str]:
    scripts = []
    for number, result in enumerate(report.lanes):
        folder = absent_name(shared.lanes[number].lane) or result.name
        try:
            code = reproduction(result, report.example, names, access, folder)
            scripts.append(f"# Lane {wording.letter(number)}\n{code}")
        except NotReproducible as reason:
            yield f"Plain `transformers` cannot reproduce lane {wording.letter(number)}: {_prose(str(reason))}."
    if scripts:
        imported = "AddedToken, " * any("AddedToken(" in script for script in scripts) + "AutoTokenizer"
        yield fenced("\n\n".join([f"from transformers import {imported}", *scripts]), "python")


def _table(titles: list[str], rows: list[list[str]]) -> str:
    # A bar ends a cell even inside a code span. `_prose` has escaped those outside one.
    def line(cells: list[str]) -> str:
        return "| " + " | ".join(CODE_SPAN.sub(lambda span: span[0].replace("|", "\\|"), cell) for cell in cells) + " |"

    return "\n".join(map(line, [titles, ["---"] * len(titles), *rows]))


def _prose(message: str) -> str:
    def inert(match: re.Match[str]) -> str:
        # Entities, not backslashes: an escaped backtick must not look like a fence to `_table`.
        return f"{_span(match[0])} " if match["word"] else f"&#{ord(match[0])};"

    parts = CODE_SPAN.split(harmless(message).replace("\n", " "))
    texts = [_ACTIVE.sub(inert, text) for text in parts[::3]]
    return "".join(
        " " * text.startswith("`") + text + span
        for text, span in zip(texts, [*map(_span, parts[2::3]), ""], strict=True)
    )


def _span(text: str) -> str:
    shown = harmless(text).replace("\n", " ") or "∅"
    fence = _fence(shown, 1)
    padding = " " * (len(fence) > 1)
    return f"{fence}{padding}{shown}{padding}{fence}"


def fenced(code: str, language: str) -> str:
    return f"{_fence(code, 3)}{language}\n{code}\n{_fence(code, 3)}"


def _fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])
