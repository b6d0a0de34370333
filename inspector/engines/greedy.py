"""`lpe:SOURCE`: another tokenizer with only its matching replaced, so that every difference is due to the matching."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from inspector.core.case import AddedToken
from inspector.core.engine import BYTE_PIECE, Codec, Encoded, Engine
from inspector.core.errors import LoadError
from inspector.engines.lpe import Lpe
from inspector.engines.spelling import spans_by_alignment
from inspector.engines.splitting import SplittingCodec
from inspector.engines.vocabs_txt import LIBRARY, TITLE


@dataclass(frozen=True, eq=False)
class GreedyCodec:
    """The real codec normalises and finds the added tokens. What lies between them is matched anew."""

    real: Codec
    lpe: Lpe
    added: Mapping[int, AddedToken]
    unk_id: int | None

    @property
    def size(self) -> int:
        return self.real.size

    def encode(self, text: str) -> Encoded:
        whole = Encoded([], [], [])
        tokens = zip(*self.real.encode(text), strict=True)
        for is_kept, grouped in groupby(tokens, key=lambda token: token[0] in self.added or token[0] == self.unk_id):
            run = Encoded(*map(list, zip(*grouped, strict=True)))
            for array, part in zip(whole, run if is_kept else self._matched(text, run), strict=True):
                array.extend(part)
        return whole

    def decode(self, ids: Sequence[int]) -> str:
        return self.real.decode(ids)

    def normalize(self, text: str) -> str:
        return self.real.normalize(text)

    def piece(self, token: int) -> str | None:
        return self.real.piece(token)

    def token_id(self, piece: str) -> int | None:
        return self.real.token_id(piece)

    def token_bytes(self, token: int) -> bytes:
        return self.real.token_bytes(token)

    def settings(self) -> Mapping[str, str]:
        return self.real.settings()

    def with_added(self, added: Mapping[int, AddedToken], *, split_special: bool) -> "GreedyCodec":
        return replace(self, real=self.real.with_added(added, split_special=split_special), added=added)

    def _matched(self, text: str, run: Encoded) -> Encoded:
        ids = self.lpe.encode(b"".join(map(self.real.token_bytes, run.ids)))
        if self.unk_id is None:
            ids = [token for token in ids if token != self.lpe.unk_token]
        start = run.starts[0]
        found = spans_by_alignment(text[start : run.ends[-1]], ids, list(map(self.lpe.decode, ids)))
        return Encoded(ids, [start + at for at in found.starts], [start + at for at in found.ends])


def greedy_over(real: Engine) -> Engine:
    codec = real.codec
    if b"".join(map(codec.token_bytes, codec.encode("a a").ids)).strip() != b"a a":
        raise LoadError(
            f"lpe: needs a byte-level or SentencePiece vocabulary, and this one is {real.algorithm}, "
            "whose pieces do not spell the spaces between words."
        )

    def pattern(token: int) -> bytes:
        piece = codec.piece(token)
        if piece is None or token in real.added or token in real.special_ids:
            return b""
        if isinstance(codec, SplittingCodec) and not codec.is_reachable(token):
            return b""
        return piece.encode() if BYTE_PIECE.fullmatch(piece) else codec.token_bytes(token)

    # The last, empty piece stands in where the vocabulary has no unknown token.
    lpe = Lpe([*map(pattern, range(codec.size)), b""], codec.size if real.unk_id is None else real.unk_id)
    engine = replace(
        real,
        codec=GreedyCodec(codec, lpe, real.added, real.unk_id),
        library=LIBRARY,
        algorithm=f"{TITLE}, in place of {real.algorithm}",
        title=TITLE,
    )
    return engine.noting("Greedy longest-prefix matching over the model's vocabulary: not the ids it was trained on.")
