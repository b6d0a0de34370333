"""Runs a command with the probe in each of its Python processes, and gathers what they measured."""

import json
import os
import re
import shlex
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from inspector.core.errors import InspectorError
from inspector.probe.guards.programs import ISOLATING_FLAGS
from inspector.probe.records import (
    FOLDER_VARIABLE,
    HOME_VARIABLE,
    PURPOSES,
    DataFiles,
    FirstInput,
    FirstSteps,
    LoaderEnd,
    MeansToTrain,
    Reached,
    Refusal,
)
from inspector.runs.bundle import PROBE_NAME, probe_source
from inspector.runs.data_way import emptying_step
from inspector.runs.processes import Command, signals_noted
from inspector.runs.records import RecordReader

_POLL_SECONDS = 0.02
_RANK_SECONDS = 60
"""How long the other ranks get, once one has its result."""
_LAST_LINES = 12
# Any Python imports this at its start, so it must parse in all of them.
_SITECUSTOMIZE = f'''\
import os
import sys

if sys.version_info >= (3, 9) and "{FOLDER_VARIABLE}" in os.environ:
    import _{Path(PROBE_NAME).stem} as probe

    probe.attach()

# The environment may have a module of this name, which this one hides.
sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
this = sys.modules.pop("sitecustomize")
try:
    import sitecustomize
except ImportError as error:
    if getattr(error, "name", None) not in (None, "sitecustomize"):
        raise
finally:
    sys.modules.setdefault("sitecustomize", this)
'''
_ELSEWHERE = "`inspector probe` prints a file that measures from within your own code."
# By the furthest stage that a process reached.
_WHY_NO_STEP = {
    "model": (
        "A model ran with gradients on, and none came back to it. Check that the command trains. If it only scores "
        "texts, call the model under `torch.no_grad()`."
    ),
    "torch": "No language model was trained or asked. Check that the command does that, and that its dataset has rows.",
    "python": "It never imported torch. Give the command that runs the model itself.",
    None: (
        "The inspector reached no Python of 3.9 or newer. It gets in by PYTHONPATH, which containers and job queues "
        f"do not pass on. {_ELSEWHERE}"
    ),
}


class Launched:
    """A command that has taken its first steps, and now reads the rest of its rows.

    Or it has ended: after it only asked a model, or for want of rows.
    """

    def __init__(self, command: Command, folder: Path, interrupted: threading.Event, no_weights: bool) -> None:
        self.folder, self._command, self.is_stopped = folder, command, interrupted.is_set
        self._refusals = RecordReader(folder, Refusal)
        results = self._awaited()
        runs = [result.run for result in results if result.run]
        self.run = _joined(runs) if runs else None
        """A saved run's JSON."""
        # A rank that is handed its batches by another reads none itself.
        self.processes = sum(any("loaded" in seen for seen in run["passes"]) for run in runs)
        self.emptied_by = None if runs else emptying_step(folder)
        self.ending: LoaderEnd | None = None
        """Of a command that only asks a model, if it did not come to its own end."""
        if not (runs or self.emptied_by or any(result.unrecognised for result in results)):
            self._take_asking()
        if not (self.run or self.emptied_by):
            status = command.status
            command.end()
            raise InspectorError(_failure(command, status, folder, results, no_weights=no_weights))
        self.data_files = [*{Path(path): None for files in RecordReader(folder, DataFiles) for path in files.paths}]
        """Those that the command read with `datasets`."""
        self.was_interrupted = False

    def _take_asking(self) -> None:
        """Code that evaluates first and then fails on its way to training has not shown what it trains."""
        firsts, status, was_stopped = [*RecordReader(self.folder, FirstInput)], self._command.status, self.is_stopped()
        if firsts and not ((status or was_stopped) and [*RecordReader(self.folder, MeansToTrain)]):
            self._command.end()
            self.run = min((first.run for first in firsts), key=lambda run: PURPOSES.index(run["asked"]["purpose"]))
            error = "".join(self._command.last_lines(1)) or f"exit status {status}"
            self.ending = LoaderEnd("interrupted") if was_stopped else LoaderEnd("crashed", error) if status else None
            self.is_stopped = lambda: False

    def waited(self) -> bool:
        """Returns after a while, with whether the command may still write."""
        time.sleep(_POLL_SECONDS)
        is_live = self._command.status is None and not self.is_stopped()
        for refusal in self._refusals:
            raise InspectorError(refusal.reason)
        return is_live

    def _awaited(self) -> list[FirstSteps]:
        results: list[FirstSteps] = []
        reader, deadline = RecordReader(self.folder, FirstSteps), float("inf")
        while True:
            is_live = self.waited()
            results += reader
            deadline = min(deadline, time.monotonic() + _RANK_SECONDS) if results else deadline
            # The ranks that did not crash would wait for the one that did.
            is_whole = any(len(results) >= it.ranks or not it.run or it.run["crashed"] for it in results)
            if is_whole or not is_live or time.monotonic() > deadline:
                return sorted(results, key=lambda result: result.rank)


@contextmanager
def launched(words: Sequence[str], *, steps: int, rows: int, no_weights: bool) -> Iterator[Launched]:
    """The command's output goes to standard error, and its processes end with the block."""
    with signals_noted() as interrupted, TemporaryDirectory(prefix="inspector-run-") as name:
        folder = Path(name)
        settings = {"steps": steps, "rows": rows, "no_weights": no_weights, "pid": os.getpid()}
        (folder / "settings").write_text(json.dumps(settings))
        command = _started(words, folder)
        try:
            yield (run := Launched(command, folder, interrupted, no_weights))
        finally:
            command.end()
        # After the first step, Ctrl-C asks for the report so far.
        run.was_interrupted = interrupted.is_set()
        interrupted.clear()


def _started(words: Sequence[str], folder: Path) -> Command:
    if re.search(rf"\bpython[\d.]* {ISOLATING_FLAGS}", " ".join(words)):
        raise InspectorError("Leave out Python's -I, -E and -S. With them it ignores PYTHONPATH, and trains unwatched.")
    (code := folder / "code").mkdir()
    (code / f"_{PROBE_NAME}").write_text(probe_source())
    (code / "sitecustomize.py").write_text(_SITECUSTOMIZE)
    path = os.pathsep.join(filter(None, [str(code), os.environ.get("PYTHONPATH")]))
    variables = {
        FOLDER_VARIABLE: str(folder),
        HOME_VARIABLE: str(Path.cwd()),
        "PYTHONPATH": path,
        "PYTHONUNBUFFERED": "1",
    }
    try:
        return Command(words, variables, FOLDER_VARIABLE)
    except OSError as error:
        raise InspectorError(f"Cannot run {words[0]}: {error.strerror}. {_how_to_start(words)}") from error


def _how_to_start(words: Sequence[str]) -> str:
    first = words[0]
    if first.endswith(".py") and " " not in first:
        return f"Name the Python too: inspector run -- python {shlex.join(words)}"
    if "=" in first and " " not in first:
        return f"Set variables before `inspector`, or write: inspector run -- env {shlex.join(words)}"
    if " " in first and len(words) == 1:
        return f"Give the command without quotes around it: inspector run -- {first}"
    return "Activate the environment that you train in, or give the program's whole path."


def _joined(runs: list[dict[str, Any]]) -> dict[str, Any]:
    """Ranks that share out the data have batches of their own. Ranks that share out the model have the same."""
    passes = [*runs[0]["passes"]]
    for run in runs[1:]:
        known = [(seen["step"], seen["input_ids"]) for seen in passes]
        passes += [seen for seen in run["passes"] if (seen["step"], seen["input_ids"]) not in known]
    return {**runs[0], "passes": sorted(passes, key=lambda seen: seen["step"])}


def _failure(command: Command, status: int | None, folder: Path, results: list[FirstSteps], *, no_weights: bool) -> str:
    if any(result.unrecognised for result in results):
        what = "The command trained something that the inspector does not know as a language model, and was stopped."
        advice = "It knows the models of transformers, and others that take ids and end in a linear layer over them."
    elif status:
        how = f"with exit status {status}" if status > 0 else f"by the signal {signal.strsignal(-status) or -status}"
        what, advice = f"The command ended {how} before its first training step.", _after_crash(status, no_weights)
    else:
        what = "The command ended with no training step."
        reached = {None, *(record.stage for record in RecordReader(folder, Reached))}
        advice = next(why for stage, why in _WHY_NO_STEP.items() if stage in reached)
    lines = "".join(f"\n    {line}" for line in command.last_lines(_LAST_LINES))
    return f"{what}{f' Its last lines:{lines}' if lines else ' It printed nothing.'}\n{advice}"


def _after_crash(status: int, no_weights: bool) -> str:
    if status in (-9, 128 + 9):
        way = "a smaller batch" if no_weights else "--no-weights"
        return f"Most likely it ran out of memory. Try {way}."
    advice = "Check that the command runs by itself, in this folder and with this environment active."
    if no_weights:
        return f"{advice} If it does, it may need the real model: leave out --no-weights."
    return f"{advice} If it needs a GPU or weights that this machine lacks, add --no-weights."
