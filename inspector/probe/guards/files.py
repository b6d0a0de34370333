"""Leads Python's own file functions through the view, and stops the run at a change that goes past them."""

from __future__ import annotations

import errno
import os
import stat
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from inspector.probe.guards.view import FileView, disk, file_kind, os_error
from inspector.probe.state import RunState

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# Each function, with whether it follows a link at the end of its path.
_LOOKS = {"lstat": False, "readlink": False}
_LOOKS.update(dict.fromkeys(("stat", "access", "chdir", "statvfs", "pathconf", "getxattr", "listxattr"), True))
_CHANGES = {"lchown": False, "lchmod": False}
_CHANGES.update(dict.fromkeys(("truncate", "utime", "chmod", "chown", "chflags", "setxattr", "removexattr"), True))
# Each audit event, with how many of its first arguments are paths that it changes, or opens to change.
_CHANGING_EVENTS = {"open": 1, "os.remove": 1, "os.rmdir": 1, "os.truncate": 1, "os.rename": 2, "os.link": 2}
_CHANGING_EVENTS["sqlite3.connect"] = 1


def is_same_file(given: Any, place: str) -> bool:
    with suppress(OSError):
        return os.path.samestat(disk.stat(given), disk.stat(place))
    return False


def _naming_errors(around: Callable[..., Any], *names: str) -> Callable[..., Any]:
    """An error names the paths that the caller gave. `names` are their keywords."""

    def call(original: Any, *args: Any, **kwargs: Any) -> Any:
        args += tuple(kwargs.pop(name) for name in names[len(args) :] if name in kwargs)
        try:
            return around(original, *args, **kwargs)
        except OSError as error:
            paths = [os.fspath(it) if isinstance(it, os.PathLike) else it for it in args[: len(names)]]
            raise OSError(error.errno, error.strerror, *paths[:1], None, *paths[1:]) from None

    return call


class FileGuard:
    def __init__(self, run: RunState, view: FileView) -> None:
        self._run, self._view = run, view
        of_one: dict[str, Any] = {
            **{name: partial(self._look, follows) for name, follows in _LOOKS.items()},
            **{name: partial(self._change, follows) for name, follows in _CHANGES.items()},
            **dict.fromkeys(("mkdir", "mkfifo", "mknod"), self._create),
            **dict.fromkeys(("remove", "unlink", "rmdir"), self._remove),
            **{"open": self._open_descriptor, "listdir": self._list, "scandir": self._scan},
        }
        of_two: dict[str, Any] = {
            "rename": self._move,
            "replace": self._move,
            "link": self._link,
            "symlink": self._symlink,
        }
        for arounds, keywords in ((of_one, ["path"]), (of_two, ["src", "dst"])):
            for name, around in arounds.items():
                run.patches.wrap(f"os:{name}", _naming_errors(around, *keywords))
        # shutil asks these sets what a function can do.
        for name in ("supports_dir_fd", "supports_fd", "supports_follow_symlinks", "supports_effective_ids"):
            able = getattr(os, name)
            run.patches.replace(os, name, able | {getattr(os, function.__name__) for function in able})
        run.patches.wrap("os:getcwd", lambda original: view.shown(original()))
        run.patches.wrap("io:open", self._open_in_view)
        run.patches.wrap("io:FileIO", self._open_in_view)
        self._move_temporary_files()
        run.patches.on_audit(_CHANGING_EVENTS, self._audit)

    def _move_temporary_files(self) -> None:
        """In the scratch folder, native code and other programs see them too."""
        patches, scratch = self._run.patches, self._view.scratch
        patches.set_variables({"TMPDIR": scratch})
        patches.replace(tempfile, "tempdir", scratch)

        def keep_its_folder(module: Any) -> None:
            process = module.current_process()
            patches.replace(process, "_config", dict(process._config))

        # It remembers its temporary folder, which would be gone after a notebook's block.
        patches.after_import("multiprocessing.process", keep_its_folder)

    def _path(self, given: Any, kwargs: dict[str, Any], follows: bool) -> str:
        return self._view.resolve(given, kwargs.pop("dir_fd", None), follows and kwargs.get("follow_symlinks", True))

    def _look(self, follows: bool, original: Any, given: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(given, int) or self._view.is_untouched:
            return original(given, *args, **kwargs)
        try:
            place = self._view.place(self._path(given, kwargs, follows))
        except OSError:
            if original is disk.access:
                return False
            raise
        return original(os.fsencode(place) if isinstance(given, bytes) else place, *args, **kwargs)

    def _change(self, follows: bool, original: Any, given: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(given, int):
            return original(given, *args, **kwargs)
        path = self._path(given, kwargs, follows)
        disk.lstat(self._view.place(path))
        return original(self._view.to_change(path), *args, **kwargs)

    def _create(self, original: Any, given: Any, *args: Any, **kwargs: Any) -> Any:
        return original(self._view.to_create(self._path(given, kwargs, False)), *args, **kwargs)

    def _remove(self, original: Any, given: Any, *, dir_fd: int | None = None) -> None:
        self._view.remove(self._view.resolve(given, dir_fd, False), is_folder=original is disk.rmdir)

    def _move(self, _: Any, source: Any, target: Any, *, src_dir_fd: Any = None, dst_dir_fd: Any = None) -> None:
        self._view.move(self._view.resolve(source, src_dir_fd, False), self._view.resolve(target, dst_dir_fd, False))

    def _link(self, original: Any, source: Any, target: Any, **kwargs: Any) -> None:
        view = self._view
        old = view.resolve(source, kwargs.get("src_dir_fd"), False)
        disk.lstat(view.place(old))
        new = view.resolve(target, kwargs.get("dst_dir_fd"), False)
        place = view.to_create(new)
        if place != new and view.is_free(old) and not old.startswith(view.scratch):
            raise os_error(errno.EXDEV)
        original(view.to_change(old), place)
        if place != new:
            view.hide(new)

    def _symlink(self, original: Any, content: Any, given: Any, *args: Any, **kwargs: Any) -> None:
        path = self._path(given, kwargs, False)
        original(content, place := self._view.to_create(path), *args, **kwargs)
        if place != path:
            self._view.hide(path)

    def _open_in_view(self, original: Any, file: Any, *args: Any, **kwargs: Any) -> Any:
        """Through `os.open`, so that the file keeps the name that it was given."""
        if kwargs.get("opener") is None and len(args) < 7:
            kwargs["opener"] = lambda path, flags: os.open(path, flags, 0o666)
        return original(file, *args, **kwargs)

    def _open_descriptor(self, original: Any, given: Any, flags: int, mode: int = 0o777, *, dir_fd: Any = None) -> Any:
        view, is_new = self._view, flags & os.O_CREAT and flags & os.O_EXCL
        if not flags & _WRITING and view.is_untouched:
            return original(given, flags, mode, dir_fd=dir_fd)
        path = view.resolve(given, dir_fd, not (is_new or flags & getattr(os, "O_NOFOLLOW", 0)))
        place = view.place(path)
        if is_new:
            view.to_create(path)
        if flags & _WRITING and (flags & os.O_CREAT or disk.lstat(place)):
            place = view.to_write(path, keeps_content=not flags & os.O_TRUNC)
        return original(place, flags, mode)

    def _is_as_on_disk(self, given: Any, path: str) -> bool:
        if isinstance(given, int) and not stat.S_ISDIR(os.fstat(given).st_mode):
            return True
        return not self._view.is_changed(path) and is_same_file(given, path)

    def _list(self, original: Any, given: Any = None) -> Any:
        path = self._view.resolve(given := "." if given is None else given)
        if self._is_as_on_disk(given, path):
            return original(given)
        return [*map(os.fsencode if isinstance(given, bytes) else str, self._view.names(path))]

    def _scan(self, original: Any, given: Any = None) -> Any:
        path = self._view.resolve(given := "." if given is None else given)
        if self._is_as_on_disk(given, path):
            return original(given)
        folder = "" if isinstance(given, int) else given
        return _Entries(_Entry(folder, name, path) for name in self._list(disk.listdir, given))

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        if event == "open" and (not args[2] & _WRITING or sys._getframe(2).f_code.co_name == "_open_in_view"):
            return
        for given in args[: _CHANGING_EVENTS[event]]:
            if isinstance(given, int) or str(given) in ("", ":memory:") or str(given).startswith("file:"):
                continue
            place = os.path.abspath(os.fsdecode(given))
            is_device = event == "open" and file_kind(place) not in (0, stat.S_IFREG, stat.S_IFLNK)
            if not is_device and not self._view.is_free(place):
                self._run.refuse(
                    f"The command was stopped before it changed {place} in a way that the inspector cannot hold "
                    f"back ({event}). Leave that step out for this check."
                )


class _Entry:
    """As `os.DirEntry`, of which Python makes no others."""

    def __init__(self, folder: Any, name: Any, resolved: str) -> None:
        self.name, self.path = name, os.path.join(folder, name)
        self._whole = os.path.join(resolved, os.fsdecode(name))

    def __fspath__(self) -> Any:
        return self.path

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return os.stat(self._whole, follow_symlinks=follow_symlinks)

    def inode(self) -> int:
        return os.lstat(self._whole).st_ino

    def is_symlink(self) -> bool:
        return os.path.islink(self._whole)

    def is_junction(self) -> bool:
        return False

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isdir(self._whole) and (follow_symlinks or not self.is_symlink())

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isfile(self._whole) and (follow_symlinks or not self.is_symlink())


class _Entries:
    def __init__(self, entries: Iterator[_Entry]) -> None:
        self._entries = entries

    def __next__(self) -> _Entry:
        return next(self._entries)

    def __iter__(self) -> _Entries:
        return self

    def close(self, *_: Any) -> None:
        self._entries = iter(())

    __enter__, __exit__ = __iter__, close
