"""What is decided once for a whole dataset: the mapping, each lane with its engine, and what is kept of a row."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from inspector import recipes
from inspector.core.access import Access
from inspector.core.case import Lane
from inspector.core.controls import is_on_page
from inspector.core.errors import InspectorError
from inspector.core.example import Example
from inspector.dataset.baseline import Baseline
from inspector.dataset.loader.column_types import ColumnTypes
from inspector.dataset.mapping import Renaming, Unreadable
from inspector.dataset.records import TOO_LARGE, Record
from inspector.engines import Engine, Source
from inspector.engines.agreement import Agreement
from inspector.inputs.rows import UnknownShape
from inspector.recipes import Recipe
from inspector.recipes.recipe import Quota
from inspector.templates.lane_tokenizer import LaneTokenizer


@dataclass(frozen=True)
class PlannedLane:
    """A lane that is settled and loaded."""

    lane: Lane
    loaded: tuple[Engine, Source | None] | None
    """None where each process has to load the engine itself."""
    other: tuple[Engine | None] | None = None
    """The engine's reading under the other loader, if it has one. None where each process has to find out."""
    agreement: Agreement = Agreement.UNKNOWN
    """Of those two readings."""

    def tokenizer(self, access: Access) -> LaneTokenizer:
        return LaneTokenizer(self.lane, access, self.loaded, other=self.other, agreement=self.agreement)

    def recipe(self, *, trains: bool, usual_row: Example | None = None) -> Recipe:
        """With none named, each row gets the one that suits it, and the lane is reported under theirs."""
        engine = self.loaded[0] if self.loaded else None
        of_task = usual_row and not self.lane.recipe and recipes.of_task(usual_row, engine)
        return of_task or recipes.find(self.lane.recipe or recipes.usual(trains=trains, engine=engine))

    @property
    def quota(self) -> Quota | None:
        return self.recipe(trains=True).quota(self.lane.options)

    def edited(self, changes: Mapping[str, Any]) -> "PlannedLane":
        return self.with_lane(self.lane.edited(changes))

    def with_lane(self, lane: Lane) -> "PlannedLane":
        same_engine = all(
            getattr(lane, name) == getattr(self.lane, name) for name in ("tokenizer", "loader", "overrides")
        )
        return replace(self, lane=lane) if same_engine else PlannedLane(lane, None)


@dataclass(frozen=True)
class Plan:
    planned_lanes: tuple[PlannedLane, ...]
    renaming: Renaming
    access: Access
    asked_lanes: tuple[Lane, ...] = ()
    """Before anything was decided for the dataset."""
    ignored: frozenset[str] = frozenset()
    column_types: ColumnTypes | None = None
    """Only where a lane's trainer loads the file."""
    keeps_previews: bool = False
    compares_text: bool = False
    group_by: str | None = None
    id_column: str | None = None
    baseline: Baseline | None = None
    accepts_all: bool = False
    notes: tuple[str, ...] = ()
    """On what was decided for the user."""
    is_for_page: bool = field(default_factory=is_on_page)
    """For the workers, which word their messages as this process does."""

    @classmethod
    def of_one_lane(cls, tokenizer: LaneTokenizer) -> "Plan":
        return cls((PlannedLane(tokenizer.lane, (tokenizer.engine, tokenizer.source)),), Renaming(), tokenizer.access)

    def bare(self) -> "Plan":
        """For a further pass, which needs only the findings."""
        return replace(self, keeps_previews=False, compares_text=False, group_by=None, id_column=None)

    def example(self, record: Record) -> Example:
        """Raises `Unreadable`."""
        row = self.renaming.row(record)
        try:
            example = recipes.read_row(row, self.access.limits, what="The row", is_json=True)
        except InspectorError as error:
            cause = "it has no known column" if isinstance(error, UnknownShape) else TOO_LARGE
            raise Unreadable(cause, str(error)) from None
        return example._replace(variants=(example.given._replace(is_of_dataset=True),)) if example.given else example
