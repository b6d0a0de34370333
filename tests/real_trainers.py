"""The trainers' own functions, run on one row. Each returns ids and labels by sequence, or None for a removed row."""

import importlib.util
import json
import re
import sys
from collections.abc import Mapping
from contextlib import nullcontext
from copy import copy, deepcopy
from dataclasses import dataclass
from functools import cache
from itertools import takewhile
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np

from scripts.trainer_wheels import definitions, llama_factory, unpacked, without_init_files

SIDES = ("chosen", "rejected")


class Rows(list):
    """As much of a `datasets.IterableDataset` as TRL uses."""

    def map(self, function, fn_kwargs=None, remove_columns=None, **_):
        removed = [remove_columns] if isinstance(remove_columns, str) else remove_columns or []
        mapped = ({**row, **function(deepcopy(row), **(fn_kwargs or {}))} for row in self)
        return Rows({key: value for key, value in row.items() if key not in removed} for row in mapped)

    def filter(self, function, **_):
        return Rows(filter(function, self))


class _Lists:
    """Stands in for torch in a collator whose rows are never padded."""

    long = None

    @staticmethod
    def tensor(values, dtype=None):
        return np.array(values, dtype=int)

    ones_like, arange = staticmethod(np.ones_like), staticmethod(np.arange)


class _Transformers4:
    """TRL 0.19 expects a list from `apply_chat_template`."""

    def __init__(self, tokenizer):
        self._tokenizer = tokenizer

    def __getattr__(self, name):
        return getattr(self._tokenizer, name)

    def __call__(self, *texts, **named):
        return self._tokenizer(*texts, **named)

    def apply_chat_template(self, messages, return_dict=False, **named):
        return self._tokenizer.apply_chat_template(messages, return_dict=return_dict, **named)


class _PadMaskingCollator:
    def __init__(self, tokenizer, mlm):
        self.tokenizer, self.mlm = tokenizer, mlm

    def torch_call(self, rows):
        ids = np.array([row["input_ids"] for row in rows])
        return {"input_ids": ids, "labels": np.where(ids == self.tokenizer.pad_token_id, -100, ids)}


@cache
def _trl(version, trainer):
    root = unpacked("trl", version)
    absent = type("Absent", (), {})
    scope = {
        **dict.fromkeys(("Dataset", "ProcessorMixin", "ConstantLengthDataset", "DataCollatorMixin"), absent),
        **{"json": json, "np": np, "torch": _Lists, "takewhile": takewhile, "Mapping": Mapping},
        **{"logger": MagicMock(), "warnings": MagicMock(), "dataclass": dataclass},
        "global_then_local_main_first": nullcontext,
        "PartialState": lambda: SimpleNamespace(main_process_first=nullcontext),
        "get_dataset_column_names": lambda rows: list(rows[0]) if rows else [],
        "pad": lambda rows, **_: rows[0][None] if len(rows) == 1 else rows,
        "truncate_dataset": lambda rows, limit, _: rows.map(lambda row: _truncated(row, limit)),
        "DataCollatorForLanguageModeling": _PadMaskingCollator,
    }
    helpers = {"is_conversational", "is_conversational_from_value", "maybe_convert_to_chatml", "_tokenize"}
    helpers |= {"extract_prompt", "maybe_extract_prompt", "apply_chat_template", "maybe_apply_chat_template"}
    definitions(root / "data_utils.py", {*helpers, "common_prefix_length"}, scope)
    definitions(root / "trainer/utils.py", {"common_prefix_length", "DataCollatorForCompletionOnlyLM"}, scope)
    own = {"_prepare_dataset", "_tokenize", "tokenize_row", "DataCollatorForPreference"}
    own |= {"DataCollatorForLanguageModeling"} if version and version.startswith("0.") else set()
    return SimpleNamespace(**definitions(root / f"trainer/{trainer}_trainer.py", own, scope))


@cache
def _training_template():
    file = unpacked("trl") / "chat_template_utils.py"
    names = {*re.findall(r"^(\w+_chat_template|_\w*CHAT_TEMPLATES\w*) =", file.read_text(encoding="utf-8"), re.M)}
    names |= {"get_training_chat_template", "has_generation_markers"}
    return definitions(file, names, {"Path": Path, "re": re, "__file__": str(file)})["get_training_chat_template"]


def _truncated(row, limit):
    return {key: row[key][:limit] for key in ("input_ids", "completion_mask", "assistant_masks") if key in row}


def trl(version, tokenizer, row, limit, options):
    stage, is_old = options["stage"], bool(version) and version.startswith("0.")
    code, tokenizer = _trl(version, stage), _Transformers4(tokenizer) if is_old else tokenizer
    defaults = {"dataset_text_field": "text", "truncation_mode": "keep_start", "max_prompt_length": 512}
    unset = ("dataset_num_proc", "assistant_only_loss", "shuffle_dataset", "use_liger_kernel", "tools")
    args = SimpleNamespace(**{**dict.fromkeys((*unset, "max_completion_length")), **defaults, **options})
    args.max_length = limit
    trainer = SimpleNamespace(_tokenizer=tokenizer, chat_template=None, is_vision_model=False)
    trainer.completion_only_loss = options.get("completion_only_loss", "prompt" in row)
    if stage == "sft":
        if version is None and args.assistant_only_loss:
            trainer.chat_template = _training_template()(tokenizer, require_prefix_preservation=False)
        rows = code._prepare_dataset(trainer, Rows([row]), tokenizer, args, False, None, "train")
        if is_old:
            return _old_collated(code, tokenizer, rows, trainer, options)
        return {"main": (rows[0]["input_ids"], rows[0]["labels"])} if rows else None
    if is_old:
        return _old_pair(code, tokenizer, row, trainer, args)
    if not (rows := code._prepare_dataset(trainer, Rows([row]), tokenizer, args, "train")):
        return None
    if stage == "reward":
        return {side: (rows[0][f"{side}_ids"], None) for side in SIDES}
    batch = code.DataCollatorForPreference(0, limit, args.truncation_mode).torch_call(rows)
    sides = zip(SIDES, batch["input_ids"], batch["completion_mask"], strict=True)
    return {side: (ids.tolist(), np.where(mask, ids, -100).tolist()) for side, ids, mask in sides}


def _old_collated(code, tokenizer, rows, trainer, options):
    if "response_template" in options:
        markers = options["response_template"], options.get("instruction_template")
        collator = code.DataCollatorForCompletionOnlyLM(*markers, tokenizer=tokenizer)
    else:
        collator = code.DataCollatorForLanguageModeling(0, trainer.completion_only_loss)
        rows[0] = _truncated(rows[0], len(rows[0]["input_ids"]))
    batch = collator.torch_call(rows)
    return {"main": (batch["input_ids"][0].tolist(), batch["labels"][0].tolist())}


def _old_pair(code, tokenizer, row, trainer, args):
    """The last cut of each stage stands inside methods that need torch, so it is repeated here."""
    if args.stage == "reward":
        texts = code.maybe_apply_chat_template(deepcopy(row), tokenizer)
        found = code._tokenize({side: [texts[side]] for side in SIDES}, tokenizer)
        pair = {side: (found[f"input_ids_{side}"][0], None) for side in SIDES}
        return pair if all(len(ids) <= args.max_length for ids, _ in pair.values()) else None
    trainer.tokenize_row = code.tokenize_row
    found = code._prepare_dataset(trainer, Rows([row]), tokenizer, args, "train")[0]
    kept = slice(args.max_length) if args.truncation_mode == "keep_start" else slice(-args.max_length, None)
    prompt, answers = found["prompt_input_ids"], {side: found[f"{side}_input_ids"] for side in SIDES}
    return {side: ((prompt + ids)[kept], ([-100] * len(prompt) + ids)[kept]) for side, ids in answers.items()}


def llama_factory_format(tokenizer, options):
    """Changes the tokenizer, as the trainer does."""
    module = llama_factory("template")
    args = _data_arguments(None, options)
    registered = module.TEMPLATES
    module.TEMPLATES = {name: copy(template) for name, template in registered.items()}
    try:
        return module.get_template_and_fix_tokenizer(tokenizer, args)
    finally:
        module.TEMPLATES = registered


def _data_arguments(limit, options):
    unset = ("template", "train_on_prompt", "mask_history", "tool_format", "default_system", "preserve_thinking")
    unset += ("packing",)
    return SimpleNamespace(**{**dict.fromkeys(unset), "enable_thinking": True, "cutoff_len": limit, **options})


def llama_factory_row(tokenizer, row, limit, options):
    template, args = llama_factory_format(tokenizer, options), _data_arguments(limit, options)
    attributes = llama_factory("parser").DatasetAttr("file", "data")
    attributes.join(options["dataset_info"])
    converter = llama_factory("converter").get_dataset_converter(attributes.formatting, attributes, args)
    batch = {key: [value] for key, value in converter(deepcopy(row)).items()}
    stage = options["stage"]
    name = {"sft": "Supervised", "dpo": "Pairwise", "kto": "Feedback", "pt": "Pretrain"}[stage]
    processor = getattr(llama_factory(f"processor.{name.lower()}"), f"{name}DatasetProcessor")
    found = processor(template, tokenizer, None, args).preprocess_dataset(batch)
    if stage == "pt":
        collated = _PadMaskingCollator(tokenizer, mlm=False).torch_call([{"input_ids": found["input_ids"][0]}])
        found = {key: value.tolist() for key, value in collated.items()}
    names = {side: f"{side}_" for side in SIDES} if stage == "dpo" else {"main": ""}
    kept = {name: (found.get(f"{p}input_ids"), found.get(f"{p}labels")) for name, p in names.items()}
    return {name: (ids[0], labels[0]) for name, (ids, labels) in kept.items() if ids} or None


@cache
def _axolotl(module):
    root = unpacked("axolotl")
    if "axolotl" not in sys.modules:
        helpers = definitions(root / "utils/dict.py", {"remove_none_values"}, {})
        templates = MagicMock(get_chat_template_from_config=lambda tokenizer, **_: tokenizer.chat_template)
        templates.get_chat_template = lambda tokenizer, **_: tokenizer.chat_template
        templates.extract_chat_template_args = lambda **_: (None, None)
        stand_ins = {"utils.dict": SimpleNamespace(**helpers), "utils.chat_templates": templates}
        stand_ins |= {"utils.logging": MagicMock(), "utils.schemas.datasets": SimpleNamespace(DatasetConfig=dict)}
        stand_ins |= {"utils.data.utils": MagicMock(is_vision_dataset=lambda keys: False)}
        stand_ins |= {"utils.schemas.utils": MagicMock(handle_legacy_message_fields_logic=lambda settings: settings)}
        without_init_files(root, stand_ins)
        if importlib.util.find_spec("colorama") is None:
            sys.modules["colorama"] = MagicMock()
    return importlib.import_module(f"axolotl.{module}")


class _Config(dict):
    __getattr__ = dict.get


def axolotl(tokenizer, row, limit, options):
    config = _Config(sequence_len=limit, **options)
    if options.get("stage") == "reward":
        load = _axolotl("prompt_strategies.bradley_terry.chat_template").load
        found = load(tokenizer, _Config(config, reward_model=True)).tokenize_prompt(row)
        return {side: (found[f"{side}_ids"], None) for side in SIDES}
    if "chosen" in row:
        return _axolotl_pair(tokenizer, row, limit)
    if "segments" in row:
        strategy = _axolotl("prompt_strategies.input_output").load(tokenizer, config)
    elif "instruction" in row:
        prompter = _axolotl("prompters").AlpacaPrompter()
        kind = _axolotl("prompt_tokenizers").AlpacaPromptTokenizingStrategy
        strategy = kind(prompter, tokenizer, config.train_on_inputs, limit)
    else:
        strategy = _axolotl("prompt_strategies.chat_template").load(tokenizer, config, options)
    found = strategy.tokenize_prompt(deepcopy(row))
    ids, labels = found["input_ids"], found["labels"]
    if len(ids) < 2 or (len(ids) > limit and config.excess_length_strategy != "truncate"):
        return None
    return {"main": (ids[:limit], labels[:limit])}


def axolotl_template(name):
    return (unpacked("axolotl") / f"utils/chat_templates/templates/{name}.jinja").read_text(encoding="utf-8")


def _axolotl_pair(tokenizer, row, limit):
    module = _axolotl("prompt_strategies.dpo.chat_template")
    transform, _ = (module.default if "messages" in row else module.argilla_chat)({"datasets": [{}]})
    texts = transform(row, tokenizer)
    size = {key: len(tokenizer.encode(text, add_special_tokens=False)) for key, text in texts.items()}
    if size["prompt"] + max(size["chosen"], size["rejected"]) > limit:
        return None
    return trl("1.14.1", tokenizer, texts, limit, {"stage": "dpo"})


@cache
def unsloth_code(version=None):
    """All of its file up to where that imports `datasets`, with no torch."""
    source = (unpacked("unsloth_zoo", version) / "dataset_utils.py").read_text(encoding="utf-8")
    scope = {"torch": SimpleNamespace(Tensor=type("Tensor", (), {}), int64=None), "LazyBatch": (), "__name__": "zoo"}
    exec(source.partition("\nfrom datasets import")[0].replace("\nimport torch\n", "\n"), scope)
    return SimpleNamespace(**scope)


def unsloth(version, tokenizer, row, limit, options):
    text = tokenizer.apply_chat_template(row["messages"], tokenize=False)
    ids = tokenizer.encode(text, add_special_tokens=False)[:limit]
    label = unsloth_code(version).train_on_responses_only(None, tokenizer=tokenizer, return_function=True, **options)
    labels = label({"input_ids": [ids]})["labels"][0]
    return {"main": (ids, labels)} if set(labels) != {-100} else None
