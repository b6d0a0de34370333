"""Trainers for which there is no recipe. They are told apart only so that a refusal can name them."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

ANY_COMMAND = "YOUR TRAINING COMMAND"


class Trainer(NamedTuple):
    name: str
    program: str
    """A regular expression for a word of its command."""
    keys: str = ""
    """Of its configs: any one of these tells it. `a+b` needs both, and `a.b` is `b` inside `a`."""
    launch: str = ANY_COMMAND
    """With {} for the config's file."""
    uses_torch: bool = True


TRAINERS = [
    Trainer(
        "ms-swift",
        r"swift|megatron|swift[./]cli\S*",
        "train_type tuner_type rlhf_type sft_type model_id_or_path loss_scale use_hf model+template+dataset",
        "swift sft {}",
    ),
    Trainer("mlx-lm", r"mlx[_-]v?lm\S*", "fine_tune_type mask_prompt lora_parameters model+iters", uses_torch=False),
    Trainer(
        "torchtune",
        "tune",
        "model._component_ tokenizer._component_ dataset._component_",
        "tune run RECIPE --config {}",
    ),
    Trainer("verl", r"verl[./]\S+", "actor_rollout_ref data.train_files model.partial_pretrain"),
    Trainer("OpenRLHF", r"openrlhf[./]\S+", "pretrain micro_train_batch_size"),
    Trainer("XTuner", r"xtuner(?:[./]\S+)?", "model_cfg"),
    Trainer(
        "LitGPT",
        r"litgpt(?:[./]\S+)?",
        "checkpoint_dir+train data.class_path train.max_seq_length",
        "litgpt finetune --config {}",
    ),
    Trainer(
        "NeMo",
        r"nemo(?:_\w+)?(?:[./]\S+)?|automodel|megatron_gpt_\w+\.py",
        "exp_manager step_scheduler model.restore_from_path policy.model_name",
    ),
    Trainer("Oumi", r"oumi(?:\.\S+)?", "training.trainer_type model.model_name+data.train", "oumi train -c {}"),
    Trainer("AutoTrain", "autotrain", "task+params task+base_model", "autotrain --config {}"),
    Trainer("Ludwig", "ludwig", "input_features", "ludwig train --config {}"),
    Trainer("LLM Foundry", "composer|llmfoundry", "train_loader", "composer train.py {}"),
    Trainer("torchtitan", r"torchtitan[./]\S+", "job.dump_folder"),
    Trainer("Megatron-LM", r"pretrain_gpt\.py", "tensor_model_parallel_size"),
    Trainer("FastChat", r"fastchat[./]\S+"),
    Trainer("Open Instruct", r"open_instruct[./]\S+", "dataset_mixer_list chat_template_name"),
    Trainer("LMFlow", r"lmflow\S*", "conversation_template"),
    Trainer("an example script of transformers", r"run_(?:clm|mlm|summarization|translation|glue)\w*\.py"),
]


def started_by(words: Sequence[str], trainers: Sequence[Trainer]) -> Trainer | None:
    """Takes a command's words that are no flag's value."""
    for trainer in trainers:
        if any(re.fullmatch(rf"!?(?:\S*/)?(?:{trainer.program})", word) for word in words if len(word) < 300):
            return trainer
    return None


def with_keys(values: Mapping[str, Any], trainers: Sequence[Trainer]) -> Trainer | None:
    keys = {*values, *(f"{key}.{inner}" for key, value in values.items() if isinstance(value, dict) for inner in value)}
    keys |= {key.partition(".")[0] for key in keys}
    return next((one for one in trainers if any(keys.issuperset(sign.split("+")) for sign in one.keys.split())), None)
