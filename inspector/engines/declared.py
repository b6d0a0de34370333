"""What the configuration files beside a vocabulary declare."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from inspector.core.case import AddedToken, validate
from inspector.core.engine import MOST_IDS
from inspector.core.errors import LoadError
from inspector.core.files import parse_json, read_bytes, read_text
from inspector.engines.architecture import Architecture, from_configs
from inspector.engines.formats import EMBEDDER_CONFIG, TEMPLATE_FOLDER, best_gguf, check_whole
from inspector.engines.gguf_header import chat_templates, read_metadata

_NUMBERED = ("bos_token", "eos_token", "pad_token")


class Declared(NamedTuple):
    config: Mapping[str, Any] = {}
    """`tokenizer_config.json` as written."""
    added: Mapping[int, AddedToken] = {}
    special: Mapping[str, AddedToken] = {}
    other_special: tuple[AddedToken, ...] = ()
    templates: Mapping[str, str] = {}
    template_copies: Mapping[str, str] = {}
    """The default template as each file has it, by file name."""
    model_type: str | None = None
    tokenizer_class: str | None = None
    stop_ids: tuple[int, ...] | None = None
    embedding_rows: int | None = None
    model_token_ids: Mapping[str, int] = {}
    """`bos_token` and its kin, as the model's config numbers them."""
    architecture: Architecture | None = None


def read_declared(folder: Path | None) -> Declared:
    if folder is None:
        return Declared()
    config, model = read_object(folder / "tokenizer_config.json"), read_model_config(folder)
    embedder = read_object(folder / EMBEDDER_CONFIG)
    # The two older files count only where the config has no table of its own, as in transformers.
    is_old_layout = "added_tokens_decoder" not in config
    names = config | read_object(folder / "special_tokens_map.json") if is_old_layout else config
    try:
        templates = _templates(folder, config)
        copies = templates | _exported_templates(folder)
        special, other_special = _special_tokens(names)
        if is_old_layout:
            controls = {token.content for token in (*special.values(), *other_special)}
            listed = read_object(folder / "added_tokens.json").items()
            added = {int(i): added_token({"content": text, "special": text in controls}) for text, i in listed}
        else:
            added = {int(i): added_token(flags) for i, flags in config["added_tokens_decoder"].items()}
        if not all(0 <= token < MOST_IDS for token in added):
            raise LoadError(f"The configuration gives an added token an id outside 0 to {MOST_IDS:,}. Mend it.")
        stop = read_object(folder / "generation_config.json").get("eos_token_id", model.get("eos_token_id"))
        tokenizer_class = str(config.get("tokenizer_class") or model.get("tokenizer_class") or "") or None
        return Declared(
            config,
            added,
            special,
            other_special,
            templates=next(iter(templates.values()), {}),
            template_copies={file: named["default"] for file, named in copies.items() if "default" in named},
            model_type=str(model.get("model_type") or "") or None,
            tokenizer_class=tokenizer_class,
            stop_ids=None if stop is None else tuple(map(int, stop if isinstance(stop, list) else [stop])),
            embedding_rows=int(model.get("padded_vocab_size") or model.get("vocab_size") or 0) or None,
            model_token_ids={name: model[f"{name}_id"] for name in _NUMBERED if type(model.get(f"{name}_id")) is int},
            architecture=from_configs(model, tokenizer_class, config.get("model_max_length"), embedder),
        )
    except (TypeError, ValueError, OverflowError, KeyError, AttributeError) as error:
        raise LoadError(
            f"A configuration file beside the vocabulary has a value of the wrong type: {error}."
        ) from error


def read_model_config(folder: Path) -> dict[str, Any]:
    """Of a model that also sees or hears, the part for text."""
    model = read_object(folder / "config.json")
    return model | text if isinstance(text := model.get("text_config"), dict) else model


def added_token(flags: Mapping[str, Any]) -> AddedToken:
    known = {name: value for name, value in flags.items() if name in AddedToken.model_fields}
    return validate(AddedToken, known, "added token's field")


def named_templates(declared: Any) -> dict[str, str]:
    """Takes `chat_template` in any of its forms: one text, a mapping, or a list of named ones."""
    if isinstance(declared, list):
        declared = {entry["name"]: entry["template"] for entry in declared}
    named = {"default": declared} if declared and isinstance(declared, str) else dict(declared or {})
    if not all(isinstance(text, str) for text in (*named, *named.values())):
        raise TypeError("a chat template must be text")
    return named


def _special_tokens(names: Mapping[str, Any]) -> tuple[dict[str, AddedToken], tuple[AddedToken, ...]]:
    def special(token: str | Mapping[str, Any]) -> AddedToken:
        return added_token({**({"content": token} if isinstance(token, str) else token), "special": True})

    extra = names.get("extra_special_tokens") or names.get("additional_special_tokens") or []
    named = {**names, **extra} if isinstance(extra, Mapping) else names
    return (
        {name: special(token) for name, token in named.items() if name.endswith("_token") and _is_token(token)},
        () if isinstance(extra, Mapping) else tuple(map(special, extra)),
    )


def _is_token(value: object) -> bool:
    return isinstance(value, str | Mapping) and bool(value)


def _templates(folder: Path, config: Mapping[str, Any]) -> dict[str, dict[str, str]]:
    """Each file's named templates. Jinja files win over the tokenizer's config, which wins over the processor's."""
    jinja = {path.stem: path for path in sorted(folder.glob(f"{TEMPLATE_FOLDER}/*.jinja"))}
    if (folder / "chat_template.jinja").is_file():
        jinja["default"] = folder / "chat_template.jinja"
    found = {
        "chat_template.jinja": {name: read_text(path) for name, path in jinja.items()},
        "tokenizer_config.json": named_templates(config.get("chat_template")),
    }
    for name in ("chat_template.json", "processor_config.json"):
        found[name] = named_templates(read_object(folder / name).get("chat_template"))
    return {file: named for file, named in found.items() if named}


def _exported_templates(folder: Path) -> dict[str, dict[str, str]]:
    """Quantisations of one model share their template, so one GGUF stands for all."""
    if path := best_gguf(folder.glob("*.gguf")):
        with suppress(LoadError, OSError):  # An export that is under way must not fail the tokenizer beside it.
            return {path.name: chat_templates(read_metadata(path))}
    return {}


def read_object(path: Path) -> dict[str, Any]:
    """An absent file declares nothing."""
    if not path.is_file():
        return {}
    check_whole(path)
    document = parse_json(read_bytes(path), path.name)
    if not isinstance(document, dict):
        raise LoadError(f"{path.name} must hold one JSON object.")
    return document
