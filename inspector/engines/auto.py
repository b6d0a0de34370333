"""The `auto` loader: what `AutoTokenizer` gives, because that is what trainers get."""

from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

from inspector.core.access import Access
from inspector.core.case import Overrides
from inspector.core.engine import Engine
from inspector.core.printable import shorten
from inspector.engines.architecture import from_configs
from inspector.engines.class_pipeline import import_transformers
from inspector.engines.configure import with_facts
from inspector.engines.declared import named_templates, read_declared, read_model_config, read_object
from inspector.engines.formats import EMBEDDER_CONFIG, GGUF, NoVocabulary, find_vocabulary
from inspector.engines.pipeline_json import parsed, written
from inspector.engines.python_backend import from_python
from inspector.engines.sources import Files
from inspector.engines.stored import AutoCannotLoad
from inspector.engines.tokenizers_backend import from_backend
from inspector.engines.untrusted import possible_path

_ENCODING_METHODS = {"__call__", "encode", "_encode_plus", "tokenize"}
_MISTRAL_NOTE = (
    "With mistral-common installed, AutoTokenizer reads tekken.json, ignores the chat template and never finds control "
    "tokens in text. This lane shows what it gives with mistral_format=False."
)


def load_auto(source: Files, overrides: Overrides, access: Access) -> Engine:
    # It comes first because it names damage: transformers takes a Git LFS pointer for three words of a vocabulary.
    try:
        has_vocabulary = find_vocabulary(source.path, source.name)[1] is not GGUF
    except NoVocabulary:
        has_vocabulary = False
    declared = read_declared(source.folder)
    tokenizer, note = _pretrained(source, overrides, access), None
    if type(tokenizer).__name__ == "MistralCommonBackend":
        tokenizer, note = _pretrained(source, overrides, access, mistral_format=False), _MISTRAL_NOTE
    is_hollow = hasattr(tokenizer, "backend_tokenizer") and not has_vocabulary and not access.runs_repo_code
    if is_hollow or len(tokenizer) <= len(tokenizer.added_tokens_decoder):
        raise AutoCannotLoad("it finds no vocabulary and would encode every text to nothing")
    engine = with_facts(_from_transformers(tokenizer, is_borrowed=False), declared)
    return replace(engine.noting(note), switches={**engine.switches, "mistral_format": False}) if note else engine


def load_generic(source: Files, access: Access) -> Engine:
    tokenizer = _pretrained(source, Overrides(), access, tokenizer_class="PreTrainedTokenizerFast")
    return with_facts(_from_transformers(tokenizer, is_borrowed=False), read_declared(source.folder))


def load_live(tokenizer: Any) -> Engine:
    """Works on a copy, so that the caller's object never changes."""
    note = "This lane holds a tokenizer object. A saved case names only its source, without changes made in code."
    model = read_model_config(source.path) if (source := origin(tokenizer)) else {}
    embedder = read_object(source.path / EMBEDDER_CONFIG) if source else {}
    architecture = from_configs(model, type(tokenizer).__name__, tokenizer.model_max_length, embedder)
    engine = architecture.laid_over(_from_transformers(tokenizer, is_borrowed=True))
    # Each call of the object sets these two anew, so they say nothing of its files.
    return replace(engine, saved_truncation=None, saved_padding=None).noting(note)


def origin(tokenizer: Any) -> Files | None:
    """The folder that the object was loaded from, as far as this machine has it."""
    from huggingface_hub import try_to_load_from_cache

    name = str(tokenizer.name_or_path)
    if name and Path(name).is_dir():
        return Files(Path(name).name, name, Path(name).absolute())
    with suppress(ValueError):  # It is no Hub id.
        for file in ("config.json", "tokenizer_config.json"):
            if isinstance(cached := try_to_load_from_cache(name, file), str):
                return Files(name, name, Path(cached).parent, name, Path(cached).parent.name)
    return None


def live_state(tokenizer: Any) -> str:
    """Changes whenever the caller changes the object in a way that bears on ids."""
    backend = getattr(tokenizer, "backend_tokenizer", None)
    stages = [getattr(backend, stage, None) for stage in ("normalizer", "pre_tokenizer", "post_processor")]
    switches = {name: value for name, value in vars(tokenizer).items() if isinstance(value, bool)}
    settings = [tokenizer.special_tokens_map, tokenizer.chat_template, tokenizer.model_max_length, switches]
    return repr([tokenizer.added_tokens_decoder, settings, [stage and stage.__getstate__() for stage in stages]])


def _pretrained(
    source: Files, overrides: Overrides, access: Access, tokenizer_class: str = "AutoTokenizer", **arguments: Any
) -> Any:
    if not access.policy.reads_paths and (setting := possible_path(source.path)):
        raise AutoCannotLoad(f"on a public server, because {shorten(setting, 80)} could name a path")
    arguments |= overrides.model_dump(include={"legacy", "add_bos_token", "add_eos_token"}, exclude_none=True)
    # A repo's code may lie in another repo.
    loading: dict[str, Any] = {"local_files_only": not access.runs_repo_code, "token": access.hub_credentials}
    loading |= {"cache_dir": access.downloads, "trust_remote_code": access.runs_repo_code}
    transformers = import_transformers()
    try:
        # From the cache, an id would lose what only the Hub can tell: which files are absent, and the named templates.
        # So the folder is loaded, and the id, by which some repos get another class, goes along in the config.
        if source.repo and tokenizer_class == "AutoTokenizer":
            with suppress(ValueError, OSError):
                arguments["config"] = transformers.AutoConfig.from_pretrained(source.path, **loading)
                arguments["config"].name_or_path = source.repo
        return getattr(transformers, tokenizer_class).from_pretrained(source.path, **loading, **arguments)
    except Exception as error:  # Each tokenizer class fails in its own way.
        if "trust_remote_code" in str(error):
            way_out = "; --trust-remote-code runs it" if access.policy.allows_repo_code else ""
            raise AutoCannotLoad(f"it needs the repo's own code{way_out}", is_lasting=True) from error
        if "Couldn't instantiate" in str(error):
            raise AutoCannotLoad("it finds no file or class that it knows", is_lasting=True) from error
        first_line = str(error).strip().partition("\n")[0].replace(str(source.path), source.name)
        raise AutoCannotLoad(shorten(f"{type(error).__name__}: {first_line}", 200)) from error


def _from_transformers(tokenizer: Any, *, is_borrowed: bool) -> Engine:
    if _encodes_in_python(tokenizer):
        engine = from_python(deepcopy(tokenizer) if is_borrowed else tokenizer)
    else:
        backend = tokenizer.backend_tokenizer
        backend = parsed(written(backend)) if is_borrowed else backend
        backend.encode_special_tokens = tokenizer.split_special_tokens
        engine = from_backend(backend)
    return replace(
        engine,
        library="transformers",
        loader="auto",
        algorithm=f"{type(tokenizer).__name__}, {engine.algorithm}",
        special={name: text for name, text in tokenizer.special_tokens_map.items() if isinstance(text, str)},
        unk_id=tokenizer.unk_token_id if engine.unk_id is None else engine.unk_id,
        templates=named_templates(tokenizer.chat_template),
        switches={name: bool(getattr(tokenizer, name, False)) for name in ("is_fast", "add_bos_token")},
    )


def _encodes_in_python(tokenizer: Any) -> bool:
    """A repo's class can have a fast backend and still change the text on its way there."""
    own = (kind for kind in type(tokenizer).__mro__ if not kind.__module__.startswith("transformers."))
    return not hasattr(tokenizer, "backend_tokenizer") or any(_ENCODING_METHODS & vars(kind).keys() for kind in own)
