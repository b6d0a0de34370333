"""Makes a report fit to leave this machine: whole enough to reproduce, and without its paths."""

import itertools
import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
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
from inspector.core.printable import count, listing
from inspector.engines.sources import ABSENT_PREFIX, LPE_PREFIX, Greedy, last_part, portable_source, resolve
from inspector.pipeline.carried import tokenizer_checksum
from inspector.pipeline.lanes import NEEDS_TOKENIZER
from inspector.pipeline.results import CheckedFix, LaneResult
from inspector.sharing.used_columns import with_used_columns

_ROOTED_PATH = re.compile(r"""(?im)^([ \t]*(?:FROM|ADAPTER|DRAFT)[ \t]+"?)((?:[/~\\]|[a-z]:[/\\])[^"\r\n]*)""")


def shareable(report: Report, access: Access) -> Report:
    """For a link, a picture or Markdown."""
    # The case would name the tokenizer that only stood in, and so open with its false alarms.
    if all(lane.error and (lane.batch or lane.error == NEEDS_TOKENIZER) for lane in report.lanes):
        raise InspectorError(f"{report.lanes[0].error} Then share the report.")
    return travelling(with_used_columns(report, access), access)


def travelling(report: Report, access: Access) -> Report:
    """Portable, with what a receiver needs in place of the files that stay behind."""
    from inspector.pipeline.drawn import drawn

    def carrying(own: LaneResult, far: LaneResult) -> LaneResult:
        if own.batch is None or far.lane.tokenizer == own.lane.tokenizer or not absent_name(far.lane):
            return far
        shown = drawn(own, report.example.row) if own.batch.origin == "measured" else None
        return replace(far, lane=far.lane.edited({"checksum": tokenizer_checksum(own.lane, access), "drawn": shown}))

    return replace(report, lanes=tuple(map(carrying, report.lanes, portable(report, access).lanes)))


def portable(report: Report, access: Access) -> Report:
    sources = _portable_sources([result.lane.tokenizer for result in report.lanes], access)
    lanes = (_portable(*pair, report.example.row, access) for pair in zip(report.lanes, sources, strict=True))
    return replace(report, lanes=tuple(lanes))


def case_text(report: Report, view: Mapping[str, Any] | None = None) -> str:
    """Compact, and all ASCII. `view` is how the page showed it."""
    return json.dumps({**report.case.to_dict(), **({"view": view} if view else {})}, separators=(",", ":"))


def absent_name(lane: Lane) -> str | None:
    """The name of the tokenizer that whoever opens the case has to supply for this lane."""
    return last_part(lane.tokenizer) if lane.tokenizer.removeprefix(LPE_PREFIX).startswith(ABSENT_PREFIX) else None


def with_supplied(lanes: Sequence[Lane], sources: Sequence[str]) -> list[Lane]:
    """The lanes with `sources` for the absent tokenizers, in order. Empty if none is absent, or none is given."""
    absent = {at: name for at, lane in enumerate(lanes) if (name := absent_name(lane))}
    if not absent or not sources:
        return []
    if len(names := [*dict.fromkeys(absent.values())]) == len(sources):
        given = {at: sources[names.index(name)] for at, name in absent.items()}
    elif len(absent) == len(sources):  # In an early picture, two tokenizers can share a name.
        given = dict(zip(absent, sources, strict=True))
    else:
        raise InspectorError(
            f"This case needs {listing(names)}, and -t was given {count(len(sources), 'time')}. "
            "Give one -t for each, in that order."
        )
    return [
        lane.edited({"tokenizer": lane.tokenizer.partition(ABSENT_PREFIX)[0] + given[at]}) if at in given else lane
        for at, lane in enumerate(lanes)
    ]


def _portable_sources(typed: Sequence[str], access: Access) -> Iterator[str]:
    """r1/final and r2/final become final and final-2, so that each is asked for by itself."""
    names: dict[object, str] = {}
    for source in typed:
        prefix, is_absent, name = (shown := portable_source(source, access)).partition(ABSENT_PREFIX)
        if not is_absent or shown == source:
            yield shown
            continue
        try:
            found = resolve(source, access)
            files = (found.inner if isinstance(found, Greedy) else found).fingerprint()
        except (InspectorError, OSError):
            files = source.removeprefix(LPE_PREFIX)
        taken = {*names.values(), *(last_part(other) for other in typed if ABSENT_PREFIX in other)}
        yield prefix + ABSENT_PREFIX + names.setdefault(files, unused_name(name, taken))


def unused_name(name: str, taken: Collection[str]) -> str:
    return next(each for number in itertools.count(1) if (each := name + f"-{number}" * (number > 1)) not in taken)


def _portable(result: LaneResult, source: str, row: Mapping[str, Any], access: Access) -> LaneResult:
    typed = result.lane.tokenizer
    lane = _with_entry(result.lane, row, access).edited({"tokenizer": source})
    if template := lane.model.serving_template:
        lane = lane.edited({"model": {"serving_template": _without_folders(template)}})
        result = replace(result, fix_for=partial(_fix_without_folders, result.fix_for))
    if source == typed:
        return replace(result, lane=lane)
    short = last_part(source)
    # Such an error can name the path in any spelling, and concerns only the sender.
    error = result.error and f"{short} could not be loaded."
    name = result.lane.name or LPE_PREFIX * source.startswith(LPE_PREFIX) + short
    return replace(result, lane=lane, name=name, error=error)


def _without_folders(text: str) -> str:
    """Of a Modelfile, the paths from the root or from a home folder are cut to their last part."""
    from inspector.serving.modelfile import is_modelfile

    if not is_modelfile(text):
        return text
    return _ROOTED_PATH.sub(lambda found: f"{found[1]}./{last_part(found[2])}", text)


def _fix_without_folders(fix_for: Callable[[Finding], CheckedFix | None], finding: Finding) -> CheckedFix | None:
    fix = fix_for(finding)
    return fix and fix._replace(code=_without_folders(fix.code))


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
