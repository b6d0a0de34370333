"""Mistral's `tekken.json`, through `mistral-common`."""

from functools import cached_property
from pathlib import Path

from inspector.core.case import AddedToken, Overrides
from inspector.core.engine import Encoded, Engine, Wrapping
from inspector.core.errors import LoadError
from inspector.core.files import parse_json, read_bytes
from inspector.engines.declared import Declared
from inspector.engines.spelling import byte_level_piece, spans_by_alignment
from inspector.engines.splitting import SplittingCodec

try:
    from mistral_common.tokens.tokenizers.base import SpecialTokenPolicy
    from mistral_common.tokens.tokenizers.tekken import Tekkenizer
except ImportError as error:
    raise LoadError("tekken.json needs mistral-common. Run `pip install 'mistral-common>=1.11.7'`.") from error

_NAMES = {"bos_token": "<s>", "eos_token": "</s>", "pad_token": "<pad>", "unk_token": "<unk>"}
_MOST_SPECIAL_TOKENS = 100_000
_NOTE = (
    "mistral-common inserts control tokens by id and never finds them in text. "
    "Here they are matched in the text, as a chat template needs."
)


class TekkenCodec(SplittingCodec):
    def __init__(self, tekken: Tekkenizer) -> None:
        super().__init__(tekken.n_words)
        self._tekken = tekken

    def encode_plain(self, text: str, *, is_first: bool) -> Encoded:
        try:
            ids = self._tekken.encode(text, bos=False, eos=False)
        except ValueError as error:
            raise LoadError(f"The tokenizer fails on this text: {error}.") from error
        return spans_by_alignment(text, ids, list(map(self.token_bytes, ids)))

    def piece(self, token: int) -> str | None:
        return byte_level_piece(self.token_bytes(token)) if 0 <= token < self.plain_size else None

    def token_id(self, piece: str) -> int | None:
        return self._ids.get(piece)

    def token_bytes(self, token: int) -> bytes:
        return self._tekken.id_to_byte_piece(token, SpecialTokenPolicy.KEEP)

    @cached_property
    def _ids(self) -> dict[str | None, int]:
        return {self.piece(token): token for token in range(self.plain_size)}


def read(path: Path, declared: Declared, overrides: Overrides) -> Engine:
    document = parse_json(read_bytes(path), path.name)
    try:
        # The library would make up that many.
        if document["config"]["default_num_special_tokens"] > _MOST_SPECIAL_TOKENS:
            raise ValueError("too many special tokens")
        tekken = Tekkenizer.from_file(path)
    except Exception as error:  # The library checks a file with assertions.
        raise LoadError(
            f"{path.name} is not a tekken.json that mistral-common can read ({type(error).__name__}). "
            "Update mistral-common, or download the file again."
        ) from error
    codec = TekkenCodec(tekken)
    texts = {codec.token_bytes(token).decode(): token for token in range(tekken.num_special_tokens)}
    return Engine(
        codec,
        "mistral-common",
        f"BPE, Tekken {tekken.version.value}",
        added={token: AddedToken(content=text, special=True) for text, token in texts.items()},
        special={name: text for name, text in _NAMES.items() if text in texts},
        wrapping=Wrapping((texts["<s>"],) if "<s>" in texts else ()),
        emits_unk=False,
        approximations=(_NOTE,),
    )
