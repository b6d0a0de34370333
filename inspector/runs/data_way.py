"""What the records say of the command's data and files, whether or not it reached a step."""

from collections import Counter, defaultdict
from pathlib import Path

from inspector.core.printable import count, listing
from inspector.core.provenance import DataStep
from inspector.probe.records import EmptyUsed, HeldBack
from inspector.runs.records import RecordReader

_MOST_STEPS = 200


def data_steps(folder: Path) -> list[DataStep]:
    """Each rank takes the same steps, and all but the first find them cached."""
    by_process: defaultdict[str, list[DataStep]] = defaultdict(list)
    for process, step in RecordReader(folder, DataStep).by_process():
        by_process[process].append(step)
    steps: list[DataStep] = []
    for own in by_process.values():
        known = Counter(step._replace(is_cached=False) for step in steps)
        steps += [step for step in own if not known[step._replace(is_cached=False)]]
    # The line that loads the data may name a path, which a saved run must not hold.
    return [
        step._replace(where=step.where and step.where._replace(code=""))
        if step.kind == "load" and step.rows_out != 0
        else step
        for step in steps[:_MOST_STEPS]
    ]


def emptying_step(folder: Path) -> DataStep | None:
    """The first step to leave no row, if the code went on to read a dataset that has none."""
    emptying = [step for step in data_steps(folder) if step.rows_out == 0 and step.rows_in != 0]
    is_used = any(True for _ in RecordReader(folder, EmptyUsed))
    return min(emptying, key=lambda step: step.split not in (None, "train"), default=None) if is_used else None


def _would_last(change: HeldBack) -> bool:
    return change.action != "removed" or Path(change.path).exists()


def held_back(folder: Path) -> str | None:
    paths = {Path(record.path): None for record in RecordReader(folder, HeldBack) if _would_last(record)}
    here = Path.cwd()
    names = [str(path.relative_to(here)) if path.is_relative_to(here) else path.name for path in paths]
    return f"Held back the command's changes to {count(len(names), 'path')}: {listing(names, 3)}." if names else None
