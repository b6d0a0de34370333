"""How vocabularies spell bytes, and how byte positions become character spans."""

from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from operator import itemgetter, sub

from inspector.core.engine import BYTE_PIECE, Encoded, Spelt

WORD_START = "▁"
_WINDOW_BYTES = 4096
_BEGINS_CHARACTER = bytes(byte & 0xC0 != 0x80 for byte in range(256))

# Byte-level vocabularies keep printable Latin-1 bytes as they are and move the others, in order, past U+00FF.
_KEPT = [byte for byte in range(256) if chr(byte).isprintable() and byte != 0x20]
_MOVED = sorted(set(range(256)) - set(_KEPT))
BYTE_OF_LETTER = {chr(byte): byte for byte in _KEPT} | {chr(256 + rank): byte for rank, byte in enumerate(_MOVED)}
_LETTER_OF_BYTE = {byte: letter for letter, byte in BYTE_OF_LETTER.items()}


def byte_level_piece(data: bytes) -> str:
    """byte_level_piece(b" a") == "Ġa" """
    return data.decode("latin-1").translate(_LETTER_OF_BYTE)


def byte_level_bytes(piece: str) -> bytes:
    """byte_level_bytes("Ġa") == b" a" """
    try:
        return bytes(map(BYTE_OF_LETTER.__getitem__, piece))
    except KeyError:
        return piece.encode()


def sentencepiece_bytes(piece: str) -> bytes:
    """sentencepiece_bytes("▁a") == b" a", and a byte token gives its byte."""
    byte = BYTE_PIECE.fullmatch(piece)
    return bytes.fromhex(byte[1]) if byte else piece.replace(WORD_START, " ").encode()


def spans_from_lengths(text: str, ids: list[int], byte_lengths: Iterable[int]) -> Encoded:
    """For tokens that cover the UTF-8 bytes of `text` one after the other."""
    edges = list(accumulate(byte_lengths, initial=0))
    if text.isascii():
        return Encoded(ids, edges[:-1], edges[1:])
    begun = _characters_begun(text.encode())
    ends = [begun[edge] for edge in edges[1:]]
    starts = [
        begun[edge + 1] - 1 if edge < after else end for edge, after, end in zip(edges, edges[1:], ends, strict=False)
    ]
    return Encoded(ids, starts, ends)


class SpanTable:
    """Gives what `spans_from_lengths` does, with no work for each byte. It fills with use."""

    def __init__(self, size: int, token_bytes: Callable[[int], bytes]) -> None:
        self._token_bytes = token_bytes
        self._pieces: list[bytes | None] = [None] * size
        self._characters_begun = [0] * size
        self._starts_inside = bytearray(size)

    def spans(self, text: str, ids: list[int]) -> Spelt | None:
        """None unless the tokens' bytes are the text's."""
        of_ids = itemgetter(*ids) if len(ids) > 1 else lambda table: [table[token] for token in ids]
        try:
            spelt = b"".join(of_ids(self._pieces))
        except TypeError:
            self._learn([token for token in {*ids} if self._pieces[token] is None])
            spelt = b"".join(of_ids(self._pieces))
        if spelt != text.encode():
            return None
        edges = [*accumulate(of_ids(self._characters_begun), initial=0)]
        starts = edges[:-1] if text.isascii() else [*map(sub, edges, of_ids(self._starts_inside))]
        return Spelt(ids, starts, edges[1:])

    def _learn(self, ids: list[int]) -> None:
        for token in ids:
            begins = (piece := self._token_bytes(token)).translate(_BEGINS_CHARACTER)
            self._characters_begun[token], self._starts_inside[token] = sum(begins), begins.startswith(b"\0")
            # Last, since another thread takes it as the sign that the token is known.
            self._pieces[token] = piece


def spans_by_alignment(text: str, ids: list[int], pieces: Sequence[bytes]) -> Encoded:
    """For tokens whose bytes may differ from those of `text`, as after a normaliser: the closest fit."""
    data, joined = text.encode(), b"".join(pieces)
    if joined == data:
        return spans_from_lengths(text, ids, map(len, pieces))
    firsts, lasts = _byte_spans(joined.lower(), data.lower())
    begun = _characters_begun(data)
    holder = [*(count - 1 for count in begun[1:]), len(text)]
    encoded, at, end = Encoded(ids, [], []), 0, 0
    for piece in pieces:
        start, end = (firsts[at], lasts[at + len(piece) - 1]) if piece else (end, end)
        encoded.starts.append(holder[start])
        encoded.ends.append(begun[end])
        at += len(piece)
    return encoded


def _characters_begun(data: bytes) -> list[int]:
    """Before each byte, and after the last."""
    return list(accumulate(data.translate(_BEGINS_CHARACTER), initial=0))


def _byte_spans(changed: bytes, original: bytes) -> tuple[list[int], list[int]]:
    """For each byte of `changed`, the bytes of `original` that it stands for: one, or none if it was inserted.

    Aligning all at once would take quadratic time, so windows are aligned and the first half of each is kept.
    """
    from rapidfuzz.distance import Levenshtein

    firsts: list[int] = []
    lasts: list[int] = []
    used = 0
    while (done := len(firsts)) < len(changed):
        window = changed[done : done + _WINDOW_BYTES]
        is_last = done + _WINDOW_BYTES >= len(changed)
        # The window of the original is as long as the rest of both suggests.
        width = len(original) if is_last else len(window) * (len(original) - used) // (len(changed) - done)
        for block in Levenshtein.opcodes(window, original[used : used + width]):
            start, length = used + block.dest_start, block.src_end - block.src_start
            firsts += [start] * length if block.tag == "delete" else range(start, start + length)
            lasts += [start] * length if block.tag == "delete" else range(start + 1, start + length + 1)
        if not is_last:
            del firsts[done + _WINDOW_BYTES // 2 :], lasts[done + _WINDOW_BYTES // 2 :]
        used = lasts[-1]
    return firsts, lasts
