"""Finds the line of the user's own code that led to a call."""

from __future__ import annotations

import functools
import linecache
import os
import re
import sys
from pathlib import Path
from typing import Any

from inspector.core.provenance import CodeLine
from inspector.probe.records import HOME_VARIABLE

_HOME = os.environ.get(HOME_VARIABLE) or Path.cwd()
_SECRET = re.compile(r"\b(hf_|sk-)[\w-]{16,}")


def user_frame() -> Any:
    """The innermost one. None under a trainer's own command."""
    frame: Any = sys._getframe(1)
    while frame and not _is_users(frame.f_code.co_filename, frame.f_globals.get("__name__")):
        frame = frame.f_back
    return frame


def user_line() -> CodeLine | None:
    frame = user_frame()
    return frame and _code_line(frame.f_code.co_filename, frame.f_lineno)


@functools.cache
def _is_users(file: str, module: str | None) -> bool:
    if file.startswith("<"):  # `python -c` and a console, or else code that a library generated.
        return module == "__main__"
    path = Path(file).absolute()
    is_installed = {"site-packages", "dist-packages"} & {*path.parts} or path.parent == Path(sys.executable).parent
    return not (is_installed or Path(os.__file__).parent in path.parents or file == user_frame.__code__.co_filename)


@functools.cache
def _code_line(file: str, line: int) -> CodeLine:
    name = os.path.relpath(file, _HOME) if Path(file).is_file() else Path(file).name
    return CodeLine(name[-200:], line, _SECRET.sub(r"\1...", linecache.getline(file, line).strip())[:200])
