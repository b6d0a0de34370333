"""Which of Axolotl's settings bear on tokens, and where they go in a lane."""

from collections.abc import Mapping
from importlib.machinery import PathFinder
from pathlib import Path, PurePath
from typing import Any

from inspector.core.errors import InspectorError
from inspector.core.files import read_text
from inspector.core.printable import listing
from inspector.recipes.axolotl.options import AxolotlOptions
from inspector.recipes.config.reading import ConfigReader, Reading

_TELLING_KEYS = {"base_model", "sequence_len", "train_on_inputs", "sample_packing"}

# Axolotl reads most keys at one level only, and passes over them at the other without a word.
_TOP_LEVEL = {"sequence_len", "train_on_inputs", "eot_tokens", "sample_packing", "excess_length_strategy"}
_TOP_LEVEL |= {"min_sample_len", "chat_template_kwargs"}
_EITHER_LEVEL = {"chat_template", "chat_template_jinja"}
_OPTIONS = [key for key in AxolotlOptions.model_fields if key not in ("type", "stage", "not_modelled")]
_OF_A_DATASET = {*_OPTIONS, "type", "message_field_role", "message_field_content"} - _TOP_LEVEL - _EITHER_LEVEL
_OF_A_DATASET |= {"field_thinking", "template_thinking_key"}
_TYPES = {
    "sft": ("chat_template", "alpaca", "input_output"),
    "dpo": ("chat_template", "chat_template.default", "chat_template.argilla_chat"),
    "reward": ("bradley_terry.chat_template",),
}


def _fill(config: Reading) -> None:
    config.model("tokenizer_config", "base_model", revision="revision_of_model")
    _join_levels(config, _dataset(config))
    _stage_and_type(config)
    config.options(_OPTIONS)
    legacy = {"role": config.take("message_field_role"), "content": config.take("message_field_content")}
    if mappings := {key: value for key, value in legacy.items() if value}:
        config.put("options", message_property_mappings=mappings)
    config.limit("sequence_len")
    _template(config)
    _tokens(config)
    config.not_modelled("added_tokens_overrides", "tokenizer_use_mistral_common", "default_system_message")
    config.not_modelled("processor_type", "pretraining_dataset", "field_thinking", "template_thinking_key")


def _dataset(config: Reading) -> dict[str, Any]:
    datasets = config.values.get("datasets") or [{}]
    if not isinstance(datasets, list) or not all(isinstance(dataset, dict) for dataset in datasets):
        raise InspectorError("The config's datasets must be a list, each item with `path` and `type`.")
    name = PurePath(config.data_file or "").name

    def holds_the_file(dataset: dict[str, Any]) -> bool:
        files = dataset.get("data_files")
        paths = [dataset.get("path"), *(files if isinstance(files, list) else [files])]
        return bool(name) and any(PurePath(str(path)).name == name for path in paths)

    chosen: dict[str, Any] = next(filter(holds_the_file, datasets), datasets[0])
    if len(datasets) > 1:
        config.notes.append(f"Of the {len(datasets)} datasets, the settings of {chosen.get('path')} are used.")
    return {key: value for key, value in chosen.items() if value is not None}


def _join_levels(config: Reading, dataset: dict[str, Any]) -> None:
    for values, foreign, place in (
        (config.values, _OF_A_DATASET, "inside an item of datasets"),
        (dataset, _TOP_LEVEL, "at the top level"),
    ):
        if misplaced := [key for key in values if key in foreign]:
            config.notes.append(f"Axolotl ignores {listing(misplaced)} here, and reads such a key only {place}.")
    # The top level's template is written into the tokenizer, and so becomes its default.
    if dataset.get("chat_template") == "tokenizer_default" and config.values.get("chat_template"):
        del dataset["chat_template"]
    top = {key: value for key, value in config.values.items() if key not in _OF_A_DATASET}
    config.values = top | {key: value for key, value in dataset.items() if key in _OF_A_DATASET | _EITHER_LEVEL}


def _stage_and_type(config: Reading) -> None:
    method = config.take("rl") or None
    stage = "reward" if config.take("reward_model") else "dpo" if method == "ipo" else method
    config.stage(stage, ("dpo", "reward"))
    kind, modelled = config.take("type"), _TYPES[stage or "sft"]
    if kind is not None and kind not in modelled:
        named = kind if isinstance(kind, str) else "with a format of its own"
        raise InspectorError(f"Axolotl's dataset type {named} is not modelled. These are: {', '.join(modelled)}.")
    config.put("options", type=None if stage else kind)


def _template(config: Reading) -> None:
    name = str(config.values.get("chat_template") or "jinja")
    if name == "jinja" or name.startswith("tokenizer_default"):
        config.template("chat_template_jinja")
    elif path := _installed_template(config, name):
        config.lane["template"] = read_text(path)
        config.notes.append(f"The template {name} comes from the Axolotl that is installed here.")
    if (arguments := config.take("chat_template_kwargs")) is not None:
        config.lane["template_args"] = arguments


def _installed_template(config: Reading, name: str) -> Path | None:
    """Finding a package runs none of its code."""
    package = PathFinder.find_spec("axolotl")
    if not (package and package.origin and name.isidentifier()):
        return None
    return config.path(Path(package.origin).parent / "utils/chat_templates/templates" / f"{name}.jinja")


def _tokens(config: Reading) -> None:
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


READER = ConfigReader(("axolotl",), _TELLING_KEYS, "`base_model`, `sequence_len`", _fill, _claims, rank=2)
