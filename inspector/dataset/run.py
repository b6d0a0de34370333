"""Runs an audit: plan on the first rows, map the rest over workers, merge in order, conclude."""

import math
import random
import threading
import time
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from itertools import chain, compress, islice, takewhile
from typing import Any

from inspector.core.access import LOCAL, Access
from inspector.core.batch import Misread
from inspector.core.fields import strings
from inspector.core.printable import count
from inspector.dataset.conclusions import Conclusions
from inspector.dataset.judging import judge_chunk
from inspector.dataset.loader.findings import misreading
from inspector.dataset.mapping import Unreadable
from inspector.dataset.plan import Plan, PlannedLane
from inspector.dataset.planning import planned, replanned
from inspector.dataset.records import Record
from inspector.dataset.request import OnProgress, Progress, Request
from inspector.dataset.results import Coverage, Outcome
from inspector.dataset.served_sample import with_answers
from inspector.dataset.sources import open_data
from inspector.dataset.stepwise import run_row
from inspector.dataset.summary import DataSummary, empty_summary
from inspector.dataset.workers import done_here, first_rows, mapped
from inspector.pipeline.tally import Tally


class DataAudit:
    """Making one reads the first rows and loads the lanes, so that unusable input is refused at once."""

    def __init__(self, data: object, request: Request, access: Access = LOCAL) -> None:
        request.check(access)
        self.request = request
        self.data, self.reading, self.plan = planned(open_data(data, access), request, access)
        self.stop = threading.Event()
        """Set it to end the run, which then reports on the rows that it has covered."""
        self._sample: list[Record] | None = None

    def finish(self, on_progress: OnProgress = lambda progress: None) -> Outcome:
        wanted, numbers, sampled_from = self.request.sample, None, None
        if (tokens := self.data.token_rows) and not self.request.accepts_all:
            if numbers := tokens.sample(wanted):
                self._sample, sampled_from = [*map(tokens.record, numbers)], len(tokens)
        elif wanted and self.data.is_finite:
            records = takewhile(lambda _: not self.stop.is_set(), self._covered())
            numbers, sample, sampled_from = _reservoir(records, wanted)
            self._sample = [record._replace(done=at / len(sample)) for at, record in enumerate(sample, 1)]
        elif wanted:
            self._sample = [*islice(self._covered(), wanted)]
        self.plan = self._answered(self.plan)
        summary = self._pass(self.plan, on_progress)
        if not self.stop.is_set() and (other := replanned(self.plan, summary)) is not None:
            self.plan = self._answered(other[0])
            summary = self._pass(self.plan, on_progress, other[1])
        summary.notes = self.reading.notes | dict.fromkeys(self.plan.notes) | summary.notes
        coverage = self._coverage(len(summary), numbers, sampled_from)
        head = first_rows(self._covered())[: len(summary)]
        conclusions = Conclusions(self.plan, summary, coverage, head, partial(self._trial, on_progress))
        return conclusions.outcome(self.data)

    def row(self, number: int) -> tuple[dict[str, Any], list[Misread | None]] | None:
        """Reads a row again as the lanes saw it, with what each one's file loader does to it. Raises `Unreadable`."""
        if (record := self._record(number)) is None:
            return None

        def misread(lane: PlannedLane) -> Misread | None:
            with suppress(Unreadable):
                if found := misreading(
                    self.plan, lane, record, run_row(self.plan, lane, self.plan.example(record)).batch
                ):
                    return found[1]
            return None

        return self.plan.renaming.row(record), [*map(misread, self.plan.planned_lanes)]

    def _record(self, number: int) -> Record | None:
        if (tokens := self.data.token_rows) and number < len(tokens):
            return tokens.record(number)
        return next(islice(self.records(), number, None), None)

    def rows_holding(self, text: str, stop: int) -> list[int]:
        """The numbers below `stop` of the rows that have `text` in any value, in any letter case."""
        wanted = text.casefold()

        def holds(record: Record) -> bool:
            try:
                return any(wanted in value.casefold() for _, value in strings(self.plan.renaming.row(record)))
            except (Unreadable, RecursionError):
                return wanted in record.text.casefold()

        return [number for number, record in enumerate(islice(self.records(), stop)) if holds(record)]

    def records(self) -> Iterator[Record]:
        """All of them, from the start."""
        records = self.data.records(self.reading.anew())
        return (record._replace(number=at) for at, record in enumerate(records)) if self._has_quota else records

    @property
    def _has_quota(self) -> bool:
        return any(planned.quota for planned in self.plan.planned_lanes)

    def _covered(self) -> Iterator[Record]:
        return (
            islice(self.records(), self.plan.access.limits.dataset_rows) if self._sample is None else iter(self._sample)
        )

    def _trial(
        self, on_progress: OnProgress, lanes: Sequence[PlannedLane], only: Sequence[bool] | None
    ) -> list[Tally[Record]] | None:
        plan = replace(self.plan.bare(), planned_lanes=tuple(lanes))
        summary = None if self.stop.is_set() else self._pass(plan, on_progress, "Checking fixes", only)
        return None if summary is None or self.stop.is_set() else summary.lanes

    def _pass(
        self, plan: Plan, on_progress: OnProgress, step: str = "", only: Sequence[bool] | None = None
    ) -> DataSummary:
        summary, started = empty_summary(len(plan.planned_lanes)), time.monotonic()
        with closing(self._summaries(plan, only)) as parts:
            for part in parts:
                if part is not None:
                    summary.merge(part)
                    done = summary.done and max(
                        summary.done, len(summary) / (plan.access.limits.dataset_rows or math.inf)
                    )
                    on_progress(Progress(len(summary), done, time.monotonic() - started, step))
                if self.stop.is_set():
                    break
        return summary

    def _answered(self, plan: Plan) -> Plan:
        asks = any(planned.lane.live_server for planned in plan.planned_lanes)
        return with_answers(plan, self._covered(), self.stop.is_set) if asks else plan

    def _summaries(self, plan: Plan, only: Sequence[bool] | None) -> Generator[DataSummary | None, None, None]:
        records = self._covered() if only is None else compress(self._covered(), only)
        is_whole = only is None and self._sample is None and not plan.access.limits.dataset_rows
        if self.request.ray and self.data.shards and is_whole and not self._has_quota:
            from inspector.dataset.cluster import Cluster

            head = first_rows(records)
            with closing(Cluster(plan, self.request.ray, self.request.jobs)) as cluster:
                rest = cluster.read_and_judge(self.data, self.reading.anew(), head)
                yield from chain(done_here(plan, judge_chunk, head), rest)
        else:
            yield from mapped(plan, judge_chunk, records, self.request.jobs, self.request.ray)

    def _coverage(self, rows: int, numbers: Sequence[int] | None, sampled_from: int | None) -> Coverage:
        said, read = [], sampled_from or rows
        if sampled_from is not None and sampled_from > rows:
            sample = f"a random sample: {rows:,} of {count(sampled_from, 'row')}."
            counted = f"Every id is counted and held against the vocabulary. The other rules saw {sample}"
            said.append(counted if self.data.token_rows else f"An estimate from {sample}")
        if self.stop.is_set():
            said = [f"Stopped early: the figures cover {count(rows, 'row')} only."]
        elif read == self.plan.access.limits.dataset_rows and next(islice(self.records(), read, None), None):
            said.append(f"This server reads only the first {count(read, 'row')}, and the data has more.")
        elif sampled_from is None and rows == self.request.sample:
            said.append(f"An estimate from the first {count(rows, 'row')} of a stream.")
        covered = range(rows) if numbers is None else numbers[:rows]
        return Coverage(covered, " ".join(said) or None, sampled_from, self.stop.is_set())


def _reservoir(records: Iterable[Record], size: int) -> tuple[list[int], list[Record], int]:
    """A seeded, uniform sample in the data's order: its row numbers, its records, and how many rows there were."""
    chance, kept, number = random.Random(0), list[tuple[int, Record]](), -1
    for number, record in enumerate(records):
        if number < size:
            kept.append((number, record))
        elif (slot := chance.randrange(number + 1)) < size:
            kept[slot] = (number, record)
    kept.sort(key=lambda pair: pair[0])
    return [at for at, _ in kept], [record for _, record in kept], number + 1
