"""Keeps a folder of cached or uploaded files within its bounds."""

import math
import shutil
import time
from contextlib import suppress
from pathlib import Path


def trim(folder: Path, most_bytes: float, idle_seconds: float = math.inf) -> bool:
    """Deletes whole entries: the idle ones, then the oldest until the rest fit. Says whether any went."""
    entries = sorted((*_age_and_size(entry), entry) for entry in folder.glob("*"))
    kept, has_deleted = 0, False
    for age, size, entry in entries:
        if age <= idle_seconds and kept + size <= most_bytes:
            kept += size
            continue
        has_deleted = True
        if entry.is_dir():
            shutil.rmtree(entry, ignore_errors=True)
        else:
            entry.unlink(missing_ok=True)
    return has_deleted


def _age_and_size(entry: Path) -> tuple[float, int]:
    changed, size = 0.0, 0
    # Other threads add and move files meanwhile.
    with suppress(FileNotFoundError):
        for stat in (path.lstat() for path in (entry, *entry.rglob("*"))):
            changed, size = max(changed, stat.st_mtime), size + stat.st_size
        return time.time() - changed, size
    return 0, size
