"""Where a run's rows came from. The probe's file includes this one, so it keeps to Python 3.9's standard library."""

from __future__ import annotations

from typing import NamedTuple


class CodeLine(NamedTuple):
    """In the user's own code."""

    file: str
    line: int
    code: str


class DataStep(NamedTuple):
    kind: str
    """load, map or filter"""
    split: str | None
    rows_in: int | None
    rows_out: int | None
    """None for a stream."""
    is_cached: bool
    where: CodeLine | None


class StaleColumn(NamedTuple):
    """Of a cached map whose function now gives something else. The values are those of the first row that differs."""

    name: str
    cached: str | list[int]
    fresh: str | list[int]
    rows: int
    compared: int
    where: CodeLine | None
