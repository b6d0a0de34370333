"""Which of TRL's settings bear on tokens, and where they go in a lane."""

from inspector.recipes.config.reading import ConfigReader, Reading

_TELLING_KEYS = {
    *("model_name_or_path", "dataset_name", "dataset_text_field", "max_length", "max_seq_length", "truncation_mode"),
    *("assistant_only_loss", "completion_only_loss", "packing", "chat_template_path"),
}
# A YAML does not name its stage: the command does.
_STAGE_OF_KEY = {
    "center_rewards_coefficient": "reward",
    **dict.fromkeys(("beta", "max_prompt_length", "precompute_ref_log_probs"), "dpo"),
}
_OLD_KEYS = ("max_seq_length", "max_prompt_length", "max_completion_length")
_NO_LIMIT = 1_000_000_000


def _fill(config: Reading) -> None:
    config.model("tokenizer_name_or_path", "model_name_or_path", revision="model_revision")
    config.stage(config.take("stage") or _implied_stage(config), ("sft", "dpo", "reward"))
    config.options(["completion_only_loss", "assistant_only_loss", "truncation_mode", "dataset_text_field"])
    config.options(["eos_token", "packing", "packing_strategy", "use_liger_kernel"])
    config.put("overrides", pad_token=config.take("pad_token"))
    config.limit("max_length", "max_seq_length")
    if "max_length" in config.values and "max_length" not in config.lane:
        config.used.append("max_length")
        config.lane["max_length"] = _NO_LIMIT
    if old := next((key for key in _OLD_KEYS if key in config.values), None):
        config.lane["recipe"] = "trl@0.19.1"
        config.notes.append(f"Only old releases have {old}, so trl@0.19.1 is used.")
        config.options(["max_prompt_length", "max_completion_length"])
    # The Alignment Handbook's scripts add `chat_template` and `tokenizer_name_or_path` to TRL's keys.
    config.template("chat_template_path", "chat_template")
    config.not_modelled("dataset_kwargs")


def _implied_stage(config: Reading) -> str | None:
    key = next((key for key in _STAGE_OF_KEY if key in config.values), None)
    if key is not None:
        config.notes.append(f"The key {key} suggests the stage {_STAGE_OF_KEY[key]}.")
    return key and _STAGE_OF_KEY[key]


READER = ConfigReader(("trl",), _TELLING_KEYS, "`model_name_or_path`, `max_length`", _fill)
