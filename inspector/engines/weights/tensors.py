"""Finds tensors in safetensors files, here or on the Hub, by their headers alone."""

import re
import struct
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from inspector.core.access import MB
from inspector.core.errors import InspectorError
from inspector.core.files import parse_json
from inspector.engines import stored
from inspector.engines.formats import check_whole

if TYPE_CHECKING:
    from inspector.engines.hub import Repo

ITEM_BYTES = {"F64": 8, "F32": 4, "F16": 2, "BF16": 2}
_INDEX = "model.safetensors.index.json"
_MOST_HEADER_BYTES = 30 * MB
_REQUEST_BYTES = 32 * MB


class UnreadWeights(InspectorError):
    """Its message is a clause: the reason."""


class ModelFolder(NamedTuple):
    """A model's folder. For a repo, that is its folder in the Hub's cache, which need not hold the weights."""

    name: str
    folder: Path
    repo: "Repo | None" = None

    def file_names(self) -> list[str]:
        paths = [self.repo.snapshot / name for name in self.repo.file_names()] if self.repo else self.folder.iterdir()
        return sorted(path.name for path in paths if path.parent == self.folder and not path.name.startswith("."))

    def version(self, name: str) -> Hashable:
        if self.repo:
            return self.folder / name
        stat = (self.folder / name).stat()
        return self.folder / name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns

    def is_here(self, name: str) -> bool:
        return self.repo is None or (self.folder / name).is_file()

    def read(self, name: str, start: int, size: int) -> bytes:
        if self.repo and not self.is_here(name):
            return self.repo.read((self.folder / name).relative_to(self.repo.snapshot).as_posix(), start, size)
        with (self.folder / name).open("rb") as file:
            file.seek(start)
            return file.read(size)

    def json(self, name: str) -> Any:
        if self.repo:
            self.repo.fetch([(self.folder / name).relative_to(self.repo.snapshot).as_posix()])
        return parse_json(self.read(name, 0, _MOST_HEADER_BYTES), name)


class Tensor(NamedTuple):
    place: ModelFolder
    file: str
    name: str
    dtype: str
    shape: tuple[int, ...]
    start: int
    size: int

    @contextmanager
    def opened(self) -> Iterator[tuple[IO[bytes], int]]:
        """A file, and where the tensor starts in it. From the Hub, only the tensor is fetched, and not kept."""
        if self.place.is_here(self.file):
            with (self.place.folder / self.file).open("rb") as file:
                yield file, self.start
            return
        # The system's folder for temporary files may lie in memory.
        stored.folder().mkdir(parents=True, exist_ok=True)
        with TemporaryFile(dir=stored.folder().parent) as copy:
            for done in range(0, self.size, _REQUEST_BYTES):
                copy.write(self.place.read(self.file, self.start + done, min(_REQUEST_BYTES, self.size - done)))
            yield copy, 0


def tensors(place: ModelFolder, wanted: re.Pattern[str], *, of_adapter: bool = False) -> list[Tensor]:
    """The matrices whose names hold `wanted`. With an index, only their shards are opened."""
    names = place.file_names()
    files = [name for name in names if name.endswith(".safetensors") and name.startswith("adapter_") == of_adapter]
    if not files:
        raise UnreadWeights(f"{place.name} has no safetensors file")
    try:
        if _INDEX in names and "model.safetensors" not in files and not of_adapter:
            shards = {shard for name, shard in place.json(_INDEX)["weight_map"].items() if wanted.search(name)}
            if absent := shards.difference(files):
                raise UnreadWeights(f"{_INDEX} names {min(absent)}, which {place.name} lacks")
            files = sorted(shards)
        elif "model.safetensors" in files:
            files = ["model.safetensors"]
        return [tensor for file in files for tensor in _in_file(place, file, wanted)]
    except (KeyError, TypeError, ValueError, AttributeError, struct.error) as error:
        raise UnreadWeights(f"the safetensors files of {place.name} are damaged") from error


def _in_file(place: ModelFolder, file: str, wanted: re.Pattern[str]) -> Iterator[Tensor]:
    if place.is_here(file):
        check_whole(place.folder / file)
    (length,) = struct.unpack("<Q", place.read(file, 0, 8))
    if not 0 < length <= _MOST_HEADER_BYTES:
        raise UnreadWeights(f"{file} is not a safetensors file")
    for name, entry in parse_json(place.read(file, 8, length), f"The header of {file}").items():
        if wanted.search(name) and len(entry["shape"]) == 2:
            (rows, width), (start, end) = map(int, entry["shape"]), map(int, entry["data_offsets"])
            item = ITEM_BYTES.get(dtype := str(entry["dtype"]))
            if min(rows, width) < 1 or start < 0 or (item and end - start != rows * width * item):
                raise ValueError(name)
            yield Tensor(place, file, name, dtype, (rows, width), 8 + length + start, end - start)
