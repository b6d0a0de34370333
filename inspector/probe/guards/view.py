"""The files as the command sees them: the real ones, under its own changes, which are kept in the scratch folder.

What the command writes at a path is held at the same path below `files/`. The list `hidden` names the real files and
folders that no longer show through. All processes share both, and none changes a real file.
"""

from __future__ import annotations

import errno
import io
import os
import shutil
import stat
import sys
import threading
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

from inspector.probe.guards.caches import Caches
from inspector.probe.records import HeldBack
from inspector.probe.state import RunState

disk: Any = SimpleNamespace(**vars(os), FileIO=io.FileIO)
"""The functions of `os` from before they were wrapped."""
_KERNEL_FOLDERS = ("/proc/", "/sys/", "/dev/fd/")
_POINTER = f"{os.sep}.{os.sep}.{os.sep}"
"""Marks a link that stands for a real file, so that moving a checkpoint copies nothing."""
_MOST_LINKS = 40


def os_error(number: int) -> OSError:
    return OSError(number, os.strerror(number))


def file_kind(place: str) -> int:
    """0 if nothing is there."""
    try:
        return stat.S_IFMT(disk.lstat(place).st_mode)
    except OSError:
        return 0


def _link_target(place: str) -> str:
    return str(disk.readlink(place)) if file_kind(place) == stat.S_IFLNK else ""


def _descriptor_path(descriptor: int) -> str:
    if sys.platform == "darwin":
        fcntl = __import__("fcntl")
        return os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
    return str(disk.readlink(f"/proc/self/fd/{descriptor}"))


class FileView:
    """A `path` is one that `resolve` gave. A `place` is where on the disk its content is."""

    def __init__(self, run: RunState) -> None:
        self._run, self.caches = run, Caches(file_kind)
        self.scratch = os.path.realpath(run.folder)
        self._root, self._list = os.path.join(self.scratch, "files"), os.path.join(self.scratch, "hidden")
        self._hidden: set[str] = set()
        self._read_to = 0
        self._folders: dict[str, str] = {}
        self._reported: set[HeldBack] = set()
        disk.FileIO(self._list, "a").close()

    # Reading

    @property
    def is_untouched(self) -> bool:
        """As during most imports, which look at tens of thousands of paths."""
        return not disk.access(self._root, os.F_OK)

    def resolve(self, given: Any, dir_fd: int | None = None, follow: bool = True) -> str:
        """The absolute path, with the links on the way followed as the view has them."""
        if disk.stat(self._list).st_size > self._read_to:
            self._catch_up()
        path = _descriptor_path(given) if isinstance(given, int) else os.fsdecode(given)
        if not path:
            raise os_error(errno.ENOENT)
        if not os.path.isabs(path):
            path = os.path.join(disk.getcwd() if dir_fd is None else _descriptor_path(dir_fd), path)
        return self._walk(self.shown(path), follow, _MOST_LINKS)

    def _walk(self, path: str, follow: bool, links_left: int) -> str:
        given, name = os.path.split(path)
        if given == path:
            return path
        if (folder := self._folders.get(given)) is None:
            folder = self._walk(given, True, links_left)
            if (kind := file_kind(self.place(folder))) == stat.S_IFDIR:
                self._folders[given] = folder
            elif name == ".." or (name and kind == stat.S_IFREG):
                raise os_error(errno.ENOTDIR if kind else errno.ENOENT)
        if name in ("", ".", ".."):
            return os.path.dirname(folder) if name == ".." else folder
        path = os.path.join(folder, name)
        if not follow or path.startswith(_KERNEL_FOLDERS) or not (target := _link_target(self.place(path))):
            return path
        if not links_left:
            raise os_error(errno.ELOOP)
        return self._walk(os.path.join(folder, target), True, links_left - 1)

    def shown(self, place: str) -> str:
        return place[len(self._root) :] if place.startswith(self._root + os.sep) else place

    def held(self, path: str) -> str:
        return self._root + (path if os.name == "posix" else os.sep + path.replace(":", ""))

    def place(self, path: str) -> str:
        held = self.held(path)
        if not disk.access(held, os.F_OK) and not self._hidden:
            return path
        kind = file_kind(held)
        if kind == stat.S_IFLNK and _POINTER in (target := disk.readlink(held)):
            return str(os.path.normpath(target))
        shows_through = not kind or kind == stat.S_IFDIR == file_kind(path)
        return path if shows_through and not self._is_hidden(path) else held

    def names(self, path: str) -> list[str]:
        names = disk.listdir(self.place(path))
        with suppress(OSError):
            names += disk.listdir(self.held(path))
        return [name for name in dict.fromkeys(names) if file_kind(self.place(os.path.join(path, name)))]

    def is_changed(self, path: str) -> bool:
        """Of a folder: anything in it."""
        return bool(file_kind(self.held(path))) or self._is_hidden(path)

    def _is_hidden(self, path: str) -> bool:
        while path and path not in self._hidden:
            path = path.rpartition(os.sep)[0]
        return bool(path)

    def _catch_up(self) -> None:
        with disk.FileIO(self._list) as file:
            start = file.seek(self._read_to)
            whole = file.read().rpartition(b"\0")[0]
        self._hidden.update(os.fsdecode(whole).split("\0"))
        self._folders, self._read_to = {}, start + len(whole) + bool(whole)

    # Changing

    def is_free(self, place: str) -> bool:
        """Whether it may really be changed."""
        if (place + os.sep).startswith((self.scratch + os.sep, *_KERNEL_FOLDERS)):
            return True
        return self.caches.is_being_filled(place) and self.place(place) == place

    def to_create(self, path: str) -> str:
        if file_kind(self.place(path)):
            raise os_error(errno.EEXIST)
        return self._prepare(path)

    def to_write(self, path: str, keeps_content: bool = True) -> str:
        before = self.place(path)
        if (kind := file_kind(before)) == stat.S_IFLNK and not path.startswith(_KERNEL_FOLDERS):
            raise os_error(errno.ELOOP)
        if kind not in (0, stat.S_IFREG, stat.S_IFDIR):
            return before  # A device or a pipe.
        if kind == stat.S_IFREG and not disk.access(before, os.W_OK):
            raise os_error(errno.EACCES)
        return self.to_change(path, keeps_content)

    def to_change(self, path: str, keeps_content: bool = True) -> str:
        """A place of the command's own, with what the path has."""
        before, place = self.place(path), self._prepare(path)
        if place != path and file_kind(before) == stat.S_IFDIR:
            self._make_folders(place)
        elif place != path:
            self._report(path, "written")
            if before != place and file_kind(before) == stat.S_IFREG:
                self._copy(before, place, keeps_content)
                self.hide(path)
            else:
                self.take_over(path)
        return place

    def remove(self, path: str, is_folder: bool) -> None:
        if stat.S_ISDIR(disk.lstat(self.place(path)).st_mode) != is_folder:
            raise os_error(errno.ENOTDIR if is_folder else errno.EISDIR)
        if is_folder and self.names(path):
            raise os_error(errno.ENOTEMPTY)
        if (place := self._prepare(path)) != path:
            self.hide(path)
            self._report(path, "removed")
        if file_kind(place):
            (disk.rmdir if is_folder else disk.unlink)(place)

    def move(self, source: str, target: str) -> None:
        disk.lstat(self.place(source))
        old, new = self.take_over(source), self.take_over(target)
        if new == target != old != source:
            self.fill(old)
        try:
            disk.replace(old, new)
        except OSError as error:
            if error.errno != errno.EXDEV or file_kind(old) != stat.S_IFREG:
                raise
            self._copy(old, new, keeps_content=True, replaces=True)
            disk.unlink(old)
        for path, place, action in ((source, old, "removed"), (target, new, "written")):
            if place != path:
                self.hide(path)
                self._report(path, action)

    def take_over(self, path: str) -> str:
        """Puts all that is at or below the path in one place, with links for the real files."""
        place = self._prepare(path)
        if place != path and file_kind(path) and not self._is_hidden(path):
            self._point_at(path)
            self.hide(path)
        return place

    def fill(self, place: str) -> None:
        """Replaces the links that stand for real files with copies, for code that would write through them."""
        if file_kind(place) == stat.S_IFDIR:
            for name in disk.listdir(place):
                self.fill(os.path.join(place, name))
        elif _POINTER in (target := _link_target(place)):
            self._copy(target, place, keeps_content=True)

    def hide(self, path: str) -> None:
        """Also tells every process that a link on some path may have changed."""
        with disk.FileIO(self._list, "a") as file:
            file.write(os.fsencode(path) + b"\0")
        self._catch_up()

    def _point_at(self, path: str) -> None:
        held, kind = self.held(path), file_kind(path)
        if kind == stat.S_IFDIR:
            self._make_folders(held)
            for child in (os.path.join(path, name) for name in disk.listdir(path)):
                if child not in self._hidden and child != self.scratch:
                    self._point_at(child)
        else:
            with suppress(FileExistsError):
                disk.symlink(_link_target(path) or _POINTER.join(os.path.split(path)), held)

    def _prepare(self, path: str) -> str:
        """Where a change to the path goes. Its folder is there."""
        folder = self.place(os.path.dirname(path))
        if not stat.S_ISDIR(disk.stat(folder).st_mode):
            raise os_error(errno.ENOTDIR)
        if not disk.access(folder, os.W_OK) and not file_kind(self.place(path)):
            raise os_error(errno.EACCES)
        place = path if self.is_free(path) else self.held(path)
        self._make_folders(os.path.dirname(place))
        return place

    def _make_folders(self, place: str) -> None:
        if not file_kind(place):
            self._make_folders(os.path.dirname(place))
            with suppress(FileExistsError):
                disk.mkdir(place)

    def _copy(self, source: str, place: str, keeps_content: bool, replaces: bool = False) -> None:
        """Whole or not at all. If two ranks copy a file at once, both get the first copy."""
        facts = disk.stat(source)
        if keeps_content and facts.st_size > shutil.disk_usage(self.scratch).free // 2:
            self._run.refuse(
                f"The command opens {source} to change it, and the temporary folder has no room for a copy. "
                "Open it for reading only, or set TMPDIR to a folder on a larger disk."
            )
        partial = f"{place if replaces else self._list}.{os.getpid()}.{threading.get_ident()}"
        with open(partial, "wb") as copy:
            if keeps_content:
                with disk.FileIO(source) as content:
                    shutil.copyfileobj(content, copy, 2**20)
        disk.chmod(partial, stat.S_IMODE(facts.st_mode))
        disk.utime(partial, ns=(facts.st_atime_ns, facts.st_mtime_ns))
        if replaces or _link_target(place):
            disk.replace(partial, place)
        else:
            with suppress(FileExistsError):
                disk.link(partial, place)
            disk.unlink(partial)

    def _report(self, path: str, action: str) -> None:
        if (record := HeldBack(path, action)) not in self._reported and not path.endswith(".lock"):
            self._reported.add(record)
            self._run.records.add(record)
