"""Tells untrained rows from trained ones, holding one block of the table in memory at a time.

Distances are in units of the typical row's distance from the table's mean. As measured on real models:

    to the nearest row    SmolLM2's reserved markers 0.00, and the base model's ChatML markers 0.02 to 0.03
                          the same markers after instruction tuning 0.17 to 0.20; ordinary tokens above 0.3
    within a crowd        T5's spare sentinels 0.04, GPT-2's unseen bytes 0.07, BERT's [unused] pieces 0.16
"""

from collections.abc import Callable, Collection, Iterator
from typing import IO

import numpy as np
from numpy.typing import NDArray

from inspector.core.weights import Cause
from inspector.engines.weights.tensors import ITEM_BYTES, Tensor, UnreadWeights

Floats = NDArray[np.floating]
Ids = NDArray[np.intp]

_NEAR = 0.05
# Rows that kept their random start lie further apart, but all equally far from each other.
_CROWD_NEAR, _CROWD_SIZE, _CROWD_EVENNESS = 0.25, 10, 1.25
_BLOCK_ITEMS = 2_000_000
_SAMPLED_ROWS, _COMPARED_COLUMNS = 8192, 512
_NEAREST_TO_MEAN, _SHORTEST, _MOST_MARKERS_TO_COMPARE_WITH = 2500, 500, 3000


def measured(tensor: Tensor, markers: Collection[int], size: int) -> tuple[Floats, dict[int, Cause]]:
    """Each row's norm, and the untrained rows. `size` is the tokenizer's: rows past it were never used."""
    with tensor.opened() as (file, start), np.errstate(all="ignore"):
        rows = _Rows(tensor, file, start)
        sample = _spread(np.arange(rows.count), _SAMPLED_ROWS)
        mean = np.sum([_finite(block).sum(0) for block in rows.chosen(sample)], axis=0) / len(sample)
        lengths = [(_lengths(block), _lengths(block - mean)) for block in rows.all()]
        norms, distances = (np.concatenate(part) for part in zip(*lengths, strict=True))
        is_broken = ~np.isfinite(norms)
        norms, distances = _finite(norms), _finite(distances)
        # In a narrow table, such as a toy model's, rows lie close by chance.
        by_chance = (0.001 / rows.count) ** (1 / rows.width)
        near = min(_NEAR, by_chance)
        reserved = np.array(sorted(token for token in markers if token < rows.count), np.intp)
        columns = _spread(np.arange(rows.width), _COMPARED_COLUMNS)
        sampled = [_lengths(_finite(block - mean)[:, columns]) for block in rows.chosen(sample)]
        unit = np.median(np.concatenate(sampled))

        def points(ids: Ids) -> Iterator[Floats]:
            return (_finite((block - mean)[:, columns] / unit).astype(np.float64) for block in rows.chosen(ids))

        others = _suspects(norms, distances, reserved, size)
        found: dict[Cause, Ids] = {
            "alike": _alike(points, reserved, others, near, min(_CROWD_NEAR, by_chance)),
            "mean": np.flatnonzero(distances <= near * np.median(distances)),
            "zero": np.flatnonzero(norms <= near * np.median(norms)),
            "broken": np.flatnonzero(is_broken),
        }
    return norms, dict(sorted({int(token): cause for cause, ids in found.items() for token in ids}.items()))


class _Rows:
    def __init__(self, tensor: Tensor, file: IO[bytes], start: int) -> None:
        self.count, self.width = tensor.shape
        self._tensor, self._file, self._start = tensor, file, start
        self._row_bytes = self.width * ITEM_BYTES[tensor.dtype]
        self._step = max(1, min(_BLOCK_ITEMS // self.width, 65_536))

    def all(self) -> Iterator[Floats]:
        for first in range(0, self.count, self._step):
            yield self._decoded(self._read(first, min(self._step, self.count - first)))

    def chosen(self, ids: Ids) -> Iterator[Floats]:
        step = min(self._step, 512)
        for first in range(0, len(ids), step):
            yield self._decoded(b"".join(self._read(int(row), 1) for row in ids[first : first + step]))

    def _read(self, first: int, count: int) -> bytes:
        self._file.seek(self._start + first * self._row_bytes)
        if len(data := self._file.read(count * self._row_bytes)) < count * self._row_bytes:
            raise UnreadWeights(f"{self._tensor.file} is cut off")
        return data

    def _decoded(self, data: bytes) -> Floats:
        if self._tensor.dtype == "BF16":  # The upper half of a float32.
            values = (np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32)
        else:
            values = np.frombuffer(data, f"<f{ITEM_BYTES[self._tensor.dtype]}").astype(np.float32)
        return values.reshape(-1, self.width)


def _suspects(norms: Floats, distances: Floats, reserved: Ids, size: int) -> Ids:
    """Comparing every row with every other would take minutes. Untrained ones are among these."""
    copies = np.flatnonzero(np.isin(distances, distances[reserved]))
    parts = [np.argsort(distances)[:_NEAREST_TO_MEAN], np.argsort(norms)[:_SHORTEST]]
    parts += [_spread(ids, _SHORTEST) for ids in (np.setdiff1d(copies, reserved), np.arange(size, len(norms)))]
    return np.setdiff1d(np.concatenate(parts), reserved)


def _alike(
    points: Callable[[Ids], Iterator[Floats]], reserved: Ids, others: Ids, near: float, crowd_near: float
) -> Ids:
    compared = np.union1d(others, _spread(reserved, _MOST_MARKERS_TO_COMPARE_WITH))
    judged, targets = np.union1d(others, reserved), np.concatenate([*points(compared)])
    squares, done, nearest, neighbours = (targets**2).sum(1), 0, [], []
    for block in points(judged):
        apart = (block**2).sum(1)[:, None] + squares - 2 * block @ targets.T
        apart[judged[done : done + len(block), None] == compared] = np.inf
        neighbours.append(compared[apart.argmin(1)])
        apart = np.pad(apart, ((0, 0), (0, _CROWD_SIZE)), constant_values=np.inf)
        nearest.append(np.sort(np.partition(apart, _CROWD_SIZE)[:, :_CROWD_SIZE]).clip(0) ** 0.5)
        done += len(block)
    first, second, *_, last = np.concatenate(nearest).T
    # A marker that training has moved out of a crowd is further from it than its members are from each other.
    spacing = np.minimum(first, first[np.searchsorted(judged, np.concatenate(neighbours))])
    is_in_crowd = (last < crowd_near) & (last <= _CROWD_EVENNESS * spacing)
    # An ordinary piece with one twin is what a new marker was copied from.
    return np.compress(is_in_crowd | (np.where(np.isin(judged, reserved), first, second) < near), judged)


def _spread(ids: Ids, most: int) -> Ids:
    return ids[:: -(-len(ids) // most) or 1]


def _lengths(block: Floats) -> Floats:
    lengths: Floats = np.sqrt(np.einsum("ij,ij->i", block, block))
    return lengths


def _finite(values: Floats) -> Floats:
    return np.nan_to_num(values, posinf=0, neginf=0)
