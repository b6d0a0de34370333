"""Tells the page when files that it names have changed on disk, so that it shows no verdict on their old content."""

import hashlib
from collections.abc import Mapping
from typing import Any

from inspector.core.access import Access
from inspector.core.errors import InspectorError
from inspector.dataset.sources import open_data
from inspector.engines.sources import portable_source, resolve


def stamp_files(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    """Of a `tokenizer` or a `dataset`: a text that changes when its files do. Nothing is downloaded."""
    try:
        state = _dataset(str(data["dataset"]), access) if "dataset" in data else _tokenizer(data, access)
    except (InspectorError, OSError):
        return {"stamp": "unreadable"}
    return {"stamp": hashlib.sha256(ascii(state).encode()).hexdigest()[:16]}


def _tokenizer(data: Mapping[str, Any], access: Access) -> object:
    source = str(data.get("tokenizer"))
    is_on_disk = not access.public and portable_source(source, access) != source
    return is_on_disk and resolve(source, access).fingerprint()


def _dataset(path: str, access: Access) -> object:
    stats = [(shard.path, shard.path.stat()) for shard in open_data(path, access).shards]
    return [(file, stat.st_size, stat.st_mtime_ns) for file, stat in stats]
