"""The way of the data through `datasets`: each load, map and filter, with its rows in and out."""

from __future__ import annotations

import functools
import inspect
import os
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from inspector.core.provenance import DataStep
from inspector.probe.libraries import loaded_class
from inspector.probe.records import DataFiles, EmptyUsed
from inspector.probe.state import RunState
from inspector.probe.taps.lines import user_line
from inspector.probe.taps.replay import Replay
from inspector.probe.taps.texts import TextTap

_LOADERS = ("from_dict", "from_list", "from_pandas", "from_json", "from_csv", "from_parquet", "from_generator")
_USERS_OF_ROWS = (
    "datasets.arrow_dataset:Dataset.__iter__",
    "datasets.arrow_dataset:Dataset.__getitem__",
    "torch.utils.data.dataloader:DataLoader.__init__",
    "transformers.trainer:Trainer.__init__",
)
_CLOCK_TICK = 0.02
"""A file's time lags behind the clock by up to this."""


class StepTap:
    def __init__(self, run: RunState, texts: TextTap, most_rows: int) -> None:
        self._run, self._texts, self._most_rows = run, texts, most_rows
        self._thread = threading.local()
        self._has_emptied = False
        targets = {f"datasets.arrow_dataset:Dataset.{name}": "load" for name in _LOADERS}
        targets.update({"datasets.load:load_dataset": "load", "datasets.load:load_from_disk": "load"})
        for kind in ("map", "filter"):
            targets[f"datasets.arrow_dataset:Dataset.{kind}"] = kind
            targets[f"datasets.iterable_dataset:IterableDataset.{kind}"] = kind
        for target, kind in targets.items():
            run.patches.wrap(target, functools.partial(self._step, kind))

    def _step(self, kind: str, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        if getattr(self._thread, "is_inside", False):  # A filter is a map, and one loader calls another.
            return original(*args, **kwargs)
        self._thread.is_inside, started = True, time.time() - _CLOCK_TICK
        try:
            result = original(*args, **kwargs)
            if kind == "load":
                self._loaded(result, kwargs.get("data_files"))
                return result
            old_files = set(_cache_files(args[0]))
            files = [file for file in _cache_files(result) if file not in old_files]
            is_cached = bool(files) and all(Path(file).stat().st_mtime < started for file in files)
            self._add(kind, getattr(result, "split", None), _size(args[0]), result, is_cached)
            if is_cached and kind == "map":
                settings = inspect.signature(original).bind(*args, **kwargs).arguments
                Replay(self._run, self._texts, original, settings, result).start(self._most_rows)
            return result
        finally:
            self._thread.is_inside = False

    def _loaded(self, loaded: Any, data_files: Any) -> None:
        for split, rows in (
            loaded.items() if isinstance(loaded, Mapping) else [(getattr(loaded, "split", None), loaded)]
        ):
            self._add("load", split, None, rows, is_cached=False)
        named, rows = (it.get("train") if isinstance(it, Mapping) else it for it in (data_files, loaded))
        own = [str(name) for name in (named if isinstance(named, (list, tuple)) else [named]) if name]
        files = own if own and all(map(os.path.isfile, own)) else _cache_files(rows)
        self._run.records.add(DataFiles([*map(os.path.abspath, files)]))

    def _add(self, kind: str, split: Any, rows_in: int | None, result: Any, is_cached: bool) -> None:
        rows_out = _size(result)
        self._run.records.add(DataStep(kind, split and str(split)[:200], rows_in, rows_out, is_cached, user_line()))
        if rows_out == 0 and not self._has_emptied:
            # A filter that looks for bad rows finds none either. The difference is that nothing reads its result.
            self._has_emptied = True
            for target in _USERS_OF_ROWS:
                self._run.patches.wrap(target, self._use)

    def _use(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        if any(_size(value) == 0 for value in (*args, kwargs.get("dataset"), kwargs.get("train_dataset"))):
            self._run.records.add(EmptyUsed())
        return original(*args, **kwargs)


def _size(dataset: Any) -> int | None:
    """None for a stream."""
    return len(dataset) if isinstance(dataset, loaded_class("datasets.arrow_dataset", "Dataset")) else None


def _cache_files(dataset: Any) -> list[str]:
    return [file["filename"] for file in getattr(dataset, "cache_files", None) or []]
