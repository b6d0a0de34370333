"""Every row of a real run: through each way of loading, and under real trainers beside an audit of their data."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

import inspector
from inspector.runs.bundle import PROBE_NAME, probe_source
from tests import environments
from tests.recorded_runs import TOKENIZER
from tests.support import SMOL

TRAINING = Path(__file__).with_name("training")


def run_script(name, environment, folder):
    (folder / PROBE_NAME).write_text(probe_source())
    variables = {**os.environ, **environments.variables(environment), "PYTHONPATH": str(folder)}
    variables["HF_DATASETS_CACHE"] = str(folder / "cache")
    done = subprocess.run(["python", TRAINING / name], cwd=folder, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]


def faults(result):
    return {finding.rule: finding.rows for finding in result.findings if finding.severity != "note"}


WHOLE = [
    *("in_workers", "in_the_collator", "in_processes", "in_batches", "from_a_warm_cache", "streamed"),
    *("dropping_the_last_batch", "sampling_for_ever", "as_tuples_shifted_by_the_loader"),
]
PARTIAL = {
    "endless": (84, "--rows N"),
    "failing_later": (20, "KeyError: 'answer'"),
    "with_no_loader": (6, "no DataLoader"),
}


@pytest.mark.parametrize("environment", ["new", "old"])
def test_each_way_of_loading_gives_every_row_with_its_text_or_says_why_not(environment, tmp_path):
    run_script("loaders.py", environment, tmp_path)
    for name in WHOLE:
        report = inspector.run(tmp_path / f"{name}.json")
        audit = report.to_dict()["audit"]
        assert (audit["rows"]["read"], audit["complete"], faults(report)) == (42, True, {"boundary-merge": 7}), name
        assert {Path(line["file"]).name for line in audit["findings"][0]["where"]} == {"loaders.py"}, name
    for name, (rows, reason) in PARTIAL.items():
        audit = inspector.run(tmp_path / f"{name}.json").to_dict()["audit"]
        assert (audit["rows"]["read"], audit["complete"]) == (rows, False) and reason in audit["notes"][0], name
    steps = inspector.run(tmp_path / "from_a_warm_cache.json").to_dict()["audit"]["steps"]
    assert [(it["kind"], it["rows_out"], it["is_cached"]) for it in steps] == [("load", 42, False), ("map", 42, True)]
    assert len([*tmp_path.glob("warm/cache-*")]) == 1
    assert "cache-stale" not in faults(inspector.run(tmp_path / "from_a_random_maps_cache.json"))


@pytest.mark.parametrize(("limit", "expected"), [(14, {"truncated-answer": 6}), (99, {})])
def test_a_trainers_own_tokenizer_class_is_seen_through(limit, expected, tmp_path, monkeypatch):
    for variable, value in environments.variables("old").items():
        monkeypatch.setenv(variable, value)
    monkeypatch.chdir(tmp_path)
    TOKENIZER.save("tokenizer.json")
    assert faults(inspector.run(["python", TRAINING / "own_tokenizer.py", str(limit)])) == expected


def trl_jobs(datasets, environment):
    alpaca = json.loads((datasets / "llama-factory/alpaca_en_demo.json").read_text())
    asked = [(f"{row['instruction']}\n{row['input']}", row["output"]) for row in alpaca]
    turns = [[{"role": "user", "content": ask}, {"role": "assistant", "content": reply}] for ask, reply in asked]
    Path("texts.json").write_text(json.dumps([{"prompt": ask, "completion": reply} for ask, reply in asked]))
    Path("chats.json").write_text(json.dumps([{"messages": messages} for messages in turns]))
    sft = {"stage": "sft", "model_name_or_path": SMOL}
    yield {**sft, "max_length": 1024}, str(datasets / "openai/toy_chat_fine_tuning.jsonl")
    yield {**sft, "max_length": 256}, "chats.json"
    yield {**sft, "max_length": 256}, "texts.json"
    if environment == "new":
        yield {**sft, "max_length": 256, "assistant_only_loss": True}, "chats.json"
        yield {**sft, "max_length": 2048, "assistant_only_loss": True, "packing": True}, "chats.json"
        pairs = json.loads((datasets / "alpaca-pairwise/comparison_gpt4_data_zh.json").read_text())
        sides = [{"prompt": it["instruction"], "chosen": it["chosen"], "rejected": it["rejected"]} for it in pairs]
        Path("pairs.json").write_text(json.dumps(sides))
        yield {**sft, "stage": "dpo", "max_length": 256}, "pairs.json"


def llama_factory_jobs(datasets, _):
    shutil.copytree(datasets / "llama-factory", "demo", copy_function=shutil.copyfile)
    llama = str(datasets.parent / "tokenizers/llama2")
    for dataset, stage, model, template, limit in (
        ("alpaca_en_demo", "sft", SMOL, "smollm2", 256),
        ("identity", "sft", llama, "llama2", 512),
        ("glaive_toolcall_en_demo", "sft", SMOL, "smollm2", 4096),
        ("dpo_en_demo", "dpo", SMOL, "smollm2", 512),
    ):
        config = {"stage": stage, "model_name_or_path": model, "template": template, "cutoff_len": limit}
        yield {**config, "dataset": dataset, "dataset_dir": "demo"}, f"demo/{dataset}.json"


@pytest.mark.parametrize("environment", ["new", "old", "llama-factory"])
def test_a_runs_figures_equal_those_of_an_audit_under_its_recipe(environment, shared, hub, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    jobs_of = llama_factory_jobs if environment == "llama-factory" else trl_jobs
    jobs = [*jobs_of(shared / "data/datasets", environment)]
    Path("jobs.json").write_text(json.dumps(jobs))
    run_script("demo_runs.py", environment, tmp_path)
    for number, (config, data) in enumerate(jobs):
        run = inspector.run(f"{number}.json")
        modelled = {key: value for key, value in config.items() if key != "packing"}
        # Releases of transformers read one tokenizer's files in different ways, so the audit takes the run's own.
        lane = inspector.lane(f"{number}.json", config=modelled, recipe=run.lanes[0].lane.recipe)
        audit = inspector.audit(data, lane)
        assert figures(run.to_dict()["audit"]) == figures(audit.to_dict()), (config, data)
        assert faults(run).keys() <= faults(audit).keys(), (config, data)


def figures(audit):
    """Rows that the trainer drops never reach its loader. They show in the data's steps."""
    return audit["rows"]["kept"], audit["rows"]["truncated"], audit["tokens"]
