"""Makes an audit's plan from the request and the data's first rows."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

from inspector import recipes
from inspector.core.access import Access
from inspector.core.case import Lane
from inspector.core.controls import UNDER_MAPPING, worded
from inspector.core.errors import InspectorError
from inspector.core.example import Example
from inspector.core.printable import listing, quote
from inspector.dataset.columns import ID_COLUMNS, KNOWN_COLUMNS
from inspector.dataset.features import class_names
from inspector.dataset.loader.column_types import column_types
from inspector.dataset.mapping import Renaming, Unreadable, readable_rows, renaming_for
from inspector.dataset.plan import Plan, PlannedLane
from inspector.dataset.readers import wrong_encoding
from inspector.dataset.readers.token_arrays import open_array
from inspector.dataset.records import NOT_DECODED, Record, Scan
from inspector.dataset.request import Request
from inspector.dataset.results import column_of
from inspector.dataset.sources import Data
from inspector.dataset.summary import DataSummary
from inspector.dataset.token_files import token_rows
from inspector.dataset.workers import first_rows
from inspector.engines import load, other_reading
from inspector.pipeline.lanes import NEEDS_TOKENIZER
from inspector.pipeline.recovery.cuts import piled_length

_SEARCHED_ROWS, _MOST_SHAPES = 100_000, 1000


def planned(data: Data, request: Request, access: Access) -> tuple[Data, Scan, Plan]:
    """The data comes back without the splits that are not trained on."""
    lanes = _with_dataset_info(request.lanes or (Lane(),), request.dataset_info, data.name, access)
    if data.token_files:
        data = _with_token_rows(data, lanes, request.dtype, access)
    loaders = [recipes.find(lane.recipe).file_loader if lane.recipe else None for lane in lanes]
    named = frozenset((*request.columns, *request.columns.values(), *_trainer_columns(lanes)))
    reading = Scan(access.limits, request.encoding, named, has_loader=any(loaders))
    for note in data.token_rows.notes if data.token_rows else ():
        reading.note(note)
    reads_all = [bool(loader and loader.reads_every_split) for loader in loaders]
    if not all(reads_all):
        data, left_out = data.training_split()
        if left_out:
            reading.note(left_out + " One lane's trainer would read all the folder's files." * any(reads_all))
    reading.allow(data.shard_bytes)
    records = data.records(reading.anew())
    head = first_rows(records)
    if 2 * sum(record.problem == NOT_DECODED for record in head) > max(len(head) - 1, 0):
        raise wrong_encoding(data.name or "The data", reading)
    try:
        plan = _plan(head, lanes, request, access)
    except InspectorError:
        # What is missing from the first rows may stand in later ones.
        plan = _plan([*head, *_one_of_each_shape(records)], lanes, request, access)
    plan = _with_class_names(plan, data, head)
    types = column_types(data.shards[0].records(reading.anew())) if any(loaders) and data.shards else None
    loaded = [
        PlannedLane(one.lane, load(one.lane, access), (other_reading(one.lane, access),)) for one in plan.planned_lanes
    ]
    return data, reading, replace(plan, planned_lanes=tuple(loaded), column_types=types)


def _with_token_rows(data: Data, lanes: Sequence[Lane], dtype: str | None, access: Access) -> Data:
    _check_named(lanes)
    Scan(access.limits).allow(sum(path.stat().st_size for path in data.token_files if path.is_file()))
    return replace(
        data, rows=token_rows([open_array(path, dtype) for path in data.token_files], load(lanes[0], access)[0])
    )


def _check_named(lanes: Sequence[Lane]) -> None:
    if not all(lane.names_tokenizer for lane in lanes):
        raise InspectorError(NEEDS_TOKENIZER)


def _with_class_names(plan: Plan, data: Data, head: Sequence[Record]) -> Plan:
    try:
        recipe = recipes.of_task(_first_example(head, plan))
    except InspectorError:  # The plan rests on later rows.
        return plan
    if recipe is None or not (named := class_names(data)):
        return plan
    named = {plan.renaming.columns.get(column, column): names for column, names in named.items()}
    names = next((named[column] for column in recipes.tasks.LABEL_COLUMNS if column in named), None)

    def with_names(one: PlannedLane) -> PlannedLane:
        is_unset = one.lane.recipe in (None, recipe.name) and "label_names" not in one.lane.options
        return one.edited({"options": {"label_names": names}}) if is_unset else one

    return replace(plan, planned_lanes=tuple(map(with_names, plan.planned_lanes)))


def replanned(plan: Plan, summary: DataSummary) -> tuple[Plan, str] | None:
    """Where all the rows show what the first did not: the plan for another pass, and why there is one."""
    if (limited := _with_evident_limit(plan, summary)) is not None:
        return limited
    if len(summary.formats) < 2:
        return None
    usual = plan.example(summary.formats[summary.format].first)
    lanes = [
        replace(one, lane=_settled(asked, usual, one.lane))
        for one, asked in zip(plan.planned_lanes, plan.asked_lanes, strict=True)
    ]
    is_same = [one.lane for one in lanes] == [one.lane for one in plan.planned_lanes]
    why = f"Reading again, because most rows are {summary.format} and the first is not"
    return None if is_same else (replace(plan, planned_lanes=tuple(lanes)), why)


def _with_evident_limit(plan: Plan, summary: DataSummary) -> tuple[Plan, str] | None:
    """Ids do not say what limit they were cut at, and a row that was cut looks like one that lacks its end token."""
    first, lanes = summary.lanes[0], plan.planned_lanes
    if not first.ids.documents or not first.groups or any(one.lane.max_length for one in lanes):
        return None
    lengths = Counter(column_of(first, "length").tolist())
    if (limit := piled_length(lengths)) is None or lengths[limit] == len(first):
        return None
    piled = f"{lengths[limit]:,} of {len(first):,} rows end at exactly {limit:,} tokens"
    notes = (*plan.notes, f"{piled}, and none is longer. They are judged as cut at that length.")
    limited = tuple(one.edited({"max_length": limit}) for one in lanes)
    return replace(plan, planned_lanes=limited, notes=notes), f"Reading again, because {piled}"


def _plan(head: Sequence[Record], lanes: Sequence[Lane], request: Request, access: Access) -> Plan:
    copies = {own: usual for own, usual in _trainer_columns(lanes).items() if own not in KNOWN_COLUMNS}
    plan = Plan((), replace(renaming_for(head, request.columns, request.roles), copies=copies), access)
    first = _first_example(head, plan)
    if first.shape == "ids":
        _check_named(lanes)
    rows = [*readable_rows(head, Renaming())]
    usual_id = next((name for usual in ID_COLUMNS for row in rows for name in row if name.lower() == usual), None)
    return replace(
        plan,
        planned_lanes=tuple(PlannedLane(_settled(lane, first), None) for lane in lanes),
        asked_lanes=tuple(lanes),
        ignored=frozenset(request.ignored),
        keeps_previews=request.keeps_previews,
        compares_text=len(lanes) > 1 or bool(request.group_by),
        group_by=_spelling(request.group_by, rows),
        id_column=(_spelling(request.id_column, rows) or usual_id) if request.keeps_ids else None,
        baseline=request.baseline,
        accepts_all=request.accepts_all,
    )


def _settled(lane: Lane, example: Example, by_first_row: Lane | None = None) -> Lane:
    recipe, options = recipes.choose(lane, example)
    # `Left` and 64.0 are taken, and the rest of the audit reads the options as they are written in the lane.
    spelt = {key: value for key in lane.options if isinstance(value := getattr(options, key, None), str | int)}
    kept = {key: by_first_row.options.get(key) for key in recipe.first_row_decides} if by_first_row else {}
    settled = recipe.settle(example.row, lane.edited({"options": spelt}))
    return settled.edited({"recipe": lane.recipe and recipe.pinned, "options": kept})


def _with_dataset_info(lanes: Sequence[Lane], info: Any, data_name: str | None, access: Access) -> list[Lane]:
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
        way = worded(command="with --column", page=f"the columns {UNDER_MAPPING}")
        raise InspectorError(f"Only {reader.trainer} reads dataset_info.json. Add that recipe, or map {way}.")
    return settled


def _trainer_columns(lanes: Sequence[Lane]) -> dict[str, str]:
    """The columns that the lanes' own settings name, each with its usual name."""
    named = (recipes.find(lane.recipe).named_columns(lane.options) for lane in lanes if lane.recipe)
    return {own: usual for columns in named for own, usual in columns.items()}


def _one_of_each_shape(records: Iterator[Record]) -> list[Record]:
    found: dict[frozenset[str], Record] = {}
    for record in islice(records, _SEARCHED_ROWS):
        for row in readable_rows([record], Renaming()) if len(found) < _MOST_SHAPES else ():
            found.setdefault(frozenset(row), record)
    return [*found.values()]


def _spelling(typed: str | None, rows: Sequence[Mapping[str, Any]]) -> str | None:
    """Of a column, or of a field in one, such as `meta.source`."""
    if not typed:
        return None
    names = [*dict.fromkeys(name for row in rows for name in row)]
    names += dict.fromkeys(
        f"{name}.{key}" for row in rows for name in row if isinstance(row[name], dict) for key in row[name]
    )
    if found := [name for name in names if name == typed] or [n for n in names if n.lower() == typed.strip().lower()]:
        return found[0]
    raise InspectorError(f"The data has no column {quote(typed)}. It has {listing([*map(quote, names)])}.")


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
        way = worded(command=f", as in --column prompt={own[0]} --column completion={own[1]}", page=f" {UNDER_MAPPING}")
        raise InspectorError(
            f"The data has no column that the inspector knows. Its columns are {listing([*map(quote, columns)], 30)}. "
            f"Map them{way}. Other names to map to: text, messages, conversations, instruction, input, output, "
            "system, chosen, rejected, input_ids, tokens and ner_tags, question, context and answers."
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
