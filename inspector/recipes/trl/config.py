"""Which of TRL's settings bear on tokens, and where they go in a lane."""

import re
from pathlib import PurePath

from inspector.core.files import parse_json
from inspector.recipes.config.reading import ConfigReader, ConfigReading, NotModelled

# A YAML does not name its method: the command does. Each of these keys belongs to the configs of one method.
_KEYS_OF_METHOD = {
    "BCO": "prompt_sample_size min_density_ratio max_density_ratio",
    "CPO or SimPO": "cpo_alpha simpo_gamma",
    "distillation (GKD and its kin)": "lmbda seq_kd teacher_model_name_or_path teacher_model_kind teacher_server_urls",
    "RLOO": "rloo_k normalize_advantages reward_clip_range",
    "PPO": "num_ppo_epochs vf_coef cliprange kl_coef total_episodes",
    "online DPO": "reward_model_path judge missing_eos_penalty mixture_coef",
    "a process reward model": "step_separator train_on_last_step_only",
}
_METHOD_OF_LOSS = {"simpo": "CPO or SimPO", "alphapo": "CPO or SimPO"}
_KEYS_OF_STAGE = {
    "kto": "desirable_weight undesirable_weight",
    "grpo": "num_generations reward_funcs reward_weights use_vllm vllm_mode num_iterations epsilon scale_rewards "
    "mask_truncated_completions steps_per_generation generation_batch_size log_completions",
    "reward": "center_rewards_coefficient",
    "dpo": "loss_weights ld_alpha rpo_alpha f_divergence_type use_weighting reference_free discopop_tau "
    "beta max_prompt_length precompute_ref_log_probs",
}
_STAGE_OF_LOSS = dict.fromkeys(("grpo", "dapo", "bnpo", "dr_grpo", "cispo", "sapo"), "grpo")
_STAGE_OF_LOSS |= dict.fromkeys(("kto", "apo_zero_unpaired"), "kto")
_METHOD_IN_NAME = re.compile(r"(?<![a-z])(dpo|orpo|cpo|simpo|kto|bco)(?![a-z])")
_SHARED_WITH_OTHERS = ("beta", "max_prompt_length", "precompute_ref_log_probs")
_OWN_KEYS = {
    *("dataset_text_field", "assistant_only_loss", "completion_only_loss", "chat_template_path", "truncation_mode"),
    *("dataset_num_proc", "packing_strategy", "dataset_train_split", "center_rewards_coefficient", "dataset_mixer"),
    *("dataset_mixture", "num_generations", "desirable_weight", "undesirable_weight"),
}
_TELLING_KEYS = _OWN_KEYS | {"model_name_or_path", "dataset_name", "max_length", "max_seq_length", "packing"}
_NO_LIMIT = 1_000_000_000
# They sound as if they bear on a row's ids or labels, and do not.
_HARMLESS = re.compile(r"max_completion_length|mask_truncated_completions|off_policy_mask_threshold|num_labels")


def _fill(config: ConfigReading) -> None:
    config.model("tokenizer_name_or_path", "model_name_or_path", revision="model_revision")
    config.stage(
        config.take("stage") or config.told.get("stage") or _implied_stage(config),
        ("sft", "dpo", "kto", "reward", "grpo"),
    )
    is_online = config.lane.get("options", {}).get("stage") == "grpo"
    config.options(["completion_only_loss", "assistant_only_loss", "truncation_mode", "dataset_text_field"])
    config.options(["eos_token", "packing", "packing_strategy", "use_liger_kernel"])
    config.put("overrides", pad_token=config.take("pad_token"))
    config.limit("max_length", "max_seq_length")
    if "max_length" in config.values and "max_length" not in config.lane:
        config.used.append("max_length")
        config.lane["max_length"] = _NO_LIMIT
    old_keys = ["max_seq_length", "max_prompt_length", *["max_completion_length"] * (not is_online)]
    if old := next((key for key in old_keys if key in config.values), None):
        config.lane["recipe"] = "trl@0.19.1"
        config.notes.append(f"Only old releases have {old}, so trl@0.19.1 is used.")
        config.options(old_keys[1:])
        if config.values.get("max_prompt_length", 0) is None:
            config.put("options", max_prompt_length=_NO_LIMIT)
    # The Alignment Handbook's scripts add `chat_template` and `tokenizer_name_or_path` to TRL's keys.
    config.template("chat_template_path", "chat_template")
    if is_online and (given := config.take("chat_template_kwargs")):
        config.lane["template_args"] = parse_json(given, "chat_template_kwargs") if isinstance(given, str) else given
    config.not_modelled("dataset_kwargs", "tools")
    config.leave_out_the_rest(_HARMLESS)


def _implied_stage(config: ConfigReading) -> str | None:
    values, loss = config.values, str(config.values.get("loss_type"))
    told = [(method, key) for method, keys in _KEYS_OF_METHOD.items() for key in keys.split() if key in values]
    if loss in _METHOD_OF_LOSS:
        told.append((_METHOD_OF_LOSS[loss], "loss_type"))
    for method, key in told:
        raise NotModelled(f"The key {key} shows that this config of TRL trains with {method}, which is not modelled.")
    stages = [(stage, key) for stage, keys in _KEYS_OF_STAGE.items() for key in keys.split() if key in values]
    if loss in _STAGE_OF_LOSS:
        stages.insert(0, (_STAGE_OF_LOSS[loss], "loss_type"))
    if not stages or (stages[0][1] in _SHARED_WITH_OTHERS and "loss_type" not in values):
        return _named_method(config, stages[0][1] if stages else None)
    stage, key = stages[0]
    config.notes.append(f"The key {key} suggests the stage {stage}.")
    if stage == "grpo":
        config.notes.append("RLOO has such keys too, and builds its prompts as GRPO does.")
    return stage


def _named_method(config: ConfigReading, shared_key: str | None) -> str | None:
    """ORPO has no key of its own, so only a name can tell its config from DPO's."""
    names = [config.file or "", *(str(config.values.get(key)) for key in ("output_dir", "hub_model_id", "run_name"))]
    methods: set[str] = {method for name in names for method in _METHOD_IN_NAME.findall(PurePath(name).name.lower())}
    if len(methods) == 1 and (shared_key or methods != {"dpo"}):
        config.notes.append(f"The names in the config suggest the stage {min(methods)}.")
        return min(methods)
    if shared_key:
        raise NotModelled(
            f"The key {shared_key} belongs to DPO, ORPO, CPO and KTO alike, and they build other ids. Say which trains "
            "here: add the line `stage: dpo` to this copy of the config, or give the command that starts it."
        )
    return None


READER = ConfigReader(
    ("trl",),
    _TELLING_KEYS,
    "`model_name_or_path`, `max_length`",
    _fill,
    own_keys=_OWN_KEYS | {"use_peft", "stage"},
    model_key="model_name_or_path",
    launch="python YOUR_SCRIPT.py --config {}",
)
