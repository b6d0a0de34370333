"""Judges the same chunks on a Ray cluster that is already running. Workers read their own shards."""

import logging
import math
import os
import socket
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, TypeVar
from urllib.parse import urlsplit

from inspector.core.errors import InspectorError
from inspector.core.printable import shorten
from inspector.dataset.judging import chunks, judge_chunk
from inspector.dataset.plan import Plan
from inspector.dataset.records import Record, Scan
from inspector.dataset.sources import Data, Shard
from inspector.dataset.summary import DataSummary
from inspector.dataset.transfer import Chunk, ChunkTask, done_alone, packed, unpacked

T = TypeVar("T")
_MOST_ATTEMPTS = 4
_WAIT_SECONDS, _CONNECT_SECONDS = 0.1, 10


@dataclass(frozen=True)
class Stripe:
    """Every `step`th chunk of a shard, from the chunk `first`, counted after `skipped` rows."""

    shard: Shard
    reading: Scan
    skipped: int
    first: int
    step: int
    failures: int = 0
    """Of workers on the first chunk."""


def _judge_stripe(plan: bytes, stripe: Stripe) -> Iterator[DataSummary]:
    records = islice(stripe.shard.records(stripe.reading), stripe.skipped, None)
    for at, chunk in enumerate(islice(chunks(records), stripe.first, None, stripe.step)):
        summary = done_alone(unpacked(plan), judge_chunk, chunk, is_careful=bool(stripe.failures) and not at)
        summary.notes = stripe.reading.notes
        yield summary


def _do_chunk(plan: bytes, task: ChunkTask[Chunk, T], chunk: Chunk) -> T | InspectorError:
    try:
        return done_alone(unpacked(plan), task, chunk, is_careful=True)
    except InspectorError as error:
        return error


class Cluster:
    def __init__(self, plan: Plan, address: str, jobs: int | None) -> None:
        if (shipped := packed(plan)) is None:
            raise InspectorError("This tokenizer object cannot go to a cluster. Save it, and give its folder.")
        self._ray, self._is_own_connection = _connected(address)
        self.width = jobs or max(int(self._ray.cluster_resources().get("CPU", 1)), 1)
        self._plan = self._ray.put(shipped)
        self._task = self._ray.remote(max_retries=0)(_judge_stripe)
        self._chunk_task = self._ray.remote(max_retries=_MOST_ATTEMPTS)(_do_chunk)
        self._started: list[Any] = []

    def submit(self, task: ChunkTask[Chunk, T], chunk: Chunk) -> Future[T | InspectorError]:
        """For rows that only this process has."""
        future: Future[T | InspectorError] = self._chunk_task.remote(self._plan, task, chunk).future()
        return future

    def read_and_judge(self, data: Data, reading: Scan, head: Sequence[Record]) -> Iterator[DataSummary | None]:
        """Starts on all that follows `head`. Gives summaries in the rows' order, and None while it waits."""
        skipped, shards = Counter(record.file for record in head), []
        for shard, before, share in data.shares():
            step = max(math.ceil(self.width * share), 1)
            stripes = [Stripe(shard, reading, skipped[shard.name], first, step) for first in range(step)]
            shards.append((before, share, deque((stripe, self._start(stripe)) for stripe in stripes)))
        return (summary for shard in shards for summary in self._in_turn(*shard))

    def close(self) -> None:
        if self._is_own_connection:
            self._ray.shutdown()
            return
        for task in self._started:
            self._ray.cancel(task)

    def _start(self, stripe: Stripe) -> Any:
        self._started.append(self._task.remote(self._plan, stripe))
        return self._started[-1]

    def _in_turn(self, before: float, share: float, stripes: deque[tuple[Stripe, Any]]) -> Iterator[DataSummary | None]:
        errors = self._ray.exceptions
        while stripes:
            stripe, task = stripes.popleft()
            while not self._ray.wait([task], timeout=_WAIT_SECONDS)[0]:
                yield None
            try:
                if (answer := next(task, None)) is None:
                    continue
                summary: DataSummary = self._ray.get(answer)
            except errors.RayError as error:
                cause = getattr(error, "cause", None)
                if cause is not None or stripe.failures + 1 == _MOST_ATTEMPTS:
                    reason = shorten(str(cause or error).strip().rstrip("."), 400)
                    needs = "Each node needs this version of the inspector, and the data at the same path."
                    raise InspectorError(f"On the cluster: {reason}. {needs}") from error
                # Only what the lost worker had not handed over is done again.
                stripe = replace(stripe, failures=stripe.failures + 1)
                stripes.appendleft((stripe, self._start(stripe)))
                continue
            stripes.append((replace(stripe, first=stripe.first + stripe.step, failures=0), task))
            summary.done = summary.done and before + share * summary.done
            yield summary


def _connected(address: str) -> tuple[Any, bool]:
    """Ray, and whether this call connected it. It never starts a cluster, and so none of a cluster's reporting."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if address != "auto":
        host, port = _host_and_port(address)
        try:
            socket.create_connection((host, port), _CONNECT_SECONDS).close()
        except (OSError, ValueError) as error:
            raise InspectorError(f"No Ray cluster answers at {address}. Start one, or leave --ray out.") from error
        if host in ("localhost", "127.0.0.1", "::1"):
            # Ray would swap loopback for the address that it finds by routing to a public DNS server.
            os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    try:
        import ray
    except ImportError as error:
        raise InspectorError("--ray needs Ray. Run: pip install 'ray>=2.61'") from error
    if ray.is_initialized():
        return ray, False
    try:
        ray.init(address, include_dashboard=False, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, RuntimeError, ValueError) as error:
        reason = shorten(str(error).strip().rstrip("."), 400)
        raise InspectorError(f"Cannot join the Ray cluster: {reason}. Run this on one of its nodes.") from error
    return ray, True


def _host_and_port(address: str) -> tuple[str, int]:
    with suppress(ValueError):
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.port and not parts.path:
            return parts.hostname, parts.port
    raise InspectorError(f"--ray takes the head node's HOST:PORT, or auto, not {address!r}.")
