"""Which of a folder's files are its training data, as `datasets.load_dataset` tells by their names."""

import re
from collections.abc import Callable, Sequence
from functools import partial

TRAIN = "train"
_KEYWORDS = {TRAIN: "train|training", "validation": "validation|valid|dev|val", "test": "test|testing|eval|evaluation"}
_GAP = "[-._ 0-9]"
_NUMBERED = re.compile(r"data/([^/]*)-\d{5}-of-\d{5}[^/]*\.[^/]*")


def splits_of(names: Sequence[str]) -> dict[str, list[str]]:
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
