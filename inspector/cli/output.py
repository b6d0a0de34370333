"""How every command writes its result and sets its exit status."""

import json
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from inspector.core.finding import FAILING
from inspector.core.printable import harmless
from inspector.core.writing import whole_or_absent

if TYPE_CHECKING:
    from rich.console import Console

CLEAN, FAULTY, UNUSABLE, INTERRUPTED = 0, 1, 2, 130


def exit_status(severities: Iterable[str], fail_on: str) -> int:
    return FAULTY if set(FAILING[fail_on]).intersection(severities) else CLEAN


def print_json(document: Any) -> None:
    # Escaped, so that no character of the user's can drive a terminal.
    print(json.dumps(document))


def terminal() -> "Console":
    from rich.console import Console

    class Terminal(Console):
        def on_broken_pipe(self) -> None:
            """Rich would exit with status 1, which means that a fault was found."""
            raise BrokenPipeError

    return Terminal(highlight=False, markup=False, emoji=False, width=shutil.get_terminal_size((120, 24)).columns)


def write_file(path: Path, data: bytes) -> None:
    with whole_or_absent(path) as draft:
        draft.write_bytes(data)
    say_written(path)


def say_written(path: Path) -> None:
    print(f"Wrote {harmless(str(path))}", file=sys.stderr)
