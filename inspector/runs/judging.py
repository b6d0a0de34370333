"""Judges every row of a run from the probe's records, while they are still being written."""

import re
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import partial
from itertools import chain, groupby, islice
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from inspector import recipes
from inspector.core.budget import new_budget
from inspector.core.example import Example, GivenIds
from inspector.core.printable import count, listing, quote
from inspector.core.provenance import StaleColumn
from inspector.dataset.plan import Plan
from inspector.dataset.processes import Processes, usable_cores
from inspector.dataset.workers import in_order
from inspector.pipeline.fixes import advice_for
from inspector.pipeline.lanes import in_chunks
from inspector.pipeline.results import LaneResult
from inspector.probe.records import Encoding, LoaderEnd, RowAnswers
from inspector.rules import judge
from inspector.runs.data_way import data_steps, held_back
from inspector.runs.first_steps import first_steps
from inspector.runs.keeping import RowKeeper
from inspector.runs.records import RecordReader
from inspector.runs.saved import SavedAudit, SavedRun
from inspector.runs.stream import InputStream, LoadedRow, LoaderStream, as_given, row_batches
from inspector.runs.texts import TextIndex
from inspector.runs.ties import RowTier
from inspector.templates.lane_tokenizer import LaneTokenizer

_CHUNK_TOKENS = 50_000
_OWN_CHUNKS = 8
"""So many are judged sooner than workers would start."""
_MODEL_COLUMN = re.compile(r"(input|prompt|chosen|rejected|completion)_ids$|labels$|masks?$")
_ONLY_MEASURED = "So only the rows of the measured steps were judged. --steps N measures more."
_WHY_PARTIAL = {
    "unsaved": "This run was saved with its measured steps only. Measure it again to judge every row.",
    "absent": f"The rows come from no DataLoader. {_ONLY_MEASURED}",
    "changed": f"The model got other ids than the DataLoader's batch holds. {_ONLY_MEASURED}",
    "limit": "Your DataLoader has more rows. `inspector run --rows N` judges more.",
    "interrupted": "The reading of rows was stopped.",
    "failed": "Your DataLoader then failed, as it would in training: {}",
    "enough": "The command had more to ask. `inspector run --rows N` lets it go on.",
    "crashed": "The command then failed, perhaps on a reply that the inspector had cut short: {}",
    "partial": "Your DataLoader left some rows out, as when it drops its last batch.",
}


class Feed(NamedTuple):
    """A folder of records. By default they are all there."""

    folder: Path
    processes: int = 1
    """That read a loader."""
    waited: Callable[[], bool] = lambda: False
    """Returns after a while, with whether more may still be written."""
    is_stopped: Callable[[], bool] = lambda: False
    show_progress: Callable[[int], None] = lambda rows: None
    ending: LoaderEnd | None = None
    """Where the command itself could not tell it."""


def judge_run(run: SavedRun, tokenizer: LaneTokenizer, feed: Feed, most_rows: int) -> SavedAudit:
    with closing(TextIndex(feed.folder / "texts.sqlite", tokenizer.engine.wrapping)) as index:
        return _RunJudge(run, tokenizer, feed, index).audit(most_rows)


class _Chunk(NamedTuple):
    given: GivenIds
    indices: list[int | None]
    bound: str


def _kept(plan: Plan, chunk: _Chunk) -> RowKeeper:
    tokenizer, keeper = plan.planned_lanes[0].tokenizer(plan.access), RowKeeper(chunk.bound)
    advice = partial(advice_for, recipes.recipe_for(tokenizer.lane, Example({}, "ids")))
    with new_budget(plan.access.limits):
        batches = [*row_batches(chunk.given, tokenizer)]
        judgements = judge(batches)
    for batch, (findings, not_checked, _), index in zip(batches, judgements, chunk.indices, strict=False):
        keeper.add(LaneResult(tokenizer.lane, "", batch, None, tuple(findings), not_checked, advice_for=advice), index)
    return keeper


def _all_kept(plan: Plan, chunks: Iterator[_Chunk]) -> Generator[RowKeeper | None, None, None]:
    """With None in between while nothing is ready."""
    yield from (_kept(plan, chunk) for chunk in islice(chunks, _OWN_CHUNKS))
    if following := [*islice(chunks, 1)]:
        with closing(Processes(plan, plan.access.policy.audit_jobs or usable_cores())) as workers:
            yield from in_order(workers, _kept, (), chain(following, chunks))


class _RunJudge:
    def __init__(self, run: SavedRun, tokenizer: LaneTokenizer, feed: Feed, index: TextIndex) -> None:
        self._run, self._feed, self._index = run, feed, index
        self._steps, self._keeper = first_steps(run), RowKeeper()
        self._loader = LoaderStream(run, self._steps, feed.folder, tokenizer.engine.pad_id)
        self._fields = {name for seen in run.passes if seen.loaded for name in seen.loaded.tables}
        self._inputs = InputStream(run, feed.folder) if run.asked else None
        self._encodings, self._tier = RecordReader(feed.folder, Encoding), RowTier(index, tokenizer.engine)
        self._answers = RecordReader(feed.folder, RowAnswers)
        self._plan = Plan.of_one_lane(tokenizer)

    def audit(self, most_rows: int) -> SavedAudit:
        outcome, keeper = self._read_loader(most_rows), self._keeper
        unheld = self._tier.answers.never_held() if outcome == "whole" else []
        steps = self._with_texts(self._steps)
        assert steps.measured
        is_from_loader = bool(keeper.tally)
        if not is_from_loader:
            keeper.merge(_kept(self._plan, _Chunk(steps, [None] * len(steps.rows), keeper.bound)))
        errors = (end.error for end in self._ends if end.error)
        learnt = {
            "purpose": self._run.asked and self._run.asked.purpose,
            "total": self._total(outcome),
            "partial": _WHY_PARTIAL.get(outcome, "").format(next(errors, "")) or None,
            "notes": [*self._notes(is_from_loader)],
            "steps": data_steps(self._feed.folder),
            "held_back": held_back(self._feed.folder),
            "step_sources": [row.sources for row in steps.measured.rows],
            "step_answers": [row.target and row.target.answers for row in steps.rows],
            "fields": sorted(self._fields),
            "frame": steps.measured.frame,
            "splits_documents": steps.measured.splits_documents,
            "stale": [*filter(self._reaches_model, RecordReader(self._feed.folder, StaleColumn))],
        }
        return keeper.audit(unheld).model_copy(update=learnt)

    @property
    def _ends(self) -> list[LoaderEnd]:
        if self._inputs:
            return [*self._inputs.ends, *filter(None, [self._feed.ending])]
        return self._loader.ends

    def _read_loader(self, most_rows: int) -> str:
        """How the reading ended."""
        feed, tally = self._feed, self._keeper.tally
        rows, has_more = self._inputs.rows() if self._inputs else self._loader.rows(feed.processes, feed.waited), False
        groups = (group for _, group in groupby(islice(rows, most_rows), attrgetter("purpose")))
        chunks = (self._tied(chunk) for group in groups for chunk in in_chunks(group, _tokens, _CHUNK_TOKENS))
        with closing(_all_kept(self._plan, chunks)) as keepers:
            for kept in keepers:
                # Packed rows reach the limit before their sequences do.
                if (has_more := len(tally) >= most_rows) or feed.is_stopped():
                    break
                if kept:
                    self._keeper.merge(kept)
                    feed.show_progress(len(tally))
        if feed.is_stopped():
            return "interrupted"
        if has_more or next(rows, None):
            return "enough" if self._inputs else "limit"
        outcomes = {end.outcome for end in self._ends}
        if not tally:
            return {True: "changed", False: "absent", None: "unsaved"}[self._run.has_loader]
        others = (outcome for outcome in reversed(_WHY_PARTIAL) if outcome in outcomes)
        return next(others, "whole" if self._inputs or len(self._loader.ends) >= feed.processes else "interrupted")

    def _tied(self, rows: list[LoadedRow]) -> _Chunk:
        assert self._steps.measured
        given = self._with_texts(as_given(rows, self._steps.measured))
        return _Chunk(given, [row.number for row in rows], self._keeper.bound)

    def _with_texts(self, given: GivenIds) -> GivenIds:
        self._index.add(self._encodings)
        self._tier.answers.add(self._answers)
        return self._tier.tied(given)

    def _total(self, outcome: str) -> int | None:
        """The dataset's size counts sequences, and says nothing of the rows where they are packed."""
        judged = len(self._keeper.tally)
        size = self._run.loader_size
        return (
            judged
            if outcome == "whole"
            else size
            if size and judged <= len(self._loader.indices or range(size))
            else None
        )

    def _notes(self, is_from_loader: bool) -> Iterator[str]:
        keeper, reader, measured = self._keeper, self._loader.reader, self._steps.measured
        if is_from_loader and reader and not reader.labeller and measured and measured.outcome == "tokens":
            yield (
                "No labels or mask in your DataLoader's batch match what was trained, so that is known only for the "
                "measured steps. Of the other rows, the ids are judged."
            )
        if self._inputs and self._inputs.other_models:
            yield f"What the command gave {listing([*map(quote, sorted(self._inputs.other_models))], 3)} is not judged."
        if untied := len(keeper.tally) - keeper.tied:
            cause = (
                "The code encoded no text while it was watched"
                if self._index.is_empty
                else (f"{untied:,} of {count(len(keeper.tally), 'row')} could not be matched with a text of your code")
            )
            yield f"{cause}. There, cuts and seams are judged from the ids alone, and lost text cannot be seen."

    def _reaches_model(self, column: StaleColumn) -> bool:
        if isinstance(column.cached, str):
            return len(column.cached) > 1 and self._index.has_text_with(column.cached)
        return column.name in self._fields or _MODEL_COLUMN.search(column.name) is not None


def _tokens(row: LoadedRow) -> int:
    return sum(len(side.ids) for side in row.sides)
