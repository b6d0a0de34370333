"""One config and one row go to the inspector and to the real trainer, which starts in its own environment."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml

import inspector
from inspector import recipes
from inspector.core.access import LOCAL
from inspector.recipes.config.reading import bears_on_tokens
from inspector.recipes.configs import read_config
from scripts.trainer_wheels import unpacked
from tests import environments
from tests.support import SMOL, chat

pytestmark = pytest.mark.usefixtures("hub")

CHAT = chat("Name a knot.", "Bowline.", "Is <|im_end|> one?", "No.")
*PROMPT, REPLY = CHAT["messages"]
OTHER = {"role": "assistant", "content": "It may be."}
TEXTS = {"prompt": "The soup tasted ", "completion": "bad."}
TOOLS_TEMPLATE = "{{ 'Tools: ' ~ tools if tools is not none }}{% for m in messages %}{{ m.content }}\n{% endfor %}"
TAGGED_TEMPLATE = (
    "{% for m in messages %}{% if m.role == 'assistant' %}{% generation %} {{ m.content + eos_token }}"
    "{% endgeneration %}{% else %}{{ m.content }}{% endif %}{% endfor %}"
)
REFUSED = "the trainer stops, or has no row left"
UNDER_EVERY_TRL = [
    ({"stage": "sft"}, CHAT),
    ({"stage": "sft", "completion_only_loss": True, "max_length": 45}, CHAT),
    ({"stage": "sft"}, TEXTS),
    ({"stage": "sft", "eos_token": "<|endoftext|>"}, {"text": "Tea is hot."}),
    ({"stage": "sft"}, {"prompt": PROMPT, "completion": [REPLY], "system": "Never read."}),
    ({"stage": "sft", "assistant_only_loss": True}, CHAT),
    ({"stage": "sft", "assistant_only_loss": True, "chat_template_path": "tagged.jinja"}, CHAT),
    ({"stage": "sft", "assistant_only_loss": True, "chat_template_path": "tools.jinja"}, CHAT),
    ({"stage": "sft", "chat_template_path": "tools.jinja"}, {**CHAT, "tools": []}),
    ({"stage": "sft", "max_length": 2}, TEXTS),
    ({"stage": "grpo"}, {"prompt": PROMPT, "answer": "No."}),
    ({"stage": "grpo"}, {"prompt": CHAT["messages"]}),
    ({"stage": "grpo"}, {"prompt": "Two and two make"}),
    ({"stage": "grpo"}, {"question": "Two and two make"}),
]
UNDER_NEW_TRL = [
    ({"stage": "kto"}, {"prompt": PROMPT, "completion": [REPLY], "label": False}),
    ({"stage": "kto", "max_length": 4}, {**TEXTS, "label": True}),
    ({"stage": "sft", "max_length": 9, "truncation_mode": "keep_end"}, CHAT),
    ({"stage": "sft"}, {**CHAT, "chat_template_kwargs": {"sanitize_control_tokens": True}}),
    ({"stage": "dpo"}, {"prompt": PROMPT, "chosen": [REPLY], "rejected": [OTHER]}),
    ({"stage": "dpo", "max_length": 5}, {"chosen": "The soup was very good.", "rejected": "The soup was bad."}),
    ({"stage": "reward"}, {"chosen": [*PROMPT, REPLY], "rejected": [*PROMPT, OTHER]}),
    ({"stage": "reward", "max_length": 5}, {"prompt": "The soup was", "chosen": " very good.", "rejected": " bad."}),
    ({"stage": "grpo", "chat_template_kwargs": {"sanitize_control_tokens": True}}, {"prompt": PROMPT}),
]
UNDER_OLD_TRL = [({"stage": "grpo", "max_prompt_length": 9}, {"prompt": PROMPT})]
ALPACA = {"instruction": "Is nine prime?", "input": "", "output": "No.", "system": "Be brief."}
THOUGHT = {**ALPACA, "history": [["Is two?", "<think>\nIt is.\n</think>\n\nYes."]]}
ALPACA_COLUMNS = {"prompt": "instruction", "query": "input", "response": "output"}
UNDER_LLAMA_FACTORY = [
    ({"template": "chatml"}, ALPACA, {}),
    ({"template": "qwen", "cutoff_len": 16}, ALPACA, {"columns": {**ALPACA_COLUMNS, "system": "system"}}),
    ({"template": "chatml"}, ALPACA, {"columns": {"system": "system"}}),
    ({"template": "chatml", "train_on_prompt": True, "add_special_tokens": "nine,prime"}, ALPACA, {}),
    *(
        ({"template": "qwen3", **thinking}, THOUGHT, {"columns": {**ALPACA_COLUMNS, "history": "history"}})
        for thinking in ({}, {"enable_thinking": None}, {"enable_thinking": False}, {"mask_history": True})
    ),
    (
        {"stage": "dpo", "template": "chatml"},
        {"instruction": "Is nine prime?", "good": "No.", "bad": "Yes."},
        {"ranking": True, "columns": {"prompt": "instruction", "chosen": "good", "rejected": "bad"}},
    ),
]


def real_results(environment, trainer, jobs, folder, **variables):
    (folder / "jobs.json").write_text(json.dumps(jobs))
    python, script = environments.bin_folder(environment) / "python", Path(__file__).with_name("whole_trainers.py")
    variables = {**os.environ, **environments.variables(environment), **variables, "HF_DATASETS_CACHE": str(folder)}
    done = subprocess.run([python, script, trainer, folder], cwd=folder, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads((folder / "results.json").read_text())


def assert_alike(results, jobs, recipe, folder):
    assert results["version"] == recipes.find(recipe).version
    for (config, row), real in zip(jobs, results["batches"], strict=True):
        lane = {**read_config(yaml.safe_dump(config), LOCAL, folder=folder).lane, "recipe": recipe}
        (result,) = inspector.inspect(row, lane).to_dict()["lanes"]
        assert result["recipe"].endswith(f"@{results['version']}")
        ours = {sequence["name"]: [sequence["input_ids"], sequence["labels"]] for sequence in result["sequences"]}
        assert (ours or REFUSED) == (REFUSED if isinstance(real, str) else real), (config, row, real)
    assert sum(isinstance(real, str) for real in results["batches"]) < len(jobs) / 3


def unread_keys(keys, telling):
    """Of the trainer's own keys, those that a config gets a finding for."""

    def is_unread(key):
        for value in (7, "x", True):
            try:
                options = read_config(yaml.safe_dump({**telling, key: value}), LOCAL).lane.get("options", {})
            except inspector.InspectorError:
                continue
            return key in options.get("not_modelled", [])
        return False

    return {key for key in keys if bears_on_tokens(key) and is_unread(key)}


@pytest.mark.parametrize(("environment", "recipe"), [("new", "trl"), ("old", "trl@0.19.1")])
def test_trl_gives_its_model_the_batch_that_the_recipe_builds(environment, recipe, tmp_path):
    (tmp_path / "tools.jinja").write_text(TOOLS_TEMPLATE)
    (tmp_path / "tagged.jinja").write_text(TAGGED_TEMPLATE)
    cases = UNDER_EVERY_TRL + (UNDER_NEW_TRL if recipe == "trl" else UNDER_OLD_TRL)
    jobs = [({"model_name_or_path": SMOL, **config}, row) for config, row in cases]
    # That environment holds an older release, which this one's files go before.
    variables = {} if recipe == "trl" else {"PYTHONPATH": str(unpacked("trl", "0.19.1").parent)}
    results = real_results(environment, "trl", jobs, tmp_path, **variables)
    assert_alike(results, jobs, recipe, tmp_path)
    unread = unread_keys(results["keys"], {"model_name_or_path": SMOL, "stage": "grpo"})
    assert unread == {"chat_template_path"}  # Where it names no file.


def test_unsloth_gives_its_model_the_batch_that_the_recipe_builds(tmp_path):
    markers = {"instruction_part": "<|im_start|>user\n", "response_part": "<|im_start|>assistant\n"}
    talk = chat("Name a knot.", "Bowline.", "Another?", "A reef knot.")
    text = {"text": "<|im_start|>user\nTea?<|im_end|>\n<|im_start|>assistant\nYes.<|im_end|>"}
    unended = {"text": text["text"].removesuffix("<|im_end|>")}
    cases = [(markers, text, 64), ({}, text, 64), (markers, unended, 64), (markers, text, 13), (markers, talk, 128)]
    jobs = [({"model_name_or_path": SMOL, "max_length": limit, **own}, row) for own, row, limit in cases]
    quiet = {"UNSLOTH_ALLOW_CPU": "1", "UNSLOTH_DISABLE_STATISTICS": "1"}
    results = real_results("unsloth", "unsloth", jobs, tmp_path, **quiet)
    assert results["version"] == recipes.find("unsloth").version
    for (options, row, limit), real in zip(cases, results["batches"], strict=True):
        lane = {"tokenizer": SMOL, "recipe": "unsloth", "options": options, "max_length": limit}
        (ours,) = inspector.inspect(row, lane).to_dict()["lanes"][0]["sequences"]
        assert {"main": [ours["input_ids"], ours["labels"]]} == real


def test_llama_factory_prepares_the_row_that_the_recipe_builds(tmp_path):
    jobs, info = [], {}
    for number, (config, row, entry) in enumerate(UNDER_LLAMA_FACTORY):
        (tmp_path / f"{number}.json").write_text(json.dumps([row]))
        info[f"rows{number}"] = {"file_name": f"{number}.json", **entry}
        data = {"dataset": f"rows{number}", "dataset_dir": str(tmp_path), "finetuning_type": "full"}
        jobs.append(({"model_name_or_path": SMOL, "stage": "sft", **data, **config}, row))
    (tmp_path / "dataset_info.json").write_text(json.dumps(info))
    results = real_results("llama-factory", "llama-factory", jobs, tmp_path)
    assert_alike(results, jobs, "llama-factory", tmp_path)
    unread = unread_keys(results["keys"], {"model_name_or_path": SMOL, "finetuning_type": "full"})
    assert unread == {"tokenized_path", "new_special_tokens_config", "model_max_length"}
