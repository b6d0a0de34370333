"""What an audit found, lane by lane."""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from inspector.core.case import Lane
from inspector.core.finding import Drop, Finding, Severity
from inspector.dataset.comparison import CostComparison
from inspector.dataset.limit_curve import Column, LimitCurve
from inspector.dataset.summary import DataSummary
from inspector.engines import Engine
from inspector.pipeline.figures import DROPPED, TRUNCATED, Figures
from inspector.pipeline.lines import Pointer
from inspector.pipeline.results import CheckedFix
from inspector.pipeline.tally import Cause, Group, LeftOut, Tally
from inspector.rules import RULES, Judgement, rule_rank

_MOST_APPROXIMATIONS = 12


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
    where: tuple[Pointer, ...] = ()
    code: str | None = None
    """For a run: the lines of the user's code, and what to write there."""

    @property
    def is_about_all(self) -> bool:
        """It is of the tally, and not of single rows. It may have no example."""
        return RULES[self.rule].scope == "tally"

    @property
    def changes_only_lane(self) -> bool:
        return self.fix is not None and json.dumps(self.fix.case.example, ensure_ascii=False) == self.shown


def grouped(cause: Cause, group: Group[Any], places: Iterable[Place], shown: str) -> GroupedFinding:
    advice = _advice(cause.rule, group.severity, group.advice)
    said = cause.rule, group.severity, cause.kind, group.headline, group.message
    return GroupedFinding(*said, group.rows, tuple(places), shown, advice=advice, drop=cause.drop)


def of_all_rows(finding: Finding, rows: int) -> GroupedFinding:
    said = finding.rule, finding.severity, finding.kind, finding.headline, finding.message
    return GroupedFinding(*said, rows, (), "", advice=_advice(finding.rule, finding.severity, finding.advice))


def _advice(rule: str, severity: Severity, own: str | None) -> str | None:
    return None if severity == "note" else own or RULES[rule].explanation.fix


def column_of(tally: Tally[Any], name: str) -> Column:
    return np.frombuffer(tally.figures, np.int32)[Figures._fields.index(name) :: len(Figures._fields)]


@dataclass(frozen=True)
class LaneAudit:
    lane: Lane
    """With all that was decided for the dataset, so that one row gives the same result by itself."""
    name: str
    engine: Engine | None
    tally: Tally[Any]
    limit: int | None
    limit_name: str
    findings: tuple[GroupedFinding, ...]
    whole: Judgement
    """By the rules about the tally."""
    ignored_rules: Collection[str]
    curve: LimitCurve | None = None
    file_counts: Mapping[str, Any] = field(default_factory=dict)
    """Of all of a token file, whichever rows were judged."""

    @property
    def ids(self) -> dict[str, Any] | None:
        """Only where the rows are ids."""
        own = self.tally.ids
        counts = {"documents": own.documents, "separators": own.separators, "sample": own.sample}
        return {**counts, **self.file_counts} if own.documents else None

    @property
    def tokens(self) -> int:
        return int(self.file_counts.get("tokens") or self.total("tokens"))

    @cached_property
    def drops(self) -> dict[str, int]:
        """Rows by cause, commonest first."""
        drops = Counter[str]()
        for drop, rows in self.tally.totals().drops.items():
            drops[drop.cause] += rows
        return dict(drops.most_common())

    @property
    def approximations(self) -> list[str]:
        rows = self.tally.approximations
        return sorted(rows, key=lambda note: (-rows[note], note))[:_MOST_APPROXIMATIONS]

    @property
    def not_checked(self) -> dict[str, str]:
        """Each rule with its commonest reason."""
        rows = self.tally.not_checked
        reasons = sorted(rows, key=lambda entry: (rule_rank(entry[0]), rows[entry], entry[1]))
        return {rule: reason for rule, reason in reasons if rule not in self.ignored_rules} | self.whole.not_checked

    def left_out(self, how: LeftOut) -> Counter[str]:
        """How many findings `findings` leaves out, by rule. Each row counts."""
        counts = Counter(finding.rule for finding in self.whole.ignored if how == "ignored")
        for cause, group in self.tally.groups.items():
            if cause.left_out == how:
                counts[cause.rule] += group.rows
        return counts

    def column(self, name: str) -> Column:
        """One of the `Figures`, for every row."""
        return column_of(self.tally, name)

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


def place_of(position: int, summary: DataSummary, coverage: Coverage) -> Place:
    return Place(coverage.numbers[position], summary.lines[position] or None, summary.files[position])


@dataclass(frozen=True)
class Outcome:
    name: str | None
    format: str
    lanes: tuple[LaneAudit, ...]
    summary: DataSummary
    coverage: Coverage
    has_shards: bool = False
    id_column: str | None = None
    comparison: CostComparison | None = None
    unused_entries: int = 0
    """Of the baseline: those that match no finding."""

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
        if not whole or not 0 < read < whole or lane.file_counts or self.coverage.was_interrupted:
            return None
        figures = {**lane.rows, "tokens": lane.total("tokens"), "trained": lane.total("trained")}
        return {name: round(figure * whole / read) for name, figure in figures.items()}

    def other_fates(self, lane: LaneAudit) -> int:
        return int((lane.column("fate") != self.lanes[0].column("fate")).sum())
