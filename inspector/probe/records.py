"""What the probe tells the inspector: one typed record for each thing that it sees, in one file for each process."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

FORMAT, VERSION = "inspector-run", 1
NO_GRADIENT, NO_SINGLE_TARGET = -100, -1
FOLDER_VARIABLE = "INSPECTOR_PROBE"
"""Names the folder through which `inspector run` and the probe talk."""
MASK_NAMES = ("labels", "shift_labels", "loss_mask", "completion_mask", "assistant_masks", "response_mask")
RECORDS_SUFFIX = ".records"


class Reached(NamedTuple):
    stage: str
    """python, torch or model. The furthest tells why a command took no step."""


class Refusal(NamedTuple):
    """A guard stopped the run."""

    reason: str


class HeldBack(NamedTuple):
    """A change to a file that only the command itself could see."""

    path: str
    action: str
    """written or removed"""


class DataFiles(NamedTuple):
    """Read with `datasets`. They serve the comparison with a recipe, and are no part of a saved run."""

    paths: list[str]


class FirstSteps(NamedTuple):
    rank: int
    ranks: int
    run: dict[str, Any] | None
    """A saved run's JSON. None if nothing was measured."""
    unrecognised: int
    """Steps of something that is no language model."""


_RECORD_KINDS: dict[str, Any] = {kind.__name__: kind for kind in (Reached, Refusal, HeldBack, DataFiles, FirstSteps)}


class Records:
    """Unbuffered, because a process may be forked or killed at any moment."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._pid, self._file = folder, 0, -1

    def add(self, record: tuple[Any, ...]) -> None:
        if self._pid != os.getpid():
            path = self._folder / f"{os.getpid()}{RECORDS_SUFFIX}"
            self._file, self._pid = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), os.getpid()
        os.write(self._file, f"{type(record).__name__} {json.dumps(record, separators=(',', ':'))}\n".encode())


class RecordReader:
    """Gives each record of its kinds once, while the processes go on writing."""

    def __init__(self, folder: Path, *kinds: type) -> None:
        self._folder, self._tags = folder, tuple(f"{kind.__name__} ".encode() for kind in kinds)
        self._read_to: dict[Path, int] = {}

    def __iter__(self) -> Iterator[Any]:
        for path in sorted(self._folder.glob(f"*{RECORDS_SUFFIX}")):
            with path.open("rb") as file:
                file.seek(self._read_to.setdefault(path, 0))
                for line in file:
                    if not line.endswith(b"\n"):
                        break
                    self._read_to[path] += len(line)
                    if line.startswith(self._tags):
                        tag, _, fields = line.partition(b" ")
                        yield _RECORD_KINDS[tag.decode()](*json.loads(fields))
