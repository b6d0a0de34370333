"""A WordPiece `vocab.txt`: one piece per line, or `piece<TAB>id`."""

import re
from pathlib import Path

from inspector.core.case import Overrides
from inspector.core.engine import Engine
from inspector.core.errors import LoadError
from inspector.core.files import read_text
from inspector.engines.class_pipeline import build, declared_class, import_transformers
from inspector.engines.declared import Declared

_WITH_ID = re.compile(r"(.*)\t([0-9]{1,9})")
_CAPITALISED_WORD = re.compile(r"(##)?[A-Z][A-Za-z]*")
_BERT_NAMES = ("unk", "cls", "sep", "pad", "mask")


def read(path: Path, declared: Declared, overrides: Overrides) -> Engine:
    vocabulary = _vocabulary(read_text(path))
    if tokenizer_class := declared_class(declared):
        return build(tokenizer_class, declared, vocab=vocabulary)
    if "[UNK]" not in vocabulary and "unk_token" not in declared.special:
        raise LoadError(f"{path.name} is not a complete WordPiece vocabulary: it has no [UNK] line.")
    is_uncased = not any(map(_CAPITALISED_WORD.fullmatch, vocabulary))
    # The class would append those that the vocabulary lacks.
    absent = {f"{name}_token" for name in _BERT_NAMES if f"[{name.upper()}]" not in vocabulary}
    if {"cls_token", "sep_token"} & (absent - declared.special.keys()):
        raise LoadError(f"{path.name} has no [CLS] or no [SEP] line. Name its own in a tokenizer_config.json.")
    bert = import_transformers().BertTokenizer
    engine = build(bert, declared, vocab=vocabulary, do_lower_case=is_uncased, **dict.fromkeys(absent))
    assumed = "No tokenizer_class says how text is split into words. Assumed: as in BERT"
    if "do_lower_case" not in declared.config:
        assumed += ", lower-cased, since no piece has a capital" if is_uncased else ", with letter case kept"
    return engine.noting(f"{assumed}.")


def _vocabulary(text: str) -> dict[str, int]:
    # Not splitlines(): U+2028 is a piece of BERT's Chinese vocabulary.
    lines = [line.rstrip(" \t") for line in text.rstrip("\n").split("\n")]
    numbered = [_WITH_ID.fullmatch(line) for line in lines if line]
    if all(numbered):
        return {match[1]: int(match[2]) for match in numbered if match}
    return {line: token for token, line in enumerate(lines)}
