"""Judges chunks on this machine's cores.

Each worker is a fresh interpreter. `multiprocessing` would either fork a process that has threads, or run the caller's
script again, and it gives up on the whole pool when a runaway template ends one worker.
"""

import os
import pickle
import subprocess
import sys
import threading
import traceback
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import IO, TypeVar, cast

from inspector.core.errors import InspectorError
from inspector.dataset.plan import Plan
from inspector.dataset.transfer import Chunk, ChunkTask, done_alone, packed, unpacked

T = TypeVar("T")
_Worker = subprocess.Popen[bytes]
# The collector would find nothing in the imports. Each chunk turns it on again.
_START = """
import gc, sys
gc.disable()
sys.path[:] = sys.argv[1:]
import inspector.dataset.judging, inspector.dataset.processes, inspector.templates.sandbox
inspector.dataset.processes.serve()
"""
_waiting: ContextVar[list[_Worker]] = ContextVar("waiting")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def started_ahead(workers: int) -> Iterator[None]:
    """They import on the idle cores while the caller makes its plan. `Processes` in this block takes them over."""
    waiting: list[_Worker] = []
    token = _waiting.set(waiting)
    try:
        waiting.extend(_new_worker() for _ in range(workers))
        yield
    finally:
        _waiting.reset(token)
        for worker in waiting:
            _end(worker)


class Processes:
    """A worker starts when a chunk first needs it."""

    def __init__(self, plan: Plan, jobs: int) -> None:
        self.width = jobs
        self._plan, self._packed = plan, packed(plan)
        self._threads = ThreadPoolExecutor(jobs if self._packed else 1)
        self._workers: dict[int, _Worker] = {}
        self._waiting = _waiting.get([])
        self._lock, self._is_closed = threading.Lock(), False

    def submit(self, task: ChunkTask[Chunk, T], chunk: Chunk) -> Future[T | InspectorError]:
        if self._packed is None:
            return self._threads.submit(task, self._plan, chunk)
        return self._threads.submit(self._done, task, chunk)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for worker in self._workers.values():
                worker.kill()
        self._threads.shutdown(cancel_futures=True)
        for worker in self._workers.values():
            _end(worker)

    def _done(self, task: ChunkTask[Chunk, T], chunk: Chunk) -> T:
        for is_careful in (False, True):
            try:
                worker = self._workers.get(threading.get_ident()) or self._started()
                _send(worker.stdin, (task, chunk, is_careful))
                answer: T | Exception = pickle.load(cast(IO[bytes], worker.stdout))
            except (OSError, EOFError, pickle.UnpicklingError):
                with self._lock:
                    if ended := self._workers.pop(threading.get_ident(), None):
                        _end(ended)
                continue
            if isinstance(answer, Exception):
                raise answer
            return answer
        raise InspectorError("A worker ended twice on the same rows, most likely for lack of memory. Lower --jobs.")

    def _started(self) -> _Worker:
        with self._lock:
            if self._is_closed:
                raise BrokenPipeError
            worker = self._workers[threading.get_ident()] = self._waiting.pop() if self._waiting else _new_worker()
        _send(worker.stdin, self._packed)
        return worker


def _new_worker() -> _Worker:
    """Its own session keeps Ctrl-C away from it. It ends when its input does."""
    return subprocess.Popen(
        [sys.executable, "-c", _START, *map(str, sys.path)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={**os.environ, "TOKENIZERS_PARALLELISM": "false"},
        start_new_session=True,
    )


def _send(pipe: IO[bytes] | None, value: object) -> None:
    pickle.dump(value, cast(IO[bytes], pipe))
    cast(IO[bytes], pipe).flush()


def _end(worker: _Worker) -> None:
    with suppress(OSError), worker:
        worker.kill()


def serve() -> None:
    """A worker's life."""
    # Whatever a library prints must stay out of the answers.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        plan = pickle.load(sys.stdin.buffer)
        while True:
            task, chunk, is_careful = pickle.load(sys.stdin.buffer)
            try:
                answer = done_alone(unpacked(plan), task, chunk, is_careful=is_careful)
            except InspectorError as error:
                answer = error
            except Exception as error:  # A fault of the inspector's own, which the caller should see whole.
                answer = RuntimeError("".join(traceback.format_exception(error)))
            _send(answers, answer)
