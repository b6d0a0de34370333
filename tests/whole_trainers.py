"""Runs in a trainer's own environment: python whole_trainers.py TRAINER FOLDER.

It starts the real trainer with each config and row in FOLDER/jobs.json, and writes the first batch to results.json.
"""

import dataclasses
import json
import sys
from pathlib import Path

SIDES = ("chosen", "rejected")


class Prompted(Exception):
    pass


def trl_batch(config, row, markers=None):
    import trl
    from datasets import Dataset
    from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer

    stage, source = config.pop("stage"), config.pop("model_name_or_path")
    name = {"reward": "Reward"}.get(stage, stage.upper())
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "head_dim": 8}
    small = AutoConfig.from_pretrained(source, **sizes, num_attention_heads=1, num_key_value_heads=1, num_labels=1)
    model = (AutoModelForSequenceClassification if stage == "reward" else AutoModelForCausalLM).from_config(small)
    arguments = getattr(trl, f"{name}Config")(output_dir="out", use_cpu=True, bf16=False, report_to=[], **config)
    extra = {
        "grpo": {"reward_funcs": lambda **_: []},
        **{name: {"ref_model": type(model)(small)} for name in ("dpo", "kto")},
    }.get(stage, {})
    trainer = getattr(trl, f"{name}Trainer")(
        model=model,
        args=arguments,
        train_dataset=Dataset.from_list([row]),
        processing_class=AutoTokenizer.from_pretrained(source),
        **extra,
    )
    if stage == "grpo":
        return {"main": [_prompt_of(trainer, row), None]}
    if markers:
        trainer = sys.modules["unsloth"].chat_templates.train_on_responses_only(trainer, **markers)
    batch = trainer.data_collator([trainer.train_dataset[0]] * (2 if stage == "kto" else 1))
    if stage == "kto":
        ids = batch["input_ids"][0]
        return {"main": [ids.tolist(), ids.masked_fill(batch["completion_mask"][0] == 0, -100).tolist()]}
    if stage == "sft":
        return {"main": [batch["input_ids"][0].tolist(), batch["labels"][0].tolist()]}
    sides = {}
    for at, side in enumerate(SIDES):
        real = batch["attention_mask"][at].bool()
        ids = batch["input_ids"][at][real]
        labels = ids.masked_fill(batch["completion_mask"][at][real] == 0, -100).tolist() if stage == "dpo" else None
        sides[side] = [ids.tolist(), labels]
    return sides


def _prompt_of(trainer, row):
    def generate(*given, **named):
        raise Prompted((given[0] if given else named["input_ids"])[0].tolist())

    trainer.model.generate = generate
    try:
        trainer._generate_and_score_completions([row])
    except Prompted as prompted:
        return prompted.args[0]


def trl_keys():
    import trl

    kinds = (trl.SFTConfig, trl.DPOConfig, trl.RewardConfig, trl.GRPOConfig, trl.ModelConfig, trl.ScriptArguments)
    return [field.name for kind in kinds for field in dataclasses.fields(kind)]


def unsloth_batch(config, row):
    """Its patched SFTTrainer. FastLanguageModel asks for a GPU, so the model is a plain one."""
    import unsloth.chat_templates  # noqa: F401

    markers = {name: config.pop(name, None) for name in ("instruction_part", "response_part")}
    return trl_batch({"stage": "sft", "dataset_num_proc": 1, **config}, row, markers)


def llama_factory_batch(config, row):
    from llamafactory.data import get_dataset, get_template_and_fix_tokenizer
    from llamafactory.hparams import get_train_args
    from llamafactory.model import load_tokenizer

    model, data, training, tuning, _ = get_train_args(
        {**config, "output_dir": "out", "use_cpu": True, "do_train": True}
    )
    loaded = load_tokenizer(model)
    template = get_template_and_fix_tokenizer(loaded["tokenizer"], data)
    stage = "rm" if tuning.stage == "dpo" else tuning.stage
    first = get_dataset(template, model, data, training, stage, **loaded)["train_dataset"][0]
    names = {side: f"{side}_" for side in SIDES} if stage == "rm" else {"main": ""}
    return {name: [first[f"{prefix}input_ids"], first[f"{prefix}labels"]] for name, prefix in names.items()}


def llama_factory_keys():
    from llamafactory.hparams.parser import _TRAIN_ARGS

    return [field.name for kind in _TRAIN_ARGS for field in dataclasses.fields(kind)]


def main(trainer, folder):
    batch, keys, package = {
        "trl": (trl_batch, trl_keys, "trl"),
        "llama-factory": (llama_factory_batch, llama_factory_keys, "llamafactory"),
        "unsloth": (unsloth_batch, list, "unsloth_zoo"),
    }[trainer]
    batches = []
    for config, row in json.loads((folder / "jobs.json").read_text()):
        try:
            batches.append(batch(config, row))
        except Exception as error:
            batches.append(repr(error))
    version = sys.modules[package].__version__
    (folder / "results.json").write_text(json.dumps({"version": version, "batches": batches, "keys": keys()}))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
