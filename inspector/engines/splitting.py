"""Added tokens for the libraries that know none: the text is split at them, and each part is encoded alone."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from itertools import groupby
from typing import Self

from inspector.core.case import AddedToken
from inspector.core.engine import Encoded, any_of


class SplittingCodec(ABC):
    """A subclass gives the algorithm for plain text; the flags of added tokens work as in `tokenizers`."""

    def __init__(self, plain_size: int) -> None:
        self.plain_size = plain_size
        self._added: Mapping[int, AddedToken] = {}
        self._matched: Mapping[str, int] = {}
        self._pattern = any_of([])

    @abstractmethod
    def encode_plain(self, text: str, *, is_first: bool) -> Encoded:
        """`is_first` is false for a part that follows an added token."""

    @abstractmethod
    def piece(self, token: int) -> str | None: ...

    @abstractmethod
    def token_id(self, piece: str) -> int | None: ...

    @abstractmethod
    def token_bytes(self, token: int) -> bytes: ...

    def normalize(self, text: str) -> str:
        return text

    def settings(self) -> Mapping[str, str]:
        return {}

    def is_reachable(self, token: int) -> bool:
        """Whether plain text can ever become this token."""
        return True

    def decode_plain(self, ids: list[int]) -> str:
        return b"".join(map(self.token_bytes, ids)).decode(errors="replace")

    @property
    def size(self) -> int:
        return max(self.plain_size, max(self._added, default=-1) + 1)

    def with_added(self, added: Mapping[int, AddedToken], *, split_special: bool) -> Self:
        codec = copy(self)
        codec._added = added
        codec._matched = {token.content: i for i, token in added.items() if not (split_special and token.special)}
        codec._pattern = any_of(codec._matched)
        return codec

    def encode(self, text: str) -> Encoded:
        whole = Encoded([], [], [])
        for start, end, token in self._parts(text):
            if token is None:
                part = self.encode_plain(text[start:end], is_first=start == 0)
            else:
                part = Encoded([token], [0], [end - start])
            whole.ids.extend(part.ids)
            whole.starts.extend([start + position for position in part.starts])
            whole.ends.extend([start + position for position in part.ends])
        return whole

    def decode(self, ids: Sequence[int]) -> str:
        known = (token for token in ids if token in self._added or self.piece(token) is not None)
        return "".join(
            "".join(self._added[token].content for token in run) if is_added else self.decode_plain(list(run))
            for is_added, run in groupby(known, key=self._added.__contains__)
        )

    def _parts(self, text: str) -> Iterator[tuple[int, int, int | None]]:
        """Each stretch of `text`, with its id if it is an added token."""
        done = 0
        for match in self._pattern.finditer(text):
            start, end = match.span()
            token = self._matched[match[0]]
            flags = self._added[token]
            touches_word = _is_word(text[start - 1 : start]) or _is_word(text[end : end + 1])
            if start < done or (flags.single_word and touches_word):
                continue
            while flags.lstrip and start > done and text[start - 1].isspace():
                start -= 1
            while flags.rstrip and text[end : end + 1].isspace():
                end += 1
            if start > done:
                yield done, start, None
            yield start, end, token
            done = end
        if done < len(text):
            yield done, len(text), None


def _is_word(character: str) -> bool:
    return character.isalnum() or character == "_"
