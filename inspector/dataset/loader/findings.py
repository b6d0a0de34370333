"""`loader-misreads`: the row as the loader gives it goes through the recipe, and is a fault if it fares otherwise."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from inspector.core.batch import Batch, Dropped, Misread
from inspector.core.errors import LoadError
from inspector.core.fields import with_values
from inspector.core.fix import Fix
from inspector.dataset.columns import KNOWN_COLUMNS
from inspector.dataset.loader import wording
from inspector.dataset.loader.values import STOPS, Change, Why, changes
from inspector.dataset.loader.wording import Effect
from inspector.dataset.mapping import Unreadable
from inspector.dataset.plan import Plan, PlannedLane
from inspector.dataset.records import Flaw, Header, Record
from inspector.pipeline.lanes import built

_MOST_TRIED = 8
Misreading = tuple[Flaw | Change, Misread]


def misreading(plan: Plan, planned: PlannedLane, record: Record, own: Batch | None) -> Misreading | None:
    """`own` is what the recipe made of the row as it is written."""
    types = plan.column_types
    if types is None or own is None or (loader := (recipe := planned.recipe(trains=True)).file_loader) is None:
        return None
    if record.flaw:
        return record.flaw, Misread(record.flaw.name, *wording.of_flaw(record.flaw, record, recipe.trainer))
    if record.form == "columnar" or isinstance(record.form, Header) != isinstance(types.form, Header):
        return None
    row = json.loads(record.text)
    found = changes(row, types, keeps_mixed_types=loader.keeps_mixed_types)

    def report(change: Change, effect: Effect, *fixes: Fix) -> Misreading:
        return change, Misread(change.why.name, *wording.of_change(change, effect, types, recipe.trainer), fixes)

    for change in found:
        if change.why in STOPS:
            return report(change, Effect.STOPS)
        if change.loaded is None and len(change.path) == 1 and (name := change.path[0]) in loader.stops_on_null:
            fix = Fix(
                f"give the row an empty `{name}`",
                f"row.setdefault({name!r}, {{}})",
                fields={change.path: {}},
                repairs=True,
            )
            return report(change, Effect.STOPS, *[fix] * (change.why is Why.ABSENT_KEY))
    read = KNOWN_COLUMNS | plan.renaming.columns.keys() | plan.renaming.copies.keys()
    found = [change for change in (*found, *_of_table(plan, record, row)) if change.path[0] in read]
    if not found or not own.sequences or not (effect := _effect(plan, planned, _loaded(row, found, record), own)):
        return None
    alone = (one for one in found[:_MOST_TRIED] if _effect(plan, planned, _loaded(row, [one], record), own) is effect)
    return report(next(alone, found[0]) if len(found) > 1 else found[0], effect)


def _of_table(plan: Plan, record: Record, row: Mapping[str, Any]) -> Iterator[Change]:
    """What the inspector reads into a table, and the loader does not."""
    if not isinstance(record.form, Header):
        return
    for name, written in zip(record.form.names, record.form.written, strict=True):
        if name != written and name not in plan.renaming.columns:
            yield Change(Why.HEADER_SPELLING, (name,), written)
    for name, value in plan.renaming.own_row(record).items():
        if isinstance(value, list | dict):
            yield Change(Why.LIST_CELL, (name,), row[name], row[name])


def _loaded(row: Mapping[str, Any], found: Sequence[Change], record: Record) -> Record:
    respelt = {change.path[0]: change.written for change in found if change.why is Why.HEADER_SPELLING}
    values = with_values(row, {c.path: c.loaded for c in found if c.why is not Why.HEADER_SPELLING})
    text = json.dumps({respelt.get(name, name): value for name, value in values.items()})
    return Record(text, has_cells=record.has_cells and all(change.why is not Why.LIST_CELL for change in found))


def _effect(plan: Plan, planned: PlannedLane, loaded: Record, own: Batch) -> Effect | None:
    with suppress(Unreadable, LoadError):
        batch = built(planned.tokenizer(plan.access), plan.example(loaded))
        if batch.sequences:
            contents = [[(one.ids, one.labels) for one in side.sequences] for side in (batch, own)]
            return Effect.CHANGES if contents[0] != contents[1] else None
        if isinstance(batch.failure, Dropped) and not batch.failure.drop.stops_trainer:
            return Effect.DROPS
    return Effect.STOPS
