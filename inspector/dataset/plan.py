"""What is decided once for a whole dataset: the mapping, the format, and each lane with its engine."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from inspector import recipes
from inspector.core.access import Access
from inspector.core.case import Lane
from inspector.core.errors import InspectorError
from inspector.core.example import Example
from inspector.core.printable import listing, quote
from inspector.dataset.columns import KNOWN_COLUMNS, format_of
from inspector.dataset.mapping import Renaming, Unreadable, readable_rows
from inspector.dataset.records import Record
from inspector.engines import Engine, Source, load
from inspector.inputs.rows import UnknownShape, read_example
from inspector.recipes import Recipe
from inspector.templates.lane_tokenizer import LaneTokenizer


@dataclass(frozen=True)
class PlannedLane:
    """A lane that is settled and loaded."""

    lane: Lane
    loaded: tuple[Engine, Source | None] | None
    """None where each process has to load the engine itself."""

    def tokenizer(self, access: Access) -> LaneTokenizer:
        return LaneTokenizer(self.lane, access, self.loaded)

    def recipe(self, *, trains: bool) -> Recipe:
        """With none named, each row gets the one that suits it, and the lane is reported under theirs."""
        return recipes.find(self.lane.recipe or recipes.usual(trains=trains))

    def edited(self, changes: Mapping[str, Any]) -> "PlannedLane":
        same_engine = not changes.keys() & {"tokenizer", "loader", "overrides"}
        return PlannedLane(self.lane.edited(changes), self.loaded if same_engine else None)


@dataclass(frozen=True)
class Plan:
    planned_lanes: tuple[PlannedLane, ...]
    renaming: Renaming
    access: Access
    format: str
    keeps_previews: bool = False

    def example(self, record: Record) -> Example:
        """Raises `Unreadable`."""
        row = self.renaming.row(record)
        try:
            return read_example(row, self.access.limits, what="The row")
        except InspectorError as error:
            cause = "it has no known column" if isinstance(error, UnknownShape) else "it is too large to inspect"
            raise Unreadable(cause, str(error)) from None


def with_dataset_info(lanes: Sequence[Lane], info: Any, data_name: str | None, access: Access) -> list[Lane]:
    """Writes the data's own entry into each lane whose trainer reads one. With `info`, that is the default recipe."""
    reader = recipes.reader_of_dataset_info()
    settled = []
    for lane in lanes:
        if info is not None and lane.recipe is None:
            lane = lane.edited({"recipe": reader.name})
        given = lane.options.get("dataset_info") if info is None else info
        if given is not None and lane.recipe and (entries := recipes.find(lane.recipe).dataset_info):
            lane = entries.for_data(lane, given, data_name, access)
        settled.append(lane)
    if info is not None and not any("dataset_info" in lane.options for lane in settled):
        raise InspectorError(f"Only {reader.trainer} reads dataset_info.json. Add that recipe, or map with --column.")
    return settled


def trainer_columns(lanes: Sequence[Lane]) -> dict[str, str]:
    """The columns that the lanes' own settings name, each with its usual name."""
    named = (recipes.find(lane.recipe).named_columns(lane.options) for lane in lanes if lane.recipe)
    return {own: usual for columns in named for own, usual in columns.items()}


def make_plan(head: Sequence[Record], lanes: Sequence[Lane], renaming: Renaming, access: Access) -> Plan:
    copies = {own: usual for own, usual in trainer_columns(lanes).items() if own not in KNOWN_COLUMNS}
    plan = Plan((), replace(renaming, copies=copies), access, "unknown")
    first = _first_example(head, plan)
    settled = []
    for lane in lanes:
        recipe, _ = recipes.choose(lane, first)
        settled.append(recipe.settle(first.row, lane).edited({"recipe": lane.recipe and recipe.pinned}))
    return replace(
        plan, planned_lanes=tuple(PlannedLane(lane, load(lane, access)) for lane in settled), format=format_of(first)
    )


def _first_example(head: Sequence[Record], plan: Plan) -> Example:
    if not head:
        raise InspectorError("The data has no rows.")
    if len(head) == 1:
        for row in readable_rows(head, plan.renaming):
            _refuse_a_whole_table(row)
    for record in head:
        with suppress(Unreadable):
            return plan.example(record)
    columns = dict.fromkeys(name for row in readable_rows(head, plan.renaming) for name in row)
    if columns and not columns.keys() & (KNOWN_COLUMNS - {"label", "target", "system", "tools", "labels", "history"}):
        own = [name if name.isidentifier() else "NAME" for name in (*columns, "NAME")]
        raise InspectorError(
            f"The data has no column that the inspector knows. Its columns are {listing([*map(quote, columns)], 30)}. "
            f"Map them, as in --column prompt={own[0]} --column completion={own[1]}. Other names to map to: text, "
            "messages, conversations, instruction, input, output, system, chosen, rejected, input_ids."
        )
    try:
        return plan.example(head[0])
    except Unreadable as problem:
        place = f"Line {head[0].line:,}" if head[0].line else "The first"
        raise InspectorError(f"None of the data's first rows can be read. {place}: {problem}") from None


def _refuse_a_whole_table(only_row: Mapping[str, Any]) -> None:
    if only_row and all(
        isinstance(cells, dict) and cells and "".join(cells).isdecimal() for cells in only_row.values()
    ):
        raise InspectorError(
            'The data is a table by columns, as pandas writes by default. Use to_json(orient="records", lines=True).'
        )
    for name, rows in () if only_row.keys() & KNOWN_COLUMNS else only_row.items():
        if isinstance(rows, list) and rows and isinstance(rows[0], dict) and rows[0].keys() & KNOWN_COLUMNS:
            raise InspectorError(f"The rows lie inside one object, under {quote(name)}. Save that list by itself.")
