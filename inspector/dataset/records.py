"""A row as a reader hands it over, and what readers need to know."""

import json
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from inspector.core.access import Limits
from inspector.core.errors import InspectorError
from inspector.inputs.rows import as_json

NOT_DECODED = "it is not in the file's encoding"
LOADER_STOPS = "A trainer's loader would stop with an error here."


class Record(NamedTuple):
    text: str
    """The row as JSON, parsed by whoever judges it. With a `problem`, the evidence."""
    line: int | None = None
    problem: str | None = None
    """Why the row cannot be read, in words that hold for every such row."""
    has_cells: bool = False
    """It comes from a table, whose cells may hold lists as text."""
    file: str | None = None
    done: float | None = None
    """The share of the data that has been read."""


@dataclass
class Reading:
    limits: Limits
    encoding: str | None = None
    named_columns: frozenset[str] = frozenset()
    """Those that the user's mapping or a trainer's settings name."""
    notes: dict[str, None] = field(default_factory=dict)
    unpacked: int = 0

    def note(self, text: str) -> None:
        self.notes[text] = None

    def spend(self, size: int) -> None:
        self.unpacked += size
        self.allow(self.unpacked)

    def allow(self, size: int) -> None:
        limit = self.limits.dataset_bytes
        if limit is not None and size > limit:
            raise InspectorError(
                f"The data is larger than this server's limit of {limit / 1e6:g} MB, packed or unpacked. "
                "Upload a part of it, or run the inspector on your own machine."
            )

    def too_large(self, line: int | None) -> Record:
        message = f"The row is larger than the inspector's limit of {self.limits.example_bytes / 1e6:g} MB."
        return Record(f"{message} A trainer may well keep it.", line, "it is too large to inspect")


def record_of(row: Any, line: int | None = None, *, has_cells: bool = False) -> Record:
    try:
        return Record(as_json(row), line, has_cells=has_cells)
    except (ValueError, RecursionError) as error:
        return Record(f"The row cannot be written as JSON: {error}.", line, "it is no plain data")


def not_json(error: Exception, line: int | None, place: str = "") -> Record:
    reason = (
        error.msg.removesuffix(" at").removesuffix(" starting")
        if isinstance(error, json.JSONDecodeError)
        else str(error)
    )
    return Record(f"The row is not valid JSON: {reason}{place}. {LOADER_STOPS}", line, "it is not valid JSON")
