"""A bare vocabulary defines no pipeline. This takes one from the class that the configuration names."""

import os
import threading
from dataclasses import replace
from types import ModuleType
from typing import Any

from inspector.core.engine import Engine
from inspector.core.errors import LoadError
from inspector.engines.declared import Declared
from inspector.engines.tokenizers_backend import from_backend

# Only switches reach the class: a text among its arguments could name a file.
_SWITCHES = ("add_prefix_space", "do_lower_case", "strip_accents", "tokenize_chinese_chars")
_importing = threading.Lock()


def import_transformers() -> ModuleType:
    # Otherwise every start says that torch is missing.
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
    # The package swaps itself for a lazy stand-in, and a thread that waits for that would get the empty original.
    with _importing:
        import transformers
        from transformers import AutoTokenizer  # noqa: F401 (its modules import each other)

    return transformers


def declared_class(declared: Declared) -> Any:
    """None unless transformers has a class with a pipeline of its own for this configuration."""
    transformers = import_transformers()
    from transformers.models.auto.tokenization_auto import TOKENIZER_MAPPING_NAMES, tokenizer_class_from_name

    name = declared.tokenizer_class or TOKENIZER_MAPPING_NAMES.get(declared.model_type or "")
    found = name and tokenizer_class_from_name(name.removesuffix("Fast"))
    if not isinstance(found, type) or found is transformers.TokenizersBackend:
        return None
    if not issubclass(found, transformers.TokenizersBackend):
        raise LoadError(f"{name} encodes in Python code of its own, which the files do not hold. Use the loader auto.")
    return found


def build(tokenizer_class: Any, declared: Declared, **arguments: Any) -> Engine:
    """`arguments` are the vocabulary, and defaults for what the configuration leaves open."""
    switches = {key: declared.config[key] for key in _SWITCHES if isinstance(declared.config.get(key), bool)}
    usual = tokenizer_class.SPECIAL_TOKENS_ATTRIBUTES
    named = {name: token.content for name, token in declared.special.items() if name in usual}
    unset = {name: None for name in usual if declared.config.get(name, "") is None}
    try:
        tokenizer = tokenizer_class(**arguments | switches | unset | named)
    except Exception as error:  # The library raises nothing narrower.
        raise LoadError(
            f"The vocabulary does not fit {tokenizer_class.__name__} ({error}). If it was cut off, download it again."
        ) from error
    engine = from_backend(tokenizer.backend_tokenizer)
    return replace(
        engine,
        algorithm=f"{engine.algorithm}, pipeline of {tokenizer_class.__name__}",
        special={name: text for name, text in tokenizer.special_tokens_map.items() if isinstance(text, str)},
    )
