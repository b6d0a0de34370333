"""How every command writes its result and sets its exit status."""

import json
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from inspector.core.errors import InspectorError

if TYPE_CHECKING:
    from rich.console import Console

CLEAN, FAULTY, UNUSABLE, INTERRUPTED = 0, 1, 2, 130
_FAILING = {"warning": {"error", "warning"}, "error": {"error"}, "never": set()}


def exit_status(severities: Iterable[str], fail_on: str) -> int:
    return FAULTY if _FAILING[fail_on].intersection(severities) else CLEAN


def print_json(document: Any) -> None:
    # Escaped, so that no character of the user's can drive a terminal.
    print(json.dumps(document))


def terminal() -> "Console":
    from rich.console import Console

    return Console(highlight=False, markup=False, emoji=False, width=shutil.get_terminal_size((120, 24)).columns)


def write_file(path: Path, data: bytes) -> None:
    try:
        path.write_bytes(data)
    except OSError as error:
        raise InspectorError(f"Cannot write {path}: {error.strerror}.") from error
