"""Two ways to the same greedy ids. Making Python objects for the matches costs more than finding them."""

import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import cast

from ahocorasick_rs import AhoCorasick, BytesAhoCorasick, Implementation, MatchKind

Matcher = Callable[[str | bytes], list[int]]
_HIGH_BYTES = [bytes([byte]) for byte in range(128, 256)]


def matcher(tokens: Mapping[bytes, int], size: int, unk: int) -> Matcher:
    """`tokens` are the pieces that match, with ids below `size`. Half a surrogate pair raises `UnicodeEncodeError`."""
    whole = {**{bytes([byte]): unk for byte in range(128)}, **tokens}
    high = [whole.pop(byte, unk) for byte in _HIGH_BYTES]
    with suppress(UnicodeDecodeError):
        pieces = [*map(_Piece, map(bytes.decode, whole))]
        characters = {piece for piece in pieces if len(piece) == 1}
        if characters.issuperset("".join(pieces)):
            for piece, token in zip(pieces, whole.values(), strict=True):
                piece.token = token
            return _ByCharacters(pieces, characters, high).encode
    return _ByBytes(tokens, size, unk).encode


class _Piece(str):
    """The library hands back the very objects that it was given, so a match needs no new object and no look-up."""

    __slots__ = ("token",)
    token: int


class _ByCharacters:
    """For pieces made of characters that are pieces too. Any other character parts the text, and becomes its bytes."""

    def __init__(self, pieces: list[_Piece], characters: set[_Piece], high_byte_tokens: list[int]) -> None:
        self._high = high_byte_tokens
        self._split = re.compile(f"([^{re.escape(''.join(sorted(characters)))}])").split
        automaton = AhoCorasick([*pieces], MatchKind.LeftmostLongest, True, Implementation.ContiguousNFA)
        self._find = cast("Callable[[str], list[_Piece]]", automaton.find_matches_as_strings)

    def encode(self, text: str | bytes) -> list[int]:
        whole = text if isinstance(text, str) else text.decode(errors="surrogateescape")
        first, *rest = (whole,) if whole.isascii() else self._split(whole)
        ids = [piece.token for piece in self._find(first)]
        if rest and isinstance(text, str):
            text.encode()  # Only bytes that were given as such may stand alone.
        for other, known in zip(rest[::2], rest[1::2], strict=True):
            ids += [self._high[byte - 128] for byte in other.encode(errors="surrogateescape")]
            ids += [piece.token for piece in self._find(known)]
        return ids


class _ByBytes:
    """A pattern's index is its token, since looking one up for each match costs a sixth of the time.

    A token that never matches holds its place with 128 random bits. The bytes that have no token come last, so that
    the matches leave no gap.
    """

    def __init__(self, tokens: Mapping[bytes, int], size: int, unk: int) -> None:
        placed, never = [b""] * size, os.urandom(16)
        for piece, token in tokens.items():
            placed[token] = piece
        unknown = [bytes([byte]) for byte in range(256) if bytes([byte]) not in tokens]
        patterns = [piece or never + token.to_bytes(4) for token, piece in enumerate(placed)] + unknown
        self._size, self._unk, self._has_unknown_bytes = size, unk, bool(unknown)
        self._automaton = BytesAhoCorasick(patterns, MatchKind.LeftmostLongest, Implementation.ContiguousNFA)

    def encode(self, text: str | bytes) -> list[int]:
        data = text.encode() if isinstance(text, str) else text
        tokens = [pattern for pattern, _, _ in self._automaton.find_matches_as_indexes(data)]
        if self._has_unknown_bytes:
            size, unk = self._size, self._unk
            return [token if token < size else unk for token in tokens]
        return tokens
