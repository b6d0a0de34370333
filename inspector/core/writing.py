"""Writes the files that users ask for: each whole or not at all, and never over one that is read."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from inspector.core.errors import InspectorError


def check_target(path: Path, inputs: Iterable[str | Path | int | None] = (), what: str = "one of the inputs") -> None:
    """For use before the work, which may be long. An input is a path or an open file's number, and need not exist."""
    target = Path(os.path.realpath(path))
    if not os.access(target.parent, os.W_OK) or (os.path.lexists(target) and not os.path.isfile(target)):  # noqa: PTH113
        raise InspectorError(f"Cannot write {path}. Check that its folder exists and may be written to.")
    for source in inputs:
        with suppress(OSError, ValueError):
            if source is not None and os.path.samestat(target.stat(), os.stat(source)):  # noqa: PTH116
                raise InspectorError(f"Writing {path.name} would overwrite {what}. Choose another name.")


@contextmanager
def whole_or_absent(path: Path) -> Iterator[Path]:
    """Gives a draft to write to, which takes the file's place only if nothing went wrong."""
    target = Path(os.path.realpath(path))
    try:
        with TemporaryDirectory(prefix=".inspector-", dir=target.parent) as folder:
            yield (draft := Path(folder) / path.name)
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        raise InspectorError(f"Cannot write {path}: {error.strerror or error}.") from error
