"""The tokenizer in a GGUF, rebuilt with `sentencepiece` or `tokenizers` to give the ids that llama.cpp gives."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import tokenizers
from tokenizers import decoders, models, normalizers, pre_tokenizers

from inspector.core.case import AddedToken, Overrides
from inspector.core.engine import BYTE_PIECE, Engine, Wrapping
from inspector.core.errors import LoadError
from inspector.core.printable import quote
from inspector.engines.architecture import from_gguf
from inspector.engines.declared import Declared
from inspector.engines.gguf_header import chat_templates, read_metadata
from inspector.engines.gguf_markers import markers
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
# The start and end token of a byte-level vocabulary that declares none. No template means it, so it gets no name.
_BYTE_LEVEL_DEFAULT_ID = 11


@dataclass(frozen=True)
class _Vocabulary:
    pieces: list[str]
    types: list[int]
    named: Mapping[str, int]
    settings: Mapping[str, Any]
    """The keys under `tokenizer.ggml.`."""
    stops: tuple[int, ...]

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
    if model in ("gpt2", "gemma4") and "merges" not in settings and (model, settings.get("pre")) != ("gpt2", "kimi-k2"):
        raise LoadError(f"{path.name} has no merges, so llama.cpp refuses it too. Convert the model again.")
    try:
        vocabulary = _vocabulary(model, settings)
        engine = _BUILDERS[model](vocabulary)
        added = _added_tokens(vocabulary, metadata)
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
        stop_ids=vocabulary.stops or None,
        embedding_rows=len(vocabulary.pieces),
    )


def _vocabulary(model: str, settings: Mapping[str, Any]) -> _Vocabulary:
    # Both libraries want each piece once. Of equal pieces, llama.cpp finds the last.
    last = {piece: token for token, piece in enumerate(settings["tokens"])}
    pieces = [piece if piece and last[piece] == i else f"[EMPTY_{i}]" for i, piece in enumerate(settings["tokens"])]
    declared = {name: settings[key] for name, key in _ID_KEYS.items() if key in settings}
    named = {name: i for name, i in (_DEFAULT_IDS.get(model, {}) | declared).items() if 0 <= i < len(pieces)}
    ids = {piece: token for token, piece in enumerate(pieces)}
    found = markers(ids, settings, _used_id("eos_token", named, settings))
    types = list(settings.get("token_type") or [_NORMAL] * len(pieces))
    for token in found.controls | found.plain:
        types[token] = _NORMAL if token in found.plain else _CONTROL
    return _Vocabulary(pieces, types, named, settings, found.stops)


def _used_id(name: str, named: Mapping[str, int], settings: Mapping[str, Any]) -> int | None:
    has_default = settings["model"] == "gpt2" and len(settings["tokens"]) > _BYTE_LEVEL_DEFAULT_ID
    return named.get(name, _BYTE_LEVEL_DEFAULT_ID if has_default else None)


def _added_tokens(vocabulary: _Vocabulary, metadata: Mapping[str, Any]) -> dict[int, AddedToken]:
    # The file has no place for strip flags, so llama.cpp knows them by names.
    name = str(metadata.get("general.name", "")).lower()
    is_jina = vocabulary.settings.get("pre") in ("jina-v2-de", "jina-v2-es", "jina-v2-code")
    is_jina |= metadata.get("general.architecture") in ("nomic-bert-moe", "jina-bert-v3")
    is_phi3 = not is_jina and ("phi-3" in name or "phi3" in name)
    mask = "<mask>" if is_jina else "[MASK]" if "modern-bert" in name else None
    return {
        token: AddedToken(
            content=piece,
            special=kind != _USER_DEFINED,
            normalized=False,
            lstrip=piece == mask,
            rstrip=is_phi3 and piece not in ("<unk>", "<s>", "<|endoftext|>"),
        )
        for token, (piece, kind) in enumerate(zip(vocabulary.pieces, vocabulary.types, strict=True))
        if kind in (_UNKNOWN, _CONTROL, _USER_DEFINED)
    }


def _wrapping(vocabulary: _Vocabulary, *, bos: bool | Literal["always"], eos: bool = False) -> Wrapping:
    def side(name: str, default: bool | Literal["always"]) -> tuple[int, ...]:
        token = _used_id(name, vocabulary.named, vocabulary.settings)
        is_added = default == "always" or vocabulary.settings.get(f"add_{name}", default)
        return (token,) if is_added and token is not None else ()

    return Wrapping(side("bos_token", bos), side("eos_token", eos))


def _sentencepiece(vocabulary: _Vocabulary) -> Engine:
    from sentencepiece import SentencePieceProcessor

    from inspector.engines.sentencepiece_model import SentencePieceCodec
    from inspector.engines.sentencepiece_proto import BPE, UNIGRAM, ModelProto

    settings, unk = vocabulary.settings, vocabulary.named["unk_token"]
    is_unigram = settings["model"] == "t5"
    has_bytes = not is_unigram and vocabulary.ids.keys() >= {f"<0x{byte:02X}>" for byte in range(256)}
    proto = ModelProto()
    proto.trainer_spec.model_type = UNIGRAM if is_unigram else BPE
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


def _bpe(vocabulary: _Vocabulary) -> Engine:
    name = "gemma4" if vocabulary.settings["model"] == "gemma4" else vocabulary.settings.get("pre") or "default"
    rule, ids = GGUF_RULES.get(name, GGUF_RULES["gpt-2"]), vocabulary.ids
    options = {"ignore_merges": rule.takes_whole_words, "byte_fallback": rule.spelling != "bytes"}
    backend = tokenizers.Tokenizer(models.BPE(ids, _merges(vocabulary, ids), **options))
    stages: list[Any] = [pre_tokenizers.Split(tokenizers.Regex(pattern), "isolated") for pattern in rule.patterns]
    if rule.spelling == "bytes":
        stages.append(pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False))
        backend.decoder = decoders.ByteLevel()
    else:
        spaces = decoders.Replace(WORD_START, " ")
        backend.decoder = decoders.Sequence([spaces, decoders.ByteFallback(), decoders.Fuse()])
    if rule.spelling == "word starts":
        backend.normalizer = normalizers.Replace(" ", WORD_START)
    backend.pre_tokenizer = pre_tokenizers.Sequence(stages)
    wrapping = _wrapping(vocabulary, bos=rule.adds_bos)
    engine = replace(from_backend(backend), algorithm=f"BPE, split as {name}", wrapping=wrapping)
    # Under Gemma 4's rule, llama.cpp looks a run of line breaks up before it merges.
    runs = (piece for piece in ids if not piece.strip("\n")) if rule is GGUF_RULES["gemma4"] else ()
    if any(engine.codec.encode(run).ids != [ids[run]] for run in runs):
        return engine.noting("The ids are approximate: llama.cpp cuts some runs of line breaks otherwise.")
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


def _merges(vocabulary: _Vocabulary, ids: Mapping[str, int]) -> list[tuple[str, str]]:
    """Of equal merges the first counts, and a merge's left part can be a space."""
    cuts = ((merge, merge.find(" ", 1)) for merge in dict.fromkeys(vocabulary.settings.get("merges", ())))
    merges = ((merge[:at], merge[at + 1 :]) for merge, at in cuts if at > 0)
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


_BUILDERS = {"llama": _sentencepiece, "t5": _sentencepiece, "gpt2": _bpe, "gemma4": _bpe, "bert": _wordpiece}
