"""Does seeded series of file operations, each in the folder of its number, and prints what a program would see."""

import errno
import json
import os
import random
import shutil
import sys
from pathlib import Path

NAMES = ["a", "b", "d", "e", "d/a", "d/b", "d/e", "d/e/a", "e/a", "link", "to_d", "to_d/a", "d/../b", "new", "new/a"]


def make_originals(folder):
    (folder / "d" / "e").mkdir(parents=True)
    (folder / "e").mkdir()
    for name in ("a", "b", "d/a", "d/e/a"):
        (folder / name).write_text(f"the original {name}")
    (folder / "link").symlink_to("d/a")
    (folder / "to_d").symlink_to("d")


def contents(folder):
    def of(entry):
        if entry.is_symlink():
            return ["link", Path(entry).is_dir(), str(Path(entry).readlink())]
        return contents(entry.path) if entry.is_dir() else [Path(entry).read_bytes().hex(), entry.stat().st_mode]

    with os.scandir(folder) as entries:
        return {entry.name: of(entry) for entry in entries}


def opened(path, mode):
    with Path(path).open(mode) as file:
        return file.name, file.write(mode) if mode != "r" else file.read()


def with_flags(path, flags):
    descriptor = os.open(path, os.O_WRONLY | flags, 0o640)
    os.write(descriptor, b"flags")
    os.close(descriptor)


def inside(folder):
    home = Path.cwd()
    os.chdir(folder)
    try:
        return opened("a", "a"), str(Path.cwd().relative_to(home)), sorted(os.listdir(".."))  # noqa: PTH208
    finally:
        os.chdir(home)


OF_ONE = [
    *(lambda path, mode=mode: opened(path, mode) for mode in ("r", "w", "a", "x", "r+", "w+")),
    *(lambda path, flags=flags: with_flags(path, flags) for flags in (0, os.O_CREAT, os.O_TRUNC, os.O_NOFOLLOW)),
    *(os.remove, os.rmdir, os.mkdir, os.makedirs, shutil.rmtree, os.path.exists, os.path.lexists, inside),
    lambda path: os.truncate(path, 4),
    lambda path: Path(path).touch(),
    lambda path: Path(path).chmod(0o750),
    lambda path: sorted(map(str, Path(path).glob("*"))),
    lambda path: os.path.relpath(os.path.realpath(path)),
]
OF_TWO = [os.rename, os.replace, shutil.move, shutil.copy2, shutil.copyfile, os.link, os.symlink]


def series(seed):
    chance = random.Random(seed)
    for _ in range(25):
        paths = [chance.choice(NAMES) for _ in range(chance.choice([1, 1, 2]))]
        operation = chance.choice(OF_ONE if len(paths) == 1 else OF_TWO)
        if operation is os.symlink:
            paths[0] = paths[0].replace("../", "")
        try:
            result = operation(*paths)
        except OSError as error:
            # Where an operation has two faults, systems differ in which they name.
            result = errno.errorcode.get(error.errno) if len(paths) == 1 else "failed"
        yield [operation.__name__, paths, result, contents(".")]


if __name__ == "__main__":
    for folder in sorted(Path(sys.argv[1]).absolute().iterdir()):
        os.chdir(folder)
        for step in series(int(folder.name)):
            print("SAW", folder.name, json.dumps(step, sort_keys=True))
