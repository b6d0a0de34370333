import csv
import gzip
import io
import json
import tracemalloc
from dataclasses import replace

import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import inspector
from inspector.core.access import LOCAL, PUBLIC, PUBLIC_LIMITS, Access, Limits
from inspector.dataset.mapping import Renaming, Unreadable
from inspector.dataset.readers import json_rows
from inspector.dataset.readers.csv_rows import read_csv
from inspector.dataset.records import Scan
from inspector.dataset.request import Request
from inspector.dataset.run import DataAudit
from inspector.dataset.sources import SAMPLES, files_as_data, open_data
from tests.support import chat

ROWS = [
    {"prompt": "007", "completion": "NA"},
    {"prompt": "ends in a space ", "completion": ' "quoted"; 早, é'},
    {"prompt": "two\r\nlines\u2028", "completion": "=1+1"},
]
CHATS = [chat("Hi", "It's me"), chat("Again?", "Yes")]
MESSAGES = chat("Hi", "Yo", "Again?")["messages"]


def read(data, **reading):
    """Each row, or the line and cause of one that cannot be read."""
    found = []
    for record in open_data(data, LOCAL).records(Scan(**{"limits": Limits(), **reading})):
        try:
            found.append(Renaming().row(record))
        except Unreadable as problem:
            found.append((record.line, problem.cause))
    return found


def saved(folder, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


def as_lines(rows=ROWS, end="\n"):
    return "".join(json.dumps(row, ensure_ascii=False) + end for row in rows)


def as_table(separator=",", header=("prompt", "completion"), rows=ROWS):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([header, *(row.values() for row in rows)])
    return text.getvalue()


ORDINARY_FILES = {
    "lines.jsonl": as_lines(),
    "lines named.json": as_lines(),
    "crlf and blank lines.jsonl": "\ufeff\r\n" + as_lines(end="\r\n\r\n"),
    "powershell.jsonl": as_lines(end="\r\n").encode("utf-16"),
    "array.json": json.dumps(ROWS, indent=2),
    "one line.json": "\ufeff" + json.dumps(ROWS),
    "array named.jsonl": json.dumps(ROWS),
    "from jq.json": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "packed.JSONL.gz": gzip.compress(as_lines().encode()),
    "no suffix": as_lines(),
    "commas.csv": as_table(),
    "semicolons.csv": "\ufeffsep=;\r\n" + as_table(";"),
    "tabs.tsv": as_table("\t"),
    "excel.txt": as_table("\t").encode("utf-16"),
    "title.csv": "Prompt, and what follows it\r\n,\r\n" + as_table() + ",\r\n\r\n",
    "header case.csv": as_table(header=("Prompt", " COMPLETION ")),
    "packed.csv.gz": gzip.compress(as_table().encode()),
}


@pytest.mark.parametrize("name", ORDINARY_FILES)
def test_an_ordinary_file_gives_its_rows_with_their_text_untouched(tmp_path, name):
    assert read(saved(tmp_path, name, ORDINARY_FILES[name])) == ROWS


@pytest.mark.parametrize("rows", [ROWS, CHATS])
def test_columnar_files_and_tables_in_memory_give_their_rows(tmp_path, rows):
    table = pa.Table.from_pylist(rows)
    pq.write_table(table, tmp_path / "rows.parquet", row_group_size=2)
    pyarrow.feather.write_feather(table, tmp_path / "rows.arrow")
    for data in (tmp_path / "rows.parquet", tmp_path / "rows.arrow", table, table.to_pandas(), iter(rows)):
        assert read(data) == rows


def test_a_saved_datasets_folder_gives_its_training_split_and_not_its_cache(tmp_path):
    import datasets

    splits = {"test": datasets.Dataset.from_list(ROWS[:1]), "train": datasets.Dataset.from_list(ROWS)}
    datasets.DatasetDict(splits).save_to_disk(tmp_path, num_shards={"train": 2, "test": 1})
    loaded = datasets.load_from_disk(tmp_path)
    loaded["train"].map(lambda row: {"prompt": "cached"})
    assert read(tmp_path) == read(tmp_path / "train") == read(loaded) == ROWS


def test_messages_that_datasets_stores_as_json_text_are_read_as_messages(tmp_path):
    import datasets

    call = {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": {"x": 1}}}]}
    rows = [*CHATS, {"messages": [CHATS[0]["messages"][0], call]}]
    stored = datasets.Dataset.from_list(rows, datasets.Features(messages=datasets.List(datasets.Json())))
    stored.save_to_disk(tmp_path / "saved")
    stored.to_parquet(parquet := tmp_path / "rows.parquet")
    assert read(tmp_path / "saved") == read(parquet) == read(pq.read_table(parquet)) == rows


@pytest.mark.parametrize("row", [{"tokens": ["a", "b"]}, {"input_ids": [1, 2]}, CHATS[0], {"prompt": MESSAGES}])
def test_an_array_that_pandas_printed_without_commas_is_not_misread(tmp_path, row):
    pa.Table.from_pylist([row]).to_pandas().to_csv(tmp_path / "a.csv", index=False)
    assert read(tmp_path / "a.csv") == [(2, "a cell holds a list that cannot be read")]


def test_a_hub_id_is_streamed_with_its_subset_and_split(tmp_path, monkeypatch):
    import datasets

    real, asked = datasets.load_dataset, []

    def from_disk(repo, config, *, split, streaming, token):
        asked.append((repo, config, split))
        files = {split: str(saved(tmp_path, "rows.jsonl", as_lines()))}
        return real("json", data_files=files, split=split, streaming=streaming, cache_dir=tmp_path)

    monkeypatch.setattr(datasets, "load_dataset", from_disk)
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    assert read("owner/name") == read("owner/name:test") == read("owner/name:en:dev") == ROWS
    assert asked == [("owner/name", None, "train"), ("owner/name", None, "test"), ("owner/name", "en", "dev")]


def test_shards_are_read_in_the_order_of_their_numbers(tmp_path):
    for number, row in zip((1, 2, 10), ROWS, strict=True):
        saved(tmp_path, f"part-{number}.jsonl", as_lines([row]))
    saved(tmp_path, "dataset_info.json", "{}")
    assert read(tmp_path) == read(tmp_path / "*.json*") == ROWS


def test_a_cell_may_hold_messages_as_json_or_as_pandas_writes_them(tmp_path):
    pd.DataFrame(CHATS).to_csv(tmp_path / "pandas.csv", index=False)
    as_json = as_table(header=["messages"], rows=[{"messages": json.dumps(row["messages"])} for row in CHATS])
    assert read(tmp_path / "pandas.csv") == read(saved(tmp_path, "json.csv", as_json)) == CHATS


def test_an_answer_that_only_looks_like_a_list_stays_text(tmp_path):
    rows = [{"prompt": "[1, 2]", "completion": '[{"name": "x"}]'}]
    assert read(saved(tmp_path, "rows.csv", as_table(rows=rows))) == rows


BAD_JSON = "it is not valid JSON"


@pytest.mark.parametrize(
    ("name", "content", "broken"),
    [
        ("a.jsonl", '{"text": "a"}\n\n{"text": "b\n{"text": "c"}', (3, BAD_JSON)),
        ("a.jsonl", '{"text": "a"}\n[1]\n{"text": "c"}', (2, "it is not an object")),
        ("a.jsonl", b'{"text": "a"}\n{"text": "\xe9"}\n{"text": "c"}', (2, "it is not in the file's encoding")),
        ("a.jsonl", '{"text": "a"}\n' + "[" * 100_000 + '\n{"text": "c"}', (2, BAD_JSON)),
        ("a.csv", 'text\na\n"b"b\nc\n', (3, "its quotes do not match")),
        ("a.csv", 'text\na\n"b\nc\n', (3, "its quotes do not match")),
        ("a.csv", "text\na\nb,b\nc\n", (3, "it has extra cells")),
    ],
    ids=range(7),
)
def test_a_broken_row_has_its_line_and_the_next_row_is_read(tmp_path, name, content, broken):
    assert read(saved(tmp_path, name, content)) == [{"text": "a"}, broken, {"text": "c"}]


@pytest.mark.parametrize("indent", [None, 1])
def test_a_row_over_the_size_limit_costs_only_itself(tmp_path, indent):
    rows = [{"text": "a"}, {"text": "b" * 600_000}, {"text": "c"}]
    path = saved(tmp_path, "a.json", json.dumps(rows, indent=1) if indent else as_lines(rows))
    line = 5 if indent else 2
    assert read(path, limits=Limits(example_bytes=1000)) == [rows[0], (line, "it is too large to inspect"), rows[2]]


def test_a_quoted_cell_over_the_size_limit_is_one_row_however_many_lines_it_has(tmp_path):
    rows = [ROWS[0], {"prompt": 'a line, with "quotes"\n' * 500_000, "completion": "x"}, ROWS[1]]
    path = saved(tmp_path, "a.csv", as_table(rows=rows))
    assert read(path) == [rows[0], (3, "it is too large to inspect"), rows[2]]


def test_a_quote_that_is_open_beyond_the_size_limit_says_how_many_lines_it_takes_in(tmp_path):
    path = saved(tmp_path, "a.csv", 'text\n"open\n' + "row\n" * 99)
    (record,) = open_data(path, LOCAL).records(Scan(Limits(example_bytes=100)))
    assert (record.line, "goes on for 100 lines" in record.text) == (2, True)


@pytest.mark.parametrize("filling", [b"a", b",", b'"'])
def test_an_endless_line_of_a_table_is_read_in_bounded_memory(tmp_path, filling):
    path = saved(tmp_path, "a.csv.gz", gzip.compress(b"text\na\n" + filling * 20_000_000 + b"\nc\n", 1))
    tracemalloc.start()
    rows, peak = read(path, limits=Limits(example_bytes=100_000)), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert rows == [{"text": "a"}, (3, "it is too large to inspect"), {"text": "c"}]
    assert peak < 5_000_000


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.text('a,"\n', min_size=1, max_size=12), min_size=1, max_size=6), st.integers(6, 20))
def test_a_table_has_the_rows_that_the_csv_module_wrote_whatever_the_limit(cells, limit):
    written = []
    for cell in cells:
        csv.writer(text := io.StringIO(), lineterminator="\n").writerow([cell])
        written.append(text.getvalue())
    table = "text\n" + "".join(written)
    records = [*read_csv(io.StringIO(table), "a.csv", ",", Scan(Limits(example_bytes=limit)))]
    assert [table[slice(*record.span)] for record in records] == written
    assert [record.line for record in records] == [table.count("\n", 0, record.span[0]) + 1 for record in records]
    assert [None if record.problem else json.loads(record.text)["text"] for record in records] == [
        cell if len(text) <= limit else None for cell, text in zip(cells, written, strict=True)
    ]


def test_a_skipped_line_of_a_table_is_named_and_no_value_is_taken_for_one(tmp_path):
    found = inspector.audit(saved(tmp_path, "a.csv", "prompt,completion\na,b\n,\n\ufeffprompt,completion\n , \n"))
    empty, repeated = found.to_dict()["notes"]
    assert ("Line 3 of a.csv has only empty" in empty, "Line 4 of a.csv repeats the" in repeated) == (True, True)
    assert found.to_pandas().line.tolist() == [2, 5]
    assert read(saved(tmp_path, "b.csv", 'text\ntext\n \n" "\n')) == [{"text": "text"}, {"text": " "}]


VALUES = st.recursive(st.none() | st.integers() | st.text(max_size=300), lambda inner: st.lists(inner, max_size=3))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.dictionaries(st.text(max_size=5), VALUES, max_size=3)), st.sampled_from([None, 2]), st.integers(1, 99)
)
def test_an_array_reads_as_the_json_module_does_wherever_its_blocks_end(rows, indent, block):
    text = json.dumps(rows, indent=indent, ensure_ascii=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_rows, "_BLOCK", block)
        records = [*json_rows.read_json(io.StringIO(text), "a.json", Scan(Limits()))]
    assert [json.loads(record.text) for record in records] == rows
    starts = [at for at, line in enumerate(text.split("\n"), 1) if line.startswith("  {")]
    assert [record.line for record in records] == (starts if indent else [1] * len(rows))


def test_an_array_that_is_cut_off_between_rows_says_so(tmp_path):
    found = inspector.audit(saved(tmp_path, "a.json", json.dumps(ROWS)[:-1])).to_dict()
    assert found["rows"]["read"] == 3
    assert "never closed" in found["notes"][0]


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_another_encoding_is_refused_by_naming_the_flag_that_reads_it(tmp_path, name):
    rows = [{"prompt": "你好", "completion": "早上好"}]
    path = saved(tmp_path, name, (as_table(rows=rows) if name == "a.csv" else as_lines(rows)).encode("gb18030"))
    with pytest.raises(inspector.InspectorError, match="--encoding"):
        inspector.audit(path)
    assert read(path, encoding="gb18030") == rows


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", "", "no rows"),
        ("a.csv", "prompt,completion\n", "no rows"),
        ("a.csv", "Export\nq;a\n1;2\n", "Its columns are `q` and `a`. Map them, as in --column prompt=q"),
        ("a.csv", "text,Text\n1,2\n", "twice"),
        ("a.jsonl", "{'text': 'a'}\n", "Line 1: The row is not valid JSON"),
        ("a.json", "```json\n" + json.dumps(ROWS, indent=2), r"Line 1: .* at .*json.* \(column 1\)"),
        ("a.json", json.dumps({"version": 2, "data": ROWS}), "inside one object, under `data`"),
        ("a.json", pd.DataFrame(ROWS).to_json(), 'orient="records"'),
        (
            "a.json",
            '[\n {"text": "a"},\n {\n  "text": "b" "x": 1},\n {"text": "c"}\n]',
            "Line 4 of a.json: .* not valid",
        ),
        ("a.json", json.dumps(ROWS)[:-9], "Line 1 of a.json: .* not valid"),
        ("a.xlsx", b"PK\x03\x04...", "Save it as CSV"),
        ("a.parquet", b"PAR1 and no more", "not a complete Parquet file"),
        ("a.jsonl.gz", gzip.compress(as_lines().encode())[:-20], "Cannot read a.jsonl.gz"),
    ],
    ids=range(13),
)
def test_an_unusable_file_gets_a_message_that_names_the_cause(tmp_path, name, content, message):
    with pytest.raises(inspector.InspectorError, match=message):
        inspector.audit(saved(tmp_path, name, content))


def public_audit(path, **limits):
    access = Access(PUBLIC, limits=replace(PUBLIC_LIMITS, **limits))
    return DataAudit(files_as_data(path.name, [path]), Request(), access).finish()


def test_a_public_server_reads_only_its_first_rows_and_says_so(tmp_path):
    path = saved(tmp_path, "a.jsonl", as_lines())
    assert public_audit(path, dataset_rows=3).coverage.partial is None
    limited = public_audit(path, dataset_rows=2)
    assert limited.lanes[0].rows["read"] == 2
    assert "only the first 2 rows" in limited.coverage.partial


def test_a_public_server_counts_the_data_unpacked(tmp_path):
    rows = [{"text": "a" * 5000}] * 100
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet")
    for path in (saved(tmp_path, "a.jsonl.gz", gzip.compress(as_lines(rows).encode())), tmp_path / "a.parquet"):
        assert path.stat().st_size < 100_000
        with pytest.raises(inspector.InspectorError, match=r"limit of 0\.1 MB"):
            public_audit(path, dataset_bytes=100_000)


def test_a_public_server_parses_no_oversized_row_of_an_array(tmp_path):
    with pytest.raises(inspector.InspectorError, match=r"Line 1 of a\.json: The row is larger"):
        public_audit(saved(tmp_path, "a.json", json.dumps([{"text": [[]] * 100_000}])), example_bytes=1000)


def test_a_public_server_reads_no_path_and_joins_no_cluster():
    with pytest.raises(inspector.InspectorError, match="reads no paths"):
        DataAudit(str(SAMPLES / "chats.jsonl"), Request(), Access(PUBLIC))
    with pytest.raises(inspector.InspectorError, match="no cluster"):
        DataAudit(ROWS, Request(ray="127.0.0.1:1"), Access(PUBLIC))
