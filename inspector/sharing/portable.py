"""Makes a report fit to leave this machine: whole enough to reproduce, and without its paths."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from inspector import recipes
from inspector.api.report import Report
from inspector.core.access import Access
from inspector.core.case import Lane
from inspector.core.errors import InspectorError
from inspector.core.finding import Finding
from inspector.engines.sources import ABSENT_PREFIX, LPE_PREFIX, last_part, portable_source
from inspector.pipeline.results import CheckedFix, LaneResult
from inspector.serving.modelfile import is_modelfile

_ROOTED_PATH = re.compile(r"""(?im)^([ \t]*(?:FROM|ADAPTER|DRAFT)[ \t]+"?)((?:[/~\\]|[a-z]:[/\\])[^"\r\n]*)""")


def portable(report: Report, access: Access) -> Report:
    return replace(report, lanes=tuple(_portable(result, report.example.row, access) for result in report.lanes))


def case_text(report: Report, view: Mapping[str, Any] | None = None) -> str:
    """Compact, and all ASCII. `view` is how the page showed it."""
    return json.dumps({**report.case.to_dict(), **({"view": view} if view else {})}, separators=(",", ":"))


def absent_name(lane: Lane) -> str | None:
    """The name of the tokenizer that whoever opens the case has to supply for this lane."""
    return last_part(lane.tokenizer) if lane.tokenizer.removeprefix(LPE_PREFIX).startswith(ABSENT_PREFIX) else None


def with_supplied(lanes: Sequence[Lane], sources: Sequence[str]) -> list[Lane]:
    """The lanes with `sources` for the absent tokenizers, in order. Empty unless there is one for each."""
    names = [*dict.fromkeys(filter(None, map(absent_name, lanes)))]
    if not names or len(names) != len(sources):
        return []
    given = {
        f"{prefix}{ABSENT_PREFIX}{name}": prefix + source
        for name, source in zip(names, sources, strict=True)
        for prefix in ("", LPE_PREFIX)
    }
    return [lane.edited({"tokenizer": given.get(lane.tokenizer, lane.tokenizer)}) for lane in lanes]


def _portable(result: LaneResult, row: Mapping[str, Any], access: Access) -> LaneResult:
    typed = result.lane.tokenizer
    source = portable_source(typed, access)
    lane = _with_entry(result.lane, row, access).edited({"tokenizer": source})
    if template := lane.model.serving_template:
        lane = lane.edited({"model": {"serving_template": _without_folders(template)}})
        result = replace(result, fix_for=partial(_fix_without_folders, result.fix_for))
    if source == typed:
        return replace(result, lane=lane)
    short = last_part(source)
    # Such an error can name the path in any spelling, and concerns only the sender.
    error = result.error and f"{short} could not be loaded."
    return replace(result, lane=lane, name=short if result.name == typed else result.name, error=error)


def _without_folders(text: str) -> str:
    """Of a Modelfile, the paths from the root or from a home folder are cut to their last part."""
    if not is_modelfile(text):
        return text
    return _ROOTED_PATH.sub(lambda found: f"{found[1]}./{last_part(found[2])}", text)


def _fix_without_folders(fix_for: Callable[[Finding], CheckedFix | None], finding: Finding) -> CheckedFix | None:
    fix = fix_for(finding)
    return fix and replace(fix, code=_without_folders(fix.code))


def _with_entry(lane: Lane, row: Mapping[str, Any], access: Access) -> Lane:
    """Of a `dataset_info.json`, the one entry in use travels, without its file's name."""
    info = lane.options.get("dataset_info")
    if info is None:
        return lane
    with suppress(InspectorError):
        if entries := recipes.reader_of_dataset_info().dataset_info:
            return entries.for_row(lane, row, access)
    entry = last_part(info) if isinstance(info, str) else info
    return lane.edited({"options": {"dataset_info": entry, "dataset": None}})
