"""The model of the trainers' file loader, held to `datasets` itself."""

import csv
import io
import json
import random
from datetime import datetime
from itertools import chain

import datasets
import pytest
from pandas._libs.parsers import STR_NA_VALUES

from inspector.core.access import LOCAL, Limits
from inspector.core.errors import InspectorError
from inspector.core.fields import with_values
from inspector.dataset.loader.column_types import JSON_BYTES, MISSING_CELLS, TABLE_ROWS, column_types
from inspector.dataset.loader.values import STOPS, TIMESTAMP, changes
from inspector.dataset.records import Flaw, Scan
from inspector.dataset.sources import open_data

KEEPS_MIXED_TYPES = hasattr(datasets, "Json")
CELLS = [
    ["word", "two words", "None at all", " None", "1_0", "1,5", "0x10", "٣", "2021-03-05", " True", "yes"],
    ["None", "NA", "N/A", "", "null", "nan"],
    ["42", "007", " 7", "-3 ", "+1"],
    ["1.50", ".5", "1e3", "inf", "2."],
    ["True", "false", "TRUE"],
]
VALUES = [
    ["word", "", "2021-13-05", "2021-03-05 10:00:00.5", "5 March"],
    ["42", "1.5", "true", '{"a": 1}', '"quoted"', "[1]"],
    ["2021-03-05", "2019-12-31 10:20", "2019-12-31T10:20:30Z", "2019-12-31T10:20:30+01:00"],
    [7, -1],
    [1.5],
    [True, False],
    [None],
]


@pytest.fixture(autouse=True)
def _quiet_and_offline(monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    datasets.disable_progress_bars()


def saved(folder, texts):
    (folder / "data").mkdir(parents=True)
    for name, text in texts.items():
        (folder / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "data" / name).write_text(text, encoding="utf-8")
    return folder / "data"


def by_the_library(folder, kind):
    files = sorted(map(str, folder.iterdir()))
    try:
        return [*map(comparable, datasets.load_dataset(kind, data_files=files, cache_dir=folder.parent)["train"])]
    except Exception:  # Its errors have no root in common.
        return "stops"


def by_the_model(folder):
    data = open_data(folder, LOCAL)
    types, rows = column_types(data.shards[0].records(Scan(Limits(), has_loader=True))), []
    for record in data.records(Scan(Limits(), has_loader=True)):
        if record.flaw not in (None, Flaw.REPEATED_HEADER):
            return "stops"
        found = changes(row := json.loads(record.text), types, keeps_mixed_types=KEEPS_MIXED_TYPES)
        if any(change.why in STOPS for change in found):
            return "stops"
        rows.append(comparable(with_values(row, {change.path: change.loaded for change in found})))
    return rows


def comparable(value):
    """A truth value must not pass for a number. A table's whole numbers become fractions beside an empty cell."""
    if isinstance(value, dict):
        return {key: comparable(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [*map(comparable, value)]
    return TIMESTAMP if isinstance(value, datetime) else f"‹{value}›" if isinstance(value, bool) else value


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def test_the_cells_that_count_as_missing_are_those_of_pandas():
    assert MISSING_CELLS == STR_NA_VALUES


@pytest.mark.parametrize("seed", range(25))
def test_a_tables_cells_are_typed_as_the_library_types_them(tmp_path, seed):
    chance, text = random.Random(seed), io.StringIO()
    pools = [[*chain(*chance.sample(CELLS, chance.randint(1, 2)))] for _ in range(8)]
    csv.writer(text).writerows(["abcdefgh", *([chance.choice(pool) for pool in pools] for _ in range(3))])
    folder = saved(tmp_path, {"rows.csv": text.getvalue()})
    assert by_the_model(folder) == by_the_library(folder, "csv")


@pytest.mark.parametrize("seed", range(60))
def test_json_values_are_typed_as_the_library_types_them(tmp_path, seed):
    chance = random.Random(seed)

    def maker(depth):
        """Of one column's values."""
        shape, absent = (
            chance.choice(["plain", "plain", "list", "object"][: 2 + 2 * (depth < 2)]),
            chance.random() < 0.3,
        )
        if shape == "plain":
            pool = [*chain(*chance.sample(VALUES, chance.choice([1, 1, 1, 2])))]
            return lambda: chance.choice(pool)
        inner = {key: maker(depth + 1) for key in "xy"}
        if shape == "list":
            return lambda: [value for _ in range(chance.randint(0, 2)) if (value := inner["x"]()) is not None]
        return lambda: {key: make() for key, make in inner.items() if key == "x" or not absent or chance.random() < 0.5}

    makers = {name: maker(0) for name in "abc"}
    rows = [{"id": "r"} | {name: make() for name, make in makers.items() if chance.random() < 0.9} for _ in range(3)]
    text = chance.choice([lines(*rows), lines(*rows), json.dumps(rows, indent=1), lines(*rows).replace("\n", "\n\n")])
    folder = saved(tmp_path, {"rows.json": text})
    assert by_the_model(folder) == by_the_library(folder, "json"), text


LONG = [{"a": "x" * 100_000}] * (JSON_BYTES // 100_000 + 2)
FILES = {
    "a column after the first megabytes": ("json", [lines(*LONG, {"a": "x", "b": "y"})], True),
    "a column within them": ("json", [lines({"a": "x", "b": "y"}, *LONG)], False),
    "text after a table's empty cells": ("csv", ["a,b\n" + "x,\n" * TABLE_ROWS + "x,y\n"], True),
    "text among them": ("csv", ["a,b\n" + "x,\n" * (TABLE_ROWS - 1) + "x,y\n"], False),
    "a shard with one more column": ("json", [lines({"a": "x"}), lines({"a": "x", "b": "y"})], True),
    "a shard with one column less": ("json", [lines({"a": "x", "b": "y"}), lines({"a": "x"})], False),
    "text after null": ("json", [lines({"a": None}), lines({"a": "x"})], True),
    "text after numbers": ("json", [lines({"a": 1}), lines({"a": "x"})], True),
    "a fraction after whole numbers": ("json", [lines({"a": 1}), lines({"a": 1.5})], True),
    "a list after text": ("json", [lines({"a": "x"}), lines({"a": ["x"]})], True),
    "a message with one more key": ("json", [lines({"a": [{"b": "x"}]}), lines({"a": [{"b": "x", "c": "y"}]})], True),
    "a comma after the last row": ("json", ['[{"a": "x"},]'], True),
    "no comma between rows": ("json", ['[{"a": "x"} {"a": "y"}]'], True),
    "an array left open": ("json", ['[{"a": "x"}'], True),
    "two arrays": ("json", ['[{"a": "x"}]\n[{"a": "y"}]'], True),
    "a byte order mark between lines": ("json", ['{"a": "x"}\n\ufeff{"a": "y"}'], True),
    "a byte order mark at the start": ("json", ['\ufeff{"a": "x"}\n{"a": "y"}'], False),
    "a separator after the last cell": ("csv", ["a,b\nx,y\nx,y,\n"], True),
    "an empty row and a repeated header": ("csv", ["a,b\n1,y\n,\n \n\na,b\n"], False),
}


@pytest.mark.parametrize("name", FILES)
def test_the_loader_stops_where_the_library_does(tmp_path, name):
    kind, texts, stops = FILES[name]
    folder = saved(tmp_path, {f"part-{at}.{kind}": text for at, text in enumerate(texts)})
    real = by_the_library(folder, kind)
    assert (by_the_model(folder) == real, real == "stops") == (True, stops)


@pytest.mark.parametrize(
    "names",
    [
        ["train", "test", "notes"],
        ["part-0", "part-1"],
        ["my_train_1", "training", "val2", "restrained", "contest"],
        ["train/a", "train/test", "dev-set/a"],
        ["en/train", "de/train", "de/eval"],
        ["data/train-00000-of-00001", "data/extra-00000-of-00001", "train"],
        ["Train", "Test"],
        ["train", "__pycache__/train", ".cache/train"],
        ["test", "dev"],
        ["data", "test"],
    ],
    ids=str,
)
def test_a_folder_gives_the_files_that_the_library_trains_on(tmp_path, names):
    folder = saved(tmp_path, {f"{name}.jsonl": lines({"text": name}) for name in names})
    real = datasets.load_dataset(str(folder), cache_dir=tmp_path / "cache")
    if "train" in real:
        shards = open_data(folder, LOCAL).training_split()[0].shards
        assert sorted(json.loads(shard.path.read_text())["text"] for shard in shards) == sorted(real["train"]["text"])
    else:
        with pytest.raises(InspectorError, match="no split `train`"):
            open_data(folder, LOCAL).training_split()
