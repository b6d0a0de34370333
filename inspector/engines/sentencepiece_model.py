"""A SentencePiece model, through its own library."""

from collections.abc import Callable, Mapping
from pathlib import Path

from sentencepiece import SentencePieceProcessor, set_min_log_level

from inspector.core.case import Overrides
from inspector.core.engine import Encoded, Engine, digest
from inspector.core.errors import LoadError
from inspector.core.files import read_bytes
from inspector.engines.declared import Declared
from inspector.engines.sentencepiece_proto import ModelProto
from inspector.engines.spelling import sentencepiece_bytes
from inspector.engines.splitting import SplittingCodec

# The library would warn on standard error about pieces of published models, such as InternLM2's NUL.
set_min_log_level(2)

_NORMALIZER_SWITCHES = ("add_dummy_prefix", "remove_extra_whitespaces")
_ALGORITHMS = {1: "Unigram", 2: "BPE", 3: "words", 4: "characters"}


class SentencePieceCodec(SplittingCodec):
    def __init__(self, first: SentencePieceProcessor, later: SentencePieceProcessor) -> None:
        """`later` encodes the parts that follow an added token."""
        super().__init__(first.vocab_size())
        self._first, self._later = first, later
        self._is_byte: Callable[[int], bool] = first.is_byte

    def encode_plain(self, text: str, *, is_first: bool) -> Encoded:
        found = (self._first if is_first else self._later).encode(text, return_type="offset_mapping")
        ids = found["ids"]
        starts, ends = [start for start, _ in found["offsets"]], [end for _, end in found["offsets"]]
        # The library gives a character's span to its last byte only.
        for index in range(len(ids) - 2, -1, -1):
            if starts[index] == ends[index] and self._is_byte(ids[index]):
                ends[index] = ends[index + 1]
        return Encoded(ids, starts, ends)

    def normalize(self, text: str) -> str:
        return str(self._first.normalize(text))

    def decode_plain(self, ids: list[int]) -> str:
        return str(self._first.decode(ids))

    def settings(self) -> Mapping[str, str]:
        proto = ModelProto.FromString(self._first.serialized_model_proto())
        switches = {name: getattr(proto.normalizer_spec, name) for name in _NORMALIZER_SWITCHES}
        return {
            **{name: str(value).lower() for name, value in switches.items()},
            "legacy": str(self._later is self._first).lower(),
            "character map": digest(proto.normalizer_spec.precompiled_charsmap),
            "scores": digest([round(piece.score, 4) for piece in proto.pieces]),
        }

    def is_reachable(self, token: int) -> bool:
        return token < self.plain_size and not (self._first.is_control(token) or self._first.is_unused(token))

    def piece(self, token: int) -> str | None:
        return str(self._first.id_to_piece(token)) if 0 <= token < self.plain_size else None

    def token_id(self, piece: str) -> int | None:
        token: int = self._first.piece_to_id(piece)
        return token if self.piece(token) == piece else None

    def token_bytes(self, token: int) -> bytes:
        return sentencepiece_bytes(self._first.id_to_piece(token))


def read(path: Path, declared: Declared, overrides: Overrides) -> Engine:
    model = read_bytes(path)
    not_whole = f"{path.name} is not a complete SentencePiece model. If it was cut off, download it again."
    try:
        processor = SentencePieceProcessor(model_proto=model)
    except (RuntimeError, ValueError, OSError, IndexError) as error:
        if "null character" in str(error):
            raise LoadError(
                f"{path.name} has a NUL in a piece, which sentencepiece 0.2.2 refuses. Install 0.2.3 or later."
            ) from error
        raise LoadError(not_whole) from error
    proto = ModelProto.FromString(model)
    # The settings follow the pieces, and a file cut between two pieces still parses.
    if not (proto.HasField("trainer_spec") or proto.HasField("normalizer_spec")):
        raise LoadError(not_whole)
    later = processor
    if overrides.legacy is False:
        proto.normalizer_spec.add_dummy_prefix = False
        later = SentencePieceProcessor(model_proto=proto.SerializeToString())
    named = {"bos": processor.bos_id(), "eos": processor.eos_id(), "pad": processor.pad_id(), "unk": processor.unk_id()}
    return Engine(
        SentencePieceCodec(processor, later),
        "sentencepiece",
        f"SentencePiece {_ALGORITHMS[proto.trainer_spec.model_type]}",
        special={f"{name}_token": processor.id_to_piece(token) for name, token in named.items() if token >= 0},
        unk_id=processor.unk_id(),
    )
