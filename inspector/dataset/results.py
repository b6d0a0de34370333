"""What an audit found, lane by lane."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from inspector.core.case import Lane
from inspector.core.finding import Drop, Severity
from inspector.dataset.comparison import Comparison
from inspector.dataset.limit_curve import Column, LimitCurve
from inspector.dataset.summary import DROPPED, TRUNCATED, Figures, LaneSummary, Summary
from inspector.engines import Engine
from inspector.pipeline.results import CheckedFix


class Place(NamedTuple):
    row: int
    line: int | None
    file: str | None


@dataclass(frozen=True)
class GroupedFinding:
    rule: str
    severity: Severity
    kind: str
    cause: str
    message: str
    """Of the first example."""
    rows: int
    examples: tuple[Place, ...]
    shown: str
    """The first example as JSON, or its line if that is no row."""
    fix: CheckedFix | None = None
    advice: str | None = None
    """To show where there is no checked fix."""
    drop: Drop | None = None
    holds_for_all: bool = False
    """The fix was checked on every row, and not only on the first example."""

    @property
    def changes_only_lane(self) -> bool:
        return self.fix is not None and json.dumps(self.fix.case.example, ensure_ascii=False) == self.shown


def column_of(summary: LaneSummary, name: str) -> Column:
    return np.frombuffer(summary.figures, np.int32)[Figures._fields.index(name) :: len(Figures._fields)]


@dataclass(frozen=True)
class LaneAudit:
    lane: Lane
    """With all that was decided for the dataset, so that one row gives the same result by itself."""
    name: str
    engine: Engine
    summary: LaneSummary
    limit: int | None
    limit_name: str
    curve: LimitCurve | None
    drops: Mapping[str, int]
    """Rows by cause, commonest first."""
    findings: tuple[GroupedFinding, ...]
    approximations: tuple[str, ...]
    not_checked: Mapping[str, str]
    ignored: Mapping[str, int]
    accepted: Mapping[str, int]
    """How many findings `findings` leaves out, by rule. Each row counts."""

    def column(self, name: str) -> Column:
        """One of the `Figures`, for every row."""
        return column_of(self.summary, name)

    def total(self, name: str) -> int:
        return int(self.column(name).sum(dtype=np.int64))

    @cached_property
    def rows(self) -> dict[str, int]:
        fates = self.column("fate")
        dropped, truncated = int((fates == DROPPED).sum()), int((fates == TRUNCATED).sum())
        return {"read": len(fates), "kept": len(fates) - dropped, "truncated": truncated, "dropped": dropped}

    @property
    def training_rows(self) -> int:
        return self.rows["kept"] - self.total("is_idle")


@dataclass(frozen=True)
class Coverage:
    """Which of the data's rows the figures are about."""

    numbers: Sequence[int]
    partial: str | None = None
    """A sentence, unless they are all of them."""
    sampled_from: int | None = None
    was_interrupted: bool = False


def place_of(position: int, summary: Summary, coverage: Coverage) -> Place:
    return Place(coverage.numbers[position], summary.lines[position] or None, summary.files[position])


@dataclass(frozen=True)
class Outcome:
    name: str | None
    lanes: tuple[LaneAudit, ...]
    summary: Summary
    coverage: Coverage
    has_shards: bool
    id_column: str | None
    comparison: Comparison | None
    unused_entries: int
    """Of the baseline: those that match no finding."""

    @property
    def format(self) -> str:
        return self.summary.format

    @cached_property
    def has_whole_ids(self) -> bool:
        return all(value is None or (type(value) is int and abs(value) < 2**63) for value in self.summary.ids)

    def differing(self, lane: LaneAudit, most: int) -> list[Place]:
        """Rows whose fate differs from the first lane's come first, then those whose token count differs most."""
        first, positions = self.lanes[0], np.flatnonzero(lane.column("differs"))
        gaps = np.abs(lane.column("tokens") - first.column("tokens"))[positions]
        same_fate = (lane.column("fate") == first.column("fate"))[positions]
        return [
            place_of(int(at), self.summary, self.coverage) for at in positions[np.lexsort((-gaps, same_fate))][:most]
        ]

    def estimate(self, lane: LaneAudit) -> dict[str, int] | None:
        """A random sample's figures, scaled to all the rows."""
        whole, read = self.coverage.sampled_from, lane.rows["read"]
        if not whole or not 0 < read < whole or self.coverage.was_interrupted:
            return None
        figures = {**lane.rows, "tokens": lane.total("tokens"), "trained": lane.total("trained")}
        return {name: round(figure * whole / read) for name, figure in figures.items()}

    def other_fates(self, lane: LaneAudit) -> int:
        return int((lane.column("fate") != self.lanes[0].column("fate")).sum())
