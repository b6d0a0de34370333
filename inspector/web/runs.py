"""Opens or compares saved runs, opens one that was just measured, and hands out the probe that writes one."""

import re
import secrets
import sys
import time
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from inspector.api.diffing import RowsDiff
from inspector.api.running import RunReport, reported
from inspector.core.access import Access, Limits
from inspector.core.budget import TooManyTokens
from inspector.core.errors import InspectorError
from inspector.core.files import decode_text, read_bytes
from inspector.inputs.parsing_cost import check_json
from inspector.runs.bundle import PROBE_NAME, probe_source
from inspector.runs.diff import diff_sides
from inspector.runs.diff.sides import run_side
from inspector.runs.measuring import Wanted, opened_run
from inspector.runs.opening import open_run
from inspector.views.diff_html import run_diff_html
from inspector.views.diff_wording import verdict
from inspector.web.inspect_tab import example_text
from inspector.web.sharing import SharedView
from inspector.web.sheets import sheet
from inspector.web.uploads import Upload, as_tokenizer

# Up to the next comma or opening bracket that is in no string.
_TO_NEXT_VALUE = re.compile(r'(?:"(?:[^"\\]++|\\.)*+"?|[^",\[{]++)*+([,\[{]|\Z)', re.DOTALL)
# A measured token has about twice the values of a given one: also its position, its target and the batch's own masks.
_GROWTH = 2
_ON_YOUR_OWN = "Open it with an inspector of your own."
_handed_over: dict[str, dict[str, Any]] = {}


def open_saved_run(path: Path, access: Access) -> dict[str, Any]:
    limits, (kept, wanted) = access.limits, _admitted(path, access)
    report = reported(opened_run(path, wanted, kept["source"]), ())
    if limits.tokens:
        _check_size(report, path.name, limits)
    return {"name": path.name, **kept, **_as_page_holds(report)}


def compare_saved_runs(paths: Sequence[Path], access: Access) -> dict[str, Any]:
    """The page holds their comparison as a run with no part to open."""
    admitted = [(path, *_admitted(path, access)) for path in paths]
    a, b = (run_side(path, wanted, kept["source"]) for path, kept, wanted in admitted)
    diff = diff_sides(a, b)
    if len(html := run_diff_html(diff)) > access.limits.example_bytes:
        raise InspectorError(f"The differences of these runs are over this server's limit. {_ON_YOUR_OWN}")
    whole = {"html": html, "verdict": verdict(diff).sentence, "examples": {}, "sheet": sheet(RowsDiff(diff))}
    shown = {"example": "", "lanes": [a.tokenizer.lane.to_dict()], "view": SharedView().model_dump(), "is_run": True}
    return {"name": f"{a.name} beside {b.name}", **admitted[0][1], **shown, "whole": whole}


def _admitted(path: Path, access: Access) -> tuple[dict[str, Any], Wanted]:
    """The file is kept, because it is also the lane's tokenizer."""
    limits, deadline = access.limits, time.monotonic() + access.policy.run_seconds
    if limits.tokens:
        _check_values(decode_text(read_bytes(path, limits.upload_bytes), path.name), path.name, limits.tokens)
        open_run(path, access)  # Steps that are too large are refused before any row is judged.
    wanted = Wanted((), access, (), limits.dataset_rows or sys.maxsize, is_stopped=lambda: time.monotonic() > deadline)
    return as_tokenizer({path.name: path}, Upload(), access), wanted


def hand_over(report: RunReport) -> str:
    """The fragment with which this process's page opens the run."""
    key = secrets.token_hex(16)
    _handed_over[key] = _as_page_holds(report)
    return f"#run={key}"


def open_measured_run(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    if (run := _handed_over.get(str(data.get("link")).partition("=")[2])) is None:
        raise InspectorError("This address is that of an `inspector run --open` that has ended. Open the saved run.")
    return run


def give_probe(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    return {"name": PROBE_NAME, "text": probe_source()}


HANDLERS = (give_probe, open_measured_run)


def _as_page_holds(report: RunReport) -> dict[str, Any]:
    """A case of the measured steps, with the `whole` run's report and the examples that open from it."""
    steps = example_text(report.example.row) if report.example.variants else ""
    html, rows = report._html("page"), _rows_of_findings(report)
    gravest = "steps" if report.gravest_row is None else str(report.gravest_row)
    whole = {"html": html, "verdict": report._verdict().sentence, "examples": {"steps": steps, **rows}}
    return {
        "example": steps,
        "lanes": [lane.to_dict() for lane in report.case.lanes],
        "view": SharedView().model_dump(),
        "is_run": True,
        "whole": html and {**whole, "gravest": gravest},
    }


def _rows_of_findings(report: RunReport) -> dict[str, str]:
    numbers = {place.row for finding in report.grouped for place in finding.examples}
    kept = report.audit.rows.values() if report.audit else ()
    return {str(row.number): row.example for row in kept if row.number in numbers}


def _check_values(text: str, name: str, limit: int) -> None:
    """Before they are parsed. The tokenizer's files are strings, whose commas cost nothing."""
    # Fewer than four marks for each token pass the check, so the rest need not be read.
    marks = "".join(found[1] for found in islice(_TO_NEXT_VALUE.finditer(text), 4 * _GROWTH * limit))
    try:
        check_json(marks, _GROWTH * limit)
    except TooManyTokens:
        raise TooManyTokens(f"{name} is past this server's limit of {limit:,} tokens. {_ON_YOUR_OWN}") from None


def _check_size(report: RunReport, name: str, limits: Limits) -> None:
    """Of what would be drawn and sent back, which a saved run states by itself."""
    said = report.audit.model_dump(exclude={"prints", "figures", "rows", "step_sources"}) if report.audit else {}
    if len(str(said)) > limits.example_bytes or sum(map(len, _rows_of_findings(report).values())) > limits.case_bytes:
        raise InspectorError(f"The findings of {name} and their rows are over this server's limit. {_ON_YOUR_OWN}")
