"""What a batch trains towards where that is one thing for each row: a span, a choice or a class."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from inspector.core.example import GivenRow, MalformedRow
from inspector.core.targets import GivenTarget
from inspector.inputs.columns import Columns
from inspector.inputs.id_keys import SPAN
from inspector.inputs.id_tables import IdTables, check_rows, depth

_CLASS = ("labels", "label")


def as_choices(columns: Columns) -> tuple[Columns, list[GivenTarget]] | None:
    """Where each question has a row of ids for each choice, and one label: the batch with those rows end to end."""
    ids, name = columns["input_ids"], columns.first(*_CLASS)
    if name is None or depth(ids) - depth(columns[name]) != 2:
        return None
    is_one = depth(ids) == 2
    questions, labels = ([ids], [columns[name]]) if is_one else (ids, columns[name])
    if len(labels) != len(questions) or not all(isinstance(it, list) and len(it) > 1 for it in questions):
        return None
    targets = []
    for number, (question, label) in enumerate(zip(questions, labels, strict=True)):
        if label not in range(len(question)):
            message = f"`{name}` is {label!r:.20} for a question with {len(question)} choices, which count from 0."
            raise MalformedRow("the right choice is none of the row's", message)
        group = "" if is_one else f"question-{number}"
        targets += [GivenTarget(is_right=at == label, group=group) for at in range(len(question))]
    rest = ((key, value) for key, value in columns.items() if key != columns.spelling(name))
    return Columns({key: _end_to_end(value) for key, value in rest}), targets


def _end_to_end(value: Any) -> Any:
    is_by_question = depth(value) == 3 and all(isinstance(question, list) for question in value)
    return [row for question in value for row in question] if is_by_question else value


def per_row(tables: IdTables, ids: list[Any], class_name: str | None) -> list[GivenTarget] | None:
    if all(map(tables.name, SPAN)):
        starts, ends = (_numbers(tables, name, ids) for name in SPAN)
        return [GivenTarget(span=[*span]) for span in zip(starts, ends, strict=True)]
    if class_name is None:
        return None
    labels = tables.columns[class_name]
    return [GivenTarget(label=label + 0) for label in (labels if isinstance(labels, list) else [labels] * len(ids))]


def _numbers(tables: IdTables, name: str, ids: list[Any]) -> list[int]:
    value = tables.columns[name]
    table = tables.table(name, value=value if isinstance(value, list) else [value])
    numbers = [number for row in table for number in row]
    check_rows(name, [(number,) for number in numbers], ids)
    return numbers


def named_by_group(rows: Iterable[GivenRow]) -> list[GivenRow]:
    """A question's choices are numbered within it."""
    named, seen = [], Counter[str]()
    for row in rows:
        if row.target and row.target.is_right is not None:
            group = row.target.group or ""
            row = row._replace(name=f"{group}/choice-{seen[group]}".removeprefix("/"))
            seen[group] += 1
        named.append(row)
    return named
