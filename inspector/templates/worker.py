"""Keeps warm template workers, and ends one that passes its limit of time or memory."""

import atexit
import json
import queue
import subprocess
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from cachetools import TTLCache

from inspector.core.access import Access, Limits
from inspector.core.errors import InspectorError
from inspector.core.rendering import RenderError
from inspector.core.slots import FairSlots

_MOST_AT_ONCE = 8
_MOST_IDLE = 4
_START_SECONDS = 60
_WATCH_SECONDS = 0.05


class _Worker:
    def __init__(self, memory_bytes: int) -> None:
        # -P keeps this folder, whose module names could shadow a library's, off the child's import path.
        command = [sys.executable, "-P", str(Path(__file__).with_name("sandbox.py")), str(memory_bytes)]
        # Its own session keeps Ctrl-C away from it: an audit goes on to report, and would blame the row for its end.
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True
        )
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        threading.Thread(target=self._read, daemon=True).start()
        with suppress(queue.Empty):
            if self._lines.get(timeout=_START_SECONDS):
                return
        self.stop()
        raise InspectorError("The template worker did not start. Check that jinja2 is installed for this Python.")

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def ask(self, request: bytes, limits: Limits) -> bytes:
        deadline = time.monotonic() + limits.render_seconds
        with suppress(BrokenPipeError):
            self._process.stdin.write(request + b"\n")  # type: ignore[union-attr]
            self._process.stdin.flush()  # type: ignore[union-attr]
        while time.monotonic() < deadline:
            with suppress(queue.Empty):
                if line := self._lines.get(timeout=_WATCH_SECONDS):
                    return line
                raise RenderError("its worker ended, most likely for lack of memory", "limit")
            if self._memory() > limits.render_bytes:
                raise RenderError(f"it needs more than the limit of {limits.render_bytes / 1e6:g} MB", "limit")
        raise RenderError(f"it runs longer than the limit of {limits.render_seconds:g} s", "limit")

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        with suppress(BrokenPipeError):
            self._process.stdin.close()  # type: ignore[union-attr]

    def _read(self) -> None:
        with self._process.stdout as lines:  # type: ignore[union-attr]
            for line in lines:
                self._lines.put(line)
        self._lines.put(b"")

    def _memory(self) -> int:
        import psutil

        with suppress(psutil.Error):
            return psutil.Process(self._process.pid).memory_info().rss
        return 0


_slots = FairSlots(_MOST_AT_ONCE)
_idle: defaultdict[int, list[_Worker]] = defaultdict(list)
shortcut = ContextVar[Callable[[dict[str, Any]], list[dict[str, Any]] | None] | None]("shortcut", default=None)
"""Answers in a worker's place, or gives None: see `in_process`."""
# Each further lane with that template, and then the check of fixes, would wait for the whole time limit again.
_runaways: TTLCache[object, str] = TTLCache(maxsize=256, ttl=10)
_runaways_lock = threading.Lock()


def ask(request: dict[str, Any], access: Access) -> list[dict[str, Any]]:
    """Sends `request` to `sandbox.answer` in a worker. Raises `RenderError` if that has to be ended."""
    if (render := shortcut.get()) and (answers := render(request)) is not None:
        return answers
    limits = access.limits

    def key() -> object:
        return hash(json.dumps({**request, "clock": None})), limits

    with _slots.held_by(access.visitor, limits.visitor_renders):
        with _runaways_lock:
            if _runaways and (reason := _runaways.get(key())):
                raise RenderError(reason, "limit")
        try:
            return _ask(json.dumps(request).encode(), limits)
        except RenderError as error:
            with _runaways_lock:
                _runaways[key()] = str(error)
            raise


def _ask(message: bytes, limits: Limits) -> list[dict[str, Any]]:
    idle = _idle[limits.render_bytes]
    worker = _take(idle) or _Worker(limits.render_bytes)
    try:
        results: list[dict[str, Any]] = json.loads(worker.ask(message, limits))
    except BaseException:
        worker.stop()
        raise
    if len(idle) < _MOST_IDLE:
        idle.append(worker)
    else:
        worker.stop()
    return results


def _take(idle: list[_Worker]) -> _Worker | None:
    with suppress(IndexError):
        while not (worker := idle.pop()).is_alive:
            worker.stop()
        return worker
    return None


@atexit.register
def _stop_all() -> None:
    for idle in _idle.values():
        while worker := _take(idle):
            worker.stop()
