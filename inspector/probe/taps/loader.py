"""Finds the DataLoader whose batch the model got, and reads the rest of it."""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from types import SimpleNamespace
from typing import Any, NamedTuple

from inspector.probe.libraries import torch
from inspector.probe.records import MASK_NAMES, LoaderBatch, LoaderEnd
from inspector.probe.state import RunState
from inspector.probe.taps.calls import batch_layout, per_row_targets

_LAYOUT_NAMES = ("attention_mask", "position_ids", "packed_seq_lengths", "cu_seq_lens_q")


class Loaded(NamedTuple):
    iterator: Any
    indices: list[int] | None
    """Of its rows in the loader's dataset."""
    fields: dict[str, Any]
    """Copies of its tensors of whole numbers, by key or position."""


class Match(NamedTuple):
    """A loader's batch, and which of its fields the model got as ids."""

    batch: Loaded
    name: str

    @property
    def size(self) -> int | None:
        """Of the loader's dataset."""
        with suppress(TypeError, NotImplementedError):
            return len(self.batch.iterator._dataset)
        return None

    def tables(self, width: int | None = None) -> dict[str, list[list[int]]]:
        """Those with a row for each row of ids."""
        rows = len(_as_table(self.batch.fields[self.name]))
        tables = ((name, _as_table(field)) for name, field in self.batch.fields.items() if field.dim() in (2, 3))
        return {name: table[:, :width].tolist() for name, table in tables if len(table) == rows}

    @property
    def per_row(self) -> dict[str, list[int]]:
        return per_row_targets(self.batch.fields, self.batch.fields[self.name])

    def masks(self, width: int) -> dict[str, list[list[int]]]:
        fields, tables = self.batch.fields, self.tables(width)
        return {
            name: tables[name]
            for name in MASK_NAMES
            if name in tables and fields[name].shape == fields[self.name].shape
        }


class LoaderTap:
    def __init__(self, run: RunState) -> None:
        self._run = run
        self._batches: deque[Loaded] = deque(maxlen=1024)
        self._taken: set[int] = set()
        self._has_lost_rows = False
        self._indices: weakref.WeakKeyDictionary[Any, deque[Any]] = weakref.WeakKeyDictionary()
        run.patches.wrap("torch.utils.data.dataloader:_BaseDataLoaderIter.__next__", self._next_batch)
        run.patches.wrap("torch.utils.data.dataloader:_BaseDataLoaderIter._next_index", self._next_index)

    @property
    def has_batches(self) -> bool:
        return bool(self._batches)

    def _next_index(self, original: Any, iterator: Any) -> Any:
        """Workers are given their rows' numbers well before the batch comes back."""
        indices = original(iterator)
        self._indices.setdefault(iterator, deque()).append(indices)
        return indices

    def _next_batch(self, original: Any, iterator: Any) -> Any:
        batch = original(iterator)
        waiting = self._indices.get(iterator)
        indices = waiting.popleft() if waiting else None
        indices = indices if isinstance(indices, list) else [indices]
        is_numbered = all(isinstance(index, int) for index in indices)
        self._batches.append(Loaded(iterator, indices if is_numbered else None, dict(_fields(batch))))
        return batch

    def find(self, ids: Any) -> Match | None:
        """A loop that shifts by itself drops the last id. Of batches with equal ids, each is found in its turn."""
        width = ids.shape[1]
        for batch in sorted(self._batches, key=lambda batch: id(batch) in self._taken):
            for name in sorted(batch.fields, key=lambda name: name != "input_ids"):
                table = _as_table(batch.fields[name])
                if table.shape[1] - width in (0, 1) and torch.equal(table[:, :width], ids.long()):
                    self._taken.add(id(batch))
                    return Match(batch, name)
        return None

    def read_rest(self, match: Match, attention: list[list[int]] | None, most_rows: int) -> None:
        """Records the batches of the match's loader, from its first. `attention` is the mask that the model got."""
        iterator, rows, outcome, error = match.batch.iterator, 0, "whole", None
        mask_name = _attention_field(match, attention)
        try:
            for batch in self._whole_pass(iterator, match.size):
                if rows >= most_rows:
                    outcome = "limit"
                    break
                record = _batch_record(Match(batch, match.name), mask_name)
                self._run.records.add(record)
                rows += len(record.indices or record.tables[match.name])
        except KeyboardInterrupt:
            outcome = "interrupted"
        except Exception as problem:  # The user's own dataset and collator run here.
            outcome, error = "failed", f"{type(problem).__name__}: {problem}"[:500]
        if outcome == "whole" and self._has_lost_rows:
            outcome = "partial"
        self._run.records.add(LoaderEnd(outcome, error))

    def _whole_pass(self, iterator: Any, size: int | None) -> Iterator[Loaded]:
        """It ends when each row has come once, since a sampler may go on for ever."""
        waiting = deque(batch for batch in self._batches if batch.iterator is iterator)
        self._has_lost_rows = len(waiting) < iterator._num_yielded
        seen: set[int] = set()
        batch_size = 0
        while len(seen) != size or not seen:
            if not waiting and next(iterator, self) is self:
                break
            batch = waiting.popleft() if waiting else self._batches.pop()
            seen.update(batch.indices or ())
            batch_size = max(batch_size, len(batch.indices or ()))
            yield batch
        if iterator._drop_last or getattr(iterator._index_sampler, "drop_last", False):
            # Under shuffling, the rows that this pass leaves out are trained in the next.
            if size and 0 < size - len(seen) < batch_size:
                left = [index for index in range(size) if index not in seen]
                yield Loaded(iterator, left, dict(_fields(iterator._collate_fn([iterator._dataset[i] for i in left]))))
            elif len(seen) != size:
                self._has_lost_rows = True


def _fields(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, torch.Tensor):
        if value.dim() == 4 and name == "attention_mask":
            yield name, value
        elif value.numel() and (not value.is_floating_point() or (value.dim() == 2 and "mask" in name)):
            yield name, value.long().cpu().clone()
    elif isinstance(value, (Mapping, list, tuple)):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value[:8]):
            yield from _fields(item, f"{name}.{key}" if name else str(key))


def _as_table(field: Any) -> Any:
    """The choices of a question are rows of their own to the model."""
    return field.reshape(-1, field.shape[-1] if field.dim() else 1)


def _attention_field(match: Match, attention: list[list[int]] | None) -> str | None:
    if attention is None:
        return None
    if (usual := match.name.replace("input_ids", "attention_mask")) != match.name and usual in match.batch.fields:
        return usual
    if "attention_mask" in match.batch.fields:
        return "attention_mask"
    return next((name for name, table in match.tables(len(attention[0])).items() if table == attention), None)


def _batch_record(match: Match, mask_name: str | None) -> LoaderBatch:
    fields = match.batch.fields
    named = {name: fields.get((mask_name or "") if name == "attention_mask" else name) for name in _LAYOUT_NAMES}
    named = {name: _as_table(it) if it is not None and it.dim() == 3 else it for name, it in named.items()}
    layout = batch_layout([SimpleNamespace(named=named)], _as_table(fields[match.name]).shape)
    tables = {name: table for name, table in match.tables().items() if name not in (mask_name, "position_ids")}
    return LoaderBatch(match.batch.indices, tables, **layout, per_row=match.per_row)
