"""Runs a cached map's function again: for the texts that it encodes, and to see whether the cache is still right."""

from __future__ import annotations

import os
import random
import sys
import warnings
from collections.abc import Iterator
from typing import Any

from inspector.core.provenance import StaleColumn
from inspector.probe.state import RunState
from inspector.probe.taps.lines import user_line
from inspector.probe.taps.texts import TextTap

_SAMPLE_ROWS, _COMPARED_ROWS = 32, 1000


class Replay:
    """It works in a forked copy of the process, so the real one stays as a warm cache leaves it."""

    def __init__(self, run: RunState, texts: TextTap, original: Any, settings: dict[str, Any], cached: Any) -> None:
        self._run, self._texts, self._map, self._cached = run, texts, original, cached
        self._dataset, self._settings, self._where = settings.pop("self"), settings, user_line()

    def start(self, most_rows: int) -> None:
        if not hasattr(os, "fork") or int(os.environ.get("LOCAL_RANK", 0)) > 0:
            return
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            child = os.fork()
        if child:
            os.waitpid(child, 0)
            return
        try:
            _isolate()
            self._replay(min(most_rows, len(self._dataset)))
        finally:
            os._exit(0)

    def _replay(self, rows: int) -> None:
        settings, size = self._settings, len(self._dataset)
        # A batched function's result may depend on which rows share a batch, and each worker has batches of its own.
        first_shard = -(-size // (settings.get("num_proc") or 1))
        batch_size = settings.get("batch_size", 1000) or size
        sample = min(first_shard, batch_size) if settings.get("batched") else min(size, _SAMPLE_ROWS)
        characters, chance = self._texts.characters, _random_state()
        fresh = self._mapped(sample)
        if self._texts.characters > characters and rows > sample:  # Only a function that encodes is worth more.
            whole = self._mapped(rows)
            if not settings.get("batched") or first_shard == rows == size:
                fresh, sample = whole, rows
        stale = [*self._differences(fresh, self._cached)]
        if stale and chance == _random_state() and not [*self._differences(self._mapped(sample), fresh)]:
            for column in stale:
                self._run.records.add(column)

    def _mapped(self, rows: int) -> Any:
        name = f"replay-{os.urandom(8).hex()}"
        unseen = {"cache_file_name": str(self._run.folder / f"{name}.arrow"), "new_fingerprint": name}
        settings = {
            **self._settings,
            **unseen,
            "load_from_cache_file": False,
            "keep_in_memory": False,
            "num_proc": None,
        }
        return self._map(self._dataset.select(range(rows), keep_in_memory=True), **settings)

    def _differences(self, fresh: Any, cached: Any) -> Iterator[StaleColumn]:
        length = min(len(fresh), len(cached))
        for name in (name for name in fresh.column_names if name in cached.column_names):
            for start in range(0, length, _COMPARED_ROWS):
                size = min(_COMPARED_ROWS, length - start)
                old, new = (dataset.data.column(name).slice(start, size) for dataset in (cached, fresh))
                pairs = [] if old.equals(new) else zip(old.to_pylist(), new.to_pylist())
                if found := [*filter(None, (_first_change(*pair) for pair in pairs))]:
                    yield StaleColumn(name, *found[0], len(found), start + size, self._where)
                    break


def _first_change(old: Any, new: Any) -> tuple[Any, Any] | None:
    """The first text or list of ids that differs."""
    if isinstance(old, dict) and isinstance(new, dict):
        old, new = [*old.values()], [*map(new.get, old)]
    if type(old) is not type(new) or old == new or not isinstance(old, (str, list)):
        return None
    if isinstance(old, str) or all(isinstance(value, int) for value in (*old, *new)):
        return old, new
    return next(filter(None, map(_first_change, old, new)), None)


def _isolate() -> None:
    """What the function prints was printed when it was cached, and a service that it asks may charge for it."""

    def refuse_connections(event: str, _: Any) -> None:
        if event == "socket.connect":
            raise PermissionError("A cached step is repeated without the network.")

    sys.addaudithook(refuse_connections)
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    sys.stdout = sys.stderr = os.fdopen(1, "w")
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(1)  # The parent's threads are gone.


def _random_state() -> list[Any]:
    numpy, library = sys.modules.get("numpy"), sys.modules.get("torch")
    return [random.getstate(), numpy and numpy.random.get_state()[2], library and library.get_rng_state().tolist()]
