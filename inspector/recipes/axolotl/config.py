"""Which of Axolotl's settings bear on tokens, and where they go in a lane."""

import re
from collections.abc import Callable, Mapping
from importlib.machinery import PathFinder
from pathlib import Path, PurePath
from typing import Any

from inspector.core.errors import InspectorError
from inspector.core.files import read_text
from inspector.core.printable import listing
from inspector.recipes.axolotl.options import TOP_LEVEL, AxolotlOptions
from inspector.recipes.axolotl.templates import is_modelled
from inspector.recipes.config.reading import ConfigReader, ConfigReading, NotModelled

_TELLING_KEYS = {"base_model", "sequence_len", "train_on_inputs", "sample_packing"}
_EITHER_LEVEL = {"chat_template", "chat_template_jinja"}
_OPTIONS = [key for key in AxolotlOptions.model_fields if key not in ("type", "stage", "misplaced", "not_modelled")]
_OF_A_DATASET = {*_OPTIONS, "type", "message_field_role", "message_field_content"} - TOP_LEVEL - _EITHER_LEVEL
_OF_A_DATASET |= {"field_thinking", "template_thinking_key"}
_PLACE_OF_DATA = {"path", "data_files", "ds_type", "name", "split", "revision", "shards", "trust_remote_code"}
_TYPES = {
    "sft": ("chat_template", "alpaca", "input_output"),
    "dpo": ("chat_template", "chat_template.default", "chat_template.argilla_chat"),
    "reward": ("bradley_terry.chat_template",),
    "grpo": (),
}
# They sound as if they bear on a row's ids or labels, and do not.
_HARMLESS = re.compile(
    r"sample_packing_\w+|pad_to_sequence_len|fix_untrained_tokens|resize_token_\w+|num_labels|max_prompt_len"
    r"|tokenizer_(use_fast|save_jinja_files)|generation_\w+|balance_labels|label_balance\w+|chat_template_jinja"
)


def _fill(config: ConfigReading) -> None:
    config.model("tokenizer_config", "base_model", revision="revision_of_model")
    _join_levels(config, _dataset(config))
    _stage_and_type(config)
    config.options(_OPTIONS)
    config.put("options", message_property_mappings=_old_mappings(config.take))
    config.limit("sequence_len")
    _template(config)
    _tokens(config)
    if config.lane.get("options", {}).get("stage") == "dpo":
        config.disuse("message_property_mappings", "roles", "message_field_role", "message_field_content")
    config.not_modelled("processor_type", "pretraining_dataset", "skip_prepare_dataset", "input_transform", "use_pose")
    config.not_modelled("trainer_cls", "diffusion_lm")
    config.leave_out_the_rest(_HARMLESS)


def _old_mappings(value_of: Callable[[str], Any]) -> dict[str, Any] | None:
    return {key: value for key in ("role", "content") if (value := value_of(f"message_field_{key}"))} or None


def _dataset(config: ConfigReading) -> dict[str, Any]:
    datasets = config.values.get("datasets") or [{}]
    if not isinstance(datasets, list) or not all(isinstance(dataset, dict) for dataset in datasets):
        raise InspectorError("The config's datasets must be a list, each item with `path` and `type`.")
    name = PurePath(config.data_file or "").name

    def holds_the_file(dataset: dict[str, Any]) -> bool:
        files = dataset.get("data_files")
        paths = [dataset.get("path"), *(files if isinstance(files, list) else [files])]
        return bool(name) and any(PurePath(str(path)).name == name for path in paths)

    fitting = [*filter(holds_the_file, datasets)] or datasets
    chosen, *others = ({key: it[key] for key in it.keys() - _PLACE_OF_DATA} for it in fitting)
    if any(other != chosen for other in others):
        raise config.several_datasets((str(it.get("path")) for it in fitting), "keep one item in this copy of it")
    if len(fitting) < len(datasets):
        config.notes.append(f"Of the {len(datasets)} datasets, the settings of {fitting[0].get('path')} are used.")
    chosen = fitting[0]
    return {key: value for key, value in chosen.items() if value is not None}


def _join_levels(config: ConfigReading, dataset: dict[str, Any]) -> None:
    # A DPO dataset keeps only its path, its type and the names of its columns.
    top_only = TOP_LEVEL | (_EITHER_LEVEL if config.values.get("rl") in ("dpo", "ipo") else set())
    misplaced: dict[str, Any] = {}
    for values, foreign, place in (
        (config.values, _OF_A_DATASET, "inside an item of datasets"),
        (dataset, top_only, "at the top level"),
    ):
        if found := {key: value for key, value in values.items() if key in foreign and value is not None}:
            config.notes.append(f"Axolotl ignores {listing([*found])} here, and reads such a key only {place}.")
            misplaced |= found
    if mappings := _old_mappings(misplaced.get):
        misplaced["message_property_mappings"] = mappings
    # The top level's template is written into the tokenizer, and so becomes its default.
    if dataset.get("chat_template") == "tokenizer_default" and config.values.get("chat_template"):
        del dataset["chat_template"]
    top = {key: value for key, value in config.values.items() if key not in _OF_A_DATASET}
    config.values = top | {str(key): value for key, value in dataset.items() if key not in top_only}
    movable = (*_OPTIONS, *_EITHER_LEVEL, *TOP_LEVEL)
    config.put("options", misplaced={key: value for key, value in misplaced.items() if key in movable} or None)


def _stage_and_type(config: ConfigReading) -> None:
    method = config.take("rl") or None
    stage = "reward" if config.take("reward_model") else "dpo" if method == "ipo" else method
    config.stage("a process reward model" if config.values.get("process_reward_model") else stage, (*_TYPES,))
    stage = config.lane.get("options", {}).get("stage")
    kind, modelled = config.take("type"), _TYPES[stage or "sft"]
    if kind is not None and kind not in modelled:
        named = f"{kind:.60}" if isinstance(kind, str) else "with a format of its own"
        known = f" These are: {', '.join(modelled)}." * bool(modelled)
        raise NotModelled(f"Axolotl's dataset type {named} is not modelled{f' for {stage}' * bool(stage)}.{known}")
    config.put("options", type=None if stage else kind)


def _template(config: ConfigReading) -> None:
    name = str(config.values.get("chat_template") or "jinja")
    if name == "jinja":
        config.template("chat_template_jinja")
    elif path := _installed_template(config, name):
        config.lane["template"] = read_text(path)
        config.notes.append(f"The template {name} comes from the Axolotl that is installed here.")
    elif not is_modelled(name):
        config.disuse("chat_template")
        config.notes.append(f"Axolotl's template {name} is modelled only where it equals the tokenizer's.")
    trl = config.values.get("trl")
    online = trl.get("chat_template_kwargs") if isinstance(trl, dict) else None
    if (arguments := config.take("chat_template_kwargs") or online) is not None:
        config.lane["template_args"] = arguments


def _installed_template(config: ConfigReading, name: str) -> Path | None:
    """Finding a package runs none of its code."""
    package = PathFinder.find_spec("axolotl")
    if not (package and package.origin and name.isidentifier()):
        return None
    return config.path(Path(package.origin).parent / "utils/chat_templates/templates" / f"{name}.jinja")


def _tokens(config: ConfigReading) -> None:
    special = config.take("special_tokens") or {}
    if not isinstance(special, dict):
        raise InspectorError("The config's special_tokens must map names such as eos_token to tokens.")
    named = {name: special.get(name) for name in ("bos_token", "eos_token", "pad_token")}
    # Axolotl adds the named tokens first, which decides the ids of the others.
    if config.values.get("tokens") or special.get("additional_special_tokens"):
        config.added_tokens(
            "special_tokens", [*filter(None, [*named.values(), special.get("unk_token")])], special=True
        )
    config.added_tokens("tokens", config.take("tokens"), special=False)
    config.added_tokens("additional_special_tokens", special.get("additional_special_tokens"), special=True)
    config.put("overrides", **named, legacy=config.take("tokenizer_legacy"))


def _claims(values: Mapping[str, Any]) -> bool:
    datasets = values.get("datasets")
    return isinstance(datasets, list) and any(isinstance(dataset, dict) and "type" in dataset for dataset in datasets)


READER = ConfigReader(
    ("axolotl",),
    _TELLING_KEYS,
    "`base_model`, `sequence_len`",
    _fill,
    _claims,
    rank=2,
    own_keys={"sequence_len", "sample_packing", "datasets"},
    model_key="base_model",
    launch="axolotl train {}",
)
