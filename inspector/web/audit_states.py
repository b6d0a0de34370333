"""The audits that the server holds for each visit, until it is left alone: one of its own data, and one of a sample."""

import secrets
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar
from weakref import WeakSet

from inspector.core.access import MB, Access
from inspector.core.controls import on_page
from inspector.core.errors import InspectorError
from inspector.dataset.request import Progress
from inspector.dataset.results import Outcome
from inspector.dataset.run import DataAudit
from inspector.engines import Engine
from inspector.engines.memory import ENGINES

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")

_IDLE_SECONDS = 12 * 3600
_ENGINE_BYTES = 200 * MB
_MOST_HELD, _ALWAYS_HELD = 32, 2
_SAMPLES_FOR_ONE_AUDIT = 4


class AuditSlot(NamedTuple):
    visit: str
    is_sample: bool


class Work(Generic[T]):
    """Runs in a thread of its own, so that the page can ask how far it is."""

    def __init__(self, place: AuditSlot, do: "Callable[[Work[T]], T]", access: Access) -> None:
        self.place, self.visitor, self.secret = place, access.visitor, secrets.token_hex(16)
        self.stop, self.finished = threading.Event(), Future[T]()
        self.progress: Progress | None = None
        self._deadline = time.monotonic() + access.policy.audit_seconds
        threading.Thread(target=self._run, args=[do], daemon=True).start()

    @property
    def has_failed(self) -> bool:
        return self.finished.done() and self.finished.exception() is not None

    def result(self) -> T:
        if not self.finished.done():
            raise InspectorError("It is still running. Wait for its result.")
        return self.finished.result()

    def note(self, progress: Progress) -> None:
        self.progress = progress
        if time.monotonic() > self._deadline:
            self.stop.set()

    @on_page()
    def _run(self, do: "Callable[[Work[T]], T]") -> None:
        try:
            self.finished.set_result(do(self))
        except BaseException as error:  # The request that asks for the result reports it.
            self.finished.set_exception(error)


class HeldAudit(Work[tuple[DataAudit, Outcome]]):
    def __init__(self, key: str, place: AuditSlot, prepare: Callable[[], DataAudit], access: Access) -> None:
        def audit(work: Work[tuple[DataAudit, Outcome]]) -> tuple[DataAudit, Outcome]:
            run = prepare()
            run.stop = work.stop
            return run, run.finish(work.note)

        super().__init__(place, audit, access)
        self.key, self.expires = key, 0.0
        self.repair: Work[Any] | None = None
        self.rows_holding = lru_cache(maxsize=1)(self._rows_holding)

    @property
    def engines(self) -> set[Engine]:
        """Those that a finished audit keeps in memory, to open its rows and repair them."""
        lanes = self.result()[0].plan.planned_lanes if self.finished.done() and not self.has_failed else ()
        return {held[0] for lane in lanes for held in (lane.loaded, lane.other) if held and held[0]}

    def end_repair(self) -> None:
        if self.repair:
            self.repair.stop.set()
        self.repair = None

    @cached_property
    def table(self) -> "pd.DataFrame":
        from inspector.dataset.table import rows_table

        outcome = self.finished.result()[1]
        table = rows_table(outcome)
        return table.assign(text=[*outcome.summary.previews, *[""] * (len(table) - len(outcome.summary.previews))])

    def _rows_holding(self, text: str) -> list[int]:
        run, outcome = self.finished.result()
        return run.rows_holding(text, max(outcome.coverage.numbers, default=-1) + 1) if text else []


class Audits:
    def __init__(self) -> None:
        self._held: dict[AuditSlot, HeldAudit] = {}
        self._running: WeakSet[Work[Any]] = WeakSet()
        self._lock = threading.Lock()
        self._sweeper: threading.Thread | None = None

    def begin(self, place: AuditSlot, key: str, prepare: Callable[[], DataAudit], access: Access) -> None:
        """An audit that was asked for before goes on, so that a reloaded page finds it."""
        with self._lock:
            held = self._held.get(place)
            if held is None or held.key != key or held.has_failed:
                self._check_room(place, access)
                self._drop(place)
                held = self._held[place] = HeldAudit(key, place, prepare, access)
                self._running.add(held)
            held.expires = _expiry(access)
            while len(self._held) > _MOST_HELD:
                self._drop(min(self._held.values(), key=_worth).place)
            self._let_engines_go()
            if self._sweeper is None:
                self._sweeper = threading.Thread(target=self._keep_sweeping, daemon=True)
                self._sweeper.start()

    def begin_repair(self, job: HeldAudit, do: Callable[[Work[Any]], Any], access: Access) -> None:
        with self._lock:
            self._check_room(job.place, access)
            earlier = job.repair
            job.end_repair()

            def after_earlier(work: Work[Any]) -> Any:
                """They share the audit's run."""
                wait([earlier.finished] if earlier else [])
                return do(work)

            job.repair = Work(job.place, after_earlier, access)
            self._running.add(job.repair)

    def repair_named(self, secret: str) -> Work[Any] | None:
        """If it has written its files."""
        with self._lock:
            repairs = [job.repair for job in self._held.values() if job.repair]
        named = (work for work in repairs if secrets.compare_digest(work.secret.encode(), secret.encode()))
        return next((work for work in named if work.finished.done() and not work.has_failed), None)

    def find(self, visit: str, key: str, access: Access) -> HeldAudit:
        with self._lock:
            for is_sample in (False, True):
                if (job := self._held.get(AuditSlot(visit, is_sample))) and job.key == key:
                    job.expires = _expiry(access)
                    return job
        raise InspectorError("The server no longer holds this audit. Press Audit to run it again.")

    def forget(self, place: AuditSlot) -> None:
        with self._lock:
            self._drop(place)

    def sweep(self, now: float) -> None:
        with self._lock:
            for place in [place for place, job in self._held.items() if job.expires < now]:
                self._drop(place)

    def _let_engines_go(self) -> None:
        """A tab that was closed says nothing, so the audits that were left alone longest go."""
        idle = sorted((job for job in self._held.values() if job.engines and not job.repair), key=_worth)
        while idle[_ALWAYS_HELD:] and ENGINES.bytes_of({it for job in idle for it in job.engines}) > _ENGINE_BYTES:
            self._drop(idle.pop(0).place)

    def _check_room(self, place: AuditSlot, access: Access) -> None:
        """What runs in this place is about to be stopped."""
        if (most := access.policy.audits_at_once) is None:
            return
        running = [work for work in self._running if not work.finished.done()]
        held = self._held.get(place)
        own = (held, held and held.repair)
        others = [work for work in running if work not in own and work.place.is_sample == place.is_sample]
        if len(others) >= most * (_SAMPLES_FOR_ONE_AUDIT if place.is_sample else 1):
            raise InspectorError("This server is busy with other audits. Try again in a minute.")
        if not place.is_sample and any(job.visitor == access.visitor and not job.stop.is_set() for job in others):
            raise InspectorError("An audit from your address is running in another tab. Wait for it, or cancel it.")

    def _drop(self, place: AuditSlot) -> None:
        if job := self._held.pop(place, None):
            job.stop.set()
            job.end_repair()

    def _keep_sweeping(self) -> None:
        while True:
            time.sleep(60)
            self.sweep(time.monotonic())


AUDITS = Audits()


def _expiry(access: Access) -> float:
    return time.monotonic() + (access.limits.upload_seconds or _IDLE_SECONDS)


def _worth(job: HeldAudit) -> tuple[bool, bool, float]:
    return not job.finished.done(), not job.place.is_sample, job.expires
