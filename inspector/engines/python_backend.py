"""A `transformers` tokenizer that encodes in Python code. It gives ids but no offsets, so spans are worked out."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from typing import Any, Literal

import tokenizers
from rapidfuzz.distance import Levenshtein

from inspector.core.case import AddedToken
from inspector.core.engine import Encoded, Engine, Wrapping
from inspector.core.errors import LoadError
from inspector.engines.declared import added_token
from inspector.engines.spelling import byte_level_bytes, byte_level_piece, sentencepiece_bytes, spans_by_alignment

_NOTE = "This tokenizer reports no character offsets. The ids are its own; their spans come from matching the text."
_SPELLINGS: list[Callable[[str], bytes]] = [
    sentencepiece_bytes,
    byte_level_bytes,
    lambda piece: piece.encode("latin-1", "replace"),
]
_SPELLING_PROBE = "a b é 中"


class PythonCodec:
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self.added = {
            token: added_token(flags.__getstate__()) for token, flags in tokenizer.added_tokens_decoder.items()
        }
        # Qwen's pieces are bytes.
        vocabulary = tokenizer.get_vocab().items()
        self._pieces = {i: byte_level_piece(piece) if isinstance(piece, bytes) else piece for piece, i in vocabulary}
        self._pieces |= {token: flags.content for token, flags in self.added.items()}
        self._ids = {piece: token for token, piece in self._pieces.items()}
        self.size: int = max(self._pieces, default=-1) + 1
        probe = [self.piece(token) or "" for token in self._ids_of(_SPELLING_PROBE)]
        self._spelling = min(
            _SPELLINGS, key=lambda way: Levenshtein.distance(b"".join(map(way, probe)), _SPELLING_PROBE.encode())
        )

    def encode(self, text: str) -> Encoded:
        ids = self._ids_of(text)
        return spans_by_alignment(text, ids, list(map(self._as_in_text, ids)))

    def decode(self, ids: Sequence[int]) -> str:
        known = [token for token in ids if self.piece(token) is not None]
        return str(self._tokenizer.decode(known, skip_special_tokens=False, clean_up_tokenization_spaces=False))

    def normalize(self, text: str) -> str:
        return text.lower() if getattr(self._tokenizer, "do_lower_case", False) else text

    def piece(self, token: int) -> str | None:
        if token in self._pieces or token < 0:
            return self._pieces.get(token)
        try:
            # Some classes leave their special tokens out of `get_vocab`.
            piece = self._tokenizer.convert_ids_to_tokens(token)
            return piece if isinstance(piece, str) and self._tokenizer.convert_tokens_to_ids(piece) == token else None
        except Exception:  # Each class refuses an unknown id in its own way.
            return None

    def token_id(self, piece: str) -> int | None:
        return self._ids.get(piece)

    def token_bytes(self, token: int) -> bytes:
        return self.added[token].content.encode() if token in self.added else self._spelling(self.piece(token) or "")

    def settings(self) -> Mapping[str, str]:
        return {}

    def with_added(self, added: Mapping[int, AddedToken], *, split_special: bool) -> "PythonCodec":
        changed = {token: flags for token, flags in added.items() if self.added.get(token) != flags}
        if not changed and split_special == self._tokenizer.split_special_tokens:
            return self
        tokens = {i: tokenizers.AddedToken(**flags.model_dump(exclude_none=True)) for i, flags in changed.items()}
        try:
            tokenizer = deepcopy(self._tokenizer)
            tokenizer.split_special_tokens = split_special
            tokenizer.add_tokens([token for _, token in sorted(tokens.items())])
        except Exception as error:  # The repo's code can raise anything.
            raise LoadError(f"{type(self._tokenizer).__name__} takes no further tokens: {error}.") from error
        codec = PythonCodec(tokenizer)
        if any(token not in codec.added for token in changed):
            raise LoadError(f"{type(tokenizer).__name__} numbers new tokens in its own way. Use the loader files.")
        return codec

    def _ids_of(self, text: str) -> list[int]:
        try:
            return list(self._tokenizer.encode(text, add_special_tokens=False, verbose=False))
        except Exception as error:  # The repo's code can raise anything.
            raise LoadError(f"{type(self._tokenizer).__name__} fails on this text: {error}.") from error

    def _as_in_text(self, token: int) -> bytes:
        data = self.token_bytes(token)
        return data if len(data) <= 2 else data.removeprefix(b"##").removesuffix(b"@@").removesuffix(b"</w>")


def from_python(tokenizer: Any) -> Engine:
    codec = PythonCodec(tokenizer)
    return Engine(
        codec,
        "transformers",
        "Python code",
        added=codec.added,
        wrapping=_wrapping(tokenizer),
        split_special=tokenizer.split_special_tokens,
        approximations=(_NOTE,),
    )


def _wrapping(tokenizer: Any) -> Wrapping:
    """Learns the automatic tokens by letting the tokenizer wrap ids that no vocabulary has."""
    if not hasattr(tokenizer, "build_inputs_with_special_tokens"):
        plain, wrapped = (tokenizer.encode("a", add_special_tokens=wraps) for wraps in (False, True))
        start = wrapped.index(plain[0])
        return Wrapping(tuple(wrapped[:start]), tuple(wrapped[start + len(plain) :]))
    sides: dict[int, Literal["A", "B"]] = {-1: "A", -2: "B"}
    single, pair = (
        tokenizer.build_inputs_with_special_tokens([-1]),
        tokenizer.build_inputs_with_special_tokens([-1], [-2]),
    )
    types = [*tokenizer.create_token_type_ids_from_sequences([-1], [-2]), *[0] * len(pair)]
    layout = tuple((sides.get(token, token), kind) for token, kind in zip(pair, types, strict=False))
    return Wrapping(tuple(single[: single.index(-1)]), tuple(single[single.index(-1) + 1 :]), layout)
