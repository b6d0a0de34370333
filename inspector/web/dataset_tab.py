"""The Dataset tab's server side. An audit outlasts its request, so the page starts one and then asks after it."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from inspector.core.access import MB, Access
from inspector.core.case import Settings, parse_lane, validate_known
from inspector.core.errors import InspectorError
from inspector.core.files import parse_json
from inspector.dataset.audit_json import audit_json
from inspector.dataset.mapping import Unreadable
from inspector.dataset.results import Outcome
from inspector.dataset.run import Request, Run
from inspector.dataset.sources import SAMPLES, Data, open_files
from inspector.views.audit_html import audit_file, audit_html
from inspector.views.audit_rows import RowsQuery, rows_html
from inspector.web import gallery
from inspector.web.audit_states import AuditState, AuditStates, Job
from inspector.web.hosting import Hosting
from inspector.web.inspect_tab import start
from inspector.web.panel import panel
from inspector.web.trainers import fill_lane
from inspector.web.uploads import keep_upload, moved_uploads

STATES = AuditStates()


class PageAudit(Settings):
    """With neither `sample_file` nor `path`, the data is the visit's upload."""

    lanes: list[dict[str, Any]]
    sample_file: str | None = None
    path: str | None = None
    columns: str = ""
    roles: str = ""
    encoding: str = ""
    sample: int | None = None
    dataset_info: str | None = None


def build(hosting: Hosting) -> None:
    audits = (keep_dataset, forget_dataset, begin_audit, follow_audit, list_rows, read_row, export_audit)
    panel("dataset", hosting, start, offer_datasets, keep_upload, fill_lane, *audits)


def offer_datasets(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    samples = [
        {"title": entry.title, "file": entry.dataset, "lanes": entry.case["lanes"]} for entry in gallery.DATASETS
    ]
    limits = access.limits
    stated = [
        limits.dataset_bytes and f"Up to {limits.dataset_bytes / MB:g} MB.",
        limits.dataset_rows and f"The first {limits.dataset_rows:,} rows are read.",
        limits.upload_seconds and f"It is deleted {limits.upload_seconds / 60:.3g} minutes after its last use.",
    ]
    return {"samples": samples, "most_bytes": limits.dataset_bytes, "limits": " ".join(s for s in stated if s)}


def keep_dataset(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    state = _state(data, access)
    state.clear()
    state.upload = moved_uploads(data, access)
    return {}


def forget_dataset(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    _state(data, access).clear()
    return {}


def begin_audit(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    page = validate_known(PageAudit, data, "field")
    state = _state(data, access)
    request = Request(
        [*map(parse_lane, page.lanes)],
        _pairs(page.columns, "prompt=question"),
        _pairs(page.roles, "assistant=bot"),
        _dataset_info(page.dataset_info),
        page.encoding.strip() or None,
        page.sample,
        jobs=1 if access.public else None,
        keeps_previews=True,
    )
    source = _source(page, state)
    STATES.start(state, lambda: Run(source, request, access), access)
    return {}


def follow_audit(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    job = _job(data, access)
    if data.get("cancel"):
        job.stop.set()
    if not job.finished.done():
        return {"progress": str(job.progress or "Reading…"), "done": job.progress and job.progress.done}
    outcome = job.finished.result()[1]
    return {
        "html": audit_html(outcome, "page"),
        "lanes": [lane.lane.to_dict() for lane in outcome.lanes],
        "fixes": [[f.fix and f.fix.case.lanes[0].to_dict() for f in lane.findings] for lane in outcome.lanes],
        "rules": sorted({cause.rule for lane in outcome.lanes for cause in lane.summary.groups}),
    }


def list_rows(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    query = validate_known(RowsQuery, data, "field")
    run, outcome = _finished(data, access)
    found = run.rows_holding(query.search, max(outcome.coverage.numbers, default=-1) + 1) if query.search else []
    return {"html": rows_html(_job(data, access).table, query, outcome, found)}


def read_row(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    run, outcome = _finished(data, access)
    number = data.get("row")
    try:
        row = run.row(number) if type(number) is int and number in outcome.coverage.numbers else None
    except Unreadable as problem:
        raise InspectorError(f"Row {number:,} cannot be opened. {problem}") from None
    if row is None:
        raise InspectorError("The data no longer has that row. Audit it again.")
    return {"example": json.dumps(row, ensure_ascii=False, indent=2)}


def export_audit(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    _, outcome = _finished(data, access)
    if data.get("kind") != "csv":
        return {"text": audit_file(outcome) if data.get("kind") == "html" else json.dumps(audit_json(outcome))}
    from inspector.dataset.table import write_rows

    with TemporaryDirectory() as folder:
        write_rows(outcome, path := Path(folder, "rows.csv"), ".csv")
        return {"text": path.read_text(encoding="utf-8")}


def _state(data: Mapping[str, Any], access: Access) -> AuditState:
    return STATES.of(str(data.get("visit")), access)


def _job(data: Mapping[str, Any], access: Access) -> Job:
    if (job := _state(data, access).job) is None:
        raise InspectorError("The server no longer holds this audit. Choose the data again.")
    return job


def _finished(data: Mapping[str, Any], access: Access) -> tuple[Run, Outcome]:
    if not (job := _job(data, access)).finished.done():
        raise InspectorError("The audit is still running.")
    return job.finished.result()


def _source(page: PageAudit, state: AuditState) -> Data | str:
    if page.sample_file in [entry.dataset for entry in gallery.DATASETS] and page.sample_file:
        return open_files([SAMPLES / page.sample_file])
    if page.path:
        return page.path
    if not (paths := [*state.upload.glob("*")] if state.upload else []):
        raise InspectorError("The server no longer holds the upload. Choose the file again.")
    return open_files(paths)


def _dataset_info(text: str | None) -> dict[str, Any] | None:
    if text is None:
        return None
    if not isinstance(info := parse_json(text, "dataset_info.json"), dict):
        raise InspectorError('dataset_info.json must be a JSON object, such as {"my_data": {"file_name": "a.json"}}.')
    return info


def _pairs(typed: str, example: str) -> dict[str, str]:
    pairs = [pair.partition("=") for pair in re.split("[,;\n]", typed) if pair.strip()]
    for usual, equals, _ in pairs:
        if not equals:
            raise InspectorError(f"{usual.strip()!r} has no =. Write pairs such as {example}, with commas between.")
    return {usual.strip(): own.strip() for usual, _, own in pairs}
