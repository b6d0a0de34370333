"""Renders templates in the calling process, for one that may be ended and that somebody will start again."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from inspector.core.access import Limits
from inspector.templates import worker


@contextmanager
def rendering_in_process(limits: Limits) -> Iterator[None]:
    """Saves the round trip to a worker. Only Linux enforces the memory limit, so elsewhere nothing changes."""
    if sys.platform != "linux" or signal.getsignal(signal.SIGALRM) != signal.SIG_DFL:
        yield
        return
    import resource

    import psutil

    from inspector.templates.sandbox import answer

    usual = resource.getrlimit(resource.RLIMIT_AS)
    ceiling = psutil.Process().memory_info().vms + limits.render_bytes
    lowered = (ceiling if usual[0] == resource.RLIM_INFINITY else min(ceiling, usual[0]), usual[1])

    def render(request: dict[str, Any]) -> list[dict[str, Any]] | None:
        # With no handler the alarm ends the process, even in the middle of one long operation.
        signal.setitimer(signal.ITIMER_REAL, limits.render_seconds)
        resource.setrlimit(resource.RLIMIT_AS, lowered)
        try:
            answers = [*answer(request)]
        except MemoryError:
            return None
        finally:
            resource.setrlimit(resource.RLIMIT_AS, usual)
            signal.setitimer(signal.ITIMER_REAL, 0)
        # This process holds more than the template's memory, so a worker has the last word on a limit.
        return None if any(found.get("kind") == "limit" for found in answers) else answers

    token = worker.shortcut.set(render)
    try:
        yield
    finally:
        worker.shortcut.reset(token)
