"""What the probe tells the inspector: one typed record for each thing that it sees, in one file for each process."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any, NamedTuple

from inspector.core.provenance import CodeLine

FORMAT, VERSION = "inspector-run", 2
NO_GRADIENT, NO_SINGLE_TARGET = -100, -1
FOLDER_VARIABLE = "INSPECTOR_PROBE"
"""Names the folder through which `inspector run` and the probe talk."""
HOME_VARIABLE = "INSPECTOR_PROBE_HOME"
"""Names the folder that `inspector run` was started in."""
MOST_ROWS = 100_000
MASK_NAMES = ("labels", "shift_labels", "loss_mask", "completion_mask", "assistant_masks", "response_mask")
PURPOSES = ("prompts", "choices", "inputs")
"""Why a model is called without training: to write on, to score tokens, or for another output."""
CHOICES = "choices"
"""Among a batch's `per_row`: how many rows of ids each question has."""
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


class Encoding(NamedTuple):
    texts: list[str]
    """One text, the two of a pair, or words."""
    ids: list[int]
    """As the tokenizer gave them, without padding."""
    is_wrapped: bool
    """Automatic tokens were asked for."""
    is_words: bool
    where: CodeLine | None
    is_own_call: bool
    """The user's code called the tokenizer, and not a trainer."""


class EmptyUsed(NamedTuple):
    """The code read, or gave a trainer, a dataset with no rows."""


class LoaderBatch(NamedTuple):
    indices: list[int] | None
    """Of its rows in the loader's dataset."""
    tables: dict[str, list[list[int]]]
    attention_mask: list[list[int]] | None
    position_ids: list[list[int]] | None
    document_starts: list[list[int]]
    per_row: dict[str, list[int]] | None = None
    """The targets that are one number for each row or question."""


class RowAnswers(NamedTuple):
    """Of a dataset's row for extractive questions."""

    texts: list[str]
    """Its other texts, among them the question and the passage."""
    answers: list[str]


class LoaderEnd(NamedTuple):
    outcome: str
    """whole, partial, limit, interrupted or failed. For a model's inputs, enough."""
    error: str | None = None


class ModelInput(NamedTuple):
    """One call of a model that trains nothing."""

    purpose: str
    """One of `PURPOSES`."""
    model: str
    ids: list[list[int]]
    attention_mask: list[list[int]]
    is_masked: bool
    """If not, the model got no mask, and this one only tells the padding."""


class FirstInput(NamedTuple):
    """It counts only if no process of the command trains."""

    run: dict[str, Any]


class MeansToTrain(NamedTuple):
    """The script shows that it does, or has made a trainer."""


class FirstSteps(NamedTuple):
    rank: int
    ranks: int
    run: dict[str, Any] | None
    """A saved run's JSON. None if nothing was measured."""
    unrecognised: int
    """Steps of something that is no language model."""


class Records:
    """Unbuffered, because a process may be forked or killed at any moment."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._pid, self._file = folder, 0, -1

    def add(self, record: tuple[Any, ...]) -> None:
        if self._pid != os.getpid():
            path = self._folder / f"{os.getpid()}{RECORDS_SUFFIX}"
            self._file, self._pid = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), os.getpid()
        os.write(self._file, f"{type(record).__name__} {json.dumps(record, separators=(',', ':'))}\n".encode())
