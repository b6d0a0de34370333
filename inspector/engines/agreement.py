"""Tells that two engines give a text the same ids without encoding it twice, where their pipelines allow that."""

import json
import re
from enum import Enum, auto
from typing import Any

from inspector.core.engine import Engine
from inspector.engines.tokenizers_backend import TokenizersCodec

_PLAIN_BYTES = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True}
# Under GPT-2's split rule a word always ends here, and the text on one side has no say in how the other is split.
_WORD_END = re.compile("[A-Za-z\u4e00-\u9fa5][ \n，。]")
# All but the characters that are no number in any version of Unicode.
_MAYBE_NUMBER = re.compile("[^\0-/:-\x7f\xc0-\u024f\u2010-\u205e\u3001\u3002\u3008-\u3011\u4e00-\u9fa5！（），：；？]")
_LAST_WORD_END = re.compile(f"(?s).*{_WORD_END.pattern}")


class Agreement(Enum):
    UNKNOWN = auto()
    ALWAYS = auto()
    BUT_FOR_NUMBERS = auto()
    """One splits digits off first, which `AutoTokenizer` leaves out for some models."""


def agreement(one: Engine, other: Engine) -> Agreement:
    """It reads both whole pipelines, and so pays only over many texts."""
    if not (isinstance(one.codec, TokenizersCodec) and isinstance(other.codec, TokenizersCodec)):
        return Agreement.UNKNOWN
    (own_splits, own_rest), (other_splits, other_rest) = _parts(one.codec), _parts(other.codec)
    if own_rest != other_rest or one.added != other.added:
        return Agreement.UNKNOWN
    if own_splits == other_splits:
        return Agreement.ALWAYS
    rests = [[split for split in splits if split["type"] != "Digits"] for splits in (own_splits, other_splits)]
    are_plain = all(
        re.fullmatch("[!-~]+", t.content) and not (t.lstrip or t.rstrip or t.single_word) for t in one.added.values()
    )
    is_simple = rests == [[_PLAIN_BYTES]] * 2 and own_rest["normalizer"] is None and are_plain
    return (
        Agreement.BUT_FOR_NUMBERS
        if is_simple and own_splits[-1] == other_splits[-1] == _PLAIN_BYTES
        else Agreement.UNKNOWN
    )


def surely_agree(one: Engine, other: Engine, known: Agreement, text: str) -> bool:
    """False also where only a full comparison can tell."""
    if known is not Agreement.BUT_FOR_NUMBERS:
        return known is Agreement.ALWAYS
    doubtful = _words_with_numbers(text)
    return not doubtful or one.codec.encode(doubtful).ids == other.codec.encode(doubtful).ids


def _words_with_numbers(text: str) -> str:
    """_words_with_numbers("One or 2 of them") == " 2 of" """
    stretches, done = [], 0
    while number := _MAYBE_NUMBER.search(text, done):
        before, after = _LAST_WORD_END.match(text, done, number.start()), _WORD_END.search(text, number.end())
        start, done = before.end() - 1 if before else done, after.end() - 1 if after else len(text)
        stretches.append(text[start:done])
    return "".join(stretches)


def _parts(codec: TokenizersCodec) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """The pre-tokenizers in their order, and all else that decides the ids."""
    pipeline, settings = codec.to_data()
    stages, _, model = pipeline.partition(',"model":')
    document = json.loads(stages + "}")
    splits = (document["pre_tokenizer"] or {}).get("pretokenizers") or [*filter(None, [document["pre_tokenizer"]])]
    added = {token["content"]: {**token, "id": codec.token_id(token["content"])} for token in document["added_tokens"]}
    rest = {"model": model, "normalizer": document["normalizer"], "added": added, "split": settings["split_special"]}
    return [{key: value for key, value in split.items() if key != "trim_offsets"} for split in splits], rest
