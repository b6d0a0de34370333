"""The Dataset tab's server side. An audit outlasts its request, so the page starts one and then asks after it."""

import hashlib
import json
import shutil
from collections.abc import Mapping
from concurrent.futures import wait
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pydantic import Field

from inspector import recipes
from inspector.core.access import Access
from inspector.core.case import Lane, Settings, parse_lane, validate_known
from inspector.core.errors import InspectorError
from inspector.core.files import parse_json
from inspector.dataset.audit_json import audit_json
from inspector.dataset.mapping import Unreadable
from inspector.dataset.results import LaneAudit, Outcome
from inspector.dataset.run import Request, Run
from inspector.dataset.sources import SAMPLES, Data, open_data, open_files
from inspector.inputs.rows import read_example
from inspector.views.audit_html import audit_file, audit_html
from inspector.views.audit_rows import RowsQuery, rows_html
from inspector.web import gallery
from inspector.web.audit_states import Audits, Job, Place
from inspector.web.data_names import names_in
from inspector.web.inspect_tab import example_text
from inspector.web.lane_changes import changes, split_changes
from inspector.web.uploads import kept

AUDITS = Audits()
_POLL_SECONDS = 0.3


class PageData(Settings):
    """One of `upload`, `sample_file` and `path` names the data."""

    upload: str = ""
    sample_file: str = ""
    path: str = ""
    columns: dict[str, str] = Field(default_factory=dict)
    roles: dict[str, list[str]] = Field(default_factory=dict)
    encoding: str = ""


class PageAudit(PageData):
    lanes: list[dict[str, Any]]
    sample: int | None = None
    dataset_info: str | None = None
    attempt: str = ""
    """Sets this audit apart from an earlier one with the same settings."""


def describe_data(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    page = validate_known(PageData, data, "field")
    return names_in(open_data(_source(page, access), access), page.columns, page.encoding or None, access)


def begin_audit(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    """Returns the key by which the other calls name the audit."""
    page = validate_known(PageAudit, data, "field")
    request = Request(
        [*map(parse_lane, page.lanes)],
        page.columns,
        page.roles,
        _dataset_info(page.dataset_info),
        page.encoding or None,
        page.sample,
        jobs=1 if access.public else None,
        keeps_previews=True,
    )
    source = _source(page, access)
    key = hashlib.sha256(json.dumps([page.model_dump(), access.runs_repo_code]).encode()).hexdigest()
    AUDITS.begin(Place(_visit(data), bool(page.sample_file)), key, lambda: Run(source, request, access), access)
    return {"audit": key}


def follow_audit(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    job = _job(data, access)
    if data.get("cancel"):
        job.stop.set()
    if not wait([job.finished], _POLL_SECONDS).done:
        return {"progress": str(job.progress or "Reading…"), "done": job.progress and job.progress.done}
    run, outcome = job.finished.result()
    return {
        "html": audit_html(outcome, "page"),
        "rows": len(outcome.summary),
        "is_stopped": outcome.coverage.was_interrupted,
        "lanes": [*map(_for_page, run.request.lanes or [Lane()], outcome.lanes)],
        "rules": sorted({cause.rule for lane in outcome.lanes for cause in lane.summary.groups}),
    }


def list_rows(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    query, job = validate_known(RowsQuery, data, "field"), _job(data, access)
    _, outcome = _finished(data, access)
    return {"html": rows_html(job.table, query, outcome, job.rows_holding(query.search))}


def read_row(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    run, outcome = _finished(data, access)
    number = data.get("row")
    if type(number) is not int or number not in outcome.coverage.numbers:
        raise InspectorError("The audit has no such row.")
    try:
        row = run.row(number)
    except Unreadable as problem:
        raise InspectorError(f"Row {number + 1:,} cannot be opened. {problem}") from None
    if row is None:
        raise InspectorError("The data no longer has that row. Audit it again.")
    return {"example": example_text(row), "usual_recipe": _usual_recipe(row, access)}


def export_audit(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    _, outcome = _finished(data, access)
    if data.get("kind") != "csv":
        return {"text": audit_file(outcome) if data.get("kind") == "html" else json.dumps(audit_json(outcome))}
    from inspector.dataset.table import write_rows

    with TemporaryDirectory() as folder:
        write_rows(outcome, path := Path(folder, "rows.csv"), ".csv")
        return {"text": path.read_text(encoding="utf-8")}


class _Forgotten(Settings):
    uploads: list[str]


def forget_datasets(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    AUDITS.forget(Place(_visit(data), False))
    for upload in validate_known(_Forgotten, data, "field").uploads:
        if folder := kept(upload, access):
            shutil.rmtree(folder, ignore_errors=True)
    return {}


HANDLERS = (describe_data, begin_audit, follow_audit, list_rows, read_row, export_audit, forget_datasets)


def _for_page(asked: Lane, audit: LaneAudit) -> dict[str, Any]:
    """`decided` is what the audit settled for this data, and what one of its rows needs to give the same result."""
    return {
        "decided": changes(asked, audit.lane),
        "fixes": [found.fix and split_changes(audit.lane, found.fix.case.lanes[0]) for found in audit.findings],
    }


def _usual_recipe(row: Mapping[str, Any], access: Access) -> str:
    """The one that this row would get by itself, where the dataset's first row chose for all."""
    return recipes.choose(Lane(), read_example(row, access.limits, any_keys=True))[0].pinned


def _visit(data: Mapping[str, Any]) -> str:
    return str(data.get("visit"))


def _job(data: Mapping[str, Any], access: Access) -> Job:
    return AUDITS.find(_visit(data), str(data.get("audit")), access)


def _finished(data: Mapping[str, Any], access: Access) -> tuple[Run, Outcome]:
    if not (job := _job(data, access)).finished.done():
        raise InspectorError("The audit is still running.")
    return job.finished.result()


def _source(page: PageData, access: Access) -> Data | str:
    if page.sample_file:
        if page.sample_file not in [entry.dataset for entry in gallery.DATASETS]:
            raise InspectorError("This server has no such sample. Reload the page.")
        return open_files([SAMPLES / page.sample_file])
    if page.path:
        return page.path
    if (folder := kept(page.upload, access)) is None:
        raise InspectorError("The server no longer holds the upload. Choose the file again.")
    return open_files([*folder.iterdir()])


def _dataset_info(text: str | None) -> dict[str, Any] | None:
    if text is None:
        return None
    if not isinstance(info := parse_json(text, "dataset_info.json"), dict):
        raise InspectorError('dataset_info.json must be a JSON object, such as {"my_data": {"file_name": "a.json"}}.')
    return info
