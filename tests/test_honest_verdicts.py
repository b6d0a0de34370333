"""Input that only looks clean, and fixes that only look checked."""

import json
import shutil

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import inspector
from inspector.core.access import LOCAL
from inspector.recipes.configs import read_config
from inspector.rules import samples
from tests.support import GPT2, chat

CHAT = chat("Name a knot.", "Bowline.")
ASKING, REPLY = CHAT["messages"]


def faults(result):
    return [(found.rule, found.severity) for found in result.findings if found.severity != "note"]


def test_ids_are_unsure_until_something_shows_whose_text_is_whose():
    row = {"input_ids": samples.IDS, "labels": [-100] * 3 + samples.ANSWER_IDS}
    for judged in (inspector.inspect(row, "builtin"), inspector.audit([row] * 3, "builtin")):
        assert judged.to_dict()["verdict"] == "unsure"
        assert "the mask could not be checked" in repr(judged) and "Give the template" in repr(judged)
    (whole,) = inspector.inspect(CHAT).to_dict()["lanes"][0]["sequences"]
    report = inspector.inspect({key: whole[key] for key in ("input_ids", "labels")}, "builtin")
    assert (report.to_dict()["verdict"], repr(report)) == ("clean", "<Report: No fault found.>")


@pytest.mark.parametrize("recipe", ["offsets", "trl"])
@pytest.mark.parametrize(
    ("messages", "said"),
    [
        ([{"role": "user", "text": "Name a knot."}, REPLY], "under `text`"),
        ([{"role": "user", "content": None}, REPLY], "missing or null"),
        ([ASKING, {**REPLY, "role": "asistant"}, ASKING, REPLY], "`asistant`"),
        ([{**ASKING, "role": "User"}, REPLY], "`User`"),
        ([{**ASKING, "role": "customer"}, REPLY], "`customer`"),
    ],
)
def test_a_message_that_is_not_read_as_meant_is_named(recipe, messages, said):
    report = inspector.inspect({"messages": messages}, {"recipe": recipe, "template": samples.chatml()})
    assert faults(report) == [("input-unread", "warning")] and said in report.findings[0].message


def test_a_third_speaker_and_a_name_beside_a_tool_call_are_no_fault():
    call = {"role": "assistant", "content": None, "name": "bot", "tool_calls": [{"name": "tie", "arguments": {}}]}
    assert not faults(inspector.inspect({"messages": [{"role": "narrator", "content": "At sea."}, ASKING, call]}))


@pytest.mark.parametrize(("prompts", "expected"), [(["", ""], [("input-unread", "warning")]), (["", "Go:"], [])])
def test_an_empty_prompt_is_a_fault_only_in_every_row(prompts, expected):
    assert faults(inspector.audit([{"prompt": it, "completion": "\nAhoy."} for it in prompts])) == expected


@pytest.mark.parametrize("recipe", ["offsets", "trl", "llama-factory"])
def test_labelled_answers_choose_kto_and_a_bad_one_is_a_fault_under_sft(recipe):
    row = {**CHAT, "label": False} if recipe != "trl" else {"prompt": [ASKING], "completion": [REPLY], "label": False}
    options = {"template": "chatml"} if recipe == "llama-factory" else {}

    def unread(row, **more):
        report = inspector.inspect(row, {"recipe": recipe, "options": {**options, **more}})
        return [rule for rule, _ in faults(report) if rule in ("input-unread", "row-dropped")]

    assert (unread(row), unread(row, stage="sft"), unread({**row, "label": True}, stage="sft")) == (
        [],
        ["input-unread"],
        [],
    )
    assert inspector.audit([row], {"recipe": recipe, "options": options}).to_dict()["lane"]["options"]["stage"] == "kto"


def test_arguments_that_parquet_fills_in_are_found(tmp_path):
    def row(name, **arguments):
        calls = [{"type": "function", "function": {"name": name, "arguments": arguments}}]
        return {"messages": [ASKING, {"role": "assistant", "content": "", "tool_calls": calls}]}

    rows = [row("tie", knot="reef"), row("dim", level=3), row("dim", level=None)]
    pq.write_table(pa.Table.from_pylist(rows[:2]), tmp_path / "calls.parquet")
    assert [(it.rule, it.rows) for it in inspector.audit(tmp_path / "calls.parquet").findings] == [("repr-in-text", 2)]
    assert not faults(inspector.audit(rows))


@pytest.mark.parametrize(("recipe", "is_printed"), [("trl@0.19.1", True), ("trl", False)])
def test_null_content_is_printed_only_under_transformers_4(recipe, is_printed):
    row = {"messages": [ASKING, {**REPLY, "content": None}]}
    report = inspector.inspect(row, {"recipe": recipe, "template": samples.chatml()})
    assert ("None" in report.lanes[0].sequences[0].text) == is_printed
    assert (("repr-in-text", "error") in faults(report)) == is_printed


@pytest.mark.parametrize("opening", ["", "{{ bos_token }}"])
def test_a_template_that_writes_no_message_names_its_undefined_variable(opening):
    report = inspector.inspect(CHAT, {"template": opening + "{% for m in mesages %}{{ m.content }}{% endfor %}"})
    assert faults(report) == [("template-error", "error")] and "'mesages'" in report.findings[0].message


def test_a_row_with_unknown_columns_is_told_its_own():
    (found,) = inspector.inspect({"question": "Name a knot.", "solution": "Bowline."}).findings
    assert "`question` and `solution`" in found.message and "=solution" in found.message


def test_a_card_decides_which_files_are_the_data(tmp_path):
    for name, rows in (("a/x.jsonl", 1), ("b/x.jsonl", 2), ("train.jsonl", 3)):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"{json.dumps(CHAT)}\n" * rows)

    def read(configs):
        (tmp_path / "README.md").write_text(f"---\r\nconfigs: {json.dumps(configs)}\r\n---\r\n")
        return inspector.audit(tmp_path).to_dict()["rows"]["read"]

    first, second = {"config_name": "a", "data_files": "a/*"}, {"config_name": "b", "data_dir": "b"}
    assert (read([first]), read([first, {**second, "default": True}]), read([])) == (1, 2, 3)
    with pytest.raises(inspector.InspectorError, match="subsets `a` and `b`"):
        read([first, second])


@pytest.mark.parametrize("cell", ['"Ahoy," she said.', '"Ahoy'])
def test_a_tsv_cell_keeps_a_quote_that_opens_it(cell, tmp_path):
    (tmp_path / "rows.tsv").write_text(f"prompt\tcompletion\n{cell}\t Hi.\nBye\t Bye.\n")
    assert inspector.audit(tmp_path / "rows.tsv").to_dict()["rows"]["kept"] == 2
    misread = inspector.audit(tmp_path / "rows.tsv", {"recipe": "trl"}, repair=tmp_path / "fixed.tsv")
    assert faults(misread) == [("loader-misreads", "error")]
    assert [*pd.read_csv(tmp_path / "fixed.tsv", sep="\t")["prompt"]] == [cell, "Bye"]


@pytest.mark.parametrize(("text", "said"), [("\n", "is empty"), ("{\n<<<<<<< HEAD\n", "merge conflict, from line 2")])
def test_a_broken_baseline_names_its_cause(text, said, tmp_path):
    (tmp_path / "known.json").write_text(text)
    with pytest.raises(inspector.InspectorError, match=said):
        inspector.audit([CHAT], baseline=tmp_path / "known.json")


def test_a_script_is_read_by_its_one_training_command_and_asks_among_several():
    training = "llamafactory-cli train --template qwen --cutoff_len 64  # the run\n"
    around = f"python prepare.py --cutoff_len 9\n{training}llamafactory-cli export --template llama3\n"
    lane = read_config(around, LOCAL).lane
    assert (lane["options"]["template"], lane["max_length"]) == ("qwen", 64)
    with pytest.raises(inspector.InspectorError, match="2 commands that may train"):
        read_config(training + training.replace("64", "32"), LOCAL)


def test_datasets_that_are_read_differently_are_not_taken_for_the_first():
    def config(second):
        return json.dumps({"base_model": "a/b", "datasets": [{"path": "a.json", "type": "alpaca"}, second]})

    assert read_config(config({"path": "b.json", "type": "alpaca"}), LOCAL).lane["options"]["type"] == "alpaca"
    other = config({"path": "b.json", "type": "chat_template"})
    assert read_config(other, LOCAL, data_file="b.json").lane["options"]["type"] == "chat_template"
    with pytest.raises(inspector.InspectorError, match=r"a\.json and b\.json are read in different ways"):
        read_config(other, LOCAL)


def test_a_config_with_only_beta_is_not_taken_for_dpo():
    config = "model_name_or_path: a/b\nuse_peft: true\nbeta: 0.1\n"
    for told in ({"file": "runs/dpo.yaml"}, {"options": {"stage": "dpo"}}):
        assert read_config(config, LOCAL, **told).lane["options"]["stage"] == "dpo"
    for more, said in (("", "Say which"), ("output_dir: out/zephyr-orpo", "trains with orpo")):
        with pytest.raises(inspector.InspectorError, match=said):
            read_config(config + more, LOCAL)


def test_an_audit_gives_one_limit_and_it_cuts_no_row():
    rows = [chat("knot " * size, "A bowline, for it holds.") for size in (40, 44, 51)]
    lane = {"recipe": "trl", "max_length": 32, "options": {"assistant_only_loss": True}}
    lane["template"] = samples.chatml(
        "{% if m.role == 'assistant' %}{% generation %}{{ m.content + eos_token }}{% endgeneration %}"
        "{% else %}{{ m.content }}{% endif %}"
    )
    found = inspector.audit(rows, lane).to_dict()
    limits = {it["fix"]["case"]["lanes"][0]["max_length"] for it in found["findings"] if it["fix"]}
    (limit,) = limits | {found["limit"]["suggested"]}
    assert limits and inspector.audit(rows, {**lane, "max_length": limit}).to_dict()["rows"]["truncated"] == 0


def test_a_modelfile_keeps_a_colon_that_merges_with_one_answer(shared, tmp_path):
    (tmp_path / "Modelfile").write_text('FROM x.gguf\nTEMPLATE "Q: {{ .Prompt }} A:"\n')
    lane = {"tokenizer": str(shared / "data/tokenizers/qwen2"), "recipe": "alpaca"}
    templates = set()
    for answer in ("Bowline.", "7 knots.", "(a) Reef."):
        row = {"instruction": "Name a knot.", "input": "", "output": answer}
        found = inspector.inspect(row, lane, serving=tmp_path / "Modelfile").to_dict()["lanes"][0]["findings"]
        templates |= {it["fix"]["code"] for it in found if it["rule"] == "template-mismatch"}
    (template,) = templates
    assert "### Response:{{ .Response }}" in template


def test_chatglm3_is_told_to_add_all_of_its_markers(shared):
    lane = {"tokenizer": str(shared / "data/tokenizers/chatglm3/before"), "options": {"append_eos": True}}
    (found,) = inspector.inspect(samples.CHAT_WITH_SYSTEM, lane).to_dict()["lanes"][0]["findings"]
    assert all(marker in found["fix"]["code"] for marker in ("[gMASK]", "<|system|>", "<|user|>", "<|assistant|>"))


def test_whole_merges_load_and_half_of_them_do_not(hub, tmp_path):
    from huggingface_hub import hf_hub_download

    for name in ("vocab.json", "merges.txt"):
        shutil.copyfile(hf_hub_download(GPT2, name), tmp_path / name)
    assert not faults(inspector.inspect("Ahoy", str(tmp_path)))
    (tmp_path / "merges.txt").write_text("".join((tmp_path / "merges.txt").read_text().splitlines(True)[:45_000]))
    assert "can never be made" in inspector.inspect("Ahoy", str(tmp_path)).findings[0].message
