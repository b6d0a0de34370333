"""Writes the files that users ask for: each whole or not at all, and never over one that is read."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from tempfile import TemporaryDirectory

from inspector.core.errors import InspectorError

Input = str | Path | int
"""A path, which need not exist, or an open file's number."""
_inputs = ContextVar[dict[Input, str] | None]("inputs", default=None)


@contextmanager
def sparing_inputs() -> Iterator[None]:
    """Around one command or call: what is read within is not written within."""
    before = _inputs.set({})
    try:
        yield
    finally:
        _inputs.reset(before)


def spare(files: Iterable[Input], what: str = "one of the inputs") -> None:
    """`core.files` calls this for all that it reads. So must whoever reads in another way, or remembers a file."""
    if (inputs := _inputs.get()) is not None:
        inputs.update(dict.fromkeys(files, what))


def check_targets(*paths: Path | None, is_ours: Callable[[Path], bool] = lambda path: True) -> None:
    """For use before the work, which may be long. A file with content is replaced only if it `is_ours`."""
    earlier: list[Path] = []
    for path in filter(None, paths):
        target = Path(os.path.realpath(path))
        if not os.access(target.parent, os.W_OK) or (os.path.lexists(target) and not os.path.isfile(target)):  # noqa: PTH113
            raise InspectorError(f"Cannot write {path}. Check that its folder exists and may be written to.")
        if any(target == other or _is_same(target, other) for other in earlier):
            raise InspectorError(f"Two outputs would be written to {path.name}. Choose another name for one.")
        earlier.append(target)
        _check_unread(path)
        if target.exists() and target.stat().st_size and not is_ours(target):
            raise InspectorError(
                f"Writing {path.name} would overwrite a file that the inspector did not write. "
                "Move it, or choose another name."
            )


def _check_unread(path: Path) -> None:
    for source, what in (_inputs.get() or {}).items():
        if _is_same(path, source):
            raise InspectorError(f"Writing {path.name} would overwrite {what}. Choose another name.")


def _is_same(path: Path, other: Input) -> bool:
    with suppress(OSError, ValueError):
        return os.path.samestat(path.stat(), os.stat(other))  # noqa: PTH116
    return False


@contextmanager
def whole_or_absent(path: Path) -> Iterator[Path]:
    """Gives a draft to write to, which takes the file's place only if nothing went wrong."""
    _check_unread(path)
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
