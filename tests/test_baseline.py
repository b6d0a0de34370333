import json
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import inspector
from inspector.cli import main
from tests.support import saved_lines

GOLDEN = Path(__file__).with_name("golden") / "baseline-1.json"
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


def test_the_golden_baseline_accepts_its_rows_however_they_are_saved(tmp_path):
    pq.write_table(pa.Table.from_pylist([dict(reversed(row.items())) for row in ROWS[::-1]]), tmp_path / "a.parquet")
    found = inspector.audit(tmp_path / "a.parquet", baseline=GOLDEN)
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
    assert [*json.loads(Path("known.json").read_text())["accepted"]] == ["row-dropped"]


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "--update-baseline"), ('{"baseline": 2}', "newer"), ("[]", "not a baseline"), ("<<<<<<< HEAD", "line 1")],
)
def test_a_baseline_that_cannot_be_used_is_never_taken_for_an_empty_one(run, content, message):
    if content:
        Path("known.json").write_text(content)
    status, said = run(ROWS)
    assert (status, message in said) == (2, True)
