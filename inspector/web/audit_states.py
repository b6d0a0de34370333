"""What the server holds for each visit to the Dataset tab: its upload and its audit, until it is left alone."""

import shutil
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from inspector.core.access import Access
from inspector.core.errors import InspectorError
from inspector.dataset.results import Outcome
from inspector.dataset.run import Progress, Run

if TYPE_CHECKING:
    import pandas as pd

_PUBLIC_RUN_SECONDS, _IDLE_SECONDS = 15 * 60, 12 * 3600
_MOST_STATES, _MOST_PUBLIC_RUNS = 32, 2


class Job:
    """An audit in a thread of its own, so that the page can ask how far it is."""

    def __init__(self, prepare: Callable[[], Run], deadline: float | None) -> None:
        self.stop, self.finished = threading.Event(), Future[tuple[Run, Outcome]]()
        self.progress: Progress | None = None
        self._deadline = deadline
        threading.Thread(target=self._work, args=[prepare], daemon=True).start()

    @cached_property
    def table(self) -> "pd.DataFrame":
        from inspector.dataset.table import rows_table

        outcome = self.finished.result()[1]
        table = rows_table(outcome)
        return table.assign(text=[*outcome.summary.previews, *[""] * (len(table) - len(outcome.summary.previews))])

    def _work(self, prepare: Callable[[], Run]) -> None:
        try:
            run = prepare()
            run.stop = self.stop
            self.finished.set_result((run, run.finish(self._note)))
        except BaseException as error:  # The request that asks for the result reports it.
            self.finished.set_exception(error)

    def _note(self, progress: Progress) -> None:
        self.progress = progress
        if self._deadline and progress.seconds > self._deadline:
            self.stop.set()


@dataclass
class AuditState:
    expires: float = 0
    upload: Path | None = None
    job: Job | None = field(default=None, repr=False)

    def clear(self) -> None:
        if self.job:
            self.job.stop.set()
        if self.upload:
            shutil.rmtree(self.upload, ignore_errors=True)
        self.job = self.upload = None


class AuditStates:
    def __init__(self) -> None:
        self._states: dict[str, AuditState] = {}
        self._running: list[Job] = []
        self._lock = threading.Lock()
        self._sweeper: threading.Thread | None = None

    def of(self, visit: str, access: Access) -> AuditState:
        with self._lock:
            state = self._states[visit] = self._states.pop(visit, AuditState())
            state.expires = time.monotonic() + (access.limits.upload_seconds or _IDLE_SECONDS)
            if len(self._states) > _MOST_STATES:
                oldest = min(self._states, key=lambda key: key == visit or bool(self._states[key].job))
                self._states.pop(oldest).clear()
            if self._sweeper is None:
                self._sweeper = threading.Thread(target=self._keep_sweeping, daemon=True)
                self._sweeper.start()
        return state

    def start(self, state: AuditState, prepare: Callable[[], Run], access: Access) -> None:
        with self._lock:
            if state.job:
                state.job.stop.set()
            self._running = [job for job in self._running if not job.finished.done()]
            if access.public and sum(job is not state.job for job in self._running) >= _MOST_PUBLIC_RUNS:
                raise InspectorError("This server is busy with other audits. Try again in a minute.")
            state.job = Job(prepare, _PUBLIC_RUN_SECONDS if access.public else None)
            self._running.append(state.job)

    def sweep(self, now: float) -> None:
        with self._lock:
            for visit in [visit for visit, state in self._states.items() if state.expires < now]:
                self._states.pop(visit).clear()

    def _keep_sweeping(self) -> None:
        while True:
            time.sleep(60)
            self.sweep(time.monotonic())
