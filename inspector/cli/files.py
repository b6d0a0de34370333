"""What `-o` writes: a report as HTML, as a picture or as Markdown."""

from argparse import ArgumentParser
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from inspector.api.report import Report
from inspector.api.results import Result
from inspector.cli.output import write_file
from inspector.core.access import Access
from inspector.core.errors import InspectorError
from inspector.core.writing import check_targets
from inspector.sharing import png
from inspector.sharing.portable import case_text, portable, shareable

if TYPE_CHECKING:
    from inspector.api.running import RunReport


def add_output_flag(parser: ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="also write FILE.html, FILE.png or FILE.md")


def check_output(path: Path | None) -> None:
    if path and path.suffix.lower() not in (".html", ".htm", ".png", ".md"):
        raise InspectorError(f"-o writes an .html file, a .png or an .md, not {path.name}. For JSON, use --json.")
    check_targets(path)


def is_html(path: Path) -> bool:
    return path.suffix.lower() in (".html", ".htm")


def write_sheet(result: Result, path: Path) -> None:
    """Of a result that holds no case."""
    from inspector.sharing.sheets import sheet_markdown
    from inspector.views.screenshot import screenshot

    if path.suffix.lower() == ".png":
        write_file(path, screenshot(result._sheet()))
    else:
        write_text(path, result._sheet() if is_html(path) else sheet_markdown(result))


def write_report(report: Report, path: Path, access: Access, run_verdict: str = "") -> None:
    from inspector.sharing.markdown import markdown
    from inspector.views.picture import picture_html
    from inspector.views.report_html import View, report_html, standalone
    from inspector.views.screenshot import screenshot

    if path.suffix.lower() == ".md":
        return write_text(path, markdown(report, access))
    shared = shareable(report, access)
    if is_html(path):
        return write_text(path, standalone(report_html(shared.lanes, View())))
    picture = screenshot(picture_html(shared.lanes, run_verdict=run_verdict))
    return write_file(path, png.with_case(picture, case_text(shared)))


def write_run(report: "RunReport", path: Path, access: Access) -> None:
    from inspector.views.audit_html import file_with_charts

    def whole() -> "RunReport":
        return replace(report, lanes=portable(report, access).lanes)

    if path.suffix.lower() == ".md":
        write_sheet(whole(), path)
    elif is_html(path) and (body := whole()._html("file")):
        write_text(path, file_with_charts(body, "A training run"))
    else:
        write_report(report.gravest(access), path, access, report._verdict().sentence)


def write_text(path: Path, text: str) -> None:
    write_file(path, text.encode(errors="backslashreplace"))
