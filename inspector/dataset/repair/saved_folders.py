"""Writes a folder as `save_to_disk` does, around the one Arrow file that holds the repaired rows."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from inspector.core.errors import InspectorError
from inspector.dataset.sources import Data

_SHARD = "data-00000-of-00001.arrow"


def is_saved(data: Data) -> bool:
    return data.is_folder and data.folder is None and (data.shards[0].path.parent / "state.json").is_file()


def check(target: Path, data: Data) -> None:
    if os.path.lexists(target):
        raise InspectorError(f"{target} exists, and a repair replaces no folder. Remove it, or choose another name.")
    if target.resolve().is_relative_to(_top(data)):
        raise InspectorError(f"{target.name} would become a part of the data's folder. Write it elsewhere.")


@contextmanager
def draft(target: Path, data: Data) -> Iterator[Path]:
    """Gives the Arrow file to write. Other splits are copied, and the caches that `map` leaves are not."""
    top, split = _top(data), data.shards[0].path.parent.resolve()
    replaced = {shard.path.resolve() for shard in data.shards}

    def left_out(folder: str, names: list[str]) -> list[str]:
        return [name for name in names if name.startswith("cache-") or Path(folder, name).resolve() in replaced]

    try:
        with TemporaryDirectory(prefix=".inspector-", dir=target.parent) as scratch:
            copy = Path(shutil.copytree(top, Path(scratch, "copy"), ignore=left_out, copy_function=shutil.copyfile))
            yield (shard := copy / split.relative_to(top) / _SHARD)
            state = json.loads(shard.with_name("state.json").read_bytes())
            with shard.open("rb") as file:  # `datasets` would take the old rows' caches for these rows'.
                state["_fingerprint"] = hashlib.file_digest(file, "sha256").hexdigest()[:16]
            shard.with_name("state.json").write_text(json.dumps(state | {"_data_files": [{"filename": _SHARD}]}))
            copy.rename(target)
    except OSError as error:
        raise InspectorError(f"Cannot write {target}: {error.strerror or error}.") from error


def _top(data: Data) -> Path:
    split = data.shards[0].path.parent.resolve()
    return split.parent if data.name == split.parent.name and (split.parent / "dataset_dict.json").is_file() else split
