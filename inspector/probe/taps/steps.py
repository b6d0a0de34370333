"""The way of the data through `datasets`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from inspector.probe.records import (
    DataFiles,
)
from inspector.probe.state import RunState


class StepTap:
    def __init__(self, run: RunState) -> None:
        self._run = run
        run.patches.wrap("datasets.load:load_dataset", self._load)
        run.patches.wrap("datasets.load:load_from_disk", self._load)

    def _load(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        loaded = original(*args, **kwargs)
        named, rows = (it.get("train") if isinstance(it, Mapping) else it for it in (kwargs.get("data_files"), loaded))
        own = [str(name) for name in (named if isinstance(named, (list, tuple)) else [named]) if name]
        cached = [file["filename"] for file in getattr(rows, "cache_files", None) or []]
        self._run.records.add(
            DataFiles([*map(os.path.abspath, own if own and all(map(os.path.isfile, own)) else cached)])
        )
        return loaded
