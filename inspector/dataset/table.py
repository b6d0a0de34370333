"""Every row's fate, as a pandas table and as a file."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from inspector.dataset.results import LaneAudit, Outcome
from inspector.pipeline.figures import FATES
from inspector.pipeline.tally import Cause

_PART_ROWS = 20_000
_FORMULA = re.compile(r"^(?=\s*[=+\-@＝＋－＠]|[\t\r\n])")


def rows_table(outcome: Outcome, part: slice = slice(None)) -> pd.DataFrame:
    """The first lane's columns have plain names. Those of the second end in `_b`, and so on."""
    summary = outcome.summary
    columns: dict[str, Any] = {
        "row": pd.array(outcome.coverage.numbers[part], dtype="int64"),
        "file": pd.array([name and _encodable(name) for name in summary.files[part]], dtype="string"),
        "line": pd.array([line or None for line in summary.lines[part]], dtype="Int64"),
    }
    for number, lane in enumerate(outcome.lanes):
        suffix = f"_{chr(ord('a') + number)}" * bool(number)
        columns |= {name + suffix: values for name, values in _lane_columns(outcome, lane, part).items()}
        if number:
            columns[f"differs{suffix}"] = lane.column("differs")[part].astype(bool)
    if outcome.id_column:
        name = outcome.id_column + "_own" * (outcome.id_column in (*columns, "text"))
        columns = {
            "row": columns["row"],
            _encodable(name): _ids(summary.ids[part], whole=outcome.has_whole_ids),
        } | columns
    return pd.DataFrame(columns)


def _ids(values: list[Any], *, whole: bool) -> Any:
    if whole:
        return pd.array(values, dtype="Int64")
    texts = [value if isinstance(value, str | None) else json.dumps(value) for value in values]
    return pd.array([text and _encodable(text) for text in texts], dtype="string")


def write_rows(outcome: Outcome, path: Path, kind: str) -> None:
    """`kind` is `.csv`, `.jsonl` or `.parquet`."""
    if kind == ".parquet":
        import pyarrow as pa
        import pyarrow.parquet as pq

        schema = pa.Schema.from_pandas(rows_table(outcome, slice(0)), preserve_index=False)
        with pq.ParquetWriter(path, schema) as writer:
            for part in _parts(outcome):
                writer.write_table(pa.Table.from_pandas(part, schema, preserve_index=False))
        return
    with path.open("w", encoding="utf-8", newline="") as file:
        for at, part in enumerate(_parts(outcome)):
            if kind == ".jsonl":
                part.to_json(file, orient="records", lines=True, force_ascii=False)
                continue
            for name in [name for name in part.columns if part[name].dtype == "string"]:
                part[name] = part[name].map(lambda text: _FORMULA.sub("'", text), na_action="ignore")
            part.to_csv(file, index=False, header=not at and [_FORMULA.sub("'", name) for name in part.columns])


def _parts(outcome: Outcome) -> Iterator[pd.DataFrame]:
    for start in range(0, len(outcome.summary) or 1, _PART_ROWS):
        yield rows_table(outcome, slice(start, start + _PART_ROWS))


def _lane_columns(outcome: Outcome, lane: LaneAudit, part: slice) -> dict[str, Any]:
    def described(causes: tuple[Cause, ...]) -> tuple[str, str]:
        shown = [cause for cause in causes if not cause.left_out or cause.drop]
        gravest = (shown[0].drop.cause if shown[0].drop else lane.tally.groups[shown[0]].headline) if shown else ""
        return gravest, " ".join(dict.fromkeys(cause.rule for cause in shown))

    texts = [*map(described, lane.tally.causes[part])]
    return {
        "fate": pd.array([FATES[fate] for fate in lane.column("fate")[part]], dtype="string"),
        "cause": pd.array([cause for cause, _ in texts], dtype="string"),
        "rules": pd.array([rules for _, rules in texts], dtype="string"),
        **{name: lane.column(name)[part] for name in ("length", "tokens", "trained")},
    }


def _encodable(name: str) -> str:
    return name.encode(errors="backslashreplace").decode()
