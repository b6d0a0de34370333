"""The kinds of vocabulary file, and how to tell them apart: by content first, because names mislead."""

import json
import os
import re
from collections.abc import Iterable
from fnmatch import fnmatch
from pathlib import Path, PurePath
from typing import NamedTuple, TypeVar

from inspector.core.errors import LoadError
from inspector.core.measurement import RUN_FORMAT

P = TypeVar("P", bound=PurePath)


class NoVocabulary(LoadError):
    pass


class FileFormat(NamedTuple):
    module: str
    """Has `read(path, declared, overrides) -> Engine`. Imported on use, so that start-up pays for one library."""
    signature: bytes
    """Matches the start of such a file."""
    standard_names: tuple[str, ...]
    """A file of such a name belongs with the configuration files beside it."""
    other_names: tuple[str, ...] = ()


GGUF = FileFormat("gguf_file", rb"GGUF", (), ("*.gguf",))
SAVED_RUN = FileFormat("saved_run", rb'[{,]\s*"format"\s*:\s*"' + RUN_FORMAT.encode() + b'"', ())
# A folder with several is read by the first.
FORMATS = [
    FileFormat(
        "tokenizers_backend", rb'(?s)\s*\{.*"(added_tokens|pre_tokenizer|model)"\s*:\s*[\[{]', ("tokenizer.json",)
    ),
    FileFormat("tekken", rb'(?s)\s*\{.*"token_bytes"\s*:\s*"', ("tekken.json",)),
    FileFormat(
        "sentencepiece_model",
        rb"(?s)\n.{1,2}\n.{2,200}\x15",
        ("tokenizer.model", "spiece.model", "sentencepiece.bpe.model", "sentencepiece.model", "spm.model"),
        ("*.model", "*.model.v*"),
    ),
    FileFormat("vocab_merges", rb'\s*\{(\s*"([^"\\]|\\.)*"\s*:\s*\d+\s*,){3}', ("vocab.json",), ("*vocab.json",)),
    FileFormat("tiktoken_ranks", rb"([\w+/]{2}==) \d+\r?\n", ("qwen.tiktoken", "tiktoken.model"), ("*.tiktoken",)),
    FileFormat("rwkv", rb"""\d+ b?['"].* \d+\r?\n""", ("rwkv_vocab_v20230424.txt",), ("rwkv_vocab*.txt",)),
    FileFormat("vocabs_txt", rb'([ \t]*".*"[ \t\r]*(\n|\Z)){2}', ("vocabs.txt",)),
    FileFormat("wordpiece", rb"(?m)(.*\n)*?\[(UNK|PAD)\](\t\d+)?[ \t\r]*$", ("vocab.txt",)),
    GGUF,
]
EMBEDDER_CONFIG = "sentence_bert_config.json"
CONFIGURATION_FILES = (
    "tokenizer_config.json",
    "config.json",
    "generation_config.json",
    "processor_config.json",
    EMBEDDER_CONFIG,
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.jinja",
    "chat_template.json",
)
TEMPLATE_FOLDER = "additional_chat_templates"
TOKENIZER_FILES = (
    *CONFIGURATION_FILES,
    *("tokenizer*.json", "tekken.json", "*vocab*.json", "*vocab*.txt", "*merges.txt", "bpe.codes"),
    *("*.model", "*.model.v*", "*.spm", "*.tiktoken"),
)
"""What is worth fetching or unpacking: no weights."""

_KNOWN = (
    "tokenizer.json, a SentencePiece model, vocab.json with merges.txt, vocab.txt, a GGUF, a tiktoken rank file, "
    "tekken.json, an RWKV vocabulary and vocabs.txt"
)
# An importance matrix or a draft head. Some publishers put `imatrix` in a model's name too, so these come last.
_NO_MODEL = re.compile(r"imatrix|(mtp|eagle3|dflash|dspark)-")
_HEAD_BYTES = 16_384
_MOST_FILES_TO_TRY = 32
_DAMAGE = {
    rb"\s*\Z": "is empty. Download or export it again.",
    rb"version https://git-lfs": "is a Git LFS pointer, not the file itself. Run `git lfs pull`, or give the Hub id.",
    rb"(?i)\s*<(!doctype html|html)": "is a web page, not the file itself. Use the page's download link.",
}


def find_vocabulary(path: Path, name: str) -> tuple[Path, FileFormat]:
    """The file to read, given that file or its folder. `name` is how messages call the source."""
    if path.is_file():
        return _single_file(path)
    paths = [file for file in sorted(path.iterdir()) if file.is_file() and could_be_vocabulary(file.name)]
    for file_format in FORMATS:
        for pattern in (*file_format.standard_names, *file_format.other_names):
            if named := next((file for file in paths if fnmatch(file.name.lower(), pattern)), None):
                named = best_gguf(paths) or named if file_format is GGUF else named
                check_whole(named)
                return named, _by_content(named) or file_format
    for file in paths[:_MOST_FILES_TO_TRY]:
        if file.suffix in (".json", ".txt", "") and (found := _by_content(file)):
            return file, found
    advice = f"It needs one of {_KNOWN}."
    if (path / "adapter_config.json").is_file():
        advice = "It is an adapter: give the model that its adapter_config.json names as base_model_name_or_path."
    raise NoVocabulary(f"{name} holds no vocabulary, so it would encode any text to nothing. {advice}")


def could_be_vocabulary(file_name: str) -> bool:
    """A vision projector is a GGUF too, and only the first shard of a split one has the metadata."""
    is_side_file = re.search(r"^\.|mmproj|-(?!00001)\d{5}-of-\d{5}\.gguf$", file_name)
    return file_name not in CONFIGURATION_FILES and not is_side_file


def best_gguf(paths: Iterable[P], tag: str | None = None) -> P | None:
    """The one that llama.cpp would take, where it would take any."""
    usable = sorted(path for path in paths if path.suffix.lower() == ".gguf" and could_be_vocabulary(path.name))

    def has(path: P, part: str) -> bool:
        return re.search(re.escape(part) + "[.-]", str(path), re.IGNORECASE) is not None

    def rank(path: P) -> tuple[bool, ...]:
        return bool(_NO_MODEL.search(path.name)), *(not has(path, usual) for usual in ("Q4_K_M", "Q8_0"))

    return min((path for path in usable if tag is None or has(path, tag)), key=rank, default=None)


def has_standard_name(path: Path) -> bool:
    return path.name.lower() in {"merges.txt", *(name for known in FORMATS for name in known.standard_names)}


def holds_saved_run(path: Path) -> bool:
    """In any encoding that JSON allows. A pipe is not read, since that would use it up."""
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):  # noqa: PTH113 (it never raises)
        return False
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
        # A tool that orders the keys anew may put the mark last.
        file.seek(max(path.stat().st_size - _HEAD_BYTES, len(head)))
        text = (head + file.read()).decode(json.detect_encoding(head), "ignore")
    return text.lstrip().startswith("{") and re.search(SAVED_RUN.signature, text.encode()) is not None


def check_whole(path: Path) -> None:
    """Refuses what a failed download or clone leaves under the right name."""
    head = _head(path)
    for signature, problem in _DAMAGE.items():
        if re.match(signature, head):
            raise LoadError(f"{path.name} {problem}")


def _single_file(path: Path) -> tuple[Path, FileFormat]:
    if path.name in CONFIGURATION_FILES:
        raise LoadError(f"{path.name} only configures a tokenizer. Give its folder, or all of the tokenizer's files.")
    if path.name == "merges.txt" and not (path := path.with_name("vocab.json")).is_file():
        raise LoadError("merges.txt needs its vocab.json beside it. Give both files.")
    check_whole(path)
    named = (
        known
        for known in FORMATS
        if any(fnmatch(path.name.lower(), pattern) for pattern in (*known.standard_names, *known.other_names))
    )
    if found := _by_content(path) or next(named, None):
        return path, found
    raise LoadError(f"{path.name} is not a tokenizer file. Give a folder, or one of {_KNOWN}.")


def _by_content(path: Path) -> FileFormat | None:
    if holds_saved_run(path):
        return SAVED_RUN
    head = _head(path)
    return next((known for known in FORMATS if re.match(known.signature, head)), None)


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES).removeprefix(b"\xef\xbb\xbf")
