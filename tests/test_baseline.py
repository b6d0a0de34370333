import json
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import inspector
from inspector.cli import main
from tests.support import saved_lines

FIRST, GOLDEN = (Path(__file__).with_name("golden") / f"baseline-{version}.json" for version in (1, 2))
ROWS = [
    {"prompt": "Name a knot.", "completion": " Bowline."},
    {"prompt": "The mood is: ", "completion": "negative."},
    {"prompt": "早?", "completion": "", "source": None},
]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(rows, *flags):
        status = main(["audit", saved_lines(tmp_path / "rows.jsonl", rows), "--baseline", "known.json", *flags])
        return status, " ".join(" ".join(capsys.readouterr()).split())

    return run


def test_a_baseline_is_written_as_the_golden_one_in_any_order_of_rows(run):
    assert run(ROWS[::-1], "--update-baseline")[0] == 0
    assert Path("known.json").read_bytes() == GOLDEN.read_bytes()


@pytest.mark.parametrize("golden", [FIRST, GOLDEN])
def test_the_golden_baseline_accepts_its_rows_however_they_are_saved(tmp_path, golden):
    pq.write_table(pa.Table.from_pylist([dict(reversed(row.items())) for row in ROWS[::-1]]), tmp_path / "a.parquet")
    found = inspector.audit(tmp_path / "a.parquet", baseline=golden)
    found.assert_clean()
    assert found.to_dict()["rows"]["dropped"] == 1
    assert found.to_dict()["accepted"] == [{"rule": rule, "findings": 1} for rule in ("boundary-merge", "row-dropped")]


def test_only_a_new_finding_fails_and_the_verdict_counts_the_accepted(run):
    shutil.copy(GOLDEN, "known.json")
    status, said = run(ROWS)
    assert (status, "No other fault found in 3 rows." in said, "accepts 2 findings." in said) == (0, True, True)
    status, said = run([{"prompt": "The tone is: ", "completion": "negative."}, *ROWS[:2]])
    assert (status, "boundary-merge (1 row) In row 1 " in said) == (1, True)
    assert "1 entry of the baseline matched no finding." in said
    assert "truncated" in run(ROWS[:2], "--max-length", "5")[1]


def test_an_update_forgets_what_is_gone_and_cannot_accept_an_empty_dataset(run):
    shutil.copy(GOLDEN, "known.json")
    assert run(ROWS[2:], "--update-baseline")[0] == 1
    assert [*json.loads(Path("known.json").read_text())["accepted"]["rows.jsonl"]] == ["row-dropped"]


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "--update-baseline"), ('{"baseline": 3}', "newer"), ("[]", "not a baseline"), ("<<<<<<< HEAD", "line 1")],
)
def test_a_baseline_that_cannot_be_used_is_never_taken_for_an_empty_one(run, content, message):
    if content:
        Path("known.json").write_text(content)
    status, said = run(ROWS)
    assert (status, message in said) == (2, True)


def new_faults(data, **arguments):
    return sum(finding.rows for finding in inspector.audit(data, baseline="known.json", **arguments).findings)


def test_an_update_keeps_what_other_data_has_even_under_the_same_name_and_with_the_same_row(run):
    for folder, rows in {"a": ROWS, "b": ROWS[:2]}.items():
        Path(folder).mkdir()
        new_faults(saved_lines(Path(folder, "rows.jsonl"), rows), update_baseline=True)
    in_memory = [[ROWS[0], {"prompt": prompt, "completion": ""}] for prompt in ("One", "Two")]
    for rows in in_memory:
        new_faults(rows, update_baseline=True)
    assert [*map(new_faults, ["a", "b", *in_memory])] == [0, 0, 0, 0]
    assert "matched no finding" not in run(ROWS[:1])[1]
    saved_lines(Path("a", "rows.jsonl"), ROWS[:1])
    new_faults("a", update_baseline=True)
    assert (new_faults("b"), new_faults(ROWS)) == (0, 1)


def test_an_update_of_version_1_claims_the_entries_that_match_and_keeps_the_others(run):
    shutil.copy(FIRST, "known.json")
    run(ROWS[:2], "--update-baseline")
    accepted = json.loads(Path("known.json").read_text())["accepted"]
    assert {file: [*rules] for file, rules in accepted.items()} == {
        "(no file)": ["row-dropped"],
        "rows.jsonl": ["boundary-merge"],
    }
    assert run(ROWS)[0] == 0


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "text,label\n早上好,1\nHello,you,1\nBye,2\n"),
        ("a.csv", 'text,label\n早上好,1\n"Hello" you,1\nBye,2\n'),
        ("a.jsonl", '{"text": "早上好"}\n{"text": "Hello you}\n{"text": "Bye"}\n'),
    ],
)
def test_a_broken_row_is_known_by_its_content(run, name, text, encoding):
    Path(name).write_text(text)
    new_faults(name, update_baseline=True)
    Path(name).write_text(text.replace("早上好", "早"), encoding=encoding, newline="\r\n")
    assert new_faults(name) == 0
    Path(name).write_text(text.replace("Hello", "Howdy"), encoding=encoding)
    assert new_faults(name) == 1


def test_a_broken_row_of_version_1_is_accepted_and_an_update_ends_the_match_by_length(run):
    Path("known.json").write_text('{"baseline": 1, "accepted": {"row-dropped": ["6466ddeebfdd9af0"]}}')
    Path("a.csv").write_text("text,label\nHi,1\nHello,you,1\n")
    assert new_faults("a.csv") == 0
    new_faults("a.csv", update_baseline=True)
    Path("a.csv").write_text("text,label\nHi,1\nHowdy,you,1\n")
    assert new_faults("a.csv") == 1
