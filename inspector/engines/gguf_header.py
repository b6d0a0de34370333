"""Reads a GGUF's metadata and stops, so that the size of the weights after it does not matter."""

import struct
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, Any

from inspector.core.access import MB
from inspector.core.errors import LoadError

Read = Callable[[int], bytes]
"""Gives the next bytes of a file: up to that many, and none at its end."""

MOST_BYTES = 100 * MB
_CHUNK_BYTES = 2 * MB
_MOST_KEYS = 100_000
_MOST_ITEMS = 5_000_000
_NUMBERS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_STRING, _ARRAY = 8, 9
_MOST_NESTING = 4
_TEMPLATE_KEY = "tokenizer.chat_template"


def read_metadata(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        return _Header(file.read, path.name).metadata()


def chat_templates(metadata: Mapping[str, Any]) -> dict[str, str]:
    found = {key: text for key, text in metadata.items() if key.startswith(_TEMPLATE_KEY) and isinstance(text, str)}
    return {key.removeprefix(_TEMPLATE_KEY).lstrip(".") or "default": text for key, text in found.items()}


def copy_header(read: Read, target: IO[bytes], name: str) -> None:
    header = _Header(read, name)
    header.metadata()
    target.write(header.data[: header.at])


class _Header:
    def __init__(self, read: Read, name: str) -> None:
        self.data = bytearray()
        self.at = 0
        self._read, self._name = read, name
        self._order = "<"
        self._items = 0

    def metadata(self) -> dict[str, Any]:
        if self._take(4) != b"GGUF":
            raise LoadError(f"{self._name} is not a GGUF: it does not start with those four letters.")
        raw_version = self._take(4)
        # A big-endian file shows itself only by its version.
        self._order = ">" if raw_version[0] == 0 else "<"
        (version,) = struct.unpack(self._order + "I", raw_version)
        if version not in (2, 3):
            raise LoadError(f"{self._name} has GGUF version {version}, and only 2 and 3 are known. Convert it again.")
        _tensors, keys = self._numbers("Q", 2)
        if keys > _MOST_KEYS:
            raise self._damaged(f"it claims {keys:,} keys")
        return {self._strings(1)[0]: self._values(self._numbers("I", 1)[0], 1)[0] for _ in range(keys)}

    def _values(self, kind: int, count: int, depth: int = 0) -> list[Any]:
        self._items += count
        if self._items > _MOST_ITEMS or depth > _MOST_NESTING:
            raise self._damaged("it claims more entries than any vocabulary has")
        if kind in _NUMBERS:
            return self._numbers(_NUMBERS[kind], count)
        if kind == _STRING:
            return self._strings(count)
        if kind != _ARRAY:
            raise self._damaged(f"it has a value of the unknown type {kind}")
        return [self._values(self._numbers("I", 1)[0], self._numbers("Q", 1)[0], depth + 1) for _ in range(count)]

    def _numbers(self, code: str, count: int) -> list[Any]:
        data = self._take(struct.calcsize(self._order + code) * count)
        return list(struct.unpack(f"{self._order}{count}{code}", data))

    def _strings(self, count: int) -> list[str]:
        take, length = self._take, struct.Struct(self._order + "Q").unpack
        return [take(length(take(8))[0]).decode(errors="replace") for _ in range(count)]

    def _take(self, size: int) -> bytearray:
        start, self.at = self.at, self.at + size
        while self.at > len(self.data):
            if self.at > MOST_BYTES:
                raise self._damaged(f"its metadata claims more than {MOST_BYTES // MB} MB")
            if not (chunk := self._read(_CHUNK_BYTES)):
                raise LoadError(
                    f"{self._name} is cut off inside its metadata, after {len(self.data):,} bytes. "
                    "Download more of it: the first 20 MB are enough for most models."
                )
            self.data += chunk
        return self.data[start : self.at]

    def _damaged(self, problem: str) -> LoadError:
        return LoadError(f"{self._name} is a damaged GGUF: {problem}. Download or convert it again.")
