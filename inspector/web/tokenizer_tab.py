"""The Tokenizer tab's server side. Each card has a request of its own, so that a slow one holds up no other."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal

from inspector.api.diffing import Diff
from inspector.api.tokenizers import Check
from inspector.core.access import Access
from inspector.core.case import Lane, Settings, validate_known
from inspector.core.errors import InspectorError
from inspector.engines import Engine, load
from inspector.engines.sources import Files
from inspector.templates.lane_tokenizer import LaneTokenizer
from inspector.tokenizer.check import check
from inspector.tokenizer.diff import diff
from inspector.tokenizer.summary import summarize
from inspector.tokenizer.vocabulary import search
from inspector.views import wording
from inspector.views.script_chart import script_chart
from inspector.views.tokenizer_html import check_html, diff_html, summary_html, vocabulary_html
from inspector.web.serving import page_lane
from inspector.web.sheets import sheet


class Search(Settings):
    query: str = ""
    mode: Literal["text", "id", "regex"] = "text"
    page: int = 0


def describe(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    summary = summarize(LaneTokenizer(page_lane(data.get("lane"), access), access))
    return {"html": summary_html(summary)}


def check_lane(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    """With `weights`, those of a model on the Hub are fetched."""
    lane = _without_recipe(data.get("lane"), access)
    source = load(lane, access)[1]
    is_on_hub = isinstance(source, Files) and source.commit is not None and access.policy.reads_weights
    fetches = is_on_hub and data.get("weights") is True
    result = check(lane, access, weights=fetches)
    if data.get("shares"):
        return sheet(Check(result))
    return {"html": check_html(result), "offers_weights": is_on_hub and not fetches}


def compare_lanes(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    result = diff(page_lane(data.get("lane"), access), page_lane(data.get("other"), access), access)
    return sheet(Diff(result)) if data.get("shares") else {"html": diff_html(result)}


def search_vocabulary(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    wanted = validate_known(Search, data, "request field")
    engine, _ = load(page_lane(data.get("lane"), access), access)
    return {"html": vocabulary_html(engine, search(engine, wanted.query, wanted.mode, wanted.page))}


def chart_scripts(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    lanes = data.get("lanes")
    if not isinstance(lanes, list) or len(lanes) > access.limits.lanes:
        raise InspectorError(f"The chart takes up to {access.limits.lanes} lanes. Remove some.")
    names: dict[Engine, str] = {}
    for number, fields in enumerate(lanes):
        # A lane that cannot load says why where it is shown.
        with suppress(InspectorError):
            summary = summarize(LaneTokenizer(page_lane(fields, access), access))
            names.setdefault(summary.engine, f"{wording.letter(number)} {summary.name}")
    return {"figure": json.loads(script_chart({name: engine for engine, name in names.items()}).to_json())}


HANDLERS = (describe, check_lane, compare_lanes, search_vocabulary, chart_scripts)


def _without_recipe(fields: object, access: Access) -> Lane:
    """A lane's recipe and limit suit its own example, and may take none of the probes."""
    return page_lane(fields, access).edited({"recipe": None, "options": None, "max_length": None})
