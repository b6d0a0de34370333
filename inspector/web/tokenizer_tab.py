"""The Tokenizer tab's server side. Each card has a request of its own, so that a slow one holds up no other."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal

from inspector.core.access import Access
from inspector.core.case import Lane, Settings, parse_lane, validate_known
from inspector.core.errors import InspectorError
from inspector.engines import Engine, load
from inspector.templates.lane_tokenizer import LaneTokenizer
from inspector.tokenizer.check import check
from inspector.tokenizer.diff import diff
from inspector.tokenizer.summary import summarize
from inspector.tokenizer.vocabulary import search
from inspector.views import wording
from inspector.views.script_chart import script_chart
from inspector.views.tokenizer_html import check_html, diff_html, summary_html, vocabulary_html


class Search(Settings):
    query: str = ""
    mode: Literal["text", "id", "regex"] = "text"
    page: int = 0


def describe(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    summary = summarize(LaneTokenizer(parse_lane(data.get("lane")), access))
    return {"html": summary_html(summary)}


def check_lane(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    return {"html": check_html(check(_without_recipe(data.get("lane")), access))}


def compare_lanes(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    return {"html": diff_html(diff(parse_lane(data.get("lane")), parse_lane(data.get("other")), access))}


def search_vocabulary(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    wanted = validate_known(Search, data, "request field")
    engine, _ = load(parse_lane(data.get("lane")), access)
    return {"html": vocabulary_html(engine, search(engine, wanted.query, wanted.mode, wanted.page))}


def chart_scripts(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    lanes = data.get("lanes")
    if not isinstance(lanes, list) or len(lanes) > access.limits.lanes:
        raise InspectorError(f"The chart takes up to {access.limits.lanes} lanes. Remove some.")
    names: dict[Engine, str] = {}
    for number, fields in enumerate(lanes):
        # A lane that cannot load says why where it is shown.
        with suppress(InspectorError):
            summary = summarize(LaneTokenizer(parse_lane(fields), access))
            names.setdefault(summary.engine, f"{wording.letter(number)} {summary.name}")
    return {"figure": json.loads(script_chart({name: engine for engine, name in names.items()}).to_json())}


HANDLERS = (describe, check_lane, compare_lanes, search_vocabulary, chart_scripts)


def _without_recipe(fields: object) -> Lane:
    """A lane's recipe and limit suit its own example, and may take none of the probes."""
    return parse_lane(fields).edited({"recipe": None, "options": None, "max_length": None})
