"""Which of LLaMA-Factory's settings bear on tokens, and where they go in a lane."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from inspector.recipes.config.reading import ConfigReader, ConfigReading, NotModelled
from inspector.recipes.llama_factory.entries import chosen_entry, read_info

_TELLING_KEYS = {
    "template",
    "cutoff_len",
    "finetuning_type",
    "dataset",
    "dataset_dir",
    "mask_history",
    "train_on_prompt",
}
# They sound as if they bear on a row's ids or labels, and do not.
_HARMLESS = re.compile(
    r"(init|skip)_special_tokens|ignore_pad_token_for_loss|use_fast_tokenizer|(export|badam)_\w+|max_length"
)


def _fill(config: ConfigReading) -> None:
    if "model" in config.values and "model_name_or_path" not in config.values:
        raise NotModelled(
            "The key `model` belongs to LLaMA-Factory's v1 trainer, which is not modelled. "
            "The usual trainer names it `model_name_or_path`."
        )
    config.model("model_name_or_path", revision="model_revision")
    config.stage(config.take("stage"), ("sft", "dpo", "rm", "kto", "pt"))
    config.options(["template", "train_on_prompt", "mask_history", "enable_thinking", "preserve_thinking"])
    config.options(["default_system", "tool_format", "packing", "max_samples"])
    if config.values.get("enable_thinking", True) is None:
        config.used.append("enable_thinking")
        config.put("options", enable_thinking="auto")
    config.put("options", packing=config.take("neat_packing") or None)
    config.limit("cutoff_len")
    config.added_tokens("add_tokens", config.take("add_tokens"), special=False, normalized=True)
    config.added_tokens("add_special_tokens", config.take("add_special_tokens", "new_special_tokens"), special=True)
    config.put("options", resize_vocab=True if "overrides" in config.lane else config.take("resize_vocab"))
    config.put("overrides", split_special_tokens=config.take("split_special_tokens"))
    config.not_modelled("tokenized_path", "new_special_tokens_config")
    if "max_length" in config.values:
        config.notes.append("max_length limits only generation. The limit for training is cutoff_len.")
    config.leave_out_the_rest(_HARMLESS)
    if datasets := config.values.get("dataset"):
        listed = datasets if isinstance(datasets, list) else str(datasets).split(",")
        _dataset_entry(config, [str(name).strip() for name in listed])


def _dataset_entry(config: ConfigReading, names: list[str]) -> None:
    info = config.path(f"{config.values.get('dataset_dir') or 'data'}/dataset_info.json")
    if info is None:
        config.notes.append("dataset_info.json is not here, so the entry that fits the row's columns is assumed.")
        return
    config.take("dataset")
    config.take("dataset_dir")
    config.put("options", dataset_info=str(info))
    if len(names) > 1 and (config.data_file or config.told.get("dataset")):
        return
    entries = (chosen_entry(read_info(str(info), config.access), name) for name in names)
    if len(names) > 1 and not _are_alike(entries):
        raise config.several_datasets(names, "name one with the option dataset")
    config.put("options", dataset=names[0])


def _are_alike(entries: Iterable[Any]) -> bool:
    keys = ("formatting", "ranking", "columns", "tags")
    return len({repr([*map(entry.get, keys)] if isinstance(entry, dict) else entry) for entry in entries}) == 1


def _claims(values: Mapping[str, Any]) -> bool:
    return values.get("stage") in ("rm", "pt", "ppo") or (
        "model" in values and bool(values.keys() & {"template", "cutoff_len"})
    )


READER = ConfigReader(
    ("llamafactory-cli", "lmf"),
    _TELLING_KEYS,
    "`template`, `cutoff_len`",
    _fill,
    _claims,
    rank=1,
    own_keys={"finetuning_type", "cutoff_len", "mask_history", "train_on_prompt", "lora_target", "stage"},
    model_key="model_name_or_path",
    launch="llamafactory-cli train {}",
)
