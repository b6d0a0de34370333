"""Keeps a measured run from changing anything outside its own processes."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import NoReturn

from inspector.probe.guards.clusters import refuse_clusters
from inspector.probe.guards.files import FileGuard
from inspector.probe.guards.native import redirect_native_code
from inspector.probe.guards.programs import ProgramGuard
from inspector.probe.guards.trackers import silence_trackers
from inspector.probe.guards.view import FileView
from inspector.probe.guards.weights import WeightGuard
from inspector.probe.records import FOLDER_VARIABLE
from inspector.probe.state import RunState

_CHILDS_SITECUSTOMIZE = """\
import importlib.util
import sys

spec = importlib.util.spec_from_file_location("_inspector_guards", {source!r})
sys.modules[spec.name] = guards = importlib.util.module_from_spec(spec)
spec.loader.exec_module(guards)
guards.guard_child()
"""


def install_guards(run: RunState) -> None:
    if os.environ.get(FOLDER_VARIABLE) != str(run.folder) and "__file__" in globals():
        _pass_guards_on(run)
    view = FileView(run)
    FileGuard(run, view)
    redirect_native_code(run.patches, view)
    ProgramGuard(run, view)
    WeightGuard(run, view.caches)
    silence_trackers(run)
    refuse_clusters(run)
    run.patches.spread()


def _pass_guards_on(run: RunState) -> None:
    """To the Pythons that this one starts. `inspector run` passes on the whole probe by itself."""
    (code := run.folder / "code").mkdir()
    (code / "sitecustomize.py").write_text(_CHILDS_SITECUSTOMIZE.format(source=os.path.abspath(__file__)), "utf-8")
    path = os.pathsep.join(filter(None, [str(code), os.environ.get("PYTHONPATH")]))
    run.patches.set_variables({FOLDER_VARIABLE: str(run.folder), "PYTHONPATH": path})


def guard_child() -> None:
    def end() -> NoReturn:
        print(run.refusal, file=sys.stderr, flush=True)
        os._exit(2)

    run = RunState(Path(os.environ[FOLDER_VARIABLE]), end)
    run.end_step = lambda: run.refuse("A child process trains. Put the probe there, or use `inspector run`.")
    install_guards(run)
