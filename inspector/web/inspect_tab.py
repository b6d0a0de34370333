"""The Inspect tab's server side. The page holds the case and sends it whole, so nothing is kept between requests."""

import json
from collections.abc import Mapping
from typing import Any

from pydantic import Field

from inspector.core.access import Access
from inspector.core.case import (
    BUILTIN,
    Case,
    Lane,
    ModelFacts,
    Overrides,
    Settings,
    parse_case,
    parse_lane,
    validate_known,
)
from inspector.core.errors import InspectorError
from inspector.core.example import Example
from inspector.engines import load, other_reading
from inspector.inputs.pasted import read_pasted
from inspector.pipeline.lanes import admit, for_each_lane, run_lane
from inspector.pipeline.results import LaneResult
from inspector.recipes import RECIPES
from inspector.rules import samples
from inspector.views import wording
from inspector.views.report_html import View, fix_html, report_html
from inspector.web import gallery, sharing
from inspector.web.forms import fields_of
from inspector.web.hosting import Hosting
from inspector.web.panel import panel
from inspector.web.trainers import compare, fill_lane
from inspector.web.uploads import keep_upload

_SUGGESTIONS = [
    BUILTIN,
    samples.SMOL,
    "Qwen/Qwen3-0.6B",
    "Qwen/Qwen2.5-0.5B-Instruct",
    "meta-llama/Llama-3.2-1B-Instruct",
    "google/gemma-3-1b-it",
    "mistralai/Mistral-7B-Instruct-v0.3",
    "internlm/internlm2-chat-7b",
    "openai-community/gpt2",
    "google-bert/bert-base-uncased",
    "google-t5/t5-small",
]


class PageCase(Settings):
    """A case as the page holds it. The example is text, since JavaScript would turn 1.0 into 1 and so change ids."""

    example: str
    lanes: list[dict[str, Any]]
    waiting: dict[str, str | None] = Field(default_factory=dict)
    """By lane number: None for a lane that is still loading, or the reason that it failed to."""
    lanes_apart: bool = False
    pages: dict[str, int] = Field(default_factory=dict)


def build(hosting: Hosting) -> None:
    panel("inspect", hosting, start, load_lane, show, check_fixes, keep_upload, fill_lane, compare, *sharing.HANDLERS)


def for_page(case: Mapping[str, Any]) -> dict[str, Any]:
    return {"example": json.dumps(case["example"], ensure_ascii=False, indent=2), "lanes": case["lanes"]}


def start(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    newest = {recipe.name: recipe for recipe in reversed(RECIPES)}
    return {
        "opening": for_page(gallery.OPENING),
        "opening_download": gallery.OPENING_DOWNLOAD,
        "gallery": {
            group: [
                {"title": entry.title, "downloads": entry.downloads, "dataset": entry.dataset, **for_page(entry.case)}
                for entry in entries
            ]
            for group, entries in gallery.groups().items()
        },
        "recipes": [
            {
                "name": recipe.name if newest[recipe.name] is recipe else recipe.pinned,
                "pinned": recipe.pinned,
                "summary": recipe.summary,
                "options": fields_of(recipe.options),
            }
            for recipe in RECIPES
        ],
        "overrides": fields_of(Overrides),
        "model": fields_of(ModelFacts),
        "suggestions": _SUGGESTIONS,
        "most_lanes": access.limits.lanes,
        "upload_bytes": access.limits.upload_bytes,
        "is_public": access.public,
    }


def load_lane(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    """Apart from `show`, so that a download never holds up the other lanes."""
    lane = parse_lane(data.get("lane"))
    engine, _ = load(lane, access)
    other_reading(lane, access)
    return {"template": engine.templates.get("default")}


def show(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    page = page_case(data)
    document = read_pasted(page.example)
    if parse_case(document).example is not document:
        return {"is_case": True}
    example, lanes = run_page(page, document, access)
    return {
        "html": report_html(lanes, View(is_live=True, lanes_apart=page.lanes_apart, pages=page.pages)),
        "shape": example.shape,
        "lanes": [_summary(lane) for lane in lanes],
        "has_findings": any(lane.findings for lane in lanes),
    }


def check_fixes(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    page = page_case(data)
    example, lanes = run_page(page, read_pasted(page.example), access)
    fixes = [
        {
            "lane": number,
            "finding": index,
            "html": fix_html(fix, is_live=True),
            "changes_example": fix.case.example != example.row,
            **for_page(fix.case.to_dict()),
        }
        for number, lane in enumerate(lanes)
        for index, finding in enumerate(lane.findings)
        if (fix := lane.fix_for(finding))
    ]
    return {"fixes": fixes}


def page_case(data: Mapping[str, Any]) -> PageCase:
    return validate_known(PageCase, data, "request field")


def run_page(page: PageCase, row: Mapping[str, Any], access: Access) -> tuple[Example, list[LaneResult]]:
    """A lane with a wrong setting fails alone, so that the others stay in view while the user mends it."""
    given = (fields.get("options") for fields in page.lanes)
    stand_ins = tuple(Lane(options=dict.fromkeys(options) if isinstance(options, dict) else {}) for options in given)
    example, _ = admit(Case(row, stand_ins), access)

    def result(number: int) -> LaneResult:
        fields = page.lanes[number]
        name = str(fields.get("name") or fields.get("tokenizer") or BUILTIN)
        if str(number) in page.waiting:
            return LaneResult(Lane(), name, error=page.waiting[str(number)])
        try:
            return run_lane(example, parse_lane(fields), access)
        except InspectorError as error:
            return LaneResult(Lane(), name, error=str(error))

    return example, for_each_lane(result, range(len(page.lanes)), access)


def _summary(lane: LaneResult) -> dict[str, Any]:
    is_shown = lane.engine is not None
    return {"name": lane.name, "error": lane.error, "text": f"{lane.lane.recipe} · {wording.outcome(lane)}" * is_shown}
