"""Searches a vocabulary. Patterns run in RE2, whose time is linear whatever a stranger types."""

import re
import threading
from typing import Any, Literal, NamedTuple

import pyarrow
from cachetools import LRUCache, cached
from pyarrow import compute

from inspector.core.errors import InspectorError
from inspector.core.printable import harmless
from inspector.engines import Engine

Mode = Literal["text", "id", "regex"]
PAGE_SIZE = 50
_MOST_QUERY_CHARACTERS = 500
_ID_OR_RANGE = re.compile(r"(\d{1,10})(?:\s*(?:-|–|\.\.)\s*(\d{1,10}))?")
_HEX_BYTE = re.compile("[\udc80-\udcff]")


class Found(NamedTuple):
    total: int
    first: int
    """How many matches come before `ids`."""
    ids: list[int]


def search(engine: Engine, query: str, mode: Mode = "text", page: int = 0) -> Found:
    """Text is looked for in any letter case, both as it reads and as the vocabulary spells it; equal ones lead."""
    if len(query) > _MOST_QUERY_CHARACTERS:
        raise InspectorError(f"The search is longer than {_MOST_QUERY_CHARACTERS} characters. Shorten it.")
    table = _table(engine)
    query = query.encode(errors="replace").decode()
    if query and mode == "id":
        table = _by_ids(table, query)
    elif query and mode == "regex":
        try:
            table = table.filter(compute.match_substring_regex(table["text"], query))
        except pyarrow.ArrowInvalid as error:
            raise InspectorError(f"{harmless(str(error))}. Patterns use RE2's syntax: no lookaround.") from error
    elif query:
        holds = [compute.match_substring(table[column], query, ignore_case=True) for column in ("text", "piece")]
        table = table.filter(compute.or_(*holds))
        differs = compute.and_(compute.not_equal(table["text"], query), compute.not_equal(table["piece"], query))
        table = table.take(compute.sort_indices(differs))
    first = PAGE_SIZE * max(0, min(page, (len(table) - 1) // PAGE_SIZE))
    return Found(len(table), first, table["id"].slice(first, PAGE_SIZE).to_pylist())


@cached(LRUCache(8), condition=threading.Condition())
def _table(engine: Engine) -> Any:
    spelt = {token: piece for token in range(engine.codec.size) if (piece := engine.piece(token)) is not None}
    texts = [text if not _HEX_BYTE.search(text) else harmless(text) for text in map(engine.text, spelt)]
    return pyarrow.table({"id": list(spelt), "text": texts, "piece": list(spelt.values())})


def _by_ids(table: Any, query: str) -> Any:
    """In the order typed, so that pasted `input_ids` read as their text."""
    if re.sub(r"[\s,;\[\]()]", "", _ID_OR_RANGE.sub("", query)):
        raise InspectorError("Give ids or ranges, such as 13, 29871 or 100-120.")
    ranges = [sorted((int(first), int(last or first))) for first, last in _ID_OR_RANGE.findall(query)]
    ids = table["id"].to_numpy()
    parts = [table[ids.searchsorted(first) : ids.searchsorted(last, "right")] for first, last in ranges]
    return pyarrow.concat_tables(parts) if parts else table
