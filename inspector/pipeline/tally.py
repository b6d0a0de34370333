"""What a stream of rows came to in one lane. Two stretches merge into the tally of both, wherever they were cut."""

from array import array
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Generic, Literal, NamedTuple, TypeVar

from inspector.core.finding import SEVERITIES, Drop, Finding, Severity
from inspector.core.totals import IdCounts, Totals
from inspector.pipeline.figures import Figures
from inspector.pipeline.id_counts import id_counts
from inspector.pipeline.results import LaneResult
from inspector.rules import rule_rank

MOST_EXAMPLES = 5
Row = TypeVar("Row")
"""What the caller needs in order to show a row again. The tally holds only a few."""
LeftOut = Literal["ignored", "accepted"] | None
"""Why a finding does not count: its rule is turned off, or the baseline has it."""


class Cause(NamedTuple):
    rule: str
    kind: str
    drop: Drop | None = None
    left_out: LeftOut = None


@dataclass
class Group(Generic[Row]):
    """The rows that share a cause."""

    severity: Severity
    headline: str
    message: str
    """Of the first example."""
    advice: str | None
    examples: dict[int, Row]
    """The first rows that have the gravest severity, by their position in the stream."""
    rows: int = 1
    is_fault_of_all: bool = False

    def merge(self, later: "Group[Row]") -> None:
        self.rows += later.rows
        if SEVERITIES.index(later.severity) < SEVERITIES.index(self.severity):
            self.severity, self.message, self.advice = later.severity, later.message, later.advice
            self.examples = later.examples
        elif later.severity == self.severity:
            self.examples.update([*later.examples.items()][: MOST_EXAMPLES - len(self.examples)])


@dataclass
class Tally(Generic[Row]):
    """It grows by some forty bytes a row."""

    figures: "array[int]" = field(default_factory=partial(array, "i"))
    """Each row's `Figures`, end to end."""
    causes: list[tuple[Cause, ...]] = field(default_factory=list)
    """Each row's, gravest first. Equal tuples are one object."""
    groups: dict[Cause, Group[Row]] = field(default_factory=dict)
    approximations: Counter[str] = field(default_factory=Counter)
    not_checked: Counter[tuple[str, str]] = field(default_factory=Counter)
    """Rows by rule and reason."""
    has_labels: bool = False
    trains: bool = False
    ids: IdCounts = field(default_factory=IdCounts)
    _distinct: dict[tuple[Cause, ...], tuple[Cause, ...]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.causes)

    def add(
        self,
        row: Row,
        result: LaneResult,
        figures: Figures,
        findings: Iterable[Finding],
        left_out: Callable[[Finding], LeftOut] = lambda finding: None,
        *,
        is_first: bool = True,
    ) -> tuple[Cause, ...]:
        """`figures` and `findings` are the row's own, since a packed result holds several rows. One `is_first`."""
        found: dict[Cause, Finding] = {}
        for finding in findings:
            found.setdefault(Cause(finding.rule, finding.kind, finding.drop, left_out(finding)), finding)
        for cause, first in found.items():
            said = first.severity, first.headline, first.message, first.advice
            self._add_group(cause, Group(*said, {len(self): row}, is_fault_of_all=first.is_fault_of_all))
        self.approximations.update(result.approximations)
        self.not_checked.update(result.not_checked.items())
        for sequence in result.sequences:
            self.has_labels |= sequence.marks_trained
            self.trains |= sequence.trains
        if is_first and result.batch and (result.batch.serving or result.batch.example.given):
            self.ids = self.ids.plus(id_counts(result.batch))
        self.figures.extend(figures)
        self.causes.append(self._distinct.setdefault(causes := tuple(found), causes))
        return causes

    def merge(self, later: "Tally[Row]") -> None:
        """Uses `later` up."""
        for cause, group in later.groups.items():
            group.examples = {len(self) + position: row for position, row in group.examples.items()}
            self._add_group(cause, group)
        self.figures += later.figures
        self.causes += [self._distinct.setdefault(causes, causes) for causes in later.causes]
        self.approximations += later.approximations
        self.not_checked += later.not_checked
        self.has_labels |= later.has_labels
        self.trains |= later.trains
        self.ids = self.ids.plus(later.ids)

    def ranked(self) -> list[tuple[Cause, Group[Row]]]:
        """Gravest first, then commonest. No tie is left to the order of the rows."""

        def rank(entry: tuple[Cause, Group[Row]]) -> tuple[int, int, int, str]:
            cause, group = entry
            return SEVERITIES.index(group.severity), -group.rows, rule_rank(cause.rule), group.headline

        def weighed(group: Group[Row]) -> Group[Row]:
            return (
                replace(group, severity="warning") if group.is_fault_of_all and group.rows == len(self) > 1 else group
            )

        return sorted(((cause, weighed(group)) for cause, group in self.groups.items()), key=rank)

    def totals(self) -> Totals:
        drops = Counter[Drop]()
        for cause, group in self.ranked():
            if cause.drop:
                drops[cause.drop] += group.rows
        return Totals(len(self), drops, ids=self.ids)

    def _add_group(self, cause: Cause, group: Group[Row]) -> None:
        if self.groups.setdefault(cause, group) is not group:
            self.groups[cause].merge(group)
