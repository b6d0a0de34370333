"""The tokenizer in a GGUF, rebuilt with `sentencepiece` or `tokenizers` to give the ids that llama.cpp gives."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import tokenizers
from tokenizers import decoders, models, normalizers, pre_tokenizers

from inspector.core.case import AddedToken, Overrides
from inspector.core.engine import BYTE_PIECE, Engine, Wrapping
from inspector.core.errors import LoadError
from inspector.core.printable import quote
from inspector.engines.architecture import from_gguf
from inspector.engines.declared import Declared
from inspector.engines.gguf_header import chat_templates, read_metadata
from inspector.engines.spelling import WORD_START
from inspector.engines.split_rules import GGUF_RULES
from inspector.engines.tokenizers_backend import from_backend

# Token types, numbered as in SentencePiece.
_NORMAL, _UNKNOWN, _CONTROL, _USER_DEFINED, _BYTE = 1, 2, 3, 4, 6
_ID_KEYS = {
    "bos_token": "bos_token_id",
    "eos_token": "eos_token_id",
    "unk_token": "unknown_token_id",
    "pad_token": "padding_token_id",
    "sep_token": "seperator_token_id",  # The format's own spelling.
    "cls_token": "cls_token_id",
    "mask_token": "mask_token_id",
}
_DEFAULT_IDS = {
    "llama": {"unk_token": 0, "bos_token": 1, "eos_token": 2},
    "t5": {"pad_token": 0, "eos_token": 1, "unk_token": 2},
    "bert": {"pad_token": 0, "unk_token": 100, "cls_token": 101, "sep_token": 102, "mask_token": 103},
}
# llama.cpp treats these as control tokens and stops at them, whatever the file declares.
_STOPS_BY_SPELLING = frozenset(
    {"<|eot_id|>", "<|eom_id|>", "<|eot|>", "<|im_end|>", "<|end|>", "<|return|>", "<|call|>", "<|endoftext|>", "</s>"}
    | {"<|end_of_text|>", "<end_of_turn>", "<turn|>", "<eos>", "<EOT>", "[EOT]", "[EOS]", "<｜end▁of▁sentence｜>"}
)


@dataclass(frozen=True)
class _Vocabulary:
    pieces: list[str]
    types: list[int]
    named: Mapping[str, int]
    settings: Mapping[str, Any]
    """The keys under `tokenizer.ggml.`."""

    @property
    def ids(self) -> dict[str, int]:
        return {piece: token for token, piece in enumerate(self.pieces)}


def read(path: Path, declared: Declared, overrides: Overrides) -> Engine:
    metadata = read_metadata(path)
    settings = {key.removeprefix("tokenizer.ggml."): value for key, value in metadata.items()}
    if not settings.get("tokens"):
        raise LoadError(f"{path.name} holds no vocabulary. Give the language model's GGUF, or its first part.")
    model = str(settings.get("model"))
    if model not in _BUILDERS:
        raise LoadError(
            f"{path.name} has a vocabulary of the type {quote(model)}, which cannot be read from a GGUF. "
            "Give the model's original tokenizer files."
        )
    try:
        vocabulary = _vocabulary(model, settings)
        engine = _BUILDERS[model](vocabulary)
        added = _added_tokens(vocabulary, str(metadata.get("general.name", "")))
        codec = engine.codec.with_added(added, split_special=False)
    except Exception as error:  # A value of any type can stand under any key, and the libraries raise nothing narrow.
        raise LoadError(f"The vocabulary in {path.name} is damaged ({error}). Convert the model again.") from error
    return replace(
        from_gguf(metadata).laid_over(engine),
        codec=codec,
        algorithm=f"GGUF, {engine.algorithm}",
        added=added,
        special={name: vocabulary.pieces[token] for name, token in vocabulary.named.items()},
        templates=chat_templates(metadata),
        stop_ids=_stop_ids(vocabulary) or None,
        embedding_rows=len(vocabulary.pieces),
    )


def _vocabulary(model: str, settings: Mapping[str, Any]) -> _Vocabulary:
    # Both libraries want each piece once. Of equal pieces, llama.cpp finds the last.
    last = {piece: token for token, piece in enumerate(settings["tokens"])}
    pieces = [piece if piece and last[piece] == i else f"[EMPTY_{i}]" for i, piece in enumerate(settings["tokens"])]
    declared = {name: settings[key] for name, key in _ID_KEYS.items() if key in settings}
    named = {name: i for name, i in (_DEFAULT_IDS.get(model, {}) | declared).items() if 0 <= i < len(pieces)}
    return _Vocabulary(pieces, settings.get("token_type") or [_NORMAL] * len(pieces), named, settings)


def _added_tokens(vocabulary: _Vocabulary, model_name: str) -> dict[int, AddedToken]:
    # The file has no place for strip flags, so llama.cpp knows Phi-3's by the model's name.
    strips = "phi-3" in model_name.lower() or "phi3" in model_name.lower()
    return {
        token: AddedToken(
            content=piece,
            special=kind != _USER_DEFINED or piece in _STOPS_BY_SPELLING,
            normalized=False,
            rstrip=strips and piece not in ("<unk>", "<s>", "<|endoftext|>"),
        )
        for token, (piece, kind) in enumerate(zip(vocabulary.pieces, vocabulary.types, strict=True))
        if kind in (_UNKNOWN, _CONTROL, _USER_DEFINED) or piece in _STOPS_BY_SPELLING
    }


def _stop_ids(vocabulary: _Vocabulary) -> tuple[int, ...]:
    spelt = {piece: token for token, piece in enumerate(vocabulary.pieces) if piece in _STOPS_BY_SPELLING}
    if {"<|return|>", "<|call|>"} <= spelt.keys():
        spelt.pop("<|end|>", None)  # In gpt-oss it ends one message of a reply that goes on.
    declared = [vocabulary.named.get("eos_token"), *map(vocabulary.settings.get, ("eot_token_id", "eom_token_id"))]
    return tuple(dict.fromkeys(token for token in (*declared, *spelt.values()) if isinstance(token, int)))


def _wrapping(vocabulary: _Vocabulary, *, bos: bool, eos: bool = False) -> Wrapping:
    def side(name: str, default: bool) -> tuple[int, ...]:
        is_added = vocabulary.settings.get(f"add_{name}", default) and name in vocabulary.named
        return (vocabulary.named[name],) if is_added else ()

    return Wrapping(side("bos_token", bos), side("eos_token", eos))


def _sentencepiece(vocabulary: _Vocabulary) -> Engine:
    from sentencepiece import SentencePieceProcessor, sentencepiece_model_pb2

    from inspector.engines.sentencepiece_model import SentencePieceCodec

    settings, unk = vocabulary.settings, vocabulary.named["unk_token"]
    is_unigram = settings["model"] == "t5"
    has_bytes = not is_unigram and vocabulary.ids.keys() >= {f"<0x{byte:02X}>" for byte in range(256)}
    proto = sentencepiece_model_pb2.ModelProto()  # type: ignore[attr-defined]
    proto.trainer_spec.model_type = proto.trainer_spec.UNIGRAM if is_unigram else proto.trainer_spec.BPE
    proto.trainer_spec.byte_fallback = has_bytes
    proto.normalizer_spec.add_dummy_prefix = settings.get("add_space_prefix", not is_unigram)
    proto.normalizer_spec.remove_extra_whitespaces = is_unigram and settings.get("remove_extra_whitespaces", False)
    proto.normalizer_spec.precompiled_charsmap = bytes(byte % 256 for byte in settings.get("precompiled_charsmap", ()))
    scores = settings.get("scores") or [0.0] * len(vocabulary.pieces)
    for token, (piece, score, given) in enumerate(zip(vocabulary.pieces, scores, vocabulary.types, strict=True)):
        kind = _CONTROL if given in (_CONTROL, _UNKNOWN) else _NORMAL
        if token == unk:
            kind = _UNKNOWN
        elif has_bytes and BYTE_PIECE.fullmatch(piece) and piece[3:5] == piece[3:5].upper():
            kind = _BYTE
        proto.pieces.add(piece=piece.replace("\0", "[NUL]"), score=score, type=kind)
    processor = SentencePieceProcessor(model_proto=proto.SerializeToString())
    return Engine(
        SentencePieceCodec(processor, processor),
        "sentencepiece",
        "Unigram" if is_unigram else "SentencePiece BPE",
        unk_id=unk,
        wrapping=_wrapping(vocabulary, bos=not is_unigram, eos=is_unigram),
    )


def _byte_level(vocabulary: _Vocabulary) -> Engine:
    name = vocabulary.settings.get("pre") or "default"
    rule = GGUF_RULES.get(name, GGUF_RULES["gpt-2"])
    ids = vocabulary.ids
    backend = tokenizers.Tokenizer(models.BPE(ids, _merges(vocabulary, ids), ignore_merges=rule.takes_whole_words))
    splits = [pre_tokenizers.Split(tokenizers.Regex(pattern), "isolated") for pattern in rule.patterns]
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    backend.pre_tokenizer = pre_tokenizers.Sequence([*splits, to_bytes])
    backend.decoder = decoders.ByteLevel()
    wrapping = _wrapping(vocabulary, bos=rule.adds_bos)
    engine = replace(from_backend(backend), algorithm=f"BPE, split as {name}", wrapping=wrapping)
    if name not in GGUF_RULES:
        return replace(engine, algorithm="BPE").noting(
            f"The ids are approximate: the split rule {quote(name)} is unknown, and GPT-2's stands in."
        )
    if name == "default":
        return engine.noting(
            "The ids are approximate: this GGUF names no split rule, so llama.cpp's fallback is used, "
            "which the model was not trained with."
        )
    return engine


def _gemma4(vocabulary: _Vocabulary) -> Engine:
    ids = vocabulary.ids
    backend = tokenizers.Tokenizer(models.BPE(ids, _merges(vocabulary, ids), byte_fallback=True))
    backend.normalizer = normalizers.Replace(" ", WORD_START)
    backend.pre_tokenizer = pre_tokenizers.Split(tokenizers.Regex(r"\n+"), "isolated")
    backend.decoder = decoders.Sequence([decoders.Replace(WORD_START, " "), decoders.ByteFallback(), decoders.Fuse()])
    engine = replace(from_backend(backend), wrapping=_wrapping(vocabulary, bos=True))
    return engine.noting("The ids are approximate: llama.cpp may cut long runs of line breaks otherwise.")


def _merges(vocabulary: _Vocabulary, ids: Mapping[str, int]) -> list[tuple[str, str]]:
    merges = (merge.partition(" ")[::2] for merge in vocabulary.settings["merges"])
    return [(left, right) for left, right in merges if left in ids and right in ids and left + right in ids]


def _wordpiece(vocabulary: _Vocabulary) -> Engine:
    """A GGUF marks the pieces that start a word, where BERT marks those that go on with one."""

    def as_in_bert(piece: str, kind: int) -> str:
        if kind != _NORMAL or (piece.startswith("[") and piece.endswith("]")):
            return piece
        return piece[1:] if piece.startswith(WORD_START) and len(piece) > 1 else f"##{piece}"

    pieces, named = list(map(as_in_bert, vocabulary.pieces, vocabulary.types)), vocabulary.named
    ids = {piece: token for token, piece in enumerate(pieces)}
    backend = tokenizers.Tokenizer(models.WordPiece(ids, unk_token=pieces[named["unk_token"]]))
    lowercase = vocabulary.settings.get("normalizer.lowercase", True)
    strip_accents = vocabulary.settings.get("normalizer.strip_accents", lowercase)
    backend.normalizer = normalizers.BertNormalizer(lowercase=lowercase, strip_accents=strip_accents)
    backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    backend.decoder = decoders.WordPiece(cleanup=False)
    start, end = named.get("bos_token", named.get("cls_token", 0)), named["sep_token"]
    wrapping = Wrapping((start,), (end,), ((start, 0), ("A", 0), (end, 0), ("B", 1), (end, 1)))
    engine = replace(from_backend(backend), wrapping=wrapping)
    return engine.noting("Hangul and combining marks are normalised as in BERT; llama.cpp gives other ids for them.")


_BUILDERS = {"llama": _sentencepiece, "t5": _sentencepiece, "gpt2": _byte_level, "gemma4": _gemma4, "bert": _wordpiece}
