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
_FEW, _LONGEST_PIECE = 20, 100
_ASSUMED = "No tokenizer_class says how text is split before merging. Assumed: as in GPT-2."


def read(path: Path, declared: Declared, overrides: Overrides) -> Engine:
    vocabulary = parse_json(read_bytes(path), path.name)
    if not isinstance(vocabulary, dict) or not all(type(token) is int for token in vocabulary.values()):
        raise LoadError(f"{path.name} must map each piece to its id.")
    if not vocabulary:
        raise LoadError(f"The vocabulary in {path.name} is empty, so it would encode every text to nothing.")
    merges = _merges(path)
    _check_all_made(vocabulary, merges)
    if tokenizer_class := declared_class(declared):
        return build(tokenizer_class, declared, vocab=vocabulary, merges=merges)
    named = dict.fromkeys(("bos_token", "eos_token", "unk_token"), _GPT2_END if _GPT2_END in vocabulary else None)
    engine = build(import_transformers().GPT2Tokenizer, declared, vocab=vocabulary, merges=merges, **named)
    return engine.noting(_ASSUMED)


def check_pair(folder: Path) -> None:
    """For `AutoTokenizer`, which takes any pair of these files."""
    path = folder / "vocab.json"
    if path.is_file() and (folder / "merges.txt").is_file() and not (folder / "tokenizer.json").exists():
        vocabulary = parse_json(read_bytes(path), path.name)
        lines = read_text(folder / "merges.txt").splitlines()
        _check_all_made(vocabulary if isinstance(vocabulary, dict) else {}, [tuple(it.split()[:2]) for it in lines])


def _check_all_made(vocabulary: dict[str, int], merges: list[tuple[str, ...]]) -> None:
    """A piece that is two others joined, and that no merge makes, shows a file that was cut between two lines."""
    made = {*map("".join, merges)}
    if 10 * sum(piece.endswith("@@") for piece in vocabulary) > len(vocabulary):
        return  # fastBPE spells its pieces otherwise than its merges.
    unmade = (piece for piece in vocabulary.keys() - made if len(piece) < _LONGEST_PIECE)
    lost = sum(any(it[:at] in vocabulary and it[at:] in vocabulary for at in range(1, len(it))) for it in unmade)
    if lost > max(_FEW, len(vocabulary) // 100):
        raise LoadError(
            f"The merges end after {len(merges):,}, so {lost:,} pieces of the vocabulary can never be made. "
            "merges.txt was cut off, or belongs to another vocabulary. Download it again."
        )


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
