"""What every tokenizer looks like to the rest of the inspector."""

import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from operator import itemgetter
from typing import Literal, NamedTuple, Protocol

from inspector.core.case import AddedToken
from inspector.core.printable import as_text
from inspector.core.weights import Weights

TokenKind = Literal["text", "special", "added", "byte", "unknown"]
# Several times the largest vocabulary in use. Libraries and tables make room for every id below the highest.
MOST_IDS = 2_000_000
BYTE_PIECE = re.compile(r"<0x([0-9a-fA-F]{2})>")


class Encoded(NamedTuple):
    """Parallel arrays. Spans count code points and never go backwards.

    Each fragment of a character spans the whole character. A token that stands for no text has an empty span.
    """

    ids: list[int]
    starts: list[int]
    ends: list[int]


class Spelt(Encoded):
    """The codec found that these tokens' bytes are the text's."""

    __slots__ = ()


class Codec(Protocol):
    """One library's algorithm and vocabulary. It matches added tokens, but adds no automatic ones."""

    @property
    def size(self) -> int:
        """One more than the largest id."""

    def encode(self, text: str) -> Encoded: ...

    def decode(self, ids: Sequence[int]) -> str:
        """With special tokens kept and no clean-up."""

    def normalize(self, text: str) -> str:
        """What the library's own normaliser makes of the text, with any word-start marks that it writes."""

    def piece(self, token: int) -> str | None:
        """As the vocabulary spells it; None for an id that it lacks."""

    def token_id(self, piece: str) -> int | None: ...

    def token_bytes(self, token: int) -> bytes:
        """The text that the token stands for, with a word-start mark as a space. WordPiece's `##` stays."""

    def settings(self) -> Mapping[str, str]:
        """What decides the ids besides the pieces, as far as the library tells. It may take a second."""

    def with_added(self, added: Mapping[int, AddedToken], *, split_special: bool) -> "Codec":
        """A codec that matches these added tokens and gives them these ids. This one does not change."""


class Wrapping(NamedTuple):
    """The automatic tokens: those that `add_special_tokens=True` adds."""

    prefix: tuple[int, ...] = ()
    suffix: tuple[int, ...] = ()
    pair: tuple[tuple[int | Literal["A", "B"], int], ...] | None = None
    """For two texts: each id or text, with its token type."""

    @property
    def pair_layout(self) -> tuple[tuple[int | Literal["A", "B"], int], ...]:
        """Without a layout of its own, a tokenizer wraps each text as it wraps one."""
        if self.pair:
            return self.pair
        sides: tuple[Literal["A", "B"], ...] = ("A", "B")
        return tuple((item, kind) for kind, side in enumerate(sides) for item in (*self.prefix, side, *self.suffix))


@dataclass(frozen=True, eq=False)
class Engine:
    """A loaded tokenizer. It is immutable, so lanes and threads share it."""

    codec: Codec
    library: str
    """The distribution that does the encoding."""
    algorithm: str
    added: Mapping[int, AddedToken] = field(default_factory=dict)
    special: Mapping[str, str] = field(default_factory=dict)
    """`bos_token` and its kin, as templates see them."""
    unk_id: int | None = None
    emits_unk: bool = True
    """False for byte-level vocabularies, whose `unk_token` is a control token like any other."""
    wrapping: Wrapping = Wrapping()
    split_special: bool = False
    templates: Mapping[str, str] = field(default_factory=dict)
    """By name; the usual one is "default"."""
    other_templates: Mapping[str, str] = field(default_factory=dict)
    """By file name: further copies of the default template that differ from the one in use."""
    declared_ids: Mapping[str, int] = field(default_factory=dict)
    """The ids that the configuration declares for added tokens, whatever the loader made of them."""
    config: Mapping[str, object] = field(default_factory=dict)
    """`tokenizer_config.json` as written."""
    switches: Mapping[str, bool] = field(default_factory=dict)
    """The attributes of the `transformers` object that trainers ask for: `is_fast` and `add_bos_token`."""
    loader: Literal["auto", "files"] = "files"
    """The one that did read it: `auto` may have given way to `files`."""
    file_name: str | None = None
    """The vocabulary file that `files` chose."""
    stop_ids: tuple[int, ...] | None = None
    embedding_rows: int | None = None
    is_encoder: bool = False
    is_encoder_decoder: bool = False
    max_positions: int | None = None
    """The longest row that the model is declared to take. None for relative positions, or ones scaled past it."""
    has_absolute_positions: bool = False
    """The positions are rows of a table, so a longer row stops the run."""
    head: Literal["tags", "class"] | None = None
    """What the model was saved with, if it classifies tokens or whole texts."""
    label_names: tuple[str, ...] = ()
    text_limit: int | None = None
    """Only for a model of sentence-transformers, which cuts every text there."""
    model_type: str = ""
    """As the model's config or GGUF names its architecture."""
    saved_truncation: int | None = None
    """The length at which `tokenizer.json` cuts every text. This engine never does."""
    saved_padding: int | Literal["longest"] | None = None
    """The length to which `tokenizer.json` pads every text, or that it pads to the longest of a batch."""
    new_ids: frozenset[int] = frozenset()
    """Tokens that were added to the model's own: by overrides, in code, or in files that outgrew the embeddings."""
    weights: Weights | None = None
    """None where there are none, or they may not be read."""
    approximations: tuple[str, ...] = ()
    title: str | None = None
    """For one of our own engines, whose library says nothing to a user."""

    @property
    def description(self) -> str:
        return self.title or f"{self.library} ({self.algorithm})"

    def noting(self, approximation: str) -> "Engine":
        return replace(self, approximations=(*self.approximations, approximation))

    def token_id(self, piece: str) -> int | None:
        return self.added_ids[piece] if piece in self.added_ids else self.codec.token_id(piece)

    def special_id(self, name: str) -> int | None:
        return self.token_id(self.special[name]) if name in self.special else None

    @cached_property
    def bos_id(self) -> int | None:
        return self.special_id("bos_token")

    @cached_property
    def eos_id(self) -> int | None:
        return self.special_id("eos_token")

    @cached_property
    def pad_id(self) -> int | None:
        return self.special_id("pad_token")

    @cached_property
    def mask_id(self) -> int | None:
        """What a masked language model fills in."""
        spellings = (self.special.get("mask_token", ""), "[MASK]", "<mask>")
        return next((self.added_ids[text] for text in spellings if text in self.added_ids), None)

    @cached_property
    def added_ids(self) -> Mapping[str, int]:
        return {token.content: token_id for token_id, token in self.added.items()}

    @cached_property
    def special_ids(self) -> frozenset[int]:
        named = (self.special_id(name) for name in self.special)
        flagged = (token_id for token_id, token in self.added.items() if token.special)
        return frozenset({*flagged, *self.wrapping.prefix, *self.wrapping.suffix, *(i for i in named if i is not None)})

    @cached_property
    def marker_ids(self) -> frozenset[int]:
        """Tokens that can open or close a turn: special or added ones, but no added whitespace and no unknown text."""
        added = {token_id for token_id, token in self.added.items() if token.content.strip()}
        return frozenset(token for token in self.special_ids | added if not self.is_unknown(token))

    @cached_property
    def marker_pattern(self) -> re.Pattern[str]:
        return any_of(self.text(token) for token in self.marker_ids)

    def marker_positions(self, ids: Sequence[int]) -> list[int]:
        markers = self.marker_ids
        try:
            # One call reads the table far sooner than a loop asks the set. A negative id reads it from the end.
            likely: Iterable[int] = compress(range(len(ids)), itemgetter(*ids, 0, 0)(self._marker_flags))
        except IndexError:
            likely = range(len(ids))
        return [at for at in likely if ids[at] in markers]

    @cached_property
    def _marker_flags(self) -> bytes:
        flags = bytearray(self.codec.size)
        for token in filter(range(len(flags)).__contains__, self.marker_ids):
            flags[token] = True
        return bytes(flags)

    def is_unknown(self, token: int) -> bool:
        return self.emits_unk and token == self.unk_id and token not in (self.eos_id, self.bos_id)

    def piece(self, token: int) -> str | None:
        return self.added[token].content if token in self.added else self.codec.piece(token)

    def text(self, token: int) -> str:
        """What the token stands for, ready for `printable.visible`."""
        if (known := self._texts.get(token)) is not None:
            return known
        if self.codec.piece(token) is None:
            return f"‹no token {token}›"
        return self._texts.setdefault(token, as_text(self.codec.token_bytes(token)))

    def spelling(self, ids: Sequence[int]) -> str:
        """The tokens' texts in a row, with the bytes of a split character joined again."""
        try:
            # For one id this gives its text, which joins to itself.
            joined = "".join(itemgetter(*ids)(self._texts)) if ids else ""
        except KeyError:
            joined = "".join(map(self.text, ids))
        return joined if joined.isascii() else as_text(joined.encode(errors="surrogateescape"))

    @cached_property
    def _texts(self) -> dict[int, str]:
        """Grows with use, to the size of the vocabulary at most."""
        return {token: flags.content for token, flags in self.added.items()}

    def kind(self, token: int) -> TokenKind:
        if known := self._kinds.get(token):
            return known
        if (kind := self._kind(token)) != "unknown":
            self._kinds[token] = kind
        return kind

    @cached_property
    def _kinds(self) -> dict[int, TokenKind]:
        """Grows with use, to the size of the vocabulary at most."""
        return {}

    def _kind(self, token: int) -> TokenKind:
        piece = self.piece(token)
        if piece is None or self.is_unknown(token):
            return "unknown"
        if token in self.special_ids:
            return "special"
        if token in self.added:
            return "added"
        data = self.codec.token_bytes(token)
        is_fragment = data.decode(errors="ignore").encode() != data
        return "byte" if is_fragment or BYTE_PIECE.fullmatch(piece) else "text"


def digest(entries: Sequence[object]) -> str:
    """Stands for a table too long to show."""
    return f"{len(entries):,}, checksum {zlib.crc32(repr(entries).encode()):08x}"


def any_of(texts: Iterable[str]) -> re.Pattern[str]:
    """Matches the longest of `texts` at the leftmost place."""
    return re.compile("|".join(map(re.escape, sorted(filter(None, texts), key=len, reverse=True))) or "(?!)")
