"""The Inspect tab's server side. The page holds the case and sends it whole, so nothing is kept between requests."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import islice
from typing import Any

from pydantic import Field

from inspector.core.access import Access
from inspector.core.budget import TooManyTokens
from inspector.core.case import BUILTIN, Case, Lane, Settings, validate_known
from inspector.core.errors import InspectorError
from inspector.core.example import Example
from inspector.core.fields import strings
from inspector.engines import load, other_reading
from inspector.engines.sources import UPLOAD_PREFIX
from inspector.inputs.pasted import read_pasted
from inspector.pipeline.lanes import admit, for_each_lane, run_lane
from inspector.pipeline.results import LaneResult
from inspector.recipes import of_task, read_row
from inspector.runs.saved import is_saved_run
from inspector.serving.connection import ServerLoading
from inspector.views import wording
from inspector.views.report_html import View, fix_html, report_html
from inspector.web.kinds import holds_case, kind_of_text, may_be_printed_ids
from inspector.web.lane_changes import split_changes
from inspector.web.own_ids import under_their_maker
from inspector.web.serving import page_lane

_UPLOAD = re.compile(rf"{UPLOAD_PREFIX}\w+/")
_WHOSE_IDS = "Ids mean something only to the tokenizer that made them, and this is the built-in one. Give yours."
_ROW_OPENING = re.compile(r"\s*(\[\s*)?\{")
_MOST_TEXTS = 4
# No string matches, since JSON escapes its line breaks.
_LINES_OF_IDS = re.compile(r"\[\n([-\d,\s]+)\]")


class PageCase(Settings):
    """A case as the page holds it. The example is text, since JavaScript would turn 1.0 into 1 and so change ids."""

    example: str
    lanes: list[dict[str, Any]]
    waiting: dict[str, str | None] = Field(default_factory=dict)
    """By lane number: None for a lane that is still loading, or the reason that it failed to."""
    is_setup: bool = False
    """The lanes are the user's own, and were not made for this example."""
    lanes_apart: bool = False
    pages: dict[str, int] = Field(default_factory=dict)


def example_text(row: Mapping[str, Any]) -> str:
    """A list of ids stays on one line."""
    text = json.dumps(row, ensure_ascii=False, indent=2)
    return _LINES_OF_IDS.sub(lambda found: f"[{' '.join(found[1].split())}]", text)


def load_lane(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    """Apart from `show`, so that a download never holds up the other lanes."""
    try:
        lane = page_lane(data.get("lane"), access)
    except ServerLoading as loading:
        return {"error": str(loading), "lost": True}
    engine, _ = load(lane, access)
    other_reading(lane, access)
    server = lane.model.server
    served = lane.model.serving_template or (server and server.modelfile)
    return {"template": engine.templates.get("default"), "served": served, "server": server and server.name}


def show(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    page = page_case(data)
    try:
        if holds_case(document := read_pasted(page.example)):
            return {"belongs": "case"}
        if is_saved_run(document):
            return {"error": "This is a saved run.", "belongs": "run"}
        example, lanes = run_page(page, document, access)
    except TooManyTokens:
        raise
    except InspectorError as error:
        kind = kind_of_text(page.example, access)
        return {"error": str(error), "belongs": None if kind == "example" else kind}
    judging = {lane.lane.tokenizer for lane in lanes if lane.batch}
    return {
        "html": report_html(lanes, View(is_live=True, lanes_apart=page.lanes_apart, pages=page.pages)),
        "verdict": wording.verdict(lanes).sentence,
        "shape": "task" if of_task(example) else example.shape,
        "lanes": [_summary(lane) for lane in lanes],
        "hint": _WHOSE_IDS if example.given and page.is_setup and judging == {BUILTIN} else None,
        "held": _held_in_a_text(example, access),
        "has_findings": any(lane.findings for lane in lanes),
    }


def check_fixes(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    page = page_case(data)
    example, lanes = run_page(page, read_pasted(page.example), access)
    fixes, advice = [], []
    for number, lane in enumerate(lanes):
        for index, finding in enumerate(lane.findings):
            place = {"lane": number, "finding": index}
            if fix := lane.fix_for(finding):
                text = None if fix.case.example == example.row else example_text(fix.case.example)
                changes = split_changes(page_lane(page.lanes[number], access), fix.case.lanes[0])
                fixes.append({**place, "html": fix_html(fix, is_live=True), "example": text, **changes})
            else:
                advice.append({**place, "html": fix_html(None, is_live=True, advice=lane.advice_for(finding))})
    return {"fixes": fixes, "advice": advice}


HANDLERS = (load_lane, show, check_fixes)


def page_case(data: Mapping[str, Any]) -> PageCase:
    return validate_known(PageCase, data, "request field")


def run_page(page: PageCase, row: Mapping[str, Any], access: Access) -> tuple[Example, list[LaneResult]]:
    """A lane with a wrong setting fails alone, so that the others stay in view while the user mends it."""
    given = (fields.get("options") for fields in page.lanes)
    stand_ins = tuple(Lane(options=dict.fromkeys(options) if isinstance(options, dict) else {}) for options in given)
    example, _ = admit(Case(row, stand_ins), access)

    def result(number: int) -> LaneResult:
        fields = page.lanes[number]
        name = str(fields.get("name") or _UPLOAD.sub("", str(fields.get("tokenizer") or BUILTIN)))
        if str(number) in page.waiting:
            return LaneResult(Lane(), name, error=page.waiting[str(number)])
        try:
            return run_lane(example, page_lane(fields, access), access)
        except TooManyTokens:
            raise
        except InspectorError as error:
            return LaneResult(Lane(), name, error=str(error))

    lanes = for_each_lane(result, range(len(page.lanes)), access)
    return example, under_their_maker(lanes) if page.is_setup else lanes


def _held_in_a_text(example: Example, access: Access) -> dict[str, str] | None:
    """A whole row or printed ids, pasted where a prompt belongs."""
    for _, text in islice(strings(example.row), _MOST_TEXTS):
        with suppress(InspectorError):
            may_be_pasted = _ROW_OPENING.match(text) or may_be_printed_ids(text)
            if may_be_pasted and (held := read_row(read_pasted(text), access.limits)).variants:
                return {"text": text, "shape": held.shape}
    return None


def _summary(lane: LaneResult) -> dict[str, Any]:
    outcome = "set aside" if lane.set_aside else lane.engine and wording.outcome(lane)
    return {"error": lane.error, "source": wording.source(lane), "outcome": outcome}
