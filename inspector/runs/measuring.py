"""The two ways to a judged run: start a command, or open a saved run."""

import json
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from inspector.core.access import Access
from inspector.core.case import Lane
from inspector.core.controls import worded
from inspector.core.errors import InspectorError
from inspector.core.example import Example
from inspector.core.printable import count
from inspector.core.totals import Totals
from inspector.core.writing import check_targets, spare, whole_or_absent
from inspector.engines.formats import holds_saved_run
from inspector.pipeline.lanes import run_lane, run_on
from inspector.pipeline.results import LaneResult
from inspector.rules import judge_totals
from inspector.runs import NO_TOKENIZER, OWN_TOKENIZER
from inspector.runs.data_way import data_steps, held_back
from inspector.runs.judging import Feed, judge_run
from inspector.runs.keeping import saved_finding
from inspector.runs.launch import Launched, launched
from inspector.runs.opening import own_lane, read_run, steps_example, unpacked_records
from inspector.runs.processes import temporary_folder
from inspector.runs.saved import SavedAudit, SavedRun, parse_run
from inspector.templates.lane_tokenizer import LaneTokenizer


class Wanted(NamedTuple):
    lanes: Sequence[Lane]
    """The first reads every row. With none, the run's own tokenizer does."""
    access: Access
    ignored: Collection[str]
    rows: int
    show_progress: Callable[[int, int | None], None] = lambda judged, total: None
    is_stopped: Callable[[], bool] = lambda: False
    """Ends the judging of a saved run's rows."""


class JudgedRun(NamedTuple):
    example: Example
    lanes: tuple[LaneResult, ...]
    """Of the measured steps."""
    audit: SavedAudit | None
    data_files: Sequence[Path] = ()
    """Those that the command read with `datasets`."""
    was_interrupted: bool = False


def opened_run(path: Path, wanted: Wanted, source: str | None = None) -> JudgedRun:
    """`source` is what a lane calls this file, such as an upload's name."""
    run = read_run(path, wanted.access)
    lanes = _lanes(run, source or str(path), wanted)
    tokenizer = _loaded(lanes[0], wanted.access)
    if tokenizer and not run.audit:
        with unpacked_records(run, wanted.access) as folder:
            run = _with_audit(run, tokenizer, Feed(folder, is_stopped=wanted.is_stopped), wanted)
    return _judged(run, lanes, tokenizer, wanted)


@contextmanager
def measured_run(
    words: Sequence[str], wanted: Wanted, steps: int, no_weights: bool, save: Path | None
) -> Iterator[JudgedRun]:
    """The lanes' tokenizer is the saved run, which lasts as long as the block if it is not kept."""
    _check(words, steps, wanted.rows, save)
    with temporary_folder() as name:
        draft = Path(name, "run.json")
        with launched(words, steps=steps, rows=wanted.rows, no_weights=no_weights) as command:
            if (document := command.run) is None:
                judged = _without_step(command)
            else:
                # The tokenizer is read from a saved run, so one is written before there is an audit.
                draft.write_text(json.dumps(document))
                run = parse_run(document)
                tokenizer = _loaded(_lanes(run, str(draft), wanted)[0], wanted.access)
                feed = Feed(
                    command.folder, command.processes, command.waited, command.is_stopped, ending=command.ending
                )
                run = _with_audit(run, tokenizer, feed, wanted) if tokenizer else run
        if document is not None:
            if save:
                _save(document, run, save)
            judged = _judged(run, _lanes(run, str(save or draft), wanted), tokenizer, wanted)
        yield judged._replace(data_files=command.data_files, was_interrupted=command.was_interrupted)


def _check(words: Sequence[str], steps: int, rows: int, save: Path | None) -> None:
    """Before the command starts, which may take minutes."""
    if not words:
        raise InspectorError(
            "Give the command that trains or asks the model, after two dashes: inspector run -- python train.py"
        )
    for flag, number in (("--steps", steps), ("--rows", rows)):
        if number < 1:
            raise InspectorError(f"{flag} must be 1 or more, not {number}.")
    spare([*words, *(word.partition("=")[2] for word in words)])
    # Which files the command will read is not known.
    check_targets(save, is_ours=holds_saved_run)


def _lanes(run: SavedRun, source: str, wanted: Wanted) -> list[Lane]:
    def of_run(lane: Lane) -> Lane:
        named = {"tokenizer": own.tokenizer, "name": lane.name or own.name} if lane.tokenizer == OWN_TOKENIZER else {}
        return lane.edited({**named, "recipe": lane.recipe or own.recipe})

    own = own_lane(run, source)
    return [*map(of_run, wanted.lanes)] or [own]


def _loaded(lane: Lane, access: Access) -> LaneTokenizer | None:
    with suppress(InspectorError):  # The lane's result will say why.
        return LaneTokenizer(lane, access)
    return None


def _with_audit(run: SavedRun, tokenizer: LaneTokenizer, feed: Feed, wanted: Wanted) -> SavedRun:
    feed = feed._replace(show_progress=lambda rows: wanted.show_progress(rows, run.loader_size))
    return run.model_copy(update={"audit": judge_run(run, tokenizer, feed, wanted.rows)})


def _judged(run: SavedRun, lanes: Sequence[Lane], loaded: LaneTokenizer | None, wanted: Wanted) -> JudgedRun:
    example, access = steps_example(run), wanted.access

    def result(lane: Lane) -> LaneResult:
        if lane.tokenizer == NO_TOKENIZER:
            way = worded(command="Add -t with your model's folder", page="Give your model's folder under Tokenizer")
            return LaneResult(lane, lane.name or "", error=f"No tokenizer was found in the run. {way}.")
        if lane is not lanes[0] or loaded is None:
            return run_lane(example, lane, access, wanted.ignored)
        source = loaded.source if lane.tokenizer == loaded.lane.tokenizer else None
        return run_on(LaneTokenizer(lane, access, (loaded.engine, source)), example, wanted.ignored)

    return JudgedRun(example, tuple(map(result, lanes)), run.audit if loaded else None)


def _without_step(command: Launched) -> JudgedRun:
    lane = LaneResult(Lane(tokenizer=NO_TOKENIZER), "the run")
    found = judge_totals(Totals(0, {}, emptied_by=command.emptied_by)).findings
    advised = replace(lane, advice_for=lambda finding: finding.advice)
    audit = SavedAudit(
        findings=[saved_finding(advised, finding) for finding in found],
        total=0,
        steps=data_steps(command.folder),
        held_back=held_back(command.folder),
    )
    return JudgedRun(Example({}, "ids"), (lane,), audit)


def _save(document: dict[str, Any], run: SavedRun, path: Path) -> None:
    passes = [{name: value for name, value in seen.items() if name != "loaded"} for seen in document["passes"]]
    audit = run.audit and run.audit.model_dump(mode="json", exclude_defaults=True)
    rows = count(len(run.audit.rows) if run.audit else 0, "row")
    holds = f"The measured steps and {rows} of your data with their text, your tokenizer, and a few lines of your code."
    # Its mark and what it holds stand first, where a reader looks.
    saved = {"format": document["format"], "holds": holds, **document, "passes": passes, "audit": audit}
    with whole_or_absent(path) as draft:
        draft.write_text(json.dumps(saved, separators=(",", ":")))
