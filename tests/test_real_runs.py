"""`inspector run` and the probe against real trainers, each in its own environment."""

import json
import os
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
from filelock import FileLock

import inspector
from inspector.api.report import run
from inspector.cli import main
from inspector.core.access import LOCAL
from inspector.runs.bundle import PROBE_NAME, probe_source
from inspector.runs.opening import open_run
from tests import environments
from tests.command_cases import run_case
from tests.support import shared_cases

TRAINING = Path(__file__).with_name("training")
LARGE_LLAMA = {
    "model_type": "llama",
    "architectures": ["LlamaForCausalLM"],
    "hidden_size": 8192,
    "intermediate_size": 28672,
    "num_hidden_layers": 80,
    "num_attention_heads": 64,
    "num_key_value_heads": 8,
    "vocab_size": 128256,
    "torch_dtype": "bfloat16",
    "eos_token_id": 2,
}
HEALTHY = [
    *("plain", "sure", "fused", "sure_fused", "only_the_head", "tuples", "smoothed", "distilling", "half"),
    *("shifting_by_itself", "sure_shifting_by_itself", "with_z_loss", "with_row_weights", "from_embeddings"),
    *("in_chunks", "own_model", "checkpointed_lora_after_evaluation", "prompt_tuning", "new_saved", "new_rows"),
    *("packed_by_square_mask", "classifier", "value_head", "masked_model", "tagger", "encoder_decoder"),
    *("reward_model", "rollouts", "rollouts_with_equal_rewards", "slow_tokenizer", "with_z_loss_and_no_labels"),
    *("with_an_image", "also_two_ahead", "unnamed_mask_used", "new_token_in_a_replica"),
]
FAULTY = {
    **dict.fromkeys(("on_all_tokens", "with_unshifted_mask", "trainer_ignoring_labels"), "loss-ignores-labels"),
    **dict.fromkeys(("shifting_twice", "sure_shifting_twice", "fused_shifting_twice"), "labels-shifted"),
    **dict.fromkeys(("new_frozen", "new_input_only", "new_other_rows", "new_masked_by_hook"), "untrained-token"),
    **dict.fromkeys(("beside_an_unused_kernel", "unnamed_mask_unused"), "loss-ignores-labels"),
    "not_shifting": "labels-shifted",
    "new_past_the_table": "id-out-of-range",
    "too_long": "too-long",
    "not_finite": "input-unread",
    "packed_and_padded": "documents-attend",
    "reward_model_on_equal_pairs": "pair-identical",
}


def activate(name, monkeypatch):
    for variable, value in environments.variables(name).items():
        monkeypatch.setenv(variable, value)


def sampled(cases):
    """Each starts a trainer, and all of them would take CI past its time. INSPECTOR_ALL_CASES=1 runs them all."""
    return (
        cases
        if os.environ.get("INSPECTOR_ALL_CASES")
        else [case for at, case in enumerate(cases) if at % 5 in (0, 1, 3)]
    )


@pytest.mark.parametrize("case", sampled(shared_cases("runs.jsonl")))
def test_a_shared_case(case, shared, hub, tmp_path, monkeypatch, capsys):
    activate(case["env"], monkeypatch)
    run_case(case, tmp_path, monkeypatch, capsys)
    assert not [path for path in tmp_path.glob("out/**/*") if path.is_file()]


@pytest.mark.parametrize(
    "case",
    [
        *shared_cases("scripts.jsonl", ("safe-",)),
        *sampled(shared_cases("scripts.jsonl", ("rows-", "task-", "infer-", "diff-"))),
    ],
)
def test_a_shared_script(case, shared, hub, tmp_path, monkeypatch, capsys):
    activate(case["env"], monkeypatch)
    run_case(case, tmp_path, monkeypatch, capsys)


@pytest.fixture(scope="session", params=["new", "old"])
def scenarios(request, tmp_path_factory):
    """The folder that `training/scenarios.py` filled. Parallel workers share it."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / f"scenarios-{request.param}"
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            folder.mkdir()
            (folder / PROBE_NAME).write_text(probe_source())
            variables = {**os.environ, **environments.variables(request.param), "PYTHONPATH": str(folder)}
            command = ["python", TRAINING / "scenarios.py", folder]
            subprocess.run(command, env={**variables, "HF_HUB_OFFLINE": "1"}, check=True)
    return folder


def outcome(scenarios, name):
    truth = json.loads((scenarios / f"{name}.truth.json").read_text())
    assert "error" not in truth, truth["error"]
    return run(open_run(scenarios / f"{name}.json", LOCAL)).to_dict()["lanes"][0], truth


def faults(lane):
    assert lane["error"] is None
    return {finding["rule"] for finding in lane["findings"] if finding["severity"] != "note"}


def trained(lane):
    return sorted(label for sequence in lane["sequences"] for label in sequence["labels"] or [] if label != -100)


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_run_has_no_fault_and_trains_what_its_code_means_to(scenarios, name):
    lane, truth = outcome(scenarios, name)
    assert (lane["origin"], faults(lane)) == ("measured", set()), lane["findings"]
    assert trained(lane) == truth.get("trained", trained(lane))


@pytest.mark.parametrize("name", FAULTY)
def test_a_faulty_run_has_its_cause_named_once_with_advice(scenarios, name):
    lane, _ = outcome(scenarios, name)
    assert faults(lane) == {FAULTY[name]}, lane["findings"]
    assert all(found["advice"] and not found["fix"] for found in lane["findings"] if found["severity"] != "note")


ASKED = {
    "asked_through_an_adapter": ("prompt", {}),
    "asked_through_a_pipeline": ("prompt", {}),
    "asked_through_a_pipeline_that_pads_right": ("prompt", {"padding-side": 3}),
    "asked_with_a_mask_that_generate_makes": ("prompt", {}),
    "asked_with_no_mask": ("prompt", {"padding-side": 3}),
    "asked_with_another_stop": ("prompt", {"stop-token-mismatch": 4}),
    "asked_with_a_stop_of_its_own": ("prompt", {}),
    "asked_in_a_loop_of_its_own": ("prompt", {"generation-prompt-mismatch": 4}),
    "asked_to_score": ("choice", {}),
    "asked_to_score_after_a_space": ("choice", {"boundary-merge": 4}),
    "asked_to_classify": ("unknown", {}),
}


@pytest.mark.parametrize("name", ASKED)
def test_each_way_of_asking_gives_its_four_rows_with_their_texts(scenarios, name):
    lane, _ = outcome(scenarios, name)
    report = inspector.run(scenarios / f"{name}.json")
    assert (lane["task"], {it.rule: it.rows for it in report.findings if it.severity != "note"}) == ASKED[name]
    assert (report.audit.read, report.audit.tied, report.audit.partial) == (4, 4, None)


@pytest.mark.parametrize("name", ["packed_by_positions", "packed_with_cache", "packed_by_square_mask"])
def test_documents_attend_where_a_document_alone_gives_other_logits(scenarios, name):
    lane, truth = outcome(scenarios, name)
    assert faults(lane) == ({"documents-attend"} if truth["attends"] else set())
    assert "documents-attend" not in {entry["rule"] for entry in lane["not_checked"]}
    assert len(lane["sequences"][0]["documents"]) == 4


def test_a_loss_on_the_chosen_rows_prompt_is_no_leak_and_rows_with_other_prompts_are_no_pairs(scenarios):
    paired, unpaired = (outcome(scenarios, name)[0] for name in ("odds_ratio", "unpaired"))
    assert [lane["sequences"][-1]["name"] for lane in (paired, unpaired)] == ["rejected-3", "row-3"]
    # These trainers append an end token to a reply that has one.
    assert faults(paired) | faults(unpaired) == {"double-eos"}


def test_a_loss_that_does_not_shift_shows_each_target_one_place_late(scenarios):
    for sequence in outcome(scenarios, "not_shifting")[0]["sequences"]:
        targets = [(at, label) for at, label in enumerate(sequence["labels"]) if label != -100]
        assert targets and all(label == sequence["input_ids"][at - 1] for at, label in targets)


def test_an_auxiliary_loss_and_a_step_without_gradient_are_named(scenarios):
    assert "auxiliary loss" in json.dumps(outcome(scenarios, "with_z_loss")[0]["findings"])
    assert "equal" in json.dumps(outcome(scenarios, "rollouts_with_equal_rewards")[0]["not_checked"])


@pytest.mark.parametrize("name", ["left_as_it_was", "updating_by_hand"])
def test_a_measurement_in_a_notebook_leaves_the_model_and_the_kernel_as_they_were(scenarios, name):
    lane, truth = outcome(scenarios, name)
    assert {sequence["name"].partition("/")[0] for sequence in lane["sequences"]} == {"step-1", "step-2", "step-3"}
    assert all(truth["same"])
    assert truth["written"] == []


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """With the training script, and the config of a model of 70 billion weights."""
    shutil.copytree(TRAINING, tmp_path, dirs_exist_ok=True)
    (tmp_path / "large").mkdir()
    (tmp_path / "large" / "config.json").write_text(json.dumps(LARGE_LLAMA))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    return tmp_path


def measured(capsys, *arguments):
    status = main(["run", "--json", "--no-weights", *arguments])
    output, errors = capsys.readouterr()
    assert status in (0, 1), errors
    return json.loads(output)


def written(folder):
    return sorted(path.name for path in (*folder.glob("saved-*"), *folder.glob("out/*"), *folder.glob("large/*")))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


REPLIES = ["The Danube.", "It has eight legs.", "Yes.", "Mercury is, and gallium nearly."]


def trained_texts(lane):
    def text(sequence):
        spans = [it for it, label in zip(sequence["tokens"], sequence["labels"], strict=True) if label != -100]
        return "".join(sequence["text"][token["start"] : token["end"]] for token in spans)

    return sorted(reply for sequence in lane["sequences"] for reply in text(sequence).split("<|im_end|>")[:-1])


@pytest.mark.parametrize("environment", ["new", "old"])
def test_a_script_for_many_gpus_is_measured_with_no_gpu_and_no_weights(environment, folder, monkeypatch, capsys):
    activate(environment, monkeypatch)
    load = {"device_map": "auto", "attn_implementation": "flash_attention_2", "torch_dtype": "bfloat16"}
    settings = {"load": {**load, "quantization_config": {"load_in_4bit": True}}, "flatten": True, "bf16": True}
    settings |= {"tf32": True, "optim": "paged_adamw_8bit", "deepspeed": "zero3.json", "gradient_checkpointing": True}
    settings |= {"report_to": "wandb", "push_to_hub": True}
    words = [f"{key}={json.dumps(value)}" for key, value in settings.items()]
    (lane,) = measured(capsys, "--", "python", "train.py", "large", "asks_first=true", *words)["lanes"]
    assert (faults(lane), trained_texts(lane)) == (set(), sorted(REPLIES))
    assert "attention back end" in {it["rule"]: it["reason"] for it in lane["not_checked"]}["documents-attend"]
    assert "`quantization_config`" in lane["approximations"][0]
    assert written(folder) == ["config.json"]


@pytest.mark.parametrize(
    "launcher",
    [
        "torchrun --nproc-per-node 2 --master-addr 127.0.0.1 --master-port PORT",
        "accelerate launch --cpu --num_processes 1 --main_process_port PORT",
    ],
    ids=lambda launcher: launcher.split()[0],
)
def test_a_launcher_gives_every_ranks_batches_and_saves_nothing(launcher, folder, monkeypatch, capsys):
    activate("old", monkeypatch)
    command = [*launcher.replace("PORT", free_port()).split(), "train.py", "large", "per_device_train_batch_size=1"]
    settings = ["save_steps=1", "num_train_epochs=1", "gradient_accumulation_steps=2"]
    (lane,) = measured(capsys, "--steps", "9", "--", *command, *settings)["lanes"]
    assert (faults(lane), trained_texts(lane)) == (set(), sorted(REPLIES))
    assert any("short of those asked for" in note for note in lane["approximations"])
    assert written(folder) == ["config.json"]


@pytest.mark.parametrize(("ending", "rows", "said"), [([], 5, "more to ask"), (["fail"], 1, "The reply is no JSON")])
def test_a_script_that_only_asks_gets_short_replies_and_ends(ending, rows, said, folder, monkeypatch, capsys):
    activate("old", monkeypatch)
    audit = measured(capsys, "--rows", "5", "--", "python", "answer.py", "large", *ending)["audit"]
    assert (audit["rows"]["read"], audit["complete"], audit["findings"]) == (rows, False, [])
    assert said in audit["notes"][0]


def test_replies_that_were_cut_short_stay_out_of_the_datasets_cache(folder, monkeypatch, capsys):
    activate("old", monkeypatch)
    set_up = "import tiny, datasets; tiny.llama(400).save_pretrained('model'); "
    set_up += "datasets.Dataset.from_dict({'question': ['Answer:']}).save_to_disk('questions')"
    subprocess.run(["python", "-c", set_up], check=True)
    before = sorted(folder.glob("questions/*"))
    assert main(["run", "--", "python", "answer_in_map.py"]) == 0
    assert "2" in capsys.readouterr().err.splitlines() and sorted(folder.glob("questions/*")) == before


def test_the_probe_runs_a_script_by_itself_and_show_opens_what_it_saved(folder, monkeypatch, capsys):
    activate("old", monkeypatch)
    assert main(["probe"]) == 0
    (folder / PROBE_NAME).write_text(capsys.readouterr().out)
    subprocess.run(["python", PROBE_NAME, "--no-weights", "--save", "mine.json", "train.py", "large"], check=True)
    assert main(["show", "mine.json", "--json"]) == 0
    assert trained_texts(json.loads(capsys.readouterr().out)["lanes"][0]) == sorted(REPLIES)
    assert str(folder) not in (folder / "mine.json").read_text()
    assert written(folder) == ["config.json"]


def test_a_recipe_is_compared_with_the_run_on_the_rows_that_it_loaded(shared, hub, tmp_path, monkeypatch, capsys):
    shutil.copytree(shared / "runs", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    activate("new", monkeypatch)
    flags = ["--recipe", "trl", "--recipe", "offsets", "--save", "run.json", "-o", "run.html"]
    report = measured(capsys, *flags, "--", "python", "trl_sft.py", "packing=true", "max_length=128")
    trl, offsets = report["comparisons"]
    assert (len(report["lanes"]), trl["agrees"], trl["same"], offsets["agrees"]) == (1, True, 6, False)
    assert "the run trains `system" in offsets["message"]
    assert "measured ids" in (tmp_path / "run.html").read_text()
    main(["show", "run.json", "--json"])
    assert json.loads(capsys.readouterr().out)["lanes"] == report["lanes"]


HEADS = {
    "tags_on_every_piece": ("tags", 4, {}),
    "tags_that_begin_again": ("tags", 4, {"tags-misaligned": 3}),
    "spans_in_windows": ("span", 10, {}),
    "spans_that_are_late": ("span", 10, {"span-misplaced": 2}),
    "spans_that_are_cut_off": ("span", 2, {"truncated-answer": 2}),
    "choices_that_differ": ("choice", 4, {}),
    "choices_that_are_cut_alike": ("choice", 4, {"pair-identical": 4}),
    "vectors_of_two_columns": ("score", 4, {"truncated-text": 1}),
}


@pytest.mark.parametrize("name", HEADS)
def test_a_run_that_trains_no_token_is_judged_as_its_task(scenarios, name):
    truth = json.loads((scenarios / f"{name}.truth.json").read_text())
    assert "error" not in truth, truth["error"]
    report = inspector.run(scenarios / f"{name}.json").to_dict()
    lane, audit = report["lanes"][0], report["audit"]
    found = {it["rule"]: it["rows"] for it in audit["findings"] if it["severity"] != "note"}
    assert (lane["task"], audit["rows"]["read"], found) == HEADS[name], audit["findings"]
    assert not any("chosen" in sequence["name"] for sequence in lane["sequences"])
