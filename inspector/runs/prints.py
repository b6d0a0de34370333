"""A row's print: short digests by which it is found in another run, whichever part of it has changed."""

import re
from array import array
from collections.abc import Iterator, Sequence
from hashlib import blake2b
from itertools import accumulate, pairwise
from typing import NamedTuple

from inspector.core.engine import Engine
from inspector.core.sequence import TokenSequence

_WIDTHS = (16, 12, 12, 8, 8, 8, 6)
PRINT_LENGTH = sum(_WIDTHS)
_EDGE_CHARACTERS = 64
_BLANKS = re.compile(r"\s+")


class RowPrint(NamedTuple):
    """All are hexadecimal."""

    digest: str
    """Of its ids and labels, without padding."""
    ids: str
    text: str
    """Of its own text before any cut, without template, markers and whitespace."""
    opening: str
    longest_line: str
    ending: str
    characters: str
    """The length of that text."""


def print_of(documents: Sequence[TokenSequence], engine: Engine) -> RowPrint:
    ids, labels, targets = array("q"), array("q"), ""
    for document in documents:
        (real,) = document.documents
        stop = real.stop - len(document.cut)
        ids.extend([stop - real.start, *document.kept(document.ids)[real.start : stop]])
        # The first label trains nothing, and packing masks it.
        labels.extend(document.kept(document.aligned_labels)[real.start + 1 : stop])
        targets += _target_of(document, real)
    parts = [(role, text) for document in documents for role, text in _own_texts(document, engine) if text.strip()]
    own = [text for role, text in parts if role != "system"] or [""]
    whole, first, last = (_BLANKS.sub("", text) for text in ("".join(text for _, text in parts), own[0], own[-1]))
    texts = (whole, first[:_EDGE_CHARACTERS], max(own[0].split("\n"), key=len).strip(), last[-_EDGE_CHARACTERS:])
    values = (
        ids.tobytes() + labels.tobytes() + targets.encode(),
        ids.tobytes(),
        *(text.encode(errors="surrogatepass") for text in texts),
    )
    digests = (
        blake2b(value, digest_size=width // 2).hexdigest() for value, width in zip(values, _WIDTHS, strict=False)
    )
    return RowPrint._make((*digests, f"{min(len(whole), 0xFFFFFF):06x}"))


def _target_of(document: TokenSequence, real: range) -> str:
    if (target := document.target) is None:
        return ""
    return ascii([(at - real.start, it) for at, it in sorted(target.captions.items())] or target.as_given or "")


def _own_texts(document: TokenSequence, engine: Engine) -> Iterator[tuple[str, str]]:
    for part in document.layout.segments:
        yield part.role, engine.marker_pattern.sub("", document.text[part.start : part.end])


def read_prints(joined: str) -> list[RowPrint]:
    spans = [*pairwise(accumulate(_WIDTHS, initial=0))]
    return [RowPrint._make(joined[at + a : at + b] for a, b in spans) for at in range(0, len(joined), PRINT_LENGTH)]
