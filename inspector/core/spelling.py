"""Compares texts apart from what a tokenizer may change: case, accents and spacing."""

import unicodedata
from collections.abc import Sequence

from inspector.core.engine import Engine


def folded(text: str) -> str:
    if text.isascii():
        return text.lower()
    return "".join(
        letter for letter in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(letter)
    )


def letters_of(engine: Engine, ids: Sequence[int]) -> str:
    """What the ids spell, folded and without whitespace or WordPiece's marks."""
    return "".join(folded(engine.spelling(ids)).split()).replace("#", "")


def sides_of(engine: Engine, ids: Sequence[int]) -> list[range]:
    """The stretches between special tokens, such as the two texts of a pair."""
    edges = [at for at, token in enumerate(ids) if token in engine.special_ids and not engine.is_unknown(token)]
    return [range(a + 1, b) for a, b in zip([-1, *edges], [*edges, len(ids)], strict=True) if a + 1 < b]
