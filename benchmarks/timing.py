"""Times two pieces of work side by side."""

import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psutil


class Line(NamedTuple):
    work: str
    beside: str
    seconds: float
    their_seconds: float
    most: float | None
    """The target: the largest ratio of the two times that meets it."""
    unit: str = "s"
    """Of both figures, for the rare line that measures no time."""

    @property
    def ratio(self) -> float:
        return self.seconds / self.their_seconds

    @property
    def row(self) -> str:
        """Of a Markdown table."""
        target = "" if self.most is None else f"{self.most:.3g}: {'met' if self.ratio <= self.most else '**missed**'}"
        figures = (self._written(self.seconds), self._written(self.their_seconds), f"{self.ratio:.2f}")
        return f"| {' | '.join((self.work, self.beside, *figures, target))} |"

    def _written(self, figure: float) -> str:
        number, unit = (figure * 1000, "ms") if self.unit == "s" and figure < 1 else (figure, self.unit)
        return f"{float(f'{number:.3g}'):,g} {unit}"


def side_by_side(ours: Callable[[], object], theirs: Callable[[], object], rounds: int) -> tuple[float, float]:
    """Median seconds of each, after a warm-up. They take turns, so that other load falls on both."""
    times: tuple[list[float], list[float]] = ([], [])
    for _ in range(rounds + 1):
        for work, taken in zip((ours, theirs), times, strict=True):
            start = time.perf_counter()
            work()
            taken.append(time.perf_counter() - start)
    return median(times[0][1:]), median(times[1][1:])


def peak_bytes(process: psutil.Popen) -> int:
    """Waits for it. Resident, of the process and its descendants together."""
    peak = 0
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(one.memory_info().rss for one in (process, *process.children(recursive=True))))
        with suppress(psutil.TimeoutExpired):
            process.wait(0.25)
    return peak


def with_bytecode() -> dict[str, str]:
    """An environment in which a process starts from compiled bytecode, as an installed copy does."""
    return {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}


def data_folder() -> Path:
    if folder := os.environ.get("INSPECTOR_TEST_DATA"):
        return Path(folder).resolve() / "data"
    sys.exit("Set INSPECTOR_TEST_DATA to the folder that holds data/ and cases/.")
