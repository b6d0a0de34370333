"""Tells the page when files that it names have changed on disk, so that it shows no verdict on their old content."""

import hashlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from inspector.core.access import Access
from inspector.core.errors import InspectorError
from inspector.dataset.sources import open_data
from inspector.engines.sources import Files, portable_source, resolve


def stamp_files(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    """Of a `tokenizer`, a `dataset` or a `file`: a text that changes when they do. Nothing is downloaded."""
    describe = {"tokenizer": _tokenizer, "dataset": _dataset}.get(str(data.get("kind")), file_stamp)
    try:
        state = describe(str(data.get("source")), access)
    except (InspectorError, OSError):
        return {"stamp": "unreadable"}
    return {"stamp": hashlib.sha256(ascii(state).encode()).hexdigest()[:16]}


def file_stamp(typed: str, access: Access) -> object:
    with suppress(OSError, ValueError, RuntimeError):
        return _versions([Path(typed.strip().strip("\"'")).expanduser()]) if access.policy.reads_paths else None
    return None


def _tokenizer(typed: str, access: Access) -> object:
    if not access.policy.reads_paths or portable_source(typed, access) == typed:
        return None
    source = resolve(typed, access)
    folder = source.folder if isinstance(source, Files) else None
    return source.fingerprint(), _versions(sorted(folder.glob("*.safetensors")) if folder else [])


def _dataset(path: str, access: Access) -> object:
    return _versions(shard.path for shard in open_data(path, access).shards)


def _versions(paths: Iterable[Path]) -> tuple[tuple[Path, int, int], ...]:
    return tuple((path, (stat := path.stat()).st_size, stat.st_mtime_ns) for path in paths)
