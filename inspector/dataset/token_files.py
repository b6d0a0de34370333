"""The documents of token files as rows. Every id is counted, and of a large file only a sample is decoded."""

import random
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from inspector.core.engine import Engine
from inspector.core.printable import count, listing, quote
from inspector.dataset.readers.token_arrays import Ids, TokenArray
from inspector.dataset.records import Record

_MOST_JUDGED_TOKENS, _SAMPLED_ROWS, _LONGEST_ROW = 1_000_000, 200, 2048
_GLANCE = 1 << 22


class _Scan(NamedTuple):
    edges: Ids
    """Of its rows."""
    documents: int
    separators: int
    extremes: list[int]
    """The rows that hold its lowest and its highest id."""


@dataclass(frozen=True, eq=False)
class TokenRows:
    arrays: Sequence[TokenArray]
    scans: Sequence[_Scan]
    firsts: Sequence[int]
    """The number of each file's first row, and then of all rows."""
    notes: Sequence[str]
    ids_past_type: int

    def __len__(self) -> int:
        return self.firsts[-1]

    def __iter__(self) -> Iterator[Record]:
        return map(self.record, range(len(self)))

    def record(self, number: int) -> Record:
        at = bisect_right(self.firsts, number) - 1
        start, stop = self.scans[at].edges[number - self.firsts[at] :][:2].tolist()
        return Record(f'{{"input_ids": {self.arrays[at].read(start, stop).tolist()}}}', file=self.arrays[at].path.name)

    @property
    def counts(self) -> dict[str, Any]:
        return {
            "tokens": sum(array.length for array in self.arrays),
            "documents": sum(scan.documents for scan in self.scans),
            "separators": sum(scan.separators for scan in self.scans),
            "dtype": self.arrays[0].dtype.name,
        }

    def sample(self, size: int | None) -> list[int] | None:
        """None for all rows. It has those with the extreme ids, so that an id with no embedding is always found."""
        if size is None and self.counts["tokens"] <= _MOST_JUDGED_TOKENS:
            return None
        size = min(size or _SAMPLED_ROWS, len(self))
        extremes = [first + row for first, scan in zip(self.firsts, self.scans, strict=False) for row in scan.extremes]
        return sorted([*dict.fromkeys([*extremes, *random.Random(0).sample(range(len(self)), size)])][:size])


def token_rows(arrays: Sequence[TokenArray], engine: Engine) -> TokenRows:
    separator, longest = _separator(arrays[0], engine), min(engine.max_positions or _LONGEST_ROW, _LONGEST_ROW)
    scans = [_scanned(array, separator, longest, engine) for array in arrays]
    types = listing([*dict.fromkeys(array.dtype.name for array in arrays)])
    notes = [f"The ids are read as {types}. The file holds no labels, so only the ids are checked."]
    if arrays[0].row_starts is None:
        notes.append(
            "The ids hold no end token that parts one document from the next, so the model cannot learn where one ends."
            if separator is None
            else f"A row is a document, and {quote(engine.text(separator))} ({separator}) parts it from the next."
        )
    if any(len(scan.edges) - 1 > scan.documents for scan in scans):
        notes.append(f"A document of more than {count(longest, 'token')} is judged in blocks of that length.")
    largest = int(np.iinfo(arrays[0].dtype).max) + 1
    # A few added tokens past the type need not be used.
    past = sum(token not in engine.added for token in range(largest, engine.codec.size))
    return TokenRows(arrays, scans, [*accumulate((len(scan.edges) - 1 for scan in scans), initial=0)], notes, past)


def _separator(array: TokenArray, engine: Engine) -> int | None:
    """Where the end token also closes each turn of a chat, it does not part documents."""
    start = array.read(0, min(array.length, _GLANCE))
    known = (engine.added_ids.get("<|endoftext|>"), engine.eos_id, engine.bos_id, engine.special_id("sep_token"))
    template = engine.templates.get("default", "")
    in_chats = {token for text, token in engine.added_ids.items() if text in template}
    has_chats = any((start == token).any() for token in in_chats - {engine.eos_id})
    usable = (token for token in known if token is not None and not (has_chats and token in in_chats))
    return next((token for token in usable if (start == token).any()), None)


def _scanned(array: TokenArray, separator: int | None, longest: int, engine: Engine) -> _Scan:
    opens = separator is not None and (array.read(0, 1)[0] == separator)
    found: list[Ids] = [np.zeros(1, np.int64)]
    separators, extremes = 0, []
    for at, ids in array.windows():
        extremes += [(int(ids[place]), at + place) for place in (int(ids.argmin()), int(ids.argmax()))]
        if separator is not None:
            places = np.flatnonzero(ids == separator)
            separators += len(places)
            # A run of them is padding, and stays with one document.
            is_edge = np.diff(places, prepend=-2) > 1 if opens else np.diff(places, append=len(ids) + 1) > 1
            found.append(places[is_edge] + at + (not opens))
    own = found if array.row_starts is None else [found[0], array.row_starts]
    edges = np.unique(np.concatenate([*own, [array.length]]))
    long = np.flatnonzero(np.diff(edges) > longest)
    blocks = [np.arange(edges[at] + longest, edges[at + 1], longest) for at in long]
    rows = np.sort(np.concatenate([edges, *blocks]))
    outside = [
        place for token, place in (min(extremes), max(extremes)) if engine.piece(max(token, 0)) is None or token < 0
    ]
    return _Scan(rows, len(edges) - 1, separators, [int(np.searchsorted(rows, it, "right")) - 1 for it in outside])
