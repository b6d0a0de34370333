import csv
import gzip
import io
import json
import tracemalloc
from base64 import b64decode

import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import inspector
from inspector.cli import main
from inspector.dataset.repair.targets import Targets
from inspector.dataset.repair.writing import Stopped, repair
from inspector.dataset.request import Request
from inspector.dataset.run import DataAudit
from inspector.dataset.workers import HEAD_ROWS
from tests.support import SMOL, chat, saved_lines
from tests.test_dataset_readers import as_lines, as_table, read, saved

HEALTHY = {"id": "007", "prompt": 'Say "早",\r\nplease.', "completion": " Morning."}
SPACED = {"id": "NA", "prompt": "The mood is: ", "completion": "negative."}
MOVED = {"id": "NA", "prompt": "The mood is:", "completion": " negative."}
EMPTY = {"id": "x", "prompt": "And a sail?", "completion": ""}
ROWS = [EMPTY, HEALTHY, SPACED, HEALTHY, EMPTY]
TRL = {"recipe": "trl"}


def lines_of(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n") if line]


def faults(data, *lanes, **arguments):
    found = inspector.audit(data, *lanes, **arguments).findings
    return {finding.rule for finding in found if finding.severity != "note"}


def as_columns(write):
    def content(rows):
        write(pa.Table.from_pylist(rows), buffer := io.BytesIO())
        return buffer.getvalue()

    return content


def table(separator=","):
    return lambda rows: as_table(separator, [*HEALTHY], rows)


FORMATS = {
    "lines.jsonl": as_lines,
    "marked, with blank lines.jsonl": lambda rows: "\ufeff" + as_lines(rows, "\r\n") + "\r\n",
    "compact.jsonl": lambda rows: "".join(json.dumps(row, separators=(",", ":")) + "\n" for row in rows),
    "powershell.jsonl": lambda rows: as_lines(rows, "\r\n").encode("utf-16"),
    "lines.json": as_lines,
    "packed.jsonl.gz": lambda rows: gzip.compress(as_lines(rows).encode(), mtime=0),
    "array.json": lambda rows: json.dumps(rows, indent=4).replace("\n", "\r\n"),
    "one line.json": json.dumps,
    "commas.csv": table(),
    "title.csv": lambda rows: "\ufeffExport of May\r\n" + table(";")(rows),
    "tabs.tsv": table("\t"),
    "rows.parquet": as_columns(pq.write_table),
    "rows.arrow": as_columns(pyarrow.feather.write_feather),
}


@pytest.mark.parametrize("drops", [False, True])
@pytest.mark.parametrize("name", FORMATS)
def test_a_repair_writes_the_file_as_its_author_would_have(tmp_path, name, drops):
    source, target = saved(tmp_path, name, FORMATS[name](ROWS)), tmp_path / f"fixed {name}"
    original, meant = (
        source.read_bytes(),
        [MOVED if row is SPACED else row for row in ROWS if not drops or row["completion"]],
    )
    found = inspector.audit(source, repair=target, drop_unrepaired=drops).to_dict()["repair"]
    assert found["rows"] == {"read": 5, "written": len(meant), "rejected": 2 * drops, "changed": 1, "unrepaired": 2}
    assert (read(target), source.read_bytes()) == (meant, original)
    if not name.endswith((".gz", ".parquet", ".arrow")):
        assert target.read_bytes() == saved(tmp_path, "meant", FORMATS[name](meant)).read_bytes()
    assert faults(target) == ({"row-dropped"} if not drops else set())
    inspector.audit(target, repair=(again := tmp_path / f"again {name}"), drop_unrepaired=drops)
    assert again.read_bytes() == target.read_bytes()


LINES = [
    ('{ "completion":" ok" ,"prompt":"caf\\u00e9", "n": 1.10e0}', "keep"),
    (json.dumps(HEALTHY, ensure_ascii=False), "keep"),
    (json.dumps(SPACED), "change"),
    (json.dumps(EMPTY), "reject"),
    ('{"prompt": "cut off', "reject"),
    ('{"prompt": "\udce9", "completion": " not UTF-8"}', "reject"),
    ("  ", "blank"),
]


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(LINES), st.sampled_from(["\n", "\r\n"])), max_size=8), st.booleans())
def test_every_line_is_copied_changed_or_rejected(tmp_path_factory, drawn, drops):
    folder, drawn = tmp_path_factory.mktemp("lines"), [(LINES[1], "\n")] * 9 + drawn

    def as_bytes(lines):
        return "".join(lines).encode(errors="surrogateescape")

    source = saved(folder, "a.jsonl", as_bytes(text + end for (text, _), end in drawn))
    found = inspector.audit(source, repair=folder / "b.jsonl", drop_unrepaired=drops).to_dict()["repair"]["rows"]
    kept = [
        (json.dumps(MOVED) if fate == "change" else text) + end
        for (text, fate), end in drawn
        if not drops or fate != "reject"
    ]
    assert (folder / "b.jsonl").read_bytes() == as_bytes(kept)
    numbers = {fate: [at for at, ((_, own), _) in enumerate(drawn, 1) if own == fate] for _, fate in LINES}
    assert found["read"] == found["written"] + found["rejected"] == len(drawn) - len(numbers["blank"])
    assert [entry["line"] for entry in lines_of(folder / "b.changes.jsonl")] == numbers["change"]
    assert not drops or [entry["line"] for entry in lines_of(folder / "b.rejected.jsonl")] == numbers["reject"]


def test_the_log_has_each_change_and_a_rejected_row_its_cause(tmp_path, capsys):
    source = saved(tmp_path, "a.json", as_lines([SPACED, EMPTY]) + '{"id": broken}')
    flags = ["--repair", str(tmp_path / "b.json"), "--drop-unrepaired", "-o", str(tmp_path / "audit.html")]
    assert main(["audit", str(source), *flags]) == 1
    assert "1 row of 3 repaired, 2 rejected and 1 written." in capsys.readouterr().out
    assert "<ins>·</ins>negative." in (tmp_path / "audit.html").read_text(encoding="utf-8")
    (change,), (empty, broken) = lines_of(tmp_path / "b.changes.jsonl"), lines_of(tmp_path / "b.rejected.jsonl")
    assert (change["row"], change["fixes"][0]["rule"]) == (0, "boundary-merge")
    assert change["changes"] == [{"field": name, "before": SPACED[name], "after": MOVED[name]} for name in [*MOVED][1:]]
    assert (empty["cause"], empty["data"]) == ("the answer is empty", EMPTY)
    assert (broken["cause"], broken["line"], broken["text"]) == ("it is not valid JSON", 3, '{"id": broken}')


def test_a_row_with_several_faults_gets_each_fix_also_in_a_worker(tmp_path):
    messy = {"messages": [{"role": "human", "content": "Hi"}, {"role": "gpt", "content": "Yo.<|im_end|>"}], "id": 7}
    inspector.audit(iter([messy] * (HEAD_ROWS + 3)), repair=tmp_path / "a.jsonl")
    assert lines_of(tmp_path / "a.jsonl") == [chat("Hi", "Yo.") | {"id": 7}] * (HEAD_ROWS + 3)


RENDERED = "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\nYo<|im_end|>\n"
FACTORY = {"recipe": "llama-factory", "options": {"template": "chatml"}}


@pytest.mark.parametrize(
    ("row", "lane", "meant"),
    [
        (chat(RENDERED, "Yo"), {}, chat("Hi", "Yo")),
        (chat(RENDERED), {}, chat("Hi", "Yo")),
        (chat("[INST] Hi [/INST]", "At the cafÃ©."), TRL, chat("Hi", "At the café.")),
        ({"prompt": "Six sevens:\n", "completion": 42}, TRL, {"prompt": "Six sevens:\n", "completion": "42"}),
        (
            {"messages": [{"role": "user", "content": "Hi"}, {"role": "Bot", "content": "Yo"}]},
            FACTORY,
            chat("Hi", "Yo"),
        ),
        (chat("Hi", "The token <|im_start|> opens a turn."), {}, chat("Hi", "The token <|im_start|> opens a turn.")),
    ],
    ids=range(6),
)
def test_a_row_becomes_what_was_meant_and_no_finding_is_only_hidden(tmp_path, row, lane, meant):
    inspector.audit([row], lane, repair=tmp_path / "a.jsonl")
    assert lines_of(tmp_path / "a.jsonl") == [meant]


def test_a_repaired_row_keeps_its_own_column_and_role_names(tmp_path):
    def row(answer):
        return {"talk": [{"who": "me", "content": "Hi"}, {"who": "bot", "content": answer}], "messages": 2}

    mapping = {"columns": {"messages": "talk", "role": "who"}, "roles": {"user": "me", "assistant": "bot"}}
    inspector.audit([row("Yo.<|im_end|>")], repair=tmp_path / "a.jsonl", **mapping)
    assert lines_of(tmp_path / "a.jsonl") == [row("Yo.")]


def test_a_fault_of_the_set_up_changes_and_rejects_no_row(tmp_path):
    lane = {"options": {"append_eos": False}}
    found = inspector.audit([HEALTHY], lane, repair=tmp_path / "a.jsonl", drop_unrepaired=True).to_dict()["repair"]
    assert (found["left_to_set_up"], lines_of(tmp_path / "a.jsonl")) == (["missing-eos"], [HEALTHY])


def test_what_is_ignored_or_accepted_is_left_as_it_is(tmp_path):
    baseline, arguments = tmp_path / "known.json", {"repair": tmp_path / "a.jsonl", "drop_unrepaired": True}
    inspector.audit([EMPTY, HEALTHY], baseline=baseline, update_baseline=True)
    inspector.audit(ROWS, baseline=baseline, ignore=["boundary-merge"], **arguments)
    assert lines_of(tmp_path / "a.jsonl") == ROWS


def test_a_table_keeps_its_unnamed_columns_and_the_lists_in_its_cells(tmp_path):
    text = io.StringIO()
    csv.writer(text).writerows([["", "Messages", "x", "x"], [0, chat("Hi", "Yo.<|im_end|>")["messages"], "a", "b"]])
    inspector.audit(saved(tmp_path, "a.csv", text.getvalue()), repair=tmp_path / "b.csv")
    header, (index, messages, *rest) = csv.reader(io.StringIO((tmp_path / "b.csv").read_text()))
    assert (header, index, rest) == (["", "Messages", "x", "x"], "0", ["a", "b"])
    assert messages == repr(chat("Hi", "Yo.")["messages"])


def test_parquet_keeps_its_schema_and_its_messages_stored_as_json(tmp_path):
    import datasets

    features = datasets.Features(messages=datasets.List(datasets.Json()), blob=datasets.Value("binary"))
    rows = [chat("Hi", answer) | {"blob": b"\xff"} for answer in ("Yo.<|im_end|>", "Hey")]
    datasets.Dataset.from_list(rows, features).to_parquet(tmp_path / "a.parquet")
    inspector.audit(tmp_path / "a.parquet", repair=tmp_path / "b.parquet")
    fixed = datasets.Dataset.from_parquet(str(tmp_path / "b.parquet"), cache_dir=tmp_path)
    assert (fixed.features, [*fixed]) == (features, [chat("Hi", "Yo.") | {"blob": b"\xff"}, rows[1]])


def test_a_nan_beside_a_change_does_not_hold_it_up_and_bytes_stay_bytes(tmp_path):
    other = {"score": float("nan"), "blob": b"\xff\x00'"}
    pq.write_table(pa.Table.from_pylist([SPACED | other]), tmp_path / "a.parquet")
    for name in ("b.parquet", "c.jsonl"):
        inspector.audit(tmp_path / "a.parquet", repair=tmp_path / name)
    assert repr(pq.read_table(tmp_path / "b.parquet").to_pylist()) == repr([MOVED | other])
    (line,) = lines_of(tmp_path / "c.jsonl")
    assert repr(line | {"blob": b64decode(line["blob"])}) == repr(MOVED | other)


def test_an_object_that_json_cannot_hold_is_not_written_as_its_description(tmp_path):
    with pytest.raises(inspector.InspectorError, match="Save the data as Parquet"):
        inspector.audit([SPACED | {"picture": object()}], repair=tmp_path / "a.jsonl")
    assert [*tmp_path.iterdir()] == []


def test_json_lines_get_every_column_of_a_table_as_pandas_names_them(tmp_path):
    source = saved(tmp_path, "a.csv", ",prompt,completion,x,x,x.1\n0,The mood is: ,sad.,a,b,c\n1,Sail:,,d,e,f\n")
    inspector.audit(source, repair=tmp_path / "b.jsonl", drop_unrepaired=True)
    first, second = pd.read_csv(source, dtype=str, keep_default_na=False).to_dict("records")
    assert lines_of(tmp_path / "b.jsonl") == [first | {"prompt": "The mood is:", "completion": " sad."}]
    assert lines_of(tmp_path / "b.rejected.jsonl")[0]["data"] == second


def test_a_table_that_gets_commas_gets_them_in_every_line(tmp_path):
    source = saved(tmp_path, "a.csv", 'prompt;completion\n"Fish;\n";Perch, pike\nBird:; Wren; owl\n')
    inspector.audit(source, TRL, repair=tmp_path / "b.csv")
    assert (tmp_path / "b.csv").read_text() == 'prompt,completion\n"Fish;\n","Perch, pike"\nBird:, Wren, owl\n'


def test_a_cell_that_the_loader_misreads_costs_no_other_line_its_quotes(tmp_path):
    source = saved(tmp_path, "a.csv", '"prompt","completion"\n"Rice:","None"\n\n"Bread:"," Gluten"\n')
    assert "loader-misreads" in faults(source, TRL, repair=tmp_path / "b.csv")
    assert (tmp_path / "b.csv").read_bytes() == source.read_bytes()


@pytest.mark.parametrize("has_splits", [False, True])
def test_a_saved_folder_is_written_back_as_one(tmp_path, has_splits):
    import datasets

    train, test = map(datasets.Dataset.from_list, (ROWS, [SPACED]))
    (datasets.DatasetDict(train=train, test=test) if has_splits else train).save_to_disk(tmp_path / "a")
    inspector.audit(tmp_path / "a", repair=tmp_path / "b", drop_unrepaired=True)
    fixed = datasets.load_from_disk(tmp_path / "b")
    assert [*(fixed["train"] if has_splits else fixed)] == [HEALTHY, MOVED, HEALTHY]
    assert not has_splits or [*fixed["test"]] == [SPACED]
    for target, message in [("b", "replaces no folder"), ("a/c", "part of the data's folder")]:
        with pytest.raises(inspector.InspectorError, match=message):
            inspector.audit(tmp_path / "a", repair=tmp_path / target)


def test_a_repair_that_a_schema_cannot_hold_is_said_and_json_lines_hold_it(tmp_path):
    turns = [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Yo"}]
    pq.write_table(pa.Table.from_pylist([{"instruction": "Hi", "output": " Yo", "id": turns}]), tmp_path / "a.parquet")
    found = inspector.audit(tmp_path / "a.parquet", TRL, repair=tmp_path / "b.parquet").to_dict()["repair"]
    assert (found["rows"]["changed"], ".jsonl" in found["unrepaired"][0]["cause"]) == (0, True)
    inspector.audit(tmp_path / "a.parquet", TRL, repair=tmp_path / "b.jsonl")
    assert lines_of(tmp_path / "b.jsonl") == [{"id": turns, "prompt": "Hi", "completion": " Yo"}]


@pytest.mark.parametrize("suffix", ["jsonl", "json", "csv", "parquet"])
def test_shards_become_one_file(tmp_path, suffix):
    content = {
        "jsonl": lambda rows: as_lines(rows).strip(),
        "json": json.dumps,
        "csv": lambda rows: table()(rows).strip(),
    }
    (folder := tmp_path / "set").mkdir()
    for name, rows in {"part-1": ROWS[:2], "part-2": ROWS[2:]}.items():
        saved(folder, f"{name}.{suffix}", content.get(suffix, FORMATS["rows.parquet"])(rows))
    inspector.audit(folder, repair=tmp_path / f"all.{suffix}", drop_unrepaired=True)
    assert read(tmp_path / f"all.{suffix}") == [HEALTHY, MOVED, HEALTHY]


PAIR = [{"prompt": "Allergens in rice:\n", "completion": "None"}, {"prompt": "Six sevens:\n", "completion": "007"}]
WORDS = [{"prompt": "Un café ?\n", "completion": "Oui; merci"}]
ARGUMENTS = [chat("Hi", "Yo") | {"chat_template_kwargs": {"enable_thinking": False}}, chat("Bye", "Bye")]
MISREAD = {
    "cells.csv": (as_table(rows=PAIR), "jsonl", PAIR),
    "lists.csv": (as_table(header=["messages"], rows=[chat("Hi", "Yo")]), "jsonl", [chat("Hi", "Yo")]),
    "excel.csv": (("Title\n" + as_table(";", ("Prompt", "completion"), WORDS)).encode("utf-16"), "csv", WORDS),
    "joined.csv": (as_table(rows=WORDS) * 2 + ",\n", "csv", WORDS * 2),
    "powershell.jsonl": (as_lines(WORDS).encode("utf-16"), "jsonl", WORDS),
    "joined.jsonl": (("\ufeff" + as_lines(WORDS)) * 2, "jsonl", WORDS * 2),
    "comma.json": (json.dumps(WORDS)[:-1] + ",]", "json", WORDS),
    "arguments.jsonl": (as_lines(ARGUMENTS), "jsonl", [ARGUMENTS[0], ARGUMENTS[1] | {"chat_template_kwargs": {}}]),
}


@pytest.mark.parametrize("name", MISREAD)
def test_a_file_that_the_loader_misreads_is_repaired_to_one_that_it_reads_as_meant(tmp_path, monkeypatch, name):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    content, suffix, meant = MISREAD[name]
    target = tmp_path / f"fixed.{suffix}"
    assert "loader-misreads" in faults(saved(tmp_path, name, content), TRL, repair=target, drop_unrepaired=True)
    loaded = datasets.load_dataset(suffix.removesuffix("l"), data_files=str(target), cache_dir=tmp_path / "cache")
    assert ([*loaded["train"]], faults(target, TRL)) == (meant, set())


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--repair", "set/a.jsonl"], "part of the data"),
        (["--repair", "link.jsonl"], "part of the data"),
        (["--repair", "set/b.jsonl"], "part of the data's folder"),
        (["--repair", "b.csv"], "Name a .json or .jsonl file"),
        (["--repair", "b.jsonl", "--rows", "b.jsonl"], "Two outputs"),
        (["--repair", "b.jsonl", "--sample", "1"], "every row"),
        (["--drop-unrepaired"], "needs --repair"),
        (["--baseline", "set/a.jsonl", "--update-baseline"], "not valid JSON"),
    ],
)
def test_a_target_that_would_do_harm_is_refused_and_nothing_is_written(tmp_path, monkeypatch, capsys, flags, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "set").mkdir()
    (tmp_path / "link.jsonl").hardlink_to(saved_lines(tmp_path / "set" / "a.jsonl", ROWS))
    assert main(["audit", "set", *flags]) == 2
    assert message in capsys.readouterr().err
    assert (sorted(path.name for path in tmp_path.rglob("*")), read("set")) == (["a.jsonl", "link.jsonl", "set"], ROWS)


@pytest.mark.parametrize("kind", ["changes", "rejected"])
def test_a_side_file_replaces_no_file_of_the_users(tmp_path, kind):
    theirs = saved(tmp_path, f"b.{kind}.jsonl", as_lines([HEALTHY]))
    with pytest.raises(inspector.InspectorError, match="did not write"):
        inspector.audit(ROWS, repair=tmp_path / "b.jsonl", drop_unrepaired=True)
    assert ([*tmp_path.iterdir()], lines_of(theirs)) == ([theirs], [HEALTHY])


def test_an_earlier_repairs_list_goes_and_a_users_file_of_that_name_stays(tmp_path):
    for drops, listing in [(True, "rejected"), (False, "unrepaired"), (True, "rejected")]:
        inspector.audit(ROWS, repair=tmp_path / "b.jsonl", drop_unrepaired=drops)
        assert {path.name for path in tmp_path.iterdir()} == {"b.jsonl", "b.changes.jsonl", f"b.{listing}.jsonl"}
    theirs = saved(tmp_path, "b.rejected.jsonl", as_lines([HEALTHY]))
    inspector.audit(ROWS, repair=tmp_path / "b.jsonl")
    assert lines_of(theirs) == [HEALTHY]


def test_a_repair_that_is_stopped_or_whose_data_changed_leaves_the_old_file(tmp_path):
    run = DataAudit(saved_lines(tmp_path / "a.jsonl", ROWS), Request())
    outcome, old = run.finish(), saved(tmp_path, "b.jsonl", "old")
    saved_lines(tmp_path / "a.jsonl", ROWS[:3])
    with pytest.raises(inspector.InspectorError, match="changed while it was read"):
        repair(run, outcome, Targets(old))
    run.stop.set()
    with pytest.raises(Stopped):
        repair(run, outcome, Targets(old))
    assert ({path.name for path in tmp_path.iterdir()}, old.read_text()) == ({"a.jsonl", "b.jsonl"}, "old")


def test_a_row_too_large_to_inspect_is_copied_without_being_held(tmp_path, monkeypatch):
    monkeypatch.setenv("INSPECTOR_MAX_EXAMPLE_BYTES", "100000")
    source = saved(tmp_path, "a.jsonl", as_lines([HEALTHY, {"text": "a" * 40_000_000}]))
    inspector.audit([HEALTHY])
    tracemalloc.start()
    inspector.audit(source, repair=tmp_path / "b.jsonl")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (peak < 15_000_000, (tmp_path / "b.jsonl").read_bytes() == source.read_bytes()) == (True, True)


def as_roles(user, assistant):
    return {"messages": [{"role": user, "content": "Name a knot."}, {"role": assistant, "content": "A bowline."}]}


PAIR = {"chosen": as_roles("human", "gpt")["messages"], "rejected": [*as_roles("human", "gpt")["messages"]]}
PAIR["rejected"][1] = {"role": "gpt", "content": "A spoon."}
STANDARD_PAIR = json.loads(json.dumps(PAIR).replace("human", "user").replace("gpt", "assistant"))


@pytest.mark.parametrize(
    ("row", "repaired"), [(as_roles("human", "gpt"), as_roles("user", "assistant")), (PAIR, STANDARD_PAIR)]
)
def test_roles_that_reach_the_template_untranslated_are_renamed(row, repaired, hub, tmp_path):
    lane = {"tokenizer": SMOL, "recipe": "trl"}
    data = saved_lines(tmp_path / "rows.jsonl", [{"id": 7, **row}])
    assert "template-mismatch" in faults(data, lane)
    inspector.audit(data, lane, repair=tmp_path / "repaired.jsonl")
    assert lines_of(tmp_path / "repaired.jsonl") == [{"id": 7, **repaired}]
