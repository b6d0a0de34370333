"""What the run's DataLoader says of its own batches."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping
from typing import Any

from inspector.probe.libraries import (
    is_table,
    torch,
)
from inspector.probe.records import (
    MASK_NAMES,
)
from inspector.probe.state import RunState


class LoaderTap:
    def __init__(self, run: RunState) -> None:
        self._batches: deque[dict[str, Any]] = deque(maxlen=1024)
        run.patches.wrap("torch.utils.data.dataloader:_BaseDataLoaderIter.__next__", self._next_batch)

    def _next_batch(self, original: Any, loader: Any) -> Any:
        batch = original(loader)
        if isinstance(batch, Mapping) and is_table(ids := batch.get("input_ids")):
            masks = {name: batch.get(name) for name in MASK_NAMES}
            masks = {name: mask for name, mask in masks.items() if getattr(mask, "shape", None) == ids.shape}
            if masks:
                self._batches.append({name: it.long().cpu().clone() for name, it in {"ids": ids, **masks}.items()})
        return batch

    def masks_of(self, ids: Any) -> dict[str, Any]:
        """Of the DataLoader's batch that has these ids. A loop that shifts by itself drops the last one."""
        width = ids.shape[1]
        for at, batch in enumerate(self._batches):
            if batch["ids"].shape[1] - width in (0, 1) and torch.equal(batch["ids"][:, :width], ids.long()):
                del self._batches[at]
                return {name: mask[:, :width].tolist() for name, mask in batch.items() if name != "ids"}
        return {}
