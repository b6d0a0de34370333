"""Notes each text that a tokenizer encodes, with its ids and the line that asked for it."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from inspector.probe.records import Encoding
from inspector.probe.state import RunState
from inspector.probe.taps.lines import user_frame, user_line

_MOST_CHARACTERS = 500_000_000
"""For each process. With their ids they take about 1.5 GB of disk."""
Found = Iterator[tuple[Any, list[int], bool, bool]]
"""Each input, its ids, whether automatic tokens were asked for, and whether it is a list of words."""


class TextTap:
    """It wraps the lowest level, on the classes: `datasets` hashes a tokenizer's object, and names its class only."""

    def __init__(self, run: RunState) -> None:
        self.characters = 0
        self.latest: Any = None
        """The object that last encoded a text."""
        self._run, self._thread = run, threading.local()
        self._tap("tokenizers:Tokenizer.encode", _of_one)
        self._tap("tokenizers:Tokenizer.encode_batch", _of_batch)
        self._tap("tokenizers:Tokenizer.encode_batch_fast", _of_batch)
        self._tap("transformers.tokenization_utils:PreTrainedTokenizer.tokenize", _of_pieces)
        self._tap("transformers.tokenization_python:PythonBackend.tokenize", _of_pieces)
        for name in ("encode", "Encode"):
            self._tap(f"sentencepiece:SentencePieceProcessor.{name}", _of_plain)
        for name in ("encode", "encode_ordinary"):
            self._tap(f"tiktoken.core:Encoding.{name}", _of_plain)

    def _tap(self, target: str, read: Callable[..., Found]) -> None:
        def around(original: Any, tokenizer: Any, *args: Any, **kwargs: Any) -> Any:
            if getattr(self._thread, "is_inside", False) or self.characters > _MOST_CHARACTERS:
                return original(tokenizer, *args, **kwargs)
            self._thread.is_inside = True
            try:
                result = original(tokenizer, *args, **kwargs)
                self.latest = tokenizer
                self._note(read(tokenizer, result, *args, **kwargs))
            finally:
                self._thread.is_inside = False
            return result

        self._run.patches.wrap(target, around)

    def _note(self, found: Found) -> None:
        where, is_own_call = user_line(), _is_own_call()
        for given, ids, is_wrapped, is_words in found:
            is_pair = not isinstance(given, str) and not (is_words and all(isinstance(it, str) for it in given))
            parts = [*given] if is_pair else [given]
            texts = [word for part in parts for word in part] if is_words else parts
            self.characters += sum(map(len, texts))
            self._run.records.add(Encoding(texts, ids, is_wrapped, is_words, where, is_own_call))


def _is_own_call() -> bool:
    """Whether the user's code called the tokenizer itself, and not through a trainer."""
    frame: Any = sys._getframe()
    own, here = user_frame(), frame.f_code.co_filename
    while frame is not own and (frame.f_code.co_filename == here or "tokenization_" in frame.f_code.co_filename):
        frame = frame.f_back
    return frame is own


def _of_one(
    tokenizer: Any, result: Any, sequence: Any, pair: Any = None, *switches: bool, **named_switches: bool
) -> Found:
    return _of_batch(tokenizer, [result], [sequence if pair is None else (sequence, pair)], *switches, **named_switches)


def _of_batch(
    tokenizer: Any, results: Any, input: Any, is_pretokenized: bool = False, add_special_tokens: bool = True
) -> Found:
    is_padded = tokenizer.padding is not None
    for given, result in zip(input, results):
        ids = (
            [token for token, is_real in zip(result.ids, result.attention_mask) if is_real] if is_padded else result.ids
        )
        yield given, ids, add_special_tokens, is_pretokenized


def _of_pieces(tokenizer: Any, pieces: list[str], text: str, *_: Any, **__: Any) -> Found:
    ids = tokenizer.convert_tokens_to_ids(pieces)
    if None not in ids:
        yield text, ids, False, False


def _of_plain(_: Any, result: Any, *args: Any, **kwargs: Any) -> Found:
    """SentencePiece also takes a list of texts, and may answer with pieces."""
    given = args[0] if args else kwargs.get("input", kwargs.get("text"))
    for text, ids in zip(given, result) if isinstance(given, list) else [(given, result)]:
        if isinstance(text, str) and isinstance(ids, list) and ids and isinstance(ids[0], int):
            yield text, ids, True, False
