import csv
import json
import os
import signal
import subprocess
import sys
import time
from collections import Counter

import pandas as pd
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import inspector
from inspector.cli import main
from inspector.core.access import LOCAL, Access, Limits
from inspector.core.case import Lane
from inspector.dataset.job import Outputs, audit_job
from inspector.dataset.judging import judge_chunk
from inspector.dataset.records import Scan
from inspector.dataset.request import Request
from inspector.dataset.run import DataAudit
from inspector.dataset.sources import SAMPLES, open_data
from inspector.dataset.summary import empty_summary
from inspector.dataset.workers import HEAD_ROWS
from inspector.rules import RULES, samples
from inspector.rules.samples import OLD_REWARD_TRAINER
from tests.support import chat, saved_lines, shared_cases

PREFERENCES, CHATS, REVIEWS = (SAMPLES / name for name in ("preferences.json", "chats.jsonl", "reviews.csv"))
MARKERS = {"instruction_part": "<|im_start|>user\n", "response_part": "<|im_start|>assistant\n"}


def varied_chats(number):
    return [chat("Why? " * (1 + at % 23), "Because. " * (at % 11)) for at in range(number)]


def by_rule(audit, rule):
    return [finding for finding in audit["findings"] if finding["rule"] == rule]


@pytest.mark.parametrize("case", shared_cases("audits.jsonl"))
def test_an_audit_counts_what_the_real_trainer_does(case, shared, request):
    if not case["lane"]["tokenizer"].startswith("data/"):
        request.getfixturevalue("hub")
    found = inspector.audit(case["data"], case["lane"]).to_dict()
    for group, figures in case["expect"].items():
        assert {name: found[group][name] for name in figures} == figures


def test_an_emptied_dataset_names_the_cause_the_crash_and_the_version_that_keeps_it():
    found = inspector.audit(PREFERENCES, OLD_REWARD_TRAINER).to_dict()
    empty = found["findings"][0]
    assert (found["format"], empty["rule"], empty["rows"]) == ("sharegpt-preference", "dataset-empty", 12)
    assert empty["examples"][0] == {"row": 0, "line": 2, "file": "preferences.json"}
    for words in ("does not read `chosen`", "`StopIteration`", "current version, llama-factory@0.9.5, keeps all 12"):
        assert words in empty["message"]
    assert not by_rule(inspector.audit(PREFERENCES, *empty["fix"]["case"]["lanes"]).to_dict(), "dataset-empty")


def test_the_explained_example_of_dataset_empty_empties_a_dataset():
    explanation = RULES["dataset-empty"].explanation
    assert by_rule(inspector.audit([explanation.example], explanation.lane).to_dict(), "dataset-empty")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"stage": "sft"}, "would stop with an error at the first such row. If you use the stage dpo, it keeps all 12"),
        ({"dataset_info": {"formatting": "sharegpt", "ranking": True}}, "If you map the row's own columns"),
    ],
)
def test_a_stage_or_mapping_that_keeps_the_rows_is_run_and_named(options, words):
    found = inspector.audit(PREFERENCES, {"recipe": "llama-factory", "options": {"template": "qwen", **options}})
    assert words in by_rule(found.to_dict(), "dataset-empty")[0]["message"]


def test_every_dropped_row_has_one_cause_and_its_line():
    found = inspector.audit(CHATS).to_dict()
    assert found["rows"] == {"read": 18, "kept": 15, "truncated": 0, "dropped": 3}
    assert {f["cause"]: f["examples"][0]["line"] for f in by_rule(found, "row-dropped")} == {
        "the row is dropped: the answer is empty": 4,
        "the row is dropped: it is not valid JSON": 7,
        "the row is dropped: no assistant turn": 10,
    }
    assert not by_rule(found, "dataset-empty")


@pytest.mark.parametrize("recipe", ["joint", "trl", "axolotl"])
def test_workers_give_each_row_what_inspect_gives_it(recipe):
    rows = [*varied_chats(HEAD_ROWS + 140), {"prompt": "Plain: ", "completion": "text"}]
    audit = inspector.audit(rows, {"recipe": recipe, "max_length": 70}, jobs=2)
    lane = audit.to_dict()["lane"]
    for line in audit.to_pandas().tail(30).itertuples():
        alone = inspector.inspect(rows[line.row], lane).lanes[0]
        assert (line.fate, set(line.rules.split())) == (alone.fate, {finding.rule for finding in alone.findings})
        assert line.trained == sum(sequence.trained_count for sequence in alone.sequences)


def test_trl_goes_by_the_first_row_and_is_said_to_crash_on_another_kind():
    pair = {"prompt": "Hi", "chosen": " Yo", "rejected": " No"}
    found = inspector.audit([chat("Hi", "Yo"), pair], {"recipe": "trl"}).to_dict()
    assert found["lane"]["options"] == {"conversational": True, "stage": "sft"}
    assert "TRL would stop with an error" in by_rule(found, "row-dropped")[0]["message"]


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 18), max_size=4).map(sorted))
def test_summaries_merge_to_the_same_wherever_the_rows_are_cut(cuts):
    plan = DataAudit(CHATS, Request([Lane(max_length=40), Lane(recipe="trl")])).plan
    records = [*open_data(CHATS, LOCAL).records(Scan(Limits()))]
    merged = empty_summary(2)
    for start, stop in zip([0, *cuts], [*cuts, None], strict=True):
        merged.merge(judge_chunk(plan, records[start:stop]))
    assert merged == judge_chunk(plan, records)


@pytest.mark.parametrize(
    "lane",
    [
        {},
        {"options": {"truncation_side": "left"}},
        {"options": {"overflow": "drop"}},
        {"recipe": "trl"},
        {"recipe": "axolotl", "max_length": 81},  # It does not label a row that it drops for its length.
        {"recipe": "unsloth", "options": MARKERS},
        {"recipe": "llama-factory", "options": {"template": "chatml"}},
    ],
    ids=str,
)
def test_the_limit_slider_foretells_an_audit_at_that_limit(lane):
    rows = varied_chats(24)
    curve = inspector.audit(rows, {"max_length": 48, **lane}).outcome.lanes[0].curve
    for limit in (6, 30, 64, curve.suggested):
        real = inspector.audit(rows, {**lane, "max_length": limit}).to_dict()
        counts = real["rows"]["truncated"], real["rows"]["dropped"], real["funnel"]["nothing_to_train"]
        assert curve.at(limit)[1:] == counts
    assert curve.at(curve.suggested).cut == 0


def test_two_lanes_give_their_totals_and_the_rows_in_which_they_differ():
    found = inspector.audit(REVIEWS, {"recipe": "joint"}, {"recipe": "separate"}, {"recipe": "joint"})
    other, same = found.to_dict()["others"]
    table = found.to_pandas()
    assert [*table[table.differs_b].row] == [0, 1, 2, 4, 5, 6]  # Their prompts end in a space.
    assert (other["differs"]["rows"], same["differs"]["rows"]) == (6, 0)
    assert other["tokens"]["total"] == table.tokens_b.sum() != table.tokens.sum()


@pytest.mark.parametrize("is_swapped", [False, True])
def test_columns_and_roles_are_mapped_without_changing_the_data(is_swapped):
    rows = [{"Dialog": [{"who": "me", "content": "Hi"}, {"who": "bot", "content": "Yo"}]}]
    before = json.dumps(rows)
    mappings = {"columns": {"messages": "dialog", "role": "who"}, "roles": {"user": "me", "assistant": "bot"}}
    if is_swapped:
        mappings = {name: {own: usual for usual, own in pairs.items()} for name, pairs in mappings.items()}
    assert inspector.audit(rows, **mappings).to_dict() == inspector.audit([chat("Hi", "Yo")]).to_dict()
    assert json.dumps(rows) == before


def test_a_role_may_be_spelt_in_several_ways(tmp_path, capsys):
    rows = [{"messages": [{"role": "user", "content": "Hi"}, {"role": own, "content": "Yo"}]} for own in ("bot", "ai")]
    expected = inspector.audit([chat("Hi", "Yo")] * 2).to_dict()["tokens"]
    assert inspector.audit(rows, roles={"assistant": ["bot", "ai"]}).to_dict()["tokens"] == expected
    flags = ["--role", "assistant=bot", "--role", "assistant=ai", "--json"]
    main(["audit", saved_lines(tmp_path / "a.jsonl", rows), *flags])
    assert json.loads(capsys.readouterr().out)["tokens"] == expected


def test_dataset_info_applies_the_files_own_entry_even_to_unknown_columns(tmp_path):
    info = {"other": {"file_name": "x.json"}, "a": {"file_name": "a.csv", "columns": {"prompt": "Q", "response": "A"}}}
    (tmp_path / "dataset_info.json").write_text(json.dumps(info))
    (tmp_path / "a.csv").write_text("Q,A\nHi,Yo\n")
    found = inspector.audit(tmp_path / "a.csv", dataset_info=tmp_path / "dataset_info.json").to_dict()
    usual = inspector.audit([{"instruction": "Hi", "output": "Yo"}], {"recipe": "llama-factory"}).to_dict()
    assert (found["rows"]["kept"], found["tokens"]) == (1, usual["tokens"])
    assert found["lane"]["options"]["dataset_info"] == info["a"]


def test_a_trainer_reads_the_columns_that_its_options_name():
    own = {"talk": chat("Hi")["messages"], "good": "Yo", "bad": "No"}
    fields = {"field_messages": "talk", "field_chosen": "good", "field_rejected": "bad"}
    found = inspector.audit([own], {"recipe": "axolotl", "options": fields}).to_dict()
    usual = dict(zip(("messages", "chosen", "rejected"), own.values(), strict=True))
    expected = inspector.audit([usual], {"recipe": "axolotl"}).to_dict()
    assert (found["format"], found["rows"]["kept"], found["tokens"]) == ("messages-preference", 1, expected["tokens"])


def test_loaders_are_compared_on_every_row(hub):
    explanation = RULES["tokenizer-mismatch"].explanation
    rows = [*[{"prompt": "Name a knot.", "completion": " Bowline."}] * HEAD_ROWS, explanation.example]
    assert f"In 1 of {HEAD_ROWS + 1} rows, two loaders" in repr(
        inspector.audit(rows, {**explanation.lane, "loader": "files"})
    )


MESSAGES, TURNS = chat("Hi", "Yo")["messages"], [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Yo"}]
FORMATS = {
    "text": {"text": "a"},
    "alpaca": {"instruction": "a", "input": "", "output": "b"},
    "input-output": {"input": "a", "output": "b"},
    "choices": {"input": "a", "output": ["b", "c"], "target": 0},
    "prompt-completion": {"prompt": MESSAGES[:1], "completion": MESSAGES[1:]},
    "prompt-completion-unpaired": {"prompt": "a", "completion": "b", "label": True},
    "sharegpt": {"conversations": TURNS},
    "messages": {"messages": MESSAGES},
    "segments": {"segments": [{"text": "a", "label": True}]},
    "explicit-preference": {"prompt": "a", "chosen": "b", "rejected": "c"},
    "implicit-preference": {"chosen": MESSAGES, "rejected": MESSAGES},
    "alpaca-preference": {"instruction": "a", "chosen": "b", "rejected": "c"},
    "messages-preference": {"messages": MESSAGES[:1], "chosen": "b", "rejected": "c"},
    "pretokenized": {"chosen_ids": [5, 6], "rejected_ids": [5, 7]},
    "token-list": {"tokens": ["a", "b"]},
}


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_is_recognised_and_drawn(name):
    audit = inspector.audit([FORMATS[name]], "builtin")
    assert (audit.to_dict()["format"], audit.to_dict()["rows"]["kept"]) == (name, 1)
    assert f"format {name}" in audit._repr_html_()


def test_a_sample_is_spread_over_the_data_and_keeps_its_row_numbers():
    rows = [{"prompt": "a", "completion": " b" * (at < 500)} for at in range(1000)]
    audit = inspector.audit(rows, sample=100)
    found, table = audit.to_dict(), audit.to_pandas()
    assert (found["rows"]["read"], found["sampled_from"], found["complete"]) == (100, 1000, False)
    assert 35 < found["rows"]["dropped"] < 65
    assert found["estimate"]["dropped"] == 10 * found["rows"]["dropped"]
    assert f"For all 1,000 rows, that makes about {found['estimate']['dropped']} dropped" in audit._repr_html_()
    assert (table.fate == "dropped").tolist() == (table.row >= 500).tolist()


def test_a_sample_of_an_endless_stream_is_its_first_rows():
    found = inspector.audit(iter(lambda: {"text": "a"}, None), sample=5).to_dict()
    assert found["notes"] == ["An estimate from the first 5 rows of a stream."]


@pytest.mark.parametrize("runaway", ["{% for i in range(99999) %}{% for j in range(99999) %}", "{{ 'a' * 2 * 10**9 }}"])
def test_a_template_that_runs_away_in_a_worker_costs_only_its_row(runaway):
    ends = "{% endfor %}" * runaway.count("for")
    template = "{% if messages[0].content == 'Run' %}" + runaway + ends + "{% endif %}" + samples.chatml()
    rows = [*[chat("Hi", "Yo")] * (HEAD_ROWS + 5), chat("Run", "Yo"), chat("Hi", "Yo")]
    access = Access(limits=Limits(render_seconds=1))
    lane = DataAudit(rows, Request([Lane(template=template)]), access).finish().lanes[0]
    assert lane.drops == {"the template was stopped": 1}
    assert lane.findings[0].examples[0].row == HEAD_ROWS + 5


def test_a_template_that_runs_away_on_every_row_ends_the_audit():
    lane = Lane(template="{% for i in range(99999) %}{% for j in range(99999) %}{% endfor %}{% endfor %}")
    with pytest.raises(inspector.InspectorError, match="After 3 such rows"):
        DataAudit([chat("Hi", "Yo")] * 1000, Request([lane]), Access(limits=Limits(render_seconds=0.3))).finish()


def test_a_text_that_the_tokenizer_fails_on_costs_only_its_row(tmp_path):
    from tokenizers import Tokenizer, models

    Tokenizer(models.WordLevel({"a": 0}, unk_token="absent")).save(str(path := tmp_path / "tokenizer.json"))
    table = inspector.audit(["a", "b", "a"], {"tokenizer": str(path), "loader": "files"}).to_pandas()
    assert [*zip(table.fate, table.cause, strict=True)] == [
        ("kept", ""),
        ("dropped", "the tokenizer fails on it"),
        ("kept", ""),
    ]


def test_a_live_tokenizer_reaches_the_workers_with_its_changes():
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    backend = Tokenizer(models.WordLevel({"?": 0, "a": 1}, unk_token="?"))
    backend.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="<e>", split_special_tokens=True)
    table = inspector.audit(["a <e>"] * (HEAD_ROWS + 1), tokenizer).to_pandas()
    assert set(table.tokens) == {len(tokenizer("a <e>").input_ids)} == {4}


def test_a_script_without_a_main_guard_runs_once(tmp_path):
    script = tmp_path / "script.py"
    script.write_text("import inspector\nprint(inspector.audit(['a'] * 600, jobs=2).to_dict()['rows']['read'])\n")
    assert subprocess.run([sys.executable, script], capture_output=True, text=True, check=True).stdout == "600\n"


def test_a_stopped_run_reports_the_rows_that_it_covered_and_ends_its_workers():
    run = DataAudit(iter(lambda: {"text": "a"}, None), Request(jobs=2))
    outcome = run.finish(lambda progress: progress.rows > 300 and run.stop.set())
    assert outcome.coverage.partial == f"Stopped early: the figures cover {outcome.lanes[0].rows['read']} rows only."
    assert not workers()


def workers():
    return {child.pid for child in psutil.Process().children() if "dataset.processes" in " ".join(child.cmdline())}


def test_workers_that_start_ahead_judge_the_rows_and_end_with_the_job(tmp_path):
    data = open_data(saved_lines(tmp_path / "data.jsonl", [{"text": "a", "note": "b" * 4000}] * 600), LOCAL)
    with audit_job(data, Request(jobs=2), Outputs(), LOCAL) as job:
        ahead, seen = workers(), set()
        outcome, _ = job.finish(lambda progress: seen.update(workers()))
    assert (len(ahead), seen, outcome.lanes[0].rows["kept"], workers()) == (2, ahead, 600, set())
    with pytest.raises(inspector.InspectorError, match="no column"):
        inspector.audit(tmp_path / "data.jsonl", group_by="absent")
    assert not workers()


def test_ctrl_c_gives_a_report_and_no_file(tmp_path):
    data = saved_lines(tmp_path / "data.jsonl", [chat("Hi", "Yo")] * 100_000)
    command = [sys.executable, "-m", "inspector", "audit", data, "--json", "--rows", tmp_path / "rows.csv"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with psutil.Popen([*command, "--jobs", "1"], **pipes, start_new_session=True) as process:
        while not any("sandbox.py" in " ".join(child.cmdline()) for child in process.children()):
            time.sleep(0.01)
        os.killpg(process.pid, signal.SIGINT)  # As a terminal does.
        output, errors = process.communicate()
    found = json.loads(output)
    assert (process.returncode, found["complete"], found["rows"]["dropped"]) == (130, False, 0)
    assert b"Traceback" not in errors
    assert [path.name for path in tmp_path.iterdir()] == ["data.jsonl"]


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_the_rows_file_has_every_rows_fate(tmp_path, suffix, capsys):
    path = tmp_path / f"rows.{suffix}"
    assert main(["audit", str(CHATS), "--rows", str(path), "--json"]) == 1
    readers = {"csv": pd.read_csv, "jsonl": lambda p: pd.read_json(p, lines=True), "parquet": pd.read_parquet}
    table = readers[suffix](path)
    assert Counter(table.fate) == {"kept": 15, "dropped": 3}
    assert (table.line[6], table.cause[6]) == (7, "it is not valid JSON")
    assert table.tokens.sum() == json.loads(capsys.readouterr().out)["tokens"]["total"]


def test_the_files_that_a_shell_makes_of_a_glob_are_one_dataset(tmp_path, capsys):
    files = [saved_lines(tmp_path / name, [{"text": "a"}]) for name in ("b.json", "a.json", "dataset_info.json")]
    assert main(["audit", *files, "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == inspector.audit(tmp_path / "*.json").to_dict()
    assert inspector.audit(tmp_path / "*.json").to_pandas().file.tolist() == ["a.json", "b.json"]


def test_the_verdict_counts_the_rows_of_every_cause():
    assert "3 of 18 rows are dropped, for 3 causes. In 1 of them: it is not valid JSON." in repr(inspector.audit(CHATS))


def test_a_formula_stays_text_in_the_csv(tmp_path):
    main(["audit", saved_lines(tmp_path / "=1+1.jsonl", ["a", {"text": "a"}]), "--rows", str(tmp_path / "rows.csv")])
    assert next(csv.DictReader((tmp_path / "rows.csv").read_text().splitlines()))["file"] == "'=1+1.jsonl"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--rows", "DATA"], "part of the data"),
        (["--rows", "rows.xlsx"], ".csv, .jsonl or .parquet"),
        (["-o", "no/folder/a.html"], "Cannot write"),
        (["--sample", "0"], "above 0"),
        (["--encoding", "klingon"], "Unknown encoding"),
        (["--column", "prompt=query"], "no column `query`"),
        (["--recipe", "trl", "--dataset-info", "x.json"], "Only LLaMA-Factory"),
        (["--ray", "local"], "HOST:PORT"),
    ],
)
def test_a_wrong_flag_is_refused_and_the_data_is_left_alone(tmp_path, capsys, flags, message):
    data = saved_lines(tmp_path / "data.jsonl", [{"text": "a"}])
    assert main(["audit", data, *(flag.replace("DATA", data) for flag in flags)]) == 2
    assert message in capsys.readouterr().err
    assert (tmp_path / "data.jsonl").read_text() == '{"text": "a"}\n'


def test_the_terminal_shows_the_funnel_and_an_ignored_rule_does_not_fail(capsys):
    assert main(["audit", str(CHATS), "--ignore", "row-dropped,special-in-content,double-eos"]) == 0
    output = " ".join(capsys.readouterr().out.split())
    assert "18 read -1 dropped: it is not valid JSON" in output
    assert "15 train" in output


def test_a_rows_text_stays_text_in_the_terminal_and_the_file(tmp_path, capsys):
    data = saved_lines(tmp_path / "<b>.jsonl", [{"prompt": "</script><img src=x>\x1b[2J\x9b", "completion": ""}])
    main(["audit", data, "-o", str(tmp_path / "audit.html")])
    page, output = (tmp_path / "audit.html").read_text(), capsys.readouterr().out
    assert "&lt;img src=x&gt;" in page
    assert not any(text in page for text in ("<img src=x>", "<b>.jsonl"))
    assert not {"\x1b", "\x9b"} & set(output)
