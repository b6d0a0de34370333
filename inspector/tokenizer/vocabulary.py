"""Searches a vocabulary. Patterns run in RE2, whose time is linear whatever a stranger types."""

import re
import threading
from functools import reduce
from typing import Any, Literal, NamedTuple
from weakref import WeakKeyDictionary

import pyarrow
from cachetools import cached
from pyarrow import compute

from inspector.core.errors import InspectorError
from inspector.core.printable import harmless, stand_in
from inspector.engines import Engine

Mode = Literal["text", "id", "regex"]
PAGE_SIZE = 50
_MOST_QUERY_CHARACTERS, _MOST_ID_CHARACTERS = 500, 50_000
# In `13 -100` the dash is a sign, and in `13-100` or `13 - 100` it makes a range.
_ID_OR_RANGE = re.compile(r"(-?\d{1,10})(?:(?:-|\s+-\s+|\s*(?:–|\.\.)\s*)(\d{1,10}))?")
_ONE_ID = re.compile("0|[1-9][0-9]{0,9}")
_PRINTED_LIST = re.compile(r"\[[-\d\s,.\[\]]*\]")
_CHARACTERS = {drawn: chr(code) for code in range(128) if (drawn := stand_in(chr(code)))}
_STAND_IN = re.compile("|".join([*_CHARACTERS, r"‹U\+(10[0-9A-F]{4}|[0-9A-F]{4,5})›"]))
_HEX_BYTE = re.compile("[\udc80-\udcff]")


class Found(NamedTuple):
    total: int
    first: int
    """How many matches come before `ids`."""
    ids: list[int]


def search(engine: Engine, query: str, mode: Mode = "text", page: int = 0) -> Found:
    """A printed list of ids that is the text of no token is read as ids. A number finds its id first."""
    table, query = _table(engine), query.encode(errors="replace").decode()
    may_be_ids = mode == "id" or (mode == "text" and _PRINTED_LIST.search(query) is not None)
    if len(query) > (most := _MOST_ID_CHARACTERS if may_be_ids else _MOST_QUERY_CHARACTERS):
        raise InspectorError(f"The search is longer than {most:,} characters. Shorten it.")
    if query and mode == "regex":
        try:
            table = table.filter(compute.match_substring_regex(table["text"], query))
        except pyarrow.ArrowInvalid as error:
            raise InspectorError(f"{harmless(str(error))}. Patterns use RE2's syntax: no lookaround.") from error
    elif query:
        by_text = _by_text(table, query) if mode == "text" and len(query) <= _MOST_QUERY_CHARACTERS else table[:0]
        if mode == "text" and _ONE_ID.fullmatch(query):
            by_text = by_text.filter(compute.not_equal(by_text["id"], int(query)))
            by_text = pyarrow.concat_tables([_by_ids(table, query), by_text])
        table = _by_ids(table, query) if may_be_ids and not len(by_text) else by_text
    first = PAGE_SIZE * max(0, min(page, (len(table) - 1) // PAGE_SIZE))
    return Found(len(table), first, table["id"].slice(first, PAGE_SIZE).to_pylist())


# A table goes when its engine does.
@cached(WeakKeyDictionary[Engine, Any](), key=lambda engine: engine, condition=threading.Condition())
def _table(engine: Engine) -> Any:
    spelt = {token: piece for token in range(engine.codec.size) if (piece := engine.piece(token)) is not None}
    texts = [text if not _HEX_BYTE.search(text) else harmless(text) for text in map(engine.text, spelt)]
    return pyarrow.table({"id": list(spelt), "text": texts, "piece": list(spelt.values())})


def _by_text(table: Any, query: str) -> Any:
    """In any letter case, as it reads, as the vocabulary spells it and as the lanes draw it; equal ones lead."""
    plain = _STAND_IN.sub(lambda drawn: _CHARACTERS.get(drawn[0]) or chr(int(drawn[1], 16)), query)
    wanted = {("text", query), ("piece", query), ("text", plain.encode(errors="replace").decode())}
    holds = (compute.match_substring(table[column], text, ignore_case=True) for column, text in wanted)
    table = table.filter(reduce(compute.or_, holds))
    differs = reduce(compute.and_, (compute.not_equal(table[column], text) for column, text in wanted))
    return table.take(compute.sort_indices(differs))


def _by_ids(table: Any, query: str) -> Any:
    """In the order typed, so that pasted `input_ids` read as their text. A negative label is no token."""
    printed = _PRINTED_LIST.search(query)
    # Around a list may stand `tensor(`, a dtype, a device or further lists.
    if printed and re.search("[A-Za-z]", query):
        query = printed[0]
    if re.sub(r"[\s,;\[\]()]|\.\.\.", "", _ID_OR_RANGE.sub("", query)):
        raise InspectorError("Give ids or ranges, such as 13, 29871 or 100-120.")
    ranges = [sorted((int(first), int(last or first))) for first, last in _ID_OR_RANGE.findall(query)]
    ids = table["id"].to_numpy()
    parts = [table[ids.searchsorted(first) : ids.searchsorted(last, "right")] for first, last in ranges]
    return pyarrow.concat_tables(parts) if parts else table
