"""What a stretch of rows came to. Two stretches merge into the summary of both, wherever they were cut."""

from array import array
from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, NamedTuple

from inspector.core.errors import InspectorError
from inspector.core.finding import SEVERITIES, Drop, Severity
from inspector.core.printable import quote
from inspector.dataset.baseline import RowFault
from inspector.dataset.records import Record
from inspector.dataset.text_cost import TextCost
from inspector.pipeline.results import Fate

FATES: tuple[Fate, ...] = ("kept", "truncated", "dropped")
KEPT, TRUNCATED, DROPPED = range(3)
MOST_EXAMPLES = 5
_MOST_PREVIEWS, _MOST_GROUPS = 200_000, 1000
NEVER = 2**31 - 1


class Cause(NamedTuple):
    rule: str
    kind: str
    drop: Drop | None = None
    left_out: Literal["ignored", "accepted"] | None = None
    """Why it does not count: its rule is turned off, or the baseline has it."""


class Format(NamedTuple):
    rows: int
    first: Record


class Figures(NamedTuple):
    """Of one row in one lane."""

    fate: int
    length: int = 0
    """Of its longest sequence before any cut; 0 if it is dropped whatever the limit."""
    needs: int = 0
    """The lowest limit that leaves something to train."""
    tokens: int = 0
    trained: int = 0
    is_idle: int = 0
    """It is kept, and nothing in it is trained."""
    differs: int = 0
    """From the first lane, in its ids or labels."""


@dataclass
class Group:
    """The rows that share a cause."""

    severity: Severity
    headline: str
    message: str
    record: Record
    """The row that `message` speaks of: the first of `positions`."""
    positions: list[int]
    advice: str | None = None
    rows: int = 1

    def merge(self, later: "Group") -> None:
        self.rows += later.rows
        if SEVERITIES.index(later.severity) < SEVERITIES.index(self.severity):
            self.severity, self.message, self.record = later.severity, later.message, later.record
            self.positions, self.advice = later.positions, later.advice
        elif later.severity == self.severity:
            self.positions = [*self.positions, *later.positions][:MOST_EXAMPLES]


@dataclass
class LaneSummary:
    figures: "array[int]" = field(default_factory=partial(array, "i"))
    """Each row's `Figures`, end to end."""
    causes: list[tuple[Cause, ...]] = field(default_factory=list)
    """Each row's, gravest first. Equal tuples are one object."""
    groups: dict[Cause, Group] = field(default_factory=dict)
    approximations: Counter[str] = field(default_factory=Counter)
    not_checked: Counter[tuple[str, str]] = field(default_factory=Counter)
    has_labels: bool = False
    trains: bool = False
    longest: tuple[int, Record] | None = None
    costs: dict[str, TextCost] = field(default_factory=dict)
    """By group."""
    _distinct: dict[tuple[Cause, ...], tuple[Cause, ...]] = field(default_factory=dict)

    def add_row(self, figures: Figures, causes: tuple[Cause, ...]) -> None:
        self.figures.extend(figures)
        self.causes.append(self._distinct.setdefault(causes, causes))

    def add_group(self, cause: Cause, group: Group) -> None:
        if self.groups.setdefault(cause, group) is not group:
            self.groups[cause].merge(group)

    def add_length(self, length: int, record: Record) -> None:
        if length > (self.longest[0] if self.longest else 0):
            self.longest = length, record

    def add_cost(self, group: str, cost: TextCost) -> None:
        self.costs[group] = cost.plus(self.costs.get(group, TextCost()))
        if len(self.costs) > _MOST_GROUPS:
            raise InspectorError(
                f"The column to group by has more than {_MOST_GROUPS:,} values, such as {quote(group)}. "
                "Choose one with few, such as a language or a source."
            )

    def merge(self, later: "LaneSummary") -> None:
        if later.longest:
            self.add_length(*later.longest)
        for name, cost in later.costs.items():
            self.add_cost(name, cost)
        for cause, group in later.groups.items():
            group.positions = [len(self.causes) + position for position in group.positions]
            self.add_group(cause, group)
        self.figures += later.figures
        self.causes += [self._distinct.setdefault(causes, causes) for causes in later.causes]
        self.approximations += later.approximations
        self.not_checked += later.not_checked
        self.has_labels |= later.has_labels
        self.trains |= later.trains


@dataclass
class Summary:
    lanes: list[LaneSummary]
    lines: "array[int]" = field(default_factory=partial(array, "q"))
    """0 where the data has no lines."""
    files: list[str | None] = field(default_factory=list)
    previews: list[str] = field(default_factory=list)
    notes: dict[str, None] = field(default_factory=dict)
    done: float | None = None
    formats: dict[str, Format] = field(default_factory=dict)
    ids: list[Any] = field(default_factory=list)
    """The values of the user's own id column."""
    entries: set[RowFault] = field(default_factory=set)
    """The faults as a baseline names them, where one is in use."""

    @property
    def format(self) -> str:
        """The commonest."""
        return max(self.formats, key=lambda name: (self.formats[name].rows, name), default="unknown")

    def add_format(self, name: str, found: Format) -> None:
        known = self.formats.get(name)
        self.formats[name] = Format(known.rows + found.rows, known.first) if known else found

    def __len__(self) -> int:
        return len(self.lines)

    def merge(self, later: "Summary") -> None:
        """Uses `later` up."""
        for lane, other in zip(self.lanes, later.lanes, strict=True):
            lane.merge(other)
        self.lines += later.lines
        self.files += later.files
        self.previews += later.previews[: _MOST_PREVIEWS - len(self.previews)]
        self.notes |= later.notes
        self.ids += later.ids
        self.entries |= later.entries
        for name, found in later.formats.items():
            self.add_format(name, found)
        self.done = later.done or self.done


def empty_summary(lanes: int) -> Summary:
    return Summary([LaneSummary() for _ in range(lanes)])
