"""Runs an audit: plan on the first rows, map the rest over workers, merge in order, conclude."""

import math
import random
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import chain, islice, takewhile
from typing import Any, NamedTuple, Protocol

from inspector.core.access import LOCAL, Access
from inspector.core.case import Lane
from inspector.core.errors import InspectorError
from inspector.core.fields import strings
from inspector.core.printable import count
from inspector.dataset.conclusions import Conclusions
from inspector.dataset.judging import chunks, judge_chunk
from inspector.dataset.mapping import Roles, Unreadable, renaming_for
from inspector.dataset.plan import Plan, make_plan, trainer_columns, with_dataset_info
from inspector.dataset.processes import Processes, usable_cores
from inspector.dataset.readers import wrong_encoding
from inspector.dataset.records import NOT_DECODED, Reading, Record
from inspector.dataset.results import Coverage, Outcome
from inspector.dataset.sources import open_data
from inspector.dataset.summary import Summary, empty_summary

HEAD_ROWS = 200
_WAIT_SECONDS = 0.1


class Progress(NamedTuple):
    rows: int
    done: float | None
    seconds: float

    def __str__(self) -> str:
        facts = [count(self.rows, "row"), f"{self.rows / max(self.seconds, 1e-3):,.0f} a second"]
        if self.done:
            minutes, seconds = divmod(round(self.seconds * (1 - self.done) / self.done), 60)
            facts.append(f"{minutes}:{seconds:02} left")
        return " · ".join(facts)


@dataclass(frozen=True)
class Request:
    lanes: Sequence[Lane] = ()
    columns: Mapping[str, str] = field(default_factory=dict)
    roles: Roles = field(default_factory=dict)
    dataset_info: Any = None
    encoding: str | None = None
    sample: int | None = None
    jobs: int | None = None
    ray: str | None = None
    ignored: Collection[str] = ()
    keeps_previews: bool = False


class _Workers(Protocol):
    width: int

    def submit(self, chunk: Sequence[Record]) -> Future[Summary | InspectorError]: ...


class Run:
    """Making one reads the first rows and loads the lanes, so that unusable input is refused at once."""

    def __init__(self, data: object, request: Request, access: Access = LOCAL) -> None:
        _check(request, access)
        self.request, self.data = request, open_data(data, access)
        lanes = with_dataset_info(request.lanes or (Lane(),), request.dataset_info, self.data.name, access)
        named = frozenset((*request.columns, *request.columns.values(), *trainer_columns(lanes)))
        self._reading = Reading(access.limits, request.encoding, named)
        self._reading.allow(sum(shard.path.stat().st_size for shard in self.data.shards))
        records = self.data.records(self._reading)
        head = [*_first_rows(records)]
        self._records = chain(head, records)
        if 2 * sum(record.problem == NOT_DECODED for record in head) > max(len(head) - 1, 0):
            raise wrong_encoding(self.data.name or "The data", self._reading)
        plan = make_plan(head, lanes, renaming_for(head, request.columns, request.roles), access)
        self.plan: Plan = replace(plan, keeps_previews=request.keeps_previews)
        self.stop = threading.Event()
        """Set it to end the run, which then reports on the rows that it has covered."""

    def finish(self, on_progress: Callable[[Progress], None] = lambda progress: None) -> Outcome:
        most, wanted = self.plan.access.limits.dataset_rows, self.request.sample
        records: Iterator[Record] = islice(self._records, most)
        numbers = sampled_from = None
        if wanted and self.data.is_finite:
            numbers, sample, sampled_from = _reservoir(takewhile(lambda _: not self.stop.is_set(), records), wanted)
            records = (record._replace(done=at / len(sample)) for at, record in enumerate(sample, 1))
        elif wanted:
            records = islice(records, wanted)
        head = [*_first_rows(records)]
        summary, started = empty_summary(len(self.plan.planned_lanes)), time.monotonic()
        with closing(self._summaries(head, records)) as parts:
            for part in parts:
                if part is not None:
                    summary.merge(part)
                    done = summary.done and max(summary.done, len(summary) / (most or math.inf))
                    on_progress(Progress(len(summary), done, time.monotonic() - started))
                if self.stop.is_set():
                    break
        summary.notes = self._reading.notes | summary.notes
        coverage = replace(self._coverage(len(summary), numbers, sampled_from), compared=min(len(head), len(summary)))
        conclusions = Conclusions(self.plan, summary, coverage, head[: len(summary)], self.request.ignored)
        lanes = tuple(map(conclusions.of_lane, self.plan.planned_lanes, summary.lanes))
        has_shards, ignored = len(self.data.shards) > 1, frozenset(self.request.ignored)
        return Outcome(self.data.name, self.plan.format, lanes, summary, coverage, has_shards, ignored)

    def row(self, number: int) -> dict[str, Any] | None:
        """Reads one row again, as the lanes saw it. Raises `Unreadable`."""
        record = next(islice(self._again(), number, None), None)
        return None if record is None else self.plan.renaming.row(record)

    def rows_holding(self, text: str, stop: int) -> list[int]:
        """The numbers below `stop` of the rows that have `text` in any value, in any letter case."""
        wanted = text.casefold()

        def holds(record: Record) -> bool:
            try:
                return any(wanted in value.casefold() for _, value in strings(self.plan.renaming.row(record)))
            except (Unreadable, RecursionError):
                return wanted in record.text.casefold()

        return [number for number, record in enumerate(islice(self._again(), stop)) if holds(record)]

    def _again(self) -> Iterator[Record]:
        return self.data.records(replace(self._reading, notes={}, unpacked=0))

    def _summaries(self, head: Sequence[Record], rest: Iterator[Record]) -> Generator[Summary | None, None, None]:
        """In the rows' order, with None in between while nothing is ready. The head is judged while workers start."""
        own = (judge_chunk(self.plan, head[at : at + 20], compares_loaders=True) for at in range(0, len(head), 20))
        if self.request.ray:
            from inspector.dataset.cluster import Cluster

            with closing(Cluster(self.plan, self.request.ray, self.request.jobs)) as cluster:
                if self.data.shards and not (self.request.sample or self.plan.access.limits.dataset_rows):
                    yield from chain(own, cluster.read_and_judge(self.data, self._reading, head))
                else:
                    yield from _in_order(cluster, own, chunks(rest))
        elif following := [*islice(rest, 1)]:
            with closing(Processes(self.plan, self.request.jobs or usable_cores())) as processes:
                yield from _in_order(processes, own, chunks(chain(following, rest)))
        else:
            yield from own

    def _coverage(self, rows: int, numbers: Sequence[int] | None, sampled_from: int | None) -> Coverage:
        said = []
        if sampled_from is not None and sampled_from > rows:
            said.append(f"An estimate from a random sample: {rows:,} of {count(sampled_from, 'row')}.")
        if self.stop.is_set():
            said = [f"Stopped early: the figures cover {count(rows, 'row')} only."]
        elif (sampled_from or rows) == self.plan.access.limits.dataset_rows and next(self._records, None):
            said.append(
                f"This server reads only the first {count(sampled_from or rows, 'row')}, and the data has more."
            )
        elif sampled_from is None and rows == self.request.sample:
            said.append(f"An estimate from the first {count(rows, 'row')} of a stream.")
        covered = range(rows) if numbers is None else numbers[:rows]
        return Coverage(covered, " ".join(said) or None, sampled_from, self.stop.is_set())


def _check(request: Request, access: Access) -> None:
    if len(request.lanes) > access.limits.lanes:
        raise InspectorError(f"There are {len(request.lanes)} lanes and the limit is {access.limits.lanes}.")
    for name, number in (("sample", request.sample), ("jobs", request.jobs)):
        if number is not None and (type(number) is not int or not 0 < number < 10**12):
            raise InspectorError(f"{name} must be a whole number above 0, not {number!r}.")
    if request.ray and access.public:
        raise InspectorError("A public server uses no cluster.")
    try:
        "a".encode(request.encoding or "utf-8")
    except (LookupError, ValueError):
        raise InspectorError(f"Unknown encoding {request.encoding!r}. Try cp1252, gb18030 or utf-16.") from None


def _first_rows(records: Iterator[Record]) -> Iterator[Record]:
    size = 0
    for record in islice(records, HEAD_ROWS):
        yield record
        if (size := size + len(record.text)) > 10_000_000:
            return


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


def _in_order(workers: _Workers, first: Iterable[Summary], rest: Iterator[list[Record]]) -> Iterator[Summary | None]:
    """Reads only a few chunks ahead, so that memory does not grow with the data."""
    pending = deque(map(workers.submit, islice(rest, 4 * workers.width)))
    yield from first
    while pending:
        if wait([pending[0]], _WAIT_SECONDS).done:
            pending.extend(map(workers.submit, islice(rest, 1)))
            if isinstance(answer := pending.popleft().result(), InspectorError):
                raise answer
            yield answer
        else:
            yield None
