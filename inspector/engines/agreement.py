"""Tells a text's ids under a second engine without encoding it all again, where the two pipelines allow that."""

import json
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from enum import Enum, auto
from functools import cache
from typing import Any

from inspector.core.engine import Codec, Encoded, Engine

_PLAIN_BYTES = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True}
# Under GPT-2's split rule a word always ends here, and the text on one side has no say in how the other is split.
_WORD_END = "[A-Za-z\u4e00-\u9fa5][ \n，。]"
# All but the characters that are no number in any version of Unicode.
_MAYBE_NUMBER = "[^\0-/:-\x7f\xc0-\u024f\u2010-\u205e\u3001\u3002\u3008-\u3011\u4e00-\u9fa5！（），：；？]"
_NO_BLANK = "[!-~\u4e00-\u9fa5，。：]"
# An ASCII digit is a token by itself in both. Splitting it off first only keeps two blanks before it in one word.
_DOUBTFUL = f"(?s){_MAYBE_NUMBER}(?<!{_NO_BLANK}[0-9])(?<!{_NO_BLANK}.[0-9])"


class Agreement(Enum):
    UNKNOWN = auto()
    ALWAYS = auto()
    BUT_FOR_NUMBERS = auto()
    """One splits digits off first, which `AutoTokenizer` leaves out for some models. No merge has a digit."""


def agreement(one: Engine, other: Engine, to_data: Callable[[Any], tuple[str, dict[str, Any]]]) -> Agreement:
    """Of two `tokenizers` pipelines. It reads both whole, with `to_data`, and so pays only over many texts."""
    (own_splits, own_rest), (other_splits, other_rest) = (_parts(it.codec, *to_data(it.codec)) for it in (one, other))
    if own_rest != other_rest or one.added != other.added:
        return Agreement.UNKNOWN
    if own_splits == other_splits:
        return Agreement.ALWAYS
    rests = [[split for split in splits if split["type"] != "Digits"] for splits in (own_splits, other_splits)]
    are_plain = all(
        re.fullmatch("(?![0-9])[!-~]+", t.content) and not (t.lstrip or t.rstrip or t.single_word)
        for t in one.added.values()
    )
    is_simple = rests == [[_PLAIN_BYTES]] * 2 and own_rest["normalizer"] is None and are_plain
    if is_simple and own_splits[-1] == other_splits[-1] == _PLAIN_BYTES and _merges_no_digit(own_rest["model"]):
        return Agreement.BUT_FOR_NUMBERS
    return Agreement.UNKNOWN


def ids_under(other: Engine, known: Agreement, text: str, own: Encoded) -> list[int]:
    """`own` is the first engine's encoding of `text`."""
    if known is Agreement.UNKNOWN:
        return other.codec.ids(text) if hasattr(other.codec, "ids") else other.codec.encode(text).ids
    if known is Agreement.ALWAYS or not (spans := [*_doubtful_words(text)]):
        return own.ids
    # No stretch has a say in how the next is encoded, so one call serves for all.
    theirs = other.codec.encode("".join(text[start:end] for start, end in spans))
    ids, done, length = [], 0, 0
    for start, end in spans:
        ids += _ids_between(own, done, start) + _ids_between(theirs, length, length + end - start)
        done, length = end, length + end - start
    return ids + _ids_between(own, done, len(text))


def _ids_between(encoded: Encoded, start: int, end: int) -> list[int]:
    return encoded.ids[bisect_left(encoded.starts, start) : bisect_left(encoded.starts, end)]


def _doubtful_words(text: str) -> Iterator[tuple[int, int]]:
    """In "One or  2 of them", the span of "  2"."""
    doubtful, word_end, last_word_end = _patterns()
    done = 0
    while number := doubtful.search(text, done):
        before = last_word_end.match(text, done, number.start())
        start, done = before.end() - 1 if before else done, number.end()
        # What follows an ASCII digit is split and merged as if it stood alone.
        if not number[0].isascii():
            done = after.end() - 1 if (after := word_end.search(text, done)) else len(text)
        yield start, done


@cache
def _patterns() -> list[re.Pattern[str]]:
    """Such wide ranges take too long to compile for a command that does not need them."""
    return [*map(re.compile, (_DOUBTFUL, _WORD_END, f"(?s).*{_WORD_END}"))]


def _merges_no_digit(model: str) -> bool:
    """Of a model's JSON. It has to be plain BPE, to which the edges of a word mean nothing."""
    options = json.loads(model.partition(',"vocab":')[0] + "}")
    if options["type"] != "BPE" or any(options[name] for name in options.keys() - {"type", "unk_token"}):
        return False
    return not re.search("[0-9]", model.rpartition('},"merges":[')[2])


def _parts(codec: Codec, pipeline: str, settings: dict[str, Any]) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """The pre-tokenizers in their order, and all else that decides the ids."""
    stages, _, model = pipeline.partition(',"model":')
    document = json.loads(stages + "}")
    splits = (document["pre_tokenizer"] or {}).get("pretokenizers") or [*filter(None, [document["pre_tokenizer"]])]
    added = {token["content"]: {**token, "id": codec.token_id(token["content"])} for token in document["added_tokens"]}
    rest = {"model": model, "normalizer": document["normalizer"], "added": added, "split": settings["split_special"]}
    return [{key: value for key, value in split.items() if key != "trim_offsets"} for split in splits], rest
