"""Longest Prefix Encoding: at each position, the longest vocabulary piece that matches."""

import codecs
import json
import os
import re
from array import array
from collections.abc import Iterable, Mapping
from itertools import accumulate
from typing import Self

from ahocorasick_rs import BytesAhoCorasick, Implementation, MatchKind

from inspector.core.errors import InspectorError

BYTE_TOKEN = re.compile(rb"<0x([0-9a-fA-F]{2})>")
_QUOTE = ord('"')
# So much text is looked up piece by piece in less time than an automaton takes to build.
_FEW_BYTES = 500
_Automaton = tuple[BytesAhoCorasick, bool]


class Lpe:
    """A greedy tokenizer over UTF-8 bytes.

    A byte that starts no piece becomes its `<0xNN>` token, or `unk` where the vocabulary has none. Those tokens never
    match as text, nor does an empty piece. Of duplicate pieces the last wins.

    >>> Lpe([b"<unk>", b"a", b"ab", b"<0x63>"]).encode("abacd")
    [2, 1, 3, 0]
    """

    def __init__(self, pieces: Iterable[bytes], unk: int = 0) -> None:
        stored = list(pieces)
        if not 0 <= unk < len(stored):
            raise InspectorError(f"unk is {unk}, but the vocabulary has {len(stored)} pieces. Give the id of one.")
        for token, piece in enumerate(stored) if {*map(type, stored)} != {bytes} else ():
            if not isinstance(piece, bytes):
                raise InspectorError(f"Piece {token} is {type(piece).__name__}, not bytes. Encode it as UTF-8.")
        byte_tokens, as_text = {}, [*stored]
        for token in [token for token, piece in enumerate(stored) if len(piece) == 6]:
            if byte := BYTE_TOKEN.fullmatch(stored[token]):
                stored[token], as_text[token] = bytes([int(byte[1], 16)]), b""
                byte_tokens[stored[token]] = token
        as_text[unk] = b""
        tokens = byte_tokens | dict(zip(as_text, range(len(stored)), strict=True))
        del tokens[b""]
        self._unk = unk
        self._buffer = b"".join(stored)
        self._offsets = array("Q", accumulate(map(len, stored), initial=0))
        self._matcher: dict[bytes, int] | _Automaton = tokens
        self._bytes_looked_up = 0

    @classmethod
    def from_vocabs_txt(cls, data: bytes, *, unescape: bool = False) -> Self:
        """One double-quoted piece per line; `unk` is 0. Only the outer quotes go, unless `unescape` reads JSON."""
        lines = quoted_lines(data)
        return cls(unescaped(lines) if unescape else [line[1:-1] for line in lines])

    @property
    def unk_token(self) -> int:
        return self._unk

    @property
    def vocab_size(self) -> int:
        return len(self._offsets) - 1

    def encode(self, text: str | bytes) -> list[int]:
        try:
            data = text.encode() if isinstance(text, str) else text
        except UnicodeEncodeError as error:
            raise InspectorError(f"The text has half a surrogate pair at position {error.start}. Remove it.") from error
        if isinstance(matcher := self._matcher, dict):
            self._bytes_looked_up += len(data)
            if self._bytes_looked_up <= _FEW_BYTES:
                return _looked_up(bytes(data), matcher, self._unk)
            matcher = self._matcher = _automaton(matcher, self.vocab_size)
        automaton, has_unknown_bytes = matcher
        tokens = [pattern for pattern, _, _ in automaton.find_matches_as_indexes(data)]
        if has_unknown_bytes:
            size, unk = self.vocab_size, self._unk
            return [token if token < size else unk for token in tokens]
        return tokens

    def decode(self, token: int) -> bytes:
        if not 0 <= token < self.vocab_size:
            raise InspectorError(f"There is no token {token}: ids run from 0 to {self.vocab_size - 1}.")
        return self._buffer[self._offsets[token] : self._offsets[token + 1]]


def _looked_up(data: bytes, tokens: Mapping[bytes, int], unk: int) -> list[int]:
    ids = []
    while data:
        length = next((length for length in range(len(data), 1, -1) if data[:length] in tokens), 1)
        ids.append(tokens.get(data[:length], unk))
        data = data[length:]
    return ids


def _automaton(tokens: Mapping[bytes, int], size: int) -> _Automaton:
    """A pattern's index is its token, since looking one up for each match costs a sixth of the time.

    A token that never matches holds its place with 128 random bits. The bytes that have no token come last, so that
    the matches leave no gap; the flag says whether there are any.
    """
    placed, never = [b""] * size, os.urandom(16)
    for piece, token in tokens.items():
        placed[token] = piece
    unknown = [bytes([byte]) for byte in range(256) if bytes([byte]) not in tokens]
    patterns = [piece or never + token.to_bytes(4) for token, piece in enumerate(placed)] + unknown
    return BytesAhoCorasick(patterns, MatchKind.LeftmostLongest, Implementation.ContiguousNFA), bool(unknown)


def quoted_lines(data: bytes) -> list[bytes]:
    # Not splitlines(): a lone CR may be a piece.
    lines = [line.strip(b" \t\r") for line in data.removeprefix(codecs.BOM_UTF8).rstrip().split(b"\n")]
    if lines == [b""]:
        raise InspectorError("The vocabulary is empty. It needs one double-quoted piece per line.")
    if len(lines) == 1 and b'"\r"' in lines[0][1:-1]:
        raise InspectorError("The vocabulary's lines end in a lone carriage return. Save it with LF or CRLF line ends.")
    for number, line in enumerate(lines, 1):
        if len(line) < 2 or not line[0] == line[-1] == _QUOTE:
            found = f"is {line[:40].decode(errors='replace')!r}" if line else "is blank, and ids are line numbers"
            raise InspectorError(f"Vocabulary line {number} {found}. Each line must be one double-quoted UTF-8 piece.")
    return lines


def unescaped(lines: list[bytes]) -> list[bytes]:
    if (pieces := _json_strings(lines)) is not None:
        return pieces
    number, line = next((number, line) for number, line in enumerate(lines, 1) if _json_strings([line]) is None)
    raise InspectorError(
        f"Vocabulary line {number} is not a valid JSON string: {line[:40].decode(errors='replace')!r}. "
        "Mend it, or turn unescape off."
    )


def _json_strings(lines: list[bytes]) -> list[bytes] | None:
    try:
        # No JSON string holds a raw line end, so two lines cannot become one piece.
        pieces = [*map(str.encode, json.loads((b"[" + b",\n".join(lines) + b"]").decode()))]
    except (ValueError, TypeError, RecursionError):
        return None
    return pieces if len(pieces) == len(lines) else None
