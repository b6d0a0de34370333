"""The LPE engine in a lane, over a `vocabs.txt`."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Self

from inspector.core.case import AddedToken, Overrides
from inspector.core.engine import Encoded, Engine, Wrapping
from inspector.core.errors import InspectorError
from inspector.core.files import read_bytes
from inspector.core.printable import listing, quote
from inspector.engines.declared import Declared
from inspector.engines.lpe import BYTE_TOKEN, Lpe, quoted_lines, unescaped
from inspector.engines.spelling import spans_from_lengths
from inspector.engines.splitting import SplittingCodec

LIBRARY = "ahocorasick-rs"
TITLE = "longest-prefix matching (LPE)"
_USUAL_NAMES = {"bos_token": "<s>", "eos_token": "</s>", "pad_token": "<pad>"}
_CONTROL_PIECE = re.compile(rb"</?s>|<pad>|<\|\w+\|>")


class LpeCodec(SplittingCodec):
    def __init__(self, pieces: list[bytes]) -> None:
        super().__init__(len(pieces))
        self._lpe = self._matcher = Lpe(pieces)
        self._pieces = pieces

    def with_added(self, added: Mapping[int, AddedToken], *, split_special: bool) -> Self:
        codec = super().with_added(added, split_special=split_special)
        codec._matcher = self._lpe
        if split_special:
            # A special token is a piece too, and the greedy match would find it again.
            plain = (b"" if i in added and added[i].special else piece for i, piece in enumerate(self._pieces))
            codec._matcher = Lpe(plain)
        return codec

    def encode_plain(self, text: str, *, is_first: bool) -> Encoded:
        ids = self._matcher.encode(text)
        return spans_from_lengths(text, ids, map(self._lengths.__getitem__, ids))

    def piece(self, token: int) -> str | None:
        return self._pieces[token].decode(errors="backslashreplace") if 0 <= token < self.plain_size else None

    def token_id(self, piece: str) -> int | None:
        return self._ids.get(piece.encode())

    def token_bytes(self, token: int) -> bytes:
        return self._lpe.decode(token)

    @cached_property
    def _lengths(self) -> list[int]:
        """How many bytes of a text each token covers."""
        lengths = [1 if len(piece) == 6 and BYTE_TOKEN.fullmatch(piece) else len(piece) for piece in self._pieces]
        lengths[self._lpe.unk_token] = 1
        return lengths

    @cached_property
    def _ids(self) -> dict[bytes, int]:
        return {piece: token for token, piece in enumerate(self._pieces)}


def read(path: Path, declared: Declared, overrides: Overrides) -> Engine:
    pieces, has_escapes = _pieces(quoted_lines(read_bytes(path)), overrides.unescape)
    algorithm = f"{TITLE}, with escapes such as \\n {'read' if has_escapes else 'left as they are written'}"
    engine = Engine(LpeCodec(pieces), LIBRARY, algorithm, unk_id=0, title=TITLE if has_escapes else algorithm)
    return engine if declared.added else _with_guessed_specials(engine, pieces)


def _pieces(lines: list[bytes], unescape: bool | None) -> tuple[list[bytes], bool]:
    if unescape is not False:
        try:
            return unescaped(lines), True
        except InspectorError:
            if unescape:
                raise
    return [line[1:-1] for line in lines], False


def _with_guessed_specials(engine: Engine, pieces: list[bytes]) -> Engine:
    controls = {
        piece.decode(): token for token, piece in enumerate(pieces) if token and _CONTROL_PIECE.fullmatch(piece)
    }
    if not controls:
        return engine
    prefix = (controls["<s>"],) if "<s>" in controls else ()
    assumed = f"A vocabs.txt names no special tokens. Assumed from their spelling: {listing([*map(quote, controls)])}"
    return replace(
        engine,
        added={token: AddedToken(content=piece, special=True) for piece, token in controls.items()},
        special={name: piece for name, piece in _USUAL_NAMES.items() if piece in controls},
        wrapping=Wrapping(prefix),
        approximations=(assumed + ("; `<s>` starts each text." if prefix else "."),),
    )
