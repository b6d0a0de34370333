"""A BPE vocabulary in two files: `vocab.json` and `merges.txt`."""

from pathlib import Path

from inspector.core.case import Overrides
from inspector.core.engine import Engine
from inspector.core.errors import LoadError
from inspector.core.files import parse_json, read_bytes, read_text
from inspector.engines.class_pipeline import build, declared_class, import_transformers
from inspector.engines.declared import Declared
from inspector.engines.formats import check_whole

_GPT2_END = "<|endoftext|>"
_ASSUMED = "No tokenizer_class says how text is split before merging. Assumed: as in GPT-2."


def read(path: Path, declared: Declared, overrides: Overrides) -> Engine:
    vocabulary = parse_json(read_bytes(path), path.name)
    if not isinstance(vocabulary, dict) or not all(type(token) is int for token in vocabulary.values()):
        raise LoadError(f"{path.name} must map each piece to its id.")
    if not vocabulary:
        raise LoadError(f"The vocabulary in {path.name} is empty, so it would encode every text to nothing.")
    merges = _merges(path)
    if tokenizer_class := declared_class(declared):
        return build(tokenizer_class, declared, vocab=vocabulary, merges=merges)
    named = dict.fromkeys(("bos_token", "eos_token", "unk_token"), _GPT2_END if _GPT2_END in vocabulary else None)
    engine = build(import_transformers().GPT2Tokenizer, declared, vocab=vocabulary, merges=merges, **named)
    return engine.noting(_ASSUMED)


def _merges(vocabulary: Path) -> list[tuple[str, ...]]:
    # `tokenizers` saves a pair as NAME-vocab.json and NAME-merges.txt.
    names = (vocabulary.stem.replace("vocab", "merges") + ".txt", "merges.txt", "vocab.bpe")
    path = next(filter(Path.is_file, map(vocabulary.with_name, names)), None)
    if path is None:
        raise LoadError(f"{vocabulary.name} needs its merges.txt beside it. Give both files.")
    check_whole(path)
    merges = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if line and not line.startswith("#version"):
            merges.append(tuple(line.split(" ")))
            if len(merges[-1]) != 2:
                raise LoadError(
                    f"Line {number} of {path.name} is not a pair. If the file was cut off, download it again."
                )
    return merges
