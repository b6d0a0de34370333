"""A `tokenizers` pipeline: a `tokenizer.json` as written, or the one that `AutoTokenizer` built."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, Literal

import tokenizers

from inspector.core.case import AddedToken, Overrides
from inspector.core.engine import MOST_IDS, Encoded, Engine, Wrapping, digest
from inspector.core.errors import LoadError
from inspector.core.files import read_text
from inspector.engines.declared import Declared, added_token
from inspector.engines.known_words import KnownWords, encodes_words_apart, library_ids
from inspector.engines.pipeline_json import parsed, with_same_model, written
from inspector.engines.spelling import BYTE_OF_LETTER, WORD_START, SpanTable, byte_level_bytes, sentencepiece_bytes


class TokenizersCodec:
    def __init__(
        self, backend: tokenizers.Tokenizer, renumbered: Mapping[int, int] | None = None, size: int = 0
    ) -> None:
        """`renumbered` maps the backend's ids to declared ones, because the library allows no gap between ids."""
        self._backend = backend
        self.lender: TokenizersCodec | None = None
        """The codec whose model this one shares."""
        self._outer_ids = renumbered or {}
        self._inner_ids = {outer: inner for inner, outer in self._outer_ids.items()}
        self._is_byte_level = _is_byte_level(backend)
        self._lone_word_start = None if self._is_byte_level else backend.token_to_id(WORD_START)
        lacking = (byte for letter, byte in BYTE_OF_LETTER.items() if backend.token_to_id(letter) is None)
        self._lacking_bytes = bytes(lacking) if self._is_byte_level else b""
        self.size: int = size or max(chain(backend.get_vocab().values(), self._inner_ids), default=-1) + 1
        if self.size > MOST_IDS:
            raise LoadError(f"The vocabulary has the id {self.size - 1:,}, and the limit is {MOST_IDS:,}.")
        self._spans = None
        if self._is_byte_level and _adds_nothing(backend):
            self._spans = SpanTable(self.size, lambda token: byte_level_bytes(backend.id_to_token(token) or ""))

    @classmethod
    def from_data(cls, pipeline: str, settings: Mapping[str, Any]) -> "TokenizersCodec":
        backend = parsed(pipeline)
        backend.encode_special_tokens = settings["split_special"]
        return cls(backend, dict(settings["renumbered"]), settings["size"])

    def to_data(self) -> tuple[str, dict[str, Any]]:
        """The pipeline's JSON, and what that leaves out."""
        renumbered, split_special = sorted(self._outer_ids.items()), self._backend.encode_special_tokens
        return written(self._backend), {"renumbered": renumbered, "size": self.size, "split_special": split_special}

    def __reduce__(self) -> tuple[Any, ...]:
        """The library's own pickle loses a switch, and the last digit of scores."""
        return type(self).from_data, self.to_data()

    def encode(self, text: str) -> Encoded:
        return self.encode_all([text])[0]

    def encode_all(self, texts: Sequence[str]) -> list[Encoded]:
        """What `encode` gives for each, but sooner."""
        with _failing_on_text():
            spelt = zip(texts, self._spelt_out(texts), strict=True)
            encodings = [encoded or self._with_offsets(text) for text, encoded in spelt]
        for encoded in encodings if self._outer_ids else ():
            encoded.ids[:] = self._renumbered(encoded.ids)
        return encodings

    def ids(self, text: str) -> list[int]:
        """Those of `encode`, without the work for their spans."""
        with _failing_on_text():
            return self._renumbered(library_ids(self._backend, [text])[0])

    def _renumbered(self, ids: list[int]) -> list[int]:
        return [self._outer_ids.get(token, token) for token in ids] if self._outer_ids else ids

    def decode(self, ids: Sequence[int]) -> str:
        known = [self._inner_ids.get(token, token) for token in ids if self.piece(token) is not None]
        return str(self._backend.decode(known, skip_special_tokens=False))

    def normalize(self, text: str) -> str:
        normalizer = self._backend.normalizer
        return text if normalizer is None else str(normalizer.normalize_str(text))

    def piece(self, token: int) -> str | None:
        if not 0 <= token < self.size or (token in self._outer_ids and token not in self._inner_ids):
            return None
        piece: str | None = self._backend.id_to_token(self._inner_ids.get(token, token))
        return piece

    def token_id(self, piece: str) -> int | None:
        token: int | None = self._backend.token_to_id(piece)
        return token if token is None else self._outer_ids.get(token, token)

    def token_bytes(self, token: int) -> bytes:
        return (byte_level_bytes if self._is_byte_level else sentencepiece_bytes)(self.piece(token) or "")

    def settings(self) -> Mapping[str, str]:
        document = json.loads(self._backend.to_str())
        model = document["model"]
        options = {key: value for key, value in model.items() if value and key not in ("vocab", "merges", "type")}
        stages = {"normalizer": document["normalizer"], "pre_tokenizer": document["pre_tokenizer"], "model": options}
        found = {name: json.dumps(stage or None, ensure_ascii=False) for name, stage in stages.items()}
        if "merges" in model:
            found["merges"] = digest(model["merges"])
        if isinstance(model["vocab"], list):
            found["scores"] = digest([round(score, 4) for _, score in model["vocab"]])
        return found

    def with_added(self, added: Mapping[int, AddedToken], *, split_special: bool) -> "TokenizersCodec":
        present = {self._outer_ids.get(token, token): flags for token, flags in _added_tokens(self._backend).items()}
        changed = [flags for token, flags in sorted(added.items()) if present.get(token) != flags]
        if not changed and split_special == self._backend.encode_special_tokens:
            return self
        backend = with_same_model(self._backend)
        backend.encode_special_tokens = split_special
        backend.add_tokens([tokenizers.AddedToken(**flags.model_dump(exclude_none=True)) for flags in changed])
        inner_ids = {token: backend.token_to_id(flags.content) for token, flags in added.items()}
        renumbered = {inner: token for token, inner in inner_ids.items() if inner not in (token, None)}
        size = 1 + max(self.size - 1, *backend.get_added_tokens_decoder(), *renumbered.values(), 0)
        codec = TokenizersCodec(backend, renumbered, size)
        codec.lender = self.lender or self
        return codec

    def _spelt_out(self, texts: Sequence[str]) -> list[Encoded | None]:
        """Where the tokens' bytes are the text's, their lengths give the spans sooner than the library does."""
        if self._spans is None:
            return [None] * len(texts)
        ids = self._words.ids(texts) if len(texts) > 1 and self._words else library_ids(self._backend, texts)
        return [*map(self._spans.spans, texts, ids)]

    @cached_property
    def _words(self) -> KnownWords | None:
        return KnownWords(self._backend, self._spans) if self._spans and encodes_words_apart(self._backend) else None

    @cached_property
    def _added(self) -> Mapping[int, tokenizers.AddedToken]:
        return dict(self._backend.get_added_tokens_decoder())

    def _with_offsets(self, text: str) -> Encoded:
        found = self._backend.encode(text, add_special_tokens=False)
        ids, offsets = found.ids, found.offsets
        encoded = Encoded(ids, [start for start, _ in offsets], [end for _, end in offsets])
        if self._lone_word_start in ids:
            self._empty_dummy_prefixes(encoded)
        if self._lacking_bytes and (data := text.encode()) != data.translate(None, self._lacking_bytes):
            self._skip_dropped_bytes(text, encoded)
        return encoded

    def _empty_dummy_prefixes(self, encoded: Encoded) -> None:
        """The library gives an inserted `▁` the span of the character after it."""
        ids, starts, ends = encoded
        for index in range(len(ids) - 1):
            if ids[index] == self._lone_word_start and starts[index] == starts[index + 1]:
                ends[index] = starts[index]

    def _skip_dropped_bytes(self, text: str, encoded: Encoded) -> None:
        """BPE leaves out a byte that has no token, and then reports the rest of that word too early."""
        kept = [
            (at, byte) for at, letter in enumerate(text) for byte in letter.encode() if byte not in self._lacking_bytes
        ]
        added = self._added
        pieces = [added[i].content.encode() if i in added else self.token_bytes(i) for i in encoded.ids]
        if b"".join(pieces) != bytes(byte for _, byte in kept):
            return  # A normaliser changed the text as well, so only the library's own spans are known.
        done = 0
        for index, piece in enumerate(pieces):
            encoded.starts[index], encoded.ends[index] = kept[done][0], kept[done + len(piece) - 1][0] + 1
            done += len(piece)


@contextmanager
def _failing_on_text() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The library raises nothing narrower.
        raise LoadError(f"The tokenizer fails on this text: {error}.") from error


def from_backend(backend: tokenizers.Tokenizer) -> Engine:
    """Takes `backend` over: the caller must hold no other use for it."""
    truncation, padding = backend.truncation, backend.padding
    backend.no_truncation()
    backend.no_padding()
    wrapping = _wrapping(backend)
    # It would trim spaces off the spans even when it adds nothing.
    backend.post_processor = None
    unk = _unknown_piece(backend)
    return Engine(
        TokenizersCodec(backend),
        "tokenizers",
        type(backend.model).__name__,
        added=_added_tokens(backend),
        special={"unk_token": unk} if unk else {},
        unk_id=backend.token_to_id(unk) if unk else None,
        emits_unk=bool(unk) or not _is_byte_level(backend),
        wrapping=wrapping,
        split_special=backend.encode_special_tokens,
        saved_truncation=truncation["max_length"] if truncation else None,
        saved_padding=(padding["length"] or "longest") if padding else None,
    )


def read(path: Path, declared: Declared, overrides: Overrides) -> Engine:
    text = read_text(path)
    try:
        backend = tokenizers.Tokenizer.from_str(text)
    except Exception as error:  # The library raises nothing narrower.
        raise LoadError(
            f"{path.name} is not a complete tokenizer.json ({error}). If it was cut off, download it again."
        ) from error
    engine = from_backend(backend)
    if overrides.legacy is not None:
        return engine.noting(f"legacy has no effect here: {path.name} says itself where a word-start mark is added.")
    return engine


def _is_byte_level(backend: tokenizers.Tokenizer) -> bool:
    return "ByteLevel" in f"{backend.pre_tokenizer}{backend.decoder}"


def _adds_nothing(backend: tokenizers.Tokenizer) -> bool:
    """A dummy prefix could stand in for a space that a marker swallowed, so that the bytes agree by chance."""
    text = backend.normalizer.normalize_str("A") if backend.normalizer else "A"
    return backend.pre_tokenizer is not None and backend.pre_tokenizer.pre_tokenize_str(text) == [("A", (0, 1))]


def _unknown_piece(backend: tokenizers.Tokenizer) -> str | None:
    if not isinstance(backend.model, tokenizers.models.Unigram):
        return getattr(backend.model, "unk_token", None)
    # Unigram has no attribute for it.
    token = json.loads(backend.model.__getstate__())["unk_id"]
    return None if token is None else str(backend.id_to_token(token))


def _added_tokens(backend: tokenizers.Tokenizer) -> dict[int, AddedToken]:
    return {token: added_token(flags.__getstate__()) for token, flags in backend.get_added_tokens_decoder().items()}


def _wrapping(backend: tokenizers.Tokenizer) -> Wrapping:
    """Learns the automatic tokens by letting the post-processor wrap stand-in texts."""
    if backend.post_processor is None:
        return Wrapping()
    stand_in = tokenizers.Tokenizer(tokenizers.models.WordLevel({"x": 0}, unk_token="x")).encode("x")

    def layout(wrapped: Any) -> list[tuple[int | Literal["A", "B"], int]]:
        sides: list[Literal["A", "B"]] = ["B", "A"]
        rows = zip(wrapped.ids, wrapped.special_tokens_mask, wrapped.type_ids, strict=True)
        return [(token if is_automatic else sides.pop(), kind) for token, is_automatic, kind in rows]

    single = [item for item, _ in layout(backend.post_processor.process(stand_in))]
    prefix, suffix = single[: single.index("A")], single[single.index("A") + 1 :]
    pair = layout(backend.post_processor.process(stand_in, stand_in))
    return Wrapping(tuple(map(int, prefix)), tuple(map(int, suffix)), tuple(pair))
