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

from inspector.api.auditing import Audit
from inspector.core.access import Access
from inspector.core.case import Lane, Settings, validate_known
from inspector.core.errors import InspectorError
from inspector.core.files import parse_json
from inspector.dataset.mapping import Unreadable
from inspector.dataset.request import Request
from inspector.dataset.results import LaneAudit
from inspector.dataset.run import DataAudit
from inspector.dataset.sources import SAMPLES, Data, open_data, open_files
from inspector.pipeline.carried import as_carried
from inspector.views.audit_html import audit_file, audit_html
from inspector.views.audit_rows import RowsQuery, rows_html
from inspector.web import gallery
from inspector.web.audit_states import AUDITS, AuditSlot, HeldAudit, Work
from inspector.web.data_names import names_in
from inspector.web.inspect_tab import example_text
from inspector.web.lane_changes import changes, split_changes
from inspector.web.serving import page_lane
from inspector.web.sheets import sheet
from inspector.web.uploads import kept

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
    group_by: str | None = None
    dtype: str | None = None
    attempt: str = ""
    """Sets this audit apart from an earlier one with the same settings."""


def describe_data(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    page = validate_known(PageData, data, "field")
    return names_in(open_data(_source(page, access), access), page.columns, page.encoding or None, access)


def begin_audit(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    """Returns the key by which the other calls name the audit."""
    page = validate_known(PageAudit, data, "field")
    request = Request(
        [page_lane(fields, access) for fields in page.lanes],
        page.columns,
        page.roles,
        _dataset_info(page.dataset_info),
        page.encoding or None,
        page.sample,
        jobs=access.policy.audit_jobs,
        keeps_previews=True,
        group_by=page.group_by,
        dtype=page.dtype,
    )
    source = _source(page, access)
    key = hashlib.sha256(json.dumps([page.model_dump(), access.runs_repo_code]).encode()).hexdigest()
    AUDITS.begin(
        AuditSlot(_visit(data), bool(page.sample_file)), key, lambda: DataAudit(source, request, access), access
    )
    return {"audit": key}


def follow_audit(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    job = job_of(data, access)
    if progress := waited(job, data):
        return progress
    run, outcome = job.result()
    asked, planned = run.request.lanes or [Lane()], [each.lane for each in run.plan.planned_lanes]
    return {
        "html": audit_html(outcome, "page"),
        "rows": len(outcome.summary),
        "is_stopped": job.stop.is_set(),
        "lanes": [*map(_for_page, asked, planned, outcome.lanes)],
        "has_faults": any(finding.severity != "note" for finding in outcome.lanes[0].findings),
        "keeps_none": not outcome.lanes[0].rows["kept"],
        "is_partial": bool(outcome.coverage.partial),
        "rules": sorted({cause.rule for lane in outcome.lanes for cause in lane.tally.groups}),
    }


def list_rows(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    query, job = validate_known(RowsQuery, data, "field"), job_of(data, access)
    _, outcome = job.result()
    return {"html": rows_html(job.table, query, outcome, job.rows_holding(query.search))}


def read_row(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    run, outcome = job_of(data, access).result()
    number = data.get("row")
    if type(number) is not int or number not in outcome.coverage.numbers:
        raise InspectorError("The audit has no such row.")
    try:
        found = run.row(number)
    except Unreadable as problem:
        raise InspectorError(f"Row {number + 1:,} cannot be opened. {problem}") from None
    if found is None:
        raise InspectorError("The data no longer has that row. Audit it again.")
    row, misreads = found
    return {"example": example_text(row), "misreads": [it and as_carried(it, row).model_dump() for it in misreads]}


def export_audit(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    _, outcome = job_of(data, access).result()
    if data.get("shares"):
        return sheet(Audit(outcome)._shareable())
    if data.get("kind") != "csv":
        return {"text": audit_file(outcome) if data.get("kind") == "html" else json.dumps(Audit(outcome).to_dict())}
    from inspector.dataset.table import write_rows

    with TemporaryDirectory() as folder:
        write_rows(outcome, path := Path(folder, "rows.csv"), ".csv")
        return {"text": path.read_text(encoding="utf-8")}


class _Forgotten(Settings):
    uploads: list[str]


def forget_datasets(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    AUDITS.forget(AuditSlot(_visit(data), False))
    for upload in validate_known(_Forgotten, data, "field").uploads:
        if folder := kept(upload, access):
            shutil.rmtree(folder, ignore_errors=True)
    return {}


HANDLERS = (describe_data, begin_audit, follow_audit, list_rows, read_row, export_audit, forget_datasets)


def _for_page(asked: Lane, planned: Lane, audit: LaneAudit) -> dict[str, Any]:
    """`decided` is what the audit settled for this data, and what one of its rows needs to give the same result."""
    return {
        "decided": {name: value for name, value in changes(asked, planned).items() if name in ("recipe", "options")},
        "fixes": [found.fix and split_changes(planned, found.fix.case.lanes[0]) for found in audit.findings],
    }


def _visit(data: Mapping[str, Any]) -> str:
    return str(data.get("visit"))


def job_of(data: Mapping[str, Any], access: Access) -> HeldAudit:
    return AUDITS.find(_visit(data), str(data.get("audit")), access)


def waited(work: Work[Any], data: Mapping[str, Any]) -> dict[str, Any] | None:
    """Its progress, unless it ends within a moment."""
    if data.get("cancel") and not work.finished.done():
        work.stop.set()
    if wait([work.finished], _POLL_SECONDS).done:
        return None
    return {"progress": str(work.progress or "Reading…"), "done": work.progress and work.progress.done}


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
