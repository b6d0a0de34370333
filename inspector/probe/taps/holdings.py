"""What the run holds: its tables, its tokenizer and its model's config."""

from __future__ import annotations

import base64
import copy
import gc
import importlib
import json
import re
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from inspector.probe.libraries import alive, is_whole, loaded_class, table_rows, torch
from inspector.probe.patches import Patches
from inspector.probe.taps.gradient import ForwardPass
from inspector.probe.taps.texts import TextTap


def table_facts(table: Any, optimized: set[int] | None, used: Any = None) -> dict[str, Any]:
    """Which rows a step can change: all or none, but for the `exceptions`. `used` ids were sent gradient."""
    trainable = {
        name: weight
        for name, weight in table.named_parameters()
        if weight.requires_grad and not name.endswith("bias") and (optimized is None or id(weight) in optimized)
    }
    if trainable and all("trainable_tokens" in name for name in trainable):
        chosen = [vars(part).get("token_indices", {}) for part in table.modules()]
        return {"trains": False, "exceptions": sorted({int(i) for ids in chosen for v in ids.values() for i in v})}
    exceptions: list[int] = []
    gradient = next(iter(trainable.values())).grad if len(trainable) == 1 else None
    if used is not None and is_whole(gradient) and not gradient.is_sparse and len(gradient) == table_rows(table):
        used = used.unique()
        is_silent = ~gradient[used.to(gradient.device)].ne(0).any(-1).cpu()
        exceptions = used[is_silent].tolist() if gradient.dtype != torch.float16 else []
    return {"trains": bool(trainable), "exceptions": exceptions}


def tokenizer_files(tokenizer: Any) -> dict[str, Any]:
    """As the object is, with its changes. None of the files is code."""
    if hasattr(tokenizer, "serialized_model_proto"):
        return {"tokenizer.model": {"base64": base64.b64encode(tokenizer.serialized_model_proto()).decode()}}
    if not hasattr(tokenizer, "added_tokens_decoder"):
        return {"tokenizer.json": tokenizer.to_str()}
    files: dict[str, Any] = {}
    if hasattr(tokenizer, "backend_tokenizer"):
        # The truncation and padding of the last call stay in the backend, and are no part of the tokenizer.
        text = tokenizer.backend_tokenizer.to_str()
        files["tokenizer.json"] = re.sub(r'"(truncation|padding)":\{([^{}]|\{[^{}]*\})*\}', r'"\1":null', text, count=2)
    else:
        with tempfile.TemporaryDirectory() as folder:
            tokenizer.save_vocabulary(folder)
            for path in Path(folder).iterdir():
                files[path.name] = {"base64": base64.b64encode(path.read_bytes()).decode()}
    switches = ("add_bos_token", "add_eos_token", "legacy", "split_special_tokens", "do_lower_case")
    config = {name: value for name in switches if isinstance(value := getattr(tokenizer, name, None), bool)}
    flags = ("content", "special", "normalized", "lstrip", "rstrip", "single_word")
    added = {i: {flag: getattr(token, flag) for flag in flags} for i, token in tokenizer.added_tokens_decoder.items()}
    files["tokenizer_config.json"] = json.dumps(
        {
            **config,
            **{name: text for name, text in tokenizer.special_tokens_map.items() if isinstance(text, str)},
            **{name: getattr(tokenizer, name) for name in ("chat_template", "model_max_length", "padding_side")},
            "added_tokens_decoder": added,
        }
    )
    return files


def _bare_tokenizer(wrapper: Any) -> Any:
    """The library's object inside a trainer's own tokenizer class."""
    kinds = (loaded_class("tokenizers", "Tokenizer"), loaded_class("sentencepiece", "SentencePieceProcessor"))
    parts = [] if hasattr(wrapper, "added_tokens_decoder") else [wrapper, *_attributes(wrapper)]
    return next((part for part in parts if issubclass(type(part), kinds)), None)


def _attributes(thing: Any) -> list[Any]:
    """Without waking a lazy module."""
    is_plain = not issubclass(type(thing), (type, type(sys))) and hasattr(type(thing), "__dict__")
    return [*vars(thing).values()] if is_plain and type(thing).__dictoffset__ else []


def _special_tokens(wrapper: Any, bare: Any) -> dict[str, str]:
    """A bare tokenizer does not know which token ends a text. The class around it does."""
    spell = getattr(bare, "id_to_token", None)
    ids = {role: getattr(wrapper, f"{role}_id", getattr(wrapper, f"{role}_token_id", None)) for role in ("bos", "eos")}
    tokens = {f"{role}_token": spell(token) for role, token in ids.items() if spell and isinstance(token, int)}
    return {"tokenizer_config.json": json.dumps(tokens)} if tokens else {}


def model_files(model: Any, rows: int, class_names: list[list[str]]) -> dict[str, str]:
    """Of the config's texts, only those that bear on tokens: others may be paths."""
    config = model.config.to_dict() if hasattr(getattr(model, "config", None), "to_dict") else {}
    config = {**config, **(config.get("text_config") or {})}
    pattern = r"token_id$|position|^rope_|^model_type$"
    kept = {name: value for name, value in config.items() if isinstance(value, int) or re.search(pattern, name)}
    names = config.get("id2label") or {}
    if all(str(name).startswith("LABEL_") for name in names.values()):
        names = dict(enumerate(next((it for it in class_names if len(it) == len(names)), [])))
    own = {"vocab_size": rows, "architectures": [type(model).__name__], "id2label": names}
    files = {"config.json": json.dumps({**kept, **own}, default=str)}
    if (stop := getattr(getattr(model, "generation_config", None), "eos_token_id", None)) is not None:
        files["generation_config.json"] = json.dumps({"eos_token_id": stop})
    return files


def _published_rows(model: Any) -> int | None:
    with suppress(Exception):  # The model was made in code, or its files are in another cache.
        find = importlib.import_module("transformers.utils").cached_file
        config = json.loads(Path(find(model.name_or_path, "config.json", local_files_only=True)).read_bytes())
        return int({**config, **(config.get("text_config") or {})}["vocab_size"])
    return None


class HeldTokenizers:
    """Finds the tokenizer that the run uses, and the tokens that its code added."""

    def __init__(self, patches: Patches, texts: TextTap, given: Any) -> None:
        self._given, self._texts = given, texts
        self._loaded: list[tuple[Any, Callable[[], int]]] = []
        self._loaded_rows: dict[str, int] = {}
        patches.wrap("transformers.tokenization_utils_base:PreTrainedTokenizerBase.from_pretrained", self._load)
        patches.wrap("transformers.modeling_utils:PreTrainedModel.resize_token_embeddings", self._resize)

    def _load(self, original: Any, kind: Any, *args: Any, **kwargs: Any) -> Any:
        tokenizer = original(kind, *args, **kwargs)
        plain = {name: value for name, value in kwargs.items() if not re.search(r"(?<!auth)_tokens?$", name)}
        size = len(tokenizer)
        self._loaded.append((tokenizer, lambda: size if plain == kwargs else len(original(kind, *args, **plain))))
        return tokenizer

    def _resize(self, original: Any, model: Any, *args: Any, **kwargs: Any) -> Any:
        self._loaded_rows.setdefault(model.name_or_path, table_rows(model.get_input_embeddings()))
        return original(model, *args, **kwargs)

    def describe(self, seen: ForwardPass, ids: set[int], needs_new_ids: bool) -> dict[str, Any] | None:
        tokenizer, name = self._held(seen), getattr(seen.model, "name_or_path", "")
        is_held = tokenizer is not None
        if not is_held:
            try:
                auto = importlib.import_module("transformers").AutoTokenizer
                tokenizer = auto.from_pretrained(name, trust_remote_code=False)
                tokenizer_files(tokenizer)
            except Exception:  # Each tokenizer class fails in its own way.
                return None
        wrapper, tokenizer = tokenizer, _bare_tokenizer(tokenizer) or tokenizer
        record = {"is_held": is_held, "files": {**_special_tokens(wrapper, tokenizer), **tokenizer_files(tokenizer)}}
        if hasattr(tokenizer, "added_tokens_decoder"):
            record["name"] = short_name(tokenizer.name_or_path)
            record["new_ids"] = self._new_ids(tokenizer, seen.model) if needs_new_ids else None
            if not hasattr(tokenizer, "backend_tokenizer"):
                # A Python class may number its file's pieces in its own way, which the reader must notice.
                record["pieces"] = {i: str(tokenizer.convert_ids_to_tokens(i)) for i in ids if i < len(tokenizer)}
        return record

    def _held(self, seen: ForwardPass) -> Any:
        base = loaded_class("transformers.tokenization_utils_base", "PreTrainedTokenizerBase")
        trainer = seen.callers["trainer"]
        for holder in (
            self._given,
            getattr(trainer, "processing_class", None),
            getattr(trainer, "data_collator", None),
        ):
            for found in (holder, getattr(holder, "tokenizer", None)):
                if isinstance(found, base):
                    # A processor renders chats by its own template.
                    if template := getattr(holder, "chat_template", None):
                        found = copy.copy(found)
                        vars(found)["chat_template"] = template
                    return found
        if not self._loaded and len(alive(base)) > 1:
            gc.collect()  # A tokenizer that the code has let go of is not the run's.
        candidates = [tokenizer for tokenizer, _ in self._loaded] or alive(base)
        named = [id(value) for value in vars(sys.modules["__main__"]).values()]

        def fit(tokenizer: Any) -> tuple[bool, bool, bool, int]:
            is_models = tokenizer.name_or_path == getattr(seen.model, "name_or_path", None)
            distance = abs(len(tokenizer) - seen.rows)
            return len(tokenizer) > int(seen.ids.max()), is_models, id(tokenizer) in named, -distance

        if candidates:
            return max(reversed(candidates), key=fit)
        dataset = seen.match and seen.match.batch.iterator._dataset
        near = [*_attributes(getattr(dataset, "dataset", dataset)), *vars(sys.modules["__main__"]).values()]
        # The one that encoded last is the run's. If all encoding happens in workers, none has.
        latest = self._texts.latest
        found = (it for it in [*near, latest] if (bare := _bare_tokenizer(it)) is not None and latest in (None, bare))
        return next(found, None)

    def _new_ids(self, tokenizer: Any, model: Any) -> list[int] | None:
        """Added tokens that the tokenizer's files, or the model's weights, did not have."""
        sizes = [size for it, size in self._loaded if vars(it).get("init_kwargs") is tokenizer.init_kwargs]
        try:
            size = (
                sizes[0]() if sizes else len(tokenizer.from_pretrained(tokenizer.name_or_path, local_files_only=True))
            )
        except Exception:  # It was made in code, or its files are in another cache.
            return None
        rows = self._loaded_rows.get(getattr(model, "name_or_path", "")) or _published_rows(model) or size
        return sorted(token for token in tokenizer.added_tokens_decoder if token >= min(size, rows))


def short_name(source: Any) -> str:
    """A Hub id stays, and a path keeps only its last part."""
    return Path(source).resolve().name if source and Path(source).exists() else str(source or "")
