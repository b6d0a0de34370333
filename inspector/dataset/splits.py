"""Which of a folder's files are its training data, as `datasets.load_dataset` tells by its card or their names."""

import glob
import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path, PurePath
from typing import Any

from inspector.core.errors import InspectorError
from inspector.core.files import read_text
from inspector.core.printable import listing, quote
from inspector.recipes.config.document import read_document

TRAIN = "train"
_KEYWORDS = {TRAIN: "train|training", "validation": "validation|valid|dev|val", "test": "test|testing|eval|evaluation"}
_GAP = "[-._ 0-9]"
_NUMBERED = re.compile(r"data/([^/]*)-\d{5}-of-\d{5}[^/]*\.[^/]*")


def splits_of(folder: Path, names: Sequence[str]) -> dict[str, list[str]]:
    config = _declared_config(folder)
    inside = PurePath(str(config.get("data_dir") or ""))
    if not (files := config.get("data_files")):
        within = {PurePath(it).relative_to(inside).as_posix(): it for it in names if inside in PurePath(it).parents}
        return {split: [within[name] for name in found] for split, found in _by_names([*within]).items() if found}

    def matching(patterns: Any) -> list[str]:
        paths = (str(inside / str(it)) for it in (patterns if isinstance(patterns, list) else [patterns]))
        found = {PurePath(it).as_posix() for path in paths for it in glob.glob(path, root_dir=folder, recursive=True)}  # noqa: PTH207
        if own := [name for name in names if name in found]:
            return own
        raise InspectorError(f"The README.md of {folder.name} declares {quote(str(patterns))}, and no file matches.")

    if isinstance(files, list) and all(isinstance(entry, dict) for entry in files):
        files = {str(entry.get("split")): entry.get("path") for entry in files}
    by_split = files if isinstance(files, dict) else {TRAIN: files}
    return {
        split: matching(patterns) for split, patterns in by_split.items() if split == TRAIN or TRAIN not in by_split
    }


def _declared_config(folder: Path) -> dict[str, Any]:
    card = folder / "README.md"
    header = re.match(r"\s*---\s*\n(.*?\n)---", read_text(card), re.DOTALL) if card.is_file() else None
    configs = read_document(header[1]).get("configs") if header and "configs" in header[1] else None
    configs = [config for config in configs if isinstance(config, dict)] if isinstance(configs, list) else []
    usual = [config for config in configs if config.get("default") or config.get("config_name") == "default"]
    if len(configs) > 1 and not usual:
        subsets = listing([quote(str(config.get("config_name"))) for config in configs])
        raise InspectorError(f"The README.md of {folder.name} declares the subsets {subsets}. Give the files of one.")
    return (*usual, *configs, {})[0]


def _by_names(names: Sequence[str]) -> dict[str, list[str]]:
    """Of paths within the folder. Once any of them names a split, one that names none belongs to none."""
    numbered: dict[str, list[str]] = {}
    for name in names:
        if found := _NUMBERED.fullmatch(name):
            numbered.setdefault(found[1], []).append(name)
    return numbered or _by_keyword(names, _names_folder) or _by_keyword(names, _names_file) or {TRAIN: [*names]}


def _by_keyword(names: Sequence[str], matches: Callable[[str, str], bool]) -> dict[str, list[str]]:
    splits = {split: [*filter(partial(matches, words), names)] for split, words in _KEYWORDS.items()}
    return {split: found for split, found in splits.items() if found}


def _names_folder(words: str, name: str) -> bool:
    return any(re.search(f"(^|{_GAP})({words})({_GAP}|$)", folder) for folder in name.split("/")[:-1])


def _names_file(words: str, name: str) -> bool:
    return bool(re.search(f"(^|{_GAP})({words}){_GAP}", name.rpartition("/")[2]))
