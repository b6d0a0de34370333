"""Encodes each word of a dataset once. The library spends far longer on cutting a text up than on merging it."""

import json
import re
from collections.abc import Sequence
from itertools import chain
from typing import Any

import tokenizers

from inspector.engines.split_rules import GPT2, GPT4O, LLAMA3, QWEN2

# Under these rules no piece goes on over a space that follows a visible character, and none looks across it.
_RULES = (GPT2, GPT4O, LLAMA3, QWEN2)
_WORD_END = re.compile(" (?<=[!-~] )")
_MOST_WORDS, _LONGEST_WORD = 50_000, 24


class KnownWords:
    """Only for a pipeline that `encodes_words_apart`. It fills with use, to about 10 MB."""

    def __init__(self, backend: tokenizers.Tokenizer) -> None:
        self._backend = backend
        self._known: dict[str, list[int]] = {}
        """The ids of each word with a space before it."""

    def ids(self, texts: Sequence[str]) -> list[list[int]]:
        cut = [_WORD_END.split(text) for text in texts]
        openings = [words.pop(0) for words in cut]
        used = {word: self._known.get(word, []) for word in {*chain.from_iterable(cut)}}
        new = [word for word, ids in used.items() if not ids]
        wanted = [*{*openings, *(f" {word}" for word in new)}]
        encodings = self._backend.encode_batch_fast(wanted, add_special_tokens=False)
        found = {text: encoding.ids for text, encoding in zip(wanted, encodings, strict=True)}
        for word in new:
            used[word] = found[f" {word}"]
            if len(word) <= _LONGEST_WORD and word.isascii() and len(self._known) < _MOST_WORDS:
                self._known[word] = used[word]
        return [
            [*found[opening], *chain.from_iterable(map(used.__getitem__, words))]
            for opening, words in zip(openings, cut, strict=True)
        ]


def encodes_words_apart(backend: tokenizers.Tokenizer) -> bool:
    """Whether nothing on one side of a word's end has a say in the ids on the other."""
    normalizers, splits = _steps(backend.normalizer, "normalizers"), _steps(backend.pre_tokenizer, "pretokenizers")
    added = backend.get_added_tokens_decoder().values()
    return (
        isinstance(backend.model, tokenizers.models.BPE)
        and not backend.model.dropout
        and all(step["type"] == "NFC" for step in normalizers)
        and _cuts_at_words([step for step in splits if step["type"] != "Digits"])
        and not any(token.rstrip or token.single_word or " " in token.content.lstrip(" ") for token in added)
    )


def _steps(stage: Any, key: str) -> list[dict[str, Any]]:
    settings = json.loads(stage.__getstate__()) if stage is not None else {key: []}
    steps: list[dict[str, Any]] = settings.get(key, [settings])
    return steps


def _cuts_at_words(splits: list[dict[str, Any]]) -> bool:
    match splits:
        case [{"type": "ByteLevel", "add_prefix_space": False, "use_regex": True}]:
            return True
        case [
            {"type": "Split", "pattern": {"Regex": rule}, "behavior": "Isolated", "invert": False},
            {"type": "ByteLevel", "add_prefix_space": False},
        ]:
            return rule in _RULES
    return False
