"""`tiktoken`: a file of ranks, or an encoding by its name."""

import unicodedata
from base64 import b64decode
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import tiktoken

from inspector.core.case import AddedToken, Overrides
from inspector.core.engine import MOST_IDS, Encoded, Engine, Wrapping
from inspector.core.errors import LoadError, unknown_name
from inspector.core.files import read_text
from inspector.core.printable import count, listing, quote
from inspector.engines import split_rules
from inspector.engines.declared import Declared
from inspector.engines.spelling import byte_level_bytes, byte_level_piece, spans_by_alignment
from inspector.engines.splitting import SplittingCodec

_END = "<|endoftext|>"


@dataclass(frozen=True)
class _Family:
    """What a rank file leaves to its model's code."""

    name: str
    pattern: str
    specials: dict[int, str] = field(default_factory=dict)
    named: dict[str, str] = field(default_factory=dict)
    normal_form: Literal["NFC"] | None = None


_QWEN_SPECIALS = [_END, "<|im_start|>", "<|im_end|>", *(f"<|extra_{number}|>" for number in range(205))]
_LLAMA3_SPECIALS = {
    128000: "<|begin_of_text|>",
    128001: "<|end_of_text|>",
    128004: "<|finetune_right_pad_id|>",
    128006: "<|start_header_id|>",
    128007: "<|end_header_id|>",
    128008: "<|eom_id|>",
    128009: "<|eot_id|>",
    128010: "<|python_tag|>",
}
# Known by their number of ranks.
_FAMILIES = {
    151643: _Family("Qwen", split_rules.QWEN2, dict(enumerate(_QWEN_SPECIALS, 151643)), {"eos_token": _END}, "NFC"),
    128000: _Family(
        "Llama 3.1",
        split_rules.LLAMA3,
        _LLAMA3_SPECIALS,
        {"bos_token": "<|begin_of_text|>", "eos_token": "<|end_of_text|>"},
    ),
    50256: _Family("r50k_base", split_rules.GPT2, {50256: _END}, {"eos_token": _END}),
    50280: _Family("p50k_base", split_rules.GPT2, {50256: _END}, {"eos_token": _END}),
    100256: _Family("cl100k_base", split_rules.LLAMA3, {100257: _END}, {"eos_token": _END}),
    199998: _Family("o200k_base", split_rules.GPT4O, {199999: _END}, {"eos_token": _END}),
    200000: _Family("Llama 4", split_rules.GPT4O),
}


class TiktokenCodec(SplittingCodec):
    """Pieces are spelled as in other byte-level vocabularies."""

    def __init__(self, encoding: tiktoken.Encoding, normal_form: Literal["NFC"] | None = None) -> None:
        super().__init__(encoding.n_vocab)
        self._encoding, self._normal_form = encoding, normal_form

    def encode_plain(self, text: str, *, is_first: bool) -> Encoded:
        try:
            # Not encode_ordinary, which aborts where the split pattern gives up.
            ids = self._encoding.encode(self.normalize(text), disallowed_special=())
        except ValueError as error:
            raise LoadError(f"The tokenizer fails on this text: {error}.") from error
        return spans_by_alignment(text, ids, self._encoding.decode_tokens_bytes(ids))

    def normalize(self, text: str) -> str:
        return unicodedata.normalize(self._normal_form, text) if self._normal_form else text

    def piece(self, token: int) -> str | None:
        return byte_level_piece(self.token_bytes(token)) or None

    def token_id(self, piece: str) -> int | None:
        try:
            token = self._encoding.encode_single_token(byte_level_bytes(piece))
        except KeyError:
            return None
        return token if self.piece(token) == piece else None

    def token_bytes(self, token: int) -> bytes:
        try:
            return self._encoding.decode_single_token_bytes(token)
        except (KeyError, OverflowError):
            return b""


def read(path: Path, declared: Declared, overrides: Overrides) -> Engine:
    ranks = _ranks(path)
    family = _FAMILIES.get(len(ranks), _Family("cl100k_base", split_rules.LLAMA3))
    encoding = tiktoken.Encoding(path.name, pat_str=family.pattern, mergeable_ranks=ranks, special_tokens={})
    engine = Engine(TiktokenCodec(encoding, family.normal_form), "tiktoken", "BPE", emits_unk=False)
    if len(ranks) not in _FAMILIES:
        return engine.noting(
            f"The ids are approximate: the file holds no split pattern, and no known model has {len(ranks):,} ranks. "
            f"Assumed: the pattern of {family.name}. If the file was cut off, download it again."
        )
    assumed = (
        f"A rank file holds no split pattern and no special tokens. Assumed from its size: {family.name}'s pattern"
    )
    if declared.added or not family.specials:
        return engine.noting(f"{assumed}.")
    named = {name: text for name, text in family.named.items() if name not in declared.special}
    roles = "".join(f" {quote(text)} is the {name}." for name, text in named.items())
    starts = [token for token, text in family.specials.items() if text == family.named.get("bos_token")]
    specials = listing([*map(quote, family.specials.values())], 3)
    engine = replace(engine, added=_controls(family.specials), special=named, wrapping=Wrapping(tuple(starts)))
    return engine.noting(f"{assumed} and {count(len(family.specials), 'special token')}: {specials}.{roles}")


def read_named(name: str) -> Engine:
    """Only the library's own list can be named, so no text that a user types becomes a path or an address."""
    known = tiktoken.list_encoding_names()
    try:
        name = name if name in known else tiktoken.encoding_name_for_model(name)
    except KeyError:
        raise LoadError(unknown_name("tiktoken encoding", name, known)) from None
    try:
        encoding = tiktoken.get_encoding(name)
    except (OSError, ValueError) as error:
        raise LoadError(
            f"tiktoken could not download {name} from OpenAI. Offline, give a rank file, or set TIKTOKEN_CACHE_DIR."
        ) from error
    # Of two names for one id, the shorter is the one in use.
    names = sorted(encoding.special_tokens_set, key=len, reverse=True)
    added = _controls({encoding.encode_single_token(text): text for text in names})
    codec = TiktokenCodec(encoding).with_added(added, split_special=False)
    return Engine(codec, "tiktoken", f"BPE, {name}", added, {"eos_token": _END} if _END in names else {})


def _controls(specials: dict[int, str]) -> dict[int, AddedToken]:
    return {token: AddedToken(content=text, special=True) for token, text in specials.items()}


def _ranks(path: Path) -> dict[bytes, int]:
    """The library's reader keeps a copy by path, and would go on giving a file's old content."""
    ranks: dict[bytes, int] = {}
    seen = set()
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if not line.strip():
            continue
        try:
            piece, written = line.split()
            rank = ranks[b64decode(piece, validate=True)] = int(written)
        except ValueError:
            rank = -1
        if rank in seen or not 0 <= rank < MOST_IDS:
            raise LoadError(
                f"Line {number} of {path.name} is not a piece in base64 and a new rank. "
                "If the file was cut off, download it again."
            )
        seen.add(rank)
    if not all(bytes([byte]) in ranks for byte in range(256)):
        raise LoadError(f"{path.name} lacks some of the 256 single bytes. If it was cut off, download it again.")
    return ranks
