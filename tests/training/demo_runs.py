"""Runs in a trainer's environment, and measures each config of jobs.json as a notebook would: 0.json, 1.json, ..."""

import json
from pathlib import Path

import inspector_probe
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig

QUIET = {"output_dir": "out", "use_cpu": True, "bf16": False, "report_to": "none", "per_device_train_batch_size": 2}


def with_tiny_model(source):
    """A folder with the real tokenizer."""
    tokenizer, folder = AutoTokenizer.from_pretrained(source), f"model-{Path(source).name}"
    if not Path(folder).exists():
        sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
        ends = {"eos_token_id": tokenizer.eos_token_id, "bos_token_id": tokenizer.bos_token_id}
        config = LlamaConfig(vocab_size=len(tokenizer), **sizes, **ends)
        AutoModelForCausalLM.from_config(config).save_pretrained(folder)
        tokenizer.save_pretrained(folder)
    return folder


def trl_run(config, data):
    import trl
    from datasets import load_dataset

    name, folder = config.pop("stage").upper(), config.pop("model_name_or_path")
    arguments = getattr(trl, f"{name}Config")(**QUIET, **config)
    rows, tokenizer = load_dataset("json", data_files=data, split="train"), AutoTokenizer.from_pretrained(folder)
    model = AutoModelForCausalLM.from_pretrained(folder)
    getattr(trl, f"{name}Trainer")(model=model, args=arguments, train_dataset=rows, processing_class=tokenizer).train()


def llama_factory_run(config, _):
    from llamafactory.train.tuner import run_exp

    run_exp({**QUIET, **config, "do_train": True, "overwrite_output_dir": True, "finetuning_type": "full"})


for number, (config, data) in enumerate(json.loads(Path("jobs.json").read_text())):
    config["model_name_or_path"] = with_tiny_model(config["model_name_or_path"])
    with inspector_probe.measure(f"{number}.json"):
        (llama_factory_run if "template" in config else trl_run)(config, data)
