"""What `loader-misreads` says: the cause, the evidence with its effect, and what to change."""

import json
from enum import Enum
from typing import NamedTuple

from inspector.core.controls import worded
from inspector.core.fields import field_name
from inspector.core.printable import count, quote
from inspector.dataset.loader.column_types import JSON_BYTES, TABLE_ROWS, Column, ColumnTypes, Kind, kind_in_json
from inspector.dataset.loader.values import Change, Why
from inspector.dataset.records import Flaw, Header, Record


class Effect(Enum):
    STOPS = "{} stops with an error"
    DROPS = "{} drops the row"
    CHANGES = "{} trains on other tokens than the row has"


class Words(NamedTuple):
    headline: str
    message: str
    advice: str


_FLAWS = {
    Flaw.ENCODING: ("the file is not in UTF-8", "reads only UTF-8, so it stops", "Save it as UTF-8."),
    Flaw.INNER_MARK: ("a line opens with a byte order mark", "stops there", "Remove the marks of joined files."),
    Flaw.COMMA: ("the array has a missing or a stray comma", "stops there", "Put one comma between two rows."),
    Flaw.UNCLOSED: ("the array is never closed", "stops there", "If no row is missing, close the array."),
    Flaw.SECOND_ARRAY: ("a second array follows the first", "stops there", "Join the arrays."),
    Flaw.BARE_QUOTE: (
        "a cell opens with a quote that is a part of its text",
        "drops the quote, or joins the row to the next",
        "Put quotes around that cell, and double those in it.",
    ),
    Flaw.TITLE: ("a title stands above the header", "takes it for the header", "Start with the header."),
    Flaw.EXTRA_SEPARATOR: (
        "a separator follows the last cell",
        "stops there, or moves every cell to the wrong column",
        "Give each row as many cells as the header.",
    ),
}


def of_flaw(flaw: Flaw, record: Record, trainer: str) -> Words:
    if flaw is Flaw.SEPARATOR and isinstance(record.form, Header):
        separator = record.form.separator
        return Words(
            "the trainer's loader does not split the cells",
            f"{quote(separator)} stands between the cells. {trainer}'s loader finds one column, and {trainer} stops.",
            f"Put commas between the cells. {_repair()} In your own script, pass sep={separator!r} to load_dataset.",
        )
    if flaw is Flaw.REPEATED_HEADER:
        message = (
            f"The line repeats the header. {trainer}'s loader takes it for a row, so the column names are trained."
        )
        switch = worded(command="--drop-unrepaired", page="“Leave out rows that cannot be repaired”")
        return Words("the header is repeated as a row", message, f"Remove the line, as {switch} does.")
    headline, effect, advice = _FLAWS[flaw]
    return Words(
        headline, f"{headline[0].upper()}{headline[1:]}. {trainer}'s loader {effect}.", f"{advice} {_repair()}"
    )


def of_change(change: Change, effect: Effect, types: ColumnTypes, trainer: str) -> Words:
    cause, evidence, advice = _of_value(change, types)
    consequence = effect.value.format(trainer)
    return Words(f"the trainer's loader {cause}", f"{evidence} {consequence}.", advice)


def _of_value(change: Change, types: ColumnTypes) -> Words:
    why, path, written, loaded = change
    name, column = quote(field_name(path)), _column_at(types.rows, change)
    value = quote(written if isinstance(written, str) else json.dumps(written))
    is_table = isinstance(types.form, Header)
    start = f"the first {TABLE_ROWS:,} rows" if is_table else f"the first {JSON_BYTES >> 20} MB"
    start = "the first file" if types.form == "array" else f"{start} of the first file"
    typed = "Or pass `features` to load_dataset in your own script."
    match why:
        case Why.MISSING_CELL:
            what = f"the cell {value}" if written else "the empty cell"
            return Words("reads a cell as missing", f"The loader reads {what} in {name} as null.", _as_lines())
        case Why.TYPED_CELL:
            kind = "true or false" if isinstance(loaded, bool) else "a number"
            evidence = f"Every cell in {name} looks like {kind}, so the loader turns {value} into {quote(str(loaded))}."
            return Words("turns text into numbers or truth values", evidence, _as_lines())
        case Why.LIST_CELL:
            return Words("leaves a list as text", f"The cell in {name} holds a list, and stays one text.", _as_lines())
        case Why.HEADER_SPELLING:
            evidence = f"The header has {value}, and the trainer looks for {name}."
            return Words("minds the header's spelling", evidence, f"Rename the column. {_repair()}")
        case Why.ABSENT_KEY:
            others = f"{count(column.kinds.total(), 'other')}" if column and column.kinds else "others"
            first = f" (first in line {column.first_line:,})" if column and column.first_line else ""
            evidence = f"{name} is absent here and present in {others}{first}, so the loader adds it as null."
            return Words("fills absent keys with null", evidence, "Give all rows one shape, with the same keys.")
        case Why.DATE:
            evidence = f"Every value of {name} is a date, so the loader turns {value} into a timestamp."
            advice = "Save the data as Parquet, which keeps its types."
            return Words("turns dates into timestamps", evidence, f"{advice} {typed}")
        case Why.FRACTION:
            evidence = f"{name} is a fraction in other rows, so the loader turns {value} into {quote(str(loaded))}."
            return Words("turns whole numbers into fractions", evidence, "Store the object as JSON text.")
        case Why.PARSED_TEXT:
            evidence = f"{name} has several types in this file, so the loader parses the text {value} as JSON."
            return Words("parses text as JSON", evidence, f"Give {name} one type in all rows.")
        case Why.MIXED_TYPES:
            here, usual = (kind_in_json(written) or Kind.TEXT).family, column.families[0] if column else Kind.TEXT
            evidence = f"{name} is {here.value} here, and {usual.value} elsewhere. The loader takes one type."
            return Words("stops on a column of several types", evidence, f"Give {name} one type in all rows.")
        case Why.LATE_TYPE:
            usual_kind = column.kinds.most_common(1)[0][0].value if column and column.kinds else "empty"
            evidence = f"The loader takes its types from {start}, where {name} is {usual_kind}. Here it is {value}."
            advice = _as_lines() if is_table else "Move such a row to the start of the first file."
            return Words("stops on a value of a new type", evidence, f"{advice} {typed}")
        case Why.LATE_KEY:
            evidence = f"The loader takes its columns from {start}, where there is no {name}."
            return Words("stops on a new key", evidence, f"Give all rows and files the same keys. {typed}")


def _column_at(column: Column | None, change: Change) -> Column | None:
    for key in change.path:
        column = column and (column.items if isinstance(key, int) else column.fields.get(key))
    return column


def _repair() -> str:
    return f"{worded(command='--repair', page='Repair, on the Dataset tab,')} writes the file so."


def _as_lines() -> str:
    way = worded(command="--repair FILE.jsonl", page="Repair, with “Write JSON Lines”,")
    return f"Save the data as JSON Lines, where text stays text: {way} writes it."
