"""What a stretch of a dataset came to: each lane's tally, and where its rows stand."""

from array import array
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from inspector.core.errors import InspectorError
from inspector.core.printable import quote
from inspector.dataset.baseline import RowFault
from inspector.dataset.records import Record
from inspector.dataset.text_cost import TextCost
from inspector.pipeline.tally import Tally

_MOST_PREVIEWS, _MOST_GROUPS = 200_000, 1000


class FormatCount(NamedTuple):
    rows: int
    first: Record


@dataclass
class DataSummary:
    lanes: list[Tally[Record]]
    lines: "array[int]" = field(default_factory=partial(array, "q"))
    """0 where the data has no lines."""
    files: list[str | None] = field(default_factory=list)
    previews: list[str] = field(default_factory=list)
    notes: dict[str, None] = field(default_factory=dict)
    done: float | None = None
    formats: dict[str, FormatCount] = field(default_factory=dict)
    ids: list[Any] = field(default_factory=list)
    """The values of the user's own id column."""
    entries: set[RowFault] = field(default_factory=set)
    """The faults as a baseline names them, where one is in use."""
    costs: dict[str, list[TextCost]] = field(default_factory=dict)
    """By group, with one for each lane."""

    @property
    def format(self) -> str:
        """The commonest."""
        return max(self.formats, key=lambda name: (self.formats[name].rows, name), default="unknown")

    def add_format(self, name: str, found: FormatCount) -> None:
        known = self.formats.get(name)
        self.formats[name] = FormatCount(known.rows + found.rows, known.first) if known else found

    def add_costs(self, group: str, costs: list[TextCost]) -> None:
        self.costs[group] = [*map(TextCost.plus, self.costs[group], costs)] if group in self.costs else costs
        if len(self.costs) > _MOST_GROUPS:
            raise InspectorError(
                f"The column to group by has more than {_MOST_GROUPS:,} values, such as {quote(group)}. "
                "Choose one with few, such as a language or a source."
            )

    def __len__(self) -> int:
        return len(self.lines)

    def merge(self, later: "DataSummary") -> None:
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
        for group, costs in later.costs.items():
            self.add_costs(group, costs)
        self.done = later.done or self.done


def empty_summary(lanes: int) -> DataSummary:
    return DataSummary([Tally() for _ in range(lanes)])
