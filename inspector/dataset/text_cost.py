"""What a tokenizer makes of a dataset's own text, apart from any template, recipe or limit."""

import re
from collections import Counter
from collections.abc import Iterator
from operator import add
from typing import NamedTuple

from inspector.core.engine import Encoded, Engine
from inspector.core.example import Chat, Example, Pieces
from inspector.core.fields import strings
from inspector.core.printable import shorten

# Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han.
_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]")
NO_GROUP = "(none)"
MOST_LOST = 0.01
"""Of a text. Beyond it, a low count of tokens says nothing good of a tokenizer."""


class TextCost(NamedTuple):
    rows: int = 0
    characters: int = 0
    words: int = 0
    """Runs of characters between whitespace."""
    unspaced: int = 0
    """Characters of scripts that put no space between words."""
    tokens: int = 0
    lost: int = 0
    """Characters that became an unknown token, or no token."""
    in_bytes: int = 0
    """Characters that are spelt byte by byte, or split between tokens."""

    def plus(self, other: "TextCost") -> "TextCost":
        return TextCost(*map(add, self, other))

    @property
    def per_character(self) -> float:
        return self.tokens / (self.characters or 1)

    @property
    def per_word(self) -> float | None:
        """None where spaces do not tell the words."""
        return self.tokens / self.words if self.words and 5 * self.unspaced < self.characters else None

    @property
    def lost_share(self) -> float:
        return self.lost / (self.characters or 1)

    @property
    def byte_share(self) -> float:
        return self.in_bytes / (self.characters or 1)


def own_texts(example: Example) -> list[str]:
    """What the sides of a pair share counts once."""
    texts: Counter[str] = Counter()
    for variant in example.variants:
        if isinstance(variant, Pieces):
            texts |= Counter(piece.text for piece in variant.pieces if piece.role != "template")
        elif isinstance(variant, Chat):
            texts |= Counter(_contents(variant))
    return [*filter(None, texts.elements())]


def _contents(chat: Chat) -> Iterator[str]:
    for message in chat.messages:
        yield from (text for path, text in strings(message.fields.get("content")) if not path or path[-1] == "text")


def text_cost(texts: list[str], engine: Engine) -> TextCost:
    """Of one row."""
    cost = TextCost(rows=1)
    for text in texts:
        encoded = engine.codec.encode(text)
        unspaced = 0 if text.isascii() else len(_UNSPACED.findall(text))
        lost, in_bytes = _badly_spelt(text, encoded, engine)
        cost = cost.plus(TextCost(0, len(text), len(text.split()), unspaced, len(encoded.ids), lost, in_bytes))
    return cost


def _badly_spelt(text: str, encoded: Encoded, engine: Engine) -> tuple[int, int]:
    lost, in_bytes, done = 0, 0, 0
    for token, start, end in zip(*encoded, strict=True):
        kind = engine.kind(token)
        if start > done:
            lost += _visible_length(engine.codec.normalize(text[done:start]))
        if kind == "unknown":
            lost += len(text[max(start, done) : end].strip())
        elif kind == "byte":
            # A token may hold a whole space or letter beside a part of the next character.
            whole = len(engine.codec.token_bytes(token).decode(errors="ignore")) if end - start > 1 else 0
            in_bytes += max(end - max(start, done) - whole, 0)
        done = max(done, end)
    return lost + (done < len(text) and _visible_length(engine.codec.normalize(text[done:]))), in_bytes


def _visible_length(text: str) -> int:
    return len("".join(text.replace("▁", " ").split()))


def group_name(value: object) -> str:
    return NO_GROUP if value in (None, "") else shorten(str(value), 200).encode(errors="replace").decode()
