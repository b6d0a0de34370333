"""Shows how far a long job is: as a bar in a terminal, and as a line now and then in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_SECONDS_BETWEEN_LOG_LINES = 15


@contextmanager
def progress_shown() -> Iterator[Callable[[str, float | None], None]]:
    """Takes a sentence, and the share that is done if that is known. Nothing is drawn before the first."""
    from rich import progress as bars
    from rich.console import Console

    console, logged = Console(stderr=True), time.monotonic()
    columns = (bars.BarColumn(), bars.TextColumn("{task.description}"), bars.TextColumn("Ctrl-C stops", style="dim"))
    bar = bars.Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    task = bar.add_task("", total=None)

    def show(sentence: str, done: float | None) -> None:
        nonlocal logged
        bar.update(task, description=sentence, completed=done, total=done and 1)
        bar.start()
        if not console.is_terminal and time.monotonic() > logged + _SECONDS_BETWEEN_LOG_LINES:
            logged = time.monotonic()
            print(sentence, file=sys.stderr)

    try:
        yield show
    finally:
        if console.is_terminal:
            bar.stop()


def show_rows(show: Callable[[str, float | None], None], judged: int, total: int | None) -> None:
    """`total` counts sequences, which may be packed."""
    is_known = total is not None and judged <= total
    show(
        f"Judged {judged:,}{f' of {total:,}' if is_known else ''} rows", judged / total if is_known and total else None
    )
