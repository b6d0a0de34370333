"""Files of bare ids: `.npy`, flat `.bin`, and Megatron's `.bin` with its `.idx`. Only a window is mapped at a time."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inspector.core.controls import UNDER_READING, worded
from inspector.core.engine import MOST_IDS
from inspector.core.errors import InspectorError

SUFFIXES = (".bin", ".npy", ".idx")
DTYPES = ("uint16", "uint32", "int32", "int64")
Ids = NDArray[np.integer[Any]]
_WINDOW, _GLANCE, _FEWEST_TO_TELL = 1 << 22, 1 << 16, 16
_INDEX_HEAD = struct.Struct("<9sQBQQ")
_INDEX_MARK, _INDEX_TYPES = b"MMIDIDX\0\0", {1: "u1", 2: "i1", 3: "<i2", 4: "<i4", 5: "<i8", 8: "<u2"}
# llm.c begins its files with 256 numbers, of which the first tells the type.
_HEADED_TYPES, _HEAD_BYTES = {20240520: "<u2", 20240801: "<u4"}, 1024


@dataclass(frozen=True, eq=False)
class TokenArray:
    path: Path
    dtype: np.dtype[Any]
    offset: int
    length: int
    row_starts: Ids | None = None
    """Where the file itself has rows: an index, or a second axis."""

    def read(self, start: int, stop: int) -> Ids:
        return np.memmap(self.path, self.dtype, "r", self.offset + start * self.dtype.itemsize, stop - start)

    def windows(self) -> Iterator[tuple[int, Ids]]:
        return ((at, self.read(at, min(at + _WINDOW, self.length))) for at in range(0, self.length, _WINDOW))


def open_array(path: Path, told: str | None) -> TokenArray:
    if told is not None and told not in DTYPES:
        raise InspectorError(f"Unknown dtype {told!r}. Give one of {', '.join(DTYPES)}.")
    try:
        found = _self_described(path)
        if found and told and found.dtype.itemsize != np.dtype(told).itemsize:
            way = worded(command="Leave out --dtype", page=f"Leave the type of the ids open, {UNDER_READING}")
            raise InspectorError(f"{path.name} says that it holds {found.dtype.name}, not {told}. {way}.")
        found = found or _flat(path, np.dtype(told or _evident_type(path)), 0)
    except OSError as error:
        raise InspectorError(f"Cannot read {path.name}: {error.strerror}.") from error
    if not found.length:
        raise InspectorError(f"{path.name} holds no ids.")
    return found


def _self_described(path: Path) -> TokenArray | None:
    with path.open("rb") as file:
        head = file.read(32)
    if head.startswith(np.lib.format.MAGIC_PREFIX):
        return _numpy(path)
    if (index := path.with_suffix(".idx")).is_file():
        return _indexed(path, index)
    if head.startswith((b"PK\x03\x04", b"version https://git-lfs")):
        kind = "a file of torch or a zip archive" if head.startswith(b"PK") else "a Git LFS pointer"
        raise InspectorError(f"{path.name} is {kind}, and no file of ids. Save the ids with `numpy.save`.")
    headed = _HEADED_TYPES.get(int.from_bytes(head[:4], "little"))
    return _flat(path, np.dtype(headed), _HEAD_BYTES) if headed else None


def _flat(path: Path, dtype: np.dtype[Any], offset: int) -> TokenArray:
    length, rest = divmod(max(path.stat().st_size - offset, 0), dtype.itemsize)
    if rest:
        other = worded(command="of another --dtype", page=f"of another type, which you choose {UNDER_READING}")
        raise InspectorError(f"{path.name} ends in the middle of a {dtype.name}. It is cut short, or {other}.")
    return TokenArray(path, dtype, offset, length)


def _evident_type(path: Path) -> str:
    """Wide ids are small numbers with zeros between them. Two narrow ids, read as one, are past any vocabulary."""
    size = path.stat().st_size
    if size % 4 or not size:
        return "uint16"
    wide = np.fromfile(path, "<i4", _GLANCE)
    is_id = (wide >= -100) & (wide < MOST_IDS)
    is_telling = len(wide) >= _FEWEST_TO_TELL and len(np.unique(wide)) > 2
    if is_telling and is_id.all():
        return "int64" if not size % 8 and np.isin(wide[1::2], (0, -1)).all() else "int32"
    if is_telling and (~is_id).sum() > np.count_nonzero(wide) / 4:
        return "uint16"
    place = worded(command=": --dtype", page=f" {UNDER_READING}:")
    raise InspectorError(
        f"{path.name} does not show how wide its ids are. Give the type that it was written with{place} uint16, "
        "uint32 or int32."
    )


def _numpy(path: Path) -> TokenArray:
    try:
        array = np.load(path, mmap_mode="r")
    except (ValueError, EOFError) as error:
        raise InspectorError(f"{path.name} is not a whole array of numbers ({error}). Save the ids again.") from None
    if array.dtype.kind not in "iu" or array.ndim not in (1, 2) or not array.flags.c_contiguous:
        raise InspectorError(
            f"{path.name} holds {array.dtype.name} in the shape {array.shape}. Ids are whole numbers, in one row or in "
            "a table that is stored row by row."
        )
    starts = np.arange(0, array.size, max(array.shape[1], 1)) if array.ndim == 2 else None
    return TokenArray(path, array.dtype, array.offset, array.size, starts)


def _indexed(path: Path, index: Path) -> TokenArray:
    """After its head, the index has each sequence's length and place, then the first sequence of each document."""
    with index.open("rb") as file:
        mark, _, code, sequences, documents = _INDEX_HEAD.unpack(file.read(_INDEX_HEAD.size).ljust(_INDEX_HEAD.size))
        is_whole = index.stat().st_size >= _INDEX_HEAD.size + 12 * sequences + 8 * documents
        if mark != _INDEX_MARK or code not in _INDEX_TYPES or not is_whole:
            raise InspectorError(f"{index.name} is not a whole Megatron index. Move it away to read {path.name} alone.")
        lengths, places, firsts = (
            np.fromfile(file, *it) for it in (("<i4", sequences), ("<i8", sequences), ("<i8", documents))
        )
    found = _flat(path, np.dtype(_INDEX_TYPES[code]), 0)
    starts = places // found.dtype.itemsize
    if int(lengths.sum()) != found.length or (np.diff(starts, append=found.length) != lengths).any():
        raise InspectorError(
            f"{index.name} lists {int(lengths.sum()):,} ids and {path.name} holds {found.length:,}, or elsewhere. "
            "The two are not of one run of the preprocessing."
        )
    return replace(found, row_starts=starts[firsts[(firsts >= 0) & (firsts < sequences)]])
