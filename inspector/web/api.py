"""The one endpoint for `gradio_client`: a case in, its report out."""

import json
import secrets
from collections.abc import Mapping
from typing import Any

import gradio as gr
from gradio.events import api

from inspector.api.report import run
from inspector.core.access import Access
from inspector.core.case import parse_case
from inspector.core.controls import on_page
from inspector.core.errors import InspectorError
from inspector.core.files import parse_json
from inspector.web.hosting import Hosting
from inspector.web.panel import answer_in_turn

_AT_ONCE = 4
# Gradio takes an object with this mark for a file on the server, and would copy it out.
_FILE_MARK = '"_type": "gradio.FileData"'


def build(hosting: Hosting) -> None:
    def report(data: Mapping[str, Any], access: Access) -> Mapping[str, Any]:
        with on_page(False):
            made = _report(data, access)
        return hosting.reports.ticket_for(made) if access.policy.holds_back_reports else made

    async def inspect(case: dict[str, Any] | str, request: gr.Request) -> dict[str, Any]:
        """Takes a case or a bare example, as an object or as JSON text. Returns what `inspector show --json` prints."""
        data = {"case": case, "visit": secrets.token_hex(), "trusts_code": True}
        answer = await answer_in_turn(report, data, hosting, request)
        if "error" in answer:
            raise gr.Error(answer["error"], print_exception=False)
        return dict(answer)

    # Gradio's queue is first come, first served. On a public server each visitor has a queue of their own.
    api(inspect, api_name="inspect", concurrency_limit=None if hosting.limits.visitor_calls else _AT_ONCE)


def _report(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    given = data["case"]
    report = run(parse_case(parse_json(given, "The case") if isinstance(given, str) else given), access)
    if _FILE_MARK in json.dumps(report.case.to_dict()):
        raise InspectorError("The case holds a Gradio file object, and this endpoint takes no files. Remove it.")
    return report.to_dict()
