"""One pass of a task over records, on this machine's cores or on a cluster. Answers come in the rows' order."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import closing
from itertools import chain, islice
from typing import Protocol, TypeVar

from inspector.core.errors import InspectorError
from inspector.dataset.judging import chunks
from inspector.dataset.plan import Plan
from inspector.dataset.processes import Processes, usable_cores
from inspector.dataset.records import Record
from inspector.dataset.transfer import Chunk, ChunkTask

T = TypeVar("T")
HEAD_ROWS = 200
_OWN_CHUNK_ROWS = 20
_WAIT_SECONDS = 0.1


class _Workers(Protocol):
    width: int

    def submit(self, task: ChunkTask[Chunk, T], chunk: Chunk) -> Future[T | InspectorError]: ...


def first_rows(records: Iterator[Record]) -> list[Record]:
    head, size = [], 0
    for record in islice(records, HEAD_ROWS):
        head.append(record)
        if (size := size + len(record.text)) > 10_000_000:
            break
    return head


def done_here(plan: Plan, task: ChunkTask[Sequence[Record], T], records: Sequence[Record]) -> Iterator[T]:
    return (task(plan, records[at : at + _OWN_CHUNK_ROWS]) for at in range(0, len(records), _OWN_CHUNK_ROWS))


def mapped(
    plan: Plan, task: ChunkTask[Sequence[Record], T], records: Iterator[Record], jobs: int | None, ray: str | None
) -> Generator[T | None, None, None]:
    """With None in between while nothing is ready. A few rows are done here, while the workers start."""
    head, following = first_rows(records), [*islice(records, 1)]
    if not following:
        yield from done_here(plan, task, head)
        return
    own, rest = done_here(plan, task, head[:_OWN_CHUNK_ROWS]), chunks(chain(head[_OWN_CHUNK_ROWS:], following, records))
    if ray:
        from inspector.dataset.cluster import Cluster

        with closing(Cluster(plan, ray, jobs)) as cluster:
            yield from in_order(cluster, task, own, rest)
    else:
        with closing(Processes(plan, jobs or usable_cores())) as processes:
            yield from in_order(processes, task, own, rest)


def in_order(
    workers: _Workers, task: ChunkTask[Chunk, T], first: Iterable[T], rest: Iterator[Chunk]
) -> Iterator[T | None]:
    """Reads only a few chunks ahead, so that memory does not grow with the data."""
    pending = deque(workers.submit(task, chunk) for chunk in islice(rest, 4 * workers.width))
    yield from first
    while pending:
        if wait([pending[0]], _WAIT_SECONDS).done:
            pending.extend(workers.submit(task, chunk) for chunk in islice(rest, 1))
            if isinstance(answer := pending.popleft().result(), InspectorError):
                raise answer
            yield answer
        else:
            yield None
