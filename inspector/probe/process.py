"""The ways in for a whole process: under `inspector run`, and before a script."""

from __future__ import annotations

import argparse
import atexit
import json
import os
import runpy
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from inspector.probe.records import FOLDER_VARIABLE, MOST_ROWS, FirstInput, FirstSteps, Reached
from inspector.probe.session import HOLDS_ALL_ROWS, Probe, write_whole
from inspector.probe.state import RunState
from inspector.probe.taps.prompts import shows_training


def _watch_process(
    folder: Path, steps: int, rows: int, no_weights: bool, deliver: Callable[[Probe], NoReturn]
) -> Probe:
    """The process ends without unwinding, so that no `finally` or exit handler saves anything."""

    def end() -> NoReturn:
        for stream in (sys.stdout, sys.stderr):
            with suppress(Exception):
                stream.flush()
        try:
            deliver(probe)
        except BaseException:
            traceback.print_exc()
        os._exit(1)

    def untracked(original: Any, settings: Any) -> None:
        settings.report_to, settings.push_to_hub = "none", False
        original(settings)

    run = RunState(folder, end, has_stand_in=no_weights)
    probe = Probe(run, steps, rows)
    probe.prompts.guess_from_script()
    run.patches.wrap("transformers.training_args:TrainingArguments.__post_init__", untracked)
    # A compiled model would hide its calls, and takes minutes to reach its first step.
    run.patches.set_variables({"TORCHDYNAMO_DISABLE": "1", "TORCH_COMPILE_DISABLE": "1"})
    atexit.register(lambda: run.has_stepped and run.end())
    return probe


def attach() -> None:
    """For `inspector run`, in each Python process of the command."""
    folder = Path(os.environ[FOLDER_VARIABLE])
    settings = json.loads((folder / "settings").read_text())

    def deliver(probe: Probe) -> NoReturn:
        rank, ranks = int(os.environ.get("RANK", 0)), int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        if not probe.run.refusal:
            probe.run.records.add(FirstSteps(rank, ranks, probe.saved_run(), probe.model.unrecognised))
            probe.read_rows()
        # The inspector ends all processes at once. An exit would fail other ranks, or let a shell go on.
        while folder.exists() and _is_running(settings["pid"]):
            time.sleep(0.2)
        os._exit(1)

    probe = _watch_process(folder, settings["steps"], settings["rows"], settings["no_weights"], deliver)
    records, prompts = probe.run.records, probe.prompts
    prompts.on_first_call = lambda call: records.add(FirstInput(probe.asking_run(call)))
    records.add(Reached("python"))


def _is_running(pid: int) -> bool:
    if os.name == "posix":  # Elsewhere, any signal ends the process.
        try:
            os.kill(pid, 0)
        except OSError:
            return False
    return True


def main() -> None:
    parser = argparse.ArgumentParser(
        description="Measures what a script trains or asks a model, and writes a saved run."
    )
    parser.add_argument("--no-weights", action="store_true", help="swap in a tiny model of the same architecture")
    parser.add_argument("--steps", type=int, default=1, metavar="N", help="measure N batches")
    parser.add_argument("--rows", type=int, default=MOST_ROWS, metavar="N", help="read at most N rows")
    parser.add_argument("--save", type=Path, default=Path("run.json"), metavar="FILE", help="default: run.json")
    parser.add_argument("script", type=Path)
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    flags = parser.parse_args()
    target = flags.save.absolute()
    folder = tempfile.TemporaryDirectory(prefix="inspector-run-")

    def deliver(probe: Probe) -> NoReturn:
        run = None if probe.run.refusal else probe.with_all_rows()
        probe.run.patches.undo.close()
        folder.cleanup()
        if run is None:
            said = probe.run.refusal or "No language model was trained or asked, so nothing was measured."
            print(said, file=sys.stderr, flush=True)
        elif int(os.environ.get("RANK", 0)) == 0:
            write_whole(target, run)
            print(f"\nWrote {flags.save}. {HOLDS_ALL_ROWS} Open it with `inspector show`.", file=sys.stderr, flush=True)
        os._exit(2 if run is None else 0)

    probe = _watch_process(Path(folder.name), max(1, flags.steps), flags.rows, flags.no_weights, deliver)
    probe.prompts.may_train |= shows_training(flags.script)
    sys.argv, sys.path[0] = [str(flags.script), *flags.arguments], str(flags.script.resolve().parent)
    try:
        runpy.run_path(str(flags.script), run_name="__main__")
    except SystemExit as ending:
        # Python would print it only after the script's exit handlers, which must not run.
        if not isinstance(ending.code, (int, type(None))):
            print(ending.code, file=sys.stderr)
    probe.run.end()
