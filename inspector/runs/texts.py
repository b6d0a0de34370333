"""The texts that a run encoded, on disk, in the order of their ids and of their characters.

In that order, the texts that a row begins with, or that begin with the row, are its neighbours.
"""

import json
import sqlite3
from array import array
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from inspector.core.engine import Wrapping
from inspector.core.overlap import shared_prefix
from inspector.core.provenance import CodeLine
from inspector.probe.records import Encoding

_WIDTH = array("q").itemsize
_SCHEMA = """
    PRAGMA journal_mode = OFF;
    PRAGMA synchronous = OFF;
    CREATE TABLE texts (ids BLOB UNIQUE, text BLOB, call INTEGER);
    CREATE INDEX by_text ON texts (text);
"""


class TokenizerCall(NamedTuple):
    where: CodeLine | None
    is_own_call: bool
    is_wrapped: bool
    is_words: bool


class Known(NamedTuple):
    length: int
    """Of its ids, without the automatic ones."""
    texts: list[str]
    call: TokenizerCall


class TextIndex:
    def __init__(self, path: Path, wrapping: Wrapping) -> None:
        self._wrapping = wrapping
        self._database = sqlite3.connect(path)
        self._database.executescript(_SCHEMA)
        self._calls: list[TokenizerCall] = []

    def close(self) -> None:
        self._database.close()

    @property
    def is_empty(self) -> bool:
        return not self._calls

    def add(self, encodings: Iterable[Encoding]) -> None:
        rows = (row for encoding in encodings for row in self._rows(encoding))
        self._database.executemany("INSERT OR IGNORE INTO texts VALUES (?, ?, ?)", rows)

    def _rows(self, encoding: Encoding) -> Iterator[tuple[bytes, bytes, int]]:
        call = TokenizerCall(encoding.where, encoding.is_own_call, encoding.is_wrapped, encoding.is_words)
        if call not in self._calls:
            self._calls.append(call)
        for ids, text in self._parts(encoding):
            if ids:
                yield _key(ids), text.encode(errors="surrogatepass"), self._calls.index(call)

    def _parts(self, encoding: Encoding) -> Iterable[tuple[list[int], str]]:
        ids, texts = encoding.ids, encoding.texts
        if encoding.is_wrapped:
            prefix, suffix = [*self._wrapping.prefix], [*self._wrapping.suffix]
            ids = ids[len(prefix) :] if ids[: len(prefix)] == prefix else ids
            ids = ids[: -len(suffix)] if suffix and ids[-len(suffix) :] == suffix else ids
        if encoding.is_words:
            return [(ids, json.dumps(texts))] * bool(texts)
        if len(texts) != 2:
            return zip([ids], texts, strict=False)
        layout = [item for item, _ in self._wrapping.pair_layout]
        between = layout[layout.index("A") + 1 : layout.index("B")]
        cuts = (at for at in range(len(ids)) if between and ids[at : at + len(between)] == between)
        return next(([(ids[:at], texts[0]), (ids[at + len(between) :], texts[1])] for at in cuts), [])

    def longest_within(self, ids: Sequence[int]) -> tuple[Known | None, int]:
        """The longest text whose ids these begin with. Also the most ids that they share with the start of any text."""
        key = _key(ids)
        after = self._database.execute("SELECT ids FROM texts WHERE ids > ? ORDER BY ids LIMIT 1", (key,)).fetchone()
        most = shared_prefix(key, after[0]) if after else 0
        query = "SELECT * FROM texts WHERE ids <= ? ORDER BY ids DESC LIMIT 1"
        while key and (found := self._database.execute(query, (key,)).fetchone()):
            most = max(most, shared := shared_prefix(key, found[0]))
            if shared == len(found[0]):
                return self._known(*found), most // _WIDTH
            key = key[: shared - shared % _WIDTH]
        return None, most // _WIDTH

    def continuing(self, ids: Sequence[int], most: int) -> list[Known]:
        """Texts whose ids begin with these."""
        key = _key(ids)
        query = "SELECT * FROM texts WHERE ids > ? AND ids < ? LIMIT ?"
        return [self._known(*found) for found in self._database.execute(query, (key, key + b"\xff" * _WIDTH, most))]

    def next_id(self, ids: Sequence[int]) -> int | None:
        """The last id of a text that has these and that one."""
        key = _key(ids)
        query = "SELECT ids FROM texts WHERE ids > ? AND ids < ? AND length(ids) = ? LIMIT 1"
        found = self._database.execute(query, (key, key + b"\xff" * _WIDTH, len(key) + _WIDTH)).fetchone()
        return array("q", found[0])[-1] if found else None

    def openings(self, text: str) -> Iterator[Known]:
        """The other texts that this one begins with, longest first."""
        key = text.encode(errors="surrogatepass")[:-1]
        query = "SELECT * FROM texts WHERE text <= ? ORDER BY text DESC LIMIT 1"
        while key and (found := self._database.execute(query, (key,)).fetchone()):
            shared = shared_prefix(key, found[1])
            if is_opening := shared == len(found[1]):
                yield self._known(*found)
            key = key[: max(shared - is_opening, 0)]

    def has_text_with(self, part: str) -> bool:
        query = "SELECT 1 FROM texts WHERE instr(text, ?) LIMIT 1"
        return self._database.execute(query, (part.encode(errors="surrogatepass"),)).fetchone() is not None

    def _known(self, ids: bytes, text: bytes, number: int) -> Known:
        call, decoded = self._calls[number], text.decode(errors="surrogatepass")
        return Known(len(ids) // _WIDTH, json.loads(decoded) if call.is_words else [decoded], call)


def _key(ids: Sequence[int]) -> bytes:
    return array("q", ids).tobytes()
