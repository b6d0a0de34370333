"""Encodes each word of a dataset once. The library spends far longer on cutting a text up than on merging it."""

import json
import re
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import accumulate, chain, pairwise
from operator import iconcat
from typing import Any

import tokenizers

from inspector.engines.spelling import SpanTable
from inspector.engines.split_rules import GPT2, GPT4O, LLAMA3, QWEN2

# Under these rules no piece goes on over a space that follows a visible character, and none looks across it.
_RULES = (GPT2, GPT4O, LLAMA3, QWEN2)
_WORD_END = re.compile(" (?<=[!-~] )")
_MOST_CHARACTERS, _LEARNT_AT_ONCE = 400_000, 200


class KnownWords:
    """Only for a pipeline that `encodes_words_apart`. It fills with use, and starts anew at a few tens of MB."""

    def __init__(self, backend: tokenizers.Tokenizer, spans: SpanTable) -> None:
        self._backend, self._spans = backend, spans
        self._known: dict[str, list[int]] = {}
        """The ids of each word with a space before it."""
        self._characters = 0

    def ids(self, texts: Sequence[str]) -> list[list[int]]:
        # Another thread may start anew meanwhile.
        known, cut = self._known, [_WORD_END.split(text) for text in texts]
        openings = [words.pop(0) for words in cut]
        # A text's last word need not end as the others do, so none may be joined to it.
        ends = [f" {words.pop()}" if words else "" for words in cut]
        new = [*{*chain.from_iterable(cut)}.difference(known)]
        for at in range(0, len(new), _LEARNT_AT_ONCE):
            known.update(self._learnt(new[at : at + _LEARNT_AT_ONCE]))
        self._characters += sum(map(len, new))
        if self._characters > _MOST_CHARACTERS:
            self._known, self._characters = {}, 0
        edges = [*{*openings, *ends}]
        of_edge = dict(zip(edges, library_ids(self._backend, edges), strict=True))
        return [
            reduce(iconcat, map(known.__getitem__, words), [*of_edge[opening]]) + of_edge[end]
            for opening, words, end in zip(openings, cut, ends, strict=True)
        ]

    def _learnt(self, words: list[str]) -> Iterable[tuple[str, list[int]]]:
        """As one text where its tokens can be placed, since a word costs far more in a call of its own."""
        spaced = [f" {word}" for word in words]
        text = "".join(spaced)
        if (spelt := self._spans.spans(text, library_ids(self._backend, [text])[0])) is None:
            return zip(words, library_ids(self._backend, spaced), strict=True)
        firsts = (bisect_left(spelt.starts, place) for place in accumulate(map(len, spaced), initial=0))
        return zip(words, (spelt.ids[start:stop] for start, stop in pairwise(firsts)), strict=True)


def library_ids(backend: tokenizers.Tokenizer, texts: Sequence[str]) -> list[list[int]]:
    return [found.ids for found in backend.encode_batch_fast([*texts], add_special_tokens=False)]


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
