"""What an audit says of a whole dataset: in any order of its rows, and of fixes to a setting."""

import json
import random

import pytest

import inspector
from inspector.cli import main
from inspector.dataset.workers import HEAD_ROWS
from tests.support import chat, saved_lines
from tests.test_audit import by_rule, varied_chats
from tests.test_dataset_readers import as_lines, saved

TURNS = [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Yo"}]
MIXED = [
    *[chat("Hi", "Yo")] * 3,
    chat("Hi", ""),
    chat("Hi"),
    chat("Hi", "Yo<|im_end|>"),
    {"text": "A bowline makes a loop."},
    {"instruction": "Hi", "output": "Yo"},
    {"prompt": "Hi", "chosen": " Yo", "rejected": " No"},
    {"conversations": TURNS},
    {"unknown": 1},
]


def verdict(rows, *lanes, **arguments):
    found = inspector.audit(rows, *lanes, **arguments)
    document = found.to_dict()
    findings = [
        (finding["rule"], finding["severity"], finding["cause"], finding["rows"]) for finding in document["findings"]
    ]
    return (
        repr(found),
        findings,
        {key: document[key] for key in ("format", "lane", "rows", "tokens", "funnel", "not_checked")},
    )


@pytest.mark.parametrize(
    "lane",
    [{}, {"recipe": "axolotl"}, {"recipe": "llama-factory"}, {"recipe": "trl", "options": {"conversational": True}}],
    ids=str,
)
def test_the_order_of_the_rows_changes_nothing(lane):
    expected = verdict(MIXED, lane)
    for first in range(6, len(MIXED)):
        rest = random.Random(first).sample([*MIXED[:first], *MIXED[first + 1 :]], len(MIXED) - 1)
        assert verdict([MIXED[first], *rest], lane) == expected


def test_rows_and_columns_that_come_late_are_found():
    rows = [*[{"unknown": 1}] * HEAD_ROWS, {"query": "Hi", "completion": " Yo"}]
    mapping = {"columns": {"prompt": "query"}}
    assert verdict(rows, **mapping) == verdict(rows[::-1], **mapping)


def test_a_higher_limit_is_one_that_fits_every_row():
    rows = varied_chats(30)
    found = inspector.audit(rows, {"max_length": 40}).to_dict()
    fixes = [finding["fix"] for finding in found["findings"] if finding["rule"].startswith("truncated")]
    assert len(fixes) > 1
    for fix in fixes:
        assert (fix["checked_on"], fix["case"]["lanes"][0]["max_length"]) == ("all rows", found["limit"]["suggested"])
    assert inspector.audit(rows, *fixes[0]["case"]["lanes"]).to_dict()["rows"]["truncated"] == 0


def test_a_setting_that_mends_some_rows_and_harms_others_is_no_checked_fix():
    lane, ended = {"options": {"append_eos": False}}, {"prompt": "Hi.", "completion": " Yo.</s>"}
    open_ended = [{"prompt": "Hi.", "completion": " Yo."}] * 2
    assert by_rule(inspector.audit(open_ended, lane).to_dict(), "missing-eos")[0]["fix"]["checked_on"] == "all rows"
    (finding,) = by_rule(inspector.audit(iter([*open_ended, ended]), lane).to_dict(), "missing-eos")
    assert finding["fix"] is None
    assert "2 of these 2 rows are mended, but 1 row gets double-eos." in finding["advice"]


def test_text_counts_rows_from_1_and_json_from_0(tmp_path, capsys):
    data = saved(tmp_path, "a.jsonl", "\n" + as_lines([chat("Hi", "Yo"), chat("Hi")]))
    main(["audit", str(data)])
    assert "In row 2 (line 3)" in capsys.readouterr().out
    assert inspector.audit(data).to_dict()["findings"][0]["examples"][0]["row"] == 1


def test_a_folder_says_which_files_were_left_out_unless_its_trainer_reads_them_all(tmp_path):
    for name in ("train", "test"):
        saved_lines(tmp_path / f"{name}.jsonl", [chat("Hi", "Yo")])
    found = inspector.audit(tmp_path).to_dict()
    assert (found["rows"]["read"], "Left out: `test.jsonl`." in found["notes"][0]) == (1, True)
    assert inspector.audit(tmp_path, {"recipe": "llama-factory"}).to_dict()["rows"]["read"] == 2


ALPACA = "instruction,input,output\nTranslate.,{},Rien\nTranslate.,Cat,Chat\n"
AXOLOTL = {"recipe": "axolotl", "options": {"type": "alpaca"}}
NUMBERED = as_lines([{"instruction": "Hi", "output": "Yo", "id": id} for id in ("a", "b", 3)])


@pytest.mark.parametrize(
    ("name", "content", "lane", "words"),
    [
        ("a.csv", ALPACA.format("None"), AXOLOTL, "`None` in `input` as null. Axolotl trains on other tokens"),
        ("a.csv", ALPACA.format(""), AXOLOTL, None),
        ("a.csv", ALPACA.format("None"), {}, None),
        ("a.csv", "prompt,completion,note\nHi, Yo,NA\n", {"recipe": "trl"}, None),
        ("a.jsonl", NUMBERED, {"recipe": "llama-factory"}, "`id` is a number here, and text elsewhere"),
        ("a.jsonl", NUMBERED, AXOLOTL, None),
    ],
    ids=range(6),
)
def test_the_loader_is_blamed_only_for_what_reaches_the_trainer(tmp_path, name, content, lane, words):
    found = by_rule(inspector.audit(saved(tmp_path, name, content), lane).to_dict(), "loader-misreads")
    assert [(finding["rows"], words in finding["message"]) for finding in found] == [(1, True)] * bool(words)


@pytest.mark.parametrize(
    ("column", "values", "flags"),
    [("id", ["007", "=1+1"], []), ("ID", [2**60 + 1, None], []), ("ticket", ["a", "b"], ["--id-column", "Ticket"])],
)
def test_the_rows_file_keeps_the_users_own_id(tmp_path, column, values, flags):
    data = saved_lines(tmp_path / "a.jsonl", [{"text": "a", column: value} for value in values])
    main(["audit", data, "--rows", str(tmp_path / "rows.jsonl"), *flags])
    assert [json.loads(line)[column] for line in (tmp_path / "rows.jsonl").read_text().splitlines()] == values
