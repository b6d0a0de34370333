"""The server's side of the buttons that pass a case on, and of opening one."""

import base64
import json
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pydantic import Field

from inspector.api.report import Report, run
from inspector.core.access import Access
from inspector.core.case import Case, Settings, parse_case, validate, validate_known
from inspector.core.files import check_depth, decode_text
from inspector.engines.sources import UPLOAD_PREFIX
from inspector.inputs.pasted import read_pasted
from inspector.pipeline.lanes import admit
from inspector.sharing.link import case_in_link, fragment, is_link
from inspector.sharing.markdown import markdown
from inspector.sharing.png import case_chunk
from inspector.sharing.portable import absent_name, case_text, shareable, travelling
from inspector.views.picture import SCALE, WIDTH, picture_html
from inspector.views.wording import letter
from inspector.web.inspect_tab import example_text
from inspector.web.own_ids import under_their_maker
from inspector.web.serving import page_lane


class SharedView(Settings):
    """How the page showed a case. Links and pictures hold it, so no field may change its meaning."""

    ids: bool = True
    lanes_apart: bool = False
    pages: dict[str, int] = Field(default_factory=dict)


class _ShareRequest(Settings):
    example: str
    lanes: list[dict[str, Any]]
    is_setup: bool = False
    view: SharedView = Field(default_factory=SharedView)


def as_link(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    report, view = _report(data, access)
    shared = shareable(report, access)
    host = os.environ.get("SPACE_HOST", "").partition(",")[0]
    return {
        "address": f"https://{host}/" if host else None,
        "fragment": fragment(case_text(shared, view.model_dump(exclude_defaults=True))),
        "absent": _absent(shared.case),
    }


def as_markdown(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    return {"text": markdown(_report(data, access)[0], access)}


def as_picture(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    report, view = _report(data, access)
    shared = shareable(report, access)
    chunk = case_chunk(case_text(shared, view.model_dump(exclude_defaults=True)))
    return {
        "html": picture_html(
            shared.lanes, lanes_apart=view.lanes_apart, run_verdict=str(data.get("run_verdict") or "")
        ),
        "width": WIDTH,
        "scale": SCALE,
        "chunk": base64.b64encode(chunk).decode(),
        "absent": _absent(shared.case),
    }


def as_case(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    """A saved case is the user's own, so it keeps paths. An upload does not outlast the visit."""
    report, _ = _report(data, access)
    pairs = zip(report.case.lanes, travelling(report, access).case.lanes, strict=True)
    case = Case(report.example.row, tuple(far if UPLOAD_PREFIX in own.tokenizer else own for own, far in pairs))
    return {"text": json.dumps(case.to_dict(), ensure_ascii=False, indent=2) + "\n", "absent": _absent(case)}


def open_case(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    """From a `link`, or the `text` of a file, which may be a link too. Nothing is loaded here."""
    text = str(data.get("link", data.get("text", "")))
    if "link" in data or is_link(text):
        text = decode_text(case_in_link(text, access.limits.case_bytes), "The case in this link")
    document = read_pasted(text)
    check_depth(document, access.limits.json_depth, "The case", wrapping=2)
    case = parse_case(document)
    return opened_case(case, access, document.get("view") if case.example is not document else None)


def opened_case(whole: Case, access: Access, view: object = None) -> dict[str, Any]:
    """As the page holds it."""
    case = whole._replace(lanes=whole.lanes[: access.limits.lanes])
    example, _ = admit(case, access)
    known = {key: view[key] for key in SharedView.model_fields if key in view} if isinstance(view, dict) else {}
    return {
        "example": example_text(example.row),
        "lanes": [lane.to_dict() for lane in case.lanes],
        "view": validate(SharedView, known, "view's field").model_dump(),
        "absent": _absent(case),
        "is_run": bool(example.given and example.given.measured),
        "lanes_left_out": len(whole.lanes) - len(case.lanes),
    }


HANDLERS = (as_link, as_markdown, as_picture, as_case, open_case)


def _report(data: Mapping[str, Any], access: Access) -> tuple[Report, SharedView]:
    request = validate_known(_ShareRequest, data, "request field")
    report = run(Case(read_pasted(request.example), tuple(page_lane(it, access) for it in request.lanes)), access)
    lanes = under_their_maker(report.lanes) if request.is_setup else report.lanes
    return replace(report, lanes=tuple(lane for lane in lanes if not lane.set_aside)), request.view


def _absent(case: Case) -> list[str]:
    return [
        f"{name} (lane {letter(at)})"
        for at, lane in enumerate(case.lanes)
        if (name := absent_name(lane)) and not lane.drawn
    ]
