"""Repairs the data of a finished audit, and offers the files. They can be large, so they have a route of their own."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response

from inspector.core.access import Access
from inspector.core.case import Settings, validate_known
from inspector.core.errors import InspectorError
from inspector.dataset.readers import data_suffix
from inspector.dataset.repair.results import Repair
from inspector.dataset.repair.targets import Targets
from inspector.dataset.repair.writing import repair
from inspector.dataset.run import DataAudit
from inspector.views.audit_repair import repair_html
from inspector.web.audit_states import AUDITS, Work
from inspector.web.dataset_tab import job_of, waited
from inspector.web.uploads import as_dataset

ROUTE = "inspector-repaired"


class _Wanted(Settings):
    drops_unrepaired: bool = False
    as_lines: bool = False


@dataclass(frozen=True)
class _Written:
    repair: Repair
    files: Mapping[str, Path]
    folder: TemporaryDirectory[str]
    """It is deleted once the audit is let go."""


def begin_repair(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    wanted, job = validate_known(_Wanted, data, "field"), job_of(data, access)
    run, outcome = job.result()

    def write(work: Work[Any]) -> _Written:
        if access.uploads:
            access.uploads.mkdir(parents=True, exist_ok=True)
        folder = TemporaryDirectory(dir=access.uploads, ignore_cleanup_errors=True)
        targets = Targets(Path(folder.name, _name(run, wanted.as_lines)), wanted.drops_unrepaired)
        run.stop = work.stop
        return _Written(repair(run, outcome, targets, work.note), {path.name: path for path in targets.paths}, folder)

    AUDITS.begin_repair(job, write, access)
    return {}


def follow_repair(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    work = _work(data, access)
    if progress := waited(work, data):
        return progress
    written: _Written = work.result()
    return {
        "html": repair_html(written.repair, job_of(data, access).result()[1]),
        "files": [{"name": name, "address": f"{ROUTE}/{work.secret}/{quote(name)}"} for name in written.files],
    }


def keep_repaired(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    """As an upload, to be audited in its turn."""
    done: Repair = _work(data, access).result().repair
    # The copy has another name, under which dataset_info.json has no entry.
    lanes = job_of(data, access).result()[1].lanes
    entry = next((json.dumps(it) for lane in lanes if (it := lane.lane.options.get("dataset_info"))), None)
    return {**as_dataset({done.file.name: done.file}, access), "is_tidied": done.is_tidied, "dataset_info": entry}


HANDLERS = (begin_repair, follow_repair, keep_repaired)


def download(request: Request) -> Response:
    """Only the visit that asked for the repair was told its secret."""
    work, name = AUDITS.repair_named(request.path_params["secret"]), request.path_params["name"]
    if work is None or (path := work.result().files.get(name)) is None or not path.is_file():
        return PlainTextResponse("The server no longer holds this file. Repair the data again.", 404)
    return FileResponse(path, media_type="application/octet-stream", filename=name)


def _work(data: Mapping[str, Any], access: Access) -> Work[Any]:
    if (work := job_of(data, access).repair) is None:
        raise InspectorError("The server no longer holds this repair. Press Repair again.")
    return work


def _name(run: DataAudit, as_lines: bool) -> str:
    """a.csv.gz → a.repaired.csv.gz"""
    if not run.data.shards:
        return "data.repaired.jsonl"
    first = run.data.shards[0].path
    is_packed = first.suffix.lower() == ".gz"
    stem = Path(first.stem if is_packed else first.name).stem if len(run.data.shards) == 1 else "data"
    return f"{stem}.repaired" + (".jsonl" if as_lines else data_suffix(first) + ".gz" * is_packed)
